"""Late labels that are kept because readings yet to come may match them."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, select, update

from wearwire.store import zones
from wearwire.store.tables import frames, label_rules, model_groups, spans, spools, subjects


class ReadingLabel(NamedTuple):
    label: str | None
    spool_id: int
    seq: int
    row: int


class RangeLabel(NamedTuple):
    """A label for a subject's readings from `start` to `end`, in one run or in any.

    `frame_id` is the last frame that it has matched. With a `row`, it holds only for the rows of a
    frame that come before that one.
    """

    label: str | None
    stream: str
    subject: str
    run: str | None
    start: float
    end: float
    frame_id: int | None = None
    row: int | None = None

    @property
    def on_a_clock(self) -> bool:
        """Whether this range means something only until the device's clock is reset."""
        return self.run is None and (self.start, self.end) != (-inf, inf)


Rule = ReadingLabel | RangeLabel
ON_A_CLOCK = label_rules.c.run.is_(None) & (
    (label_rules.c.start > -inf) | (label_rules.c.end < inf)
)
_READINGS = select(label_rules.c.id, *label_rules.c[ReadingLabel._fields])
_RANGES = select(label_rules.c.id, *label_rules.c[RangeLabel._fields])
_BLANK = dict.fromkeys(ReadingLabel._fields + RangeLabel._fields) | {"start": -inf, "end": inf}
_MATCHED = update(label_rules).where(label_rules.c.id == bindparam("rule"))


def keep(db: Connection, rules: Sequence[Rule]) -> None:
    if rules:
        db.execute(insert(label_rules), [_BLANK | rule._asdict() for rule in rules])
    for stream, name in {(r.stream, r.subject) for r in rules if isinstance(r, RangeLabel)}:
        named = subjects.c.id.in_(_subject_ids(db, stream, name))
        db.execute(update(subjects).where(named).values(has_rules=True))


def take_for_frames(db: Connection, spool_id: int, seqs: list[int]) -> dict[int, ReadingLabel]:
    """Remove and return, by order of arrival, the labels that came before these frames."""
    early = (label_rules.c.spool_id == spool_id, label_rules.c.seq.in_(seqs))
    found = {row.id: ReadingLabel(*row[1:]) for row in db.execute(_READINGS.where(*early))}
    db.execute(delete(label_rules).where(*early))
    return found


def any_for_spool(db: Connection, spool_id: int) -> bool:
    return db.scalar(_READINGS.where(label_rules.c.spool_id == spool_id).limit(1)) is not None


def for_subject(
    db: Connection, stream: str, name: str, start: float, end: float
) -> dict[int, RangeLabel]:
    """By order of arrival, ranges that overlap these seconds, or lie later and have matched."""
    query = _RANGES.where(
        label_rules.c.stream == stream,
        label_rules.c.subject == name,
        (label_rules.c.start <= end) | label_rules.c.frame_id.is_not(None),
        label_rules.c.end >= start,
    )
    return {row.id: RangeLabel(*row[1:]) for row in db.execute(query)}


def set_matched(db: Connection, frame_ids: Mapping[int, int]) -> None:
    """Record the last frame that each range has matched."""
    if frame_ids:
        rows = [{"rule": rule, "frame_id": frame} for rule, frame in frame_ids.items()]
        db.execute(_MATCHED, rows)


def remove(db: Connection, rule_id: int) -> None:
    db.execute(delete(label_rules).where(label_rules.c.id == rule_id))


def previous_frame(
    db: Connection, stream: str, name: str, device_id: int, frame_id: int
) -> int | None:
    """The last frame before this one that holds the device's readings of this subject."""
    # Adding 0 keeps the planner off the index by device.
    latest = (
        select(spans.c.frame_id)
        .join(frames, frames.c.id == spans.c.frame_id)
        .join(spools, spools.c.id == frames.c.spool_id)
        .where(spans.c.subject_id == subjects.c.id, spans.c.frame_id < frame_id)
        .where(spools.c.device_id + 0 == device_id)
        .order_by(spans.c.frame_id.desc())
        .limit(1)
    )
    named = subjects.c.id.in_(_subject_ids(db, stream, name))
    found = db.scalars(select(latest.scalar_subquery()).select_from(subjects).where(named))
    return max(filter(None, found), default=None)


def frames_in_range(db: Connection, rule: RangeLabel) -> list[int]:
    """The stored frames that hold readings of the rule's subject in its range."""
    ids = _subject_ids(db, rule.stream, rule.subject)
    return [found for key in ids for found in zones.frames_within(db, key, rule.start, rule.end)]


def _subject_ids(db: Connection, stream: str, name: str) -> list[int]:
    own = subjects.c.group_id.in_(select(model_groups.c.id).where(model_groups.c.stream == stream))
    return list(db.scalars(select(subjects.c.id).where(own, subjects.c.name == name)))
