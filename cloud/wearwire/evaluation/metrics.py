"""Every measure that is reported, for one method's predictions.

With a positive class each measure is that class's. Without one, a measure that needs a positive
class is the mean over the classes, each against the rest; the Brier score is their sum.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit
from sklearn import metrics

from wearwire.inference.alerts import log_odds
from wearwire.inference.auc import auc
from wearwire.inference.model import decide

Floats = NDArray[np.floating[Any]]
Index = NDArray[np.intp]

TITLES = {
    "auc": "AUC",
    "average_precision": "average precision",
    "accuracy": "accuracy",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "precision": "precision",
    "f_score": "F-score",
    "kappa": "kappa",
    "mcc": "MCC",
    "miss_rate": "miss rate (1 - accuracy)",
    "false_omission": "false omission",
    "false_alarm": "false alarm",
    "false_discovery": "false discovery",
    "brier": "Brier score",
    "calibration_slope": "calibration slope",
}


@dataclass(frozen=True)
class Predictions:
    """True classes, probabilities (rows, classes), and the class that was decided on.

    Where different models scored the rows, `folds` numbers them. Risks are ranked within a fold.
    """

    y: Index
    proba: Floats
    decided: Index
    positive: int | None
    folds: Index | None = None

    @classmethod
    def at(
        cls, y: Index, proba: Floats, positive: int | None, threshold: float | Floats | None
    ) -> Self:
        """Decide by a threshold on the positive class's risk, or else for the likeliest class."""
        return cls(y, proba, decide(proba, positive, threshold), positive)

    def take(self, rows: Index | slice) -> Self:
        folds = None if self.folds is None else self.folds[rows]
        return type(self)(self.y[rows], self.proba[rows], self.decided[rows], self.positive, folds)

    def fold_rows(self) -> list[Index]:
        folds = np.zeros(len(self.y)) if self.folds is None else self.folds
        return [np.flatnonzero(folds == fold) for fold in np.unique(folds)]

    @property
    def targets(self) -> list[int]:
        """The classes that are measured, each against the rest."""
        if self.positive is not None:
            return [self.positive]
        return [int(label) for label in np.flatnonzero(np.bincount(self.y))]

    def against_rest(self) -> list[tuple[NDArray[np.bool_], Floats]]:
        """Truth and risk for each target. Empty where the rows hold one class: nothing to rank."""
        if (self.y == self.y[0]).all():
            return []
        return [(self.y == label, self.proba[:, label]) for label in self.targets]

    def auc(self) -> float:
        return _mean([auc(*pair, self.folds) for pair in self.against_rest()])

    def average_precision(self) -> float:
        """The mean precision at which a true row is found, among the rows of its fold."""
        by_class, parts = [], self.fold_rows()
        for truth, risk in self.against_rest():
            folds = [(truth[rows], risk[rows]) for rows in parts if truth[rows].any()]
            found = sum(t.sum() * metrics.average_precision_score(t, r) for t, r in folds)
            by_class.append(found / truth.sum() if folds else np.nan)
        return _mean(by_class)

    def confusion(self) -> Index:
        """Rows are true classes."""
        classes = np.arange(self.proba.shape[1])
        return np.asarray(metrics.confusion_matrix(self.y, self.decided, labels=classes))

    def squared_errors(self) -> Floats:
        labels = np.arange(self.proba.shape[1]) if self.positive is None else [self.positive]
        return np.asarray(np.square(self.proba[:, labels] - (self.y[:, None] == labels)).sum(1))


def measure(predictions: Predictions) -> dict[str, float]:
    """Each measure in `TITLES`; NaN where it is undefined."""
    ranked, folds = predictions.against_rest(), predictions.fold_rows()
    values = {
        "auc": predictions.auc(),
        "average_precision": predictions.average_precision(),
        **decision_measures(predictions.confusion(), predictions.targets),
        "brier": predictions.squared_errors().mean(),
        "calibration_slope": _mean([calibration_slope(*pair, folds).value for pair in ranked]),
    }
    return {name: float(values[name]) for name in TITLES}


def decision_measures(confusion: NDArray[np.number], targets: list[int]) -> dict[str, Floats]:
    """What follows from a confusion matrix, or from each of a stack of resampled ones."""
    counts = confusion.astype(np.float64)
    right = np.einsum("...ii->...i", counts)
    return count_measures(counts.sum(axis=-1), counts.sum(axis=-2), right, targets)


def count_measures(
    true: Floats, predicted: Floats, right: Floats, targets: list[int]
) -> dict[str, Floats]:
    """The same from three counts of each class: true rows, predicted rows, and right ones."""
    total = true.sum(axis=-1)
    tp, fn, fp = (
        right[..., targets],
        (true - right)[..., targets],
        (predicted - right)[..., targets],
    )
    tn = total[..., None] - tp - fn - fp
    beyond_chance = right.sum(axis=-1) * total - (true * predicted).sum(axis=-1)
    spread = np.sqrt((total**2 - (true**2).sum(axis=-1)) * (total**2 - (predicted**2).sum(axis=-1)))
    # Among several classes, one that is never predicted has a precision of 0, not none.
    never_predicted = np.where((fn > 0) & (len(targets) > 1), 0, np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        precision = mean_defined(np.where(tp + fp > 0, tp / (tp + fp), never_predicted))
        return {
            "accuracy": right.sum(axis=-1) / total,
            "sensitivity": mean_defined(tp / (tp + fn)),
            "specificity": mean_defined(tn / (tn + fp)),
            "precision": precision,
            "f_score": mean_defined(2 * tp / (2 * tp + fp + fn)),
            "kappa": beyond_chance / (total**2 - (true * predicted).sum(axis=-1)),
            "mcc": np.where(spread > 0, beyond_chance / spread, 0),
            "miss_rate": 1 - right.sum(axis=-1) / total,
            "false_omission": mean_defined(fn / (fn + tn)),
            "false_alarm": mean_defined(fp / (fp + tn)),
            "false_discovery": 1 - precision,
        }


class CalibrationSlope(NamedTuple):
    """`influence` is how far each row pulls the slope, to first order."""

    value: float
    influence: Floats


def calibration_slope(
    truth: NDArray[np.bool_], risk: Floats, folds: list[Index]
) -> CalibrationSlope:
    """The slope of the outcome on the risk's log odds, which is 1 for ideal risks.

    Each fold has its own intercept. A fold that was trained on fewer positives is tested on more,
    so one line through all folds would give even a constant a steep negative slope. There is no
    slope where the risks barely vary within the folds, or where they separate the classes.
    """
    folds = [rows for rows in folds if 0 < truth[rows].sum() < len(rows)]
    odds, influence = log_odds(risk), np.zeros(len(risk))
    sides = [(odds[rows[truth[rows]]], odds[rows[~truth[rows]]]) for rows in folds]
    overlaps = [(ill.min() < well.max(), well.min() < ill.max()) for ill, well in sides]
    if not folds or not np.any(overlaps, axis=0).all():
        return CalibrationSlope(np.nan, influence)
    rows, fold = np.concatenate(folds), np.repeat(np.arange(len(folds)), list(map(len, folds)))
    y, x = truth[rows], np.concatenate([odds[own] - odds[own].mean() for own in folds])
    if x.std() < 0.02:
        return CalibrationSlope(np.nan, influence)

    def loss(fitted_odds: Floats) -> float:
        return float(np.logaddexp(0, fitted_odds).sum() - fitted_odds[y].sum())

    # Newton's method. With x centred within each fold, the slope and the intercepts move apart.
    slope, fitted_odds = 0.0, logit(np.bincount(fold, y) / np.bincount(fold))[fold]
    for _ in range(100):
        fitted = expit(fitted_odds)
        variance = np.maximum(fitted * (1 - fitted), 1e-12)
        totals = np.bincount(fold, variance)
        x -= (np.bincount(fold, variance * x) / totals)[fold]
        influence[rows] = (y - fitted) * x / (variance @ x**2)
        turn, shifts = influence.sum(), np.bincount(fold, y - fitted) / totals
        if max(abs(turn), *abs(shifts)) < 1e-5:
            break
        step, length, before = turn * x + shifts[fold], 1.0, loss(fitted_odds)
        while loss(fitted_odds + length * step) > before:
            length /= 2
        slope, fitted_odds = slope + length * turn, fitted_odds + length * step
    return CalibrationSlope(float(slope), influence)


def mean_defined(values: Floats) -> Floats:
    """The mean along the last axis of what is not NaN; NaN, in silence, where nothing is."""
    defined = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(defined, values, 0).sum(axis=-1) / defined.sum(axis=-1))


def _mean(values: list[float]) -> float:
    return float(mean_defined(np.array(values, dtype=np.float64)))
