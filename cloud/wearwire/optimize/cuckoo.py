"""Cuckoo search with Levy flights."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from wearwire.optimize.optimizer import Moves, Optimizer, Proposal, first_generation, replace_worse
from wearwire.optimize.surrogate import Floats

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2
_TAIL = 1.5
_MANTEGNA_SCALE = math.pow(
    math.gamma(1 + _TAIL)
    * math.sin(math.pi * _TAIL / 2)
    / (math.gamma((1 + _TAIL) / 2) * _TAIL * math.pow(2, (_TAIL - 1) / 2)),
    1 / _TAIL,
)


@dataclass(frozen=True)
class CuckooSearch(Optimizer):
    """Eggs laid by Levy flights displace worse nests.

    Modified, the default, follows Walton, Hassan, Morgan and Brown, 2011: the worst three quarters
    are abandoned, and the best quarter breed with each other. Plain is Yang and Deb, 2009: eggs
    displace random nests, and now and then the worst nest is rebuilt anywhere. Unlike in either
    paper, all flights leave from the best quarter, and they shorten in both forms.

    Parameters
    ----------
    population : the size of a batch; by default it grows with the budget.
    draws : how often each flight is drawn, before the losses so far choose one.
    modified : Walton's form, or else Yang and Deb's.
    step : scales the flights. The papers' values (1, and 0.01 of the distance to the best) suit
        budgets of many thousands; in the unit cube the first lands on the walls and the second
        hardly moves.
    discovery : in the plain form, the share of the generations that abandon their worst nest.

    Examples
    --------
    >>> from wearwire.optimize import Integer, Space, minimize
    >>> square = lambda batch: [(settings["n"] - 7) ** 2 for settings in batch]
    >>> minimize(square, Space({"n": Integer(0, 20)}), CuckooSearch(), 15, seed=0).best
    {'n': 7}
    """

    modified: bool = True
    step: float = 0.2
    discovery: float = 0.25

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.step <= 0 or not 0 <= self.discovery <= 1:
            raise ValueError("step must be above 0, and discovery from 0 to 1")

    def moves(self, shape: tuple[int, int], budget: int, rng: np.random.Generator) -> Moves:
        nests, losses = yield first_generation(shape, rng)
        yield from (self._walton if self.modified else self._yang_deb)(nests, losses, rng)

    def _walton(self, nests: Floats, losses: Floats, rng: np.random.Generator) -> Moves:
        size, top = len(nests), max(len(nests) // 4, 1)
        for generation in itertools.count(1):
            order = losses.argsort(kind="stable")
            nests, losses = nests[order], losses[order]
            flights = self.step * _levy((self.draws, *nests.shape), rng)
            # Mates take turns, so that even two top nests both cross and fly.
            own = np.arange(top)
            mate = (own + generation) % max(top, 2)
            better, worse = np.minimum(own, mate), np.maximum(own, mate)
            reach = np.where(losses[own] == losses[mate], 0.5, 1 / _GOLDEN_RATIO)
            eggs = nests[worse] + reach[:, None] * (nests[better] - nests[worse])
            # Crossing a nest with itself, or with its copy, would give that nest again.
            alone = (nests[own] == nests[mate]).all(axis=1)
            eggs = eggs + alone[:, None] * flights[:, :top] / generation
            rebuilt = nests[np.arange(size - top) % top] + flights[:, top:] / math.sqrt(generation)
            phases = np.where(alone, "flight", "crossover").tolist() + ["abandonment"] * (
                size - top
            )
            batch, told = yield Proposal(phases, np.concatenate([eggs, rebuilt], axis=1))
            nests[top:], losses[top:] = batch[top:], told[top:]
            replace_worse(nests, losses, rng.integers(size, size=top), batch[:top], told[:top])

    def _yang_deb(self, nests: Floats, losses: Floats, rng: np.random.Generator) -> Moves:
        size, top, shape = len(nests), max(len(nests) // 4, 1), (self.draws, *nests.shape)
        discoveries = 0
        for generation in itertools.count(1):
            order = losses.argsort(kind="stable")
            flights = self.step * _levy(shape, rng) * rng.standard_normal(shape)
            eggs = nests[order[np.arange(size) % top]] + flights / math.sqrt(generation)
            # Discoveries are evenly spaced, so that a short search meets one too.
            found = int(discoveries < generation * self.discovery)
            laid, discoveries = size - found, discoveries + found
            eggs[:, laid:] = rng.random(eggs[:, laid:].shape)
            batch, told = yield Proposal(["flight"] * laid + ["abandonment"] * found, eggs)
            nests[order[laid:]], losses[order[laid:]] = batch[laid:], told[laid:]
            replace_worse(nests, losses, rng.integers(size, size=laid), batch[:laid], told[:laid])


def _levy(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Heavy-tailed steps, by Mantegna's method."""
    return rng.normal(0, _MANTEGNA_SCALE, shape) / abs(rng.standard_normal(shape)) ** (1 / _TAIL)
