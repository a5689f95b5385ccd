"""Drive an optimiser over a space, within a budget."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wearwire.optimize.optimizer import Optimizer
from wearwire.optimize.space import Settings, Space

Objective = Callable[[list[Settings]], Sequence[float]]

# After this many batches with nothing new, the population has collapsed and starts afresh.
_PATIENCE = 5
# A Choice that repeats a value makes a space smaller than it says, so restarts are bounded too.
_RESTARTS = 50


@dataclass(frozen=True)
class SearchResult:
    """The best settings seen. `loss` is infinite if every one failed.

    `history` has an entry for each setting tried, in order: `settings`, `loss` (None without a
    finite one), the optimiser's `phase` that proposed it, `seconds` since the search began, and
    `error` where the objective raised.
    """

    best: Settings
    loss: float
    history: list[dict[str, Any]]


def minimize(
    objective: Objective,
    space: Space,
    optimizer: Optimizer,
    budget: int,
    seed: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> SearchResult:
    """Try exactly `budget` different settings, or all of them if the space holds fewer.

    A repeated setting is answered from memory and costs nothing. One that raises or gives NaN
    counts as tried, and as the worst.

    Parameters
    ----------
    objective : takes a list of settings, and returns a loss for each.
    space : what may be searched.
    optimizer : such as `BacterialForaging()`.
    budget : how many different settings are tried.
    seed : makes the search repeat.
    progress : called with (settings tried, budget) after each batch.

    Examples
    --------
    >>> from wearwire.optimize import BacterialForaging, Integer
    >>> square = lambda batch: [(settings["n"] - 7) ** 2 for settings in batch]
    >>> minimize(square, Space({"n": Integer(0, 99)}), BacterialForaging(), 40, seed=0).best
    {'n': 7}
    """
    if budget < 1:
        raise ValueError(f"budget must be at least 1, not {budget}")
    budget = int(min(budget, space.size))
    seeds = np.random.default_rng(seed)
    began = time.perf_counter()
    known: dict[str, float] = {}
    history: list[dict[str, Any]] = []
    idle = 0
    while len(known) < budget and idle < _PATIENCE * _RESTARTS:
        if not known or (idle and idle % _PATIENCE == 0):
            run = optimizer.start(len(space.axes), budget, int(seeds.integers(2**63)))
        asked = [space.decode(point) for point in run.ask()]
        keys = [repr(settings) for settings in asked]
        new = {key: settings for key, settings in zip(keys, asked, strict=True) if key not in known}
        batch = list(new.values())[: budget - len(known)]
        idle = 0 if batch else idle + 1
        if batch:
            for key, trial in zip(new, _evaluate(objective, batch), strict=False):
                trial["phase"] = run.phases[keys.index(key)]
                known[key] = math.inf if trial["loss"] is None else trial["loss"]
                history.append({**trial, "seconds": time.perf_counter() - began})
            if progress:
                progress(len(known), budget)
        if len(known) < budget:
            run.tell([known[key] for key in keys])
    losses = list(known.values())
    return SearchResult(history[int(np.argmin(losses))]["settings"], min(losses), history)


def _evaluate(objective: Objective, batch: list[Settings]) -> list[dict[str, Any]]:
    try:
        losses = objective(batch)
    except Exception as error:
        if len(batch) == 1:
            return [{"settings": batch[0], "loss": None, "error": repr(error)}]
        # One bad setting must not take the rest of its batch with it.
        return [trial for settings in batch for trial in _evaluate(objective, [settings])]
    return [
        {"settings": settings, "loss": float(loss) if math.isfinite(loss) else None}
        for settings, loss in zip(batch, losses, strict=True)
    ]
