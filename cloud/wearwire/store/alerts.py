"""Alerts, which are also their own outbox."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from sqlalchemy import Connection, bindparam, false, insert, select, update

from wearwire.store.tables import alerts, devices

Channel = Literal["published", "posted"]
# What an alert says to whoever receives it.
PUBLIC = alerts.c[
    "id", "kind", "stream", "subject", "device", "raised_at", "time", "risk", "threshold", "reasons"
]
_INSERT = insert(alerts)
_END = update(alerts).where(alerts.c.key == bindparam("episode"))


def add(db: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        db.execute(_INSERT, rows)


def end(db: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    """Close each `episode`."""
    if rows:
        db.execute(_END, rows)


def raise_for_silence(
    db: Connection, stream: str | None, partitions: list[int], since: float, now: float, post: bool
) -> int:
    """One alert for each device that has sent no reading since then."""
    quiet = update(devices).where(
        devices.c.partition.in_(partitions), devices.c.seen_at < since, ~devices.c.silent
    )
    quiet = quiet if stream is None else quiet.where(devices.c.stream == stream)
    rows = [
        {
            "key": _silence_key(device),
            "kind": "offline",
            "stream": device.stream,
            "device": device.name,
            "partition": device.partition,
            "subject": device.subject or device.name,
            "raised_at": now,
            "posted": not post,
        }
        for device in db.execute(quiet.values(silent=True).returning(devices))
    ]
    add(db, rows)
    return len(rows)


def end_silence(db: Connection, device_ids: Collection[int], now: float) -> None:
    """Call it before the devices are marked as seen."""
    if device_ids:
        back = db.execute(select(devices).where(devices.c.id.in_(device_ids)))
        end(db, [{"episode": _silence_key(d), "ended_at": now} for d in back])


def _silence_key(device: Any) -> str:
    return f"offline/{device.id}/{device.seen_at:.6f}"


def unsent(
    db: Connection, channel: Channel, stream: str | None, partitions: list[int], limit: int
) -> list[dict[str, Any]]:
    query = select(*PUBLIC).where(alerts.c[channel] == false(), alerts.c.partition.in_(partitions))
    query = query if stream is None else query.where(alerts.c.stream == stream)
    return [row._asdict() for row in db.execute(query.order_by(alerts.c.id).limit(limit))]


def mark_sent(db: Connection, channel: Channel, ids: Collection[int]) -> None:
    db.execute(update(alerts).where(alerts.c.id.in_(ids)).values({channel: True}))


def acknowledge(db: Connection, alert_id: int, now: float) -> bool:
    """False if there is no such alert. The first acknowledgement is the one that is kept."""
    this = alerts.c.id == alert_id
    unseen = update(alerts).where(this, alerts.c.acknowledged_at.is_(None))
    db.execute(unseen.values(acknowledged_at=now))
    return db.scalar(select(alerts.c.id).where(this)) is not None
