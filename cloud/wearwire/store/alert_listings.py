"""The dashboard's queries for alerts."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, FromClause, bindparam, func, select

from wearwire.store.alerts import PUBLIC
from wearwire.store.listings import Record, records
from wearwire.store.tables import alerts, frames, predictions, spans, subjects

MOST_COUNTED = 1_000
MOST_DRAWN = 1_000
STATES = ("ongoing", "over", "unacknowledged", "acknowledged")

_LISTED = select(
    *PUBLIC,
    *alerts.c["subject_id", "peak", "ended_at", "acknowledged_at"],
    select(subjects.c.group_id).where(subjects.c.id == alerts.c.subject_id).label("cohort"),
    select(frames.c.offset + alerts.c.row + 1)
    .where(frames.c.id == alerts.c.frame_id)
    .label("number"),
).order_by(alerts.c.id.desc())
_ONGOING = alerts.c.ended_at.is_(None)
_UNSEEN = select(alerts.c.id).where(alerts.c.acknowledged_at.is_(None)).limit(MOST_COUNTED)
_COUNT_UNSEEN = select(func.count()).select_from(_UNSEEN.subquery())
_OF_SUBJECT = _LISTED.where(alerts.c.subject_id == bindparam("subject")).limit(bindparam("count"))


class AlertFilter(NamedTuple):
    """`unacknowledged` alerts include those acknowledged after `since`, so no row slips away."""

    state: str | None = None
    kind: str | None = None
    containing: str = ""
    subject_id: int | None = None
    since: float | None = None

    def conditions(self) -> Iterator[ColumnElement[bool]]:
        seen = alerts.c.acknowledged_at
        if self.state == "unacknowledged":
            yield seen.is_(None) if self.since is None else seen.is_(None) | (seen > self.since)
        elif self.state == "acknowledged":
            yield seen.is_not(None)
        elif self.state is not None:
            yield _ONGOING if self.state == "ongoing" else ~_ONGOING
        if self.kind is not None:
            yield alerts.c.kind == self.kind
        if self.containing:
            yield alerts.c.subject.icontains(self.containing, autoescape=True)
        if self.subject_id is not None:
            yield alerts.c.subject_id == self.subject_id


def page_of(db: Connection, wanted: AlertFilter, page: slice) -> list[Record]:
    """The ongoing ones and then the rest, each with the newest first."""
    query = _LISTED.where(*wanted.conditions())
    found = records(db, query.where(_ONGOING).limit(page.stop))
    start, stop = max(page.start - len(found), 0), page.stop - len(found)
    # Adding 0 keeps the planner on the order of the primary key.
    over = query.where((alerts.c.ended_at + 0).is_not(None))
    return found[page] + records(db, over.slice(start, stop))


def of_subject(db: Connection, subject_id: int, count: int) -> list[Record]:
    """A subject's latest alerts, the ongoing ones first."""
    found = records(db, _OF_SUBJECT, {"subject": subject_id, "count": count})
    return sorted(found, key=lambda alert: alert["ended_at"] is not None)


def unacknowledged(db: Connection) -> int:
    """Counted up to `MOST_COUNTED`."""
    return db.execute(_COUNT_UNSEEN).scalar_one()


def _place(source: FromClause, frame_id: Any, row: Any) -> tuple[FromClause, Any, Any]:
    """Joins a reading's time, and its number among its device's readings."""
    span, frame = spans.alias(), frames.alias()
    # In an outer join, SQLite would first work out the whole view.
    made = select(predictions.c.time).where(
        predictions.c.frame_id == frame_id, predictions.c.row == row
    )
    own = (span.c.subject_id == alerts.c.subject_id) & (span.c.frame_id == frame_id)
    source = source.outerjoin(span, own).outerjoin(frame, frame.c.id == frame_id)
    return source, func.coalesce(made.scalar_subquery(), span.c.end), frame.c.offset + row + 1


_BEGUN, _, _NUMBER = _place(alerts, alerts.c.frame_id, alerts.c.row)
_ENDED, _END_TIME, _END_NUMBER = _place(_BEGUN, alerts.c.end_frame_id, alerts.c.end_row)
_PLACED = (
    select(
        *alerts.c["id", "kind", "frame_id", "raised_at", "ended_at", "time"],
        _END_TIME.label("end_time"),
        _NUMBER.label("number"),
        _END_NUMBER.label("end_number"),
    )
    .select_from(_ENDED)
    .where(alerts.c.subject_id == bindparam("subject"))
)
# Adding 0 keeps the planner on the index by subject.
_OVER_FRAMES = (
    _PLACED.where(
        alerts.c.frame_id + 0 <= bindparam("last"),
        (alerts.c.end_frame_id >= bindparam("first"))
        | (
            alerts.c.end_frame_id.is_(None)
            & (_ONGOING | (alerts.c.frame_id + 0 >= bindparam("run")))
        ),
    )
    .order_by(alerts.c.id.desc())
    .limit(MOST_DRAWN)
)


def over_frames(db: Connection, subject_id: int, run: int, first: int, last: int) -> list[Record]:
    """Where a subject's alerts begin and end, for those that were open during these frames."""
    return records(
        db, _OVER_FRAMES, {"subject": subject_id, "run": run, "first": first, "last": last}
    )


def placed(db: Connection, subject_id: int, alert_id: int) -> Record | None:
    found = records(db, _PLACED.where(alerts.c.id == alert_id), {"subject": subject_id})
    return found[0] if found else None
