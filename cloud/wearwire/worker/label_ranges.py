"""Which new readings a stored range label applies to.

A range names seconds on a device's clock. A device that counts from its boot gives the same seconds
again after a restart, so a range that has matched readings ends when that clock is set back. One
that has matched none is still waiting for its readings.
"""

from collections.abc import Iterator

import numpy as np
from sqlalchemy import Connection

from wearwire.features.inputs import Floats, Indices
from wearwire.store import frames, label_rules
from wearwire.store.frames import Span
from wearwire.store.label_rules import RangeLabel
from wearwire.store.schemas import Schemas
from wearwire.wire.attribution import Binding, subject_names
from wearwire.wire.batch import Batch
from wearwire.worker.admission import AdmittedFrame

# A smaller step back is a clock being corrected.
RESET_SECONDS = 1.0


def matches(
    db: Connection,
    schemas: Schemas,
    stream: str,
    subject: str,
    new: list[tuple[AdmittedFrame, Span]],
) -> Iterator[tuple[int, int, RangeLabel]]:
    """Each (rule id, frame id, rule) for a subject's new frames, which are in order of scoring."""
    start, end = min(span.start for _, span in new), max(span.end for _, span in new)
    rules = label_rules.for_subject(db, stream, subject, start, end)
    matched: dict[int, int] = {}
    clocks: dict[int, Floats] = {}
    for frame, span in new if rules else ():
        rows, seconds = _own_times(frame.batch, frame.spool.binding, subject)
        device = frame.spool.device_id
        if device not in clocks:
            before = label_rules.previous_frame(db, stream, subject, device, span.frame_id)
            clocks[device] = _stored_times(db, schemas, before, subject)[-1:]
        steps = np.diff(seconds, prepend=clocks[device] if len(clocks[device]) else -np.inf)
        # A frame that fills a gap is older than the one before it, whatever the clock has done.
        resets = [] if frame.late else np.flatnonzero(steps < -RESET_SECONDS).tolist()
        clocks[device] = np.append(clocks[device], seconds)[-1:]
        for rule_id, rule in list(rules.items()):
            inside = (rule.start <= seconds) & (seconds <= rule.end)
            used = rule.frame_id is not None or rule_id in matched
            reset = next((at for at in resets if used or inside[:at].any()), None)
            if reset is not None and rule.on_a_clock:
                label_rules.remove(db, rule_id)
                del rules[rule_id]
                yield rule_id, span.frame_id, rule._replace(row=int(rows[reset]))
            elif rule.start <= span.end and span.start <= rule.end:
                matched[rule_id] = span.frame_id
                yield rule_id, span.frame_id, rule
    label_rules.set_matched(db, matched)


def _own_times(batch: Batch, binding: Binding, subject: str) -> tuple[Indices, Floats]:
    """The rows of this subject that state their time, and those times."""
    seconds = batch.seconds()
    if seconds is None:
        return np.empty(0, dtype=int), np.empty(0)
    names, who = subject_names(batch, [binding], np.zeros(len(batch), dtype=int))
    rows = np.flatnonzero((who == names.index(subject)) & np.isfinite(seconds))
    return rows, seconds[rows]


def _stored_times(db: Connection, schemas: Schemas, frame_id: int | None, subject: str) -> Floats:
    if frame_id is None:
        return np.empty(0)
    (frame,) = frames.with_ids(db, [frame_id])
    batch = frames.unpack(db, schemas, [frame])
    return _own_times(batch, frame.binding, subject)[1]
