"""A zone map, which finds a subject's frames by time with one row for many frames.

A zone has the seconds that some neighbouring spans cover. A search reads the spans of the
zones that overlap it, and those newer than the subject's last zone.
"""

from sqlalchemy import (
    BigInteger,
    CompoundSelect,
    Connection,
    bindparam,
    cast,
    func,
    insert,
    select,
    union_all,
)

from wearwire.store.tables import spans, subjects, zones

FEWEST_SPANS = 32
_NO_END = 2**63 - 1

_LAST = select(func.coalesce(func.max(zones.c.last_frame), 0))
_NEWER = (
    spans.c.subject_id == subjects.c.id,
    spans.c.frame_id
    > _LAST.where(zones.c.subject_id == subjects.c.id).correlate(subjects).scalar_subquery(),
)
_EXTENT = (
    func.min(spans.c.frame_id),
    func.max(spans.c.frame_id),
    func.min(spans.c.start),
    func.max(spans.c.end),
)
# Subqueries keep the planner on the primary key, which a join may not.
_EXTEND = insert(zones).from_select(
    ["subject_id", "first_frame", "last_frame", "start", "end"],
    select(subjects.c.id, *(select(f).where(*_NEWER).scalar_subquery() for f in _EXTENT)).where(
        subjects.c.seen_at >= bindparam("since"),
        select(func.count()).select_from(spans).where(*_NEWER).scalar_subquery() >= FEWEST_SPANS,
    ),
)
_OWN = zones.c.subject_id == bindparam("subject")
_CANDIDATES: CompoundSelect[int, int] = union_all(
    select(*zones.c["first_frame", "last_frame"]).where(
        _OWN, zones.c.end >= bindparam("start"), zones.c.start <= bindparam("end")
    ),
    select(_LAST.where(_OWN).scalar_subquery() + 1, cast(_NO_END, BigInteger)),
)
_WITHIN = select(spans.c.frame_id).where(
    spans.c.subject_id == bindparam("subject"),
    spans.c.frame_id.between(bindparam("first"), bindparam("last")),
    spans.c.end >= bindparam("start"),
    spans.c.start <= bindparam("end"),
)


def extend(db: Connection, since: float) -> None:
    """Add a zone for each subject, seen since then, that has enough spans beyond its last.

    It takes an exclusive transaction, or another worker could yet commit a span in between.
    """
    db.execute(_EXTEND, {"since": since})


def frames_within(db: Connection, subject_id: int, start: float, end: float) -> list[int]:
    """The frames whose readings of this subject reach into these seconds."""
    wanted = {"subject": subject_id, "start": start, "end": end}
    return [
        frame_id
        for first, last in sorted(db.execute(_CANDIDATES, wanted))
        for frame_id in db.scalars(_WITHIN, wanted | {"first": first, "last": last})
    ]
