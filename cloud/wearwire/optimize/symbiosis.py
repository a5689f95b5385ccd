"""Symbiotic organisms search."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wearwire.optimize.optimizer import Moves, Optimizer, first_generation, replace_worse


@dataclass(frozen=True)
class SymbioticOrganisms(Optimizer):
    """Mutualism, commensalism and parasitism in turn; only improvements are kept.

    Cheng and Prayogo, "Symbiotic Organisms Search: a new metaheuristic optimization algorithm",
    2014. There one organism goes through the three phases before the next; here the whole
    population goes through each phase together, so that a phase is one batch.

    Parameters
    ----------
    population : the size of a batch; by default it grows with the budget.

    Examples
    --------
    >>> from wearwire.optimize import Integer, Space, minimize
    >>> square = lambda batch: [(settings["n"] - 7) ** 2 for settings in batch]
    >>> minimize(square, Space({"n": Integer(0, 20)}), SymbioticOrganisms(), 15, seed=0).best
    {'n': 7}
    """

    def moves(self, size: int, dimensions: int, rng: np.random.Generator) -> Moves:
        organisms = first_generation(size, dimensions, rng)
        losses = yield organisms
        everyone = np.arange(size)

        def partners() -> NDArray[np.intp]:
            return (everyone + rng.integers(1, size, size)) % size

        while True:
            # Mutualism: both of a pair move towards the best, as seen from between them.
            others = partners()
            pairs = np.concatenate([everyone, others])
            between = np.tile((organisms + organisms[others]) / 2, (2, 1))
            benefit = rng.integers(1, 3, (2 * size, 1))
            gain = organisms[losses.argmin()] - benefit * between
            candidates = np.clip(organisms[pairs] + rng.random(gain.shape) * gain, 0, 1)
            replace_worse(organisms, losses, pairs, candidates, (yield candidates))

            # Commensalism: one profits from where another stands.
            gain = organisms[losses.argmin()] - organisms[partners()]
            candidates = np.clip(organisms + rng.uniform(-1, 1, gain.shape) * gain, 0, 1)
            replace_worse(organisms, losses, everyone, candidates, (yield candidates))

            # Parasitism: a copy with some axes redrawn tries to displace another.
            order = rng.random(organisms.shape).argsort(axis=1)
            redrawn = order < rng.integers(1, dimensions + 1, (size, 1))
            candidates = np.where(redrawn, rng.random(organisms.shape), organisms)
            replace_worse(organisms, losses, partners(), candidates, (yield candidates))
