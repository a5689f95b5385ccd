"""Baselines that predict by matrix products."""

import time
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin

from wearwire.estimators.kernels import stratified_sample
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.calibration import softmax
from wearwire.models.baselines.copied import Copied
from wearwire.wire.errors import DataError

# From strong shrinkage to almost none, so that each fit starts from the one before.
C_VALUES = (1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)
MAX_TUNING_CELLS = 2_000_000
MAX_NEWTON_WEIGHTS = 300

ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "identity": np.positive,
    "logistic": expit,
    "tanh": np.tanh,
    "relu": lambda scores: np.maximum(scores, 0),
}


class Majority(ClassifierMixin, BaseEstimator):
    """Gives every row the classes' shares."""

    def fit(self, X: Floats, y: Indices) -> Self:
        self.classes_, counts = np.unique(y, return_counts=True)
        self.shares_ = counts / len(y)
        # Shares taken fold by fold would differ a little, and look like a signal.
        self.oof_proba_ = self.predict_proba(X)
        return self

    def predict_proba(self, X: Floats) -> Floats:
        return np.tile(self.shares_, (len(X), 1))


class Linear(Copied):
    def keep(self, learner: Any) -> None:
        self.weights_, self.offsets_ = learner.coef_.T, np.asarray(learner.intercept_)

    def predict_proba(self, X: Floats) -> Floats:
        return softmax(X @ self.weights_ + self.offsets_)


class Logistic(Linear):
    def learner(self, rows: int, columns: int, classes: int) -> Any:
        from sklearn.linear_model import LogisticRegression

        solver = "newton-cholesky" if columns * (classes - 1) <= MAX_NEWTON_WEIGHTS else "lbfgs"
        return LogisticRegression(solver=solver, max_iter=200, random_state=self.random_state)


class LinearSVM(Linear):
    """Its margins stand in for log odds until they are calibrated."""

    def learner(self, rows: int, columns: int, classes: int) -> Any:
        from sklearn.svm import LinearSVC

        return LinearSVC(random_state=self.random_state)


class TunedLogistic(BaseEstimator):
    """Logistic regression whose C has the least log loss over `folds`."""

    def __init__(
        self,
        estimator: Logistic,
        folds: list[tuple[Indices, Indices]],
        budget: int | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self.estimator = estimator
        self.folds = folds
        self.budget = budget
        self.progress = progress

    def fit(self, X: Floats, y: Indices) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        values = sorted(sorted(C_VALUES, key=lambda C: abs(np.log(C / 0.5)))[: self.budget])
        tested = np.concatenate([test for _, test in self.folds])
        settings = self.estimator.settings or {}
        most = max(5_000, MAX_TUNING_CELLS // X.shape[1])
        rng = np.random.default_rng(self.estimator.random_state)
        parts, seconds = [], np.zeros(len(values))
        for done, (train, test) in enumerate(self.folds, 1):
            train = train[stratified_sample(codes[train], most, rng)]
            learner = self.estimator.learner(len(train), X.shape[1], len(self.classes_))
            learner.set_params(**settings | {"warm_start": True})
            X_train, X_test, path = X[train], X[test], []
            for i, C in enumerate(values):
                started = time.perf_counter()
                # Values at the ends of the path may not converge; their loss speaks for them.
                with warnings.catch_warnings(action="ignore"):
                    learner.set_params(C=C).fit(X_train, y[train])
                path.append(softmax(X_test @ learner.coef_.T + learner.intercept_))
                seconds[i] += time.perf_counter() - started
            parts.append(path)
            if self.progress:
                self.progress(done, len(self.folds))
        proba = np.concatenate(parts, axis=1)
        losses = -np.log(proba[:, np.arange(len(tested)), codes[tested]] + 1e-15).mean(axis=1)
        best = int(losses.argmin())
        self.history_ = [
            {"settings": {"C": C}, "loss": float(loss), "seconds": float(spent)}
            for C, loss, spent in zip(values, losses, seconds, strict=True)
        ]
        self.oof_proba_ = np.full((len(y), len(self.classes_)), np.nan)
        self.oof_proba_[tested] = proba[best]
        chosen = Logistic(settings | {"C": values[best]}, self.estimator.random_state)
        self.best_estimator_ = chosen.fit(X, y)
        return self


class NaiveBayes(Copied):
    def fit(self, X: Floats, y: Indices) -> Self:
        if not np.ptp(X, axis=0).any():
            raise DataError("naive-bayes needs a feature that is not the same in every row")
        return super().fit(X, y)

    def learner(self, rows: int, columns: int, classes: int) -> Any:
        from sklearn.naive_bayes import GaussianNB

        return GaussianNB()

    def keep(self, learner: Any) -> None:
        self.means_, self.variances_ = learner.theta_, learner.var_
        self.offsets_ = np.log(learner.class_prior_) - np.log(learner.var_).sum(axis=1) / 2

    def predict_proba(self, X: Floats) -> Floats:
        classes = zip(self.means_, self.variances_, strict=True)
        distances = np.array([((X - mean) ** 2 / var).sum(axis=1) for mean, var in classes])
        return softmax(self.offsets_ - distances.T / 2)


class Perceptron(Copied):
    def learner(self, rows: int, columns: int, classes: int) -> Any:
        from sklearn.neural_network import MLPClassifier

        # A large table needs few passes: about as many updates as 200 passes over 10,000 rows.
        passes = int(np.clip(2_000_000 // rows, 2, 200))
        return MLPClassifier(max_iter=passes, random_state=self.random_state)

    def keep(self, learner: Any) -> None:
        self.weights_, self.offsets_ = list(learner.coefs_), list(learner.intercepts_)
        self.activation_ = learner.activation

    def predict_proba(self, X: Floats) -> Floats:
        for weights, offsets in zip(self.weights_[:-1], self.offsets_[:-1], strict=True):
            X = ACTIVATIONS[self.activation_](X @ weights + offsets)
        return softmax(X @ self.weights_[-1] + self.offsets_[-1])
