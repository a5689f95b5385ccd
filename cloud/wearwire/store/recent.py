"""A model group's latest predictions and alerts. The cost does not grow with the store."""

from typing import Any

from sqlalchemy import Connection, Label, case, func, select

from wearwire.store.frames import latest
from wearwire.store.model_groups import GroupRow
from wearwire.store.rows import in_parts
from wearwire.store.tables import alerts, frames, last_labels, predictions, subjects
from wearwire.wire.limits import MAX_ROWS

_NO_POSITIVE = predictions.c.probabilities.is_not(None)
PROBABILITY = case((_NO_POSITIVE, predictions.c.risk)).label("probability")


def as_risk(column: str) -> Label[float | None]:
    """Null where there was no positive class, since the column then holds `PROBABILITY`."""
    return case((~_NO_POSITIVE, predictions.c[column])).label(column)


def _order(frame_id: Any, row: Any) -> Any:
    """A reading's place in the order of scoring."""
    return frame_id * MAX_ROWS + row


def columns(db: Connection, group: GroupRow, limit: int | None) -> dict[str, tuple[Any, ...]]:
    """About `limit` predictions, in whole frames and in the order of scoring; None is all."""
    ids = [
        frame.id for frame in latest(db, group.id, limit and limit * group.stride, labelled=False)
    ]
    query = select(
        _order(predictions.c.frame_id, predictions.c.row).label("order"),
        func.coalesce(predictions.c.time, frames.c.received_at).label("seconds"),
        *predictions.c["subject_id", "batch_risk", "online_risk", "risk", "predicted", "label"],
        predictions.c.probabilities,
        frames.c.spool_id,
        last_labels.c.label.label("last_label"),
        frames.c.late_labels.is_not(None).label("labelled_late"),
    ).join(frames, frames.c.id == predictions.c.frame_id)
    query = query.outerjoin(last_labels, last_labels.c.id == frames.c.last_label_id)
    query = query.order_by(predictions.c.frame_id, predictions.c.row)
    rows = [row for some in in_parts(ids) for row in db.execute(query.where(frames.c.id.in_(some)))]
    names = query.selected_columns.keys()
    return dict(zip(names, zip(*rows, strict=True) if rows else [()] * len(names), strict=True))


def alert_spans(
    db: Connection, group_id: int, first: int, stop: int
) -> dict[int, list[tuple[int, int]]]:
    """Where each subject's risk alerts start and end, in the order of scoring.

    Open ones end at `stop`. It covers those from `first` on, and the one before, which may still
    have been open.
    """
    frame = first // MAX_ROWS
    on_risk = alerts.c.kind == "risk"
    # Adding 0 keeps the planner on the index by subject.
    before = select(alerts.c.id).where(
        alerts.c.subject_id == subjects.c.id, on_risk, alerts.c.frame_id + 0 < frame
    )
    last = before.order_by(alerts.c.id.desc()).limit(1).scalar_subquery()
    earlier = select(last).where(subjects.c.group_id == group_id)
    query = select(
        alerts.c.subject_id,
        _order(alerts.c.frame_id, alerts.c.row),
        func.coalesce(_order(alerts.c.end_frame_id, alerts.c.end_row), stop),
    )
    spans: dict[int, list[tuple[int, int]]] = {}
    for which in (alerts.c.id.in_(earlier), alerts.c.frame_id >= frame):
        for subject, start, end in db.execute(query.where(on_risk, which)):
            spans.setdefault(subject, []).append((start, end))
    return spans
