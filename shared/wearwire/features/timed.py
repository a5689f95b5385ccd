"""Windows of a duration, in which each channel keeps its own rate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wearwire.features.clock import Clock, pairs
from wearwire.features.layout import LAST, SAMPLES, Block
from wearwire.features.readings import GAP, Floats, Indices, Stretches

# A stream may bring this many times the rows that training did, and still fill its windows.
FASTER = 4
# A channel's last samples stand as they are if they span the window to within this share of it.
TOLERANCE = 0.05


@dataclass(frozen=True)
class TimedWindows:
    """A window of `seconds` ends at the first reading of each `stride` on the clock.

    With a `stride` of 0 every reading ends one. `rates` has each input's samples a second, and 0
    for a category. `period` is the usual step between readings, which also stands in for a clock
    where they have none. A window reads at most `reach` rows.
    """

    seconds: float
    stride: float
    rates: tuple[float, ...]
    period: float
    reach: int

    @cached_property
    def counts(self) -> list[int]:
        """How many samples of each input a window holds."""
        return [max(1, round(self.seconds * rate)) for rate in self.rates]

    def layout(self, inputs: int) -> list[Block]:
        blocks, start = [], 0
        for source, (count, rate) in enumerate(zip(self.counts, self.rates, strict=True)):
            columns = slice(start, start := start + count)
            blocks.append(Block(source, SAMPLES if count > 1 else LAST, columns, rate or None))
        return blocks

    def ends(self, stretches: Stretches, clock: Floats) -> tuple[Indices, Indices]:
        """`clock` is the `seconds` of the stretches' `Clock`."""
        rows = np.flatnonzero(stretches.new)
        starts = stretches.starts[rows]
        wanted = clock[rows] - clock[starts] >= self.seconds - 1.5 * self.period
        wanted |= rows - starts >= self.reach
        if self.stride:
            # The shift keeps a time that was rounded down on its own side of a stride's edge.
            now, before = ((clock[at] + self.period / 10) // self.stride for at in (rows, rows - 1))
            wanted &= (now != before) | (rows == starts)
        return rows[wanted], rows[wanted]

    def first_rows(self, clock: Clock, ends: Indices, rate: float | None = None) -> Indices:
        """The first row that each window may read, of a channel at this rate or of any."""
        rate = min(self.rates) if rate is None else rate
        step = 1 / rate if rate else np.inf
        oldest = clock.seconds[ends] - self.seconds * (1 + TOLERANCE) - GAP * step
        return np.maximum(ends - self.reach + 1, clock.reaching(ends, oldest))

    def sample(self, cells: Floats, clock: Clock, ends: Indices) -> Floats:
        """The windows that end at these rows, which are in rising order.

        A channel that came at its usual rate gives its samples as they are. Otherwise each place
        takes the nearest sample in the window. A channel with no sample there gives NaN.
        """
        X = np.full((len(ends), sum(self.counts)), np.nan, np.float32)
        if not len(ends):
            return X
        firsts = {rate: self.first_rows(clock, ends, rate) for rate in set(self.rates)}
        for block, count, rate in zip(self.layout(0), self.counts, self.rates, strict=True):
            start, column = firsts[rate].min(), cells[:, block.source]
            rows = start + np.flatnonzero(~np.isnan(column[start : ends[-1] + 1]))
            low, high = rows.searchsorted(firsts[rate]), rows.searchsorted(ends, "right") - 1
            some = np.flatnonzero(low <= high)
            low, high, now = low[some], high[some], clock.seconds[ends[some]]
            picked = high[:, None] + np.arange(1 - count, 1)
            if count > 1:
                step, oldest, newest = 1 / rate, rows[np.maximum(picked[:, 0], low)], rows[high]
                end = np.where(now - clock.seconds[newest] < 1.5 * step, clock.seconds[newest], now)
                error = end - clock.seconds[oldest] - (count - 1) * step
                uneven = np.abs(error) > max(step / 2, TOLERANCE * self.seconds)
                if (uneven := uneven | (picked[:, 0] < low)).any():
                    wanted = end[uneven, None] + np.arange(1 - count, 1) * step
                    both = clock.starts[rows], clock.seconds[rows]
                    halfway = pairs(*((own[1:] + own[:-1]) / 2 for own in both))
                    nearest = halfway.searchsorted(
                        pairs(clock.starts[newest[uneven, None]], wanted)
                    )
                    picked[uneven] = nearest.clip(low[uneven, None], high[uneven, None])
            X[some, block.columns] = column[rows][picked]
        return X
