"""OS-ELM under one feature map, kept as sums that workers can add up."""

from collections.abc import Sequence

import numpy as np

from wearwire.estimators import ridge_sums
from wearwire.estimators.ridge_sums import ALPHA, FEW_ROWS, MOST_UPDATES, Codes
from wearwire.features.inputs import Floats
from wearwire.inference.elm import BLOCK_ROWS, activations, probabilities, width
from wearwire.inference.threads import one_thread
from wearwire.models.online.feature_map import FeatureMap
from wearwire.models.online.sums import Sums


class OnlineELM:
    """Labels are codes into `classes`, and -1 is none."""

    _sums: Floats
    _shared: Floats
    _coef: Floats | None
    _inverse: Floats | None
    _few_in_a_row: int

    def __init__(self, feature_map: FeatureMap, classes: Sequence[str], sums: Sums) -> None:
        self.feature_map, self.classes = feature_map, tuple(classes)
        self.rebase(sums)

    @property
    def counts(self) -> Floats:
        """How many examples of each class have been learned."""
        return self._sums[:, 0, 0].round()

    def add_classes(self, names: Sequence[str]) -> None:
        self.classes += tuple(names)
        more = ((0, len(names)), (0, 0), (0, 0))
        self._sums, self._shared = np.pad(self._sums, more), np.pad(self._shared, more)
        self._coef = None

    def hidden(self, X: Floats) -> tuple[Floats, Floats]:
        """The scaled inputs, and the hidden layers' activations."""
        scaled = self.feature_map.prepare(X)
        return scaled, activations(scaled, self.feature_map.layers)

    def proba(self, H: Floats) -> Floats:
        """From activations. NaN before the first label."""
        if (learned := round(ridge_sums.count(self._sums))) <= 0:
            return np.full((len(H), len(self.classes)), np.nan)
        if self._coef is None:
            self._coef, factor = ridge_sums.solve(self._sums, ALPHA)
            # The inverse takes longer than the solution, and pays only while few rows keep coming.
            self._inverse = ridge_sums.invert(factor) if self._few_in_a_row > 1 else None
        return probabilities(H @ self._coef, learned)

    def add(self, H: Floats, y: Codes, sign: int = 1) -> None:
        """Learn from activations, or with sign=-1 take back what was learned."""
        ridge_sums.add_rows(self._sums, H, y, sign=sign)
        self._few_in_a_row = self._few_in_a_row + 1 if sign > 0 and len(H) <= FEW_ROWS else 0
        if self._coef is None or self._inverse is None or not self._few_in_a_row % MOST_UPDATES:
            self._coef = None
            return
        for row, code in enumerate(y.tolist()):
            if code >= 0:
                ridge_sums.update(self._coef, self._inverse, H[row], code, 1.0)

    @one_thread
    def learn(self, X: Floats, y: Codes, sign: int = 1) -> None:
        """As `add`, from examples."""
        labelled = np.flatnonzero(y >= 0)
        for start in range(0, len(labelled), BLOCK_ROWS):
            rows = labelled[start : start + BLOCK_ROWS]
            self.add(self.hidden(X[rows])[1], y[rows], sign)

    def unshared(self) -> Sums:
        """What has been learned since `rebase`."""
        return Sums.of(self.classes, self._sums - self._shared)

    def rebase(self, total: Sums) -> None:
        """Go on from all workers' sums."""
        size = width(self.feature_map.layers)
        self._sums = np.zeros((len(self.classes), size, size))
        for name in total.triangles:
            self._sums[self.classes.index(name)] = total.matrix(name)
        self._shared, self._coef, self._few_in_a_row = self._sums.copy(), None, 0
