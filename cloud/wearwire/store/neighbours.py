"""Find the frames that come just before or after a place in a device's readings."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, bindparam, false, func, select, true

from wearwire.store.frames import SELECT, StoredFrame
from wearwire.store.tables import frames, spans, subjects
from wearwire.wire.attribution import Binding


class Place(NamedTuple):
    """An offset in a spool's readings of a model group, and with a `subject`, of that one alone."""

    spool_id: int
    group_id: int
    binding: Binding
    offset: int
    subject: str | None = None


_FETCHED_AT_ONCE = 128
MAX_SKIPPED_ROWS = 1024
_OF_SPOOL = SELECT.where(frames.c.spool_id == bindparam("spool_id"), frames.c.group_id.is_not(None))
_OF_SUBJECT = (
    _OF_SPOOL.join(spans, spans.c.frame_id == frames.c.id)
    .join(subjects, subjects.c.id == spans.c.subject_id)
    .where(subjects.c.group_id == bindparam("group_id"), subjects.c.name == bindparam("subject"))
)
_NO_END = 2**63 - 1


def _past_place(column: str, later: bool) -> ColumnElement[bool]:
    """Frames before a place, or from it on. `column` must rise with their offsets.

    The nearest indexed frame on the other side tells the search where in that column to begin.
    """
    other, offset = frames.alias(), bindparam("offset", type_=frames.c.offset.type)
    nearest = (
        select(other.c[column])
        .where(other.c.spool_id == bindparam("spool_id"), other.c.late == false())
        .where(other.c.offset < offset if later else other.c.offset >= offset)
        .order_by(other.c.offset.desc() if later else other.c.offset)
    )
    bound = func.coalesce(nearest.limit(1).scalar_subquery(), -1 if later else _NO_END)
    own = spans.c.frame_id if column == "id" else frames.c[column]
    if later:
        return (own > bound) & (frames.c.offset >= offset)
    return (own < bound) & (frames.c.offset < offset)


_IN_TURN = _OF_SPOOL.where(frames.c.late.is_not(True))
_LATE = _OF_SPOOL.where(
    frames.c.late == true(),
    frames.c.offset >= bindparam("start"),
    frames.c.offset < bindparam("stop"),
)
# For earlier frames, and for later ones.
_NEAR_IN_TURN = (
    _IN_TURN.where(_past_place("seq", later=False)).order_by(frames.c.seq.desc()),
    _IN_TURN.where(_past_place("seq", later=True)).order_by(frames.c.seq),
)
_NEAR_LATE = _LATE.order_by(frames.c.offset.desc()), _LATE.order_by(frames.c.offset)
_NEAR_BY_SUBJECT = (
    _OF_SUBJECT.where(_past_place("id", later=False)).order_by(spans.c.frame_id.desc()),
    _OF_SUBJECT.where(_past_place("id", later=True)).order_by(spans.c.frame_id),
)


def near(db: Connection, place: Place, rows: int, *, later: bool) -> list[StoredFrame]:
    """The frames with a stream's `rows` readings before a place, or from it on, nearest first.

    They end where the device had another binding, or after a long run of other readings.
    """
    found, total, edge = [], 0, place.offset
    if place.subject is None:
        nearest = _by_offset(db, place, rows, later)
    else:
        nearest = _fetch_lazily(db, _NEAR_BY_SUBJECT[later], place._asdict(), rows)
    with closing(nearest):
        for frame in nearest:
            skipped = frame.offset - edge if later else edge - frame.offset - frame.rows
            if place.subject is None and skipped > MAX_SKIPPED_ROWS:
                break
            if frame.scored and frame.group_id == place.group_id and frame.rows:
                if frame.binding != place.binding:
                    break
                found.append(frame)
                edge = frame.offset + frame.rows * later
                # A gateway's frame may hold only one reading of the subject.
                total += frame.rows if place.subject is None else 1
                if total >= rows:
                    break
    return found


def _by_offset(db: Connection, place: Place, rows: int, later: bool) -> Generator[StoredFrame]:
    """A spool's frames of readings before a place, or from it on, nearest first.

    Late frames are looked for only where the others' offsets leave room for them.
    """

    def late(near_end: int, far_end: int) -> Iterator[StoredFrame]:
        start, stop = (near_end, far_end) if later else (far_end, near_end)
        if start < stop:
            wanted = {"spool_id": place.spool_id, "start": start, "stop": stop}
            yield from _fetch_lazily(db, _NEAR_LATE[later], wanted, rows)

    edge = place.offset
    with closing(_fetch_lazily(db, _NEAR_IN_TURN[later], place._asdict(), rows)) as in_turn:
        for frame in in_turn:
            yield from late(edge, frame.offset + frame.rows * (not later))
            yield frame
            edge = frame.offset + frame.rows * later
    yield from late(edge, _NO_END if later else 0)


def _fetch_lazily(
    db: Connection, query: Select[*tuple[Any, ...]], values: dict[str, Any], rows: int
) -> Generator[StoredFrame]:
    """Fetches no more frames at once than `rows` readings could need."""
    options = {"yield_per": min(max(rows, 1), _FETCHED_AT_ONCE)}
    with db.execute(query, values, execution_options=options) as result:
        yield from map(StoredFrame.of, result)
