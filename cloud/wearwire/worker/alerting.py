"""Alert: one alert for each episode of high risk."""

from collections.abc import Iterator, Sequence

import numpy as np
from sqlalchemy import Connection

from wearwire.models.online import weighed_most
from wearwire.store import alerts
from wearwire.store.alerts import Ending, NewAlert
from wearwire.store.subjects import Subject
from wearwire.worker.recording import Recorded
from wearwire.worker.scoring import Scored

# An episode ends after this many risks in a row under the threshold, at under half its odds.
CALM_RISKS = 10


def crossings(
    subject: Subject, risks: Sequence[float], threshold: float
) -> Iterator[tuple[int, bool]]:
    """Each position where an episode begins (True) or ends (False), from the subject's state."""
    low = threshold / (2 - threshold)
    alarmed = subject.episode is not None
    for position, risk in enumerate(risks):
        if alarmed:
            subject.calm = subject.calm + 1 if risk < threshold else 0
            if subject.calm >= CALM_RISKS and risk < low:
                alarmed = False
                yield position, False
        elif risk >= threshold:
            alarmed, subject.calm = True, 0
            yield position, True


def alert(db: Connection, recorded: Recorded, scored: Scored, now: float, post: bool) -> int:
    """Update each subject's risk, and open and close their alerts. Returns how many opened."""
    group, examples = recorded.group, scored.examples
    threshold = group.alert_threshold()
    opened: dict[int, NewAlert] = {}
    closed = []
    order = np.argsort(examples.subject_ids, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(examples.subject_ids[order])) + 1):
        subject, risks = recorded.subjects[examples.subject_ids[own[0]]], scored.risks[own].tolist()
        subject.risk = None if np.isnan(risks[-1]) else risks[-1]
        for position, begins in () if threshold is None else crossings(subject, risks, threshold):
            at = int(own[position])
            frame_id, row = int(examples.frame_ids[at]), int(examples.rows[at])
            if subject.episode is not None and not begins:
                closed.append(Ending(subject.episode, now, frame_id, row))
                subject.episode = None
                continue
            spool, seq = recorded.frames[frame_id][:2]
            subject.episode = key = f"risk/{spool.id}/{seq}/{row}"
            about = key, "risk", spool.stream, spool.device, subject.name, now, subject.id
            seconds = float(examples.seconds[at])
            opened[at] = NewAlert(*about, frame_id, row, seconds, risks[position], threshold)
    if onsets := sorted(opened):
        typical, names = group.learner.feature_map.typical, examples.inputs.source_names
        reasons = weighed_most(
            group.served_risk, examples.X[onsets], typical, names, sources=examples.inputs.sources
        )
        explained = zip(onsets, reasons, strict=True)
        alerts.add(db, [opened[at]._replace(reasons=why) for at, why in explained], post)
    alerts.end(db, closed)
    return len(opened)
