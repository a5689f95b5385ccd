"""Fit calibration: a logistic regression of outcomes on a model's held-out scores (Platt 1999)."""

from typing import NamedTuple

import numpy as np

from wearwire.features.inputs import Floats, Indices
from wearwire.inference.calibration import Calibration

MAX_FIT_CELLS = 200_000
# Scores that tell nothing keep their order: a negative slope would only fit the noise.
LEAST_SLOPE = 0.02
# A forest says exactly 0 where a network says 1e-9. The floor that suits the method is chosen.
FLOORS = (1e-15, 1e-3, 3e-2)
# The precisions of a weak prior on changing nothing, which decides only where the rows cannot.
SLOPE_PRECISION, OFFSET_PRECISION = 0.005, 0.05

PerWeight = Floats | list[float] | float


class LogisticFit(NamedTuple):
    """`weights` holds a slope for each feature, and then an offset for each class but the first."""

    weights: Floats
    loss: float


def fit_logistic(
    features: Floats,
    counts: Floats,
    *,
    mean: PerWeight = 0.0,
    precision: PerWeight = 1e-9,
    lowest: PerWeight = -np.inf,
    start: PerWeight = 0.0,
    tolerance: float = 1e-4,
) -> LogisticFit:
    """Logistic regression in which all classes share their slopes, by Newton's method.

    `features` is (features, classes - 1, rows), and gives each class's log odds against the first.
    `counts` is (classes, rows): how often each class was a row's outcome, in fractions if need be.
    The weights have a normal prior of this `mean` and `precision`, and stay at `lowest` or above.

    >>> scores, counts = np.array([[[0.0, 1.0]]]), np.array([[10.0, 10.0], [10.0, 30.0]])
    >>> np.exp(fit_logistic(scores, counts).weights).round(3).tolist()
    [3.0, 1.0]
    """
    slopes, size = len(features), len(features) + len(counts) - 1
    flat, totals = features.reshape(slopes, -1), counts.sum(axis=0)
    observed = np.append(flat @ counts[1:].ravel(), counts[1:].sum(axis=1))
    prior = np.eye(size) * precision

    def evaluate(weights: Floats) -> tuple[float, Floats]:
        """The loss, and the probabilities of every class but the first."""
        scores = (weights[:slopes] @ flat).reshape(features.shape[1:]) + weights[slopes:, None]
        top = scores.max(axis=0, initial=0.0)
        odds = np.exp(scores - top)
        total = odds.sum(axis=0) + np.exp(-top)
        penalty = (weights - mean) @ prior @ (weights - mean) / 2
        return totals @ (np.log(total) + top) - weights @ observed + penalty, odds / total

    weights = np.maximum(np.zeros(size) + start, lowest)
    loss, proba = evaluate(weights)
    for _ in range(100):
        # Each row's expected features and classes. Their covariance is the Hessian.
        weighted, expected = features * proba, np.empty((size, len(totals)))
        expected[:slopes], expected[slopes:] = weighted.sum(axis=1), proba
        sums, hessian = expected @ totals, prior - (expected * totals) @ expected.T
        hessian[:slopes, :slopes] += (weighted * totals).reshape(slopes, -1) @ flat.T
        hessian[:slopes, slopes:] += weighted @ totals
        hessian[slopes:, :slopes] = hessian[:slopes, slopes:].T
        hessian[slopes:, slopes:] += np.diag(sums[slopes:])
        gradient = sums - observed + prior @ (weights - mean)
        free, step = (weights > lowest) | (gradient < 0), np.zeros(size)
        step[free] = np.linalg.solve(hessian[free][:, free], gradient[free])
        if np.abs(step).max() < tolerance:
            return LogisticFit(np.maximum(weights - step, lowest), loss)
        # Far from the answer a full step overshoots.
        for length in 0.5 ** np.arange(40):
            moved = np.maximum(weights - length * step, lowest)
            moved_loss, proba = evaluate(moved)
            if moved_loss < loss:
                break
        else:
            break
        weights, loss = moved, moved_loss
    return LogisticFit(weights, loss)


def fit_calibration(proba: Floats, y: Indices) -> Calibration:
    """From out-of-fold probabilities. Few rows, or perfect separation, give modest risks."""
    classes = proba.shape[1]
    if len(np.unique(y)) < 2:
        return Calibration(1.0, np.zeros(classes), FLOORS[0])
    rows, counts = platt_targets(y, classes)
    fits = {}
    for floor in FLOORS:
        logs = np.log(proba[rows].T.copy() + floor)
        fits[floor] = fit_logistic(
            (logs[1:] - logs[0])[None],
            counts,
            mean=[1.0] + [0.0] * (classes - 1),
            precision=[SLOPE_PRECISION] + [OFFSET_PRECISION] * (classes - 1),
            lowest=[LEAST_SLOPE] + [-np.inf] * (classes - 1),
        )
    floor = min(fits, key=lambda floor: fits[floor].loss)
    slope, *offsets = fits[floor].weights.tolist()
    return Calibration(slope, np.array([0.0, *offsets]), floor)


def platt_targets(y: Indices, classes: int) -> tuple[Indices, Floats]:
    """A bounded sample of the rows, and their `counts`, weighted to keep the classes' shares.

    Each class is given one imagined row that is not of that class, which keeps the slope finite
    where the classes are separable.
    """
    sizes, most = np.bincount(y, minlength=classes), max(50, MAX_FIT_CELLS // classes**2)
    rng = np.random.default_rng(0)
    groups = [np.flatnonzero(y == code) for code in range(classes)]
    rows = np.concatenate([g if len(g) <= most else rng.choice(g, most, False) for g in groups])
    doubt = 1 / (sizes[y[rows]] + 2)
    counts = np.outer(sizes > 0, doubt / max(np.count_nonzero(sizes) - 1, 1))
    counts[y[rows], np.arange(len(rows))] = 1 - doubt
    return rows, counts * np.maximum(sizes / most, 1.0)[y[rows]]
