"""Tune any classifier with any optimiser, on out-of-fold probabilities."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags, check_random_state, get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from wearwire.estimators.base import require_positive
from wearwire.estimators.cluster import connect
from wearwire.estimators.trials import TrialResult, Trials, make_folds
from wearwire.optimize import BacterialForaging, Optimizer, Settings, Space, minimize
from wearwire.wire.errors import DataError

Run = Callable[[list[Settings], bool], list[TrialResult]]


@dataclass(eq=False, repr=False)
class SearchCV(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Search `space` for the estimator's best settings, then fit those on all rows.

    An estimator, or a Pipeline's last step, can score a whole batch of settings faster than fold
    by fold by defining `out_of_fold(X, y, settings, folds)`; see `Trials`.

    Parameters
    ----------
    estimator : a classifier with `predict_proba`.
    space : a `wearwire.optimize.Space` whose axes are named after the estimator's parameters.
    optimizer : by default `BacterialForaging()`.
    budget : how many different settings are tried.
    cv : a number of stratified folds, a splitter, a list of (train, test), or "independent",
        which lets an estimator that can do so leave one row out at a time.
    scoring : a scikit-learn scorer or its name, for the probabilities of all folds pooled. By
        default the AUC within each fold, averaged over folds and classes.
    scheduler : a Dask scheduler's address; each batch is then shared among its workers.
    progress : called with (settings tried, budget) after each batch.
    random_state : seeds the folds and the optimiser.
    finalists : where the estimator can be trained briefly, as the CNN-GRU can, all settings are
        screened so, and this many are then trained in full: the first and the best. By default a
        tenth of the budget, and at least two. With as many as the budget nothing is screened.
        The first is kept unless another leads it by more than the standard error of that lead.

    Attributes
    ----------
    best_estimator_, best_params_, best_score_
    history_ : each setting tried, as in `wearwire.optimize.SearchResult`. Its loss is 1 - AUC, or
        minus the score where `scoring` is given. A screened setting has a `screening_loss`, and
        a `loss` and a `standard_error` only if it was a finalist.
    oof_proba_ : the best setting's out-of-fold probabilities; NaN for a row that was not tested.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from wearwire.optimize import Integer
    >>> space = Space({"n_neighbors": Integer(1, 30)})
    >>> search = SearchCV(KNeighborsClassifier(), space, budget=8, random_state=0)
    >>> search.fit(*load_iris(return_X_y=True)).best_score_ > 0.95
    True
    """

    estimator: Any
    space: Space
    optimizer: Optimizer | None = None
    budget: int = 30
    cv: Any = 3
    scoring: Any = None
    scheduler: str | None = None
    progress: Callable[[int, int], None] | None = None
    random_state: Any = None
    finalists: int | None = None

    def fit(self, X: Any, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """`groups` is for a splitter that needs them, such as GroupKFold."""
        X, y = validate_data(self, X, y, skip_check_array=True)
        X, labels = indexable(X, column_or_1d(y, warn=True))
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise DataError(f"a search needs two classes or more; got {len(self.classes_)} class")
        if unknown := self.space.axes.keys() - self.estimator.get_params().keys():
            raise DataError(f"{type(self.estimator).__name__} has no setting {min(unknown)}")

        require_positive(self, optional=["finalists"])
        seed = int(check_random_state(self.random_state).randint(2**31))
        folds = make_folds(self.cv, X, labels, groups, seed)
        independent = isinstance(self.cv, str)
        trials = Trials(self.estimator, X, labels, folds, independent, self.scoring)
        with _spread(trials, self.scheduler) as run:
            best = self._search(run, trials, seed)
        # Where every setting failed, this fit raises the cause in the estimator's own words.
        self.best_estimator_ = clone(self.estimator).set_params(**self.best_params_).fit(X, labels)
        if best.proba is None:
            cause = self.history_[0].get("error", "no finite score")
            raise DataError(f"no setting could be scored on the inner folds: {cause}")
        self.best_score_ = (1 if self.scoring is None else 0) - best.loss
        self.oof_proba_ = best.proba
        return self

    def _search(self, run: Run, trials: Trials, seed: int) -> TrialResult:
        """Sets `history_` and `best_params_`, and returns the chosen full trial."""
        can_screen = trials.can_screen(self.space.axes)
        finalists = self.finalists or max(self.budget // 10, 2)
        screening = can_screen and finalists < min(self.budget, self.space.size)
        best = TrialResult(math.inf, None)

        def objective(batch: list[Settings]) -> list[float]:
            nonlocal best
            results = run(batch, screening)
            if not screening:
                best = min([best, *results], key=lambda trial: trial.loss)
            return [trial.loss for trial in results]

        optimizer = self.optimizer or BacterialForaging()
        result = minimize(objective, self.space, optimizer, self.budget, seed, self.progress)
        self.history_, self.best_params_ = result.history, result.best
        if not screening or math.isinf(result.loss):
            return best
        for trial in result.history:
            trial["screening_loss"], trial["loss"] = trial["loss"], None
        # Brief training favours fast learners, so the first setting, a best guess, always goes on.
        first, *others = [trial for trial in result.history if trial["screening_loss"] is not None]
        others.sort(key=lambda trial: trial["screening_loss"])
        chosen = [*others[: max(finalists - 1, 1)], first][:finalists]
        results, least = run([trial["settings"] for trial in chosen], False), math.inf
        for trial, full in zip(chosen, results, strict=True):
            if math.isfinite(full.loss):
                # The best of several noisy scores is often the luckiest, so a lead over the first
                # setting counts only beyond its standard error.
                error = trials.standard_error(full, results[-1])
                trial.update(loss=full.loss, standard_error=error)
                if full.loss + error < least:
                    least, best, self.best_params_ = full.loss + error, full, trial["settings"]
        return best

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self, "oof_proba_")
        return np.asarray(self.best_estimator_.predict_proba(X))

    def predict(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self, "oof_proba_")
        return np.asarray(self.best_estimator_.predict(X))

    def __sklearn_tags__(self) -> Tags:
        return replace(super().__sklearn_tags__(), input_tags=get_tags(self.estimator).input_tags)


@contextmanager
def _spread(trials: Trials, scheduler: str | None) -> Iterator[Run]:
    """Yields what scores a batch: in this process, or in a share for each of Dask's workers."""
    if scheduler is None:
        yield trials.run
        return

    with connect(scheduler) as client:
        # The rows travel once. As a task's result, not scattered, they outlive a lost worker.
        remote = client.submit(lambda kept: kept, trials, pure=False)

        def run(batch: list[Settings], screening: bool) -> list[TrialResult]:
            size = math.ceil(len(batch) / max(len(client.nthreads()), 1))
            shares = [batch[start : start + size] for start in range(0, len(batch), size)]
            futures = [
                client.submit(Trials.run, remote, share, screening, pure=False) for share in shares
            ]
            return [trial for share in client.gather(futures) for trial in share]

        yield run
