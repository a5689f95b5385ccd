"""A window as the CNN-GRU reads it: a short sequence of overlapping frames."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from wearwire.features.inputs import Floats, Inputs
from wearwire.features.windows import LEVELS, features_per_channel, summarize
from wearwire.models.preprocess import MAX_FIT_CELLS, Prepare, robust_scale, standardize

STEPS = 8
# A frame is this many times shorter than its window, so that neighbours overlap by about half.
SHORTER = 4


def sequence_shape(inputs: Inputs) -> tuple[int, int] | None:
    """The (steps, channels) at the start of each row that `Frames` makes."""
    signals = inputs.categories.count(None)
    if inputs.window is None or not signals:
        return None
    steps, length = _frame_rows(inputs.window).shape
    return steps, signals * _features(length)


class Frames(Prepare):
    """Each frame's level, log power and band shares, in order, and then what `Prepare` makes.

    A rhythm is the same feature at any phase. So the network need not learn a filter bank from a
    few subjects, and a row that SMOTE makes has powers between those of two real windows, where a
    mix of the raw signals would cancel.
    """

    def fit(self, X: Floats, y: object = None) -> Self:
        super().fit(X)
        sample = self._framed(X[:: 1 + X.size // MAX_FIT_CELLS])
        # One scale for all steps, or a steady signal would seem to change.
        self.frame_center_, self.frame_scale_ = robust_scale(sample.reshape(-1, sample.shape[2]))
        return self

    def transform(self, X: Floats) -> NDArray[np.float64]:
        frames = standardize(self._framed(X), self.frame_center_, self.frame_scale_)
        steps, channels = frames.shape[1:]
        return np.hstack([frames.reshape(len(X), steps * channels), super().transform(X)])

    def _framed(self, X: Floats) -> NDArray[np.float64]:
        signals = [i for i, known in enumerate(self.inputs.categories) if known is None]
        rows = _frame_rows(X.shape[1])
        steps, length = rows.shape
        framed = np.empty((len(X), steps, len(signals), _features(length)))
        # A few windows at a time keep the spectra in the processor's cache.
        size = max(1, (1 << 16) // (rows.size * len(signals)))
        for start in range(0, len(X), size):
            frames = X[start : start + size][..., signals][:, rows]
            summary = summarize(frames.reshape(-1, length, len(signals)))
            level, power, bands = np.split(summary, [len(LEVELS), len(LEVELS) + 1], axis=2)
            part = framed[start : start + size].reshape(len(summary), len(signals), -1)
            part[..., 0] = level[..., LEVELS.index("mean")]
            part[..., 1:2] = power
            # As shares of the power, the bands do not depend on a sensor's gain or placement.
            part[..., 2:] = bands - power
        return framed.reshape(len(X), steps, len(signals) * _features(length))


def _frame_rows(window: int) -> NDArray[np.intp]:
    """(steps, length): each frame's places in the window. The last frame ends where it does."""
    length = max(window // SHORTER, 1)
    starts = np.linspace(0, window - length, min(STEPS, window)).round().astype(np.intp)
    return starts[:, None] + np.arange(length)


def _features(length: int) -> int:
    """For each channel of a frame: of the levels only the mean, and all the powers."""
    return 1 + features_per_channel(length) - len(LEVELS)
