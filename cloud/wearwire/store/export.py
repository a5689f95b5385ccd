"""The queries that read out a whole store, or one stream of it."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, Select, Subquery, Table, literal, null, select, union_all

from wearwire.store import heads
from wearwire.store.recent import PROBABILITY, as_risk
from wearwire.store.tables import (
    alerts,
    devices,
    frame_heads,
    frames,
    predictions,
    spools,
    subjects,
    waiting,
)

Query = Select[*tuple[Any, ...]]

_SENDER = (devices.c.stream, devices.c.name.label("device"), spools.c.epoch)


class SentFrame(NamedTuple):
    """`rows` is None while the frame waits for an earlier one."""

    seq: int
    digest: bytes
    rows: int | None
    late_labels: list[str | None] | None
    stream: str
    device: str
    epoch: int
    payload: bytes


def all_predictions(stream: str | None) -> Query:
    """A prediction has risks or, with no positive class, its class's `probability`."""
    query = select(
        *_SENDER,
        frames.c.seq,
        predictions.c.row,
        subjects.c.name.label("subject"),
        predictions.c.time,
        *map(as_risk, ("risk", "batch_risk", "online_risk")),
        *predictions.c["predicted", "label"],
        *frames.c["model_version", "received_at"],
        PROBABILITY,
    ).join_from(predictions, frames, frames.c.id == predictions.c.frame_id)
    query = query.join(subjects, subjects.c.id == predictions.c.subject_id)
    return _with_sender(query, frames, stream).order_by(predictions.c.frame_id, predictions.c.row)


def all_alerts(stream: str | None) -> Query:
    query = select(
        *alerts.c["id", "kind", "stream", "subject", "device", "time", "risk", "threshold"],
        *alerts.c["reasons", "raised_at", "ended_at", "acknowledged_at"],
    ).order_by(alerts.c.id)
    return query if stream is None else query.where(alerts.c.stream == stream)


def all_frames(db: Connection, stream: str | None) -> Iterator[SentFrame]:
    """Frames of readings in the order of scoring, then those that wait for an earlier frame."""
    found = _frames(stream)
    ordered = select(found).order_by(found.c.id.is_(None), found.c.id, found.c.seq)
    for row in db.execute(ordered.execution_options(yield_per=256)):
        yield SentFrame._make((*row[1:-3], heads.join(row.seq, row.rows, *row[-3:])))


def digests(db: Connection, stream: str | None) -> Sequence[Row[bytes, bool]]:
    """The distinct pairs of a frame's schema, and whether it has late labels."""
    found = _frames(stream)
    return sorted(db.execute(select(found.c.digest, found.c.late_labels.is_not(None)).distinct()))


def _frames(stream: str | None) -> Subquery:
    scored = select(*frames.c["id", "seq"], frame_heads.c.digest, *frames.c["rows", "late_labels"])
    scored = scored.add_columns(*_SENDER, *heads.PARTS).select_from(heads.WITH_HEADS)
    scored = scored.where(frames.c.group_id.is_not(None))
    whole = literal(b""), null(), waiting.c.payload
    held = select(null(), *waiting.c["seq", "digest"], null(), null(), *_SENDER, *whole)
    held = held.select_from(waiting).where(
        waiting.c.channel != "labels", waiting.c.digest.is_not(None)
    )
    both = _with_sender(scored, frames, stream), _with_sender(held, waiting, stream)
    return union_all(*both).subquery()


def _with_sender(query: Query, table: Table, stream: str | None) -> Query:
    query = query.join(spools, spools.c.id == table.c.spool_id)
    query = query.join(devices, devices.c.id == spools.c.device_id)
    return query if stream is None else query.where(devices.c.stream == stream)
