"""Alerts, which are also their own outbox."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

from sqlalchemy import Connection, bindparam, case, false, func, insert, select, update

from wearwire.store.driver import Prepared
from wearwire.store.rows import save, where_among
from wearwire.store.tables import alerts
from wearwire.wire.topics import partition

Channel = Literal["published", "posted"]
# What an alert says to whoever receives it.
PUBLIC = alerts.c[
    "id", "kind", "stream", "subject", "device", "raised_at", "time", "risk", "threshold", "reasons"
]
# In the order in which they are sent.
KINDS = ("limit", "risk", "out of range", "no signal", "offline", "unscored")
# An alert that the webhook has failed this often goes after all the others.
PATIENCE = 3
# Fifteen digits, which JavaScript and spreadsheets hold exactly.
_IDS_A_SECOND = 100_000
_LAST_ID = select(func.max(alerts.c.id))
_URGENCY = case({kind: rank for rank, kind in enumerate(KINDS)}, value=alerts.c.kind)
_INSERT = insert(alerts)
_END = update(alerts).where(alerts.c.key == bindparam("episode"))
_PEAKS = Prepared(where_among(select(*alerts.c["id", "key", "peak"]), alerts.c.key, "keys"))


class _Peak(NamedTuple):
    id: int
    peak: float


class NewAlert(NamedTuple):
    """The fields from `subject_id` on describe the reading that raised it, if one did."""

    key: str
    kind: str
    stream: str
    device: str
    subject: str
    raised_at: float
    subject_id: int | None = None
    frame_id: int | None = None
    row: int | None = None
    time: float | None = None
    risk: float | None = None
    threshold: float | None = None
    reasons: list[str] | None = None


class Ending(NamedTuple):
    """When the alert with the key `episode` ended, and at which reading, if one ended it."""

    episode: str
    ended_at: float
    end_frame_id: int | None = None
    end_row: int | None = None


def add(db: Connection, new: Sequence[NewAlert], post: bool) -> None:
    """Ids follow the clock, so a store that is restored from a backup uses none of them again."""
    if new:
        first = max(int(new[0].raised_at * _IDS_A_SECOND), (db.scalar(_LAST_ID) or 0) + 1)
        rows = [
            alert._asdict() | {"id": n, "partition": partition(alert.device), "posted": not post}
            for n, alert in enumerate(new, first)
        ]
        db.execute(_INSERT, rows)


def end(db: Connection, endings: Sequence[Ending]) -> None:
    if endings:
        db.execute(_END, [ending._asdict() for ending in endings])


def raise_peaks(db: Connection, risks: Mapping[str, float]) -> None:
    """Keep the highest risk that each alert, named by its key, has reached."""
    stored = _PEAKS.run(db, keys=list(risks)) if risks else ()
    higher = [
        _Peak(row, risks[key]) for row, key, peak in stored if peak is None or peak < risks[key]
    ]
    save(db, alerts, higher, ("peak",))


def unsent(
    db: Connection,
    channel: Channel,
    stream: str | None,
    partitions: list[int],
    now: float,
    limit: int,
) -> list[dict[str, Any]]:
    """Those that are due, the most urgent first."""
    due = _unsent(channel, stream, limit).run(db, partitions=partitions, now=now)
    return [dict(zip(PUBLIC.keys(), row, strict=True)) for row in due]


@cache
def _unsent(channel: Channel, stream: str | None, limit: int) -> Prepared:
    query = select(*PUBLIC).where(alerts.c[channel] == false())
    query = query if stream is None else query.where(alerts.c.stream == stream)
    if channel == "posted":
        query = query.where(alerts.c.post_at <= bindparam("now"))
        query = query.order_by(alerts.c.post_failures >= PATIENCE, _URGENCY, alerts.c.post_at)
    query = query.order_by(_URGENCY, alerts.c.id).limit(limit)
    return Prepared(where_among(query, alerts.c.partition, "partitions"))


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


def acknowledge(db: Connection, ids: Collection[int], now: float | None) -> bool:
    """False if none exists. The first acknowledgement is kept, until None takes it back."""
    at = now and func.coalesce(alerts.c.acknowledged_at, now)
    return bool(
        db.execute(update(alerts).where(alerts.c.id.in_(ids)).values(acknowledged_at=at)).rowcount
    )
