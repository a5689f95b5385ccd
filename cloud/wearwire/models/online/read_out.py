"""A ridge read-out that is solved in arrears, since one solve takes as long as 250 rows' sums."""

import numpy as np
from numpy.typing import DTypeLike

from wearwire.estimators import ridge_sums
from wearwire.estimators.ridge_sums import ALPHA, Codes
from wearwire.features.inputs import Floats
from wearwire.inference.elm import probabilities
from wearwire.models.online.waiting import Waiting

# The read-out lags by this share of its labels at most. The longest lag doubles while solving
# hardly moves the latest rows' scores.
LAG_SHARE, SHORT_LAG, LONG_LAG, SMALL_MOVE = 1 / 32, 64, 512, 0.01


class ReadOut:
    """From activations of this `dtype` to probabilities. Labels are codes, and -1 is none.

    `counts` holds each class's labels, those that the read-out has yet to show among them. Every
    lag is `patience` times as long.
    """

    def __init__(self, sums: Floats, dtype: DTypeLike, patience: int = 1) -> None:
        self._dtype = dtype
        self._solved, self._longest_lag, self._patience = 0, SHORT_LAG, patience
        self.replace(sums)

    @property
    def sums(self) -> Floats:
        if waiting := self._waiting.take(1):
            ridge_sums.add_rows(self._sums, waiting[0], waiting[1])
        return self._sums

    @property
    def lag(self) -> float:
        """The read-out is solved again once this many labels have been added."""
        return self._patience * min(self._solved * LAG_SHARE, self._longest_lag)

    def replace(self, sums: Floats, *, alike: bool = False) -> None:
        """Go on from these sums. The next score shows it, unless they are `alike` to the last."""
        self._sums, self._waiting = sums, Waiting()
        self.counts: list[int] = sums[:, 0, 0].round().astype(int).tolist()
        if not alike:
            self._coef: Floats | None = None
            self._unsolved = 0

    def proba(self, H: Floats) -> Floats:
        """NaN before the first label."""
        if (coef := self._solve() if self._coef is None else self._coef) is None:
            return np.full((len(H), len(self.counts)), np.nan)
        return probabilities(H.dot(coef).astype(float), self._solved)

    def add(self, H: Floats, y: Codes) -> None:
        """Learn labels, which show in the scores after the lag."""
        codes = y.tolist()
        if not (labels := len(codes) - codes.count(-1)):
            return
        self._waiting.add(*((H, y.copy()) if labels == len(y) else (H[y >= 0], y[y >= 0])))
        for code in set(codes) - {-1}:
            self.counts[code] += codes.count(code)
        self._unsolved += labels
        if self._unsolved >= self.lag:
            old, new, move = self._coef, self._solve(), np.inf
            if old is not None and new is not None:
                move = np.abs(H.dot(new - old)).mean()
            longer = min(2 * self._longest_lag, LONG_LAG)
            self._longest_lag = longer if move < SMALL_MOVE else SHORT_LAG

    def _solve(self) -> Floats | None:
        self._solved, self._unsolved = sum(self.counts), 0
        self._coef = None
        if self._solved > 0:
            self._coef = ridge_sums.solve(self.sums, ALPHA)[0].astype(self._dtype)
        return self._coef
