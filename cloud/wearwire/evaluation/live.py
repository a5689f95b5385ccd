"""How a store's served models have done, on labels that came after the scores.

`status` and the dashboard import this, so it loads neither scikit-learn nor SciPy.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from wearwire.evaluation.live_episodes import measure_episodes
from wearwire.inference.auc import auc
from wearwire.store import alerts, gaps, model_groups, predictions, recent
from wearwire.store import status as totals
from wearwire.store.model_groups import GroupRow
from wearwire.store.schemas import Schemas
from wearwire.wire.schema import Role

Array = NDArray[Any]

ATTENTION = 200
# The latest predictions that `status` and the dashboard measure, unless asked for another number.
MEASURED = 100_000
_HEADLINE = ("auc", "batch_auc", "online_auc", "no_change_auc", "sensitivity", "specificity")


def status(db: Connection, stream: str | None, limit: int | None) -> dict[str, Any]:
    """Counts, and metrics over each model group's latest `limit` predictions.

    The metrics at the top are those of the model group that was heard from last.
    """
    reports, missing = group_reports(db, stream, limit), gaps.of_stream(db, stream)
    latest = reports[0] if reports else {}
    unmonitored = set(totals.streams_heard(db)) - totals.monitored_streams(db)
    return totals.counts(db, stream) | {
        "alerts": totals.alert_count(db, stream),
        "alerts_by_kind": totals.alerts_by_kind(db, stream),
        "states": totals.states(db, stream),
        "attention": totals.needing_attention(db, stream, ATTENTION),
        "unmonitored_streams": sorted(unmonitored if stream is None else unmonitored & {stream}),
        "alert_backlog": alerts.backlog(db, stream),
        "missing_frames": sum(gap.last_seq - gap.first_seq + 1 for gap in missing),
        "gaps": [gap._asdict() for gap in missing],
        **{name: latest.get(name) for name in (*_HEADLINE, "accuracy", "model_version")},
        "episodes": latest.get("episodes"),
        "cohorts": reports,
    }


def group_reports(db: Connection, stream: str | None, limit: int | None) -> list[dict[str, Any]]:
    """The model group that was heard from last comes first."""
    seen_at, groups = totals.last_heard(db), model_groups.of_stream(db, stream)
    return [_report(db, g, limit) for g in sorted(groups, key=lambda g: -seen_at.get(g.id, 0))]


def _report(db: Connection, group: GroupRow, limit: int | None) -> dict[str, Any]:
    """What needs a positive class is None without one."""
    schema, positive = Schemas().of(db, group.digest), group.positive
    seen = _arrays(recent.columns(db, group, limit), group)
    label, unchanged = seen["label"], seen["unchanged"]
    judged = (label >= 0) & (seen["predicted"] >= 0)
    right, ill = (seen["predicted"] == label)[judged], (label == positive)[judged]
    policy, episodes = group.alert_policy, None
    # A table's rows that have no time of their own arrive at whatever pace they are replayed.
    in_time = schema.named(Role.TIME) is not None or not schema.classes
    if positive is not None and in_time and not (policy and policy["cases"]) and judged.any():
        episodes = measure_episodes(db, group, seen)
    return {
        "cohort": group.id,
        "stream": group.stream,
        "features": len(schema.features),
        "synthetic": schema.synthetic,
        "classes": group.classes,
        "positive": group.positive_class,
        "model_version": group.model_version,
        "alert_threshold": group.alert_threshold,
        "alert_policy": policy and {"threshold": group.alert_threshold, **policy},
        "stray_labels": sum((group.strays or {}).values()),
        "drifted_at": group.drifted_at,
        "judged": int(judged.sum()),
        "accuracy": _mean(right),
        "sensitivity": None if positive is None else _mean(right[ill]),
        "specificity": None if positive is None else _mean(right[~ill]),
        "auc": _auc(label, seen["risk"], positive),
        "batch_auc": _auc(label, seen["batch_risk"], positive),
        "online_auc": _auc(label, seen["online_risk"], positive),
        "no_change_auc": _auc(
            label, np.where(unchanged < 0, np.nan, unchanged == positive), positive
        ),
        "episodes": episodes,
        "by_class": {
            name: _against_the_rest(seen, judged, code)
            for code, name in enumerate(group.classes if positive is None else ())
        },
    }


def _against_the_rest(seen: Mapping[str, Array], judged: Array, code: int) -> dict[str, Any]:
    label = seen["label"][judged]
    true, chosen = label == code, seen["predicted"][judged] == code
    return {
        "judged": int(true.sum()),
        "sensitivity": _mean(chosen[true]),
        "precision": _mean(true[chosen]),
        "auc": _auc(label, seen["probabilities"][judged, code], code),
    }


def _arrays(columns: Mapping[str, tuple[Any, ...]], group: GroupRow) -> dict[str, Array]:
    """Classes become codes, with -1 for none."""
    arrays: dict[str, Array] = {}
    for name in ("order", "subject_id"):
        arrays[name] = np.array(columns[name], np.int64)
    for name in ("seconds", "risk", "batch_risk", "online_risk"):
        arrays[name] = np.array(columns[name], float)
    arrays["late"] = np.array(columns["labelled_late"], bool)
    if group.positive is None:
        arrays["probabilities"] = predictions.unpack(columns["probabilities"], len(group.classes))
    classes = {**columns, "unchanged": tuple(_last_labels(columns))}
    for name in ("predicted", "label", "unchanged"):
        codes = {text: group.code(text) for text in set(classes[name])}
        arrays[name] = np.array([codes[text] for text in classes[name]], int)
    return arrays


def _last_labels(columns: Mapping[str, tuple[Any, ...]]) -> Iterator[str | None]:
    """The no-change baseline: the device's last label that had arrived before each prediction."""
    known: dict[int, str | None] = {}
    wanted = (columns[name] for name in ("spool_id", "label", "last_label", "labelled_late"))
    for spool, label, before_frame, late in zip(*wanted, strict=True):
        yield (last := before_frame if late else known.get(spool, before_frame))
        known[spool] = last if late or label is None else label


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None


def _auc(label: Array, scores: Array, positive: int | None) -> float | None:
    known = (label >= 0) & ~np.isnan(scores)
    return None if np.isnan(area := auc(label[known] == positive, scores[known])) else area
