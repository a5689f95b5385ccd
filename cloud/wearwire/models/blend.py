"""Fit the weights with which several methods' log probabilities are added."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from wearwire.features.inputs import Floats, Indices
from wearwire.inference.steps import softmax

# How firmly the weights are held near equal, against the summed log loss.
STIFFNESS = 10.0
LEAST_SHARE = 0.05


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
