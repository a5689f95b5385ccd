"""The store's readings, predictions and alerts as batches. The first gives the columns."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Row, Select, null, select, union_all

from wearwire.store.schemas import Schemas
from wearwire.store.tables import alerts, devices, frames, predictions, spools, subjects, waiting
from wearwire.wire.attribution import current_labels, sent_labels
from wearwire.wire.batch import DTYPES, MISSING_INTEGER, Batch
from wearwire.wire.conform import conform, union
from wearwire.wire.frame import decode_many
from wearwire.wire.schema import Column, Kind, Role, Schema

_CELLS_AT_ONCE = 1 << 20
_ROWS_AT_ONCE = 20_000
_KINDS = {int: Kind.INTEGER, float: Kind.NUMBER}
# The name of a reading, which `wearwire label` takes too.
_ID = {"stream": Kind.TEXT, "device": Kind.TEXT} | dict.fromkeys(
    ("epoch", "seq", "row"), Kind.INTEGER
)


def predictions_of(
    db: Connection, stream: str | None, subject_id: int | None = None
) -> Iterator[Batch]:
    query = _from_devices(
        select(
            devices.c.stream,
            devices.c.name.label("device"),
            spools.c.epoch,
            frames.c.seq,
            predictions.c.row,
            subjects.c.name.label("subject"),
            *predictions.c["time", "risk", "batch_risk", "online_risk", "predicted", "label"],
            *frames.c["model_version", "received_at"],
        )
        .select_from(predictions)
        .join(frames, frames.c.id == predictions.c.frame_id)
        .join(subjects, subjects.c.id == predictions.c.subject_id),
        frames,
        stream,
    )
    query = query if subject_id is None else query.where(subjects.c.id == subject_id)
    return _batches(db, query.order_by(predictions.c.frame_id, predictions.c.row))


def alerts_of(db: Connection, stream: str | None) -> Iterator[Batch]:
    query = select(
        *alerts.c["id", "kind", "stream", "subject", "device", "time", "risk", "threshold"],
        *alerts.c["reasons", "raised_at", "ended_at", "acknowledged_at"],
    ).order_by(alerts.c.id)
    return _batches(db, query if stream is None else query.where(alerts.c.stream == stream))


def readings_of(db: Connection, stream: str | None) -> Iterator[Batch]:
    """Every cell as it was sent, with late labels in place. Each reading's name comes first.

    Where a column of the readings has the same name, ours gets an underscore before it.
    """
    schemas, query = Schemas(), _readings(stream).subquery()
    relabelled = select(query.c.digest, query.c.late_labels.is_not(None)).distinct()
    found = sorted(db.execute(relabelled).all())
    columns = [column for digest, _ in found for column in schemas.of(db, digest).columns]
    labels = {digest: _label_column(schemas[digest]) for digest, late in found if late}
    data = union([*columns, *(Column(name, Kind.TEXT) for name in labels.values())])
    taken = {column.name for column in data}
    ids = [Column(_unused(name, taken), kind, Role.OTHER) for name, kind in _ID.items()]
    schema = Schema((*ids, *data))
    yield _empty(schema)
    ordered = select(query).order_by(query.c.id.is_(None), query.c.id, query.c.seq)
    for digest, part in _parts(db.execute(ordered.execution_options(yield_per=256)), len(data)):
        batch, sizes = decode_many([row.payload for row in part], schemas[digest])
        cells = dict(zip((column.name for column in data), conform(batch, data), strict=True))
        if digest in labels:
            late = [(size, row.late_labels) for size, row in zip(sizes, part, strict=True)]
            sent = sent_labels(batch)
            standing = current_labels(sent, late)
            cells[labels[digest]] = np.where(standing == sent, cells[labels[digest]], standing)
        names = [
            np.repeat(np.array([row._mapping[name] for row in part], DTYPES[kind]), sizes)
            for name, kind in list(_ID.items())[:-1]
        ]
        rows = np.arange(len(batch)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        yield Batch(schema, (*names, rows, *cells.values()))


def _label_column(schema: Schema) -> str:
    return schema.named(Role.LABEL) or _unused("label", set(schema.names))


def _readings(stream: str | None) -> Any:
    """Frames of readings, with those that still wait for an earlier frame."""
    names = (devices.c.stream, devices.c.name.label("device"), spools.c.epoch)
    scored = select(*frames.c["id", "seq", "digest", "rows", "late_labels", "payload"], *names)
    held = select(null(), *waiting.c["seq", "digest"], null(), null(), waiting.c.payload, *names)
    return union_all(
        _from_devices(scored.select_from(frames), frames, stream).where(
            frames.c.group_id.is_not(None)
        ),
        _from_devices(held.select_from(waiting), waiting, stream).where(
            waiting.c.channel != "labels", waiting.c.digest.is_not(None)
        ),
    )


def _parts(rows: Any, columns: int) -> Iterator[tuple[bytes, list[Row[*tuple[Any, ...]]]]]:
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


def _from_devices(
    query: Select[*tuple[Any, ...]], table: Any, stream: str | None
) -> Select[*tuple[Any, ...]]:
    query = query.join(spools, spools.c.id == table.c.spool_id)
    query = query.join(devices, devices.c.id == spools.c.device_id)
    return query if stream is None else query.where(devices.c.stream == stream)


def _batches(db: Connection, query: Select[*tuple[Any, ...]]) -> Iterator[Batch]:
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


EXPORTS = {"readings": readings_of, "predictions": predictions_of, "alerts": alerts_of}
