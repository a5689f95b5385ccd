"""Times for one subject's readings that state none.

A backlog arrives all at once, so by its arrival a long event would take no time. Here each reading
takes at least the seconds that have been usual between two.
"""

import math
from typing import NamedTuple

import numpy as np

from wearwire.features.inputs import Floats

# The usual step is a mean over about this many arrivals.
MEMORY = 100


class ArrivalClock(NamedTuple):
    """The last reading's arrival and its time, the usual step, and the weight of evidence for it.

    >>> clock = ArrivalClock(arrived=0, seconds=0, step=2)
    >>> clock.follow(np.array([2.0, 4.0, 10.0, 10.0, 10.0]))[0].round().tolist()
    [2.0, 4.0, 6.0, 8.0, 10.0]
    """

    arrived: float
    seconds: float
    step: float
    weight: float = 1.0

    @property
    def learning(self) -> bool:
        return self.weight < MEMORY

    def follow(self, arrivals: Floats) -> tuple[Floats, "ArrivalClock"]:
        """The times of readings that arrived then, and the clock to go on from."""
        arrived, seconds, step, weight = self
        firsts = np.flatnonzero(np.diff(arrivals, prepend=np.nan)).tolist()
        times = np.empty(len(arrivals))
        for first, stop in zip(firsts, [*firsts[1:], len(arrivals)], strict=True):
            count, waited = stop - first, float(arrivals[first]) - arrived
            before = step
            if waited > 0:
                # A geometric mean, in which an outage counts as one arrival and a rush as none.
                weight = min(weight + (own := min(waited, 1.0) ** 2), MEMORY)
                step *= math.pow(waited / count / step, own / weight)
            # A backlog would pass for a faster signal, were it timed by the step that it teaches.
            each = max(step, before)
            arrived, seconds = arrived + waited, seconds + max(waited, count * each)
            times[first:stop] = seconds - each * np.arange(count)[::-1]
        return times, ArrivalClock(arrived, seconds, step, weight)
