"""What a store holds, and how its models are doing."""

from typing import Any

from sqlalchemy import Connection, Row, func, select

from wearwire.store import gaps, model_groups
from wearwire.store.alerts import backlog
from wearwire.store.leases import Now
from wearwire.store.performance import measure
from wearwire.store.schemas import Schemas
from wearwire.store.tables import (
    alerts,
    devices,
    predictions,
    quarantine,
    spools,
    subjects,
    workers,
)

_HEADLINE = ("auc", "batch_auc", "online_auc", "no_change_auc", "sensitivity", "specificity")


def status(db: Connection, stream: str | None, limit: int | None) -> dict[str, Any]:
    """Counts, and metrics over each model group's latest `limit` predictions.

    The metrics at the top are those of the model group that was heard from last.
    """
    reports = group_reports(db, stream, limit)
    latest = reports[0] if reports else {}
    headline = {name: latest.get(name) for name in (*_HEADLINE, "accuracy", "model_version")}
    missing = gaps.of_stream(db, stream)
    return counts(db, stream) | {
        "alerts": alert_count(db, stream),
        "alert_backlog": backlog(db, stream),
        "missing_frames": sum(gap.last_seq - gap.first_seq + 1 for gap in missing),
        "gaps": [gap._asdict() for gap in missing],
        **headline,
        "cohorts": reports,
    }


def counts(db: Connection, stream: str | None = None) -> dict[str, int]:
    """`readings` are those stored now; `predictions` and `learned` include pruned readings'."""
    own = [] if stream is None else [devices.c.stream == stream]
    totals = {
        "readings": spools.c.readings - spools.c.pruned,
        **{name: spools.c[name] for name in ("predictions", "learned", "unscored", "pruned")},
        "waiting_frames": spools.c.waiting,
        "stored_bytes": spools.c.bytes,
    }
    summed = select(*map(func.sum, totals.values())).select_from(spools)
    row = db.execute(summed.join(devices, devices.c.id == spools.c.device_id).where(*own)).one()
    heard = select(func.count(), func.count().filter(~devices.c.silent))
    known, online = db.execute(heard.where(devices.c.seen_at.is_not(None), *own)).one()
    return {name: int(total or 0) for name, total in zip(totals, row, strict=True)} | {
        "quarantined": db.execute(select(func.count()).select_from(quarantine)).scalar_one(),
        "devices": known,
        "devices_online": online,
        "workers": living_workers(db),
    }


def alert_count(db: Connection, stream: str | None = None) -> int:
    own = [] if stream is None else [alerts.c.stream == stream]
    return db.execute(select(func.count()).select_from(alerts).where(*own)).scalar_one()


def latest_prediction(db: Connection) -> Row[str, float | None, str | None] | None:
    """Its subject's `name`, its `risk`, and the class `predicted`."""
    query = select(subjects.c.name, predictions.c.risk, predictions.c.predicted)
    query = query.join(subjects, subjects.c.id == predictions.c.subject_id)
    newest = query.order_by(predictions.c.frame_id.desc(), predictions.c.row.desc())
    return db.execute(newest.limit(1)).first()


def living_workers(db: Connection) -> int:
    return db.execute(select(func.count()).where(workers.c.expires_at > Now())).scalar_one()


def group_reports(db: Connection, stream: str | None, limit: int | None) -> list[dict[str, Any]]:
    """The model group that was heard from last comes first."""
    heard = select(subjects.c.group_id, func.max(subjects.c.seen_at)).group_by(subjects.c.group_id)
    seen_at = {group: at or 0 for group, at in db.execute(heard)}
    schemas = Schemas()
    return [
        {
            "cohort": row.id,
            "stream": row.stream,
            "features": len((schema := schemas.of(db, row.digest)).features),
            "synthetic": schema.synthetic,
            "classes": row.classes,
            "positive": row.positive_class,
            "model_version": row.model_version,
            "alert_threshold": row.alert_threshold,
            "drifted_at": row.drifted_at,
            **measure(db, row, schema, limit),
        }
        for row in sorted(model_groups.of_stream(db, stream), key=lambda c: -seen_at.get(c.id, 0))
    ]
