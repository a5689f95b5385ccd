"""A model group's latest predictions, as arrays. The cost does not grow with the store."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, func, select

from wearwire.store import frames as stored_frames
from wearwire.store.model_groups import GroupRow
from wearwire.store.rows import in_parts
from wearwire.store.tables import frames, predictions
from wearwire.wire.limits import MAX_ROWS

Array = NDArray[Any]


class Recent(NamedTuple):
    """In the order of scoring, which `order` counts. Classes are codes, and -1 is none.

    `unchanged` is the no-change baseline: the device's last label that had arrived by then.
    """

    order: Array
    subjects: Array
    seconds: Array
    batch_risk: Array
    online_risk: Array
    risk: Array
    predicted: Array
    label: Array
    unchanged: Array


def order_of(frame_id: Any, row: Any) -> Any:
    return frame_id * MAX_ROWS + row


def recent(db: Connection, group: GroupRow, limit: int | None) -> Recent:
    """About `limit` predictions, in whole frames; None is all of them."""
    readings = limit and limit * group.stride
    ids = [frame.id for frame in stored_frames.latest(db, group.id, readings, labelled=False)]
    query = select(
        order_of(predictions.c.frame_id, predictions.c.row),
        predictions.c.subject_id,
        func.coalesce(predictions.c.time, frames.c.received_at),
        *predictions.c["batch_risk", "online_risk", "risk", "predicted", "label"],
        frames.c.spool_id,
        frames.c.last_label,
        frames.c.late_labels.is_not(None),
    ).join(frames, frames.c.id == predictions.c.frame_id)
    query = query.order_by(predictions.c.frame_id, predictions.c.row)
    rows = [row for some in in_parts(ids) for row in db.execute(query.where(frames.c.id.in_(some)))]
    columns = list(zip(*rows, strict=True)) or [()] * 11
    order, subjects, *numbers, predicted, labels, spools, before, late = columns
    known: dict[int, str | None] = {}
    unchanged = []
    for spool, label, last, came_late in zip(spools, labels, before, late, strict=True):
        unchanged.append(last if came_late else known.get(spool, last))
        known[spool] = unchanged[-1] if came_late or label is None else label
    codes = {name: group.code(name) for name in {*predicted, *labels, *unchanged}}
    return Recent(
        *(np.array(column, dtype=np.int64) for column in (order, subjects)),
        *(np.array(column, dtype=float) for column in numbers),
        *(np.array([codes[name] for name in c], dtype=int) for c in (predicted, labels, unchanged)),
    )
