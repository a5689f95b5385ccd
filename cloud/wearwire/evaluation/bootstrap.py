"""95% intervals from resampling whole units: subjects, stretches, or independent rows.

Rows are summed once per unit, and a resample is a weighted sum of units, so all the resamples are
one matrix product whatever the table's size. The predictions are held fixed: an interval shows
how a figure depends on who was tested, not on who was trained on.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit

from wearwire.evaluation.metrics import (
    Floats,
    Index,
    Predictions,
    calibration_line,
    count_measures,
    log_odds,
    mean_defined,
    measure,
)

RESAMPLES = 1000
# Independent units past this many are pooled at random, which leaves a sum's variance as it is.
MAX_UNITS = 1000
# Risks are ranked in this many steps a class.
STEPS = 200


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Scores:
    """One method's measures, and how far each moved in each resample."""

    values: dict[str, float]
    shifts: dict[str, Floats]

    def __getitem__(self, name: str) -> Estimate:
        estimate = _interval(self.values[name], self.shifts[name])
        if name in ("auc", "average_precision") and estimate.high > 1:
            # Their shifts come from risks ranked in steps, and can pass 1 slightly.
            return estimate._replace(high=1.0)
        return estimate

    def auc_minus(self, other: "Scores") -> Estimate:
        """Paired: both methods were scored on the same resamples."""
        difference = self.values["auc"] - other.values["auc"]
        return _interval(difference, self.shifts["auc"] - other.shifts["auc"])


class Bootstrap:
    """One set of resamples, shared by all the methods. `units` numbers each row's unit."""

    def __init__(self, units: Index, seed: int) -> None:
        rng = np.random.default_rng(seed)
        present = np.flatnonzero(np.bincount(units))
        count = min(len(present), MAX_UNITS)
        pool = np.zeros(present[-1] + 1, dtype=np.intp)
        pool[present] = rng.permutation(len(present)) % count
        self.units = pool[units]
        drawn = rng.integers(count, size=(RESAMPLES, count)) + count * np.arange(RESAMPLES)[:, None]
        weights = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        # The first row is the sample itself, from which the resamples' shifts are taken.
        self.weights = np.vstack([np.ones(count), weights])

    def score(self, predictions: Predictions) -> Scores:
        y, decided, classes = predictions.y, predictions.decided, predictions.proba.shape[1]
        true, predicted = self._counts(y, classes), self._counts(decided, classes)
        right = self._counts(np.where(y == decided, y, classes), classes + 1)[:, :classes]
        draws = count_measures(true, predicted, right, predictions.targets)
        draws["brier"] = self._sums(predictions.squared_errors()) / true.sum(axis=1)
        by_class = np.array([self._ranking(*pair) for pair in predictions.against_rest()])
        ranking = mean_defined(by_class.reshape(-1, 3, RESAMPLES + 1).transpose(1, 2, 0))
        draws |= zip(("auc", "average_precision", "calibration_slope"), ranking, strict=True)
        # One unit is the same in every resample, which says nothing about its spread.
        spread = 1.0 if self.weights.shape[1] > 1 else np.nan
        shifts = {name: (draw[1:] - draw[0]) * spread for name, draw in draws.items()}
        return Scores(measure(predictions), shifts)

    def _ranking(self, truth: NDArray[np.bool_], risk: Floats) -> tuple[Floats, Floats, Floats]:
        shares = np.linspace(0, 1, STEPS)
        ranked = [np.sort(-risk[rows]) for rows in (truth, ~truth)]
        edges = np.unique([own[(shares * (len(own) - 1)).round().astype(int)] for own in ranked])
        step = edges.searchsorted(-risk)
        counts = self._counts(truth * len(edges) + step, 2 * len(edges))
        well, ill = counts[:, : len(edges)], counts[:, len(edges) :]
        found, false = ill.cumsum(axis=1), well.cumsum(axis=1)
        with np.errstate(invalid="ignore"):
            auc = (well * (found - ill / 2)).sum(axis=1) / (found[:, -1] * false[:, -1])
            precision = (ill * found / np.maximum(found + false, 1)).sum(axis=1) / found[:, -1]
        return auc, precision, self._slopes(truth, risk)

    def _slopes(self, truth: NDArray[np.bool_], risk: Floats) -> Floats:
        """One Newton step from the sample's calibration line, in place of a fit per resample."""
        intercept, slope = calibration_line(truth, risk)
        odds = log_odds(risk)
        fitted = expit(intercept + slope * odds)
        variance = fitted * (1 - fitted)
        odds -= variance @ odds / variance.sum()
        return np.asarray(slope + self._sums((truth - fitted) * odds) / (variance @ odds**2))

    def _sums(self, values: Floats) -> Floats:
        return np.asarray(self.weights @ np.bincount(self.units, values))

    def _counts(self, cells: Index, width: int) -> Floats:
        """How many rows fall in each cell, in each resample."""
        shape = (self.weights.shape[1], width)
        table = sparse.coo_array((np.ones(len(cells)), (self.units, cells)), shape=shape)
        # A small table has a row a unit, which leaves nearly every cell empty.
        return np.asarray(self.weights @ (table if len(cells) < 20 * width else table.toarray()))


def stretches(rows: int) -> Index:
    """Units for rows in order: the cube root of their number in equal blocks, and at least ten."""
    return np.arange(rows) * max(10, round(rows ** (1 / 3))) // rows


def _interval(value: float, shifts: Floats) -> Estimate:
    shifts = shifts[~np.isnan(shifts)]
    if len(shifts) < RESAMPLES / 2:
        return Estimate(value, np.nan, np.nan)
    low, high = value + np.quantile(shifts, [0.025, 0.975])
    return Estimate(value, float(low), float(high))
