"""`logistic`: logistic regression, with the C that has the least log loss on the inner folds."""

import time
import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from wearwire.estimators.folds import capped_sample
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.calibration import Calibration
from wearwire.inference.steps import Chain, Step
from wearwire.models.conversion import convert, fit_and_convert
from wearwire.models.inputs import fit_scaling
from wearwire.models.methods import Fitted, TrainingTask
from wearwire.models.methods.fitting import (
    apply_in_chunks,
    configure,
    folds_needed,
    thin_commonest,
    within,
)

# From strong shrinkage to almost none, so that each fit starts from the one before.
C_VALUES = (1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)
MAX_TUNING_CELLS = 2_000_000
MAX_NEWTON_WEIGHTS = 300


def fit(task: TrainingTask) -> Fitted:
    data, classes, rng = task.data, len(task.data.classes), np.random.default_rng(task.seed)
    prepare, sample = fit_scaling(data.inputs, data.X), thin_commonest(task)
    X, y = apply_in_chunks(prepare, data.X, sample), data.y[sample]
    small = X.shape[1] * (classes - 1) <= MAX_NEWTON_WEIGHTS
    solver = "newton-cholesky" if small else "lbfgs"

    def learner(**changed: Any) -> Any:
        plain = LogisticRegression(solver=solver, max_iter=200, random_state=task.seed)
        return configure(plain, task.settings | changed)

    def corrected(step: Step, used: Indices, all_rows: Indices) -> Step:
        """With the odds that the classes had before they were sampled."""
        if len(used) == len(all_rows) or task.settings.get("class_weight") == "balanced":
            return step
        offsets = np.log(np.bincount(all_rows) / np.bincount(used))
        return Chain([step, Calibration(1.0, offsets, floor=1e-300)])

    tuned = "C" not in task.settings
    nearest = sorted(C_VALUES, key=lambda C: abs(np.log(C / 0.5)))[: task.budget]
    values = sorted(nearest) if tuned else [task.settings["C"]]
    most, folds = max(5_000, MAX_TUNING_CELLS // X.shape[1]), folds_needed(task)
    parts, seconds = [], np.zeros(len(values))
    for done, (train, test) in enumerate(folds, 1):
        rows, warm, path = within(sample, train), learner(warm_start=True), []
        if tuned and len(rows) > most:
            rows = rows[capped_sample(y[rows], max(most // classes, 10), rng)]
        X_train = X[rows]
        for i, C in enumerate(values):
            started = time.perf_counter()
            # Values at the ends of the path may not converge, which shows in their loss.
            with warnings.catch_warnings(action="ignore"):
                step = convert(warm.set_params(C=C).fit(X_train, y[rows]))
            path.append(corrected(step, y[rows], data.y[train]))
            seconds[i] += time.perf_counter() - started
        each = partial(_side_by_side, path)
        step, cells = (each, X) if len(sample) == len(data) else (Chain([prepare, each]), data.X)
        parts.append(apply_in_chunks(step, cells, test).reshape(len(test), len(values), classes))
        if task.progress:
            task.progress(done, len(folds))

    tested, proba = np.concatenate([test for _, test in folds]), np.concatenate(parts)
    losses = -np.log(proba[np.arange(len(tested)), :, data.y[tested]] + 1e-15).mean(axis=0)
    best = int(losses.argmin())
    history = [
        {"settings": {"C": C}, "loss": float(loss), "seconds": float(spent)}
        for C, loss, spent in zip(values, losses, seconds, strict=True)
    ]
    held_out = np.full((len(data), classes), np.nan)
    held_out[tested] = proba[:, best]
    final = corrected(fit_and_convert(learner(C=values[best]), X, y), y, data.y)
    return Fitted(Chain([prepare, final]), held_out, history if tuned else ())


def _side_by_side(steps: list[Step], X: Floats) -> Floats:
    return np.hstack([step(X) for step in steps])
