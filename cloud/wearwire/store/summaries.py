"""The tree of summaries over each subject's frames, from which the dashboard draws long views."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, bindparam, delete, insert, select, update

from wearwire.store.rows import change
from wearwire.store.tables import frame_heads, frames, spans, spools, subjects, summaries


class Summary(NamedTuple):
    """A subject's frames from `first_frame` to `last_frame`, whose readings span `start` to `end`.

    `run` is the frame at which the subject's clock last started again. A leaf has level 0, and has
    no `id` and no `width` of bins until it is stored.
    """

    id: int | None
    subject_id: int
    level: int
    run: int
    first_frame: int
    last_frame: int
    start: float
    end: float
    width: float | None


class Outline(NamedTuple):
    """A frame of one subject, without its payload."""

    id: int
    device_id: int
    rows: int
    offset: int
    start: float
    end: float


_SELECT = select(*summaries.c[Summary._fields]).order_by(summaries.c.first_frame)
_ROOTS = _SELECT.where(summaries.c.subject_id == bindparam("subject"), summaries.c.parent.is_(None))
_CHILDREN = _SELECT.where(
    summaries.c.subject_id == bindparam("subject"),
    summaries.c.parent.in_(bindparam("parents", expanding=True)),
)
_BODIES = select(summaries.c.body).where(summaries.c.id.in_(bindparam("ids", expanding=True)))
_OUTLINE = (
    select(frames.c.id, spools.c.device_id, *frames.c["rows", "offset"], *spans.c["start", "end"])
    .select_from(spans)
    .join(frames, frames.c.id == spans.c.frame_id)
    .join(spools, spools.c.id == frames.c.spool_id)
    .where(spans.c.subject_id == bindparam("subject"), spans.c.frame_id >= bindparam("first"))
    .limit(bindparam("count"))
)
_OLDEST, _NEWEST = _OUTLINE.order_by(spans.c.frame_id), _OUTLINE.order_by(spans.c.frame_id.desc())


def roots(db: Connection, subject_id: int) -> list[Summary]:
    """Those that no other summary covers, oldest first."""
    return _fetch(db, _ROOTS, subject=subject_id)


def children(db: Connection, parents: Sequence[Summary]) -> list[Summary]:
    return _fetch(db, _CHILDREN, subject=parents[0].subject_id, parents=[p.id for p in parents])


def bodies(db: Connection, wanted: Collection[Summary]) -> list[bytes]:
    return list(db.scalars(_BODIES, {"ids": [each.id for each in wanted]})) if wanted else []


def outline(db: Connection, subject_id: int, first: int, count: int) -> list[Outline]:
    """A subject's next frames, from the id `first` on."""
    found = db.execute(_OLDEST, {"subject": subject_id, "first": first, "count": count})
    return list(map(Outline._make, found.all()))


def newest_outline(db: Connection, subject_id: int, count: int) -> list[Outline]:
    found = db.execute(_NEWEST, {"subject": subject_id, "first": 0, "count": count})
    return list(map(Outline._make, found.all()))[::-1]


def add(db: Connection, new: Summary, body: bytes, covered: Sequence[Summary] = ()) -> Summary:
    """Store a summary, as the parent of those that it covers."""
    row = new._asdict() | {"body": body}
    del row["id"]
    key: int = db.execute(insert(summaries).returning(summaries.c.id), row).scalar_one()
    change(db, summaries, (child.id for child in covered if child.id), parent=key)
    return new._replace(id=key)


def any_relabelled(db: Connection) -> bool:
    return (
        db.scalar(select(frames.c.id).where(frames.c.relabelled.is_not(None)).limit(1)) is not None
    )


def mark_relabelled(db: Connection, most: int) -> int:
    """Mark as stale the summaries of frames whose labels have changed. Returns how many frames."""
    changed: dict[tuple[int, str | None], list[int]] = {}
    own_head = frame_heads.c.id == frames.c.head_id
    subject = select(frame_heads.c.subject).where(own_head, ~frame_heads.c.many_subjects)
    whose_frames = select(*frames.c["id", "group_id"], subject.label("subject"))
    found = db.execute(whose_frames.where(frames.c.relabelled.is_not(None)).limit(most)).all()
    for frame in found:
        changed.setdefault((frame.group_id, frame.subject), []).append(frame.id)
    change(db, frames, (frame.id for frame in found), relabelled=None)
    for (group_id, name), ids in changed.items():
        whose = select(subjects.c.id).where(subjects.c.group_id == group_id)
        whose = whose if name is None else whose.where(subjects.c.name == name)
        covering = summaries.c.last_frame >= min(ids), summaries.c.first_frame <= max(ids)
        own = summaries.c.subject_id.in_(whose)
        db.execute(update(summaries).where(own, *covering).values(stale=True))
    return sum(map(len, changed.values()))


def stale(db: Connection, most: int) -> list[Summary]:
    """Children come before their parents."""
    query = _SELECT.where(summaries.c.stale.is_not(None)).order_by(None)
    return _fetch(db, query.order_by(summaries.c.level).limit(most))


def renew(db: Connection, summary: Summary, body: bytes) -> None:
    db.execute(update(summaries).where(summaries.c.id == summary.id).values(body=body, stale=None))


def readings_by_subject(db: Connection) -> dict[int, int]:
    return dict(db.execute(select(*subjects.c["id", "readings"])).all())


def prune(db: Connection, last_pruned: int) -> None:
    """A leaf goes with its last frame, and any other summary with its first."""
    gone = (summaries.c.first_frame <= last_pruned) & (
        (summaries.c.level > 0) | (summaries.c.last_frame <= last_pruned)
    )
    for key, subject_id, level in db.execute(
        delete(summaries).where(gone).returning(*summaries.c["id", "subject_id", "level"])
    ).all():
        if level:
            orphans = summaries.c.subject_id == subject_id, summaries.c.parent == key
            db.execute(update(summaries).where(*orphans).values(parent=None))


def _fetch(db: Connection, query: Select[*tuple[Any, ...]], **values: object) -> list[Summary]:
    return list(map(Summary._make, db.execute(query, values).all()))
