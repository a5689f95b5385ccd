"""One alert for each episode of high risk."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sqlalchemy import Connection

from wearwire.models.online import weighed_most
from wearwire.store import alerts
from wearwire.store.subjects import Subject
from wearwire.wire import topics
from wearwire.worker.scoring import Chunk, Scored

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


def follow(db: Connection, chunk: Chunk, scored: Scored, now: float, post: bool) -> int:
    """Update each subject's risk, and open and close their alerts. Returns how many opened."""
    threshold = chunk.group.alert_threshold()
    opened: dict[int, dict[str, Any]] = {}
    closed = []
    order = np.argsort(scored.subjects, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(scored.subjects[order])) + 1):
        subject, risks = chunk.subjects[scored.subjects[own[0]]], scored.risks[own].tolist()
        subject.risk = None if np.isnan(risks[-1]) else risks[-1]
        for position, begins in () if threshold is None else crossings(subject, risks, threshold):
            at = int(own[position])
            turn, row = chunk.turns[scored.turns[at]], int(scored.rows[at])
            if not begins:
                end = {"end_frame_id": turn.id, "end_row": row, "ended_at": now}
                closed.append({"episode": subject.episode, **end})
                subject.episode = None
                continue
            spool = turn.spool
            subject.episode = f"risk/{spool.id}/{turn.seq}/{row}"
            opened[at] = {
                "key": subject.episode,
                "kind": "risk",
                "stream": spool.stream,
                "device": spool.device,
                "partition": topics.partition(spool.device),
                "subject": subject.name,
                "subject_id": subject.id,
                "raised_at": now,
                "time": float(scored.seconds[at]),
                "risk": risks[position],
                "threshold": threshold,
                "frame_id": turn.id,
                "row": row,
                "posted": not post,
            }
    if opened:
        assert chunk.group.learner is not None
        basis, order = chunk.group.learner.basis, np.array(sorted(opened))
        why = weighed_most(
            chunk.group.served_risk, scored.X[order], basis.typical, basis.inputs.names
        )
        alerts.add(db, [opened[at] | {"reasons": r} for at, r in zip(order, why, strict=True)])
    alerts.end(db, closed)
    return len(opened)
