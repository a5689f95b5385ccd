"""Frames that are stored, but wait for an earlier one before they are scored."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, insert, select

from wearwire.store.driver import Prepared
from wearwire.store.rows import where_among
from wearwire.store.tables import devices, spools, waiting


class WaitingFrame(NamedTuple):
    """A rejected frame holds its place in the order, with no digest and no payload."""

    spool_id: int
    seq: int
    channel: str
    digest: bytes | None
    payload: bytes
    fingerprint: bytes
    received_at: float


def add(db: Connection, rows: Sequence[WaitingFrame]) -> None:
    if rows:
        db.execute(insert(waiting), [row._asdict() for row in rows])


def earliest(db: Connection, spool_id: int, limit: int) -> list[WaitingFrame]:
    query = select(waiting).where(waiting.c.spool_id == spool_id).order_by(waiting.c.seq)
    return [WaitingFrame(*row) for row in db.execute(query.limit(limit))]


def remove(db: Connection, spool_id: int, seqs: Collection[int]) -> int:
    these = delete(waiting).where(waiting.c.spool_id == spool_id, waiting.c.seq.in_(seqs))
    return db.execute(these).rowcount


def due(db: Connection, stream: str | None, partitions: list[int], before: float) -> set[int]:
    """Spools whose next frame is here, or that have waited for it since `before`."""
    return {key for (key,) in _due(stream).run(db, partitions=partitions, before=before)}


@cache
def _due(stream: str | None) -> Prepared:
    heads = (
        select(
            waiting.c.spool_id,
            func.min(waiting.c.seq).label("seq"),
            func.min(waiting.c.received_at).label("since"),
        )
        .group_by(waiting.c.spool_id)
        .subquery()
    )
    query = (
        select(spools.c.id)
        .join(heads, heads.c.spool_id == spools.c.id)
        .join(devices, devices.c.id == spools.c.device_id)
        .where((heads.c.seq <= spools.c.next_seq) | (heads.c.since < bindparam("before")))
    )
    query = query if stream is None else query.where(devices.c.stream == stream)
    return Prepared(where_among(query, devices.c.partition, "partitions"))
