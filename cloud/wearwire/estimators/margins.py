"""From a kernel machine's margins to classes and probabilities (Platt 1999)."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, log_expit, logit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from wearwire.estimators.kernels import Floats, Ints
from wearwire.estimators.threads import one_thread
from wearwire.wire.errors import DataError

# Margins that tell nothing keep their order: a negative slope would only fit the noise, or the
# way in which leaving a row out moves its own score away from its label.
LEAST_SLOPE = 0.01


def signs_of(codes: NDArray[Any], classes: int) -> Floats:
    """Targets of +1 and -1: one column for two classes, otherwise each class against the rest."""
    return np.where(codes[:, None] == (1 if classes == 2 else np.arange(classes)), 1.0, -1.0)


class Link(NamedTuple):
    """The log-odds of each column of margins are slope * (margin + offset)."""

    slope: float
    offset: Floats

    @classmethod
    def fit(cls, margins: Floats, signs: Floats, shift: bool = True) -> "Link":
        """Logistic regression on held-out margins. Without `shift`, a margin of 0 is even odds."""
        ups, downs = (signs > 0).sum(axis=0), (signs < 0).sum(axis=0)
        # Platt's softened targets keep the slope finite when the classes are separable.
        targets = np.where(signs > 0, (ups + 1) / (ups + 2), 1 / (downs + 2))
        centre = margins.mean(axis=0) * shift
        unit = float(np.sqrt(np.mean((margins - centre) ** 2)))
        unit = unit if unit > 1e-9 else 1.0
        scaled = (margins - centre) / unit
        slope, bias = 0.0, np.zeros(len(centre))
        for _ in range(30):
            p = expit(slope * scaled + bias)
            error, weight = p - targets, p * (1 - p) + 1e-9
            # The offsets are eliminated from Newton's system, which leaves one equation.
            mass = weight.sum(axis=0)
            lever = (weight * scaled).sum(axis=0) / mass * shift
            arm = scaled - lever
            step = np.vdot(error, arm) / (np.vdot(weight * arm, arm) + 1e-9)
            nudge = (error.sum(axis=0) / mass - lever * step) * shift
            slope, bias = slope - step, bias - nudge
            if abs(step) + np.abs(nudge).max() < 1e-6:
                break
        if not slope >= LEAST_SLOPE:
            slope, bias = LEAST_SLOPE, logit(targets.mean(axis=0)) * shift
        return cls(float(slope / unit), bias * unit / slope - centre)

    def proba(self, margins: Floats) -> Floats:
        odds = self.slope * (margins + self.offset)
        proba: Floats
        if odds.shape[1] == 1:
            proba = expit(odds * [-1.0, 1.0])
        else:
            proba = softmax(log_expit(odds), axis=1)
        return proba


class MarginClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that computes `_margins` and has fitted `slope_` and `offset_`, its `Link`."""

    slope_: float
    offset_: Floats

    @one_thread
    def margins(self, X: ArrayLike) -> Floats:
        """The machine's own outputs, a column for each of `signs_of`'s."""
        # scikit-learn's checks take longer than scoring a frame, so sound rows skip them.
        if type(X) is np.ndarray and X.dtype == np.float64 and self._fits(X):
            return self._margins(X)
        check_is_fitted(self, "slope_")
        return self._margins(validate_data(self, X, reset=False, **self._accepted()))

    def decision_function(self, X: ArrayLike) -> Floats:
        scores = self.margins(X) + self.offset_
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict_proba(self, X: ArrayLike) -> Floats:
        margins = self.margins(X)
        return Link(self.slope_, self.offset_).proba(margins)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        scores = self.decision_function(X)
        codes = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return np.asarray(self.classes_[codes])

    def _margins(self, X: Floats) -> Floats:
        raise NotImplementedError

    def _fits(self, X: Floats) -> bool:
        unnamed = hasattr(self, "slope_") and not hasattr(self, "feature_names_in_")
        if not unnamed or X.shape[1:] != (self.n_features_in_,) or not len(X):
            return False
        gaps_allowed = "ensure_all_finite" in self._accepted()
        return not np.isinf(X).any() if gaps_allowed else bool(np.isfinite(X).all())

    def _accepted(self) -> dict[str, Any]:
        """What `validate_data` is to accept."""
        return {"dtype": np.float64}

    def _training_rows(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Ints]:
        """Checked rows and their class codes. Sets `classes_`."""
        rows, labels = validate_data(self, X, y, **self._accepted())
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise DataError(f"the rows hold one class, {self.classes_[0]}; training needs two")
        return rows, np.searchsorted(self.classes_, labels)
