"""Tune and fit a method, then choose its calibration, threshold and alerts on out-of-fold rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wearwire.estimators.calibration import fit_calibration
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.calibration import f_score_threshold, youden_threshold
from wearwire.inference.model import Model
from wearwire.inference.reasons import typical_example
from wearwire.inference.steps import widened
from wearwire.models import alert_choice, methods
from wearwire.models.dataset import Dataset
from wearwire.models.methods import DEFAULT_METHOD, Fitted, TrainingTask
from wearwire.models.splits import choose_split
from wearwire.wire.errors import DataError, WearwireError

INNER_FOLDS = 5
KEPT_RISKS = 1_000


class TrainingResult(NamedTuple):
    """A model, with the calibrated out-of-fold probabilities and labels that it was set by."""

    model: Model
    proba: Floats
    y: Indices
    alerts: alert_choice.OutOfFold | None = None


def train(
    data: Dataset,
    method: str = DEFAULT_METHOD,
    budget: int | None = None,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
    scheduler: str | None = None,
    settings: dict[str, Any] | None = None,
    false_alerts: float | None = None,
) -> Model:
    """Tune and fit a method, calibrate its risks and choose its threshold and alert policy.

    Parameters
    ----------
    data : the labelled examples.
    method : one of `wearwire.models.methods.METHODS`.
    budget : how many settings the method's search may try; by default its own number.
    seed : makes the folds, the search and the fit repeat.
    progress : called with (done, total) as the work goes on.
    scheduler : a Dask scheduler's address, to spread the search over.
    settings : the method's settings that are fixed, as by `--set`.
    false_alerts : the most false alerts for a subject in an hour; by default the best balance.

    Examples
    --------
    >>> from wearwire.tables import open_table
    >>> train(Dataset.of(open_table("breast-cancer").read()), "logistic", budget=1).rows
    569
    """
    rest = {"progress": progress, "scheduler": scheduler, "settings": dict(settings or {})}
    return run(plan(data, method, seed, budget, false_alerts=false_alerts, **rest)).model


def plan(
    data: Dataset, method: str, seed: int = 0, budget: int | None = None, **rest: Any
) -> TrainingTask:
    """The task that `train` runs, with its inner folds. `rest` are the task's further fields."""
    present = np.flatnonzero(np.bincount(data.y))
    if len(present) < 2:
        held = f"every labelled example is {data.classes[present[0]]!r}" if len(data) else "no rows"
        raise DataError(f"training needs two classes or more, and {held}")
    if budget is not None and budget < 1:
        raise DataError(f"--budget is at least 1, not {budget}")
    alert_choice.check_budget(data, rest.get("false_alerts"))
    rest["score_every_row"] = alert_choice.has_timeline(data)
    split = choose_split(data, INNER_FOLDS, seed)
    independent = split.kind == "stratified"
    notes = [*data.notes] if independent else [*data.notes, f"Inner folds: {split.reason}"]
    return TrainingTask(
        data, [*split.folds], independent, budget, seed, method=method, notes=notes, **rest
    )


def run(task: TrainingTask) -> TrainingResult:
    data = task.data
    try:
        predictor, raw, history = fit(task)
    except (ValueError, TypeError) as error:
        if not task.settings or isinstance(error, WearwireError):
            raise
        raise DataError(f"--set {', '.join(task.settings)}: {error}") from error
    scored = ~np.isnan(raw.sum(axis=1))
    raw, y = raw[scored], data.y[scored]
    calibration = fit_calibration(raw, y)
    proba = calibration(raw)
    notes = list(task.notes)
    if len(np.unique(y)) < 2:
        notes.append("Too few rows of a class could be held out, so risks are not calibrated.")

    threshold, risks, alerts = None, np.empty(0), alert_choice.Choice(None)
    if data.positive is not None:
        truth = y == data.positive
        # Normal beats are so many that even a high specificity would bury the true detections.
        choose_threshold = f_score_threshold if data.inputs.events else youden_threshold
        threshold = choose_threshold(proba[:, data.positive], truth)
        alerts = alert_choice.choose(task, scored, proba[:, data.positive], threshold)
        risks = np.sort(proba[truth, data.positive])
        if len(risks) > KEPT_RISKS:
            risks = risks[np.arange(KEPT_RISKS) * len(risks) // KEPT_RISKS]
    model = Model(
        method=task.method,
        inputs=data.inputs,
        classes=data.classes,
        positive=data.positive,
        predictor=predictor,
        calibration=calibration,
        threshold=threshold,
        positive_risks=risks,
        rows=len(data),
        settings=task.settings,
        budget=task.budget,
        history=list(history),
        notes=list(dict.fromkeys([*notes, *alerts.notes])),
        read_as=data.read_as,
        typical=typical_example(data.inputs, data.X),
        alerts=alerts.policy,
        alert_options=alerts.options,
        false_alerts=task.false_alerts,
    )
    return TrainingResult(model, proba, y, alerts.out_of_fold)


def fit(task: TrainingTask) -> Fitted:
    """Tune and fit the method. A class that has no row gets a probability of 0."""
    data = task.data
    seen, codes = np.unique(data.y, return_inverse=True)
    present = replace(data, y=codes, classes=tuple(data.classes[code] for code in seen))
    predictor, held_out, history = methods.fit(replace(task, data=present))
    spread = widened(lambda proba: proba, seen, len(data.classes))
    return Fitted(widened(predictor, seen, len(data.classes)), spread(held_out), history)
