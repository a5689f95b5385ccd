"""Each subject's latest risk, and the state of their alerts."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, bindparam, insert, select

from wearwire.store import rows
from wearwire.store.tables import label_rules, subjects


@dataclass(eq=False)
class Subject:
    """`episode` is the key of the open alert, and `alert_state` what its policy carries on."""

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


_CHANGING = tuple(
    c.name for c in subjects.c if c.name not in ("id", "group_id", "name", "has_rules")
)
# Devices in different partitions may share a subject, hence the lock.
_SELECT = (
    select(subjects)
    .where(
        subjects.c.group_id == bindparam("group"),
        subjects.c.name.in_(bindparam("names", expanding=True)),
    )
    .order_by(subjects.c.id)
    .with_for_update()
)


def load(db: Connection, stream: str, group_id: int, names: Collection[str]) -> dict[str, Subject]:
    """Fetch these subjects of a model group, adding those that are new."""
    found: dict[str, Subject] = {}
    for some in rows.in_parts(names):
        got = db.execute(_SELECT, {"group": group_id, "names": some}).all()
        if new := sorted(set(some) - {row.name for row in got}):
            rules = select(label_rules.c.subject).where(label_rules.c.stream == stream)
            ruled = set(db.scalars(rules.where(label_rules.c.subject.in_(new))))
            fresh = [{"group_id": group_id, "name": n, "has_rules": n in ruled} for n in new]
            got = [*got, *db.execute(insert(subjects).returning(subjects), fresh)]
        found |= {row.name: Subject(**row._asdict()) for row in got}
    return found


def save(db: Connection, changed: Iterable[Subject]) -> None:
    rows.save(db, subjects, changed, _CHANGING)
