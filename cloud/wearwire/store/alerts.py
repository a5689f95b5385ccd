"""Alerts, which are also their own outbox."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

from sqlalchemy import Connection, bindparam, case, false, func, insert, select, update

from wearwire.store.tables import alerts, devices

Channel = Literal["published", "posted"]
# What an alert says to whoever receives it.
PUBLIC = alerts.c[
    "id", "kind", "stream", "subject", "device", "raised_at", "time", "risk", "threshold", "reasons"
]
# In the order in which they are sent.
KINDS = ("risk", "offline")
# An alert that the webhook has failed this often goes after all the others.
PATIENCE = 3
# Fifteen digits, which JavaScript and spreadsheets hold exactly.
_IDS_A_SECOND = 100_000
_LAST_ID = select(func.max(alerts.c.id))
_URGENCY = case({kind: rank for rank, kind in enumerate(KINDS)}, value=alerts.c.kind)
_INSERT = insert(alerts)
_END = update(alerts).where(alerts.c.key == bindparam("episode"))


def add(db: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    """Ids follow the clock, so a store that is restored from a backup uses none of them again."""
    if rows:
        first = max(int(rows[0]["raised_at"] * _IDS_A_SECOND), (db.scalar(_LAST_ID) or 0) + 1)
        db.execute(_INSERT, [{**row, "id": alert_id} for alert_id, row in enumerate(rows, first)])


def end(db: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    """Close each `episode`."""
    if rows:
        db.execute(_END, rows)


def raise_for_silence(
    db: Connection, stream: str | None, partitions: list[int], since: float, now: float, post: bool
) -> int:
    """One alert for each device that has sent no reading since then."""
    # A device that was last seen after `now` has sent nothing since the clock was set back.
    unheard = ~devices.c.seen_at.between(since, now)
    quiet = update(devices).where(devices.c.partition.in_(partitions), unheard, ~devices.c.silent)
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
    db: Connection,
    channel: Channel,
    stream: str | None,
    partitions: list[int],
    now: float,
    limit: int,
) -> list[dict[str, Any]]:
    """Those that are due, the most urgent first."""
    query = select(*PUBLIC).where(alerts.c[channel] == false(), alerts.c.partition.in_(partitions))
    query = query if stream is None else query.where(alerts.c.stream == stream)
    if channel == "posted":
        query = query.where(alerts.c.post_at <= now)
        query = query.order_by(alerts.c.post_failures >= PATIENCE, _URGENCY, alerts.c.post_at)
    return [row._asdict() for row in db.execute(query.order_by(_URGENCY, alerts.c.id).limit(limit))]


def count_failure(db: Connection, alert_id: int) -> int:
    """Returns how often the webhook has now failed this alert."""
    failed = (
        update(alerts)
        .where(alerts.c.id == alert_id)
        .values(post_failures=alerts.c.post_failures + 1)
    )
    failures: int = db.execute(failed.returning(alerts.c.post_failures)).scalar_one()
    return failures


def put_off(db: Connection, alert_id: int, until: float) -> None:
    db.execute(update(alerts).where(alerts.c.id == alert_id).values(post_at=until))


def backlog(db: Connection, stream: str | None) -> dict[str, int]:
    """Alerts yet to be published, yet to be posted, and of the latter, already refused."""
    own = [] if stream is None else [alerts.c.stream == stream]
    unposted = alerts.c.posted == false()
    which = {
        "unpublished": alerts.c.published == false(),
        "unposted": unposted,
        "refused": unposted & (alerts.c.post_failures > 0),
    }
    return {
        name: db.execute(select(func.count()).where(these, *own)).scalar_one()
        for name, these in which.items()
    }


def mark_sent(db: Connection, channel: Channel, ids: Collection[int]) -> None:
    db.execute(update(alerts).where(alerts.c.id.in_(ids)).values({channel: True}))


def acknowledge(db: Connection, alert_id: int, now: float) -> bool:
    """False if there is no such alert. The first acknowledgement is the one that is kept."""
    this = alerts.c.id == alert_id
    unseen = update(alerts).where(this, alerts.c.acknowledged_at.is_(None))
    db.execute(unseen.values(acknowledged_at=now))
    return db.scalar(select(alerts.c.id).where(this)) is not None
