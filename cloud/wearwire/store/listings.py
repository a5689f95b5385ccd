"""The dashboard's queries for subjects and their readings. None grows with the readings stored."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Row,
    Select,
    bindparam,
    case,
    func,
    select,
    true,
    union_all,
)

from wearwire.inference.states import State
from wearwire.store.frames import SELECT, StoredFrame, newest_first
from wearwire.store.recent import PROBABILITY, as_risk
from wearwire.store.tables import (
    alerts,
    frames,
    model_groups,
    predictions,
    spans,
    subjects,
    throughput,
)

Record = dict[str, Any]

# The state that is shown for a subject whose stream no worker serves.
NOT_MONITORED = "not monitored"
STATES = (State.ALERT.value, NOT_MONITORED, *(s.value for s in State if s is not State.ALERT))

_SUBJECTS = subjects.join(model_groups, model_groups.c.id == subjects.c.group_id)
_RISK = case((model_groups.c.positive.is_not(None), subjects.c.risk))
_OWN_SPANS = (
    spans.c.subject_id == bindparam("subject"),
    spans.c.frame_id.between(bindparam("first"), bindparam("last")),
)
_FRAMES = SELECT.join(spans, spans.c.frame_id == frames.c.id).where(*_OWN_SPANS)
# Adding 0 keeps the planner on the primary key.
_FRAMES_WITHIN = _FRAMES.where(
    spans.c.end + 0 >= bindparam("start"), spans.c.start <= bindparam("end")
).order_by(spans.c.frame_id)
_MADE = *predictions.c["frame_id", "row"], as_risk("risk"), PROBABILITY, predictions.c.predicted
_PREDICTIONS = select(*_MADE).where(
    predictions.c.frame_id.in_(select(spans.c.frame_id).where(*_OWN_SPANS)),
    predictions.c.subject_id == bindparam("subject"),
)
_STATE = case(
    (
        model_groups.c.stream.in_(bindparam("monitored", expanding=True))
        | (subjects.c.state == State.FINISHED.value),
        subjects.c.state,
    ),
    else_=NOT_MONITORED,
)
_OVER_A_LIMIT = select(alerts.c.subject_id).where(
    alerts.c.ended_at.is_(None), alerts.c.kind == "limit"
)
_ALERTING = subjects.c.episode.is_not(None) | subjects.c.id.in_(_OVER_A_LIMIT)
# An alert on its state or on a lost sensor is open.
_FAULTY = subjects.c.state_alert.is_not(None)
_LISTED = select(
    *subjects.c["id", "name", "group_id", "seen_at", "readings", "reason", "state_at", "limits"],
    _STATE.label("state"),
    _RISK.label("risk"),
    _ALERTING.label("alerting"),
    _FAULTY.label("faulty"),
    model_groups.c.stream,
).select_from(_SUBJECTS)
_LAST_RISK_THEN_NAME = (
    case((subjects.c.state == State.FINISHED.value, _RISK)).desc().nulls_last(),
    *subjects.c["name", "id"],
)
_ONE = _LISTED.where(subjects.c.id == bindparam("subject"))


def subject(db: Connection, subject_id: int, monitored: Collection[str]) -> Record | None:
    """`monitored` are the streams that a worker serves."""
    row = db.execute(_ONE, {"subject": subject_id, "monitored": list(monitored)}).first()
    return row and _with_broken_limits(row._asdict())


def _with_broken_limits(subject: Record) -> Record:
    limits = subject.pop("limits") or {}
    return subject | {"broken_limits": [rule for rule, (_, alert) in limits.items() if alert]}


def subject_page(
    db: Connection,
    monitored: Collection[str],
    containing: str,
    state: str | None,
    of_cases: Collection[int],
    page: slice,
) -> tuple[list[Record], dict[str, int]]:
    """A page of subjects, those who need attention first, and how many are in each state.

    A subject whose risk is stale keeps an open alert, and with it a place among the alerts. The
    senders of the model groups `of_cases` are no patients, and are listed only when at fault.
    """
    sound = _STATE.in_([State.OK.value, State.ALERT.value, State.FINISHED.value])
    wanted = (
        subjects.c.name.icontains(containing, autoescape=True),
        ~(subjects.c.group_id.in_(of_cases) & sound),
    )
    values = {"monitored": list(monitored)}
    states = select(_STATE.label("state")).select_from(_SUBJECTS).where(*wanted).subquery()
    counted = select(states.c.state, func.count()).group_by(states.c.state)
    found = dict(db.execute(counted, values).all())
    rank = case({name: at for at, name in enumerate(STATES)}, value=_STATE)
    urgency: ColumnElement[int] = case((_ALERTING, 0), else_=rank)
    # Tiles would change places every second if any change of risk moved them.
    level = case((model_groups.c.alert_threshold <= _RISK, 0), (_RISK.is_not(None), 1), else_=2)
    query = _LISTED.where(*wanted, _STATE.in_([state] if state else STATES))
    query = query.order_by(urgency, ~_FAULTY, level, *_LAST_RISK_THEN_NAME)
    listed = map(_with_broken_limits, records(db, query.slice(page.start, page.stop), values))
    return list(listed), {name: found[name] for name in STATES if name in found}


def frames_within(
    db: Connection, subject_id: int, first: int, last: int, start: float, end: float
) -> list[StoredFrame]:
    """A subject's frames with ids from `first` to `last` that reach into these seconds."""
    values = {"subject": subject_id, "first": first, "last": last, "start": start, "end": end}
    return list(map(StoredFrame.of, db.execute(_FRAMES_WITHIN, values).all()))


def predictions_of(
    db: Connection, subject_id: int, first: int, last: int
) -> Sequence[Row[*tuple[Any, ...]]]:
    """Frame, row, risk, probability and class of a subject's predictions in these frames."""
    return db.execute(_PREDICTIONS, {"subject": subject_id, "first": first, "last": last}).all()


def frame_before(db: Connection, subject_id: int, received_by: float) -> int | None:
    """The last of a subject's frames that had come by then."""
    own = select(spans.c.frame_id).join(frames, frames.c.id == spans.c.frame_id)
    own = own.where(spans.c.subject_id == subject_id, frames.c.received_at <= received_by)
    found: int | None = db.scalar(own.order_by(spans.c.frame_id.desc()).limit(1))
    return found


def cases(
    db: Connection, group_id: int, alerted: bool, alert_id: int | None, page: slice
) -> list[Record]:
    """A model group's predictions, the newest first, each with the alert that it raised."""
    alerted = alerted or alert_id is not None
    raised = (
        (alerts.c.frame_id == predictions.c.frame_id)
        & (alerts.c.row == predictions.c.row)
        & (alerts.c.kind == "risk")
    )
    query = select(*_MADE, predictions.c.label, frames.c.received_at, alerts.c.id.label("alert"))
    query = query.add_columns(alerts.c.reasons, predictions.c.subject_id).select_from(predictions)
    query = query.join(frames, frames.c.id == predictions.c.frame_id)
    # Adding 0 keeps the planner on the order of the primary key.
    query = query.join(alerts, raised, isouter=not alerted).where(frames.c.group_id + 0 == group_id)
    query = query if alerted else query.where(_among_newest(group_id, page.stop))
    query = query if alert_id is None else query.where(alerts.c.id == alert_id)
    order = (alerts if alerted else predictions).c["frame_id", "row"]
    return records(db, query.order_by(*(c.desc() for c in order)).slice(page.start, page.stop))


def _among_newest(group_id: int, count: int) -> ColumnElement[bool]:
    """Spares a search through the later predictions of other model groups."""
    own = select(frames.c.id).where(frames.c.group_id == group_id, frames.c.scored == true())
    newest = (
        select(
            own.where(frames.c.labelled == labelled)
            .order_by(frames.c.id.desc())
            .limit(count)
            .subquery()
        )
        for labelled in (True, False)
    )
    return predictions.c.frame_id.in_(union_all(*newest))


def throughput_since(db: Connection, start: float) -> Sequence[Any]:
    query = select(throughput).where(throughput.c.ended_at > start)
    return db.execute(query.order_by(throughput.c.ended_at)).all()


def newest_frames(db: Connection, count: int) -> list[StoredFrame]:
    """Frames of readings. Adding 0 keeps the planner on the primary key."""
    of_readings = SELECT.where((frames.c.group_id + 0).is_not(None))
    return newest_first(db, of_readings.order_by(frames.c.id.desc()).limit(count), None)


def records(
    db: Connection, query: Select[*tuple[Any, ...]], values: Record | None = None
) -> list[Record]:
    found = db.execute(query, values)
    names = list(found.keys())
    return [dict(zip(names, row, strict=True)) for row in found.all()]
