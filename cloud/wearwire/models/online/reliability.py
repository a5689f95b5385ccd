"""How the blended risk has fared lately: its calibration, and the threshold for a sensitivity."""

from collections.abc import Sequence
from math import exp
from typing import Any

import numpy as np
from scipy.special import expit, logit

from wearwire.estimators.hidden_layers import Floats
from wearwire.estimators.ridge_sums import Codes

# Bins of the risk's log-odds. The record is a count for each, so it stays small.
EDGES, BIN_WIDTH = np.linspace(-8.0, 8.0, 128, endpoint=False, retstep=True)
DESIGN = np.column_stack([EDGES + BIN_WIDTH / 2, np.ones(len(EDGES))])
UNCHANGED = np.array([1.0, 0.0])
# The precision with which the slope and intercept are held to UNCHANGED: a few hundred rows' worth.
PRIOR = 40.0
LEAST_SLOPE = 0.2
MEMORY_ROWS = 5000
REFIT_ROWS = 256
FEWEST_OF_A_CLASS = 30


class Reliability:
    """Platt scaling on fading counts of outcomes by risk.

    A signal's label stays the same for hundreds of rows, which are not hundreds of trials. Rows
    are therefore discounted by how much more seldom the label changes than it would by chance.
    """

    def __init__(
        self, counts: Sequence[Sequence[float]] = (), changes: float = 0.0, by_chance: float = 0.0
    ) -> None:
        self._counts = np.array(counts, dtype=float) if counts else np.zeros((2, len(EDGES)))
        self._changes, self._by_chance = changes, by_chance
        self._pending: list[tuple[Codes, Floats]] = []
        self._pending_rows = 0
        self._line = self._fitted_line()

    def record(self) -> dict[str, Any]:
        counts = self._counts.round(3).tolist()
        return {"counts": counts, "changes": self._changes, "by_chance": self._by_chance}

    def calibrate(self, proba: Floats) -> Floats:
        if proba.shape[1] == 2:
            risk = self._scaled(_log_odds(proba[:, 1]))
            return np.column_stack([1 - risk, risk])
        scaled = self._scaled(_log_odds(proba))
        return scaled / scaled.sum(axis=1, keepdims=True)

    def observe(self, y: Codes, proba: Floats) -> None:
        self._pending.append((y, proba))
        self._pending_rows += len(y)
        if self._pending_rows >= min(REFIT_ROWS, max(FEWEST_OF_A_CLASS, self._counts.sum() / 4)):
            self._count_pending()
            self._line = self._fitted_line()

    def threshold_for(self, sensitivity: float, positive: int) -> float | None:
        """For two classes: the highest calibrated risk that this share of positives reached."""
        if self._counts.sum(axis=1).min() < FEWEST_OF_A_CLASS:
            return None
        # The bins are of class 1's risk, so class 0's highest risks are in the lowest bins.
        order = slice(None, None, -1 if positive else 1)
        caught = self._counts[positive, order].cumsum()
        last = np.searchsorted(caught, sensitivity * caught[-1])
        risk = self._scaled(EDGES if positive else EDGES + BIN_WIDTH)[order][last]
        return float(risk if positive else 1 - risk)

    @property
    def _independence(self) -> float:
        return min(self._changes / (self._by_chance + 1.0), 1.0)

    def _scaled(self, log_odds: Floats) -> Floats:
        return np.asarray(expit(self._line[0] * log_odds + self._line[1]))

    def _count_pending(self) -> None:
        counts = np.zeros(self._counts.size)
        for y, proba in self._pending:
            # Two classes mirror each other. More share one curve, each against the rest.
            first = int(proba.shape[1] == 2)
            bins = np.searchsorted(EDGES[1:], _log_odds(proba[:, first:]), side="right")
            happened = y[:, None] == np.arange(first, proba.shape[1])
            counts += np.bincount((happened * len(EDGES) + bins).ravel(), minlength=len(counts))
        y = np.concatenate([y for y, _ in self._pending])
        fading = exp(-len(y) * max(self._independence, 0.01) / MEMORY_ROWS)
        self._counts = fading * self._counts + counts.reshape(2, -1)
        missed, happened = self._counts.sum(axis=1)
        share = happened / (missed + happened)
        self._changes = fading * self._changes + int(np.count_nonzero(np.diff(y)))
        self._by_chance = fading * self._by_chance + float(2 * len(y) * share * (1 - share))
        self._pending, self._pending_rows = [], 0

    def _fitted_line(self) -> Floats:
        missed, happened = self._counts * self._independence
        line = UNCHANGED.copy()
        for _ in range(20):
            risk = expit(DESIGN @ line)
            expected = (missed + happened) * risk
            gradient = (happened - expected) @ DESIGN - PRIOR * (line - UNCHANGED)
            curvature = (DESIGN.T * (expected * (1 - risk))) @ DESIGN + PRIOR * np.eye(2)
            step = np.linalg.solve(curvature, gradient)
            # Far from the answer a full Newton step overshoots.
            line += step / max(1.0, 2 * np.abs(step).max())
            if np.abs(step).max() < 0.02:
                break
        # A risk that has been useless is flattened, but never turned upside down.
        if line[0] < LEAST_SLOPE:
            line[1] += (line[0] - LEAST_SLOPE) * np.average(DESIGN[:, 0], weights=missed + happened)
            line[0] = LEAST_SLOPE
        return line


def _log_odds(proba: Floats) -> Floats:
    return np.asarray(logit(proba.clip(1e-12, 1 - 1e-12)))
