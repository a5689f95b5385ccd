"""Watch: each subject's state, as its readings or its silence show it.

A state that says a subject is not being monitored raises one alert, which ends with the state.
Only `range_alerts` holds its alert for longer.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from wearwire.features.inputs import Indices
from wearwire.inference import signal_quality
from wearwire.inference.alerts import first_rows
from wearwire.inference.signal_quality import NAMED, NO_SIGNAL_CODE, STATES
from wearwire.inference.states import State
from wearwire.store import subjects
from wearwire.store.alerts import NewAlert
from wearwire.store.subjects import Quiet, Subject
from wearwire.wire.names import find_name
from wearwire.wire.reports import withholds
from wearwire.worker import range_alerts
from wearwire.worker.checking import Checked
from wearwire.worker.limit_alerts import LimitAlerts
from wearwire.worker.limit_keys import Lacking
from wearwire.worker.recording import Recorded
from wearwire.worker.reported import follow_reports, reported_states
from wearwire.worker.scoring import Scored
from wearwire.worker.settings import Settings
from wearwire.worker.state_changes import SCORED, StateChanges, scored_state

NO_MODEL = "there is no model yet, and the online learner has had too few labels of some class"
CLOCK_STOPPED = "its clock has stopped, or does not count seconds: its readings' time hardly moves"
DROPPED = "scored, but a sensor is frozen or has stopped: "
SELDOM = "scored, but a limit has no recent value of: "
FILLING = "its first window is not complete yet"
NO_WINDOW = "no window forms: its clock keeps jumping, or its readings have too many gaps"
NO_EVENT = "no event is marked in its readings"
NO_INPUT = "its readings hold none of the model's inputs"
SILENT = "nothing has come from it"
REBOUND = "its device is now bound to another subject"
MOVED = "its readings now go to another model group"
_AWAY = (State.OFFLINE, State.FINISHED)
_NOTHING = Lacking()
_CAUSES = {
    State.NO_SIGNAL: "absent or frozen: ",
    State.OUT_OF_RANGE: "critical, or far outside what the model was trained on: ",
}


class _Own(NamedTuple):
    """One subject's readings in a chunk, by their rows in it.

    `first_ready` is the first that gave an example, and `since_ready` counts those after the last
    that did; both are -1 if none did. `faulty` if any is empty or not `ok`, and `dropped` if the
    last lacks a sensor.
    """

    subject: Subject
    rows: Indices
    last: int
    frame_id: int
    first_ready: int
    since_ready: int
    faulty: bool
    dropped: bool


class Watch:
    """One transaction's watch. `save` stores its alerts; the caller saves subjects."""

    def __init__(self, db: Connection, settings: Settings, now: float) -> None:
        self._db, self._settings, self._now = db, settings, now
        self._changes = StateChanges(now)
        self._limits = LimitAlerts(settings.limits, self._changes)

    def save(self) -> int:
        """Returns how many alerts were raised."""
        self._changes.save(self._db, bool(self._settings.webhook))
        return len(self._changes.raised)

    def readings(
        self, recorded: Recorded, checked: Checked | None, scored: Scored | None
    ) -> set[int]:
        """Follow a chunk's readings. Returns the ids of the subjects that a state has alerted."""
        batch, changes, before = recorded.readings.batch, self._changes, len(self._changes.raised)
        if not len(batch):
            return set()
        everyone = list(_by_subject(recorded, checked, scored))
        lacking = self._limits.follow(recorded, {own.subject.id: own.rows for own in everyone})
        reported = reported_states(batch) if withholds(batch.schema) else None
        for own in everyone:
            subject, rows = own.subject, own.rows
            keys = lacking.get(subject.id, _NOTHING)
            subject.device_id = recorded.frames[own.frame_id].spool.device_id
            subject.heard_at = subject.heard_at or self._now
            subject.state_at = subject.state_at or self._now
            if recorded.fault is not None:
                subject.heard_at = self._now
                changes.enter(recorded, own.last, State.UNSCORED, recorded.fault)
            elif reported is not None:
                follow_reports(changes, recorded, rows, reported[rows], self._settings.silence)
            elif checked is None:
                self._without_a_sign(subject)
            else:
                self._follow(recorded, checked, scored, own, keys)
            if subject.limits or keys.withheld:
                self._limits.unchecked(recorded, subject, own.last, keys)
        return {a.subject_id or 0 for a in changes.raised[before:] if a.kind != "limit"}

    def silence(self, quiet: Iterable[Quiet], since: float) -> None:
        """Subjects whose readings have held no input since then."""
        changed = []
        for subject, stream, device, rebound in quiet:
            arriving = since <= (subject.seen_at or 0) <= self._now
            state, reason = (State.NO_SIGNAL, NO_INPUT) if arriving else (State.OFFLINE, SILENT)
            if rebound or subjects.has_moved(self._db, stream, subject):
                self._finish(subject, REBOUND if rebound else MOVED)
            else:
                self._changes.change(subject, state, reason)
                key = f"{state}/{subject.id}/{self._now:.6f}/{subject.readings}"
                about = key, state.value, stream, device, subject.name, self._now, subject.id
                self._changes.alert(subject, NewAlert(*about, reasons=[reason]))
            changed.append(subject)
        subjects.save(self._db, changed)

    def finish(self, devices: Collection[tuple[str, str]]) -> None:
        """These devices, as (stream, name), have said that they have no more to send."""
        for stream, device in devices:
            finished = subjects.of_device(self._db, stream, device)
            for subject in finished:
                self._finish(subject, None)
            subjects.save(self._db, finished)

    def _finish(self, subject: Subject, reason: str | None) -> None:
        self._changes.change(subject, State.FINISHED, reason)
        self._changes.end(subject.episode)
        range_alerts.finish(self._changes, subject)
        self._limits.finish(subject)
        subject.episode = subject.alert_state = subject.signal = None

    def _follow(
        self, recorded: Recorded, checked: Checked, scored: Scored | None, own: _Own, keys: Lacking
    ) -> None:
        """The state of a subject whose readings a model reads."""
        subject = own.subject
        # While a clock stands, no onset, limit or frozen input ever lasts long enough to alert.
        stopped = subject.id in checked.stopped and subject.state not in _AWAY
        heard_at = subject.heard_at or self._now
        if stopped and self._now - heard_at > self._settings.silence:
            self._changes.enter(recorded, own.last, State.NO_SIGNAL, CLOCK_STOPPED)
            subject.risk = None
        elif self._signal(recorded, checked, own):
            self._scoring(recorded, checked, scored, own)
            if subject.state in SCORED:
                self._sensors(recorded, checked, own, keys)
        else:
            self._without_a_sign(subject)
        subject.heard_at = heard_at if stopped else subject.heard_at

    def _sensors(self, recorded: Recorded, checked: Checked, own: _Own, keys: Lacking) -> None:
        """Name the inputs and the limits' keys that a scored subject is without."""
        assert recorded.inputs is not None
        dropped = np.flatnonzero(checked.quality.dropped[own.last])[:NAMED] if own.dropped else ()
        names = [recorded.inputs.names[at] for at in dropped]
        names += [key for key in keys.stopped if find_name(key, names) is None]
        lost = DROPPED + ", ".join(names) if names else None
        if keys.stopped:
            self._limits.hand_over(own.subject)
        self._changes.sensors(recorded, own.subject, own.last, lost)
        if keys.seldom and not lost:
            own.subject.reason = SELDOM + ", ".join(keys.seldom)

    def _signal(self, recorded: Recorded, checked: Checked, own: _Own) -> bool:
        """Follow the quality of a subject's signal. True if it can be believed in the end."""
        subject, rows = own.subject, own.rows
        if not (own.faulty or subject.state in _CAUSES or range_alerts.is_open(subject)):
            subject.heard_at = self._now
            return True
        quality, names = checked.quality, recorded.inputs.names if recorded.inputs else ()

        def explain(row: int) -> tuple[list[str], str]:
            causes = quality.causes(row, names)
            return causes, _CAUSES[STATES[quality.codes[row]]] + ", ".join(causes)

        if not quality.empty[rows].all():
            subject.heard_at = self._now
        # A reading with nothing in it is no sign of recovery.
        rows = rows[(quality.codes[rows] > 0) | ~quality.empty[rows]]
        was = STATES.index(subject.state) if subject.state in _CAUSES else 0
        changes = np.diff(quality.codes[rows], prepend=was) != 0
        # The last reading brings the reason up to date, as when a second input goes out of range.
        changes[-1:] |= quality.codes[rows[-1:]] > 0
        for row in rows[changes].tolist():
            state = STATES[quality.codes[row]]
            reason = explain(row)[1] if state in _CAUSES else None
            self._changes.enter(recorded, row, state, reason, alert=state == State.NO_SIGNAL)
        if len(live := rows[quality.codes[rows] != NO_SIGNAL_CODE]):
            range_alerts.follow(self._changes, recorded, live, quality.codes[live] > 0, explain)
        return bool(len(rows)) and subject.state not in _CAUSES

    def _without_a_sign(self, subject: Subject) -> None:
        """Readings that cannot be believed, or hold no input, leave the state as it is."""
        new = subject.state == State.UNSCORED and subject.reason is None
        if new or subject.state == State.FINISHED:
            self._changes.change(subject, State.UNSCORED, NO_INPUT)
            subject.heard_at = self._now
        if subject.state not in (State.OK, State.ALERT, State.OUT_OF_RANGE):
            subject.risk = None
        elif subject.state != State.OUT_OF_RANGE:
            self._changes.change(subject, scored_state(subject), None)

    def _scoring(
        self, recorded: Recorded, checked: Checked, scored: Scored | None, own: _Own
    ) -> None:
        """The state of a subject whose signal is sound."""
        subject, rows, last, inputs = own.subject, own.rows, own.last, recorded.inputs
        assert inputs is not None
        gave, waited = own.first_ready >= 0, subject.since_example
        subject.since_example = own.since_ready if gave else waited + len(rows)
        if subject.since_example and subject.since_example > (
            patience := signal_quality.patience(inputs, checked.paces.get(subject.id, 0))
        ):
            counted = waited if waited > patience and not gave else 0
            recorded.frame_of(last).spool.unscored += subject.since_example - counted
            self._changes.enter(
                recorded, last, State.UNSCORED, NO_EVENT if inputs.events else NO_WINDOW
            )
        elif gave and scored is not None and not scored.answered:
            # A cold start is expected, so it is worth an alert only if it goes on.
            lasted = subject.reason == NO_MODEL and (
                self._now - (subject.state_at or 0) >= self._settings.silence
            )
            self._changes.enter(recorded, last, State.UNSCORED, NO_MODEL, alert=lasted)
        elif gave or subject.state in SCORED or _has_own_risk(subject):
            if (state := scored_state(subject)) != subject.state:
                self._changes.enter(
                    recorded, own.first_ready if gave else int(rows[0]), state, None
                )
        elif subject.reason != NO_MODEL:
            self._changes.enter(recorded, int(rows[0]), State.UNSCORED, FILLING, alert=False)


def _by_subject(
    recorded: Recorded, checked: Checked | None, scored: Scored | None
) -> Iterator[_Own]:
    """All subjects are summed up at once, since numpy is slow on a few rows at a time."""
    readings = recorded.readings
    order = np.argsort(readings.subject_ids, kind="stable")
    starts = first_rows(readings.subject_ids[order])
    stops = np.append(starts[1:], len(order))
    lasts, ready = order[stops - 1], np.zeros(len(order), bool)
    if scored is not None:
        ready[scored.examples.ready] = True
    # The places in `order` that gave an example, and one that stands for none.
    gave = np.append(np.flatnonzero(ready[order]), 0)
    low, high = gave[:-1].searchsorted([starts, stops])
    first_ready = np.where(low < high, order[gave[low]], -1)
    since_ready = np.where(low < high, stops - 1 - gave[high - 1], -1)
    faulty = dropped = np.zeros(len(starts), bool)
    if checked is not None:
        quality = checked.quality
        faulty = np.logical_or.reduceat(((quality.codes > 0) | quality.empty)[order], starts)
        dropped = quality.dropped[lasts].any(axis=1)
    whose = map(recorded.subjects.__getitem__, readings.subject_ids[lasts].tolist())
    rows = map(order.__getitem__, map(slice, starts.tolist(), stops.tolist()))
    columns = lasts, readings.frame_ids[lasts], first_ready, since_ready, faulty, dropped
    return map(_Own._make, zip(whose, rows, *(c.tolist() for c in columns), strict=True))


def _has_own_risk(subject: Subject) -> bool:
    """A finished subject keeps its last risk, which says nothing of who wears the device next."""
    return subject.risk is not None and subject.state != State.FINISHED
