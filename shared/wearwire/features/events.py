"""Windows centred on events, with the intervals around each and how it differs from the usual."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wearwire.features.layout import DIFFERENCE, Block, single_cells
from wearwire.features.readings import Floats, Indices, Mask, Stretches
from wearwire.features.timed import FASTER, TimedWindows

# What is usual for a subject is the median over this many earlier events.
USUAL_EVENTS = 32
BLOCK_CELLS = 1 << 20

SHAPES = ("likeness to the usual shape", "size against the usual shape")
INTERVAL, AGAINST_USUAL = "interval before", "interval before against the usual"
INTERVALS = (
    INTERVAL,
    "interval after",
    "usual interval",
    AGAINST_USUAL,
    "interval after against the usual",
    "earlier interval against the usual",
    "interval after against the one before",
)


@dataclass(frozen=True)
class Events:
    """An event is scored once its window has passed and the next event has come, or `wait`
    seconds have. Earlier events count if they are within `memory` rows of it.
    """

    windows: TimedWindows
    wait: float
    memory: int

    @cached_property
    def lookahead(self) -> int:
        """The most rows after an event that its example waits for."""
        return max(self.windows.reach, round(FASTER * self.wait / self.windows.period))

    @property
    def reach(self) -> int:
        return self.windows.reach + self.memory + self.lookahead

    def layout(self, inputs: int) -> list[Block]:
        """The marks are the source that comes after the inputs."""
        blocks, start = self.windows.layout(inputs), sum(self.windows.counts)
        for signal in self._signals:
            columns = slice(start, start := start + self.windows.counts[signal.source])
            blocks.append(signal._replace(kind=DIFFERENCE, columns=columns))
        described = [(signal.source, kind) for signal in self._signals for kind in SHAPES]
        return blocks + single_cells(start, described + [(inputs, kind) for kind in INTERVALS])

    def ends(self, stretches: Stretches) -> tuple[Indices, Indices]:
        """The events that the new rows complete, and the row that completes each."""
        rows = np.flatnonzero(stretches.readings.marks)
        ready, clock = np.empty_like(rows), self.windows.clock(stretches)
        for stretch, part in stretches.around(rows):
            own = np.maximum(*self._limits(clock[stretch], rows[part] - stretch.start))
            ready[part] = np.where(own + stretch.start < stretch.stop, own + stretch.start, -1)
        wanted = (ready >= 0) & stretches.new[ready]
        return rows[wanted], ready[wanted]

    def cut(self, stretches: Stretches, rows: Indices) -> Floats:
        X = np.empty((len(rows), self.layout(0)[-1].columns.stop), np.float32)
        clock, readings = self.windows.clock(stretches), stretches.readings
        for stretch, part in stretches.around(rows):
            own = readings.cells[stretch], clock[stretch], readings.marks[stretch]
            with np.errstate(all="ignore"):
                X[part] = self._examples(*own, rows[part] - stretch.start)
        X[np.isinf(X)] = np.nan
        return X

    @cached_property
    def _signals(self) -> list[Block]:
        return [block for block in self.windows.layout(0) if block.is_signal]

    def _limits(self, clock: Floats, events: Indices) -> tuple[Indices, Indices]:
        """The row that ends each event's window, and the row that ends its wait for the next."""
        period, times = self.windows.period, clock[events]
        after = (round(self.windows.seconds / period) - 1) // 2 * period
        end = clock.searchsorted(times + after - period / 2).clip(events, events + self.lookahead)
        waited = np.minimum(clock.searchsorted(times + self.wait), events + self.lookahead)
        return end, np.minimum(waited, np.append(events[1:], len(clock)))

    def _examples(self, cells: Floats, clock: Floats, marks: Mask, rows: Indices) -> Floats:
        events = np.flatnonzero(marks)
        ends, waited = self._limits(clock, events)
        first = max(int(events.searchsorted(rows[0])) - USUAL_EVENTS, 0)
        needed = slice(first, int(events.searchsorted(rows[-1])) + 1)
        events, ends, waited = events[needed], ends[needed], waited[needed]
        own = events.searchsorted(rows)
        remembered = own - events.searchsorted(rows - self.memory)
        windows = self.windows.sample(cells, clock, ends)

        differences, shapes = [], []
        for block in self._signals:
            signal = windows[:, block.columns] - _median(windows[:, block.columns])[:, None]
            usual, signal = _median_before(signal, own, remembered), signal[own]
            differences.append(signal - usual)
            both, power, usual_power = (
                np.multiply(a, b, dtype=np.float64).sum(axis=1)
                for a, b in ((signal, usual), (signal, signal), (usual, usual))
            )
            shapes += [both / np.sqrt(power * usual_power), np.log(power / usual_power) / 2]

        after = np.where(marks[waited], clock[waited] - clock[events], self.wait)
        after = np.minimum(after, self.wait)
        before, earlier = (
            np.where(remembered >= k, after[own - np.minimum(k, own)], np.nan) for k in (1, 2)
        )
        usual, after = _median_before(after[:, None], own, remembered)[:, 0], after[own]
        ratios = before / usual, after / usual, earlier / usual, after / before
        return np.column_stack([windows[own], *differences, *shapes, before, after, usual, *ratios])


def _median_before(values: Floats, rows: Indices, counts: Indices) -> Floats:
    """For each of `rows`, the median of the `counts` rows before it, or of `USUAL_EVENTS`."""
    padded = np.full((values.shape[1], USUAL_EVENTS + len(values)), np.nan, values.dtype)
    padded[:, USUAL_EVENTS:] = values.T
    earlier = sliding_window_view(padded, USUAL_EVENTS, axis=1).transpose(1, 0, 2)
    medians = np.empty((len(rows), values.shape[1]), values.dtype)
    size = max(1, BLOCK_CELLS // earlier[0].size)
    for start in range(0, len(rows), size):
        part = slice(start, start + size)
        block = np.ascontiguousarray(earlier[rows[part]])
        forgotten = np.arange(USUAL_EVENTS, 0, -1) > counts[part, None]
        if forgotten.any():
            np.copyto(block, np.nan, where=forgotten[:, None])
        medians[part] = _median(block)
    return medians


def _median(values: Floats) -> Floats:
    """The lower median along the last axis, skipping NaN, and many times faster than numpy's."""
    ordered = np.sort(values, axis=-1)
    medians = ordered[..., (values.shape[-1] - 1) // 2].copy()
    if (gaps := np.isnan(ordered[..., -1])).any():
        ordered = ordered[gaps]
        middle = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0) // 2
        medians[gaps] = ordered[np.arange(len(ordered)), middle]
    return medians
