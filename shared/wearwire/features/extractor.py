"""Readings in, examples out, whatever the size of the chunks that the readings come in."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from wearwire.features.clock import Clock
from wearwire.features.event_examples import EventExamples, PastEvents
from wearwire.features.events import Events
from wearwire.features.readings import CHUNK_CELLS, Floats, Indices, Readings, Stretches, join
from wearwire.features.timed import TimedWindows
from wearwire.wire.batch import Batch

if TYPE_CHECKING:
    from wearwire.features.inputs import Inputs


class Examples(NamedTuple):
    """`X` is (n, *inputs.shape). A category is its index, and NaN stands for a missing cell, an
    infinity or an unseen category.

    `rows` holds the reading that each example is of, and whose label it takes. `ready` holds the
    reading that completed it, which is a later one only for an event.
    """

    X: Floats
    rows: Indices
    ready: Indices


class Tail(NamedTuple):
    """What a stream's next examples begin in. Its `events` have no marks among its `readings`."""

    readings: Readings
    events: PastEvents | None = None


class Extracted(NamedTuple):
    """`streams` says whose each example is, and `tails` is what each stream goes on from."""

    examples: Examples
    streams: Indices
    stretches: Stretches
    tails: list[Tail]


class _Found(NamedTuple):
    """Where some streams' examples are. `cut` makes those at any of the `rows`."""

    stretches: Stretches
    rows: Indices
    ready: Indices
    cut: Callable[[Indices], Floats]
    tails: Callable[[], list[Tail]]


def _find(inputs: "Inputs", tails: Sequence[Tail | None], new: Sequence[Readings]) -> _Found:
    stretches = join([tail and tail.readings for tail in tails], new, inputs.max_gap, inputs.slack)
    if isinstance(cutter := inputs.cutter, Events):
        own = EventExamples(cutter, stretches, [tail and tail.events for tail in tails])
        return _Found(
            stretches, own.rows, own.ready, own.cut, lambda: list(map(Tail, *own.tails()))
        )
    if isinstance(cutter, TimedWindows):
        clock = Clock(stretches, cutter.period)
        seconds, ends = clock.seconds, cutter.ends(stretches, clock.seconds)
        cut = partial(cutter.sample, stretches.readings.cells, clock)
    else:
        seconds, ends, cut = None, cutter.ends(stretches), partial(cutter.cut, stretches)
    return _Found(
        stretches, *ends, cut, lambda: list(map(Tail, stretches.tails(cutter.reach, seconds)))
    )


def extract(inputs: "Inputs", tails: Sequence[Tail | None], new: Sequence[Readings]) -> Extracted:
    """The examples that several streams' new readings complete, in one pass for all of them."""
    stretches, rows, ready, cut, new_tails = _find(inputs, tails, new)
    X = cut(rows) if len(rows) else inputs.empty(0)
    examples = Examples(X, stretches.readings.rows[rows], stretches.readings.rows[ready])
    return Extracted(examples, stretches.stops.searchsorted(rows, "right"), stretches, new_tails())


def resume(inputs: "Inputs", earlier: Readings, position: int | None = None) -> Tail:
    """A stream's tail, made again from its last `inputs.tail_rows` readings or more.

    `position` counts the rows of the next reading's stretch that came before it, which they may not
    reach back over. Only windows that are counted in rows, or that have no clock, depend on it.
    """
    stretches, windows = join([None], [earlier], inputs.max_gap, inputs.slack), inputs.timed_windows
    clock = Clock(stretches, windows.period).seconds if windows else None
    (tail,) = stretches.tails(inputs.cutter.reach, clock)
    if position is None or not inputs.window:
        return Tail(tail)
    if not position and inputs.slack is None:
        # What follows began a stretch, and its pace does not count, so it may as well be another's.
        tail.who[-1] = ~tail.who[-1]
    return Tail(tail._replace(lengths=np.maximum(position - np.arange(len(tail.rows))[::-1], 1)))


class Extractor:
    """One stream's examples, from its readings as they come. Rows are numbered from the first.

    >>> from wearwire.features.inputs import Inputs
    >>> from wearwire.tables import open_table
    >>> rows = open_table("breast-cancer").read()
    >>> extractor = Extractor(Inputs.of(rows, window=4, stride=2))
    >>> [extractor.push(rows.take(slice(at, at + 3))).rows.tolist() for at in (0, 3, 6)]
    [[], [3, 5], [7]]
    """

    def __init__(self, inputs: "Inputs") -> None:
        self.inputs, self.seen = inputs, 0
        self.tail: Tail | None = None

    def push(self, batch: Batch, only: Indices | None = None) -> Examples:
        """The examples that these readings complete, or those of them whose rows are in `only`."""
        parts = list(self.chunks(batch, only))
        if len(parts) == 1:
            return parts[0]
        none = Examples(self.inputs.empty(0), np.arange(0), np.arange(0))
        return Examples._make(map(np.concatenate, zip(none, *parts, strict=True)))

    def chunks(self, batch: Batch, only: Indices | None = None) -> Iterator[Examples]:
        """What `push` gives, a few megabytes at a time. `only` is in rising order."""
        size = max(1, CHUNK_CELLS // int(np.prod(self.inputs.shape)))
        for stretches, rows, ready, cut, _ in self._parts(batch):
            numbers = stretches.readings.rows
            if only is not None:
                wanted = only.searchsorted(numbers[rows]) < only.searchsorted(
                    numbers[rows], "right"
                )
                rows, ready = rows[wanted], ready[wanted]
            for start in range(0, len(rows), size):
                part = slice(start, start + size)
                yield Examples(cut(rows[part]), numbers[rows[part]], numbers[ready[part]])

    def skip(self, batch: Batch) -> Indices:
        """The `rows` that `push` would give, without the work of making their examples."""
        found = (part.stretches.readings.rows[part.rows] for part in self._parts(batch))
        return np.concatenate([np.arange(0), *found])

    def _parts(self, batch: Batch) -> Iterator[_Found]:
        inputs, reach = self.inputs, self.inputs.cutter.reach
        # A history is worked out in wider numbers, and is quicker in parts that fit the cache.
        cells_a_row = 4 * inputs.shape[0] if inputs.history else max(len(inputs.names), 8)
        size = max(CHUNK_CELLS // cells_a_row, reach, 1)
        for start in range(0, len(batch), size):
            part = batch.take(slice(start, start + size))
            yield (found := _find(inputs, [self.tail], [inputs.readings(part, self.seen)]))
            (self.tail,), self.seen = found.tails(), self.seen + len(part)
