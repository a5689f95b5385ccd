"""Fit the steps that turn the examples of some `Inputs` into numbers that a learner can take.

Each function returns a step that begins with the one above it. None of them sees a label.
"""

import numpy as np
from numpy.typing import NDArray

from wearwire.features.encoding import OneHot, Standardize
from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.features.window_features import SignalFeatures, WindowFeatures
from wearwire.features.windows import LEVELS, features_per_channel
from wearwire.inference.steps import Chain, Step

MAX_FIT_CELLS = 1 << 22
MAX_ONE_HOT = 32
# An event is at the same place in every window, so its shape is a row of so many features.
SHAPE_POINTS = 32


def flattening(inputs: Inputs) -> Step:
    """A window becomes a row of features, and a row stays as it is."""
    if inputs.timed or inputs.events:
        return Chain([_signal_features(inputs)])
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
    center, scale = robust_scale(encode(X))
    numbers = len(center) - len(one_hot.codes)
    center[numbers:], scale[numbers:] = 0.0, 1.0
    return Chain([encode, Standardize(center, scale, keep_missing)])


def flat_sources(inputs: Inputs) -> Indices:
    """The source behind each column that `flattening` makes, in `inputs.source_names`."""
    if inputs.timed or inputs.events:
        step = _signal_features(inputs)
        signals = np.repeat(inputs.sources[step.bounds[:, 0]], step.widths)
        return np.concatenate([signals, inputs.sources[step.others]])
    if inputs.window is None:
        return inputs.sources
    words = _categorical(inputs)
    channels = np.repeat(np.flatnonzero(~words), features_per_channel(inputs.window))
    return np.concatenate([channels, np.flatnonzero(words)])


def flat_categories(inputs: Inputs) -> tuple[tuple[str, ...] | None, ...]:
    """The categories of each column that `flattening` makes, None for numbers."""
    return tuple((*inputs.categories, None)[source] for source in flat_sources(inputs))


def rhythm_columns(inputs: Inputs) -> Indices:
    """The columns of `flattening` that hold variances and band powers."""
    if inputs.timed or inputs.events:
        step = _signal_features(inputs)
        lengths, widths = np.diff(step.bounds)[:, 0].tolist(), step.widths
    else:
        lengths = [inputs.window] * len(inputs.numeric) if inputs.window else []
        widths = list(map(features_per_channel, lengths))
    starts = np.cumsum([0, *widths]).tolist()
    own = zip(starts, map(features_per_channel, lengths), strict=False)
    return np.array([at + k for at, size in own for k in range(len(LEVELS), size)], dtype=np.intp)


def signal_bounds(inputs: Inputs) -> Indices:
    """The (start, stop, step) of each numeric signal among an example's cells, laid flat."""
    blocks = [b for b in inputs.layout if b.is_signal and inputs.categories[b.source] is None]
    cells = int(np.prod(inputs.shape))
    return np.array([b.columns.indices(cells) for b in blocks], dtype=np.intp).reshape(-1, 3)


def _signal_features(inputs: Inputs) -> SignalFeatures:
    bounds = [(b.columns.start, b.columns.stop) for b in inputs.layout if b.is_signal]
    others = [b.columns.start for b in inputs.layout if not b.is_signal]
    points = SHAPE_POINTS if inputs.events else 0
    return SignalFeatures(
        np.array(bounds, np.intp).reshape(-1, 2), np.array(others, np.intp), points
    )


def _categorical(inputs: Inputs) -> NDArray[np.bool_]:
    return np.array([known is not None for known in inputs.categories])


def _fit_one_hot(inputs: Inputs, X: Floats, keep_missing: bool) -> OneHot:
    sources = flat_sources(inputs)
    words = np.array([known is not None for known in flat_categories(inputs)])
    columns, codes = np.flatnonzero(~words).tolist(), []
    latest = inputs.latest(X) if words.any() else X
    for column in np.flatnonzero(words).tolist():
        cells = latest[:, sources[column]]
        counts = np.bincount(cells[~np.isnan(cells)].astype(np.intp), minlength=1)
        kept = np.argsort(-counts, kind="stable")[:MAX_ONE_HOT]
        kept = np.sort(kept[: max(1, np.count_nonzero(counts))])
        columns += [column] * len(kept)
        codes += kept.tolist()
    return OneHot(np.array(columns, dtype=np.intp), np.array(codes, dtype=float), keep_missing)


def robust_scale(X: Floats) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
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
