"""Messages that could not be used, each with the reason."""

from typing import Any

from sqlalchemy import Connection, delete, insert, select

from wearwire.store.tables import quarantine
from wearwire.wire.attribution import storable

MAX_MESSAGES = 10_000
MAX_KEPT_BYTES = 16_384


def add(
    db: Connection, fingerprint: bytes, topic: str, payload: bytes, reason: str, now: float
) -> bool:
    """Keep the start of a message, dropping the oldest past the limit. False if it is there."""
    if db.scalar(select(quarantine.c.id).where(quarantine.c.fingerprint == fingerprint)):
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
    query = select(*quarantine.c["id", "topic", "reason", "received_at", "size"])
    return [
        row._asdict() for row in db.execute(query.order_by(quarantine.c.id.desc()).limit(limit))
    ]
