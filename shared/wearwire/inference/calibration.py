"""Scores to risks that can be read as probabilities, and the threshold between the two classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from wearwire.features.inputs import Floats, Indices

MAX_FIT_CELLS = 200_000
SLOPES = (0.02, 200.0)
# A forest says exactly 0 where a network says 1e-9. The floor that suits the method is chosen.
FLOORS = (1e-15, 1e-3, 3e-2)


@dataclass(frozen=True, eq=False)
class Calibration:
    """softmax(slope * log(p + floor) + offsets). With two classes this is Platt's scaling.

    The slope is positive, so the order of two risks is never reversed.
    """

    slope: float
    offsets: NDArray[np.float64]
    floor: float

    @classmethod
    def fit(cls, proba: Floats, y: Indices) -> Self:
        """From out-of-fold probabilities. Few rows, or perfect separation, give modest risks."""
        from scipy.optimize import minimize

        classes = proba.shape[1]
        counts = np.bincount(y, minlength=classes)
        if np.count_nonzero(counts) < 2:
            return cls(1.0, np.zeros(classes), FLOORS[0])
        rows, weights = _sample(y, counts, max(50, MAX_FIT_CELLS // classes**2))
        proba, y = proba[rows], y[rows]
        # Platt's targets: each class is given one imagined row that is not of that class.
        doubt = 1 / (counts[y] + 2)
        targets = np.outer(counts > 0, doubt / (np.count_nonzero(counts) - 1))
        targets[y, np.arange(len(y))] = 1 - doubt
        targets *= weights

        def loss(point: Floats, logs: Floats) -> tuple[float, Floats]:
            slope = np.exp(point[0])
            scores = slope * logs + point[1:, None]
            scores -= scores.max(axis=0)
            scores -= np.log(np.exp(scores).sum(axis=0))
            error = np.exp(scores) * weights - targets
            gradient = np.r_[slope * np.vdot(error, logs), error.sum(axis=1)]
            # A weak pull towards changing nothing, which decides only where the rows cannot.
            pull = point * np.r_[0.5, np.full(classes, 0.05)]
            total = pull @ point / 2 - np.vdot(targets, scores)
            return total / len(y), (gradient + pull) / len(y)

        bounds = [tuple(np.log(SLOPES)), *[(None, None)] * classes]
        fits = {
            floor: minimize(
                loss, np.zeros(1 + classes), np.log(proba.T.copy() + floor), jac=True, bounds=bounds
            )
            for floor in FLOORS
        }
        floor = min(fits, key=lambda floor: fits[floor].fun)
        return cls(float(np.exp(fits[floor].x[0])), fits[floor].x[1:], floor)

    def __call__(self, proba: Floats) -> NDArray[np.float64]:
        return softmax(self.slope * np.log(proba + self.floor) + self.offsets)


def softmax(scores: Floats) -> NDArray[np.float64]:
    """Each row's scores as probabilities. A single column is the second class's log odds."""
    # With classes first, numpy reduces along long rows, which is many times quicker.
    columns = np.array(scores.T, dtype=np.float64, order="C")
    if len(columns) == 1:
        columns = np.vstack([np.zeros_like(columns), columns])
    columns -= columns.max(axis=0)
    np.exp(columns, out=columns)
    columns /= columns.sum(axis=0)
    return columns.T


def operating_points(risks: Floats, truth: NDArray[np.bool_]) -> tuple[Floats, Indices, Indices]:
    """Thresholds from high to low, each midway between two risks; the true and false positives."""
    values, index = np.unique(risks, return_inverse=True)
    hits = np.bincount(index[truth], minlength=len(values))[::-1].cumsum()
    false_alarms = np.bincount(index[~truth], minlength=len(values))[::-1].cumsum()
    return np.r_[0.0, (values[:-1] + values[1:]) / 2][::-1], hits, false_alarms


def youden_threshold(risks: Floats, truth: NDArray[np.bool_]) -> float:
    """Where sensitivity plus specificity is highest; one half if no threshold beats chance."""
    if truth.all() or not truth.any():
        return 0.5
    thresholds, hits, false_alarms = operating_points(risks, truth)
    gain = hits / hits[-1] - false_alarms / false_alarms[-1]
    return float(thresholds[gain.argmax()]) if gain.max() > 0 else 0.5


def _sample(y: Indices, counts: Indices, most: int) -> tuple[Indices, Floats]:
    """At most so many rows of each class, and weights that restore the classes' shares."""
    rng = np.random.default_rng(0)
    groups = [np.flatnonzero(y == label) for label in range(len(counts))]
    rows = np.concatenate([g if len(g) <= most else rng.choice(g, most, False) for g in groups])
    return rows, np.maximum(counts / most, 1.0)[y[rows]]
