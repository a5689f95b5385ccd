"""Steps that turn windows, (n, window, columns), into rows of features."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wearwire.features.inputs import Floats, Indices
from wearwire.features.windows import LEVELS, features_per_channel, summarize

# Windows are taken about this many cells at a time, which keeps their spectra in the cache.
BLOCK_CELLS = 1 << 16
SUBWINDOWS = 8
# A subwindow is this many times shorter than its window, so neighbours overlap by about half.
SHORTER = 4


@dataclass(frozen=True, eq=False)
class WindowFeatures:
    """Each numeric column's summaries and band powers, and then each category's last value."""

    categorical: NDArray[np.bool_]

    def __call__(self, X: Floats) -> Floats:
        words = self.categorical
        width = int((~words).sum()) * features_per_channel(X.shape[1])
        flat = np.empty((len(X), width + words.sum()))
        flat[:, width:] = X[:, -1, words]
        size = max(1, BLOCK_CELLS // (X.shape[1] * X.shape[2]))
        for start in range(0, len(X), size):
            part = X[start : start + size]
            features = summarize(part[:, :, ~words] if words.any() else part)
            flat[start : start + size, :width] = features.reshape(len(part), width)
        return flat


@dataclass(frozen=True, eq=False)
class SignalFeatures:
    """For flat examples: each signal's summaries and band powers, and then the `others` cells.

    `bounds` has each signal's first column and the one after its last. With `points`, each also
    gives its shape: the means of so many equal parts, less the mean of the whole.
    """

    bounds: Indices
    others: Indices
    points: int = 0

    def __call__(self, X: Floats) -> Floats:
        flat = np.empty((len(X), sum(self.widths) + len(self.others)), np.float32)
        flat[:, sum(self.widths) :] = X[:, self.others]
        stops = np.cumsum(self.widths).tolist()
        for (low, high), width, stop in zip(self.bounds.tolist(), self.widths, stops, strict=True):
            parts, size = min(self.points, high - low), max(1, BLOCK_CELLS // (high - low))
            edges = np.arange(parts + 1) * (high - low) // max(parts, 1)
            for start in range(0, len(X), size):
                signal, own = X[start : start + size, low:high], flat[start : start + size]
                summary = summarize(signal[..., None])[:, 0]
                with np.errstate(over="ignore"):
                    own[:, stop - width : stop - parts] = summary
                    if parts:
                        means = np.add.reduceat(signal, edges[:-1], 1, np.float64) / np.diff(edges)
                        own[:, stop - parts : stop] = means - summary[:, :1]
        flat[np.isinf(flat)] = np.nan
        return flat

    @property
    def widths(self) -> list[int]:
        """The features of each signal."""
        lengths = np.diff(self.bounds)[:, 0].tolist()
        return [features_per_channel(length) + min(self.points, length) for length in lengths]


@dataclass(frozen=True, eq=False)
class SubwindowFeatures:
    """The scaled `subwindow_features` laid flat, and then what `whole` makes of the window.

    It is the input of the CNN-GRUs in model files of version 1.
    """

    signals: Indices
    scale: Callable[[Floats], Floats]
    whole: Callable[[Floats], Floats]

    def __call__(self, X: Floats) -> Floats:
        sequence = self.scale(subwindow_features(X, self.signals))
        _, steps, channels = sequence.shape
        return np.hstack([sequence.reshape(len(X), steps * channels), self.whole(X)])


def subwindow_features(X: Floats, signals: Indices) -> Floats:
    """(n, subwindows, features): the mean, log power and bands of each signal in each subwindow.

    A rhythm is the same feature at any phase. So a network need not learn a filter bank from a
    few subjects.
    """
    window = X.shape[1]
    length = max(window // SHORTER, 1)
    steps, each = min(SUBWINDOWS, window), 1 + features_per_channel(length) - len(LEVELS)
    rows = np.linspace(0, window - length, steps).round().astype(np.intp)[:, None]
    rows = rows + np.arange(length)
    features = np.empty((len(X), steps, len(signals), each))
    size = max(1, BLOCK_CELLS // (rows.size * len(signals)))
    for start in range(0, len(X), size):
        subwindows = X[start : start + size][..., signals][:, rows]
        summary = summarize(subwindows.reshape(-1, length, len(signals)))
        level, power, bands = np.split(summary, [len(LEVELS), len(LEVELS) + 1], axis=2)
        part = features[start : start + size].reshape(len(summary), len(signals), each)
        part[..., 0] = level[..., LEVELS.index("mean")]
        part[..., 1:2] = power
        part[..., 2:] = bands - power
    return features.reshape(len(X), steps, len(signals) * each)
