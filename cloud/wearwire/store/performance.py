"""How well the served models and the alerts have done, on labels that came after the scores."""

from typing import Any

import numpy as np
from sqlalchemy import Connection, func, select

from wearwire.store.model_groups import GroupRow
from wearwire.store.recent import Array, Recent, order_of, recent
from wearwire.store.tables import alerts, subjects
from wearwire.wire.schema import Role, Schema

# A longer pause between a subject's predictions, in usual pauses, is time that was not watched.
_GAP = 10


def measure(db: Connection, group: GroupRow, schema: Schema, limit: int | None) -> dict[str, Any]:
    """Over a model group's latest predictions. What needs a positive class is None without one."""
    seen = recent(db, group, limit)
    judged = (seen.label >= 0) & (seen.predicted >= 0)
    right, ill = (seen.predicted == seen.label)[judged], (seen.label == group.positive)[judged]
    binary = group.positive is not None
    # A replayed table with no time column has no episodes: its rows are unrelated.
    in_time = schema.named(Role.TIME) is not None or not schema.classes
    unchanged = np.where(seen.unchanged < 0, np.nan, seen.unchanged == group.positive)
    risks = {
        "auc": seen.risk,
        "batch_auc": seen.batch_risk,
        "online_auc": seen.online_risk,
        "no_change_auc": unchanged,
    }
    return {
        "judged": int(judged.sum()),
        "accuracy": _mean(right),
        "sensitivity": _mean(right[ill]) if binary else None,
        "specificity": _mean(right[~ill]) if binary else None,
        **{name: _auc(seen.label, risk, group.positive) for name, risk in risks.items()},
        "episodes": _episodes(db, group, seen) if binary and in_time and judged.any() else None,
    }


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None


def _auc(label: Array, risk: Array, positive: int | None) -> float | None:
    known = (label >= 0) & ~np.isnan(risk)
    ill = label[known] == positive
    if ill.all() or not ill.any():
        return None
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(ill, risk[known]))


@np.errstate(over="ignore", invalid="ignore")
def _episodes(db: Connection, group: GroupRow, seen: Recent) -> dict[str, Any]:
    """An episode is a run of positive labels. It is caught if an alert is open during it.

    An alert is false if it covers labelled readings, and none of them is positive.
    """
    spans = _alert_spans(db, group, int(seen.order[0]), int(seen.order[-1]) + 1)
    delays: list[float] = []
    episodes = false_alerts = alarmed_rows = 0
    watched = 0.0
    by_subject = np.argsort(seen.subjects, kind="stable")
    for own in np.split(by_subject, np.flatnonzero(np.diff(seen.subjects[by_subject])) + 1):
        label, seconds = seen.label[own], seen.seconds[own]
        ill, alarmed = label == group.positive, np.zeros(len(own), dtype=bool)
        for start, stop in np.searchsorted(seen.order[own], spans.get(seen.subjects[own[0]], [])):
            alarmed[start:stop] = True
            false_alerts += bool((label[start:stop] >= 0).any() and not ill[start:stop].any())
        known = np.flatnonzero(label >= 0)
        edges = np.flatnonzero(np.diff(ill[known], prepend=False, append=False))
        for start, last in zip(known[edges[::2]], known[edges[1::2] - 1], strict=True):
            episodes += 1
            if (during := alarmed[start : last + 1]).any():
                delays.append(max(0.0, seconds[start + during.argmax()] - seconds[start]))
        steps = np.diff(seconds)
        steps = steps[steps > 0]
        watched += steps[steps <= _GAP * np.median(steps)].sum() if len(steps) else 0
        alarmed_rows += int(alarmed.sum())
    return {
        "episodes": episodes,
        "caught": len(delays),
        "median_delay_seconds": float(np.median(delays)) if delays else None,
        "false_alerts": false_alerts,
        "subject_hours": watched / 3600,
        "false_alerts_per_subject_hour": false_alerts * 3600 / watched if watched else None,
        "share_under_alert": alarmed_rows / len(seen.order),
    }


def _alert_spans(
    db: Connection, group: GroupRow, first: int, stop: int
) -> dict[int, list[tuple[int, int]]]:
    """Each subject's alerts from `first` on, and the one before, which may still have been open."""
    frame = first // order_of(1, 0)
    own = alerts.c.subject_id == subjects.c.id
    before = (
        select(alerts.c.id).where(own, alerts.c.frame_id + 0 < frame).order_by(alerts.c.id.desc())
    )
    earlier = select(before.limit(1).scalar_subquery()).where(subjects.c.group_id == group.id)
    query = select(
        alerts.c.subject_id,
        order_of(alerts.c.frame_id, alerts.c.row),
        func.coalesce(order_of(alerts.c.end_frame_id, alerts.c.end_row), stop),
    )
    spans: dict[int, list[tuple[int, int]]] = {}
    for which in (alerts.c.id.in_(earlier), alerts.c.frame_id >= frame):
        for subject, start, end in db.execute(query.where(which)):
            spans.setdefault(subject, []).append((start, end))
    return spans
