"""Windows as the short, centred signals that a network convolves."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wearwire.features.inputs import Floats, Indices


@dataclass(frozen=True, eq=False)
class RawSignals:
    """What `features` makes of a window, and then its scaled `centred_signals`, laid flat."""

    features: Callable[[Floats], Floats]
    signals: Indices
    samples: int
    scale: Callable[[Floats], Floats]

    def __call__(self, X: Floats) -> Floats:
        raw = self.scale(centred_signals(X[..., self.signals], self.samples))
        return np.hstack([self.features(X), raw.reshape(len(X), self.samples * len(self.signals))])


def centred_signals(windows: Floats, samples: int) -> Floats:
    """(n, samples, channels): each signal averaged down, or stretched, and less its mean.

    A stretch with no reading repeats the one before it, so a slow channel becomes a staircase.
    """
    starts = np.arange(samples) * windows.shape[1] // samples
    present = ~np.isnan(windows)
    sums = np.add.reduceat(np.where(present, windows, 0), starts, axis=1, dtype=np.float64)
    counts = np.add.reduceat(present, starts, axis=1, dtype=np.int32)
    means = sums / np.maximum(counts, 1)
    if not counts.all():
        places = np.where(counts > 0, np.arange(samples)[:, None], (counts > 0).argmax(1)[:, None])
        means = np.take_along_axis(means, np.maximum.accumulate(places, axis=1), axis=1)
    centred: Floats = means - means.mean(axis=1, keepdims=True)
    return centred
