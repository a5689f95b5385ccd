"""`auto`: try several methods on the same inner folds, and blend the useful ones."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wearwire.estimators.folds import stratified_sample
from wearwire.estimators.trials import Folds
from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.features.moments import MOMENTS, WithMoments
from wearwire.inference.steps import Blend, Chain, Select, Step, safe_log, softmax
from wearwire.models import methods
from wearwire.models.blend import evidence, fit_weights
from wearwire.models.inputs import flat_categories, flattening, rhythm_columns, signal_bounds
from wearwire.models.methods import Fitted, TrainingTask
from wearwire.models.methods.fitting import calibrated, folds_needed
from wearwire.wire.errors import DataError

BUDGET = 18
# Rows that the members learn from, and rows on each side of an inner fold: (most rows, most cells).
FIT_LIMIT, FOLD_LIMIT = (200_000, 10_000_000), (20_000, 1_000_000)
# A long timeline is sampled in whole parts, of which a fold has at least this many.
STRETCHES = 20


class Candidate(NamedTuple):
    """Its k-th setting is tried once the budget reaches about `first + k * step`, up to `most`.

    `suits` is asked whether it is worth its time on so many rows and columns. `style` says in a
    word what its `settings` make of the method.
    """

    method: str
    first: float
    step: float = 1
    most: int = 1
    settings: dict[str, Any] | None = None
    style: str = "regularized"
    rhythm_only: bool = False
    suits: Callable[[int, int], bool] = lambda rows, columns: True


SMOOTH_FOREST = {"min_samples_leaf": 3}
SHALLOW_BOOSTING = {
    "max_leaf_nodes": 6,
    "learning_rate": 0.06,
    "l2_regularization": 1.0,
    "max_features": 0.5,
    "min_samples_leaf": 10,
    "max_bins": 63,
    "early_stopping": False,
}
# A new subject differs from all that training saw, so no tree may lean on a few exact cuts.
RANDOMIZED_BOOSTING = {
    "extra_trees": True,
    "max_leaf_nodes": 15,
    "l2_regularization": 20.0,
    "colsample_bytree": 0.4,
    "max_bins": 63,
    "early_stopping": False,
}
LARGER_BOOSTING = RANDOMIZED_BOOSTING | {
    "max_leaf_nodes": 31,
    "l2_regularization": 200.0,
    "min_samples_leaf": 400,
    "colsample_bytree": 0.3,
}

# Dissimilar methods come first, as they gain most from each other; the slow ones come last.
CANDIDATES = (
    Candidate("logistic", 1, 2, 6),
    Candidate("gradient-boosting", 2, settings=SHALLOW_BOOSTING),
    Candidate("sos-kelm", 3, 1.6, 1_000),
    Candidate("random-forest", 4, settings=SMOOTH_FOREST, suits=lambda rows, _: rows <= 20_000),
    Candidate("gradient-boosting", 10, suits=lambda rows, columns: rows >= 50 * columns),
    Candidate("os-elm", 21, 2, 6),
    Candidate("ensvm", 23, 3, 1_000),
    Candidate("deep-os-elm", 27, 2, 6),
    Candidate("mrmr-mcs-svm", 31, 3, 1_000),
    Candidate("bfo-cnn-gru", 35, 4, 1_000),
)
# For history, windows and events. These take any number of rows, and score in microseconds.
OVER_TIME = (
    Candidate("gradient-boosting", 0, settings=RANDOMIZED_BOOSTING, style="randomized"),
    Candidate("logistic", 1, 2, 4),
    Candidate(
        "gradient-boosting",
        4,
        settings=LARGER_BOOSTING,
        style="larger",
        suits=lambda rows, _: rows >= 100_000,
    ),
    # A sensor's level may tell how it was worn and not how the wearer is, so these omit it.
    Candidate("logistic", 2.5, 2, 4, rhythm_only=True),
    Candidate(
        "gradient-boosting", 6, settings=RANDOMIZED_BOOSTING, style="randomized", rhythm_only=True
    ),
)


def fit(task: TrainingTask) -> Fitted:
    if task.settings:
        raise DataError(f"--set {min(task.settings)}: auto has no settings; give it a --budget")
    flatten, rhythm = _features(task.data.inputs)
    X = flatten(task.data.X)
    suited, budget = _suited(task, X, len(rhythm) > 0)
    flat, used = _flat_task(task, X)
    shares = split_budget(budget, suited)
    members, spent = [], 0
    for place, budget in shares.items():
        members.append(_fit_member(suited[place], flat, rhythm, budget))
        if task.progress:
            task.progress(spent := spent + budget, sum(shares.values()))

    logs = safe_log(np.array([member.held_out for member in members]))
    scored = np.flatnonzero(~np.isnan(logs).any(axis=(0, 2)))
    logs = logs[:, scored]
    weights = fit_weights(logs, flat.data.y[scored], evidence(task, len(scored)))
    held_out = np.full((len(X), len(task.data.classes)), np.nan)
    held_out[used[scored]] = softmax(np.tensordot(weights, logs, 1))
    history, kept = [member.history[0] for member in members], np.flatnonzero(weights)
    parts = [f"{history[i]['settings']['method']} {weights[i]:.0%}" for i in kept]
    task.notes.append(f"auto blends {', '.join(parts)}.")
    if len(used) < len(X):
        task.notes.append(f"auto learned from a sample of {len(used):,} of {len(X):,} rows.")
    blend = Blend([members[i].predictor for i in kept], weights[kept])
    return Fitted(Chain([flatten, blend]), held_out, history)


def _features(inputs: Inputs) -> tuple[Step, Indices]:
    """The step that makes the members' columns, and those of them that ignore a signal's level."""
    signals = signal_bounds(inputs)
    # An event's shape is among its features already, and is never left out.
    if inputs.events or not len(signals):
        return flattening(inputs), np.arange(0)
    moments = len(flat_categories(inputs)) + np.arange(MOMENTS * len(signals))
    return WithMoments(flattening(inputs), signals), np.append(rhythm_columns(inputs), moments)


def _suited(task: TrainingTask, X: Floats, has_rhythm: bool) -> tuple[list[Candidate], int]:
    """The candidates for these features, and the budget that they share."""
    suited = [c for c in CANDIDATES if c.suits(*X.shape)]
    if not task.data.inputs.overlap:
        return suited, task.budget or BUDGET
    quick = [c for c in OVER_TIME if c.suits(*X.shape) and (has_rhythm or not c.rhythm_only)]
    entered = {c.method for c in quick}
    # The others follow at a larger budget, if the examples are few enough for them to take whole.
    slow = [c for c in suited if c.method not in entered and X.size <= FIT_LIMIT[1]]
    slow = [c._replace(first=c.first + max(q.first + q.step * q.most for q in quick)) for c in slow]
    return quick + slow, task.budget or sum(c.most for c in quick)


def split_budget(budget: int, candidates: list[Candidate]) -> dict[int, int]:
    """How many of the `budget` settings each candidate may try, by its place in the list."""
    slots = sorted(
        (candidate.first + k * candidate.step, place)
        for place, candidate in enumerate(candidates)
        for k in range(min(candidate.most, budget))
    )
    return Counter(place for _, place in slots[:budget])


def _flat_task(task: TrainingTask, X: Floats) -> tuple[TrainingTask, Indices]:
    """The task as a plain table, and the rows that it keeps. The candidates over time take all."""
    categories = flat_categories(task.data.inputs)
    categories += (None,) * (X.shape[1] - len(categories))
    inputs = Inputs(tuple(map(str, range(len(categories)))), categories)
    table, folds = replace(task.data, inputs=inputs, X=X), task.folds
    used: Indices = np.arange(len(X))
    if not task.data.inputs.overlap:
        used, folds = _sample(task)
        table = table.take(used)
    # The weights need every member's probabilities for the same rows.
    flat = replace(task, data=table, folds=folds, progress=None, notes=[], score_every_row=True)
    return flat, used


def _sample(task: TrainingTask) -> tuple[Indices, Folds]:
    """A bounded sample of a table's rows, and the folds as positions in it."""
    data, X, rng = task.data, task.data.X, np.random.default_rng(task.seed)

    def thinned(rows: Indices, limit: tuple[int, int]) -> Indices:
        most = max(2_000, min(limit[0], limit[1] // X.shape[1]))
        return rows[stratified_sample(data.y[rows], most, rng)]

    def tested(rows: Indices) -> Indices:
        if not task.score_every_row:
            return thinned(rows, FOLD_LIMIT)
        # Alerts are tuned by replaying these, so whole subjects or long stretches are kept.
        most = max(2_000, min(FIT_LIMIT[0], FIT_LIMIT[1] // X.shape[1]) // len(task.folds))
        parts = np.arange(len(rows)) * STRETCHES // len(rows)
        if data.subjects is not None and len(np.unique(data.subjects[rows])) > STRETCHES:
            parts = np.unique(data.subjects[rows], return_inverse=True)[1]
        order = rng.permutation(parts.max() + 1)
        enough = np.bincount(parts)[order].cumsum().searchsorted(most)
        return rows[np.isin(parts, order[: enough + 1])]

    folds = [(thinned(a, FOLD_LIMIT), tested(b)) for a, b in folds_needed(task)]
    in_folds = np.concatenate([side for fold in folds for side in fold])
    used = np.union1d(thinned(np.arange(len(X)), FIT_LIMIT), in_folds)
    return used, [(used.searchsorted(train), used.searchsorted(test)) for train, test in folds]


def _fit_member(candidate: Candidate, task: TrainingTask, rhythm: Indices, budget: int) -> Fitted:
    """The candidate, calibrated. Its history is its one line of the blend's."""
    started, data = time.perf_counter(), task.data
    front: list[Step] = []
    if candidate.rhythm_only:
        front = [Select(rhythm)]
        inputs = Inputs(data.inputs.names[: len(rhythm)], (None,) * len(rhythm))
        data = replace(data, inputs=inputs, X=front[0](data.X))
    settings = dict(candidate.settings or {})
    task = replace(task, data=data, method=candidate.method, budget=budget, settings=settings)
    predictor, held_out, _ = calibrated(methods.fit(task), data.y)
    scored = np.flatnonzero(~np.isnan(held_out).any(axis=1))
    name = candidate.method + f" ({candidate.style})" * bool(settings)
    trial = {
        "settings": {"method": name + " on rhythm" * candidate.rhythm_only, "budget": budget},
        "loss": float(-safe_log(held_out[scored, data.y[scored]]).mean()),
        "seconds": time.perf_counter() - started,
    }
    return Fitted(Chain([*front, predictor]), held_out, [trial])
