"""Scores to risks that can be read as probabilities, and the threshold between the two classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wearwire.features.inputs import Floats, Indices
from wearwire.inference.steps import softmax


@dataclass(frozen=True, eq=False)
class Calibration:
    """softmax(slope * log(p + floor) + offsets). With two classes this is Platt's scaling.

    The slope is positive, so the order of two risks is never reversed.
    """

    slope: float
    offsets: Floats
    floor: float

    def __call__(self, proba: Floats) -> NDArray[np.float64]:
        return softmax(self.slope * np.log(proba + self.floor) + self.offsets)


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


def f_score_threshold(risks: Floats, truth: NDArray[np.bool_]) -> float:
    """Half the highest F-score, which is where calibrated risks reach it (Lipton et al. 2014).

    The place of the observed peak would do too, but a single subject can move that far.
    """
    if not truth.any():
        return 0.5
    _, hits, false_alarms = operating_points(risks, truth)
    return float((hits / (hits + false_alarms + hits[-1])).max())
