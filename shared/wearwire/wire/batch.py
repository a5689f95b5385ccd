"""Readings held column by column."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.schema import Kind, Role, Schema

# The integer that stands for a missing cell, as it does inside numpy's NaT.
MISSING_INTEGER = -(2**63)

DTYPES: dict[Kind, np.dtype[Any]] = {
    Kind.NUMBER: np.dtype(np.float64),
    Kind.INTEGER: np.dtype(np.int64),
    Kind.CATEGORY: np.dtype(np.int32),
    Kind.TEXT: np.dtype(object),
    Kind.TIMESTAMP: np.dtype("datetime64[us]"),
}
MISSING: dict[Kind, Any] = {
    Kind.NUMBER: np.nan,
    Kind.INTEGER: MISSING_INTEGER,
    Kind.CATEGORY: -1,
    Kind.TEXT: None,
    Kind.TIMESTAMP: np.datetime64("NaT", "us"),
}


@dataclass(frozen=True, eq=False)
class Batch:
    """Rows of one schema, as one array per column.

    | kind      | dtype                                | missing           |
    | number    | float64                              | NaN               |
    | integer   | int64                                | `MISSING_INTEGER` |
    | category  | int32, an index into the categories  | -1                |
    | text      | object, `str`                        | None              |
    | timestamp | datetime64[us], UTC                  | NaT               |
    """

    schema: Schema
    arrays: tuple[NDArray[Any], ...]

    def __len__(self) -> int:
        return len(self.arrays[0])

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.arrays[self.schema.positions[name]]

    def __eq__(self, other: object) -> bool:
        """Equal bit for bit, so NaN equals NaN and -0.0 differs from 0.0."""
        return (
            isinstance(other, Batch)
            and self.schema == other.schema
            and all(
                a.tolist() == b.tolist() if a.dtype == object else a.tobytes() == b.tobytes()
                for a, b in zip(self.arrays, other.arrays, strict=True)
            )
        )

    def take(self, rows: slice | NDArray[Any]) -> "Batch":
        """The rows that a slice, a mask or an array of positions selects."""
        return Batch(self.schema, tuple([array[rows] for array in self.arrays]))

    @staticmethod
    def concat(batches: Sequence["Batch"]) -> "Batch":
        """One or more batches of the same schema, end to end."""
        return batches[0] if len(batches) == 1 else batches[0]._join(batches)

    def _join(self, batches: Sequence["Batch"]) -> "Batch":
        """As `concat`, for batches that begin with this one. A subclass may know a quicker way."""
        columns = zip(*(batch.arrays for batch in batches), strict=True)
        return Batch(self.schema, tuple([np.concatenate(parts) for parts in columns]))

    def missing(self, name: str) -> NDArray[np.bool_]:
        array = self[name]
        match self.schema[name].kind:
            case Kind.INTEGER:
                mask = array == MISSING_INTEGER
            case Kind.CATEGORY:
                mask = array < 0
            case Kind.TEXT:
                mask = array == None  # noqa: E711 - compares each cell
            case _:
                mask = np.isnan(array)
        return np.asarray(mask, dtype=bool)

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A number, integer or timestamp column as floats, NaN where missing.

        Timestamps become seconds since 1970.
        """
        array, kind = self[name], self.schema[name].kind
        if kind is Kind.NUMBER:
            return array
        whole = array.view(np.int64)
        values = whole / 1e6 if kind is Kind.TIMESTAMP else whole.astype(np.float64)
        values[whole == MISSING_INTEGER] = np.nan
        return values

    def levels(self, name: str) -> tuple[Sequence[str], NDArray[np.integer[Any]]]:
        """Any column as values in text, and each row's index into them (-1 where missing).

        A whole number is spelled without a point, so 1 and 1.0 are the same class or category.
        """
        array, column = self[name], self.schema[name]
        if column.kind is Kind.CATEGORY:
            return column.categories, array
        if column.kind is Kind.TEXT:
            # Hashing the cells is several times quicker than numpy's sort of Python objects.
            cells = array.tolist()
            texts = sorted(set(cells) - {None})
            index = {None: -1} | {text: code for code, text in enumerate(texts)}
            return texts, np.fromiter(map(index.__getitem__, cells), np.int32, len(cells))
        present = ~self.missing(name)
        codes = np.full(len(array), -1, dtype=np.int32)
        values, codes[present] = np.unique(array[present], return_inverse=True)
        return [as_text(value) for value in values.tolist()], codes

    def texts(self, name: str) -> NDArray[np.object_]:
        """Any column as text, None where missing."""
        values, codes = self.levels(name)
        return np.array([*values, None], dtype=np.object_).take(codes)

    def seconds(self) -> NDArray[np.float64] | None:
        """The time column in seconds, if there is one."""
        name = self.schema.named(Role.TIME)
        if name is None:
            return None
        stamped = self.schema[name].kind is Kind.TIMESTAMP
        return self.numbers(name) * (1.0 if stamped else self.schema.time_unit)


def as_text(value: object) -> str:
    """How a cell is spelled when it names a class, a category or a subject."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)
