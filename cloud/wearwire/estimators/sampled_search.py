"""Tune on a sample of a large table, and fit the winner on all of it."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from wearwire.estimators.kernels import Ints
from wearwire.estimators.search import SearchCV


class SampledSearch(ClassifierMixin, BaseEstimator):
    """Runs `search` on the rows `sample`, then fits `estimator` with its best settings on all rows.

    The search's folds count within the sample. `oof_proba_` is NaN outside it.
    """

    def __init__(self, search: SearchCV, sample: Ints, estimator: Any) -> None:
        self.search = search
        self.sample = sample
        self.estimator = estimator

    def fit(self, X: NDArray[Any], y: NDArray[Any]) -> Self:
        search = self.search.fit(X[self.sample], y[self.sample])
        self.classes_, self.history_ = search.classes_, search.history_
        self.best_params_ = search.best_params_
        self.best_estimator_ = clone(self.estimator).set_params(**self.best_params_).fit(X, y)
        self.oof_proba_ = np.full((len(y), len(self.classes_)), np.nan)
        self.oof_proba_[self.sample] = search.oof_proba_
        return self

    def predict_proba(self, X: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray(self.best_estimator_.predict_proba(X))

    def predict(self, X: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self.best_estimator_.predict(X))
