"""A window as a network reads it: band powers over time, and the raw samples beside them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wearwire.features.inputs import Floats, Indices
from wearwire.features.window_features import SUBWINDOWS, subwindow_features

SAMPLES = 64


@dataclass(frozen=True, eq=False)
class SignalSequence:
    """A sequence of `SUBWINDOWS` steps and then `SAMPLES` raw samples of each signal, laid flat.

    `signals` has each one's (start, stop, step) among an example's cells. A step of the sequence
    holds the subwindow's scaled band powers, and what `context` makes of the example's other
    cells, such as the intervals around a beat.
    """

    signals: Indices
    band_scale: Callable[[Floats], Floats]
    sample_scale: Callable[[Floats], Floats]
    context: Callable[[Floats], Floats]

    def __call__(self, X: Floats) -> Floats:
        X = X.reshape(len(X), np.prod(X.shape[1:]))
        bands, samples = bands_and_samples(X, self.signals)
        context = np.repeat(self.context(X)[:, None], SUBWINDOWS, axis=1)
        parts = np.concatenate([self.band_scale(bands), context], 2), self.sample_scale(samples)
        return np.hstack([part.reshape(len(X), np.prod(part.shape[1:])) for part in parts])


def bands_and_samples(X: Floats, signals: Indices) -> tuple[Floats, Floats]:
    """(n, SUBWINDOWS, features) and (n, SAMPLES, signals), from flat examples."""
    bands, samples = [], []
    for bounds in signals.tolist():
        signal = X[:, slice(*bounds)]
        own = subwindow_features(signal[..., None], np.arange(1))
        bands.append(own[:, np.arange(SUBWINDOWS) * own.shape[1] // SUBWINDOWS])
        samples.append(centred(signal))
    return np.concatenate(bands, axis=2), np.stack(samples, axis=2)


def centred(signal: Floats) -> Floats:
    """Each row averaged down, or stretched, to `SAMPLES` points, and less its mean.

    A point with no reading repeats the one before it, so a slow channel becomes a staircase.
    """
    starts, present = np.arange(SAMPLES) * signal.shape[1] // SAMPLES, ~np.isnan(signal)
    sums = np.add.reduceat(np.where(present, signal, 0), starts, axis=1, dtype=np.float64)
    counts = np.add.reduceat(present, starts, axis=1, dtype=np.int32)
    points: Floats = sums / np.maximum(counts, 1)
    if not counts.all():
        places = np.where(counts > 0, np.arange(SAMPLES), (counts > 0).argmax(axis=1)[:, None])
        points = np.take_along_axis(points, np.maximum.accumulate(places, axis=1), axis=1)
    points -= points.mean(axis=1, keepdims=True)
    return points
