"""A scikit-learn learner whose arrays are copied out, so a saved model outlives its version."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from wearwire.features.inputs import Floats, Indices
from wearwire.models.methods import configure
from wearwire.wire.errors import WearwireError

CHECKED_ROWS = 16


class Copied(ClassifierMixin, BaseEstimator):
    """`settings` go to scikit-learn's learner. A subclass makes it, copies it, and predicts."""

    def __init__(self, settings: dict[str, Any] | None = None, random_state: int = 0) -> None:
        self.settings = settings
        self.random_state = random_state

    def learner(self, rows: int, columns: int, classes: int) -> Any:
        raise NotImplementedError

    def keep(self, learner: Any) -> None:
        raise NotImplementedError

    def predict_proba(self, X: Floats) -> Floats:
        raise NotImplementedError

    def fit(self, X: Floats, y: Indices) -> Self:
        learner = configure(
            self.learner(len(X), X.shape[1], len(np.unique(y))), self.settings or {}
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            learner.fit(X, y)
        self.classes_ = learner.classes_
        self.keep(learner)
        # A setting, or a new scikit-learn, could change what the copied arrays mean.
        sample = X[:: max(1, len(X) // CHECKED_ROWS)]
        if hasattr(learner, "predict_proba") and not np.allclose(
            self.predict_proba(sample), learner.predict_proba(sample), atol=1e-5
        ):
            raise WearwireError(
                f"{type(learner).__name__} cannot be saved with these settings "
                "and this version of scikit-learn"
            )
        return self
