"""Receipt: what a worker publishes to devices once a step has committed."""

from collections.abc import Iterator
from math import isnan

import orjson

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
    answers: dict[int, tuple[list[float | None], list[str | None]]] = {
        frame_id: ([None] * len(frame.batch), [None] * len(frame.batch))
        for frame_id, frame in recorded.frames.items()
        if frame.channel == "json" or every_frame or frame_id in told
    }
    if answers and scored is not None:
        columns = scored.examples.frame_ids, scored.examples.rows, scored.risks, scored.predicted
        for frame_id, row, risk, predicted in zip(*(c.tolist() for c in columns), strict=True):
            if frame_id in answers:
                risks, classes = answers[frame_id]
                risks[row], classes[row] = None if isnan(risk) else risk, predicted
    for frame_id, (risks, classes) in answers.items():
        spool, seq = recorded.frames[frame_id][:2]
        body: dict[str, object] = {"epoch": spool.epoch, "seq": seq, "risks": risks}
        body |= {"classes": classes, "model": recorded.model_version}
        if (subject := about.get(frame_id)) is not None:
            body |= {"state": subject.state, "reason": subject.reason}
        if recorded.group.row.positive is None:
            body |= {"risks": [None] * len(risks), "probabilities": risks}
        yield topics.risk(spool.stream, spool.device), orjson.dumps(body)
