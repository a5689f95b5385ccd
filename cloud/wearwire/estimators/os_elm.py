"""The online sequential extreme learning machine."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils import check_array, check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from wearwire.estimators import ridge_sums
from wearwire.estimators.base import LARGEST_INPUT, Classifier, is_moderate
from wearwire.estimators.hidden_layers import ONE_LAYER, draw_layers, usual_sizes
from wearwire.estimators.ridge_sums import ALPHA, FEW_ROWS, MOST_UPDATES, Codes
from wearwire.estimators.trials import Folds, FoldScorer, make_folds
from wearwire.features.inputs import Floats
from wearwire.inference.elm import BLOCK_ROWS, ELM, activations, probabilities, width
from wearwire.inference.steps import Step
from wearwire.inference.threads import one_thread

KEPT_CELLS = 1 << 25


@dataclass(eq=False, repr=False)
class OSELMClassifier(Classifier):
    """A fixed random layer and a ridge read-out that learns from any chunks, one row included.

    Liang, Huang, Saratchandran and Sundararajan 2006, doi:10.1109/TNN.2006.880583.

    Theirs needs a first chunk as large as the layer, and keeps only an inverse. This one is
    regularised and keeps sums for each class, so a class may appear late, rows can be taken back,
    and forgetting cannot overflow. Inputs should be standardised: the layer does not depend on the
    data, so that any chunks give the same model.

    Parameters
    ----------
    n_hidden : the number of tanh units. By default 256, and up to 512 past 128 columns.
    alpha : the ridge penalty, 1/C in the papers. The intercept is not penalised.
    class_weight : None, "balanced" (by the counts so far) or a weight for each class.
    forgetting : each row multiplies the weight of all earlier rows by this. 1 forgets nothing.
    random_state : seeds the hidden layer.

    Examples
    --------
    >>> model = OSELMClassifier(random_state=0)
    >>> model = model.partial_fit([[-1.0]], ["well"]).partial_fit([[1.0]], ["ill"])
    >>> model.predict([[-2.0], [2.0]]).tolist()
    ['well', 'ill']
    """

    _usual_layers: ClassVar[tuple[int, ...]] = ONE_LAYER

    n_hidden: int | Sequence[int] | None = None
    _: KW_ONLY
    alpha: float = ALPHA
    class_weight: Mapping[Any, float] | str | None = None
    forgetting: float = 1.0
    random_state: int | np.random.RandomState | None = None

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        self.__dict__.pop("coef_", None)
        return self.partial_fit(X, y, sample_weight=sample_weight)

    @one_thread
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn more rows. `classes` may name classes ahead of their first row, and need not."""
        first = not self.__sklearn_is_fitted__()
        rows, labels = self._checked(X, y, first)
        weights = _checked_weights(sample_weight, len(rows))
        if first:
            self._start(rows, labels, weights)
        if classes is not None:
            self._encode(np.asarray(classes))
        codes = self._encode(labels)
        steady = self.forgetting == 1 and self.class_weight != "balanced"
        if steady and not first and len(rows) <= FEW_ROWS and self._updates < MOST_UPDATES:
            self._update(rows, codes, weights)
        else:
            self._add(rows, codes, weights)
            self._solve()
        return self

    def _start(self, X: Floats, y: NDArray[Any], weights: Floats | None) -> None:
        check_scalar(self.alpha, "alpha", Real, min_val=0, include_boundaries="neither")
        check_scalar(
            self.forgetting, "forgetting", Real, min_val=0, max_val=1, include_boundaries="right"
        )
        if isinstance(self.class_weight, Mapping):
            check_scalar(
                min(self.class_weight.values(), default=1), "class_weight", Real, min_val=0
            )
        elif self.class_weight not in (None, "balanced"):
            raise ValueError("class_weight must be None, 'balanced' or a weight for each class")
        sizes = usual_sizes(X.shape[1], self._usual_layers)
        if self.n_hidden is not None:
            sizes = np.ravel(self.n_hidden).tolist()
        if not sizes or not all(isinstance(size, int) and size > 0 for size in sizes):
            raise ValueError(f"n_hidden must give each layer a unit or more, not {self.n_hidden}")
        self.layers_ = draw_layers(X.shape[1], sizes, check_random_state(self.random_state))
        self.classes_: NDArray[Any] = unique_labels(y)
        classes, units = len(self.classes_), width(self.layers_)
        self.sums_: Floats = np.zeros((classes, units, units))
        self.coef_: Floats = np.zeros((units, classes))
        # The inverse that one-row updates keep, and the alpha and class weights that it holds for.
        self._inverse: Floats | None = None
        self._inverse_settings: tuple[float, ...] = ()
        self._updates = 0

    @one_thread
    def unlearn(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Take back rows that were learned earlier, with the same labels and weights."""
        check_is_fitted(self)
        if self.forgetting != 1:
            raise ValueError("rows cannot be taken back under forgetting: their age is not known")
        rows, labels = self._checked(X, y, first=False)
        if not np.isin(labels, self.classes_).all():
            raise ValueError("rows cannot be taken back from a class that was never learned")
        weights = _checked_weights(sample_weight, len(rows))
        sums = self._summed(rows, self._encode(labels), weights, self.sums_.copy(), sign=-1.0)
        self.coef_, _ = ridge_sums.solve(sums, self.alpha, self._class_weights(sums))
        self.sums_, self._inverse = sums, None
        return self

    def hidden(self, X: ArrayLike) -> Floats:
        """The hidden units' outputs, on which the read-out is a ridge regression."""
        return np.concatenate([H[:, 1:] for _, H in self._blocks(self._rows(X))])

    def predictor(self) -> Step:
        return ELM(self.layers_, self.coef_, ridge_sums.count(self.sums_))

    def out_of_fold(
        self, X: ArrayLike, y: ArrayLike, settings: Sequence[dict[str, Any]], folds: Folds | None
    ) -> Sequence[Floats | None]:
        """Held-out probabilities for each setting."""
        return self.fold_scorer(X, y, folds)(settings)

    def fold_scorer(self, X: ArrayLike, y: ArrayLike, folds: Folds | None) -> FoldScorer:
        """`out_of_fold` for batch after batch. Settings that differ only in alpha share their sums,
        and up to `KEPT_CELLS` the test rows' activations too.
        """
        rows, labels, classes = np.asarray(X), np.asarray(y), np.unique(y)
        folds = make_folds("independent", rows, labels, None, 0) if folds is None else folds
        learned: dict[str, list[tuple[Self, list[tuple[slice, Floats]] | None]]] = {}

        def learn(setting: dict[str, Any], train: NDArray[Any], test: NDArray[Any]) -> Any:
            model = (
                clone(self).set_params(**setting).partial_fit(rows[train], labels[train], classes)
            )
            small = len(rows) * len(model.coef_) <= KEPT_CELLS
            return model, list(model._blocks(model._rows(rows[test]))) if small else None

        @one_thread
        def score(settings: Sequence[dict[str, Any]]) -> list[Floats]:
            results = [np.full((len(labels), len(classes)), np.nan) for _ in settings]
            shared = [setting | {"alpha": self.alpha} for setting in settings]
            for key, common in {repr(setting): setting for setting in shared}.items():
                models = learned.get(key) or [learn(common, *fold) for fold in folds]
                learned.clear()
                learned[key] = models
                group = [i for i, setting in enumerate(shared) if repr(setting) == key]
                alphas = [settings[i].get("alpha", self.alpha) for i in group]
                for (model, kept), (_, test) in zip(models, folds, strict=True):
                    sums, weights = model.sums_, model._class_weights(model.sums_)
                    coefs = [ridge_sums.solve(sums, alpha, weights)[0] for alpha in alphas]
                    for block, H in kept or model._blocks(model._rows(rows[test])):
                        for i, coef in zip(group, coefs, strict=True):
                            results[i][test[block]] = probabilities(
                                H @ coef, ridge_sums.count(sums)
                            )
            return results

        return score

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _encode(self, y: NDArray[Any]) -> Codes:
        """The labels' places in `classes_`, which grows if one is new."""
        places = {label: place for place, label in enumerate(self.classes_.tolist())}
        codes = [places.get(label, -1) for label in y.tolist()]
        if -1 not in codes:
            return np.array(codes, dtype=np.intp)
        check_classification_targets(y)
        classes = unique_labels(self.classes_, y)
        # With 0/1 targets, an empty sum and a zero column are exactly what an unseen class has.
        old = np.searchsorted(classes, self.classes_)
        sums = np.zeros((len(classes), *self.sums_.shape[1:]))
        coef = np.zeros((len(self.coef_), len(classes)), order="F")
        sums[old], coef[:, old] = self.sums_, self.coef_
        self.classes_, self.sums_, self.coef_ = classes, sums, coef
        return self._encode(y)

    def _activations(self, X: Floats) -> Floats:
        return activations(X, self.layers_)

    def _blocks(self, X: Floats) -> Iterator[tuple[slice, Floats]]:
        for start in range(0, len(X), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            yield block, self._activations(X[block])

    def _summed(
        self, X: Floats, codes: Codes, weights: Floats | None, sums: Floats, sign: float = 1.0
    ) -> Floats:
        for block, H in self._blocks(X):
            part = None if weights is None else weights[block]
            ridge_sums.add_rows(sums, H, codes[block], part, sign)
        return sums

    def _add(self, X: Floats, codes: Codes, weights: Floats | None) -> None:
        # BLAS writes in place, and would do so even to a model that was loaded read-only.
        self.sums_ = np.require(self.sums_, requirements=["C", "W"])
        if self.forgetting != 1:
            decay = self.forgetting ** np.arange(len(X) - 1.0, -1.0, -1.0)
            # Left to decay for ever, these would become subnormal numbers, which are slow.
            decay[decay < 1e-30] = 0.0
            self.sums_ *= self.forgetting ** len(X)
            self.sums_[self.sums_[:, 0, 0] < 1e-30] = 0.0
            weights = decay if weights is None else weights * decay
        self._summed(X, codes, weights, self.sums_)

    def _solve(self) -> None:
        self.coef_, _ = ridge_sums.solve(self.sums_, self.alpha, self._class_weights(self.sums_))
        self._inverse, self._updates = None, 0

    def _update(self, X: Floats, codes: Codes, weights: Floats | None) -> None:
        class_weights = self._class_weights(self.sums_)
        settings = (self.alpha, *class_weights.tolist())
        if (
            self._inverse is None
            or not self._inverse.flags.writeable
            or settings != self._inverse_settings
        ):
            self.sums_ = np.require(self.sums_, requirements=["C", "W"])
            self.coef_, factor = ridge_sums.solve(self.sums_, self.alpha, class_weights)
            self._inverse, self._inverse_settings = ridge_sums.invert(factor), settings
        H = self._activations(X)
        ridge_sums.add_rows(self.sums_, H, codes, weights)
        for row, code in enumerate(codes.tolist()):
            weight = class_weights[code] * (1.0 if weights is None else weights[row])
            ridge_sums.update(self.coef_, self._inverse, H[row], code, weight)
        self._updates += len(X)

    def _class_weights(self, sums: Floats) -> Floats:
        if isinstance(self.class_weight, str):
            counts = sums[:, 0, 0]
            return np.asarray(counts.sum() / (len(counts) * np.maximum(counts, 1.0)))
        given = self.class_weight or {}
        return np.array([given.get(label, 1.0) for label in self.classes_.tolist()], dtype=float)

    def _rows(self, X: Any) -> Floats:
        return np.asarray(X) if self._is_plain(X) else self._bounded(super()._rows(X))

    def _checked(self, X: Any, y: Any, first: bool) -> tuple[Floats, NDArray[Any]]:
        if not first and type(y) is np.ndarray and self._is_plain(X) and y.shape == (len(X),):
            return X, y
        X, y = validate_data(self, X, y, reset=first, **self._accepted)
        check_classification_targets(y)
        return self._bounded(X), y

    def _bounded(self, X: Floats) -> Floats:
        return X if is_moderate(X) else X.clip(-LARGEST_INPUT, LARGEST_INPUT)


def _checked_weights(sample_weight: ArrayLike | None, rows: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights: Floats = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (rows,) or weights.min() < 0:
        raise ValueError(f"sample_weight needs {rows} weights, none of them negative")
    if not weights.any():
        raise ValueError("sample_weight needs at least one weight that is not zero")
    return weights
