"""One narrow row for each prediction."""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, bindparam, select, update

from wearwire.store.tables import predictions

# Rows in one INSERT. Few sizes, so that the driver's cache keeps every statement compiled.
_SIZES = (256, 16, 1)
_RELABEL = update(predictions).where(
    predictions.c.frame_id == bindparam("frame"), predictions.c.row == bindparam("at")
)


class PredictionColumns(NamedTuple):
    """Whole columns. None is a column of nulls, and NaN is a null."""

    frame_id: NDArray[Any]
    row: NDArray[Any]
    subject_id: NDArray[Any]
    time: NDArray[Any] | None
    batch_risk: NDArray[Any] | None
    online_risk: NDArray[Any]
    risk: NDArray[Any]
    predicted: NDArray[Any]
    label: NDArray[Any]
    probabilities: NDArray[np.void] | None


def add(db: Connection, columns: PredictionColumns) -> None:
    """These rows are most of the store's work, so each database gets its fastest bulk insert."""
    arrays = {name: array for name, array in columns._asdict().items() if array is not None}
    names = ", ".join(f'"{name}"' for name in arrays)
    if db.dialect.name == "postgresql":
        kinds = {"i": "bigint", "f": "float8", "O": "text", "V": "bytea"}
        given = ", ".join(f"%b::{kinds[array.dtype.kind]}[]" for array in arrays.values())
        values = ", ".join(
            f"nullif(\"{name}\", 'NaN')" if array.dtype.kind == "f" else f'"{name}"'
            for name, array in arrays.items()
        )
        db.exec_driver_sql(
            f"INSERT INTO predictions ({names}) SELECT {values} FROM unnest({given}) AS t({names})",
            tuple(array.tolist() for array in arrays.values()),
        )
        return
    cells = tuple(chain.from_iterable(zip(*(a.tolist() for a in arrays.values()), strict=True)))
    start = 0
    for size in _SIZES:
        width = size * len(arrays)
        starts = range(start, len(cells) - width + 1, width)
        if starts:
            statement = _insert(names, len(arrays), size)
            db.exec_driver_sql(statement, [cells[at : at + width] for at in starts])
            start += len(starts) * width


def pack(proba: NDArray[Any]) -> NDArray[np.void] | None:
    """Each row's probabilities as bytes, for `add`. None while there is no class."""
    return (
        np.ascontiguousarray(proba, "<f4").view(f"V{4 * proba.shape[1]}")[:, 0]
        if proba.size
        else None
    )


def unpack(packed: Sequence[bytes | None], classes: int) -> NDArray[np.float32]:
    """(rows, classes). A class that was not known yet has 0, and a row that kept none has NaN."""
    none = np.full(classes, np.nan, "<f4").tobytes()
    rows = b"".join((row or none).ljust(len(none), b"\0")[: len(none)] for row in packed)
    return np.frombuffer(rows, "<f4").reshape(len(packed), classes)


def relabel(db: Connection, labels: Sequence[tuple[int, int, str | None]]) -> None:
    """Set the label of each (frame, row)."""
    if labels:
        db.execute(_RELABEL, [{"frame": f, "at": row, "label": text} for f, row, text in labels])


def first_risks(db: Connection, frame_ids: list[int]) -> dict[tuple[int, int], tuple[Any, ...]]:
    """Each (frame, row)'s subject, and its batch, online and served risks before any label."""
    columns = predictions.c["frame_id", "row", "subject_id", "batch_risk", "online_risk", "risk"]
    rows = db.execute(select(*columns).where(predictions.c.frame_id.in_(frame_ids)))
    return {(frame, row): tuple(rest) for frame, row, *rest in rows}


def labels(db: Connection, frame_ids: list[int]) -> dict[tuple[int, int], str | None]:
    """The label of each (frame, row) that has a prediction."""
    query = select(*predictions.c["frame_id", "row", "label"])
    rows = db.execute(query.where(predictions.c.frame_id.in_(frame_ids)))
    return {(frame, row): label for frame, row, label in rows}


@cache
def _insert(names: str, columns: int, rows: int) -> str:
    row = f"({','.join('?' * columns)})"
    return f"INSERT INTO predictions ({names}) VALUES {','.join([row] * rows)}"
