"""`logistic`: logistic regression, with the C that has the least log loss on the inner folds."""

import time
import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from wearwire.estimators.folds import stratified_sample
from wearwire.features.inputs import Floats
from wearwire.models.conversion import convert, fit_and_convert
from wearwire.models.inputs import fit_scaling
from wearwire.models.methods import Fitted, TrainingTask
from wearwire.models.methods.fitting import behind, configure, folds_needed, out_of_fold

# From strong shrinkage to almost none, so that each fit starts from the one before.
C_VALUES = (1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)
MAX_TUNING_CELLS = 2_000_000
MAX_NEWTON_WEIGHTS = 300


def fit(task: TrainingTask) -> Fitted:
    prepare = fit_scaling(task.data.inputs, task.data.X)
    return behind(prepare, fit_scaled(task, prepare(task.data.X)))


def fit_scaled(task: TrainingTask, X: Floats) -> Fitted:
    """The regression alone, for the task's rows once they are on one scale."""
    data = task.data

    def learner(columns: int, **changed: Any) -> Any:
        small = columns * (len(data.classes) - 1) <= MAX_NEWTON_WEIGHTS
        solver = "newton-cholesky" if small else "lbfgs"
        plain = LogisticRegression(solver=solver, max_iter=200, random_state=task.seed)
        return configure(plain, task.settings | changed)

    if "C" in task.settings:
        learn = partial(fit_and_convert, learner(X.shape[1]))
        return Fitted(learn(X, data.y), out_of_fold(task, X, learn))

    y, folds = data.y, folds_needed(task)
    values = sorted(sorted(C_VALUES, key=lambda C: abs(np.log(C / 0.5)))[: task.budget])
    most, rng = max(5_000, MAX_TUNING_CELLS // X.shape[1]), np.random.default_rng(task.seed)
    parts, seconds = [], np.zeros(len(values))
    for done, (train, test) in enumerate(folds, 1):
        train = train[stratified_sample(y[train], most, rng)]
        warm, X_train, X_test, path = learner(X.shape[1], warm_start=True), X[train], X[test], []
        for i, C in enumerate(values):
            started = time.perf_counter()
            # Values at the ends of the path may not converge, which shows in their loss.
            with warnings.catch_warnings(action="ignore"):
                path.append(convert(warm.set_params(C=C).fit(X_train, y[train]))(X_test))
            seconds[i] += time.perf_counter() - started
        parts.append(path)
        if task.progress:
            task.progress(done, len(folds))
    tested, proba = np.concatenate([test for _, test in folds]), np.concatenate(parts, axis=1)
    losses = -np.log(proba[:, np.arange(len(tested)), y[tested]] + 1e-15).mean(axis=1)
    best = int(losses.argmin())
    history = [
        {"settings": {"C": C}, "loss": float(loss), "seconds": float(spent)}
        for C, loss, spent in zip(values, losses, seconds, strict=True)
    ]
    held_out = np.full((len(y), len(data.classes)), np.nan)
    held_out[tested] = proba[best]
    final = fit_and_convert(learner(X.shape[1], C=values[best]), X, y)
    return Fitted(final, held_out, history)
