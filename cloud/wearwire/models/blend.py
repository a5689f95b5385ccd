"""Several fitted methods as one: a weighted sum of their log probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.features.inputs import Floats, Indices
from wearwire.inference.calibration import Calibration, softmax
from wearwire.inference.model import raw_proba

# How firmly the weights are held near equal, against the summed log loss.
STIFFNESS = 10.0
LEAST_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class Member:
    """A fitted method, the columns that it reads, and its calibration."""

    name: str
    estimator: Any
    columns: Indices
    calibration: Calibration

    def log_proba(self, raw: Floats) -> Floats:
        return np.log(self.calibration(raw) + 1e-12)


@dataclass(frozen=True, eq=False)
class Blend:
    members: list[Member]
    weights: Floats
    classes_: Indices

    def predict_proba(self, X: Floats) -> NDArray[np.float64]:
        scores = np.zeros((len(X), len(self.classes_)))
        for member, weight in zip(self.members, self.weights, strict=True):
            own = X if len(member.columns) == X.shape[1] else X.take(member.columns, axis=1)
            scores += weight * member.log_proba(raw_proba(member.estimator, own, scores.shape[1]))
        return softmax(scores)


def fit_weights(logs: Floats, y: Indices, evidence: float) -> Floats:
    """Weights from out-of-fold log probabilities, (members, rows, classes). They sum to one.

    `evidence` is how many independent rows these are worth. With little of it the weights stay
    near equal, since the best of a few noisy scores is usually not the best method. A member
    that would add next to nothing gets exactly 0, and need not be kept.
    """
    from scipy.optimize import minimize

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
