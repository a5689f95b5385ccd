"""What a window of a signal looks like as a row of features."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Each channel's features: these, its log variance, and each band's log power over that variance.
LEVELS = ("mean", "minimum", "maximum", "last", "trend")
MAX_BANDS = 10
SILENCE = 1e-30


@cache
def band_starts(window: int) -> NDArray[np.intp]:
    """The first frequency bin of each band. Bands widen geometrically, as signals' rhythms do."""
    edges = np.geomspace(1, window // 2 + 1, MAX_BANDS + 1)[:-1]
    return np.unique(edges.round().astype(np.intp).clip(1, window // 2))[: window // 2]


def features_per_channel(window: int) -> int:
    return len(LEVELS) + 1 + len(band_starts(window))


def summarize(windows: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
    """(n, window, channels) to (n, channels, features): levels, log variance and band powers.

    A missing cell counts as its channel's mean in that window. A channel with none gives NaN.
    """
    n, length, channels = windows.shape
    signal = np.array(windows.transpose(0, 2, 1), dtype=np.float64, order="C")
    features = np.empty((n, channels, features_per_channel(length)))
    missing = np.isnan(signal)
    if missing.any():
        with np.errstate(invalid="ignore"):
            means = np.nansum(signal, axis=2) / (length - missing.sum(axis=2))
        np.copyto(signal, means[..., None], where=missing)
    features[..., 0] = signal.mean(axis=2)
    features[..., 1] = signal.min(axis=2)
    features[..., 2] = signal.max(axis=2)
    features[..., 3] = signal[..., -1]
    signal -= features[..., :1]
    features[..., 4] = np.einsum("nct,t->nc", signal, np.linspace(-1, 1, length)) / length
    powers = features[..., len(LEVELS) :]
    powers[..., 0] = np.einsum("nct,nct->nc", signal, signal) / length
    if length > 1:
        signal *= np.hanning(length + 2)[1:-1] / length
        spectrum = np.fft.rfft(signal)
        power = spectrum.real**2 + spectrum.imag**2
        powers[..., 1:] = np.add.reduceat(power, band_starts(length), axis=2)
    np.log(powers + SILENCE, out=powers)
    # As shares, the bands tell a rhythm's shape apart from its strength, which varies by wearer.
    powers[..., 1:] -= powers[..., :1]
    return features
