"""Messages that could not be used, each with the reason."""

from typing import Any

from sqlalchemy import Connection, Select, delete, func, insert, select, update

from wearwire.store.tables import quarantine
from wearwire.wire.attribution import storable

MAX_MESSAGES = 10_000
MAX_KEPT_BYTES = 16_384
_EXCERPT = func.substr(quarantine.c.payload, 1, 256, type_=quarantine.c.payload.type).label(
    "payload"
)
_LISTED = select(*quarantine.c["id", "topic", "reason", "received_at", "size"], _EXCERPT)
_LATEST_FIRST = quarantine.c.received_at.desc(), quarantine.c.id.desc()


def add(
    db: Connection, fingerprint: bytes, topic: str, payload: bytes, reason: str, now: float
) -> bool:
    """Keep the start of a message, dropping the oldest past the limit. False if it is there."""
    again = update(quarantine).where(quarantine.c.fingerprint == fingerprint)
    if db.execute(again.values(times=quarantine.c.times + 1, received_at=now)).rowcount:
        return False
    row = insert(quarantine).values(
        fingerprint=fingerprint,
        topic=storable(topic[:1000]),
        reason=storable(reason[:1000]),
        received_at=now,
        size=len(payload),
        payload=payload[:MAX_KEPT_BYTES],
    )
    newest = db.execute(row.returning(quarantine.c.id)).scalar_one()
    db.execute(delete(quarantine).where(quarantine.c.id <= newest - MAX_MESSAGES))
    return True


def latest(db: Connection, limit: int) -> list[dict[str, Any]]:
    return _page(db, _LISTED, slice(0, limit))


def of_topic(db: Connection, topic: str, page: slice) -> list[dict[str, Any]]:
    return _page(
        db, _LISTED.add_columns(quarantine.c.times).where(quarantine.c.topic == topic), page
    )


def by_topic(db: Connection, page: slice) -> list[dict[str, Any]]:
    """Each topic's latest message, with its number of different `messages` and their `times`."""
    topic = quarantine.c.topic
    totals = select(
        quarantine.c.id,
        func.row_number().over(partition_by=topic, order_by=_LATEST_FIRST).label("rank"),
        func.count().over(partition_by=topic).label("messages"),
        func.sum(quarantine.c.times)
        .over(partition_by=topic)
        .cast(quarantine.c.times.type)
        .label("times"),
    ).subquery()
    query = _LISTED.add_columns(*totals.c["messages", "times"]).where(totals.c.rank == 1)
    return _page(db, query.join_from(quarantine, totals, totals.c.id == quarantine.c.id), page)


def _page(db: Connection, query: Select[*tuple[Any, ...]], page: slice) -> list[dict[str, Any]]:
    found = db.execute(query.order_by(*_LATEST_FIRST).slice(page.start, page.stop))
    return [row._asdict() for row in found]
