"""Receipt: what a worker publishes to devices once a step has committed."""

import json
from collections.abc import Iterator

import numpy as np

from wearwire.wire import topics
from wearwire.worker.admission import Admitted
from wearwire.worker.recording import Recorded
from wearwire.worker.scoring import Scored

# A topic and a payload.
Reply = tuple[str, bytes]


def receipts(admitted: Admitted) -> Iterator[Reply]:
    for (origin, _), receipt in admitted.receipts.items():
        payload = receipt.to_json() if origin.channel == "json" else receipt.to_bytes()
        yield topics.down(origin.stream, origin.device), payload


def risk_messages(
    recorded: Recorded, scored: Scored | None, every_frame: bool, alerted: set[int]
) -> Iterator[Reply]:
    """The risks of each plain JSON message's readings, or of every frame's.

    With no positive class there are no risks, and each class comes with its probability. Any
    device is told when the state of one of its subjects, in `alerted`, has raised an alert.
    """
    # A frame's message gives the state of its last reading's subject, or of one that was alerted.
    spans = sorted(recorded.spans, key=lambda span: span.subject_id in alerted)
    about = {span.frame_id: recorded.subjects[span.subject_id] for span in spans}
    told = {subject.id: key for key, subject in about.items() if subject.id in alerted}.values()
    order = np.argsort(scored.examples.frame_ids, kind="stable") if scored else np.arange(0)
    frame_ids = scored.examples.frame_ids[order] if scored else order
    for frame_id, frame in recorded.frames.items():
        if frame.channel != "json" and not every_frame and frame_id not in told:
            continue
        risks, classes = np.full((2, len(frame.batch)), None)
        if scored is not None:
            own = order[slice(*np.searchsorted(frame_ids, [frame_id, frame_id + 1]))]
            rows, known = scored.examples.rows[own], ~np.isnan(scored.risks[own])
            risks[rows[known]], classes[rows] = scored.risks[own][known], scored.predicted[own]
        spool = frame.spool
        body = {"epoch": spool.epoch, "seq": frame.seq, "risks": risks.tolist()}
        body |= {"classes": classes.tolist(), "model": recorded.model_version}
        if (subject := about.get(frame_id)) is not None:
            body |= {"state": subject.state, "reason": subject.reason}
        if recorded.group.row.positive is None:
            body |= {"risks": [None] * len(risks), "probabilities": risks.tolist()}
        yield topics.risk(spool.stream, spool.device), json.dumps(body).encode()
