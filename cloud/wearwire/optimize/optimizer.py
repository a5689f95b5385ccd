"""What every optimiser shares, and random search, against which the others are judged."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wearwire.optimize.surrogate import Floats, Surrogate


class Proposal(NamedTuple):
    """A batch of moves. `phases` names each, and `draws` is (draws, moves, dimensions)."""

    phases: Sequence[str]
    draws: Floats


# Yields proposals, and is sent the points that were chosen from each, with their losses.
Moves = Generator[Proposal, tuple[Floats, Floats], None]


class Run:
    """One search in progress: `ask` for points in the unit cube, then `tell` their losses.

    `phases` names the part of the algorithm that proposed each of those points.
    """

    def __init__(self, moves: Moves, dimensions: int) -> None:
        self._moves, self._surrogate = moves, Surrogate(dimensions)
        self._choose(next(moves))

    def ask(self) -> Floats:
        return self._points.copy()

    def tell(self, losses: ArrayLike) -> None:
        """Lower is better. A loss that is not finite counts as the worst."""
        told = np.asarray(losses, dtype=float)
        if told.shape != (len(self._points),):
            raise ValueError(f"{len(self._points)} points were asked for, but got {told.shape}")
        told = np.where(np.isfinite(told), told, np.inf)
        self._surrogate.learn(self._points, told)
        self._choose(self._moves.send((self._points, told)))

    def _choose(self, proposal: Proposal) -> None:
        self.phases = proposal.phases
        self._points = self._surrogate.choose(np.clip(proposal.draws, 0, 1))


@dataclass(frozen=True)
class Optimizer(ABC):
    """Settings only, so one optimiser can start any number of runs.

    `population` is the size of a batch. Left out, it grows with the budget, so that a small
    budget still sees many generations. Each random move is drawn `draws` times, and the draw that
    the losses so far favour is tried; with 1 the moves are blind, as in the papers.
    """

    population: int | None = None
    draws: int = field(default=16, kw_only=True)

    def __post_init__(self) -> None:
        if self.population is not None and self.population < 2:
            raise ValueError(f"population must be at least 2, not {self.population}")
        if self.draws < 1:
            raise ValueError(f"draws must be at least 1, not {self.draws}")

    def start(self, dimensions: int, budget: int, seed: int | None = None) -> Run:
        size = self.population or min(max(round(0.65 * math.sqrt(budget)), 4), 50)
        return Run(self.moves((size, dimensions), budget, np.random.default_rng(seed)), dimensions)

    @abstractmethod
    def moves(self, shape: tuple[int, int], budget: int, rng: np.random.Generator) -> Moves:
        """Proposes batches without end, for a population of this (size, dimensions)."""


@dataclass(frozen=True)
class RandomSearch(Optimizer):
    """Independent uniform draws (Bergstra and Bengio 2012).

    Parameters
    ----------
    population : the size of a batch; by default it grows with the budget.
    draws : has no effect here, since each point is drawn once.

    Examples
    --------
    >>> from wearwire.optimize import Integer, Space, minimize
    >>> square = lambda batch: [(settings["n"] - 7) ** 2 for settings in batch]
    >>> minimize(square, Space({"n": Integer(0, 20)}), RandomSearch(), 15, seed=0).best
    {'n': 7}
    """

    def moves(self, shape: tuple[int, int], budget: int, rng: np.random.Generator) -> Moves:
        while True:
            yield Proposal(["random"] * shape[0], rng.random((1, *shape)))


def first_generation(shape: tuple[int, int], rng: np.random.Generator) -> Proposal:
    """The middle of every range, which is its author's best guess, and then a Latin hypercube."""
    size, dimensions = shape
    strata = rng.permuted(np.tile(np.arange(size - 1), (dimensions, 1)), axis=1).T
    spread = (strata + rng.random(strata.shape)) / (size - 1)
    return Proposal(["start"] * size, np.vstack([np.full(dimensions, 0.5), spread])[None])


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
