"""Dropping what has grown old. Cursors stay, so a pruned frame is still known as a duplicate."""

from collections import Counter
from itertools import takewhile

from sqlalchemy import Connection, case, delete, func, insert, select, update

from wearwire.store.tables import (
    alerts,
    frames,
    lessons,
    predictions,
    pulses,
    sources,
    spans,
    subjects,
)

_FRAMES_AT_ONCE = 4000
_PULSE_SECONDS = 600


def prune(db: Connection, before: float) -> None:
    """Drop some of the oldest frames received before then, with their predictions and alerts."""
    oldest = select(*frames.c["id", "source_id", "seq", "rows", "cohort_id", "received_at"])
    needed = db.scalar(select(func.min(lessons.c.oldest_frame)))
    if needed is not None:
        oldest = oldest.where(frames.c.id < needed)
    with db.execute(oldest.order_by(frames.c.id).limit(_FRAMES_AT_ONCE)) as rows:
        old = list(takewhile(lambda frame: frame.received_at < before, rows))
    if not old:
        return
    readings: Counter[int] = Counter()
    below: Counter[int] = Counter()
    for frame in old:
        readings[frame.source_id] += frame.rows * (frame.cohort_id is not None)
        below[frame.source_id] = max(below[frame.source_id], frame.seq + 1)
    for source, seq in below.items():
        mark = case((sources.c.pruned_below < seq, seq), else_=sources.c.pruned_below)
        counts = {"pruned_below": mark, "pruned": sources.c.pruned + readings[source]}
        db.execute(update(sources).where(sources.c.id == source).values(**counts))
    last = old[-1].id
    db.execute(delete(frames).where(frames.c.id <= last))
    db.execute(delete(predictions).where(predictions.c.frame_id <= last))
    # Naming the subjects lets the primary key find the rows.
    everyone = spans.c.subject_id.in_(select(subjects.c.id))
    db.execute(delete(spans).where(everyone, spans.c.frame_id <= last))
    db.execute(
        delete(alerts).where(alerts.c.ended_at < before, alerts.c.published, alerts.c.posted)
    )


def add_pulse(db: Connection, now: float, readings: int, lag: float) -> None:
    db.execute(insert(pulses).values(ended_at=now, readings=readings, lag=lag))
    db.execute(delete(pulses).where(pulses.c.ended_at < now - _PULSE_SECONDS))
