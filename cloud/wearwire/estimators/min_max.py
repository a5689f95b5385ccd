"""Min-max scaling that a spike cannot flatten."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wearwire.estimators.kernels import Floats


@dataclass(frozen=True, eq=False)
class MinMax:
    """Maps each column's range to 0..1 and clips the rest. Gaps stay, and a constant becomes 0."""

    low: Floats
    span: Floats

    @classmethod
    def fit(cls, X: Floats, sample: Floats, fence: float | None) -> Self:
        """The range of X, cut at `fence` interquartile ranges beyond the quartiles of `sample`."""
        low, high = np.nan_to_num(np.fmin.reduce(X)), np.nan_to_num(np.fmax.reduce(X))
        if fence is not None:
            ordered = np.sort(sample.T, axis=1)
            seen = (~np.isnan(ordered)).sum(axis=1)
            first, third = (ordered[np.arange(len(low)), seen * n // 4] for n in (1, 3))
            # Where the quartiles coincide, as in a rare yes, the rest is the column's whole signal.
            reach = np.where(third > first, fence * (third - first), np.inf)
            low, high = np.fmax(low, first - reach), np.fmin(high, third + reach)
        return cls(low, np.where(high > low, high - low, np.inf))

    def __call__(self, X: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scaled = X - self.low
            scaled /= self.span
        return np.clip(scaled, 0.0, 1.0, out=scaled)
