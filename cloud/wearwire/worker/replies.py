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


def risk_messages(recorded: Recorded, scored: Scored | None, every_frame: bool) -> Iterator[Reply]:
    """The risks of each plain JSON message's readings, or of every frame's.

    With no positive class there are no risks, and each class comes with its probability.
    """
    order = np.argsort(scored.examples.frame_ids, kind="stable") if scored else np.arange(0)
    frame_ids = scored.examples.frame_ids[order] if scored else order
    for frame_id, frame in recorded.frames.items():
        if frame.channel != "json" and not every_frame:
            continue
        risks, classes = np.full((2, len(frame.batch)), None)
        if scored is not None:
            own = order[slice(*np.searchsorted(frame_ids, [frame_id, frame_id + 1]))]
            rows, known = scored.examples.rows[own], ~np.isnan(scored.risks[own])
            risks[rows[known]], classes[rows] = scored.risks[own][known], scored.predicted[own]
        spool = frame.spool
        body = {"epoch": spool.epoch, "seq": frame.seq, "risks": risks.tolist()}
        body |= {"classes": classes.tolist(), "model": recorded.model_version}
        if recorded.group.row.positive is None:
            body |= {"risks": [None] * len(risks), "probabilities": risks.tolist()}
        yield topics.risk(spool.stream, spool.device), json.dumps(body).encode()
