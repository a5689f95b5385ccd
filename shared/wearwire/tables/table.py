"""A typed table, whatever it was read from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.tables.engine import Engine
from wearwire.tables.ordering import Order
from wearwire.wire.batch import DTYPES, MISSING, Batch
from wearwire.wire.schema import Kind, Role, Schema

CELLS_PER_FETCH = 1 << 20


class Table(ABC):
    """`rows` is None for an endless table.

    `choices` say what was decided for the user, such as the label, and `warnings` what was mended
    or set aside.
    """

    name: str
    schema: Schema
    rows: int | None
    choices: list[str]
    warnings: list[str]
    subjects: tuple[str, ...]

    @property
    def notes(self) -> list[str]:
        return self.choices + self.warnings

    @abstractmethod
    def batches(self, size: int = 8192) -> Iterator[Batch]:
        """The rows as a live ward would send them, in flat memory and the same each time.

        Each subject's oldest first, its runs one after another, and subjects side by side.
        """

    @abstractmethod
    def read_with_positions(self) -> tuple[Batch, NDArray[np.int64]]:
        """What `read` gives, and each row's position among the file's rows, from 0."""

    def read(self) -> Batch:
        """All rows: each subject's together, runs apart, oldest first."""
        return self.read_with_positions()[0]

    def subject_batches(self) -> Iterator[Batch]:
        """What `read` gives, one subject at a time. A recording holds only that one in memory."""
        rows, subject = self.read(), self.schema.named(Role.SUBJECT)
        names = np.zeros(1) if subject is None else rows[subject]
        cuts = (np.flatnonzero(names[1:] != names[:-1]) + 1).tolist()
        return map(rows.take, map(slice, [0, *cuts], [*cuts, len(rows)]))


class StoredTable(Table):
    """Rows in the database's table `typed`: the position `pos`, and then the schema's columns."""

    def __init__(
        self,
        engine: Engine,
        order: Order,
        *,
        name: str,
        schema: Schema,
        rows: int,
        choices: list[str],
        warnings: list[str],
        subjects: tuple[str, ...],
    ) -> None:
        self.name, self.schema, self.subjects = name, schema, subjects
        self.choices, self.warnings = choices, warnings
        self.rows = self._rows = rows
        self._engine, self._order = engine, order
        self._sorted: dict[str | None, str] = {None: "typed"}
        self._sorting = Lock()

    def batches(self, size: int = 8192) -> Iterator[Batch]:
        for _, page in self._pages(self._order.live, multiple=size):
            for start in range(0, len(page), size):
                yield page.take(slice(start, start + size))

    def read_with_positions(self) -> tuple[Batch, NDArray[np.int64]]:
        arrays = tuple(np.empty(self._rows, DTYPES[c.kind]) for c in self.schema.columns)
        positions, start = np.empty(self._rows, np.int64), 0
        for places, page in self._pages(self._order.grouped):
            for whole, part in zip((positions, *arrays), (places, *page.arrays), strict=True):
                whole[start : start + len(page)] = part
            start += len(page)
        return Batch(self.schema, arrays), positions

    def _pages(self, query: str | None, multiple: int = 1) -> Iterator[tuple[NDArray[Any], Batch]]:
        with self._sorting:
            if query not in self._sorted:
                self._engine.run(f"CREATE TABLE sorted{len(self._sorted)} AS {query}")
                self._sorted[query] = f"sorted{len(self._sorted)}"
        step = max(1, CELLS_PER_FETCH // len(self.schema.columns) // multiple) * multiple
        for start in range(0, self._rows, step):
            positions, *columns = self._engine.arrays(
                f"FROM {self._sorted[query]} WHERE rowid >= {start} AND rowid < {start + step}"
            )
            arrays = map(_filled, columns, (column.kind for column in self.schema.columns))
            yield positions, Batch(self.schema, tuple(arrays))


def _filled(column: Any, kind: Kind) -> NDArray[Any]:
    array = np.asarray(column).astype(DTYPES[kind], copy=False)
    if hasattr(column, "mask"):
        array[column.mask] = MISSING[kind]
    return array
