"""Readings that a device has scored and chosen: its own risks and alerts stand for the worker's.

Such frames are no fair sample. They are stored as not scored, so nothing learns from them or from
their late labels, and their predictions carry no label, so no live measure counts them.
"""

import numpy as np
from sqlalchemy import Connection

from wearwire.features.inputs import Floats, Indices
from wearwire.inference.states import State
from wearwire.store import alerts, predictions
from wearwire.store.alerts import Ending, NewAlert
from wearwire.store.predictions import PredictionColumns
from wearwire.wire.batch import Batch
from wearwire.wire.reports import withheld_in
from wearwire.wire.schema import Role
from wearwire.worker import range_alerts
from wearwire.worker.recording import Recorded
from wearwire.worker.settings import Settings
from wearwire.worker.state_changes import StateChanges, scored_state
from wearwire.worker.stored_readings import Texts

ON_DEVICE = "scored on its device, which withholds readings"
NOT_ON_DEVICE = "its device, which scores for itself, has no risk for it"
SENSOR_LOST = "scored on its device, which reports that a sensor is frozen or has stopped"
REPORTS = "its device reports: "
_CALM, _ALERTING = ("ok", "sensor lost"), ("alert", "new alert", "case")


def reported_states(batch: Batch) -> Texts:
    name = batch.schema.named(Role.STATE)
    return batch.texts(name) if name else np.full(len(batch), None)


def follow_reports(
    changes: StateChanges, recorded: Recorded, rows: Indices, states: Texts, silence: float
) -> None:
    """Put the subject of these rows in its device's `states`. An unknown one is `unscored`."""
    subject = recorded.subject_of(rows[0])
    subject.heard_at, risk = changes.now, subject.risk
    new = np.append(True, states[1:] != states[:-1])
    for row, said in zip(rows[new].tolist(), states[new].tolist(), strict=True):
        if said in _CALM + _ALERTING:
            changes.enter(recorded, row, scored_state(subject), ON_DEVICE, alert=False)
            if said in _CALM:
                lost = SENSOR_LOST if said == "sensor lost" else None
                changes.sensors(recorded, subject, row, lost)
                subject.reason = lost or ON_DEVICE
        elif said in (State.NO_SIGNAL, State.OUT_OF_RANGE):
            changes.enter(recorded, row, State(said), REPORTS + said, alert=said == State.NO_SIGNAL)
        else:
            # A first window takes a while to fill, which is worth an alert only if it goes on.
            filling = subject.state in (State.UNSCORED, State.FINISHED) and (
                changes.now - (subject.state_at or 0) < silence
            )
            changes.enter(recorded, row, State.UNSCORED, NOT_ON_DEVICE, alert=not filling)
    subject.risk = None if subject.state == State.UNSCORED else risk
    # A device does not say which inputs are out of range.
    outside, explained = states == State.OUT_OF_RANGE, ((), REPORTS + State.OUT_OF_RANGE)
    if (live := outside | np.isin(states, _CALM + _ALERTING)).any():
        range_alerts.follow(changes, recorded, rows[live], outside[live], lambda _: explained)


def take_reports(db: Connection, recorded: Recorded, now: float, settings: Settings) -> int:
    """Store the device's risks, and open and close alerts as it did. Returns how many opened."""
    readings = recorded.readings
    risks, states = _risks(readings.batch), reported_states(readings.batch)
    _store(db, recorded, risks)
    for frame in recorded.frames.values():
        frame.spool.withheld += withheld_in(frame.batch)
    opened, closed = [], []
    peaks: dict[str, float] = {}
    columns = readings.subject_ids, states, risks
    order = np.argsort(readings.subject_ids, kind="stable")
    telling = ~np.isnan(risks) | (states == "case")
    for column in columns[:2]:
        telling[order] |= np.append(True, column[order][1:] != column[order][:-1])[: len(order)]
    rows = np.flatnonzero(telling)
    for row, key, state, risk in zip(
        rows.tolist(), *(c[rows].tolist() for c in columns), strict=True
    ):
        subject, place = recorded.subjects[key], recorded.place_of(row)
        if not np.isnan(risk):
            subject.risk = risk
        elif state not in (*_CALM, "alert", "new alert"):
            subject.risk = None
        if state == "new alert" and subject.episode is not None:
            closed.append(Ending(subject.episode, now, *place))
            subject.episode = None
        if state in _ALERTING and subject.episode is None:
            spool, seq = recorded.frame_of(row)[:2]
            subject.episode, subject.alert_state = f"risk/{spool.id}/{seq}/{place[1]}", None
            about = subject.episode, "risk", spool.stream, spool.device, subject.name, now, key
            seconds = float(readings.seconds[row])
            opened.append(NewAlert(*about, *place, seconds, subject.risk, reasons=[ON_DEVICE]))
        if subject.episode is not None:
            peaks[subject.episode] = max(peaks.get(subject.episode, 0), subject.risk or 0)
            if state in (*_CALM, "case"):
                closed.append(Ending(subject.episode, now, *place))
                subject.episode = None
    alerts.add(db, opened, bool(settings.webhook))
    alerts.raise_peaks(db, peaks)
    alerts.end(db, closed)
    return len(opened)


def _risks(batch: Batch) -> Floats:
    """NaN where there is none, or where the cell is no probability."""
    name = batch.schema.named(Role.RISK)
    risks = batch.numbers(name) if name else np.full(len(batch), np.nan)
    return np.where((risks >= 0) & (risks <= 1), risks, np.nan)


def _store(db: Connection, recorded: Recorded, risks: Floats) -> None:
    readings, own = recorded.readings, np.flatnonzero(~np.isnan(risks))
    if not len(own):
        return
    timed, none = readings.batch.schema.named(Role.TIME) is not None, np.full(len(own), None)
    made = PredictionColumns(
        frame_id=readings.frame_ids[own],
        row=readings.rows[own],
        subject_id=readings.subject_ids[own],
        time=readings.seconds[own] if timed else None,
        batch_risk=None,
        online_risk=np.full(len(own), np.nan),
        risk=risks[own],
        predicted=none,
        label=none,
        probabilities=None,
    )
    predictions.add(db, made)
    for frame_id in made.frame_id.tolist():
        recorded.frames[frame_id].spool.predictions += 1
