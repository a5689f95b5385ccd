"""The store's readings, predictions and alerts as batches, to download or export.

The first batch is empty, and gives the columns.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from wearwire.store import export
from wearwire.store.schemas import Schemas
from wearwire.wire.attribution import current_labels, sent_labels
from wearwire.wire.batch import DTYPES, MISSING_INTEGER, Batch
from wearwire.wire.conform import conform, union
from wearwire.wire.rounding import bounds_of
from wearwire.wire.schema import Column, Kind, Role, Schema
from wearwire.wire.topics import DEFAULT_STREAM

_CELLS_AT_ONCE = 1 << 20
_ROWS_AT_ONCE = 20_000
_KINDS = {int: Kind.INTEGER, float: Kind.NUMBER}
# The name of a reading, which `wearwire label` takes too.
_ID = {"stream": Kind.TEXT, "device": Kind.TEXT} | dict.fromkeys(
    ("epoch", "seq", "row"), Kind.INTEGER
)


def readings_of(db: Connection, stream: str | None) -> Iterator[Batch]:
    """Every cell as it was sent, with late labels in place. Each reading's name comes first.

    A column that any device rounded has a `NAME_max_error` too, which is 0 for an exact value.
    Where a column of the readings has the same name, ours gets an underscore before it.
    """
    schemas, found = Schemas(), export.digests(db, stream)
    columns = [column for digest, _ in found for column in schemas.of(db, digest).columns]
    labels = {digest: _label_column(schemas[digest]) for digest, late in found if late}
    data = union([*columns, *(Column(name, Kind.TEXT) for name in labels.values())])
    taken = {column.name for column in data}
    ids = [Column(_unused(name, taken), kind, Role.OTHER) for name, kind in _ID.items()]
    bounded = list(bounds_of(data))
    stated = [Column(_unused(f"{name}_max_error", taken), role=Role.OTHER) for name in bounded]
    schema = Schema((*ids, *data, *stated))
    yield _empty(schema)
    for digest, part in _parts(export.all_frames(db, stream), len(data)):
        batch, sizes = schemas.decode(db, digest, [row.payload for row in part])
        cells = dict(zip((column.name for column in data), conform(batch, data), strict=True))
        if digest in labels:
            late = [(size, row.late_labels) for size, row in zip(sizes, part, strict=True)]
            sent = sent_labels(batch)
            standing = current_labels(sent, late)
            cells[labels[digest]] = np.where(standing == sent, cells[labels[digest]], standing)
        names = [
            np.repeat(np.array([getattr(row, name) for row in part], DTYPES[kind]), sizes)
            for name, kind in list(_ID.items())[:-1]
        ]
        rows = np.arange(len(batch)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        own = bounds_of(batch.schema.columns)
        bounds = [np.full(len(batch), own.get(name, 0.0)) for name in bounded]
        yield Batch(schema, (*names, rows, *cells.values(), *bounds))


def readings_by_subject(db: Connection, stream: str | None) -> Iterator[tuple[str, Batch]]:
    """Readings under their own schema, with late labels in place, and a name for whose they are.

    The name is the device's, after any other stream than the usual, and before any other subject.
    """
    schemas, found = Schemas(), export.digests(db, stream)
    width = max((len(schemas.of(db, digest).columns) for digest, _ in found), default=1)
    late = {digest for digest, has_late in found if has_late}
    for digest, part in _parts(export.all_frames(db, stream), width):
        batch, sizes = schemas.decode(db, digest, [row.payload for row in part])
        if digest in late:
            frames = [(size, row.late_labels) for size, row in zip(sizes, part, strict=True)]
            batch = _with_labels(batch, current_labels(sent_labels(batch), frames))
        senders = {
            key: n for n, key in enumerate(dict.fromkeys((r.stream, r.device) for r in part))
        }
        owners = np.repeat([senders[row.stream, row.device] for row in part], sizes)
        subject = batch.schema.named(Role.SUBJECT)
        subjects, codes = batch.levels(subject) if subject else ((), np.full(len(batch), -1))
        keys = codes.astype(np.int64) * len(senders) + owners
        order = np.argsort(keys, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
            own_stream, device = list(senders)[owners[own[0]]]
            names = [own_stream] * (own_stream not in (stream, DEFAULT_STREAM)) + [device]
            stated = subjects[codes[own[0]]] if codes[own[0]] >= 0 else device
            yield "/".join(names + [stated] * (stated != device)), batch.take(own)


def _with_labels(batch: Batch, labels: NDArray[np.object_]) -> Batch:
    name = _label_column(batch.schema)
    cells = {c: batch[c.name] for c in batch.schema.columns if c.name != name}
    cells[Column(name, Kind.TEXT, Role.LABEL)] = labels
    return Batch(replace(batch.schema, columns=tuple(cells)), tuple(cells.values()))


def _label_column(schema: Schema) -> str:
    return schema.named(Role.LABEL) or _unused("label", set(schema.names))


def _parts(rows: Any, columns: int) -> Iterator[tuple[bytes, list[Any]]]:
    """Neighbouring frames of one schema, a bounded number of cells at a time."""
    for digest, group in groupby(rows, lambda row: row.digest):
        part, cells = [], 0
        for row in group:
            part.append(row)
            cells += _CELLS_AT_ONCE if row.rows is None else row.rows * columns
            if cells >= _CELLS_AT_ONCE:
                yield digest, part
                part, cells = [], 0
        if part:
            yield digest, part


def _batches(db: Connection, query: export.Query) -> Iterator[Batch]:
    schema = Schema(
        tuple(
            Column(column.name, _KINDS.get(column.type.python_type, Kind.TEXT), Role.OTHER)
            for column in query.selected_columns
        )
    )
    yield _empty(schema)
    for rows in db.execute(query.execution_options(yield_per=_ROWS_AT_ONCE)).partitions():
        yield Batch(schema, tuple(map(_array, zip(*rows, strict=True), schema.columns)))


def _array(cells: Sequence[Any], column: Column) -> NDArray[Any]:
    if column.kind is Kind.INTEGER and None in cells:
        cells = [MISSING_INTEGER if cell is None else cell for cell in cells]
    if column.name == "reasons":
        cells = [", ".join(names or ()) or None for names in cells]
    return np.array(cells, DTYPES[column.kind])


def _empty(schema: Schema) -> Batch:
    return Batch(schema, tuple(np.empty(0, DTYPES[column.kind]) for column in schema.columns))


def _unused(name: str, taken: set[str]) -> str:
    return _unused(f"_{name}", taken) if name in {other.lower() for other in taken} else name


EXPORTS: dict[str, Callable[[Connection, str | None], Iterator[Batch]]] = {
    "readings": readings_of,
    "predictions": lambda db, stream: _batches(db, export.all_predictions(stream)),
    "alerts": lambda db, stream: _batches(db, export.all_alerts(stream)),
}
