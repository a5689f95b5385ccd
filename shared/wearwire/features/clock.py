"""Each reading's time, searched within its own stretch for many stretches at once."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wearwire.features.readings import Floats, Indices, Stretches


class Clock:
    """`seconds` stands still while a clock that stepped back catches up.

    Readings that have no time are a `period` apart.
    """

    def __init__(self, stretches: Stretches, period: float) -> None:
        seconds, lengths = stretches.readings.seconds, stretches.readings.lengths
        unknown = np.isnan(seconds)
        seconds = np.where(unknown, (lengths - 1) * period, seconds) if unknown.any() else seconds
        self.seconds, self.starts = seconds, stretches.starts
        if ((seconds[1:] < seconds[:-1]) & (lengths[1:] > 1)).any():
            self.seconds = np.maximum.accumulate(pairs(self.starts, seconds)).imag

    def reaching(self, rows: Indices, times: Floats) -> Indices:
        """In each row's stretch, the first row at or after its time, or else the stretch's stop."""
        return self._pairs.searchsorted(pairs(self.starts[rows], times))

    @cached_property
    def _pairs(self) -> NDArray[np.complex128]:
        return pairs(self.starts, self.seconds)


def pairs(first: Floats | Indices, second: Floats | Indices) -> NDArray[np.complex128]:
    """Complex numbers, which numpy orders by their real part and then by their imaginary one."""
    joined = np.empty(second.shape, np.complex128)
    joined.real, joined.imag = first, second
    return joined
