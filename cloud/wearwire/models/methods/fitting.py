"""What every method needs: its settings applied, and its probabilities out of fold."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from wearwire.estimators.calibration import fit_calibration
from wearwire.estimators.folds import capped_sample
from wearwire.features.inputs import CHUNK_CELLS, Floats, Indices
from wearwire.inference.steps import Chain, Step, widened
from wearwire.models.methods import Fitted, TrainingTask
from wearwire.wire.errors import DataError

# Fits rows and their class codes, and returns the predictor.
Learn = Callable[[Floats, Indices], Step]

# Calibration needs no more out-of-fold rows than this, in all and of each class.
ENOUGH_ROWS, ENOUGH_OF_A_CLASS = 20_000, 1_000
# The commonest class is thinned to this many rows, or to this many for each of the next class.
MOST_OF_A_CLASS, MOST_TO_ONE = 100_000, 4


def check_settings(settings: Mapping[str, Any], known: Collection[str]) -> None:
    for name in settings:
        if name not in known:
            listed = ", ".join(known) or "none"
            raise DataError(f"--set {name}: this method's settings are {listed}")


def configure(estimator: Any, settings: Mapping[str, Any]) -> Any:
    """Apply `--set` to an estimator's parameters."""
    check_settings(settings, estimator.get_params(deep=False))
    return estimator.set_params(**settings)


def option(settings: dict[str, Any], name: str, choices: Mapping[Any, Any]) -> Any:
    """Take a setting that picks one of `choices` out of `settings`. The first is the default."""
    chosen = settings.pop(name, next(iter(choices)))
    if chosen not in list(choices):
        raise DataError(f"--set {name}={chosen}: choose from {', '.join(map(str, choices))}")
    return choices[chosen]


def fit_untuned(task: TrainingTask, prepare: Step, learn: Learn) -> Fitted:
    """Learn from all prepared rows, and again on each fold. `prepare` has seen no labels."""
    X = prepare(task.data.X)
    return Fitted(Chain([prepare, learn(X, task.data.y)]), out_of_fold(task, X, learn))


def apply_in_chunks(step: Step, X: Floats, rows: Indices, dtype: type = np.float64) -> Floats:
    """`step(X[rows])`, without a copy of all those rows."""
    size = max(1, CHUNK_CELLS // X[0].size)
    result: Floats = np.empty((len(rows), step(X[:1]).shape[1]), dtype)
    with np.errstate(over="ignore"):
        for start in range(0, len(rows), size):
            result[start : start + size] = step(X[rows[start : start + size]])
    return result


def within(sample: Indices, rows: Indices) -> Indices:
    """The positions in `sample` of those `rows` that it holds."""
    return np.flatnonzero(np.isin(sample, rows, kind="table"))


def thin_commonest(task: TrainingTask) -> Indices:
    """The rows to learn from: all, but for a sample of a class that is both huge and dominant."""
    y, counts = task.data.y, np.bincount(task.data.y)
    most = max(MOST_OF_A_CLASS, MOST_TO_ONE * np.sort(counts)[-2])
    if counts.max() > most:
        task.notes.append(
            f"{most:,} of the commonest class's {counts.max():,} rows were learned from, "
            "and the odds were corrected for that."
        )
    return capped_sample(y, most, np.random.default_rng(task.seed))


def calibrated(fitted: Fitted, y: Indices) -> Fitted:
    """With probabilities that can be weighed against another method's."""
    scored = ~np.isnan(fitted.held_out).any(axis=1)
    calibration = fit_calibration(fitted.held_out[scored], y[scored])
    predictor = Chain([fitted.predictor, calibration])
    return Fitted(predictor, calibration(fitted.held_out), fitted.history)


def out_of_fold(task: TrainingTask, X: Floats, learn: Learn) -> Floats:
    """Learn fold by fold, and score the rows that each left out."""
    y, classes, folds = task.data.y, len(task.data.classes), folds_needed(task)
    proba = np.full((len(y), classes), np.nan)
    for done, (train, test) in enumerate(folds, 1):
        seen, codes = np.unique(y[train], return_inverse=True)
        proba[test] = widened(learn(X[train], codes), seen, classes)(X[test])
        if task.progress:
            task.progress(done, len(folds))
    return proba


def folds_needed(task: TrainingTask) -> list[tuple[Indices, Indices]]:
    """The inner folds, or just the first few where shuffled rows are plentiful."""
    y = task.data.y
    wanted, tested = np.minimum(np.bincount(y), ENOUGH_OF_A_CLASS), np.zeros(y.max() + 1)
    for count, (_, test_rows) in enumerate(task.folds, 1):
        tested += np.bincount(y[test_rows], minlength=len(tested))
        if task.independent and tested.sum() >= ENOUGH_ROWS and (tested >= wanted).all():
            return task.folds[:count]
    return task.folds
