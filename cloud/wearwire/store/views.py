"""What each page of the dashboard shows. No query here grows with the number of readings."""

import time
from typing import Any

from sqlalchemy import Connection, Select, func, select

from wearwire.store import quarantine, status, versions
from wearwire.store.alerts import PUBLIC
from wearwire.store.frames import SELECT, StoredFrame, unpack
from wearwire.store.schemas import Schemas
from wearwire.store.tables import alerts, frames, model_groups, subjects, throughput
from wearwire.wire.csv_size import csv_bytes

View = dict[str, Any]

MEASURED = 5_000
LISTED = 200
HISTORY_SECONDS = 120
RATE_SECONDS = 5
MOST_COUNTED = 1_000
_SAMPLED_FRAMES = 16
_SAMPLED_BYTES = 16_384


def overview(db: Connection) -> View:
    # The present second's throughput may not have been written yet.
    now = time.time() - 1
    since = throughput.c.ended_at > now - HISTORY_SECONDS
    history, lags = [0.0] * (HISTORY_SECONDS // RATE_SECONDS), []
    for second in db.execute(select(throughput).where(since, throughput.c.ended_at <= now)):
        age = int((now - second.ended_at) // RATE_SECONDS)
        history[-1 - min(age, len(history) - 1)] += second.readings / RATE_SECONDS
        lags += [second.lag] * (age == 0)
    return status.counts(db) | {
        "readings_per_second": history[-1],
        "history": [list(range(RATE_SECONDS - HISTORY_SECONDS, 1, RATE_SECONDS)), history],
        "lag_seconds": max(lags, default=None),
        "compression_ratio": _compression_ratio(db),
        "unacknowledged": unacknowledged(db),
        "cohorts": status.group_reports(db, None, MEASURED),
    }


def unacknowledged(db: Connection) -> int:
    """Counted up to `MOST_COUNTED`."""
    waiting = select(alerts.c.id).where(alerts.c.acknowledged_at.is_(None)).limit(MOST_COUNTED)
    return db.execute(select(func.count()).select_from(waiting.subquery())).scalar_one()


def subject_list(db: Connection, containing: str = "") -> View:
    """The highest risks first."""
    query = select(
        *subjects.c["id", "name", "risk", "seen_at", "readings"],
        subjects.c.episode.is_not(None).label("alerting"),
        model_groups.c.stream,
    ).join(model_groups, model_groups.c.id == subjects.c.group_id)
    query = query.where(subjects.c.name.icontains(containing, autoescape=True))
    ranked = query.order_by(subjects.c.risk.desc().nulls_last(), subjects.c.name)
    return {"subjects": _rows(db, ranked.limit(LISTED))}


def alert_list(db: Connection, subject_id: int | None = None) -> View:
    """The newest first; over all subjects, those that wait for a person come before the rest."""
    newest = select(*PUBLIC, *alerts.c["subject_id", "ended_at", "acknowledged_at"])
    newest = newest.order_by(alerts.c.id.desc())
    if subject_id is not None:
        return {"alerts": _rows(db, newest.where(alerts.c.subject_id == subject_id).limit(20))}
    waiting = _rows(db, newest.where(alerts.c.acknowledged_at.is_(None)).limit(LISTED))
    seen = [row for row in _rows(db, newest.limit(LISTED)) if row["acknowledged_at"] is not None]
    return {"alerts": waiting + seen}


def model_list(db: Connection) -> View:
    return {"models": versions.listing(db, 20)}


def quarantine_list(db: Connection) -> View:
    return {"messages": quarantine.latest(db, LISTED)}


def synthetic(db: Connection) -> bool:
    schemas = Schemas()
    return any(schemas.of(db, d).synthetic for d in db.scalars(select(model_groups.c.digest)).all())


def _compression_ratio(db: Connection) -> float | None:
    """The latest frames of readings as CSV, over their size as frames."""
    newest = SELECT.order_by(frames.c.id.desc()).limit(_SAMPLED_FRAMES)
    readings = (frame for row in db.execute(newest).all() if (frame := StoredFrame(*row)).group_id)
    schemas, packed, plain = Schemas(), 0, 0
    for frame in readings:
        if packed >= _SAMPLED_BYTES:
            break
        packed += len(frame.payload)
        plain += csv_bytes(unpack([frame], schemas.of(db, frame.digest)))
    return plain / packed if packed else None


def _rows(db: Connection, query: Select[*tuple[Any, ...]]) -> list[View]:
    return [row._asdict() for row in db.execute(query)]
