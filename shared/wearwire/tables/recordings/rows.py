"""A record as rows: one for each moment at which any of its signals has a sample."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.tables.recordings.record import (
    Annotations,
    Clock,
    Fetch,
    Floats,
    Record,
    Request,
    Signal,
)
from wearwire.wire.batch import DTYPES, MISSING, Batch
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Column, Kind, Role, Schema

# For evenly sampled signals. A damaged header could otherwise make a gap that takes hours to pass.
MAX_DAYS = 1000
COUNTED_AT_ONCE = 1 << 18
# Two units in the last place more than a million, so that half a microsecond always rounds up.
MICROSECONDS = 1e6 * (1 + 2**-51)


class RecordRows:
    """`keys` hold the record's subject and run, as codes, by their columns' names.

    Only the rows that `condition` holds for are read.
    """

    def __init__(
        self,
        record: Record,
        schema: Schema,
        keys: Mapping[str, int],
        condition: Callable[[Batch], NDArray[np.bool_]] | None,
    ) -> None:
        self._condition = condition
        self.record, self._schema, self._keys = record, schema, keys
        self._clocks = record.clocks
        self.duration = math.floor(record.end) + 1
        if (days := self.duration // 86_400) > MAX_DAYS and any(c.rate for c in self._clocks):
            raise DataError(f"{record.path} spans {days:,} days, and the most is {MAX_DAYS:,}")
        self._labels = {
            name: _Labels(annotations, schema[name].categories, self._clocks)
            for name, annotations in record.annotations.items()
        }

    @property
    def unplaced(self) -> int:
        """How many annotations of a moment fall where no signal was recorded."""
        return max((labels.unplaced for labels in self._labels.values()), default=0)

    @cached_property
    def count(self) -> int:
        if len(self._clocks) == 1 and self._condition is None:
            return self._clocks[0].count
        rows = self._times if self._condition is None else self.read
        return sum(len(rows(start, stop)[0]) for start, stop in self._spans())

    def class_counts(self, label: Column) -> NDArray[np.intp]:
        """The rows of each of a column's categories."""
        columns = (self.read(start, stop)[0][label.name] + 1 for start, stop in self._spans())
        counts = [np.bincount(codes, minlength=len(label.categories) + 1) for codes in columns]
        return np.asarray(np.sum(counts, axis=0)[1:])

    @property
    def rows_per_second(self) -> float:
        """About how many rows it has, at most, in a second."""
        rates = {clock.rate for clock in self._clocks if clock.rate}
        finest = [r for r in rates if not any(o > r and o % r == 0 for o in rates)]
        irregular = sum(clock.count for clock in self._clocks if not clock.rate)
        return float(sum(finest)) + irregular / self.duration

    def _spans(self) -> list[tuple[int, int]]:
        step = math.ceil(COUNTED_AT_ONCE / self.rows_per_second)
        return [(start, start + step) for start in range(0, self.duration, step)]

    def read(self, start: int, stop: int) -> tuple[Batch, Floats]:
        """The rows from one second of the record up to another, and each one's seconds."""
        seconds, places = self._times(start, stop)
        cells: dict[str, NDArray[Any]] = {}
        together: dict[Fetch, list[tuple[Signal, tuple[int, int], Any]]] = defaultdict(list)
        for signal in self.record.signals:
            if place := places.get(signal.clock):
                together[signal.fetch].append((signal, *place))
        for fetch, signals in together.items():
            fetched = fetch([Request(signal.key, *ends) for signal, ends, _ in signals])
            for (signal, _, rows), values in zip(signals, fetched, strict=True):
                self._place(cells, signal, signal.physical(values), rows, len(seconds))
        for name, labels in self._labels.items():
            cells[name] = labels.codes(seconds)
        arrays = []
        for column in self._schema.columns:
            if column.role is Role.TIME:
                arrays.append(seconds if column.kind is Kind.NUMBER else self._stamps(seconds))
            elif column.name in cells:
                arrays.append(cells[column.name])
            else:
                value = self._keys.get(column.name, MISSING[column.kind])
                arrays.append(np.full(len(seconds), value, DTYPES[column.kind]))
        batch = Batch(self._schema, tuple(arrays))
        if self._condition is None or not len(batch):
            return batch, seconds
        keep = self._condition(batch)
        return batch.take(keep), seconds[keep]

    def _times(
        self, start: int, stop: int
    ) -> tuple[Floats, dict[Clock, tuple[tuple[int, int], Any]]]:
        """The rows' seconds, and for each running clock its range of samples and their rows."""
        ranges = {c: (c.samples_before(start), c.samples_before(stop)) for c in self._clocks}
        ranges = {clock: ends for clock, ends in ranges.items() if ends[0] < ends[1]}
        if not ranges:
            return np.empty(0), {}
        finest = max(ranges, key=lambda clock: ranges[clock][1] - ranges[clock][0])
        union, skipped = finest.seconds(*ranges[finest]), ranges[finest][0]
        # The finest clock usually has every other's times, and often at a fixed step.
        rows: dict[Clock, Any] = {finest: None}
        for clock in ranges.keys() - {finest}:
            if own := clock.among(finest, *ranges[clock]):
                rows[clock] = slice(own.start - skipped, own.stop - skipped, own.step)
                continue
            times = clock.seconds(*ranges[clock])
            rows[clock] = np.searchsorted(union, times)
            if (union.take(rows[clock], mode="clip") != times).any():
                union, rows = _merged({c: c.seconds(*ends) for c, ends in ranges.items()})
                break
        return union, {clock: (ends, rows[clock]) for clock, ends in ranges.items()}

    def _place(
        self, cells: dict[str, Any], signal: Signal, values: Floats, rows: Any, length: int
    ) -> None:
        column = self._schema[signal.name]
        if rows is None:
            cells[signal.name] = np.ascontiguousarray(values, DTYPES[column.kind])
            return
        if signal.name not in cells:
            cells[signal.name] = np.full(length, MISSING[column.kind], DTYPES[column.kind])
        cells[signal.name][rows] = values

    def _stamps(self, seconds: Floats) -> NDArray[np.datetime64]:
        stamps = (seconds * MICROSECONDS + 0.5).astype(np.int64)
        stamps += self.record.start or 0
        return stamps.view(DTYPES[Kind.TIMESTAMP])


def _merged(times: dict[Clock, Floats]) -> tuple[Floats, dict[Clock, Any]]:
    union = np.sort(np.concatenate(list(times.values())), kind="stable")
    union = union[np.diff(union, prepend=-np.inf) > 0]
    return union, {clock: np.searchsorted(union, own) for clock, own in times.items()}


class _Labels:
    """Annotations as a column. A point goes on the nearest row, and of two that overlap, the later
    in the list wins."""

    def __init__(self, given: Annotations, classes: tuple[str, ...], clocks: list[Clock]) -> None:
        numbers = {text: code for code, text in enumerate(classes)}
        codes = np.array(list(map(numbers.get, given.texts.tolist(), repeat(-1))), np.int32)
        point = np.isnan(given.ends)
        self._intervals = given.onsets[~point], given.ends[~point], codes[~point]
        wanted = given.onsets[point]
        placed = np.full(len(wanted), np.inf)
        for clock in clocks if len(wanted) else ():
            near = clock.nearest(wanted)
            placed = np.where(np.abs(near - wanted) < np.abs(placed - wanted), near, placed)
        order = np.argsort(placed, kind="stable")
        self._points = placed[order], codes[point][order]
        self.unplaced = int(np.isinf(placed).sum())

    def codes(self, seconds: Floats) -> NDArray[np.int32]:
        column = np.full(len(seconds), -1, np.int32)
        if not len(seconds):
            return column
        onsets, ends, codes = self._intervals
        if len(onsets):
            near = (onsets <= seconds[-1]) & (ends > seconds[0])
            firsts, stops = seconds.searchsorted((onsets[near], ends[near])).tolist()
            for first, stop, code in zip(firsts, stops, codes[near].tolist(), strict=True):
                column[first:stop] = code
        times, codes = self._points
        if len(times):
            inside = slice(times.searchsorted(seconds[0]), times.searchsorted(seconds[-1], "right"))
            column[seconds.searchsorted(times[inside])] = codes[inside]
        return column
