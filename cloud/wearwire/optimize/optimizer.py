"""What every optimiser shares, and random search, against which the others are judged."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Moves = Generator[Floats, Floats, None]


class Run:
    """One search in progress: `ask` for points in the unit cube, then `tell` their losses."""

    def __init__(self, moves: Moves) -> None:
        self._moves = moves
        self._points = next(moves)

    def ask(self) -> Floats:
        return self._points.copy()

    def tell(self, losses: ArrayLike) -> None:
        """Lower is better. A loss that is not finite counts as the worst."""
        told = np.asarray(losses, dtype=float)
        if told.shape != (len(self._points),):
            raise ValueError(f"{len(self._points)} points were asked for, but got {told.shape}")
        self._points = self._moves.send(np.where(np.isfinite(told), told, np.inf))


@dataclass(frozen=True)
class Optimizer(ABC):
    """Settings only, so one optimiser can start any number of runs.

    `population` is the size of a batch. Left out, it grows with the budget, so that a small
    budget still sees several generations.
    """

    population: int | None = None

    def __post_init__(self) -> None:
        if self.population is not None and self.population < 2:
            raise ValueError(f"population must be at least 2, not {self.population}")

    def start(self, dimensions: int, budget: int, seed: int | None = None) -> Run:
        size = self.population or min(max(round(3 * math.log(budget)) - 2, 4), 50)
        return Run(self.moves(size, dimensions, np.random.default_rng(seed)))

    @abstractmethod
    def moves(self, size: int, dimensions: int, rng: np.random.Generator) -> Moves:
        """Yields batches of points without end, and is sent each batch's losses."""


@dataclass(frozen=True)
class RandomSearch(Optimizer):
    """Independent uniform draws (Bergstra and Bengio 2012).

    Parameters
    ----------
    population : the size of a batch; by default it grows with the budget.

    Examples
    --------
    >>> from wearwire.optimize import Integer, Space, minimize
    >>> square = lambda batch: [(settings["n"] - 7) ** 2 for settings in batch]
    >>> minimize(square, Space({"n": Integer(0, 20)}), RandomSearch(), 15, seed=0).best
    {'n': 7}
    """

    def moves(self, size: int, dimensions: int, rng: np.random.Generator) -> Moves:
        while True:
            yield rng.random((size, dimensions))


def first_generation(size: int, dimensions: int, rng: np.random.Generator) -> Floats:
    """The middle of every range, which is its author's best guess, and then a Latin hypercube."""
    strata = rng.permuted(np.tile(np.arange(size - 1), (dimensions, 1)), axis=1).T
    spread = (strata + rng.random(strata.shape)) / (size - 1)
    return np.vstack([np.full(dimensions, 0.5), spread])


def replace_worse(
    points: Floats,
    losses: Floats,
    places: NDArray[np.intp],
    candidates: Floats,
    candidate_losses: Floats,
) -> None:
    """Each candidate takes its place in the population if it is better than what stands there."""
    for place, candidate, loss in zip(places, candidates, candidate_losses, strict=True):
        if loss < losses[place]:
            points[place], losses[place] = candidate, loss
