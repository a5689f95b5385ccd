"""Readings as a model sees them, and the unbroken stretches that they form.

Features are computed from `Stretches`: each stream's tail, and then its new readings. A feature
reads at most its maker's `reach` of rows, so all state can be made again from that many.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.batch import Batch
from wearwire.wire.schema import Kind, Role, Schema

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

# The most cells that are worked on at once.
CHUNK_CELLS = 1 << 20
# Whether a reading begins a stretch depends on the times of this many before it.
PACE_ROWS = 4
# A step in time this many times the usual one is a gap, and not jitter or a dropped reading.
GAP = 2.5


class Readings(NamedTuple):
    """`cells` has a column for each input, NaN where a reading lacks it, as `seconds` may be.

    `marks` is true at events, and `who` is equal for the same subject and run. `rows` are the
    caller's own numbers for the readings. `lengths` counts the rows of each one's stretch so far,
    itself included, and is 0 until `join` has found it.
    """

    cells: Floats
    seconds: Floats
    marks: Mask
    who: Indices
    rows: Indices
    lengths: Indices

    @classmethod
    def of(cls, batch: Batch, cells: Floats, first_row: int = 0) -> Self:
        count, seconds, mark = len(batch), batch.seconds(), batch.schema.named(Role.EVENT)
        if seconds is None:
            seconds = np.full(count, np.nan)
        return cls(
            cells,
            np.where(np.isinf(seconds), np.nan, seconds),
            np.zeros(count, bool) if mark is None else ~batch.missing(mark),
            who_of(batch),
            np.arange(first_row, first_row + count),
            np.zeros(count, np.int64),
        )

    @classmethod
    def concat(cls, parts: Sequence["Readings"]) -> Self:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: slice | Indices | Mask) -> "Readings":
        return Readings._make([array[rows] for array in self])


class Stretches(NamedTuple):
    """Streams end to end, which stop at `stops`. `new` is true of the rows that follow a tail.

    `starts` holds, for each row, the first row of its stretch that is here.
    """

    readings: Readings
    new: Mask
    starts: Indices
    stops: Indices

    def tails(self, reach: int | Indices, clock: Floats | None = None) -> list[Readings]:
        """What each stream's next readings need. Copies, so that the rest can be freed.

        A tail begins at the time that `clock` shows, which may be that of a row that it drops.
        """
        needed = np.maximum(self.stops - reach, self.starts[self.stops - 1]) - PACE_ROWS
        firsts, stops = (
            np.maximum(needed, np.append(0, self.stops[:-1])).tolist(),
            self.stops.tolist(),
        )
        tails = [
            Readings._make([array[own].copy() for array in self.readings])
            for own in map(slice, firsts, stops)
        ]
        if clock is not None:
            for at in np.flatnonzero(clock[firsts] > self.readings.seconds[firsts]).tolist():
                tails[at].seconds[0] = clock[firsts[at]]
        return tails


def join(
    tails: Sequence[Readings | None],
    new: Sequence[Readings],
    max_gap: float | None,
    slack: float | None,
) -> Stretches:
    """Put each stream's new readings, of which there is at least one, after its tail.

    A new subject, a new run, a step back in time and a step of over `max_gap` each begin a
    stretch. With a `slack`, a clock may now and then step back by that many seconds, and a long
    step is no gap in a stream whose last steps were about as long.
    """
    pairs = list(zip(tails, new, strict=True))
    readings = Readings.concat([part for pair in pairs for part in pair if part is not None])
    stops = np.cumsum([len(own.rows) + (len(tail.rows) if tail else 0) for tail, own in pairs])
    seconds, fresh, index = readings.seconds, readings.lengths == 0, np.arange(stops[-1])
    first = np.zeros(len(index), bool)
    first[0] = first[stops[:-1]] = True
    breaks, unknown = first.copy(), np.isnan(seconds)
    breaks[1:] |= (readings.who[1:] != readings.who[:-1]) | (unknown[1:] != unknown[:-1])
    steps = np.zeros(len(index))
    np.subtract(seconds[1:], seconds[:-1], out=steps[1:], where=~(breaks[1:] | unknown[1:]))
    odd = np.flatnonzero(fresh & ((steps < 0) | (steps > (max_gap or np.inf))))
    if slack is not None and len(odd):
        odd = odd[~_usual_here(steps, breaks, odd, max_gap or np.inf, slack)]
    breaks[odd] = True
    known = np.maximum.accumulate(index * (breaks | ~fresh))
    lengths = np.maximum(readings.lengths, 1)[known] + index - known
    starts = np.maximum(index - lengths + 1, np.maximum.accumulate(index * first))
    return Stretches(readings._replace(lengths=lengths), fresh, starts, stops)


def _usual_here(steps: Floats, firsts: Mask, rows: Indices, max_gap: float, slack: float) -> Mask:
    """Whether these steps are a clock's correction, or keep the pace of the three before them."""
    earlier = np.maximum(rows[:, None] - np.arange(1, PACE_ROWS), 0)
    earlier = np.where(np.logical_or.accumulate(firsts[earlier], axis=1), 0, steps[earlier])
    step, last, pace = steps[rows], earlier[:, 0], np.sort(earlier, axis=1)[:, 1]
    forward = step + np.minimum(last, 0) <= np.maximum(GAP * pace, max_gap)
    return np.where(step < 0, (step >= -slack) & (last >= 0), forward)


def who_of(batch: Batch) -> Indices:
    """A hash of each row's subject and run, the same in every schema, within this process."""
    who = np.zeros(len(batch), np.int64)
    for role in (Role.SUBJECT, Role.RUN):
        if (name := batch.schema.named(role)) is not None and len(batch):
            values, missing = batch[name], batch.missing(name)
            changes = (values[1:] != values[:-1]) & ~(missing[1:] & missing[:-1])
            firsts = np.flatnonzero(np.concatenate([[True], changes]))
            names, codes = batch.take(firsts).levels(name)
            hashes = [hash((role, names[code])) if code >= 0 else 0 for code in codes.tolist()]
            who ^= np.repeat(hashes, np.diff(firsts, append=len(batch)))
    return who


def has_bare_time(schema: Schema) -> bool:
    """Whether time is a number with no unit, which passes for seconds but may count hours."""
    name = schema.named(Role.TIME)
    return name is not None and schema[name].kind is not Kind.TIMESTAMP and schema.time_unit == 1


def steps_of(readings: Readings, rows: slice | Mask = slice(None)) -> Floats:
    """The seconds from each of these rows to the next of the same subject and run."""
    seconds, who = readings.seconds[rows], readings.who[rows]
    steps: Floats = np.diff(seconds)[who[1:] == who[:-1]]
    return steps[steps >= 0]


def usual_step(steps: Floats) -> float | None:
    """The mean step, gaps left out. Unlike the median, it is not misled by a coarse clock."""
    if (longest := longest_step(steps)) is None:
        return None
    return float(f"{steps[steps <= 0.6 * longest].mean():.5g}")


def longest_step(steps: Floats) -> float | None:
    """The longest step that is jitter or a dropped reading, and no gap."""
    forward = steps[steps > 0]
    # A high quantile, since some sensors report at uneven times by design.
    return GAP * float(np.quantile(forward, 0.9)) if len(forward) else None
