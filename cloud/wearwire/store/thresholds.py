"""The alert thresholds that a model group has had, each from a frame on."""

from sqlalchemy import Connection, bindparam, delete, func, insert, select

from wearwire.store.tables import thresholds

_OWN = thresholds.c.group_id == bindparam("group")
_IN_FORCE = select(func.max(thresholds.c.frame_id)).where(
    _OWN, thresholds.c.frame_id <= bindparam("first")
)
_BETWEEN = (
    select(*thresholds.c["frame_id", "threshold"])
    .where(
        _OWN,
        thresholds.c.frame_id >= func.coalesce(_IN_FORCE.scalar_subquery(), 0),
        thresholds.c.frame_id <= bindparam("last"),
    )
    .order_by(thresholds.c.frame_id)
)
_INSERT = insert(thresholds)


def add(db: Connection, group_id: int, frame_id: int, threshold: float) -> None:
    db.execute(_INSERT, {"group_id": group_id, "frame_id": frame_id, "threshold": threshold})


def between(db: Connection, group_id: int, first: int, last: int) -> list[tuple[int, float]]:
    """Each (frame, threshold) that applied to any of these frames, oldest first."""
    found = db.execute(_BETWEEN, {"group": group_id, "first": first, "last": last})
    return [(frame_id, threshold) for frame_id, threshold in found.all()]


def prune(db: Connection, last_pruned: int) -> None:
    """Drop those that applied only to pruned frames."""
    later = thresholds.alias()
    replaced = select(later.c.frame_id).where(
        later.c.group_id == thresholds.c.group_id,
        later.c.frame_id > thresholds.c.frame_id,
        later.c.frame_id <= last_pruned,
    )
    db.execute(delete(thresholds).where(thresholds.c.frame_id < last_pruned, replaced.exists()))
