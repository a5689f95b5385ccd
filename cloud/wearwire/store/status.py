"""Counts of what a store holds."""

from typing import Any

from sqlalchemy import Connection, Row, case, func, select

from wearwire.inference.states import State
from wearwire.store.alerts import KINDS
from wearwire.store.leases import Now
from wearwire.store.recent import PROBABILITY, as_risk
from wearwire.store.tables import (
    alerts,
    devices,
    model_groups,
    prediction_blocks,
    predictions,
    quarantine,
    spools,
    subjects,
    workers,
)


def counts(db: Connection, stream: str | None = None) -> dict[str, int]:
    """`readings` are those stored now; `predictions` and `learned` include pruned readings'."""
    own = [] if stream is None else [devices.c.stream == stream]
    totals = {
        "readings": spools.c.readings - spools.c.pruned,
        **{name: spools.c[name] for name in ("predictions", "learned", "unscored", "pruned")},
        "withheld": spools.c.withheld,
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


def latest_prediction(db: Connection) -> Row[str, float | None, float | None, str | None] | None:
    """Its subject's `name`, the class `predicted`, and its `risk` or that class's `probability`."""
    query = select(subjects.c.name, as_risk("risk"), PROBABILITY, predictions.c.predicted)
    query = query.join(subjects, subjects.c.id == predictions.c.subject_id)
    last = select(func.max(prediction_blocks.c.frame_id)).scalar_subquery()
    newest = query.where(predictions.c.frame_id == last).order_by(predictions.c.row.desc())
    return db.execute(newest.limit(1)).first()


def living_workers(db: Connection) -> int:
    return db.execute(select(func.count()).where(workers.c.expires_at > Now())).scalar_one()


def monitored_streams(db: Connection) -> set[str]:
    """Those of the store's streams that a living worker hears. On any other no state is true."""
    hearing = select(workers.c.stream).where(workers.c.expires_at > Now(), ~workers.c.cut_off)
    served = set(db.scalars(hearing))
    return {s for s in streams_heard(db) if None in served or s in served}


def states(db: Connection, stream: str | None = None) -> dict[str, int]:
    """How many subjects are in each state."""
    counted = select(subjects.c.state, func.count()).group_by(subjects.c.state)
    if stream is not None:
        own = select(model_groups.c.id).where(model_groups.c.stream == stream)
        counted = counted.where(subjects.c.group_id.in_(own))
    return {state.value: 0 for state in State} | dict(db.execute(counted).all())


def needing_attention(db: Connection, stream: str | None, most: int) -> list[dict[str, Any]]:
    """Subjects that are neither ok nor finished, the most urgent first, then ok ones that have
    lost a sensor.
    """
    urgent = [state.value for state in State if state != State.FINISHED]
    query = select(
        model_groups.c.stream,
        subjects.c.name.label("subject"),
        *subjects.c["state", "reason", "risk"],
        subjects.c.state_at.label("since"),
    ).join(model_groups, model_groups.c.id == subjects.c.group_id)
    query = query if stream is None else query.where(model_groups.c.stream == stream)
    rank = case({state: at for at, state in enumerate(urgent)}, value=subjects.c.state)
    query = query.where((subjects.c.state != State.OK.value) | subjects.c.state_alert.is_not(None))
    query = query.where(subjects.c.state.in_(urgent)).order_by(rank, subjects.c.name)
    return [row._asdict() for row in db.execute(query.limit(most))]


def alerts_by_kind(db: Connection, stream: str | None) -> dict[str, int]:
    own = [] if stream is None else [alerts.c.stream == stream]
    counted = select(alerts.c.kind, func.count()).where(*own).group_by(alerts.c.kind)
    return dict.fromkeys(KINDS, 0) | dict(db.execute(counted).all())


def last_heard(db: Connection) -> dict[int, float]:
    """When each model group's latest reading came."""
    heard = select(subjects.c.group_id, func.max(subjects.c.seen_at)).group_by(subjects.c.group_id)
    return {group: at or 0 for group, at in db.execute(heard)}


def streams_heard(db: Connection, device: str | None = None) -> list[str]:
    """Those on which a reading has come, from any device or from this one."""
    heard = select(devices.c.stream).where(devices.c.seen_at.is_not(None)).distinct()
    return sorted(db.scalars(heard if device is None else heard.where(devices.c.name == device)))
