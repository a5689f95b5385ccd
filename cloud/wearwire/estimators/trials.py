"""Score settings by their out-of-fold probabilities."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from wearwire.estimators.folds import stratified_folds
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.auc import auc
from wearwire.optimize import Settings
from wearwire.wire.errors import DataError

Folds = list[tuple[Indices, Indices]]
FoldScorer = Callable[[Sequence[dict[str, Any]]], Sequence[Floats | None]]


class TrialResult(NamedTuple):
    loss: float
    proba: Floats | None


def make_folds(cv: Any, X: Any, y: NDArray[Any], groups: ArrayLike | None, seed: int) -> Folds:
    if isinstance(cv, str) and cv != "independent":
        raise DataError(f'cv must be a number, a splitter, folds or "independent", not {cv!r}')
    if not isinstance(cv, str | Integral):
        return [(np.asarray(a), np.asarray(b)) for a, b in check_cv(cv).split(X, y, groups)]
    count = 5 if isinstance(cv, str) else int(cv)
    if count < 2:
        raise DataError(f"cv must be at least 2 folds, not {count}")
    fold = stratified_folds(y, count, np.random.default_rng(seed))
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


class Trials:
    """The rows, the folds and the estimator of one search.

    The fast path is the estimator's `out_of_fold(X, y, settings, folds)`. For each setting it
    returns probabilities, a column for each class in sorted order and NaN for a row that it did
    not test; or None for a setting that failed. `folds` is None where rows
    are independent. An estimator that can reuse work from one batch in the next also has
    `fold_scorer(X, y, folds)`, which is called once and returns that function of the settings.
    If it also has a `screening_share`, that function takes the `share` of a full training to do.

    In a Pipeline, scalers before it are fitted once, on all rows, without labels. With any other
    step, or one that is itself being tuned, the whole Pipeline is fitted fold by fold instead.
    """

    def __init__(
        self, estimator: Any, X: Any, y: NDArray[Any], folds: Folds, independent: bool, scoring: Any
    ) -> None:
        self.estimator = clone(estimator)
        steps = self.estimator.steps if isinstance(estimator, Pipeline) else []
        *self._front, self._last = [step for _, step in steps] or [self.estimator]
        self._prefix = f"{steps[-1][0]}__" if steps else ""
        self.X, self.y, self.folds, self.independent = X, y, folds, independent
        self.classes = np.unique(y)
        self.fold_of = np.zeros(len(y), dtype=np.intp)
        for fold, (_, test) in enumerate([] if independent else folds):
            self.fold_of[test] = fold
        self.scorer = None if scoring is None else get_scorer(scoring)

    def run(self, batch: list[Settings], screening: bool = False) -> list[TrialResult]:
        """`screening` asks for brief trainings, where `can_screen` says that there are any."""
        results: Iterable[Floats | None] = map(self._fold_by_fold, batch)
        if self._is_fast(batch[0]):
            own = [{key.removeprefix(self._prefix): s[key] for key in s} for s in batch]
            brief = {"share": self._last.screening_share} if screening else {}
            results = self._fast_path(own, **brief)
        return [TrialResult(self._loss(proba), proba) for proba in results]

    def standard_error(self, trial: TrialResult, other: TrialResult) -> float:
        """Of the difference of their losses, by leaving out each fold in turn (the jackknife).

        It is 0 where the folds cannot tell.
        """
        if trial is other or trial.proba is None or other.proba is None:
            return 0.0
        differences = []
        for fold in np.unique(self.fold_of[np.isfinite(trial.proba).all(axis=1)]):
            left_out = (self.fold_of == fold)[:, None]
            # A scorer may refuse rows that lack a class.
            with suppress(ValueError):
                own, others = (
                    self._loss(np.where(left_out, np.nan, p)) for p in (trial.proba, other.proba)
                )
                if math.isfinite(own - others):
                    differences.append(own - others)
        return float(np.std(differences)) * math.sqrt(len(differences) - 1) if differences else 0.0

    def can_screen(self, searched: Iterable[str]) -> bool:
        return self._is_fast(searched) and hasattr(self._last, "screening_share")

    def _is_fast(self, searched: Iterable[str]) -> bool:
        return (
            hasattr(self._last, "out_of_fold")
            and all(map(_needs_no_labels, self._front))
            and all(key.startswith(self._prefix) for key in searched)
        )

    @cached_property
    def _fast_path(self) -> Callable[..., Sequence[Floats | None]]:
        last, X = self._last, self.estimator[:-1].fit_transform(self.X) if self._front else self.X
        folds = None if self.independent else self.folds
        if hasattr(last, "fold_scorer"):
            return last.fold_scorer(X, self.y, folds)  # type: ignore[no-any-return]
        return lambda settings: last.out_of_fold(X, self.y, settings, folds)

    def _fold_by_fold(self, settings: Settings) -> Floats:
        proba = np.full((len(self.y), len(self.classes)), np.nan)
        for train, test in self.folds:
            seen = np.isin(self.classes, self.y[train])
            if seen.sum() > 1:
                model = clone(self.estimator).set_params(**settings)
                model.fit(_take(self.X, train), self.y[train])
                proba[test] = 0
                proba[np.ix_(test, seen)] = model.predict_proba(_take(self.X, test))
            else:
                proba[test] = seen
        return proba

    def _loss(self, proba: Floats | None) -> float:
        if proba is None or not (tested := np.isfinite(proba).all(axis=1)).any():
            return math.inf
        proba, y = proba[tested], self.y[tested]
        if self.scorer is None:
            return auc_loss(proba, y[:, None] == self.classes, self.fold_of[tested])
        loss = -float(self.scorer(_Precomputed(self.classes), proba, y))
        return loss if math.isfinite(loss) else math.inf


class _Precomputed(ClassifierMixin, BaseEstimator):
    """Lets a scorer, which wants an estimator, judge probabilities that are already there."""

    def __init__(self, classes: NDArray[Any]) -> None:
        self.classes = self.classes_ = classes

    def predict_proba(self, proba: Floats) -> Floats:
        return proba

    def predict(self, proba: Floats) -> NDArray[Any]:
        return np.asarray(self.classes[proba.argmax(axis=1)])


def auc_loss(proba: Floats, truth: NDArray[np.bool_], folds: Indices) -> float:
    """1 - AUC within the rows' folds, averaged over the classes.

    Folds that each hold one class are pooled, and rows that all do get their squared error.
    """
    for within in (folds, None):
        areas = np.array([auc(*pair, within) for pair in zip(truth.T, proba.T, strict=True)])
        if not np.isnan(areas).all():
            return 1 - float(np.nanmean(areas))
    return float(np.mean((proba - truth) ** 2))


def _take(X: Any, rows: Indices) -> Any:
    """These rows of a list, an array, a sparse matrix or a data frame."""
    return getattr(X, "iloc", X)[rows] if hasattr(X, "shape") else [X[row] for row in rows]


def _needs_no_labels(step: Any) -> bool:
    """A selector's tags do not say that it needs labels, so only column-by-column steps count."""
    if isinstance(step, OneToOneFeatureMixin):
        return not get_tags(step).target_tags.required
    return step in (None, "passthrough")
