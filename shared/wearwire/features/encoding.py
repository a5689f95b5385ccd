"""Steps that turn cells into numbers that a learner can take. `models.inputs` fits them."""

from dataclasses import dataclass

import numpy as np

from wearwire.features.inputs import Floats, Indices

# Values stay as they are within KNEE deviations, grow as a logarithm past it, and stop at REACH.
KNEE, REACH = 4.0, 60.0


@dataclass(frozen=True, eq=False)
class OneHot:
    """Takes `columns`, the last of which become 1 where they equal their entry in `codes`.

    An unseen or rare category is all zeros, and so is a missing one unless `keep_missing`.
    """

    columns: Indices
    codes: Floats
    keep_missing: bool = False

    def __call__(self, X: Floats) -> Floats:
        X = np.asarray(X, dtype=np.float64)
        if len(self.codes):
            X = X.take(self.columns, axis=1)
            cells = X[:, -len(self.codes) :]
            np.copyto(cells, cells == self.codes, where=not self.keep_missing or ~np.isnan(cells))
        return X


@dataclass(frozen=True, eq=False)
class Standardize:
    """Scales the last axis and squashes spikes. A missing cell becomes 0 unless `keep_missing`."""

    center: Floats
    scale: Floats
    keep_missing: bool = False

    @np.errstate(over="ignore")
    def __call__(self, X: Floats) -> Floats:
        scaled: Floats = np.subtract(X, self.center, order="C")
        scaled /= self.scale
        cells = scaled.reshape(-1)
        if np.count_nonzero(usual := (cells <= KNEE) & (cells >= -KNEE)) < len(cells):
            odd = np.flatnonzero(~usual)
            values = cells[odd]
            values = np.copysign(KNEE + np.log1p(np.minimum(np.abs(values), REACH) - KNEE), values)
            cells[odd] = values if self.keep_missing else np.where(np.isnan(values), 0.0, values)
        return scaled


@dataclass(frozen=True, eq=False)
class MinMax:
    """Maps each column's range to 0..1 and clips the rest. Missing cells stay missing."""

    low: Floats
    span: Floats

    def __call__(self, X: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scaled = X - self.low
            scaled /= self.span
        return np.clip(scaled, 0.0, 1.0, out=scaled)
