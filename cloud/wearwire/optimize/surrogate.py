"""A cheap model of the losses so far, which chooses among several draws of a random move.

This is pre-selection, as in Jin, "Surrogate-assisted evolutionary computation", 2011. A trial
trains a model, so with a few dozen of them none should go to a move that earlier ones rule out.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# The model holds this many trials, the best ones, which bounds its cost.
_MEMORY = 64
# How much of a loss is taken for noise, and how much an untried place counts in a draw's favour.
_NOISE, _CURIOSITY = 0.003, 0.3
# How far a trial tells of its surroundings, in mean distances between trials.
_REACH = 1.0


class Surrogate:
    """A Gaussian process over the ranks of the losses, so their scale and outliers do not count."""

    def __init__(self, dimensions: int) -> None:
        self._points, self._losses = np.empty((0, dimensions)), np.empty(0)

    def learn(self, points: Floats, losses: Floats) -> None:
        points, losses = np.vstack([self._points, points]), np.append(self._losses, losses)
        kept = losses.argsort(kind="stable")[:_MEMORY]
        self._points, self._losses = points[kept], losses[kept]

    def choose(self, draws: Floats) -> Floats:
        """From (draws, moves, dimensions), the most promising draw of each move."""
        known, losses = self._points, self._losses
        if len(draws) == 1 or len(known) < 2 or losses[0] == losses[-1]:
            return np.array(draws[0])
        ranks = (losses.searchsorted(losses, "left") + losses.searchsorted(losses, "right")) / 2
        ranks = (ranks - ranks.mean()) / ranks.std()
        apart = _distances(known, known)
        reach = _REACH * apart.mean() + 1e-12
        inverse = np.linalg.inv(_matern(apart / reach) + _NOISE * np.eye(len(known)))
        alike = _matern(_distances(draws, known) / reach)
        weights = alike @ inverse
        doubt = np.sqrt(np.maximum(1 - (weights * alike).sum(axis=-1), 0))
        best = (weights @ ranks - _CURIOSITY * doubt).argmin(axis=0)
        return np.asarray(draws[best, np.arange(len(best))])


def _distances(points: Floats, known: Floats) -> Floats:
    return np.asarray(np.sqrt(np.square(points[..., None, :] - known).sum(axis=-1)))


def _matern(distances: Floats) -> Floats:
    scaled = np.sqrt(5) * distances
    return np.asarray((1 + scaled + scaled**2 / 3) * np.exp(-scaled))
