"""One subject's latest signals and labels, with their risks or predicted classes."""

from itertools import groupby

import numpy as np
from sqlalchemy import Connection

from wearwire.dashboard.views import View
from wearwire.store import frames, listings, model_groups
from wearwire.store.model_groups import GroupRow
from wearwire.store.schemas import Schemas
from wearwire.wire.attribution import current_labels, reading_times, sent_labels, subject_names
from wearwire.wire.schema import Kind, Role

READINGS = 600
WINDOWED_READINGS = 6_000
SIGNALS = 12
# A browser's dates end here.
LAST_SECOND = 8.64e12


def timeline(db: Connection, subject_id: int) -> View | None:
    """`axis` is the readings' seconds where they only rise, and otherwise their numbers."""
    if (subject := listings.subject(db, subject_id)) is None:
        return None
    group, schemas = model_groups.get(db, subject.group_id), Schemas()
    wanted = WINDOWED_READINGS if group.window else READINGS
    stored = listings.frames_of(db, subject_id, wanted)
    features = schemas.of(db, group.digest).features
    names = [c.name for c in features if c.kind in (Kind.NUMBER, Kind.INTEGER)]
    made = listings.predictions_of(db, subject_id, [frame.id for frame in stored])
    parts, stamped = [np.empty((0, 5 + len(names[:SIGNALS])))], True
    for digest, chunk in groupby(stored, lambda frame: frame.digest):
        run, schema = list(chunk), schemas.of(db, digest)
        batch, owner = (
            frames.unpack(db, schemas, run),
            np.repeat(range(len(run)), [f.rows for f in run]),
        )
        labels = current_labels(sent_labels(batch), ((f.rows, f.late_labels) for f in run)).tolist()
        own = [made.get((frame.id, row)) for frame in run for row in range(frame.rows)]
        columns = [
            reading_times(batch, np.array([frame.received_at for frame in run])[owner]),
            [found and found.risk for found in own],
            [found and found.probability for found in own],
            _codes(group, [found and found.predicted for found in own]),
            _codes(group, labels),
            *map(batch.numbers, names[:SIGNALS]),
        ]
        cells = np.array(columns, dtype=float).T
        if any(frame.many_subjects for frame in run):
            who, index = subject_names(batch, [frame.binding for frame in run], owner)
            cells = cells[np.array(who)[index] == subject.name]
        parts.append(cells)
        time = schema.named(Role.TIME)
        stamped &= time is None or schema[time].kind is Kind.TIMESTAMP
    seconds, risk, probability, predicted, label, *signals = np.concatenate(parts)[-wanted:].T
    rising = bool((seconds[1:] > seconds[:-1]).all() and (abs(seconds) < LAST_SECOND).all())
    numbers = np.arange(subject.readings - len(seconds), subject.readings) + 1.0
    return {
        "alerts": listings.alert_list(db, subject_id),
        "id": subject_id,
        "name": subject.name,
        "stream": group.stream,
        "classes": group.classes,
        "positive": group.positive,
        "threshold": group.alert_threshold,
        "axis": seconds if rising else numbers,
        "axis_kind": ("clock" if stamped else "seconds") if rising else "readings",
        "risk": risk.round(4),
        "probability": probability.round(4),
        "predicted": predicted,
        "label": label,
        "signals": list(zip(names, signals, strict=False)),
        "channels": {c.name: {"unit": c.unit, "rate": c.rate} for c in features if c.name in names},
        "other_signals": len(names[SIGNALS:]),
    }


def _codes(group: GroupRow, classes: list[str | None]) -> list[int | None]:
    known = {text: code for text in set(classes) if (code := group.code(text)) >= 0}
    return [known.get(text) for text in classes]
