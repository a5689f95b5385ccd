"""Fit the weights with which several methods' log probabilities are added."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from wearwire.features.inputs import Floats, Indices
from wearwire.inference.steps import safe_log, softmax
from wearwire.models.methods import TrainingTask

# How firmly the weights are held near equal, against the summed log loss.
STIFFNESS = 10.0
LEAST_SHARE = 0.05
# A gain counts only past this many standard errors: above 1, as the challenger was tuned here too.
DOUBT = 1.5
SHARES = np.linspace(0, 1, 5)
# What one subject, or one stretch of a recording, is worth in independent rows.
GROUP_WORTH = 20


def evidence(task: TrainingTask, rows: int) -> int:
    """How many independent rows so many of the task's out-of-fold rows are worth."""
    subjects = task.data.subjects
    if subjects is None and not task.data.inputs.overlap:
        return rows
    groups = max(len(task.folds), 0 if subjects is None else len(np.unique(subjects)))
    return min(rows, GROUP_WORTH * groups)


def fit_weights(logs: Floats, y: Indices, evidence: float) -> Floats:
    """Weights from out-of-fold log probabilities, (members, rows, classes). They sum to one.

    `evidence` is how many independent rows these are worth. With little of it the weights stay
    near equal, since the best of a few noisy scores is usually not the best method. A member
    that would add next to nothing gets exactly 0, and need not be kept.
    """
    count, rows = len(logs), np.arange(len(y))
    flat, truths = logs.reshape(count, -1), logs[:, rows, y].mean(axis=1)

    def loss(weights: Floats) -> tuple[float, Floats]:
        proba = softmax((weights @ flat).reshape(logs.shape[1:]))
        pull = (weights - 1 / count) * STIFFNESS / evidence
        value = pull @ (weights - 1 / count) / 2 - np.log(proba[rows, y] + 1e-300).mean()
        return value, flat @ proba.ravel() / len(y) - truths + pull

    def solve(allowed: NDArray[np.bool_]) -> Floats:
        bounds = [(0, None if free else 0) for free in allowed]
        start = allowed / allowed.sum()
        found = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-11}).x
        weights: Floats = found / found.sum() if found.any() else start
        return weights

    weights = solve(np.ones(count, dtype=bool))
    return solve(weights >= min(LEAST_SHARE, weights.max()))


def supported_share(logs: Floats, y: Indices, subjects: Indices | None = None) -> float:
    """The weight of the second of two members that lowers the first's log loss most surely.

    It is 0 unless the gain stands clear of its standard error, in which a subject counts once.
    """
    blends = (softmax((1 - share) * logs[0] + share * logs[1]) for share in SHARES)
    fits = safe_log(np.array([proba[np.arange(len(y)), y] for proba in blends]))
    gains = fits - fits[0]
    deviations = gains - gains.mean(axis=1, keepdims=True)
    if subjects is not None:
        deviations = np.array([np.bincount(subjects, row) for row in deviations])
    return float(SHARES[np.argmax(gains.sum(axis=1) - DOUBT * np.linalg.norm(deviations, axis=1))])
