"""Steps that fill missing cells."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wearwire.features.inputs import Floats, Indices

# Given a column and a count, gives that many standardised residuals.
Noise = Callable[[int, int], Floats]

BLOCK_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class ConstantFill:
    """Fills each column's missing cells with its entry in `values`."""

    values: Floats

    def __call__(self, X: Floats) -> Floats:
        return np.where(np.isnan(X), self.values, X)


@dataclass(frozen=True, eq=False)
class RegressionFill:
    """Fills each column from its `covariates`, visiting the columns in `order`, `cycles` times.

    `coef` applies to standardised columns. A filled value stays between `low` and `high`.
    """

    mean: Floats
    scale: Floats
    low: Floats
    high: Floats
    order: Indices
    covariates: Indices
    coef: Floats
    cycles: int

    def __call__(self, X: Floats, noise: Noise | None = None) -> Floats:
        X = X.copy()
        for start in range(0, len(X), BLOCK_ROWS):
            block = X[start : start + BLOCK_ROWS]
            incomplete = np.flatnonzero(np.isnan(block).any(axis=1))
            if not len(incomplete):
                continue
            rows = block[incomplete]
            gaps, columns = np.isnan(rows), standardised_columns(rows, self.mean, self.scale)
            visits = [
                (column, np.flatnonzero(gaps[:, column]))
                for column in self.order[np.any(gaps[:, self.order], axis=0)]
            ]
            # A row's only gap is settled by one visit.
            for column, missing in visits * (self.cycles if gaps.sum() > len(rows) else 1):
                self.fill_column(columns, column, missing, noise)
            filled = np.clip(columns[:-1].T * self.scale + self.mean, self.low, self.high)
            block[incomplete] = np.where(gaps, filled, rows)
        return X

    def fill_column(
        self, columns: Floats, column: int, missing: Indices, noise: Noise | None
    ) -> None:
        """Fill these rows of one of the `standardised_columns`, in place."""
        values = self.coef[column] @ columns[self.covariates[column, :, None], missing]
        if noise:
            values += noise(column, len(missing))
        mean, scale = self.mean[column], self.scale[column]
        low, high = (self.low[column] - mean) / scale, (self.high[column] - mean) / scale
        columns[column, missing] = np.minimum(np.maximum(values, low), high)


def standardised_columns(X: Floats, mean: Floats, scale: Floats) -> Floats:
    """One row for each column, gaps at the mean, and a last row of ones for the intercept."""
    columns = np.ones((X.shape[1] + 1, len(X)))
    columns[:-1] = np.where(np.isnan(X), 0.0, (X - mean) / scale).T
    return columns
