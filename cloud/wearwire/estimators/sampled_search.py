"""Tune on a sample of a large table, and fit the winner on all of it."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from wearwire.estimators.kernels import Ints
from wearwire.estimators.search import SearchCV


class SampledSearch(ClassifierMixin, BaseEstimator):
    """Runs `search` on the rows `sample`, then fits `estimator` with its best settings on all rows.

    The search's folds count within the sample, and `oof_proba_` is NaN outside it. Where the sample
    is too thin to calibrate on, give larger `folds`, as positions in X, to score the winner on.
    The estimator then needs `out_of_fold`.
    """

    def __init__(
        self,
        search: SearchCV,
        sample: Ints,
        estimator: Any,
        folds: list[tuple[Ints, Ints]] | None = None,
    ) -> None:
        self.search = search
        self.sample = sample
        self.estimator = estimator
        self.folds = folds

    def fit(self, X: NDArray[Any], y: NDArray[Any]) -> Self:
        search = self.search.fit(X[self.sample], y[self.sample])
        self.classes_, self.history_ = search.classes_, search.history_
        self.best_params_ = search.best_params_
        proba = None
        if self.folds:
            [proba] = clone(self.estimator).out_of_fold(X, y, [self.best_params_], self.folds)
        if proba is None:
            proba = np.full((len(y), len(self.classes_)), np.nan)
            proba[self.sample] = search.oof_proba_
        self.oof_proba_ = proba
        self.best_estimator_ = clone(self.estimator).set_params(**self.best_params_).fit(X, y)
        return self

    def predict_proba(self, X: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(self.best_estimator_.predict_proba(X))

    def predict(self, X: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self.best_estimator_.predict(X))
