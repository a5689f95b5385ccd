"""95% intervals from resampling whole units: subjects, stretches, or independent rows.

Rows are summed once per unit, and a resample is a weighted sum of units, so all the resamples are
one matrix product whatever the table's size. The predictions are held fixed: an interval shows
how a figure depends on who was tested, not on who was trained on.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtri, stdtrit

from wearwire.evaluation.metrics import (
    Floats,
    Index,
    Predictions,
    calibration_slope,
    count_measures,
    mean_defined,
    measure,
)
from wearwire.inference.auc import auc, fold_weight

RESAMPLES = 1000
# Independent units past this many are pooled at random, which leaves a sum's variance as it is.
MAX_UNITS = 1000
# Risks are ranked in this many steps a class, shared among the folds.
STEPS, FEWEST_STEPS = 200, 20
# The range of each measure that does not lie between 0 and 1.
BOUNDS = {"kappa": (-1, 1), "mcc": (-1, 1), "brier": (0, 2), "calibration_slope": (-np.inf, np.inf)}
BOUNDS |= dict.fromkeys(
    ("false_alerts_per_subject_hour", "median_delay_seconds", "median_lead_seconds"), (0, np.inf)
)
CLASS_MEASURES = ("sensitivity", "precision", "auc")


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class BootstrapScores:
    """One method's measures, and how far each moved in each resample of so many `units`.

    With no positive class, `by_class` has the `CLASS_MEASURES` of each class that was tested.
    """

    values: dict[str, float]
    shifts: dict[str, Floats]
    units: int
    by_class: dict[int, "BootstrapScores"] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Estimate:
        return self._interval(self.values[name], self.shifts[name], BOUNDS.get(name, (0, 1)))

    def auc_minus(self, other: "BootstrapScores") -> Estimate:
        """Paired: both methods were scored on the same resamples."""
        difference = self.values["auc"] - other.values["auc"]
        return self._interval(difference, self.shifts["auc"] - other.shifts["auc"], (-1, 1))

    def _interval(self, value: float, shifts: Floats, bounds: tuple[float, float]) -> Estimate:
        shifts, units = shifts[~np.isnan(shifts)], self.units
        if len(shifts) < RESAMPLES / 2 or units < 2:
            return Estimate(value, np.nan, np.nan)
        # Resamples of few units understate the spread, as the normal distribution does beside
        # Student's t.
        widening = np.sqrt(units / (units - 1)) * stdtrit(units - 1, 0.975) / ndtri(0.975)
        low, high = np.clip(value + widening * np.quantile(shifts, [0.025, 0.975]), *bounds)
        return Estimate(value, float(low), float(high))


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

    def score(self, predictions: Predictions) -> BootstrapScores:
        y, decided, classes = predictions.y, predictions.decided, predictions.proba.shape[1]
        true, predicted = self._counts(y, classes), self._counts(decided, classes)
        right = self._counts(np.where(y == decided, y, classes), classes + 1)[:, :classes]
        draws = count_measures(true, predicted, right, predictions.targets)
        draws["brier"] = self._sums(predictions.squared_errors()) / true.sum(axis=1)
        pairs, folds = predictions.against_rest(), predictions.fold_rows()
        ranked = np.array(
            [(*self._ranking(*pair, folds), self._slopes(*pair, folds)) for pair in pairs]
        )
        means = mean_defined(ranked.reshape(-1, 3, RESAMPLES + 1).transpose(1, 2, 0))
        draws |= zip(("auc", "average_precision", "calibration_slope"), means, strict=True)
        by_class = {}
        if predictions.positive is None and pairs:
            for code, pair, (aucs, *_) in zip(predictions.targets, pairs, ranked, strict=True):
                with np.errstate(invalid="ignore"):
                    own = right[:, code] / true[:, code], right[:, code] / predicted[:, code], aucs
                values = float(own[0][0]), float(own[1][0]), auc(*pair, predictions.folds)
                by_class[code] = self._scores(
                    dict(zip(CLASS_MEASURES, values, strict=True)),
                    dict(zip(CLASS_MEASURES, own, strict=True)),
                )
        return replace(self._scores(measure(predictions), draws), by_class=by_class)

    def _scores(self, values: dict[str, float], draws: dict[str, Floats]) -> BootstrapScores:
        shifts = {name: draw[1:] - draw[0] for name, draw in draws.items()}
        return BootstrapScores(values, shifts, self.weights.shape[1])

    def _ranking(
        self, truth: NDArray[np.bool_], risk: Floats, folds: list[Index]
    ) -> tuple[Floats, Floats]:
        """Each resample's AUC and average precision, with risks ranked within their fold."""
        shares = np.linspace(0, 1, max(STEPS // len(folds), FEWEST_STEPS))
        step, width = np.empty(len(risk), np.intp), 2 * len(shares)
        for fold, rows in enumerate(folds):
            ranked = [np.sort(-risk[own]) for own in (rows[truth[rows]], rows[~truth[rows]])]
            edges = [r[(shares * (len(r) - 1)).round().astype(int)] for r in ranked if len(r)]
            step[rows] = fold * width + np.unique(np.concatenate(edges)).searchsorted(-risk[rows])
        counts = self._counts(truth * len(folds) * width + step, 2 * len(folds) * width)
        well, ill = counts.reshape(-1, 2, len(folds), width).swapaxes(0, 1)
        found, false = ill.cumsum(axis=-1), well.cumsum(axis=-1)
        sizes = np.maximum(found[..., -1], 1), np.maximum(false[..., -1], 1)
        weights = fold_weight(*sizes) * (found[..., -1] * false[..., -1] > 0)
        aucs = (well * (found - ill / 2)).sum(axis=-1) / (sizes[0] * sizes[1])
        precisions = (ill * found / np.maximum(found + false, 1)).sum(axis=(1, 2))
        with np.errstate(invalid="ignore"):
            mean_auc = (weights * aucs).sum(axis=1) / weights.sum(axis=1)
            return mean_auc, precisions / ill.sum(axis=(1, 2))

    def _slopes(self, truth: NDArray[np.bool_], risk: Floats, folds: list[Index]) -> Floats:
        """One Newton step from the sample's calibration slope, in place of a fit per resample."""
        slope, influence = calibration_slope(truth, risk, folds)
        return slope + self._sums(influence)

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
