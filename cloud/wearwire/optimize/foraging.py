"""Bacterial foraging optimisation."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from wearwire.optimize.optimizer import Moves, Optimizer, Proposal, first_generation
from wearwire.optimize.surrogate import Floats

# Passino's depth and widths of the attractant and the repellent.
_DEPTH, _ATTRACTION_WIDTH, _REPULSION_WIDTH = 0.1, 0.2, 10.0
_GROWTH, _SHRINKAGE = 1.3, 0.75
# An adaptive move's length is drawn from this range of multiples of the cell's step.
_SHORTEST, _LONGEST = 0.1, 1.5


@dataclass(frozen=True)
class BacterialForaging(Optimizer):
    """Cells tumble and swim, the healthier half divides, and now and then some are dispersed.

    Passino, "Biomimicry of bacterial foraging for distributed optimization and control", 2002.
    Unlike there, all cells move at once, each tumbling or swimming as its last move decided, so
    that every batch is full; and dispersal takes a fixed share of them, sparing the best.

    Parameters
    ----------
    population : the size of a batch; by default it grows with the budget.
    draws : how often each tumble is drawn, before the losses so far choose one.
    step : the first length of a move, in the unit cube.
    swims : how often a cell may go on in a direction that helped.
    lifetime : moves between reproductions.
    generations : reproductions between dispersals. By default a dispersal comes half way
        through the budget, and at least every eighth generation.
    dispersal : the share of the cells that is dispersed.
    swarming : add the cells' attraction and repulsion to the cost, scaled to the spread of the
        first losses; unscaled, it would drown differences in an error rate.
    adaptive : a move that helps lengthens the cell's step; one that does not is taken back, and
        shortens it. Off, the step is fixed and every move is kept, as in the paper.

    Examples
    --------
    >>> from wearwire.optimize import Integer, Space, minimize
    >>> square = lambda batch: [(settings["n"] - 7) ** 2 for settings in batch]
    >>> minimize(square, Space({"n": Integer(0, 20)}), BacterialForaging(), 15, seed=0).best
    {'n': 7}
    """

    step: float = 0.25
    swims: int = 4
    lifetime: int = 1
    generations: int | None = None
    dispersal: float = 0.25
    swarming: bool = False
    adaptive: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        generations = 1 if self.generations is None else self.generations
        if min(self.step, self.lifetime, generations) <= 0 or not 0 <= self.dispersal <= 1:
            raise ValueError(
                "step, lifetime and generations must be above 0, and dispersal from 0 to 1"
            )

    def moves(self, shape: tuple[int, int], budget: int, rng: np.random.Generator) -> Moves:
        size, dimensions = shape
        cells, losses = yield first_generation(shape, rng)
        finite = losses[np.isfinite(losses)]
        pull = float(finite.std()) if self.swarming and len(finite) else 0.0
        generations = self.generations or min(max(budget // (2 * size * self.lifetime), 1), 8)
        steps, headings = np.full(size, self.step), np.zeros(shape)
        swims_left, dispersed = np.zeros(size, dtype=int), np.zeros(size, dtype=bool)
        for generation in itertools.count(1):
            health = np.zeros(size)
            for _ in range(self.lifetime):
                tumbling = swims_left == 0
                turns = rng.uniform(-1, 1, (self.draws, *shape))
                turns[:, ~tumbling] = headings[~tumbling]
                lengths = np.linalg.norm(turns, axis=-1, keepdims=True)
                if self.adaptive:
                    lengths /= rng.uniform(_SHORTEST, _LONGEST, lengths.shape)
                draws = cells + steps[:, None] * turns / lengths
                draws[:, dispersed] = rng.random((self.draws, dispersed.sum(), dimensions))
                phases = np.where(dispersed, "dispersal", np.where(tumbling, "tumble", "swim"))
                moved, moved_losses = yield Proposal(phases.tolist(), draws)

                cost = losses + pull * _signal(cells, cells)
                moved_cost = moved_losses + pull * _signal(moved, cells)
                headings = moved - cells
                helped = (moved_cost < cost) & headings.any(axis=1) & ~dispersed
                swims_left = helped * np.where(tumbling, self.swims, swims_left - 1)
                kept = helped | dispersed | (not self.adaptive)
                cells[kept], losses[kept] = moved[kept], moved_losses[kept]
                health += np.where(kept, moved_cost, cost)
                if self.adaptive:
                    steps = np.minimum(steps * np.where(helped, _GROWTH, _SHRINKAGE), 0.5)
                steps[dispersed], dispersed[:] = self.step, False

            # A cell that failed once has no finite health; its present loss then breaks the tie.
            healthier = np.lexsort((losses, health))[: (size + 1) // 2]
            parents = np.resize(healthier, size)
            cells, losses, steps = cells[parents], losses[parents], steps[parents]
            # A parent swims on, and its child tumbles.
            headings, swims_left = headings[parents], swims_left[parents]
            swims_left[len(healthier) :] = 0

            if generation % generations == 0:
                others = rng.permutation(np.delete(np.arange(size), losses.argmin()))
                dispersed[others[: math.ceil(self.dispersal * size)]] = True


def _signal(points: Floats, cells: Floats) -> Floats:
    """What each cell, standing at its row of `points`, feels from the other cells on average."""
    squares = ((points[:, None] - cells) ** 2).sum(axis=2)
    felt = np.exp(-_REPULSION_WIDTH * squares) - np.exp(-_ATTRACTION_WIDTH * squares)
    np.fill_diagonal(felt, 0)
    return np.asarray(_DEPTH * felt.sum(axis=1) / (len(cells) - 1))
