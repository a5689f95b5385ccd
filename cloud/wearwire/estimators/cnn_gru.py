"""The convolutional network with a GRU in place of its dense layer."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_X_y, validate_data

from wearwire.estimators.cnn_gru_lesson import Candidate, Indices, Lesson, Plan
from wearwire.estimators.cnn_gru_network import Floats, Weights, stack_weights
from wearwire.estimators.cnn_gru_race import TUNING_ROWS, Heat, predict
from wearwire.estimators.threads import one_thread
from wearwire.estimators.trials import Folds, make_folds
from wearwire.wire.errors import DataError

_ACCEPTED: dict[str, Any] = {"dtype": (np.float64, np.float32), "allow_nd": True}


class CNNGRUClassifier(ClassifierMixin, BaseEstimator):
    """Convolution of width 5, average pooling of width 2, and a GRU whose states are read out.

    Nguyen, Cai and Chu (2019), as used in doi:10.32604/iasc.2022.025756. On a table the GRU steps
    over the feature maps and the steps vote; on a sequence it steps over time and the last state
    decides. Two things are added, since a table's neighbouring columns are unrelated: a learned
    scale for each column, and a skip path. That is a logistic regression, fitted first, to whose
    logits the network adds what a linear model misses. Inputs should be on one scale.

    X is (rows, columns) or (rows, steps, channels). Training needs torch; predicting does not.

    Parameters
    ----------
    filters, hidden : the number of feature maps, and the width of the GRU.
    learning_rate : Adam's first rate. It falls linearly to zero.
    dropout : the share of a state that is hidden from the read-out in training.
    C : the inverse of the skip path's penalty, as in LogisticRegression. None leaves the path out.
    smote : balance the classes of the training rows with `ValidSMOTE`, and afterwards shift the
        odds back. A three-dimensional X is balanced with copies instead: between two raw signals
        that are out of phase lies one that no sensor would record.
    sequence : (steps, channels), if a two-dimensional X starts with a sequence laid out flat.
        The columns after it, if there are any, are the skip path's.
    epochs, max_steps : training ends at whichever comes first.
    batch_size : by default one in 24 of the rows, from 32 to 256.
    max_rows : past this many, a sample is used, in which rare classes keep all their rows.
    device : where torch trains. "auto" is CUDA if there is one.

    >>> X = np.random.default_rng(0).normal(size=(400, 2))
    >>> y = X[:, 0] * X[:, 1] > 0
    >>> CNNGRUClassifier(random_state=0).fit(X, y).score(X, y) > 0.85
    True
    """

    weights_: Weights
    _heats: tuple[tuple[Any, ...], dict[str, Heat]] | None = None

    def __init__(
        self,
        filters: int = 5,
        hidden: int = 16,
        *,
        learning_rate: float = 0.02,
        dropout: float = 0.2,
        C: float | None = 1.0,
        smote: bool = False,
        sequence: tuple[int, int] | None = None,
        epochs: int = 20,
        max_steps: int = 3000,
        batch_size: int | None = None,
        max_rows: int = 200_000,
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.filters = filters
        self.hidden = hidden
        self.learning_rate = learning_rate
        self.dropout = dropout
        self.C = C
        self.smote = smote
        self.sequence = sequence
        self.epochs = epochs
        self.max_steps = max_steps
        self.batch_size = batch_size
        self.max_rows = max_rows
        self.device = device
        self.random_state = random_state

    @one_thread
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        candidate = self._candidate()
        rows, labels = validate_data(self, X, y, **_ACCEPTED)
        self.classes_, codes = _encode(labels)
        self.shape_ = rows.shape[1:]
        heat = self.heat(rows, codes, [(np.arange(len(rows)), np.arange(0))], self.max_rows)
        (lesson,) = heat.lessons
        ((network,),) = heat.race([candidate]).values()
        self.weights_ = {k: w.astype(np.float64) for k, w in stack_weights([network]).items()}
        self.reader_ = lesson.reader
        self.skip_weights_, bias = lesson.skip(self.C)
        self.skip_bias_ = bias + lesson.shift
        self.notes_ = list(dict.fromkeys(lesson.notes))
        if lesson.real_rows < len(rows):
            self.notes_.append(
                f"The CNN-GRU was fitted on {lesson.real_rows:,} of the {len(rows):,} rows, "
                "to bound time and memory."
            )
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        rows = self._checked(X)
        skip = self.skip_weights_[None], self.skip_bias_[None]
        filters = [self.weights_["kernel"].shape[1]]
        proba: Floats = predict(self.weights_, filters, self.reader_, skip, rows)[0]
        return proba

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    @one_thread
    def out_of_fold(
        self, X: Any, y: Any, settings: list[dict[str, Any]], folds: Folds | None
    ) -> list[Floats | None]:
        """`SearchCV`'s fast path: all settings train on all folds as one stacked network.

        Those that trail early on are stopped, and get None. Each fold is sampled and resampled
        once, for as long as the calls bring the same X, y and folds.
        """
        given, heats = self._heats or ((), {})
        if [*map(id, given)] != [id(X), id(y), id(folds)]:
            given, heats = self._heats = (X, y, folds), {}

        entrants: dict[str, dict[int, Candidate]] = {}
        for place, own in enumerate(settings):
            model = type(self)(**self.get_params() | own)
            # Settings that change the rows or the number of steps cannot share a stack.
            key = repr({name: own[name] for name in own if name not in Candidate._fields})
            entrants.setdefault(key, {})[place] = model._candidate()
            if key not in heats:
                rows, labels = check_X_y(X, y, **_ACCEPTED)
                most = min(model.max_rows, TUNING_ROWS)
                heats[key] = model.heat(rows, _encode(labels)[1], folds, most)

        results: list[Floats | None] = [None] * len(settings)
        for key, candidates in entrants.items():
            field = list(candidates.values())
            for rank, networks in heats[key].race(field).items():
                results[list(candidates)[rank]] = heats[key].out_of_fold(field[rank], networks)
        return results

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    def _candidate(self) -> Candidate:
        """The settings that may differ within a stack, once all settings are checked."""
        try:
            for name in ("filters", "hidden", "epochs", "max_steps", "max_rows", "batch_size"):
                if name != "batch_size" or self.batch_size is not None:
                    check_scalar(getattr(self, name), name, Integral, min_val=1)
            above_zero: dict[str, Any] = {"min_val": 0, "include_boundaries": "neither"}
            check_scalar(self.learning_rate, "learning_rate", Real, max_val=10, **above_zero)
            check_scalar(1 if self.C is None else self.C, "C", Real, **above_zero)
            check_scalar(self.dropout, "dropout", Real, min_val=0, max_val=0.99)
            check_scalar(self.smote, "smote", (bool, np.bool_))
        except (TypeError, ValueError) as error:
            raise DataError(str(error)) from error
        return Candidate(*(getattr(self, name) for name in Candidate._fields))

    def heat(self, X: Floats, codes: Indices, folds: Folds | None, most_rows: int) -> Heat:
        """These folds of checked rows, made ready for any number of candidates."""
        if X.ndim > 3:
            raise DataError(f"X must be (rows, columns) or (rows, steps, channels), not {X.shape}")
        sequence = X.shape[1:] if X.ndim == 3 else self.sequence
        balance = ("copies" if X.ndim == 3 else "smote") if self.smote else None
        X = X.reshape(len(X), -1)
        if sequence and not (min(sequence) > 0 and sequence[0] * sequence[1] <= X.shape[1]):
            raise DataError(f"a sequence of {sequence} does not fit in {X.shape[1]} columns")
        seed = int(check_random_state(self.random_state).randint(2**31))
        folds = folds or make_folds(3, X, codes, None, seed)
        options: dict[str, Any] = {"sequence": sequence, "balance": balance, "seed": seed}
        lessons = [
            Lesson(X, codes, train, codes.max() + 1, most_rows=most_rows, **options)
            for train, _ in folds
        ]
        rows = max(len(lesson.x) for lesson in lessons)
        size = self.batch_size or min(max(rows // 24, 32), 256)
        steps = min(self.epochs * -(-rows // size), self.max_steps)
        return Heat(
            X, codes, lessons, [test for _, test in folds], Plan(steps, size, self.device, seed)
        )

    def _checked(self, X: Any) -> Floats:
        # scikit-learn's validation costs as much as scoring 64 rows, so a plain array is spared it.
        plain = type(X) is np.ndarray and X.dtype == np.float64 and X.size and np.isfinite(X).all()
        if not plain or hasattr(self, "feature_names_in_") or not self._fits(X):
            check_is_fitted(self, "weights_")
            X = validate_data(self, X, reset=False, **_ACCEPTED)
            if not self._fits(X):
                raise DataError(f"each row of X must have shape {self.shape_}, not {X.shape[1:]}")
        rows: Floats = X.reshape(len(X), -1)
        return rows

    def _fits(self, X: Floats) -> bool:
        return hasattr(self, "weights_") and X.shape[1:] == self.shape_


def _encode(labels: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    check_classification_targets(labels)
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise DataError(f"the rows hold one class, {classes[0]}; training needs two")
    return classes, codes
