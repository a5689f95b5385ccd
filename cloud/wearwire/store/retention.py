"""Dropping what has grown old. The latest pruned frames leave their fingerprints behind."""

from collections import Counter
from itertools import takewhile

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    bindparam,
    case,
    delete,
    func,
    select,
    update,
)

from wearwire.store import interning, summaries, thresholds
from wearwire.store.driver import Prepared
from wearwire.store.frames import FINGERPRINT, fingerprint_of
from wearwire.store.label_rules import ON_A_CLOCK
from wearwire.store.rows import add as add_rows
from wearwire.store.tables import (
    alerts,
    frames,
    gaps,
    journal,
    label_rules,
    prediction_blocks,
    pruned_frames,
    quarantine,
    spans,
    spools,
    subjects,
    throughput,
    zones,
)

_FRAMES_AT_ONCE = 4000
_THROUGHPUT_SECONDS = 600
# A sender's window, so every frame that a device may still be resending is recognised.
FINGERPRINTS_KEPT = 256
_FORGET_THROUGHPUT = Prepared(delete(throughput).where(throughput.c.ended_at < bindparam("before")))


def _at_least(column: ColumnElement[int], floor: ColumnElement[int]) -> ColumnElement[int]:
    return case((column < floor, floor), else_=column)


_BELOW = bindparam("below", type_=BigInteger)
_COUNT_PRUNED = (
    update(spools)
    .where(spools.c.id == bindparam("spool"))
    .values(
        pruned=spools.c.pruned + bindparam("rows"),
        pruned_below=_at_least(spools.c.pruned_below, _BELOW),
        forgotten_below=_at_least(spools.c.forgotten_below, _BELOW - FINGERPRINTS_KEPT),
    )
)
_FORGET = delete(pruned_frames).where(
    pruned_frames.c.spool_id == bindparam("spool"),
    pruned_frames.c.seq < _BELOW - FINGERPRINTS_KEPT,
)


def prune(db: Connection, before: float) -> None:
    """Drop some of the oldest frames received before then, with all that belongs to them."""
    db.execute(delete(quarantine).where(quarantine.c.received_at < before))
    oldest = select(*frames.c["id", "spool_id", "seq", "rows", "group_id", "received_at"])
    needed = db.scalar(select(func.min(journal.c.oldest_frame)))
    if needed is not None:
        oldest = oldest.where(frames.c.id < needed)
    with db.execute(oldest.order_by(frames.c.id).limit(_FRAMES_AT_ONCE)) as rows:
        old = list(takewhile(lambda frame: frame.received_at < before, rows))
    if not old:
        return
    readings: Counter[int] = Counter()
    below: Counter[int] = Counter()
    for frame in old:
        readings[frame.spool_id] += frame.rows * (frame.group_id is not None)
        below[frame.spool_id] = max(below[frame.spool_id], frame.seq + 1)
    last = old[-1].id
    remains = FINGERPRINT.add_columns(frames.c.spool_id).where(frames.c.id <= last)
    kept = [(row.spool_id, row.seq, fingerprint_of(row[:-1])) for row in db.execute(remains)]
    add_rows(db, pruned_frames, tuple(pruned_frames.c.keys()), kept)
    marks = [{"spool": s, "below": seq, "rows": readings[s]} for s, seq in below.items()]
    db.execute(_COUNT_PRUNED, marks)
    db.execute(_FORGET, marks)
    db.execute(delete(frames).where(frames.c.id <= last))
    db.execute(delete(prediction_blocks).where(prediction_blocks.c.frame_id <= last))
    # Naming the subjects lets the primary key find the rows.
    for table, newest in ((spans, spans.c.frame_id), (zones, zones.c.last_frame)):
        everyone = table.c.subject_id.in_(select(subjects.c.id))
        db.execute(delete(table).where(everyone, newest <= last))
    interning.prune(db, last)
    summaries.prune(db, last)
    thresholds.prune(db, last)
    db.execute(delete(gaps).where(gaps.c.noticed_at < before))
    # With no reading left to compare with, a reset of the device's clock would go unseen.
    db.execute(delete(label_rules).where(label_rules.c.frame_id <= last, ON_A_CLOCK))
    db.execute(
        delete(alerts).where(alerts.c.ended_at < before, alerts.c.published, alerts.c.posted)
    )


def add_throughput(db: Connection, now: float, readings: int, lag: float) -> None:
    add_rows(db, throughput, ("ended_at", "readings", "lag"), [(now, readings, lag)])
    _FORGET_THROUGHPUT.run(db, before=now - _THROUGHPUT_SECONDS)
