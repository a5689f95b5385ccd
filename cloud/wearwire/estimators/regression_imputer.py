"""Missing cells filled by regression on the other columns."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from wearwire.estimators.base import require_positive
from wearwire.features.imputation import Noise, RegressionFill, standardised_columns
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.threads import one_thread

FIT_ROWS = 10_000
# On standardised columns, so it weighs as much as one row. It makes copies of a column harmless.
RIDGE = 1.0


@dataclass(eq=False, repr=False)
class RegressionImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Regression imputation (Rubin 1987). The label is never a covariate.

    Each column is regressed on the `n_covariates` others that correlate most with it. `transform`
    fills a cell with the regression's prediction. `fit_transform`, and `draw` for later training
    rows, add Rubin's noise unless `noise=False`: a variance and coefficients drawn from their
    posterior, and a residual for each cell, so that filled cells vary as observed ones do.

    The method as published needs a monotone pattern of gaps, which real tables lack. So gaps start
    at the mean, and the columns are visited `cycles` times, from the fewest gaps to the most.
    Filled values stay within the observed range, and a column that was never observed becomes 0.

    Parameters
    ----------
    cycles : how often the columns are visited.
    n_covariates : the most columns that each is regressed on.
    noise : whether training rows get Rubin's noise.
    random_state : seeds the noise.

    Examples
    --------
    >>> X = [[x, 2.0 * x] for x in range(100)]
    >>> RegressionImputer().fit(X).transform([[50, np.nan]]).round().tolist()
    [[50.0, 100.0]]
    """

    cycles: int = 5
    n_covariates: int = 20
    noise: bool = True
    random_state: int | None = None

    @one_thread
    def fit(self, X: ArrayLike, y: object = None) -> Self:
        rows = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan")
        require_positive(self, "cycles", "n_covariates")
        rng = np.random.default_rng(self.random_state)
        low, high = np.nan_to_num(np.fmin.reduce(rows)), np.nan_to_num(np.fmax.reduce(rows))
        if len(rows) > FIT_ROWS:
            rows = rows[rng.choice(len(rows), FIT_ROWS, replace=False)]
        gaps = np.isnan(rows.T)
        seen = np.maximum((~gaps).sum(axis=1), 1)
        mean = np.nansum(rows, axis=0) / seen
        spread = np.sqrt(np.nansum((rows - mean) ** 2, axis=0) / seen)
        scale, order = np.where(spread > 0, spread, 1.0), np.argsort(-seen, kind="stable")
        columns = standardised_columns(rows, mean, scale)
        gram = columns @ columns.T
        covariates = _closest(gram, self.n_covariates)
        coef, drawn = np.zeros((2, *covariates.shape))
        self.fill_ = RegressionFill(mean, scale, low, high, order, covariates, coef, self.cycles)
        self.drawn_fill_, self.residual_ = replace(self.fill_, coef=drawn), np.zeros(len(gaps))
        fill, noise = self._filler(rng)
        incomplete = order[gaps.any(axis=1)[order]]
        for column in np.tile(incomplete, self.cycles):
            known = columns[np.append(covariates[column], column)][:, ~gaps[column]]
            self._regress(column, known @ known.T, known.shape[1], rng)
            fill.fill_column(columns, column, np.flatnonzero(gaps[column]), noise)
        # A column without gaps may have some later.
        gram = columns @ columns.T if len(incomplete) else gram
        for column in np.flatnonzero(~gaps.any(axis=1)).tolist():
            among = np.append(covariates[column], column)
            self._regress(column, gram[np.ix_(among, among)], len(rows), rng)
        return self

    def transform(self, X: ArrayLike) -> Floats:
        rows = self._rows(X)
        return self.fill_(rows)

    def fit_transform(self, X: ArrayLike, y: object = None) -> Floats:
        return self.fit(X).draw(self._rows(X), np.random.default_rng(self.random_state))

    def draw(self, X: Floats, rng: np.random.Generator) -> Floats:
        """Complete an array of rows that are to be learned from."""
        fill, noise = self._filler(rng)
        return fill(np.asarray(X, dtype=np.float64), noise)

    def _filler(self, rng: np.random.Generator) -> tuple[RegressionFill, Noise | None]:
        if not self.noise:
            return self.fill_, None
        return self.drawn_fill_, lambda column, n: self.residual_[column] * rng.standard_normal(n)

    def _rows(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite="allow-nan")
        return np.asarray(rows)

    def _regress(self, column: int, gram: Floats, rows: int, rng: np.random.Generator) -> None:
        """`gram` holds the products of the covariates and then of the column itself."""
        size = len(gram) - 1
        factor = lapack.dpotrf(gram[:-1, :-1] + RIDGE * np.eye(size), lower=1)[0]
        coef = lapack.dpotrs(factor, gram[-1, :-1], lower=1)[0]
        squares = gram[-1, -1] - coef @ gram[-1, :-1] - RIDGE * coef @ coef
        # With few rows the drawn variance has no bound; that of the column itself is 1.
        residual = np.sqrt(np.clip(squares / rng.chisquare(max(rows - size, 1)), 0.0, 1.0))
        wobble = lapack.dtrtrs(factor, rng.standard_normal(size), lower=1, trans=1)[0]
        self.fill_.coef[column], self.residual_[column] = coef, residual
        self.drawn_fill_.coef[column] = coef + residual * wobble

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _closest(gram: Floats, count: int) -> Indices:
    """For each column, the intercept and the other columns that move with it most."""
    width = len(gram) - 1
    likeness = np.abs(gram[:-1, :-1]) / np.sqrt(gram.diagonal()[:-1] + RIDGE)
    np.fill_diagonal(likeness, -1.0)
    others = np.argsort(-likeness, axis=1, kind="stable")[:, : min(count, width - 1)]
    return np.column_stack([np.full(width, width), others])
