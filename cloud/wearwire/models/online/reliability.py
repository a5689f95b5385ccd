"""How a risk has fared lately: the threshold for a sensitivity, and its calibration."""

from collections.abc import Sequence
from math import exp
from typing import Any

import numpy as np
from scipy.special import expit, logit

from wearwire.estimators.calibration import fit_logistic
from wearwire.estimators.ridge_sums import Codes
from wearwire.features.inputs import Floats, Indices
from wearwire.models.online.waiting import Waiting

# Each bin's lowest and middle risk. Bins are 0.1 wide in log-odds at even odds, and wider outwards.
EDGES, MIDDLES = expit(2 * np.sinh(np.linspace(-3.2, 3.2, 257)))[:-1].reshape(-1, 2).T.copy()
# The calibration curve is drawn through these risks.
KNOTS = np.sort([*EDGES, *MIDDLES])
MEMORY_ROWS = 5000
FEWEST_OF_A_CLASS = 30
BUCKETS, FEWEST_BUCKETS = 16, 4
# Rows wait to be counted until they are this share of the record, which spares most refits.
WAITING_SHARE, FEWEST_WAITING, MOST_WAITING = 1 / 8, 16, 4096

# The weights of the log-odds, of the risk itself and of a constant. The second is for OS-ELM, whose
# least-squares risks are linear in its score. Both have a floor, so risks keep their order.
UNCHANGED, FLOOR = np.array([1.0, 0.0, 0.0]), np.array([0.1, 0.0, -np.inf])
FEATURES = np.array([[logit(MIDDLES)], [4 * MIDDLES - 2]])
# The precision with which the weights are held to UNCHANGED: about a hundred rows' worth.
PRIOR = 20.0


class OutcomeCounts:
    """Fading counts of what did and did not happen, by risk.

    A signal's label stays the same for hundreds of rows, which are not hundreds of trials. Rows
    are therefore discounted by how much more seldom the label changes than it would by chance.
    """

    def __init__(
        self, counts: Sequence[Sequence[float]] = (), changes: float = 0.0, by_chance: float = 0.0
    ) -> None:
        self._counts = np.array(counts, dtype=float) if counts else np.zeros((2, len(EDGES)))
        self._changes, self._by_chance = changes, by_chance
        self._waiting = Waiting()
        self._refresh()

    def record(self) -> dict[str, Any]:
        counts = self._counts.round(3).tolist()
        return {"counts": counts, "changes": self._changes, "by_chance": self._by_chance}

    def observe(self, y: Codes, proba: Floats) -> None:
        """Rows of NaN are left out."""
        scored = ~np.isnan(proba[:, 0])
        self._waiting.add(y[scored], proba[scored])
        if waiting := self._waiting.take(self._room):
            self._count(*waiting)
            self._refresh()

    @property
    def independence(self) -> float:
        return min(self._changes / (self._by_chance + 1.0), 1.0)

    def _refresh(self) -> None:
        self._room = _room(self._counts)

    def _count(self, y: Codes, proba: Floats) -> None:
        # Two classes mirror each other. More share one curve, each against the rest.
        first = int(proba.shape[1] == 2)
        bins = np.searchsorted(EDGES[1:], proba[:, first:], side="right")
        outcomes = y[:, None] == np.arange(first, proba.shape[1])
        counts = np.bincount((outcomes * len(EDGES) + bins).ravel(), minlength=self._counts.size)
        fading = exp(-len(y) * max(self.independence, 0.01) / MEMORY_ROWS)
        self._counts = fading * self._counts + counts.reshape(2, -1)
        share = float(self._counts[1].sum() / self._counts.sum())
        self._changes = fading * self._changes + int(np.count_nonzero(np.diff(y)))
        self._by_chance = fading * self._by_chance + 2 * len(y) * share * (1 - share)


class ServedOutcomes:
    """Fading counts of the served risks of each outcome, for each of a few buckets of subjects."""

    def __init__(self, counts: Sequence[Any] = (), **_: Any) -> None:
        self._counts = np.zeros((BUCKETS, 2, len(EDGES)))
        if counts:
            saved = np.array(counts, dtype=float)
            self._counts += saved if saved.ndim == 3 else saved / BUCKETS
        self._waiting, self._room = Waiting(), FEWEST_WAITING

    def record(self) -> dict[str, Any]:
        return {"counts": self._counts.round(3).tolist()}

    def observe(self, y: Codes, proba: Floats, subjects: Indices, independence: float) -> None:
        """Only for two classes. Rows fade more slowly the less `independence` they have."""
        if proba.shape[1] != 2:
            return
        self._waiting.add(y, proba[:, 1], subjects)
        if waiting := self._waiting.take(self._room):
            y, risks, subjects = waiting
            bins = EDGES[1:].searchsorted(risks, "right")
            cells = (subjects % BUCKETS * 2 + y) * len(EDGES) + bins
            counts = np.bincount(cells[~np.isnan(risks)], minlength=self._counts.size)
            self._counts *= exp(-len(y) * max(independence, 0.01) / MEMORY_ROWS)
            self._counts += counts.reshape(self._counts.shape)
            self._room = _room(self._counts)

    def threshold_for(self, sensitivity: float, positive: int) -> float | None:
        """The highest risk that this share of the positives reached.

        One bucket that has most of the misses is left out, or a single device whose readings say
        nothing would pull the threshold down until everyone was under alert.
        """
        if self._counts.sum(axis=(0, 2)).min() < FEWEST_OF_A_CLASS:
            return None
        # The bins are of class 1's risk and symmetric, so class 0's run the other way.
        buckets = (self._counts[:, 1, ::-1] if positive else self._counts[:, 0]).cumsum(axis=1)
        caught = buckets.sum(axis=0)
        positives = buckets[:, -1]
        missed = positives - buckets[:, max(caught.searchsorted(sensitivity * caught[-1]) - 1, 0)]
        if np.count_nonzero(positives >= 1) >= FEWEST_BUCKETS and missed.max() > missed.sum() / 2:
            caught = np.delete(buckets, missed.argmax(), axis=0).sum(axis=0)
        return float(EDGES[::-1][caught.searchsorted(sensitivity * caught[-1])])


def _room(counts: Floats) -> int:
    return int(min(max(counts.sum() * WAITING_SHARE, FEWEST_WAITING), MOST_WAITING))


class Recalibration(OutcomeCounts):
    """Logistic regression of recent outcomes on the risks that one model gave them."""

    _weights = UNCHANGED

    def calibrate(self, proba: Floats) -> Floats:
        if proba.shape[1] == 2:
            scaled = np.empty_like(proba)
            scaled[:, 1] = risks = np.interp(proba[:, 1], KNOTS, self._curve)
            scaled[:, 0] = 1 - risks
            return scaled
        scaled = np.interp(proba, KNOTS, self._curve)
        return np.asarray(scaled / scaled.sum(axis=1, keepdims=True))

    def _refresh(self) -> None:
        super()._refresh()
        self._weights = fit_logistic(
            FEATURES,
            self._counts * self.independence,
            mean=UNCHANGED,
            precision=PRIOR,
            lowest=FLOOR,
            start=self._weights,
            tolerance=0.02,
        ).weights
        slope, straight, shift = self._weights.tolist()
        self._curve = expit(slope * logit(KNOTS) + straight * (4 * KNOTS - 2) + shift)
