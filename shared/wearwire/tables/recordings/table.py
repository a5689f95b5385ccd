"""Records as one table, read a span of time at once."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby, pairwise
from operator import getitem

import numpy as np
from numpy.typing import NDArray

from wearwire.tables.recordings.record import Floats
from wearwire.tables.recordings.rows import RecordRows
from wearwire.tables.table import Table
from wearwire.wire.batch import DTYPES, Batch
from wearwire.wire.schema import Schema

# The most cells that `batches` holds, however many records there are.
CELLS_AT_ONCE = 1 << 22
# Few subjects take fewer. Arrays this small stay in the cache, and their memory is reused.
CELLS_A_SUBJECT, FEWEST_CELLS = 1 << 17, 1 << 19


class RecordingTable(Table):
    """`records` pair each subject's name with one of its records, a subject's together."""

    def __init__(
        self,
        name: str,
        schema: Schema,
        records: Sequence[tuple[str, RecordRows]],
        choices: list[str],
        warnings: list[str],
    ) -> None:
        self.name, self.schema, self.choices, self.warnings = name, schema, choices, warnings
        self._runs = {
            subject: [rows for _, rows in own] for subject, own in groupby(records, lambda r: r[0])
        }
        self.subjects = tuple(self._runs)

    @cached_property
    def rows(self) -> int:  # type: ignore[override]
        return sum(run.count for runs in self._runs.values() for run in runs)

    def batches(self, size: int = 8192) -> Iterator[Batch]:
        """Each batch is a span of time, with one subject's rows after another's."""
        subjects = list(self._runs.values())
        longest = max(sum(run.duration for run in runs) for runs in subjects)
        rows_per_second = sum(max(run.rows_per_second for run in runs) for runs in subjects)
        step = max(1, int(self._rows_at_once / rows_per_second))
        for start in range(0, longest, step):
            blocks = [block for runs in subjects for block in _span(runs, start, start + step)]
            yield from self._side_by_side([block for block in blocks if len(block[0])], size)
            del blocks

    def subject_batches(self) -> Iterator[Batch]:
        return (self._joined(runs) for runs in self._runs.values())

    def read_with_positions(self) -> tuple[Batch, NDArray[np.int64]]:
        return self.read(), np.arange(self.rows)

    def read(self) -> Batch:
        return self._joined([run for runs in self._runs.values() for run in runs])

    @property
    def _rows_at_once(self) -> int:
        cells = min(CELLS_AT_ONCE, max(CELLS_A_SUBJECT * len(self._runs), FEWEST_CELLS))
        return cells // len(self.schema.columns)

    def _joined(self, runs: Sequence[RecordRows]) -> Batch:
        if len(runs) == 1:
            return Batch(self.schema, runs[0].read(0, runs[0].duration)[0].arrays)
        total, done = sum(run.count for run in runs), 0
        arrays = tuple(np.empty(total, DTYPES[column.kind]) for column in self.schema.columns)
        for run in runs:
            rows, _ = run.read(0, run.duration)
            for whole, part in zip(arrays, rows.arrays, strict=True):
                whole[done : done + len(rows)] = part
            done += len(rows)
        return Batch(self.schema, arrays)

    def _side_by_side(self, blocks: list[tuple[Batch, Floats]], size: int) -> Iterator[Batch]:
        if len(blocks) < 2:
            for rows, _ in blocks:
                for start in range(0, len(rows), size):
                    yield Batch(self.schema, tuple([a[start : start + size] for a in rows.arrays]))
            return
        # Spans end at quantiles of a sample of the times, so each block may be `every` rows off.
        every = max(1, size // (16 * len(blocks)))
        sample = np.sort(np.concatenate([seconds[::every] for _, seconds in blocks]))
        edges = np.append(
            sample[:: max(size // every - len(blocks), size // 2 // every, 1)], np.inf
        )
        cuts = np.array([np.searchsorted(seconds, edges) for _, seconds in blocks]).T.tolist()
        columns = list(zip(*(rows.arrays for rows, _ in blocks), strict=True))
        for starts, stops in pairwise(cuts):
            own = list(map(slice, starts, stops))
            arrays = [np.concatenate(list(map(getitem, parts, own))) for parts in columns]
            span = Batch(self.schema, tuple(arrays))
            for start in range(0, len(span), size):
                yield span if len(span) <= size else span.take(slice(start, start + size))


def _span(runs: Sequence[RecordRows], start: int, stop: int) -> Iterator[tuple[Batch, Floats]]:
    """A subject's rows between two seconds, with its runs laid end to end."""
    offset = 0
    for run in runs:
        if offset < stop and start < offset + run.duration:
            rows, seconds = run.read(start - offset, stop - offset)
            yield rows, seconds + offset if offset else seconds
        offset += run.duration
