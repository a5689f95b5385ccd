"""`auto`: try several methods on the same inner folds, and blend the useful ones."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from wearwire.estimators.calibration import fit_calibration
from wearwire.estimators.folds import stratified_sample
from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.inference.steps import Blend, Chain, Select, Step, safe_log, softmax
from wearwire.models import methods
from wearwire.models.blend import evidence, fit_weights
from wearwire.models.inputs import flat_categories, flattening, rhythm_columns
from wearwire.models.methods import Fitted, TrainingTask
from wearwire.models.methods.fitting import folds_needed
from wearwire.wire.errors import DataError

BUDGET = 18
# Rows that the members learn from, and rows on each side of an inner fold: (most rows, most cells).
FIT_LIMIT, FOLD_LIMIT = (200_000, 10_000_000), (20_000, 1_000_000)
# A long timeline is sampled in whole parts, of which a fold has at least this many.
STRETCHES = 20


class Candidate(NamedTuple):
    """Its k-th setting is tried once the budget reaches about `first + k * step`, up to `most`.

    `suits` is asked whether it is worth its time on so many rows and columns.
    """

    method: str
    first: float
    step: float = 1
    most: int = 1
    settings: dict[str, Any] | None = None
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
    # A sensor's level may tell how it was worn and not how the wearer is, so these omit it.
    Candidate("logistic", 2.5, 3, 4, rhythm_only=True),
    Candidate("gradient-boosting", 6, settings=SHALLOW_BOOSTING, rhythm_only=True),
)


def fit(task: TrainingTask) -> Fitted:
    if task.settings:
        raise DataError(f"--set {min(task.settings)}: auto has no settings; give it a --budget")
    flatten, rhythm = flattening(task.data.inputs), rhythm_columns(task.data.inputs)
    X = flatten(task.data.X)
    flat, used = _flat_task(task, X)
    suited = [c for c in CANDIDATES if c.suits(*X.shape) and (len(rhythm) or not c.rhythm_only)]
    shares = split_budget(task.budget or BUDGET, suited)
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


def split_budget(budget: int, candidates: list[Candidate]) -> dict[int, int]:
    """How many of the `budget` settings each candidate may try, by its place in the list."""
    slots = sorted(
        (candidate.first + k * candidate.step, place)
        for place, candidate in enumerate(candidates)
        for k in range(min(candidate.most, budget))
    )
    return Counter(place for _, place in slots[:budget])


def _flat_task(task: TrainingTask, X: Floats) -> tuple[TrainingTask, Indices]:
    """The task as a plain table of bounded size, and the rows that it keeps."""
    data, rng = task.data, np.random.default_rng(task.seed)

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
    categories = flat_categories(data.inputs)
    inputs = Inputs(tuple(map(str, range(len(categories)))), categories)
    table = replace(data, inputs=inputs, X=X).take(used)
    folds = [(used.searchsorted(train), used.searchsorted(test)) for train, test in folds]
    # The weights need every member's probabilities for the same rows.
    flat = replace(task, data=table, folds=folds, progress=None, notes=[], score_every_row=True)
    return flat, used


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
    predictor, raw, _ = methods.fit(task)
    scored = np.flatnonzero(~np.isnan(raw).any(axis=1))
    calibration = fit_calibration(raw[scored], data.y[scored])
    held_out = calibration(raw)
    name = candidate.method + " (regularized)" * bool(settings)
    trial = {
        "settings": {"method": name + " on rhythm" * candidate.rhythm_only, "budget": budget},
        "loss": float(-safe_log(held_out[scored, data.y[scored]]).mean()),
        "seconds": time.perf_counter() - started,
    }
    return Fitted(Chain([*front, predictor, calibration]), held_out, [trial])
