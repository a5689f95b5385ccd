"""OS-ELM under one feature map, kept as sums that workers can add up."""

from collections.abc import Sequence

import numpy as np

from wearwire.estimators import ridge_sums
from wearwire.estimators.ridge_sums import Codes
from wearwire.features.inputs import Floats
from wearwire.inference.elm import BLOCK_ROWS
from wearwire.inference.threads import one_thread
from wearwire.models.online.feature_map import FeatureMap
from wearwire.models.online.read_out import ReadOut
from wearwire.models.online.sums import Sums


class OnlineELM(ReadOut):
    """Labels are codes into `classes`, and -1 is none."""

    def __init__(self, feature_map: FeatureMap, classes: Sequence[str], sums: Sums) -> None:
        self.feature_map, self.classes = feature_map, tuple(classes)
        self._shared = self._matrices(sums)
        super().__init__(self._shared.copy(), feature_map.dtype)

    def add_classes(self, names: Sequence[str]) -> None:
        self.classes += tuple(names)
        more = ((0, len(names)), (0, 0), (0, 0))
        self._shared = np.pad(self._shared, more)
        self.replace(np.pad(self.sums, more))

    def hidden(self, X: Floats) -> tuple[Floats, Floats]:
        """The scaled inputs, and the hidden layers' activations."""
        scaled = self.feature_map.prepare(X)
        return scaled, self.feature_map.activations(scaled)

    @one_thread
    def learn(self, X: Floats, y: Codes, sign: int = 1) -> None:
        """Learn from examples, or with sign=-1 take them back. The next score shows it."""
        labelled = np.flatnonzero(y >= 0)
        for start in range(0, len(labelled), BLOCK_ROWS):
            rows = labelled[start : start + BLOCK_ROWS]
            ridge_sums.add_rows(sums := self.sums, self.hidden(X[rows])[1], y[rows], sign=sign)
            self.replace(sums)

    @one_thread
    def unshared(self) -> Sums:
        """What has been learned since `rebase`."""
        return Sums.of(self.classes, self.sums - self._shared)

    def rebase(self, total: Sums) -> None:
        """Go on from all workers' sums."""
        self._shared = self._matrices(total)
        # With nothing new from others, a checkpoint leaves the risks as they would have been.
        alike = np.allclose(self.sums[:, 0], self._shared[:, 0], rtol=1e-9)
        self.replace(self._shared.copy(), alike=alike)

    def _matrices(self, sums: Sums) -> Floats:
        size = self.feature_map.width
        matrices = np.zeros((len(self.classes), size, size))
        for name in sums.triangles:
            matrices[self.classes.index(name)] = sums.matrix(name)
        return matrices
