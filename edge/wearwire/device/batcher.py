"""Gather readings into batches, closed by size or by age. The caller keeps the clock."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.limits import MAX_ROWS

DEFAULT_ROWS = 64
DEFAULT_AGE = 1.0


class Batcher:
    """Holds fewer than `rows` readings of one schema. Call `flush` at `deadline`."""

    def __init__(self, rows: int = DEFAULT_ROWS, age: float = DEFAULT_AGE) -> None:
        if not 1 <= rows <= MAX_ROWS:
            raise DataError(f"a batch holds 1 to {MAX_ROWS:,} readings, not {rows}")
        if not age >= 0:
            raise DataError(f"a batch's age is 0 seconds or more, not {age}")
        self.rows, self.age = rows, age
        self.deadline = math.inf
        self._parts: list[Batch] = []
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, readings: Batch, now: float) -> list[Batch]:
        """Returns the batches that these readings fill."""
        if not self._count:
            self.deadline = now + self.age
        self._parts.append(readings)
        self._count += len(readings)
        if self._count < self.rows:
            return []
        [whole] = self.flush()
        if len(whole) == self.rows:
            return [whole]
        cuts = range(0, len(whole), self.rows)
        batches = [whole.take(slice(cut, cut + self.rows)) for cut in cuts]
        if len(batches[-1]) < self.rows:
            self.add(batches.pop(), now)
        return batches

    def flush(self) -> list[Batch]:
        """Whatever is held, as one batch or none."""
        batches = [Batch.concat(self._parts)] if self._count else []
        self._parts, self._count, self.deadline = [], 0, math.inf
        return batches

    @contextmanager
    def restored_on_error(self) -> Iterator[None]:
        """Undo `add` and `flush` if the block raises, as the spool does on a full disk."""
        parts, length, rest = self._parts, len(self._parts), (self._count, self.deadline)
        try:
            yield
        except BaseException:
            self._parts, (self._count, self.deadline) = parts[:length], rest
            raise
