"""How lopsided and how spiky each signal is. Band powers see neither, as they drop the phase."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wearwire.features.inputs import Floats, Indices
from wearwire.features.window_features import BLOCK_CELLS

MOMENTS = 4


@dataclass(frozen=True, eq=False)
class WithMoments:
    """What `features` makes of a window, and then `MOMENTS` numbers for each signal.

    They are the skewness and log kurtosis of its steps, and then of its samples.
    `signals` has each one's (start, stop, step) among an example's cells.
    """

    features: Callable[[Floats], Floats]
    signals: Indices

    def __call__(self, X: Floats) -> Floats:
        cells = X.reshape(len(X), np.prod(X.shape[1:]))
        moments = np.empty((len(X), len(self.signals), MOMENTS), np.float32)
        for place, bounds in enumerate(self.signals.tolist()):
            signal = cells[:, slice(*bounds)]
            size = max(1, BLOCK_CELLS // signal.shape[1])
            for start in range(0, len(X), size):
                part = signal[start : start + size].astype(np.float64)
                moments[start : start + size, place] = np.column_stack(
                    [*_shape(np.diff(part)), *_shape(part)]
                )
        return np.hstack([self.features(X), moments.reshape(len(X), MOMENTS * len(self.signals))])


def _shape(rows: Floats) -> tuple[Floats, Floats]:
    """Each row's skewness and log kurtosis, NaN where it is flat. This overwrites `rows`."""
    missing = np.isnan(rows)
    count = rows.shape[1] - np.count_nonzero(missing, axis=1) if missing.any() else rows.shape[1]
    with np.errstate(all="ignore"):
        rows[missing] = 0
        rows -= (rows.sum(axis=1) / count)[:, None]
        rows[missing] = 0
        squares = rows * rows
        second, third, fourth = (
            np.vecdot(a, b) / count for a, b in ((rows, rows), (rows, squares), (squares, squares))
        )
        return third / second**1.5, np.log(fourth / second**2)
