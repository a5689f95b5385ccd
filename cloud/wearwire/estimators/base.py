"""What the classifiers share: checks of their input, and predicting by `wearwire.inference`."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from wearwire.features.inputs import Floats, Indices
from wearwire.inference.steps import Step
from wearwire.wire.errors import DataError

# Beyond this a sum of products could overflow.
LARGEST_INPUT = 1e100


class Classifier(ClassifierMixin, BaseEstimator):
    """A subclass has `fit` and `predictor`. `_accepted` holds its options for `validate_data`."""

    _accepted: ClassVar[dict[str, Any]] = {"dtype": np.float64}

    def predictor(self) -> Step:
        """The fitted model as a step that needs numpy alone, and that a model file can hold."""
        raise NotImplementedError

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each row's probabilities, a column for each of `classes_`."""
        rows = self._rows(X)
        return self.predictor()(rows)

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = "ensure_all_finite" in self._accepted
        tags.input_tags.three_d_array = "allow_nd" in self._accepted
        return tags

    def _training_rows(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Indices]:
        """Checked rows and their class codes. Sets `classes_`."""
        rows, labels = validate_data(self, X, y, **self._accepted)
        check_classification_targets(labels)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise DataError(f"the rows hold one class, {self.classes_[0]}; training needs two")
        return rows, codes

    def _rows(self, X: Any) -> Floats:
        if self._is_plain(X):
            return np.asarray(X)
        check_is_fitted(self, "classes_")
        return np.asarray(validate_data(self, X, reset=False, **self._accepted))

    def _is_plain(self, X: object) -> bool:
        """Whether X can skip scikit-learn's validation, which costs as much as scoring 64 rows."""
        return (
            type(X) is np.ndarray
            and X.dtype == np.float64
            and hasattr(self, "classes_")
            and X.shape[1:2] == (self.n_features_in_,)
            and (X.ndim == 2 or "allow_nd" in self._accepted)
            and X.size > 0
            and not hasattr(self, "feature_names_in_")
            and is_moderate(X)
        )


def is_moderate(X: Floats) -> bool:
    """Whether no cell is NaN, infinite or vast."""
    cells = X.ravel(order="K")
    return bool(np.vdot(cells, cells) < LARGEST_INPUT**2)


def require_positive(estimator: object, *names: str, optional: Sequence[str] = ()) -> None:
    """Refuse a setting that is no number above 0. Those in `optional` may also be None."""
    for name in (*names, *(name for name in optional if getattr(estimator, name) is not None)):
        value = getattr(estimator, name)
        if isinstance(value, str) or value is None or not value > 0:
            raise DataError(f"{name} is {value!r}; it must be a number above 0")
