"""A table and a plan, turned into each device's batches at the moments when they are due."""

import heapq
import json
import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearwire.device.batcher import Batcher
from wearwire.replay.assignment import Assignment, device_names, rows_by_owner
from wearwire.replay.late_labels import without_labels
from wearwire.replay.pace import RecordedPace, SteadyPace
from wearwire.replay.plan import Plan
from wearwire.replay.source import ChunkSource
from wearwire.replay.tally import CsvMeter
from wearwire.wire.batch import Batch
from wearwire.wire.frame import most_rows
from wearwire.wire.schema import Role

# With no pace, the most frames that one step makes and commits before the network is served.
STEP_FRAMES = 64
SHORTEST_PAUSE = 0.004
# Called with a device and some of its rows that are left out.
Skipped = Callable[[int, Batch], None]


class SourceChunk(NamedTuple):
    rows: Batch
    owners: NDArray[np.intp]
    due: NDArray[np.float64]


class ReplaySchedule:
    """The caller keeps the clock: `step(now)` hands over what is due.

    Batches are cut by when their rows are due, never by the clock, and flat out that time is
    counted in rows. So a run on a restored spool makes the same frames under the same numbers,
    and the store recognises them as duplicates.
    """

    def __init__(self, source: ChunkSource, plan: Plan, notes: Mapping[str, str]) -> None:
        self.names = device_names(source.subjects, plan.devices)
        self.meter = CsvMeter()
        self.finished = False
        self._source, self._plan = source, plan
        if notes:
            source.check(notes, self.names)
        count, schema = len(self.names), source.schema
        rows = min(plan.rows_a_batch(schema), most_rows(schema))

        rate = plan.rate
        if plan.speed is not None and not source.subjects and schema.named(Role.TIME) is None:
            rate = plan.speed * count
        self._flat_out = rate is None and plan.speed is None
        self._pace: SteadyPace | RecordedPace = SteadyPace(rate or 1)
        if rate is None and plan.speed is not None:
            self._pace = RecordedPace(schema, plan.speed)

        # A block is a whole batch, unless that would leave a device idle or silent for long.
        block = min(rows, (source.rows or math.inf) / count)
        block = min(block, math.inf if rate is None else rate * plan.batch_age / count)
        self._block = int(notes.get("block", max(block, 1)))
        self._identity = {
            "replay": json.dumps(source.identity(self.names)),
            "block": str(self._block),
        }

        age = 8 * count * rows + 65_536 if self._flat_out else plan.batch_age
        self._batchers = [Batcher(rows, age) for _ in self.names]
        self._deadlines: list[tuple[float, int]] = []
        self._step_rows = max(min(STEP_FRAMES * rows, 16_384), rows, 16 * len(source.subjects))
        self._chunk: SourceChunk | None = None
        self._next = 0
        self._origin = math.nan
        self._behind = False

    def start(self, spooled: Sequence[int], on_skipped: Skipped | None = None) -> None:
        """Leave out the rows of each device that the spool has already taken."""
        self._chunks = self._assign(np.array(spooled), on_skipped)

    @property
    def notes(self) -> dict[str, str]:
        """What a later run needs in order to resume."""
        return {**self._identity, "position": json.dumps(self._source.position)}

    def pause(self, now: float) -> float:
        """How long to sleep before the next step. Short waits are merged, to spare commits."""
        if self._chunk is None or self._behind:
            return 0
        closes = self._deadlines[0][0] if self._deadlines else math.inf
        due = min(self._chunk.due[self._next], closes)
        return float(max(due - (now - self._origin), SHORTEST_PAUSE))

    def step(self, now: float) -> list[tuple[int, Batch]]:
        """The batches that have closed by `now`, up to a step's worth, with their devices."""
        if self._chunk is None:
            return self._read_on()
        rows, owners, due = self._chunk
        if math.isnan(self._origin):
            self._origin = now - due[self._next]
        now = math.inf if self._flat_out else now - self._origin
        stop = min(int(np.searchsorted(due, now, "right")), self._next + self._step_rows)
        taken, self._next = slice(self._next, stop), stop
        self._behind = stop - taken.start == self._step_rows
        if stop == len(rows):
            self._chunk = None
        # A batch stays open for the next row if that is due in time, however late the fleet runs.
        now = min(now, math.nextafter(due[min(stop, len(rows) - 1)], -math.inf))

        closed = []
        for owner, positions in rows_by_owner(owners[taken]):
            positions += taken.start
            together = positions[-1] - positions[0] + 1 == len(positions)
            own = slice(positions[0], positions[-1] + 1) if together else positions
            closed += [(owner, batch) for batch in self._add(owner, rows.take(own), due[own])]
        while self._deadlines and self._deadlines[0][0] <= now:
            _, owner = heapq.heappop(self._deadlines)
            if self._batchers[owner].deadline <= now:
                closed += [(owner, batch) for batch in self._batchers[owner].flush()]
        return closed

    def _add(self, owner: int, rows: Batch, due: NDArray[np.float64]) -> Iterator[Batch]:
        """The batches that these rows close. A row that is due after its deadline closes one."""
        batcher, times, start = self._batchers[owner], due.tolist(), 0
        before = batcher.deadline
        while start < len(times):
            if times[start] > batcher.deadline:
                yield from batcher.flush()
            deadline = min(batcher.deadline, times[start] + batcher.age)
            stop = min(bisect_right(times, deadline, start), start + batcher.rows - len(batcher))
            part = rows if stop - start == len(times) else rows.take(slice(start, stop))
            yield from batcher.add(part, times[start])
            start = stop
        if before != batcher.deadline < math.inf:
            heapq.heappush(self._deadlines, (batcher.deadline, owner))

    def _read_on(self) -> list[tuple[int, Batch]]:
        """Take the next chunk. At the table's end, close every batch."""
        if (chunk := next(self._chunks, None)) is None:
            self.finished = True
            return [(n, b) for n, batcher in enumerate(self._batchers) for b in batcher.flush()]
        self._chunk, self._next, self._behind = chunk if len(chunk.rows) else None, 0, True
        return []

    def _assign(self, skip: NDArray[np.intp], on_skipped: Skipped | None) -> Iterator[SourceChunk]:
        assignment = Assignment(self._source.schema, self.names, self._block)
        label = self._source.schema.named(Role.LABEL)
        rng = np.random.default_rng(self._plan.seed)
        for rows in self._source.chunks():
            if not len(rows):
                continue
            owners = assignment.owners(rows)
            if label is not None and self._plan.unlabelled:
                rows = without_labels(rows, label, rng.random(len(rows)) < self._plan.unlabelled)
            self.meter.measure(rows)
            due = self._pace.due(rows, owners)
            if skip.any():
                keep = np.ones(len(rows), bool)
                for owner, positions in rows_by_owner(owners):
                    keep[positions[: skip[owner]]] = False
                    if on_skipped is not None and skip[owner]:
                        on_skipped(owner, rows.take(positions[: skip[owner]]))
                    skip[owner] -= min(skip[owner], len(positions))
                rows, owners, due = rows.take(keep), owners[keep], due[keep]
            if (np.diff(due) < 0).any():
                order = np.argsort(due, kind="stable")
                rows, owners, due = rows.take(order), owners[order], due[order]
            yield SourceChunk(rows, owners, due)
