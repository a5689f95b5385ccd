"""Score and learn: the stream learner scores new examples, and only then learns their labels."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from wearwire.features.inputs import Floats, Indices
from wearwire.inference.model import risk_of
from wearwire.inference.signal_quality import withheld
from wearwire.store import predictions
from wearwire.store.model_groups import Changes
from wearwire.store.predictions import PredictionColumns
from wearwire.worker.checking import Checked
from wearwire.worker.recent_examples import Learnable
from wearwire.worker.recording import NewExamples, Recorded
from wearwire.worker.stored_readings import Texts


class Scored(NamedTuple):
    """Each example's served risk and class: NaN and None where it has none.

    None is `answered` until there is a model, or labels enough that a risk could raise an alert.
    """

    examples: NewExamples
    risks: Floats
    predicted: Texts
    answered: bool


def score(db: Connection, recorded: Recorded, checked: Checked | None) -> Scored | None:
    """Store the predictions, and a journal entry for what was learned. None with no examples."""
    group, examples = recorded.group, recorded.examples
    if recorded.inputs is not None and checked is not None:
        own = examples and Learnable(
            examples.X, examples.frame_ids, examples.rows, examples.labels, checked.left_out
        )
        new = [span.frame_id for span in recorded.spans]
        group.recent.add(group.row.id, recorded.inputs, new, own)
    if examples is None or checked is None:
        return None
    if not group.learner.started:
        group.start(db, examples.inputs, examples.X)
    group.meet(db, examples.labels)
    y, batch = group.codes(examples.labels), group.batch_proba(examples.X)
    y[checked.left_out] = -1
    whose, trusted = examples.subject_ids, ~checked.doubtful
    online, served, decided = group.learner.step(examples.X, y, batch, whose, trusted)
    answered = bool(decided[-1] >= 0) and group.can_tell_classes_apart
    if served.size and (checked.unusable | checked.doubtful).any():
        high = risk_of(served, group.row.positive) >= (group.alert_threshold() or np.inf)
        none = withheld(checked.unusable, checked.doubtful, high)
        served[none], decided[none] = np.nan, -1

    def risks(proba: Floats) -> Floats:
        return risk_of(proba, group.row.positive) if proba.size else np.full(len(y), np.nan)

    made = PredictionColumns(
        frame_id=examples.frame_ids,
        row=examples.rows,
        subject_id=examples.subject_ids,
        time=examples.seconds if examples.timed else None,
        batch_risk=None if batch is None else risks(batch),
        online_risk=risks(online),
        risk=risks(served),
        predicted=np.array([*group.row.classes, None], dtype=object)[decided],
        label=examples.labels,
        probabilities=predictions.pack(served) if group.row.positive is None else None,
    )
    predictions.add(db, made)
    learned = Counter(examples.frame_ids[y >= 0].tolist())
    for frame_id, count in Counter(examples.frame_ids.tolist()).items():
        spool = recorded.frames[frame_id].spool
        spool.predictions += count
        spool.learned += learned[frame_id]
    group.journal(
        db,
        _learned_events(examples, y)
        if examples.inputs.events
        else [(frame_id, None) for frame_id in learned],
    )
    return Scored(examples, made.risk, made.predicted, answered)


def _learned_events(examples: NewExamples, y: Indices) -> Changes:
    """Row by row, since the last event of a frame is learned later than the others."""
    own = (array[y >= 0].tolist() for array in (examples.frame_ids, examples.rows, examples.labels))
    rows: list[tuple[int, int, str | None]] = list(zip(*own, strict=True))
    return [(frame, [(row, None, label)]) for frame, row, label in rows]
