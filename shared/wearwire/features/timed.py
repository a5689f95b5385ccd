"""Windows of a duration, in which each channel keeps its own rate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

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

    def clock(self, stretches: Stretches) -> Floats:
        """Each row's time, which stands still while a clock that stepped back catches up."""
        seconds, lengths = stretches.readings.seconds, stretches.readings.lengths
        clock = np.where(np.isnan(seconds), (lengths - 1) * self.period, seconds)
        back = np.flatnonzero((clock[1:] < clock[:-1]) & (lengths[1:] > 1)) + 1
        for stretch, _ in stretches.around(back) if len(back) else ():
            np.maximum.accumulate(clock[stretch], out=clock[stretch])
        return clock

    def ends(self, stretches: Stretches) -> tuple[Indices, Indices]:
        clock, rows = self.clock(stretches), np.flatnonzero(stretches.new)
        starts = stretches.starts[rows]
        wanted = clock[rows] - clock[starts] >= self.seconds - 1.5 * self.period
        wanted |= rows - starts >= self.reach
        if self.stride:
            # The shift keeps a time that was rounded down on its own side of a stride's edge.
            now, before = ((clock[at] + self.period / 10) // self.stride for at in (rows, rows - 1))
            wanted &= (now != before) | (rows == starts)
        return rows[wanted], rows[wanted]

    def cut(self, stretches: Stretches, rows: Indices) -> Floats:
        X, clock = np.empty((len(rows), sum(self.counts)), np.float32), self.clock(stretches)
        for stretch, part in stretches.around(rows):
            cells = stretches.readings.cells[stretch]
            X[part] = self.sample(cells, clock[stretch], rows[part] - stretch.start)
        return X

    def sample(self, cells: Floats, clock: Floats, ends: Indices) -> Floats:
        """The windows that end at these rows of one stretch.

        A channel that came at its usual rate gives its samples as they are. Otherwise each place
        takes the nearest sample in the window. A channel with no sample there gives NaN.
        """
        X = np.full((len(ends), sum(self.counts)), np.nan, np.float32)
        for block, count in zip(self.layout(0), self.counts, strict=True):
            rows = np.flatnonzero(~np.isnan(cells[:, block.source]))
            times, step = clock[rows], 1 / block.rate if block.rate else np.inf
            oldest = clock[ends] - self.seconds * (1 + TOLERANCE) - GAP * step
            low = np.maximum(rows.searchsorted(ends - self.reach + 1), times.searchsorted(oldest))
            high = rows.searchsorted(ends, "right") - 1
            some = np.flatnonzero(low <= high)
            low, high, now = low[some], high[some], clock[ends[some]]
            picked = high[:, None] + np.arange(1 - count, 1)
            if count > 1:
                end = np.where(now - times[high] < 1.5 * step, times[high], now)
                error = end - times[np.maximum(picked[:, 0], low)] - (count - 1) * step
                uneven = np.abs(error) > max(step / 2, TOLERANCE * self.seconds)
                if (uneven := uneven | (picked[:, 0] < low)).any():
                    wanted = end[uneven, None] + np.arange(1 - count, 1) * step
                    nearest = ((times[1:] + times[:-1]) / 2).searchsorted(wanted)
                    picked[uneven] = nearest.clip(low[uneven, None], high[uneven, None])
            X[some, block.columns] = cells[rows, block.source][picked]
        return X
