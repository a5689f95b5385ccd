"""Symbiotic organisms search."""

import itertools
from dataclasses import dataclass

import numpy as np

from wearwire.optimize.optimizer import Moves, Optimizer, Proposal, first_generation, replace_worse


@dataclass(frozen=True)
class SymbioticOrganisms(Optimizer):
    """Mutualism, commensalism and parasitism in turn; only improvements are kept.

    Cheng and Prayogo, "Symbiotic Organisms Search: a new metaheuristic optimization algorithm",
    2014. There an organism goes through the three phases one after another; here they make one
    batch. The benefit factor multiplies the way to the best, where the paper's multiplies the
    pair's position, which would draw every search to a corner of the cube.

    Parameters
    ----------
    population : the number of organisms; by default it grows with the budget.
    draws : how often each move is drawn, before the losses so far choose one.

    Examples
    --------
    >>> from wearwire.optimize import Integer, Space, minimize
    >>> square = lambda batch: [(settings["n"] - 7) ** 2 for settings in batch]
    >>> minimize(square, Space({"n": Integer(0, 20)}), SymbioticOrganisms(), 15, seed=0).best
    {'n': 7}
    """

    def moves(self, shape: tuple[int, int], budget: int, rng: np.random.Generator) -> Moves:
        size, dimensions = shape
        organisms, losses = yield first_generation(shape, rng)
        count = max(size // 4, 1)
        phases = np.repeat(["mutualism", "mutualism", "commensalism", "parasitism"], count).tolist()
        each = (self.draws, count, dimensions)
        for turn in itertools.count(0, count):
            own = (turn + np.arange(count)) % size
            mate, host, victim = (own + rng.integers(1, size, (3, count))) % size
            best = organisms[losses.argmin()]

            # Mutualism: both of a pair move towards the best, as seen from between them.
            gain = best - (organisms[own] + organisms[mate]) / 2
            benefit = rng.integers(1, 3, (2, self.draws, count, 1))
            pair = organisms[[own, mate]][:, None] + rng.random((2, *each)) * benefit * gain

            # Commensalism: one profits from where another stands, which must not be the best.
            host = np.where(host == losses.argmin(), own, host)
            guest = organisms[own] + rng.uniform(-1, 1, each) * (best - organisms[host])

            # Parasitism: a copy with some axes redrawn tries to displace another.
            axes = rng.integers(1, dimensions + 1, (self.draws, count, 1))
            redrawn = rng.random(each).argsort(axis=-1) < axes
            parasite = np.where(redrawn, rng.random(each), organisms[own])

            tried = yield Proposal(phases, np.concatenate([*pair, guest, parasite], axis=1))
            replace_worse(organisms, losses, np.concatenate([own, mate, own, victim]), *tried)
