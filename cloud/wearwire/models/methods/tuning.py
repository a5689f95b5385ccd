"""Tune an estimator on a bounded sample of the rows, and fit the best setting on all of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from wearwire.estimators.folds import stratified_sample
from wearwire.estimators.search import SearchCV
from wearwire.estimators.trials import Folds
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.steps import Chain, Step
from wearwire.models.methods import Fitted, TrainingTask
from wearwire.models.methods.fitting import configure, folds_needed, option, out_of_fold
from wearwire.optimize import Choice, Linear, Optimizer, RandomSearch, Space

ENOUGH_OF_A_CLASS, CALIBRATION_ROWS = 500, 200_000


@dataclass(frozen=True)
class Tuning:
    """A method's search. The first of `optimizers` is its default, and it sees `rows` at most."""

    axes: Mapping[str, Linear | Choice]
    optimizers: Mapping[str, Optimizer]
    budget: int
    rows: int
    leave_one_out: bool = False


def fit_tuned(
    task: TrainingTask, settings: dict[str, Any], prepare: Step, model: Any, tuning: Tuning
) -> Fitted:
    """Fit one of `wearwire.estimators` to the prepared rows. `settings` are not searched."""
    optimizers = {**tuning.optimizers, "random": RandomSearch(), "none": None}
    optimizer = option(settings, "optimizer", optimizers)
    model = configure(model, settings)
    fixed = {*settings, *["relative_gamma"] * ("gamma" in settings)}
    axes = {name: axis for name, axis in tuning.axes.items() if name not in fixed}
    X, y = prepare(task.data.X), task.data.y
    held_out, history, fitted = None, [], None
    if optimizer and axes:
        sample, folds = _sample(task, tuning.rows)
        search = SearchCV(
            # The candidates already run on the cluster's workers, so each of them fits locally.
            clone(model).set_params(**dict.fromkeys({"scheduler"} & model.get_params().keys())),
            Space(axes),
            optimizer,
            task.budget or tuning.budget,
            cv="independent" if task.independent and tuning.leave_one_out else folds,
            scheduler=task.scheduler,
            progress=task.progress,
            random_state=task.seed,
        )
        if len(sample) == len(y):
            held_out, fitted = search.fit(X, y).oof_proba_, search.best_estimator_
        else:
            task.notes.append(f"Settings were compared on {len(sample):,} of {len(y):,} rows.")
            held_out = _held_out_beyond(sample, task, X, search.fit(X[sample], y[sample]))
        history = search.history_
        model.set_params(**search.best_params_)
    if fitted is None:
        fitted = clone(model).fit(X, y)
    task.notes += getattr(fitted, "notes_", [])
    if held_out is None or (
        task.score_every_row and any(np.isnan(held_out[t]).any() for _, t in folds_needed(task))
    ):
        held_out = out_of_fold(task, X, lambda X, y: clone(model).fit(X, y).predictor())
    return Fitted(Chain([prepare, fitted.predictor()]), held_out, history)


def _held_out_beyond(sample: Indices, task: TrainingTask, X: Floats, search: SearchCV) -> Floats:
    """The search's own probabilities, or those of many more rows if it saw too few of a class."""
    y, proba = task.data.y, None
    if (np.bincount(y[sample]) < np.minimum(np.bincount(y), ENOUGH_OF_A_CLASS)).any():
        rows, folds = _sample(task, CALIBRATION_ROWS)
        folds = [(rows[train], rows[test]) for train, test in folds]
        [proba] = search.estimator.out_of_fold(X, y, [search.best_params_], folds)
    if proba is None:
        proba = np.full((len(y), len(search.classes_)), np.nan)
        proba[sample] = search.oof_proba_
    return proba


def _sample(task: TrainingTask, most: int) -> tuple[Indices, Folds]:
    """A stratified sample of the rows, and the task's folds as positions among them."""
    y = task.data.y
    sample = stratified_sample(y, most, np.random.default_rng(task.seed))
    if len(sample) == len(y):
        return sample, task.folds
    place = np.full(len(y), -1)
    place[sample] = np.arange(len(sample))
    placed = ((place[train], place[test]) for train, test in task.folds)
    folds = [(train[train >= 0], test[test >= 0]) for train, test in placed]
    return sample, [(train, test) for train, test in folds if len(train) and len(test)]
