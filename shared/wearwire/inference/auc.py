"""The area under the ROC curve, for everything that reports or optimises one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def auc(
    truth: NDArray[np.bool_], scores: NDArray[Any], folds: NDArray[np.integer] | None = None
) -> float:
    """The chance that a true row outscores a false one, with a tie as half. NaN with no such pair.

    Given each row's fold, only rows of one fold are compared. Different models scored the folds,
    and one that was trained on fewer positives is tested on more, so an AUC pooled over folds
    puts even a constant below 0.5.

    >>> auc(np.array([False, False, True, True]), np.array([0.1, 0.4, 0.35, 0.8]))
    0.75
    """
    parts = [slice(None)] if folds is None else [folds == fold for fold in np.unique(folds)]
    total = weights = 0.0
    for rows in parts:
        true, false = np.sort(scores[rows][truth[rows]]), np.sort(scores[rows][~truth[rows]])
        if len(true) and len(false):
            beaten = false.searchsorted(true, "left") + false.searchsorted(true, "right")
            weight = fold_weight(len(true), len(false))
            total += weight * float(beaten.mean()) / (2 * len(false))
            weights += weight
    return total / weights if weights else np.nan


def fold_weight(true: Any, false: Any) -> Any:
    """A fold's weight in the mean, from its class counts: about the inverse of its variance."""
    return true * false / (true + false)
