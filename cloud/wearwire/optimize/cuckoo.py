"""Cuckoo search with Levy flights."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from wearwire.optimize.optimizer import Floats, Moves, Optimizer, first_generation, replace_worse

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
    fly off in steps that shrink, and the best quarter breed with each other. Plain is Yang and
    Deb, 2009: every nest lays an egg, and the worst is abandoned with the chance `discovery`.

    Parameters
    ----------
    population : the size of a batch; by default it grows with the budget.
    modified : Walton's form, or else Yang and Deb's.
    step : scales the flights. The papers' values (1, and 0.01 of the distance to the best) suit
        budgets of many thousands; in the unit cube the first lands on the walls and the second
        hardly moves.
    discovery : in the plain form, the chance that a generation abandons its worst nest.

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

    def moves(self, size: int, dimensions: int, rng: np.random.Generator) -> Moves:
        nests = first_generation(size, dimensions, rng)
        losses = yield nests
        yield from (self._walton if self.modified else self._yang_deb)(nests, losses, rng)

    def _walton(self, nests: Floats, losses: Floats, rng: np.random.Generator) -> Moves:
        size = len(nests)
        top = max(size // 4, min(2, size - 1))
        for generation in itertools.count(1):
            order = losses.argsort(kind="stable")
            nests, losses = nests[order], losses[order]
            flights = self.step * _levy(nests.shape, rng)
            own, mate = np.arange(top), rng.integers(top, size=top)
            better, worse = np.minimum(own, mate), np.maximum(own, mate)
            reach = np.where(losses[own] == losses[mate], 0.5, 1 / _GOLDEN_RATIO)
            eggs = nests[worse] + reach[:, None] * (nests[better] - nests[worse])
            # Copies of one nest soon fill the top, and crossing them would give that nest again.
            identical = (nests[own] == nests[mate]).all(axis=1)
            eggs[identical] += flights[:top][identical] / generation
            flown = nests[top:] + flights[top:] / math.sqrt(generation)
            batch = np.clip(np.vstack([eggs, flown]), 0, 1)
            told = yield batch
            nests[top:], losses[top:] = batch[top:], told[top:]
            replace_worse(nests, losses, rng.integers(size, size=top), batch[:top], told[:top])

    def _yang_deb(self, nests: Floats, losses: Floats, rng: np.random.Generator) -> Moves:
        size, dimensions = len(nests), nests.shape[1]
        while True:
            # Without the floor the best nest and its copies would lay where they stand.
            distance = np.maximum(abs(nests - nests[losses.argmin()]), self.step)
            flights = _levy(nests.shape, rng) * rng.standard_normal(nests.shape)
            eggs = np.clip(nests + self.step * distance * flights, 0, 1)
            replace_worse(nests, losses, rng.integers(size, size=size), eggs, (yield eggs))
            if rng.random() < self.discovery:
                worst = losses.argsort(kind="stable")[-1:]
                nests[worst] = rng.random(dimensions)
                losses[worst] = yield nests[worst]


def _levy(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Heavy-tailed steps, by Mantegna's method."""
    return rng.normal(0, _MANTEGNA_SCALE, shape) / abs(rng.standard_normal(shape)) ** (1 / _TAIL)
