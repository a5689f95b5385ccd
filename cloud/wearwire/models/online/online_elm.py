"""OS-ELM under one feature map, kept as sums that workers can add up."""

from collections.abc import Sequence

import numpy as np

from wearwire.estimators import ridge_sums
from wearwire.estimators.ridge_sums import ALPHA, Codes
from wearwire.features.inputs import Floats
from wearwire.inference.elm import BLOCK_ROWS, activations, probabilities, width
from wearwire.inference.threads import one_thread
from wearwire.models.online.feature_map import FeatureMap
from wearwire.models.online.sums import Sums

# To solve takes as long as to learn 150 rows, so the read-out lags behind the sums: by this share
# of their labels at most. The lag doubles while solving hardly moves the latest rows' scores.
LAG_SHARE, SHORT_LAG, LONG_LAG, SMALL_MOVE = 1 / 32, 64, 512, 0.01


class OnlineELM:
    """Labels are codes into `classes`, and -1 is none."""

    def __init__(self, feature_map: FeatureMap, classes: Sequence[str], sums: Sums) -> None:
        self.feature_map, self.classes = feature_map, tuple(classes)
        self._sums, self._shared = self._matrices(sums), self._matrices(sums)
        self._coef: Floats | None = None
        self._solved = self._unsolved = 0
        self._longest_lag = SHORT_LAG

    @property
    def lag(self) -> float:
        """The read-out is solved again once this many labels have been added."""
        return min(self._solved * LAG_SHARE, self._longest_lag)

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
        if (coef := self._solve() if self._coef is None else self._coef) is None:
            return np.full((len(H), len(self.classes)), np.nan)
        return probabilities(H @ coef, self._solved)

    def add(self, H: Floats, y: Codes) -> None:
        """Learn from activations."""
        ridge_sums.add_rows(self._sums, H, y)
        self._unsolved += len(y) - y.tolist().count(-1)
        if self._unsolved >= self.lag:
            old, new = self._coef, self._solve()
            move = np.inf if old is None or new is None else np.abs(H @ (new - old)).mean()
            longer = min(2 * self._longest_lag, LONG_LAG)
            self._longest_lag = longer if move < SMALL_MOVE else SHORT_LAG

    @one_thread
    def learn(self, X: Floats, y: Codes, sign: int = 1) -> None:
        """Learn from examples, or with sign=-1 take them back. The next score shows it."""
        labelled = np.flatnonzero(y >= 0)
        for start in range(0, len(labelled), BLOCK_ROWS):
            rows = labelled[start : start + BLOCK_ROWS]
            ridge_sums.add_rows(self._sums, self.hidden(X[rows])[1], y[rows], sign=sign)
            self._coef = None

    def unshared(self) -> Sums:
        """What has been learned since `rebase`."""
        return Sums.of(self.classes, self._sums - self._shared)

    def rebase(self, total: Sums) -> None:
        """Go on from all workers' sums."""
        own, self._shared = self._sums, self._matrices(total)
        self._sums = self._shared.copy()
        # With nothing new from others, a checkpoint leaves the risks as they would have been.
        if not np.allclose(own[:, 0], self._sums[:, 0], rtol=1e-9):
            self._coef = None

    def _matrices(self, sums: Sums) -> Floats:
        size = width(self.feature_map.layers)
        matrices = np.zeros((len(self.classes), size, size))
        for name in sums.triangles:
            matrices[self.classes.index(name)] = sums.matrix(name)
        return matrices

    def _solve(self) -> Floats | None:
        self._solved, self._unsolved = round(ridge_sums.count(self._sums)), 0
        self._coef = ridge_sums.solve(self._sums, ALPHA)[0] if self._solved > 0 else None
        return self._coef
