"""Fit the steps that turn the examples of some `Inputs` into numbers that a learner can take.

Each function returns a step that begins with the one above it. None of them sees a label.
"""

import numpy as np
from numpy.typing import NDArray

from wearwire.features.encoding import OneHot, Standardize
from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.features.window_features import SubwindowFeatures, WindowFeatures, subwindow_features
from wearwire.features.windows import features_per_channel
from wearwire.inference.steps import Chain, Step

MAX_FIT_CELLS = 1 << 22
MAX_ONE_HOT = 32


def flattening(inputs: Inputs) -> Step:
    """A window becomes a row of features, and a row stays as it is."""
    return Chain([WindowFeatures(_categorical(inputs))] if inputs.window else [])


def fit_encoding(inputs: Inputs, X: Floats, keep_missing: bool = False) -> Step:
    """Numbers come first, NaN where missing, and then a 0/1 column for each common category."""
    return Chain([flattening(inputs), _fit_one_hot(inputs, X, keep_missing)])


def fit_scaling(inputs: Inputs, X: Floats, keep_missing: bool = False) -> Step:
    """Finite and on one scale: median imputation, robust scaling, and spikes squashed."""
    one_hot = _fit_one_hot(inputs, X, keep_missing=False)
    encode = Chain([flattening(inputs), one_hot])
    most = max(1_000, MAX_FIT_CELLS // int(np.prod(X.shape[1:])))
    if len(X) > most:
        X = X[np.sort(np.random.default_rng(0).choice(len(X), most, replace=False))]
    center, scale = _robust_scale(encode(X))
    numbers = len(center) - len(one_hot.codes)
    center[numbers:], scale[numbers:] = 0.0, 1.0
    return Chain([encode, Standardize(center, scale, keep_missing)])


def fit_subwindows(inputs: Inputs, X: Floats) -> tuple[Step, tuple[int, int] | None]:
    """A sequence before the scaled row, where there are signals, and its (steps, channels)."""
    signals = np.flatnonzero(~_categorical(inputs))
    if inputs.window is None or not len(signals):
        return fit_scaling(inputs, X), None
    sample = subwindow_features(X[:: 1 + X.size // MAX_FIT_CELLS], signals)
    _, steps, channels = sample.shape
    # One scale for all steps, or a steady signal would seem to change.
    scale = Standardize(*_robust_scale(sample.reshape(-1, channels)))
    return SubwindowFeatures(signals, scale, fit_scaling(inputs, X)), (steps, channels)


def flat_sources(inputs: Inputs) -> Indices:
    """The input behind each column that `flattening` makes."""
    words = _categorical(inputs)
    if inputs.window is None:
        return np.arange(len(words))
    channels = np.repeat(np.flatnonzero(~words), features_per_channel(inputs.window))
    return np.concatenate([channels, np.flatnonzero(words)])


def _categorical(inputs: Inputs) -> NDArray[np.bool_]:
    return np.array([known is not None for known in inputs.categories])


def _fit_one_hot(inputs: Inputs, X: Floats, keep_missing: bool) -> OneHot:
    sources = flat_sources(inputs)
    words = _categorical(inputs)[sources]
    columns, codes = np.flatnonzero(~words).tolist(), []
    for column in np.flatnonzero(words).tolist():
        cells = X[:, column] if X.ndim == 2 else X[:, -1, sources[column]]
        counts = np.bincount(cells[~np.isnan(cells)].astype(np.intp), minlength=1)
        kept = np.argsort(-counts, kind="stable")[:MAX_ONE_HOT]
        kept = np.sort(kept[: max(1, np.count_nonzero(counts))])
        columns += [column] * len(kept)
        codes += kept.tolist()
    return OneHot(np.array(columns, dtype=np.intp), np.array(codes, dtype=float), keep_missing)


def _robust_scale(X: Floats) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each column's median, and a spread that spikes do not move (a deviation, were it normal)."""
    with np.errstate(over="ignore", invalid="ignore"):
        low, center, high = np.nan_to_num(_quantiles(X, (0.25, 0.5, 0.75)))
        scale = (high - low) / 1.349
        # Where most cells hold one value, the spread is that of the others.
        tied = scale == 0
        distances = np.abs(X[:, tied] - center[tied])
        scale[tied] = _quantiles(np.where(distances > 0, distances, np.nan), (0.5,))[0]
    return center, np.where(np.isfinite(scale), scale, 1.0)


def _quantiles(X: Floats, shares: tuple[float, ...]) -> NDArray[np.float64]:
    """Cells at these shares of each column, skipping NaN. numpy's own loops over columns."""
    ordered = np.array(X.T, dtype=np.float64, order="C")
    ordered.sort(axis=1)
    last = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)
    places: NDArray[np.intp] = np.multiply.outer(shares, last).round().astype(np.intp)
    return ordered[np.arange(len(ordered)), places]
