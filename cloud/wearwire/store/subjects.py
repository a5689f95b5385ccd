"""Each subject's latest risk, their state, and that of their alerts."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, func, insert, select

from wearwire.inference.states import State
from wearwire.store import rows
from wearwire.store.driver import Prepared
from wearwire.store.tables import devices, label_rules, model_groups, subjects


@dataclass(eq=False)
class Subject:
    """`episode` is the key of the open alert, and `alert_state` what its policy carries on.

    `since_example` counts its readings since one gave an example, `signal` is its memory for
    `signal_quality`, and `limits` has the rules that it is breaking.
    """

    id: int
    group_id: int
    name: str
    risk: float | None
    seen_at: float | None
    readings: int
    episode: str | None
    alert_state: bytes | None
    has_rules: bool
    device_id: int | None
    heard_at: float | None
    state: str
    reason: str | None
    state_at: float | None
    state_alert: str | None
    since_example: int
    signal: bytes | None
    limits: dict[str, Any] | None


class Quiet(NamedTuple):
    """`rebound` if an operator has since given its device to another subject."""

    subject: Subject
    stream: str
    device: str
    rebound: bool


_COLUMNS = [subjects.c[field.name] for field in fields(Subject)]
_AT_DEVICES = select(*_COLUMNS, devices.c.stream, devices.c.name.label("device")).join(
    devices, devices.c.id == subjects.c.device_id
)
_CHANGING = tuple(
    c.name for c in subjects.c if c.name not in ("id", "group_id", "name", "has_rules")
)
# Devices in different partitions may share a subject, hence the lock.
_LOCKED = select(*_COLUMNS).order_by(subjects.c.id).with_for_update()
_OF_GROUP = _LOCKED.where(subjects.c.group_id == bindparam("group"))
_NAMED = Prepared(rows.where_among(_OF_GROUP, subjects.c.name, "names"))


def load(db: Connection, stream: str, group_id: int, names: Collection[str]) -> dict[str, Subject]:
    """Fetch these subjects of a model group, adding those that are new."""
    found: dict[str, Subject] = {}
    for some in rows.in_parts(names):
        got = [Subject(*row) for row in _NAMED.run(db, group=group_id, names=some)]
        if new := sorted(set(some) - {subject.name for subject in got}):
            rules = select(label_rules.c.subject).where(label_rules.c.stream == stream)
            ruled = set(db.scalars(rules.where(label_rules.c.subject.in_(new))))
            fresh = [{"group_id": group_id, "name": n, "has_rules": n in ruled} for n in new]
            got += map(_subject, db.execute(insert(subjects).returning(*_COLUMNS), fresh))
        found |= {subject.name: subject for subject in got}
    return found


def save(db: Connection, changed: Iterable[Subject]) -> None:
    rows.save(db, subjects, changed, _CHANGING)


def quiet(
    db: Connection, stream: str | None, partitions: list[int], since: float, now: float
) -> list[Quiet]:
    """Subjects that have not been heard since then, and whose state does not say so yet.

    One that is offline stays so until it is heard, or each rare message about a battery would
    raise two more alerts.
    """
    found = _quiet(stream).run(db, partitions=partitions, since=since, now=now)
    return [Quiet(_subject(row), *row[len(_COLUMNS) :]) for row in found]


@cache
def _quiet(stream: str | None) -> Prepared:
    since, now = (bindparam(name, type_=subjects.c.seen_at.type) for name in ("since", "now"))
    # A time after `now` is from before the clock was set back.
    heard, seen = (column.between(since, now) for column in subjects.c["heard_at", "seen_at"])
    bound = func.coalesce(devices.c.subject, devices.c.name)
    rebound = ~devices.c.many_subjects & (bound != subjects.c.name)
    query = _AT_DEVICES.where(
        ~heard,
        subjects.c.state != State.FINISHED.value,
        (subjects.c.state != State.OFFLINE.value) | rebound,
        (subjects.c.state != State.NO_SIGNAL.value) | ~seen,
    )
    query = query if stream is None else query.where(devices.c.stream == stream)
    return Prepared(rows.where_among(query.add_columns(rebound), devices.c.partition, "partitions"))


def of_device(db: Connection, stream: str, device: str) -> list[Subject]:
    """Those whose last reading came from this device."""
    query = _AT_DEVICES.where(devices.c.stream == stream, devices.c.name == device)
    return [_subject(row) for row in db.execute(query.with_for_update(of=subjects))]


def has_moved(db: Connection, stream: str, subject: Subject) -> bool:
    """Whether its later readings have gone to another of the stream's model groups."""
    groups = select(model_groups.c.id).where(model_groups.c.stream == stream)
    later = select(subjects.c.id).where(
        subjects.c.group_id.in_(groups),
        subjects.c.name == subject.name,
        subjects.c.seen_at > subject.seen_at,
    )
    return db.scalar(later.limit(1)) is not None


def usual_readings(db: Connection, group_id: int, fewest: int) -> int | None:
    """The median readings of a model group's scored subjects, if there are enough."""
    scored = subjects.c.state.in_([State.OK.value, State.ALERT.value])
    own = select(subjects.c.readings).where(subjects.c.group_id == group_id, scored)
    count = db.execute(own.with_only_columns(func.count())).scalar_one()
    middle = own.order_by(subjects.c.readings).offset(count // 2).limit(1)
    return db.scalar(middle) if count >= fewest else None


def _subject(row: Sequence[Any]) -> Subject:
    return Subject(*row[: len(_COLUMNS)])
