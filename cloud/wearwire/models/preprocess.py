"""Examples to numbers that any learner can take.

Each transformer takes `Examples.X` and does the work of the one before it as well:
`Summarize` flattens windows, `Encode` also spreads categories, `Prepare` also imputes and scales.
After `fit`, `sources_` holds the input behind each output column.
"""

from typing import Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from wearwire.features.inputs import Floats, Inputs
from wearwire.features.windows import features_per_channel, summarize

MAX_FIT_CELLS = 1 << 22
MAX_ONE_HOT = 32
# Values stay as they are within KNEE deviations, grow as a logarithm past it, and stop at REACH.
KNEE, REACH = 4.0, 60.0


class Summarize(TransformerMixin, BaseEstimator):
    """A window becomes summary and band-power features, and a category's last value.

    Rows that are already flat pass through, so windows can be summarized once for many fits.
    `categorical_` marks the output columns that hold a category's index.
    """

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs

    def fit(self, X: Floats, y: object = None) -> Self:
        window = self.inputs.window
        words = np.array([known is not None for known in self.inputs.categories])
        self.sources_ = np.arange(len(words))
        if window is not None:
            channels = np.repeat(np.flatnonzero(~words), features_per_channel(window))
            self.sources_ = np.concatenate([channels, np.flatnonzero(words)])
        self.categorical_ = words[self.sources_]
        return self

    def transform(self, X: Floats) -> NDArray[np.float64]:
        if X.ndim == 2:
            return np.asarray(X, dtype=np.float64)
        words = np.array([known is not None for known in self.inputs.categories])
        width = int((~words).sum()) * features_per_channel(X.shape[1])
        flat = np.empty((len(X), width + words.sum()))
        flat[:, width:] = X[:, -1, words]
        # A few windows at a time keep the spectra in the processor's cache.
        size = max(1, (1 << 16) // (X.shape[1] * X.shape[2]))
        for start in range(0, len(X), size):
            part = X[start : start + size]
            features = summarize(part[:, :, ~words] if words.any() else part)
            flat[start : start + size, :width] = features.reshape(len(part), width)
        return flat


class Encode(Summarize):
    """Numbers come first, NaN where missing, and then a 0/1 column for each common category.

    A category that is missing, unseen or rare is all zeros. `categorical_` marks the 0/1 columns.
    """

    def fit(self, X: Floats, y: object = None) -> Self:
        super().fit(X)
        numeric, columns, codes = np.flatnonzero(~self.categorical_), [], []
        for column in np.flatnonzero(self.categorical_):
            cells = X[:, column] if X.ndim == 2 else X[:, -1, self.sources_[column]]
            counts = np.bincount(cells[~np.isnan(cells)].astype(np.intp), minlength=1)
            kept = np.argsort(-counts, kind="stable")[:MAX_ONE_HOT]
            kept = np.sort(kept[: max(1, np.count_nonzero(counts))])
            columns += [column] * len(kept)
            codes += kept.tolist()
        self.columns_ = np.array([*numeric, *columns], dtype=np.intp)
        self.codes_ = np.array(codes, dtype=np.float64)
        self.sources_ = self.sources_[self.columns_]
        self.categorical_ = self.categorical_[self.columns_]
        return self

    def transform(self, X: Floats) -> NDArray[np.float64]:
        flat = super().transform(X)
        if len(self.codes_):
            flat = flat.take(self.columns_, axis=1)
            spread = flat[:, -len(self.codes_) :]
            spread[:] = spread == self.codes_
        return flat


class Prepare(Encode):
    """Finite, dense and on one scale: median imputation, robust scaling, and spikes squashed."""

    def fit(self, X: Floats, y: object = None) -> Self:
        super().fit(X)
        most = max(1_000, MAX_FIT_CELLS // int(np.prod(X.shape[1:])))
        if len(X) > most:
            X = X[np.sort(np.random.default_rng(0).choice(len(X), most, replace=False))]
        self.center_, self.scale_ = robust_scale(super().transform(X))
        self.center_[self.categorical_], self.scale_[self.categorical_] = 0.0, 1.0
        return self

    def transform(self, X: Floats) -> NDArray[np.float64]:
        return standardize(super().transform(X), self.center_, self.scale_)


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


def standardize(X: Floats, center: Floats, scale: Floats) -> NDArray[np.float64]:
    """Scale the last axis, set missing cells to the center, and squash spikes in order."""
    with np.errstate(over="ignore"):
        scaled: NDArray[np.float64] = np.subtract(X, center, order="C")
        scaled /= scale
    cells = scaled.reshape(-1)
    odd = np.flatnonzero(~((cells <= KNEE) & (cells >= -KNEE)))
    if len(odd):
        values = cells[odd]
        squashed = np.copysign(KNEE + np.log1p(np.minimum(np.abs(values), REACH) - KNEE), values)
        cells[odd] = np.where(np.isnan(values), 0.0, squashed)
    return scaled


def _quantiles(X: Floats, shares: tuple[float, ...]) -> NDArray[np.float64]:
    """Cells at these shares of each column, skipping NaN. numpy's own loops over columns."""
    ordered = np.array(X.T, dtype=np.float64, order="C")
    ordered.sort(axis=1)
    last = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)
    places: NDArray[np.intp] = np.multiply.outer(shares, last).round().astype(np.intp)
    return ordered[np.arange(len(ordered)), places]
