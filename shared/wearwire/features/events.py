"""Windows centred on events, with the intervals around each and how it differs from the usual."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from wearwire.features.clock import Clock
from wearwire.features.layout import DIFFERENCE, Block, single_cells
from wearwire.features.readings import Indices
from wearwire.features.timed import FASTER, TimedWindows

# What is usual for a subject is the median over this many earlier events.
USUAL_EVENTS = 32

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
        return self.kept_rows + self.memory

    @property
    def kept_rows(self) -> int:
        """The most rows that a stream keeps beside its past events, if its clock is steady."""
        return self.windows.reach + self.lookahead

    def layout(self, inputs: int) -> list[Block]:
        """The marks are the source that comes after the inputs."""
        blocks, start = self.windows.layout(inputs), sum(self.windows.counts)
        for signal in self.signals:
            columns = slice(start, start := start + self.windows.counts[signal.source])
            blocks.append(signal._replace(kind=DIFFERENCE, columns=columns))
        described = [(signal.source, kind) for signal in self.signals for kind in SHAPES]
        return blocks + single_cells(start, described + [(inputs, kind) for kind in INTERVALS])

    @cached_property
    def signals(self) -> list[Block]:
        """The parts of a window that are compared with the usual."""
        return [block for block in self.windows.layout(0) if block.is_signal]

    @cached_property
    def signal_parts(self) -> list[slice]:
        """Where each of `signals` lies when they are laid end to end."""
        counts = (self.windows.counts[signal.source] for signal in self.signals)
        return [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))]

    def limits(self, clock: Clock, rows: Indices) -> tuple[Indices, Indices]:
        """The row that ends each event's window, and the row that ends its wait for the next.

        One that is still to come lies past the end of the event's stretch.
        """
        period, times, latest = self.windows.period, clock.seconds[rows], rows + self.lookahead
        after = (round(self.windows.seconds / period) - 1) // 2 * period
        end = clock.reaching(rows, times + after - period / 2).clip(rows, latest)
        waited = clock.reaching(rows, times + self.wait).clip(rows + 1, latest)
        return end, np.minimum(waited, np.append(rows[1:], len(clock.seconds)))
