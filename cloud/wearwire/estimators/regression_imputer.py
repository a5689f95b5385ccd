"""Missing cells filled by regression on the other columns."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from wearwire.estimators.kernels import Floats, Ints, require_positive
from wearwire.estimators.threads import one_thread

FIT_ROWS = 10_000
# On standardised columns, so it weighs as much as one row. It makes copies of a column harmless.
RIDGE = 1.0


class RegressionImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Regression imputation (Rubin 1987). The label is never a covariate.

    Each column is regressed on the `n_covariates` others that correlate most with it. `transform`
    fills a cell with the regression's prediction. `fit_transform`, and `draw` for later training
    rows, add Rubin's noise unless `noise=False`: a variance and coefficients drawn from their
    posterior, and a residual for each cell, so that filled cells vary as observed ones do.

    The method as published needs a monotone pattern of gaps, which real tables lack. So gaps start
    at the mean, and the columns are visited `cycles` times, from the fewest gaps to the most.
    Filled values stay within the observed range, and a column that was never observed becomes 0.

    >>> X = [[x, 2.0 * x] for x in range(100)]
    >>> RegressionImputer().fit(X).transform([[50, np.nan]]).round().tolist()
    [[50.0, 100.0]]
    """

    def __init__(
        self,
        cycles: int = 5,
        n_covariates: int = 20,
        noise: bool = True,
        random_state: int | None = None,
    ) -> None:
        self.cycles = cycles
        self.n_covariates = n_covariates
        self.noise = noise
        self.random_state = random_state

    @one_thread
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        rows = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan")
        require_positive(self, "cycles", "n_covariates")
        rng = np.random.default_rng(self.random_state)
        self.low_ = np.nan_to_num(np.fmin.reduce(rows))
        self.high_ = np.nan_to_num(np.fmax.reduce(rows))
        if len(rows) > FIT_ROWS:
            rows = rows[rng.choice(len(rows), FIT_ROWS, replace=False)]
        gaps = np.isnan(rows.T)
        seen = np.maximum((~gaps).sum(axis=1), 1)
        self.mean_ = np.nansum(rows, axis=0) / seen
        spread = np.sqrt(np.nansum((rows - self.mean_) ** 2, axis=0) / seen)
        self.scale_ = np.where(spread > 0, spread, 1.0)
        self.order_ = np.argsort(-seen, kind="stable")
        columns = self._standardised(rows)
        gram = columns @ columns.T
        self.covariates_ = _closest(gram, self.n_covariates)
        self.coef_, self.drawn_coef_ = np.zeros((2, *self.covariates_.shape))
        self.residual_ = np.zeros(len(gaps))
        incomplete = self.order_[gaps.any(axis=1)[self.order_]]
        for column in np.tile(incomplete, self.cycles):
            among = np.append(self.covariates_[column], column)
            known = columns[among][:, ~gaps[column]]
            self._regress(column, known @ known.T, known.shape[1], rng)
            self._fill(columns, column, np.flatnonzero(gaps[column]), rng if self.noise else None)
        # A column without gaps may have some later.
        gram = columns @ columns.T if len(incomplete) else gram
        for column in np.flatnonzero(~gaps.any(axis=1)).tolist():
            among = np.append(self.covariates_[column], column)
            self._regress(column, gram[np.ix_(among, among)], len(rows), rng)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        return self._complete(X, None)

    def fit_transform(self, X: ArrayLike, y: object = None) -> Floats:
        return self.fit(X).draw(X, np.random.default_rng(self.random_state))

    def draw(self, X: ArrayLike, rng: np.random.Generator) -> Floats:
        """Complete rows that are to be learned from."""
        return self._complete(X, rng if self.noise else None)

    def _complete(self, X: ArrayLike, rng: np.random.Generator | None) -> Floats:
        check_is_fitted(self)
        rows: Floats = validate_data(
            self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan", copy=True
        )
        self.complete_in_place(rows, rng)
        return rows

    def complete_in_place(self, X: Floats, rng: np.random.Generator | None = None) -> None:
        """Fill the gaps of checked rows, with noise if `rng` is given."""
        for start in range(0, len(X), FIT_ROWS):
            block = X[start : start + FIT_ROWS]
            incomplete = np.flatnonzero(np.isnan(block).any(axis=1))
            if not len(incomplete):
                continue
            rows = block[incomplete]
            gaps, columns = np.isnan(rows), self._standardised(rows)
            visits = [
                (column, np.flatnonzero(gaps[:, column]))
                for column in self.order_[np.any(gaps[:, self.order_], axis=0)]
            ]
            # A row's only gap is settled by one visit.
            for column, missing in visits * (self.cycles if gaps.sum() > len(rows) else 1):
                self._fill(columns, column, missing, rng)
            filled = np.clip(columns[:-1].T * self.scale_ + self.mean_, self.low_, self.high_)
            block[incomplete] = np.where(gaps, filled, rows)

    def _standardised(self, X: Floats) -> Floats:
        """One row for each column, gaps at the mean, and a last row of ones for the intercept."""
        columns = np.ones((X.shape[1] + 1, len(X)))
        columns[:-1] = np.where(np.isnan(X), 0.0, (X - self.mean_) / self.scale_).T
        return columns

    def _regress(self, column: int, gram: Floats, rows: int, rng: np.random.Generator) -> None:
        """`gram` holds the products of the covariates and then of the column itself."""
        size = len(gram) - 1
        factor = lapack.dpotrf(gram[:-1, :-1] + RIDGE * np.eye(size), lower=1)[0]
        coef = lapack.dpotrs(factor, gram[-1, :-1], lower=1)[0]
        squares = gram[-1, -1] - coef @ gram[-1, :-1] - RIDGE * coef @ coef
        # With few rows the drawn variance has no bound; that of the column itself is 1.
        residual = np.sqrt(np.clip(squares / rng.chisquare(max(rows - size, 1)), 0.0, 1.0))
        wobble = lapack.dtrtrs(factor, rng.standard_normal(size), lower=1, trans=1)[0]
        self.coef_[column], self.residual_[column] = coef, residual
        self.drawn_coef_[column] = coef + residual * wobble

    def _fill(
        self, columns: Floats, column: int, missing: Ints, rng: np.random.Generator | None
    ) -> None:
        covariates = columns[self.covariates_[column, :, None], missing]
        if rng is None:
            values = self.coef_[column] @ covariates
        else:
            values = self.drawn_coef_[column] @ covariates
            values += self.residual_[column] * rng.standard_normal(len(missing))
        mean, scale = self.mean_[column], self.scale_[column]
        low, high = (self.low_[column] - mean) / scale, (self.high_[column] - mean) / scale
        columns[column, missing] = np.minimum(np.maximum(values, low), high)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _closest(gram: Floats, count: int) -> Ints:
    """For each column, the intercept and the other columns that move with it most."""
    width = len(gram) - 1
    likeness = np.abs(gram[:-1, :-1]) / np.sqrt(gram.diagonal()[:-1] + RIDGE)
    np.fill_diagonal(likeness, -1.0)
    others = np.argsort(-likeness, axis=1, kind="stable")[:, : min(count, width - 1)]
    return np.column_stack([np.full(width, width), others])
