"""How a risk has fared lately: the threshold for a sensitivity, and its calibration."""

from collections.abc import Sequence
from math import exp
from typing import Any

import numpy as np
from scipy.special import expit, logit

from wearwire.estimators.calibration import fit_logistic
from wearwire.estimators.ridge_sums import Codes
from wearwire.features.inputs import Floats

# Each bin's lowest and middle risk. Bins are 0.1 wide in log-odds at even odds, and wider outwards.
EDGES, MIDDLES = expit(2 * np.sinh(np.linspace(-3.2, 3.2, 257)))[:-1].reshape(-1, 2).T.copy()
MEMORY_ROWS = 5000
FEWEST_OF_A_CLASS = 30
# Rows wait to be counted until they are this share of the record, which spares most refits.
WAITING_SHARE, FEWEST_WAITING, MOST_WAITING = 1 / 8, 16, 1024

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
        self._waiting: list[tuple[Codes, Floats]] = []
        self._refresh()

    def record(self) -> dict[str, Any]:
        counts = self._counts.round(3).tolist()
        return {"counts": counts, "changes": self._changes, "by_chance": self._by_chance}

    def observe(self, y: Codes, proba: Floats) -> None:
        """Rows of NaN are left out."""
        scored = ~np.isnan(proba[:, 0])
        if scored.any():
            self._waiting.append((y[scored], proba[scored]))
            self._room -= len(self._waiting[-1][0])
        if self._room <= 0:
            self._count_waiting()
            self._refresh()

    def threshold_for(self, sensitivity: float, positive: int) -> float | None:
        """For two classes: the highest risk that this share of the positives reached."""
        if self._counts.sum(axis=1).min() < FEWEST_OF_A_CLASS:
            return None
        # The bins are of class 1's risk and symmetric, so class 0's run the other way.
        caught = (self._counts[1, ::-1] if positive else self._counts[0]).cumsum()
        return float(EDGES[::-1][np.searchsorted(caught, sensitivity * caught[-1])])

    @property
    def _independence(self) -> float:
        return min(self._changes / (self._by_chance + 1.0), 1.0)

    def _refresh(self) -> None:
        self._room = min(max(self._counts.sum() * WAITING_SHARE, FEWEST_WAITING), MOST_WAITING)

    def _count_waiting(self) -> None:
        counts = np.zeros(self._counts.size)
        for y, proba in self._waiting:
            # Two classes mirror each other. More share one curve, each against the rest.
            first = int(proba.shape[1] == 2)
            bins = np.searchsorted(EDGES[1:], proba[:, first:], side="right")
            outcomes = y[:, None] == np.arange(first, proba.shape[1])
            counts += np.bincount((outcomes * len(EDGES) + bins).ravel(), minlength=len(counts))
        y = np.concatenate([y for y, _ in self._waiting])
        fading = exp(-len(y) * max(self._independence, 0.01) / MEMORY_ROWS)
        self._counts = fading * self._counts + counts.reshape(2, -1)
        share = float(self._counts[1].sum() / self._counts.sum())
        self._changes = fading * self._changes + int(np.count_nonzero(np.diff(y)))
        self._by_chance = fading * self._by_chance + 2 * len(y) * share * (1 - share)
        self._waiting = []


class Recalibration(OutcomeCounts):
    """Logistic regression of recent outcomes on the risks that one model gave them."""

    _weights = UNCHANGED

    def calibrate(self, proba: Floats) -> Floats:
        slope, straight, shift = self._weights.tolist()
        proba = proba.clip(1e-12, 1 - 1e-12)
        scaled: Floats = expit(slope * logit(proba) + 4 * straight * proba + (shift - 2 * straight))
        if proba.shape[1] == 2:
            scaled[:, 0] = 1 - scaled[:, 1]
            return scaled
        scaled /= scaled.sum(axis=1, keepdims=True)
        return scaled

    def _refresh(self) -> None:
        super()._refresh()
        self._weights = fit_logistic(
            FEATURES,
            self._counts * self._independence,
            mean=UNCHANGED,
            precision=PRIOR,
            lowest=FLOOR,
            start=self._weights,
            tolerance=0.02,
        ).weights
