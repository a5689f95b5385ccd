"""Score settings by their out-of-fold probabilities."""

import math
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from wearwire.optimize import Settings
from wearwire.wire.errors import DataError

Folds = list[tuple[NDArray[np.intp], NDArray[np.intp]]]
Proba = NDArray[np.float64]


class Outcome(NamedTuple):
    loss: float
    proba: Proba | None


def make_folds(cv: Any, X: Any, y: NDArray[Any], groups: ArrayLike | None, seed: int) -> Folds:
    from sklearn.model_selection import check_cv

    if isinstance(cv, str) and cv != "independent":
        raise DataError(f'cv must be a number, a splitter, folds or "independent", not {cv!r}')
    if not isinstance(cv, str | Integral):
        return [(np.asarray(a), np.asarray(b)) for a, b in check_cv(cv).split(X, y, groups)]
    count = 5 if isinstance(cv, str) else int(cv)
    if count < 2:
        raise DataError(f"cv must be at least 2 folds, not {count}")
    # Dealt out class by class: StratifiedKFold refuses classes with fewer rows than folds.
    shuffled = np.random.default_rng(seed).permutation(len(y))
    fold = np.empty(len(y), dtype=int)
    fold[shuffled[y[shuffled].argsort(kind="stable")]] = np.arange(len(y)) % count
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


class Trials:
    """The rows, the folds and the estimator of one search.

    The fast path is the estimator's `out_of_fold(X, y, settings, folds)`. For each setting it
    returns probabilities, a column for each class in sorted order and NaN for a row that it did
    not test; or None for a setting that failed or was stopped early. `folds` is None where rows
    are independent. Every batch goes to the same object with the same X, y and folds, so it may
    keep what it has worked out.

    In a Pipeline the steps before it are fitted once, on all rows, without labels. If one of them
    needs labels, or is itself being tuned, the whole Pipeline is fitted fold by fold instead.
    """

    def __init__(
        self, estimator: Any, X: Any, y: NDArray[Any], folds: Folds, independent: bool, scoring: Any
    ) -> None:
        from sklearn.metrics import get_scorer

        self.estimator = clone(estimator)
        self.X, self.y, self.folds, self.independent = X, y, folds, independent
        self.classes = np.unique(y)
        self.fold_of = np.zeros(len(y), dtype=np.intp)
        for fold, (_, test) in enumerate([] if independent else folds):
            self.fold_of[test] = fold
        self.scorer = None if scoring is None else get_scorer(scoring)

    def run(self, batch: list[Settings]) -> list[Outcome]:
        return [Outcome(self._loss(proba), proba) for proba in self._out_of_fold(batch)]

    def _out_of_fold(self, batch: list[Settings]) -> list[Proba | None]:
        prefix, last, front = "", self.estimator, []
        if isinstance(last, Pipeline):
            *front, (name, last) = last.steps
            prefix = f"{name}__"
        if (
            not hasattr(last, "out_of_fold")
            or not all(key.startswith(prefix) for key in batch[0])
            or (X := self._transformed if front else self.X) is None
        ):
            return [self._fold_by_fold(settings) for settings in batch]
        own = [{key.removeprefix(prefix): value for key, value in s.items()} for s in batch]
        return list(last.out_of_fold(X, self.y, own, None if self.independent else self.folds))

    @cached_property
    def _transformed(self) -> Any:
        # Tags do not tell which steps need labels (SelectKBest's say no), so they are given none.
        try:
            return self.estimator[:-1].fit_transform(self.X)
        except (AttributeError, TypeError, ValueError):
            return None

    def _fold_by_fold(self, settings: Settings) -> Proba:
        proba = np.full((len(self.y), len(self.classes)), np.nan)
        for train, test in self.folds:
            seen = np.isin(self.classes, self.y[train])
            if seen.sum() > 1:
                model = clone(self.estimator).set_params(**settings)
                model.fit(_safe_indexing(self.X, train), self.y[train])
                proba[test] = 0
                proba[np.ix_(test, seen)] = model.predict_proba(_safe_indexing(self.X, test))
            else:
                proba[test] = seen
        return proba

    def _loss(self, proba: Proba | None) -> float:
        if proba is None or not (tested := np.isfinite(proba).all(axis=1)).any():
            return math.inf
        proba, y = proba[tested], self.y[tested]
        if self.scorer is None:
            return misranked(proba, y[:, None] == self.classes, self.fold_of[tested])
        loss = -float(self.scorer(_Answers(self.classes), proba, y))
        return loss if math.isfinite(loss) else math.inf


class _Answers(ClassifierMixin, BaseEstimator):
    """Lets a scorer, which wants an estimator, judge probabilities that are already there."""

    def __init__(self, classes: NDArray[Any]) -> None:
        self.classes = self.classes_ = classes

    def predict_proba(self, proba: Proba) -> Proba:
        return proba

    def predict(self, proba: Proba) -> NDArray[Any]:
        return np.asarray(self.classes[proba.argmax(axis=1)])


def misranked(proba: Proba, truth: NDArray[np.bool_], folds: NDArray[np.intp]) -> float:
    """1 - AUC within each of the rows' folds, averaged over folds by their evidence, and classes.

    Pooling would favour overconfident settings: where folds differ in prevalence, a model that
    trained on fewer positives is tested on more, and only large logits hide that. It is left for
    folds that each hold one class, and the squared error for rows that all do.
    """
    shares, evidence = np.zeros((2, proba.shape[1]))
    for fold in np.unique(folds):
        rows = folds == fold
        for code, (scores, members) in enumerate(zip(proba[rows].T, truth[rows].T, strict=True)):
            inside, outside = scores[members], np.sort(scores[~members])
            if len(inside) and len(outside):
                above = outside.searchsorted(inside, "left") + outside.searchsorted(inside, "right")
                # The AUC's variance is about inverse to this.
                weight = len(inside) * len(outside) / len(scores)
                shares[code] += weight * (1 - above.mean() / (2 * len(outside)))
                evidence[code] += weight
    if evidence.any():
        return float(np.mean(shares[evidence > 0] / evidence[evidence > 0]))
    return (
        misranked(proba, truth, 0 * folds) if folds.any() else float(np.mean((proba - truth) ** 2))
    )
