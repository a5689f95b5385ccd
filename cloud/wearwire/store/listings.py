"""The queries behind the dashboard. None of them grows with the number of readings."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, Select, case, func, select

from wearwire.store.alerts import PUBLIC
from wearwire.store.frames import SELECT, StoredFrame, newest_first
from wearwire.store.recent import PROBABILITY, as_risk
from wearwire.store.tables import (
    alerts,
    frames,
    model_groups,
    predictions,
    spans,
    subjects,
    throughput,
)

Record = dict[str, Any]

LISTED = 200
MOST_COUNTED = 1_000


def subject_list(db: Connection, containing: str) -> list[Record]:
    """The highest risks first. Subjects with no positive class have none, and follow by name."""
    risk = case((model_groups.c.positive.is_not(None), subjects.c.risk)).label("risk")
    query = select(
        *subjects.c["id", "name", "seen_at", "readings"],
        risk,
        subjects.c.episode.is_not(None).label("alerting"),
        model_groups.c.stream,
    ).join(model_groups, model_groups.c.id == subjects.c.group_id)
    query = query.where(subjects.c.name.icontains(containing, autoescape=True))
    listed = _records(db, query.order_by(risk.desc().nulls_last(), subjects.c.name).limit(LISTED))
    classes = _latest_classes(db, [row["id"] for row in listed if row["risk"] is None])
    return [
        row | classes.get(row["id"], {"predicted": None, "probability": None}) for row in listed
    ]


def _latest_classes(db: Connection, subject_ids: list[int]) -> dict[int, Record]:
    """The class last `predicted` for each subject that has been scored, and its `probability`."""
    own = select(spans).join(predictions, predictions.c.frame_id == spans.c.frame_id)
    own = own.where(spans.c.subject_id == subjects.c.id, predictions.c.subject_id == subjects.c.id)
    last = own.order_by(spans.c.frame_id.desc(), predictions.c.row.desc()).limit(1)
    values = (predictions.c.predicted, PROBABILITY)
    query = select(subjects.c.id, *(last.with_only_columns(v).label(v.name) for v in values))
    query = query.where(subjects.c.id.in_(subject_ids), subjects.c.risk.is_not(None))
    return {row["id"]: row for row in _records(db, query)}


def subject(db: Connection, subject_id: int) -> Row[*tuple[Any, ...]] | None:
    return db.execute(select(subjects).where(subjects.c.id == subject_id)).first()


def frames_of(db: Connection, subject_id: int, readings: int) -> list[StoredFrame]:
    """Enough of a subject's latest frames to hold that many readings, oldest first."""
    query = SELECT.join(spans, spans.c.frame_id == frames.c.id)
    query = query.where(spans.c.subject_id == subject_id).order_by(spans.c.frame_id.desc())
    return newest_first(db, query, readings)[::-1]


def predictions_of(db: Connection, subject_id: int, ids: list[int]) -> dict[tuple[int, int], Any]:
    """A subject's predictions in these frames, by (frame, row)."""
    query = select(*predictions.c["frame_id", "row", "predicted"], as_risk("risk"), PROBABILITY)
    query = query.where(predictions.c.frame_id.in_(ids), predictions.c.subject_id == subject_id)
    return {(found.frame_id, found.row): found for found in db.execute(query)}


def alert_list(db: Connection, subject_id: int | None = None) -> list[Record]:
    """The newest first; over all subjects, the unacknowledged come before the rest."""
    newest = select(*PUBLIC, *alerts.c["subject_id", "ended_at", "acknowledged_at"])
    newest = newest.order_by(alerts.c.id.desc())
    if subject_id is not None:
        return _records(db, newest.where(alerts.c.subject_id == subject_id).limit(20))
    waiting = _records(db, newest.where(alerts.c.acknowledged_at.is_(None)).limit(LISTED))
    latest = _records(db, newest.limit(LISTED))
    return waiting + [alert for alert in latest if alert["acknowledged_at"] is not None]


def unacknowledged(db: Connection) -> int:
    """Counted up to `MOST_COUNTED`."""
    waiting = select(alerts.c.id).where(alerts.c.acknowledged_at.is_(None)).limit(MOST_COUNTED)
    return db.execute(select(func.count()).select_from(waiting.subquery())).scalar_one()


def throughput_between(db: Connection, start: float, end: float) -> Sequence[Any]:
    within = throughput.c.ended_at > start, throughput.c.ended_at <= end
    return db.execute(select(throughput).where(*within)).all()


def newest_frames(db: Connection, count: int) -> list[StoredFrame]:
    return newest_first(db, SELECT.order_by(frames.c.id.desc()).limit(count), None)


def _records(db: Connection, query: Select[*tuple[Any, ...]]) -> list[Record]:
    return [row._asdict() for row in db.execute(query)]
