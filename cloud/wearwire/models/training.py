"""Tune and fit a method, then calibrate it and choose its threshold on out-of-fold rows."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from wearwire.estimators.calibration import fit_calibration
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.calibration import youden_threshold
from wearwire.inference.model import Model, raw_proba, widen
from wearwire.models import methods
from wearwire.models.dataset import Dataset
from wearwire.models.methods import DEFAULT_METHOD, Job
from wearwire.models.preprocess import Summarize
from wearwire.models.splits import choose_split
from wearwire.models.state import fitted_part
from wearwire.wire.errors import DataError, WearwireError

INNER_FOLDS = 5
KEPT_RISKS = 1_000
# Calibration needs no more out-of-fold rows than this, in all and of each class.
ENOUGH_ROWS, ENOUGH_OF_A_CLASS = 20_000, 1_000


class Trained(NamedTuple):
    """A model, with the calibrated out-of-fold probabilities and labels that it was set by."""

    model: Model
    proba: Floats
    y: Indices


def train(
    data: Dataset,
    method: str = DEFAULT_METHOD,
    budget: int | None = None,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
    scheduler: str | None = None,
    settings: dict[str, Any] | None = None,
) -> Model:
    """A model of `data`. `budget` counts the settings that the method's search may try."""
    rest = {"progress": progress, "scheduler": scheduler, "settings": dict(settings or {})}
    return run(plan(data, method, seed, budget, **rest)).model


def plan(data: Dataset, method: str, seed: int = 0, budget: int | None = None, **rest: Any) -> Job:
    """The job that `train` runs, with its inner folds. `rest` are further fields of `Job`."""
    present = np.flatnonzero(np.bincount(data.y))
    if len(present) < 2:
        held = f"every labelled example is {data.classes[present[0]]!r}" if len(data) else "no rows"
        raise DataError(f"training needs two classes or more, and {held}")
    if budget is not None and budget < 1:
        raise DataError(f"--budget is at least 1, not {budget}")
    split = choose_split(data, INNER_FOLDS, seed)
    independent = split.kind == "stratified"
    notes = [*data.notes] if independent else [*data.notes, f"Inner folds: {split.reason}"]
    return Job(data, split.folds, independent, budget, seed, method=method, notes=notes, **rest)


def run(job: Job) -> Trained:
    data = job.data
    try:
        estimator, raw = fit(job)
    except (ValueError, TypeError) as error:
        if not job.settings or isinstance(error, WearwireError):
            raise
        raise DataError(f"--set {', '.join(job.settings)}: {error}") from error
    scored = ~np.isnan(raw).any(axis=1)
    raw, y = raw[scored], data.y[scored]
    calibration = fit_calibration(raw, y)
    proba = calibration(raw)
    parts = list(_parts(estimator))
    notes = [*job.notes, *(note for part in parts for note in getattr(part, "notes_", ()))]
    if len(np.unique(y)) < 2:
        notes.append("Too few rows of a class could be held out, so risks are not calibrated.")

    threshold, risks = None, np.empty(0)
    if data.positive is not None:
        truth = y == data.positive
        threshold = youden_threshold(proba[:, data.positive], truth)
        risks = np.sort(proba[truth, data.positive])
        if len(risks) > KEPT_RISKS:
            risks = risks[np.arange(KEPT_RISKS) * len(risks) // KEPT_RISKS]
    model = Model(
        method=job.method,
        inputs=data.inputs,
        classes=data.classes,
        positive=data.positive,
        estimator=fitted_part(estimator),
        calibration=calibration,
        threshold=threshold,
        positive_risks=risks,
        rows=len(data),
        settings=job.settings,
        budget=job.budget,
        history=next((list(part.history_) for part in parts if hasattr(part, "history_")), []),
        notes=list(dict.fromkeys(notes)),
        read_as=data.read_as,
    )
    return Trained(model, proba, y)


def fit(job: Job) -> tuple[Any, Floats]:
    """The fitted estimator, and its raw out-of-fold probabilities (NaN for rows never held out)."""
    data = job.data
    estimator = methods.build(job).fit(data.X, data.y)
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    proba = getattr(last, "oof_proba_", None)
    if proba is not None and len(proba) == len(data):
        return estimator, widen(proba, np.unique(data.y), len(data.classes))
    return estimator, out_of_fold(estimator, job)


def out_of_fold(estimator: Any, job: Job) -> Floats:
    """Fit copies of a fitted estimator fold by fold, and score the rows that each left out."""
    X, y, classes = job.data.X, job.data.y, len(job.data.classes)
    if isinstance(estimator, Pipeline) and isinstance(estimator[0], Summarize):
        # This step sees no labels, so the folds can share its work.
        X, estimator = estimator[0].transform(X), estimator[1:]
    proba = np.full((len(y), classes), np.nan)
    folds = folds_needed(job)
    for done, (train_rows, test_rows) in enumerate(folds, 1):
        copy = clone(estimator).fit(X[train_rows], y[train_rows])
        proba[test_rows] = raw_proba(fitted_part(copy), X[test_rows], classes)
        if job.progress:
            job.progress(done, len(folds))
    return proba


def folds_needed(job: Job) -> list[tuple[Indices, Indices]]:
    """The inner folds, or just the first few where shuffled rows are plentiful."""
    y = job.data.y
    wanted, tested = np.minimum(np.bincount(y), ENOUGH_OF_A_CLASS), np.zeros(y.max() + 1)
    for count, (_, test_rows) in enumerate(job.folds, 1):
        tested += np.bincount(y[test_rows], minlength=len(tested))
        if job.independent and tested.sum() >= ENOUGH_ROWS and (tested >= wanted).all():
            return job.folds[:count]
    return job.folds


def _parts(estimator: Any) -> Iterator[Any]:
    """An estimator and those inside it, outermost first."""
    yield estimator
    if hasattr(estimator, "best_estimator_"):
        yield from _parts(estimator.best_estimator_)
    elif isinstance(estimator, Pipeline):
        for _, step in estimator.steps:
            yield from _parts(step)
