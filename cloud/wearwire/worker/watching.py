"""Watch: each subject's state, and the alerts that are not about its risk.

A state that says a subject is not being monitored raises one alert, which ends with the state.
"""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
from sqlalchemy import Connection

from wearwire.features.inputs import Floats, Indices
from wearwire.inference import signal_quality
from wearwire.inference.alerts import STATE
from wearwire.inference.limits import Limit
from wearwire.inference.signal_quality import NAMED, STATES, Mask
from wearwire.inference.states import State
from wearwire.store import alerts, subjects
from wearwire.store.alerts import Ending, NewAlert
from wearwire.store.subjects import Quiet, Subject
from wearwire.wire.names import find_name
from wearwire.wire.reports import withholds
from wearwire.worker.checking import Checked
from wearwire.worker.limit_keys import MEMORY, Lacking, lacking_keys, memory_of, sample_times
from wearwire.worker.recording import Recorded
from wearwire.worker.reported import ON_DEVICE, reported_states
from wearwire.worker.scoring import Scored
from wearwire.worker.settings import Settings
from wearwire.worker.stored_readings import Texts

NO_MODEL = "there is no model yet, and the online learner has had too few labels of some class"
CLOCK_STOPPED = "its clock has stopped: every reading states the same time"
DROPPED = "scored, but a sensor is frozen or has stopped: "
UNCHECKED = "a limit cannot be checked, since its key is frozen or has stopped: "
WITHHELD = "a limit cannot be checked, since its device withholds readings of: "
SELDOM = "scored, but a limit has no recent value of: "
FILLING = "its first window is not complete yet"
NO_WINDOW = "no window forms: its clock keeps jumping, or its readings have too many gaps"
NO_EVENT = "no event is marked in its readings"
NO_INPUT = "its readings hold none of the model's inputs"
NOT_ON_DEVICE = "its device, which scores for itself, has no risk for it"
SILENT = "nothing has come from it"
REBOUND = "its device is now bound to another subject"
MOVED = "its readings now go to another model group"
_SCORED, _AWAY = (State.OK, State.ALERT), (State.OFFLINE, State.FINISHED)
_CAUSES = {
    State.NO_SIGNAL: "absent or frozen: ",
    State.OUT_OF_RANGE: "far outside what the model was trained on: ",
}


class Watch:
    """One transaction's changes of state. `save` stores their alerts; the caller saves subjects."""

    def __init__(self, db: Connection, settings: Settings, now: float) -> None:
        self._db, self._settings, self._now = db, settings, now
        self._raised: list[NewAlert] = []
        self._ended: list[Ending] = []
        # As of the chunk at hand: the limits' keys that each subject lacks, or that are withheld.
        self._lacking: dict[int, Lacking] = {}
        self._withheld: list[str] = []

    def save(self) -> int:
        """Returns how many alerts were raised."""
        alerts.add(self._db, self._raised, bool(self._settings.webhook))
        alerts.end(self._db, self._ended)
        return len(self._raised)

    def readings(
        self, recorded: Recorded, checked: Checked | None, scored: Scored | None
    ) -> set[int]:
        """Follow a chunk's readings. Returns the ids of the subjects that a state has alerted."""
        whose, before = recorded.readings.subject_ids, len(self._raised)
        if not len(whose):
            return set()
        order = np.argsort(whose, kind="stable")
        starts = np.flatnonzero(np.diff(whose[order], prepend=-1)).tolist()
        own = {
            int(whose[order[a]]): order[a:b]
            for a, b in zip(starts, [*starts[1:], None], strict=True)
        }
        self._limits(recorded, own)
        ready = np.zeros(len(whose), bool)
        if scored is not None:
            ready[scored.examples.ready] = True
        faults = whose[(checked.quality.codes > 0) | checked.quality.empty] if checked else whose
        faulty = set(faults.tolist())
        batch = recorded.readings.batch
        reported = reported_states(batch) if withholds(batch.schema) else None
        for key, rows in own.items():
            subject, last = recorded.subjects[key], int(rows[-1])
            subject.device_id = recorded.frame_of(last).spool.device_id
            subject.heard_at = subject.heard_at or self._now
            subject.state_at = subject.state_at or self._now
            if recorded.fault is not None:
                subject.heard_at = self._now
                self._enter(recorded, last, State.UNSCORED, recorded.fault)
            elif reported is not None:
                self._reported(recorded, subject, rows, reported[rows])
            elif checked is None:
                self._without_a_sign(subject)
            else:
                self._follow(
                    recorded, checked, scored, subject, rows, ready[rows], key not in faulty
                )
            if subject.limits or self._withheld:
                self._unchecked(recorded, subject, last)
        return {a.subject_id or 0 for a in self._raised[before:] if a.kind != "limit"}

    def silence(self, quiet: Iterable[Quiet], since: float) -> None:
        """Subjects whose readings have held no input since then."""
        changed = []
        for subject, stream, device, rebound in quiet:
            arriving = since <= (subject.seen_at or 0) <= self._now
            state, reason = (State.NO_SIGNAL, NO_INPUT) if arriving else (State.OFFLINE, SILENT)
            if rebound or subjects.has_moved(self._db, stream, subject):
                self._finish(subject, REBOUND if rebound else MOVED)
            else:
                self._change(subject, state, reason)
                key = f"{state}/{subject.id}/{self._now:.6f}/{subject.readings}"
                about = key, state.value, stream, device, subject.name, self._now, subject.id
                self._alert(subject, NewAlert(*about, reasons=[reason]))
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
        self._change(subject, State.FINISHED, reason)
        keys = [subject.episode, *(key for _, key in (subject.limits or {}).values())]
        keys.append(memory_of(subject).get("alert"))
        self._ended += [Ending(key, self._now) for key in keys if key]
        subject.episode = subject.alert_state = subject.limits = subject.signal = None

    def _follow(
        self,
        recorded: Recorded,
        checked: Checked,
        scored: Scored | None,
        subject: Subject,
        rows: Indices,
        ready: Mask,
        plain: bool,
    ) -> None:
        """The state of a subject whose readings a model reads."""
        # While a clock stands, no onset, limit or frozen input ever lasts long enough to alert.
        stopped = subject.id in checked.stopped and subject.state not in _AWAY
        heard_at = subject.heard_at or self._now
        if stopped and self._now - heard_at > self._settings.silence:
            self._enter(recorded, int(rows[-1]), State.NO_SIGNAL, CLOCK_STOPPED)
            subject.risk = None
        elif self._signal(recorded, checked, subject, rows, plain):
            self._scoring(recorded, checked, scored, subject, rows, ready)
            if subject.state in _SCORED:
                self._sensors(recorded, checked, subject, rows)
        else:
            self._without_a_sign(subject)
        subject.heard_at = heard_at if stopped else subject.heard_at

    def _sensors(
        self, recorded: Recorded, checked: Checked, subject: Subject, rows: Indices
    ) -> None:
        """One alert for as long as a subject is scored without some of its sensors."""
        assert recorded.inputs is not None
        (dropped,) = checked.quality.dropped[last := int(rows[-1])].nonzero()
        names = [recorded.inputs.names[at] for at in dropped[:NAMED].tolist()]
        stopped, seldom = self._lacking.get(subject.id, ([], []))
        names += [key for key in stopped if find_name(key, names) is None]
        subject.reason = DROPPED + ", ".join(names) if names else None
        if subject.reason and subject.state_alert is None:
            self._alert(subject, self._at(recorded, last, State.NO_SIGNAL.value, subject.reason))
        elif not names and subject.state_alert:
            self._ended.append(Ending(subject.state_alert, self._now, *recorded.place_of(last)))
            subject.state_alert = None
        if seldom and not names:
            subject.reason = SELDOM + ", ".join(seldom)

    def _unchecked(self, recorded: Recorded, subject: Subject, row: int) -> None:
        """An alert beside the state's own, where that does not say that a limit is blind."""
        stopped, memory = self._lacking.get(subject.id, ([], []))[0], memory_of(subject)
        reason = None
        if self._withheld:
            reason = WITHHELD + ", ".join(self._withheld)
            subject.reason = reason if subject.state in _SCORED else subject.reason
        elif stopped and subject.state not in _SCORED:
            reason = UNCHECKED + ", ".join(stopped)
        said = subject.state in (State.NO_SIGNAL, State.OFFLINE)
        if reason and not said and "alert" not in memory:
            new = self._at(recorded, row, State.NO_SIGNAL.value, reason)
            memory["alert"] = f"limit/{new.key}"
            self._raised.append(new._replace(key=memory["alert"]))
        elif "alert" in memory and not reason:
            self._ended.append(Ending(memory.pop("alert"), self._now, *recorded.place_of(row)))

    def _signal(
        self, recorded: Recorded, checked: Checked, subject: Subject, rows: Indices, plain: bool
    ) -> bool:
        """Follow the quality of a subject's signal. True if it can be believed in the end."""
        quality, names = checked.quality, recorded.inputs.names if recorded.inputs else ()
        if plain and subject.state not in _CAUSES:
            subject.heard_at = self._now
            return True
        if not quality.empty[rows].all():
            subject.heard_at = self._now
        # A reading with nothing in it is no sign of recovery.
        rows = rows[(quality.codes[rows] > 0) | ~quality.empty[rows]]
        was = STATES.index(subject.state) if subject.state in _CAUSES else 0
        changes = np.diff(quality.codes[rows], prepend=was) != 0
        # The last reading brings the reason up to date, as when a second input goes out of range.
        changes[-1:] |= quality.codes[rows[-1:]] > 0
        for row in rows[changes].tolist():
            state, causes = STATES[quality.codes[row]], quality.causes(row, names)
            reason = _CAUSES[state] + ", ".join(causes) if state in _CAUSES else None
            self._enter(recorded, row, state, reason)
        return bool(len(rows)) and subject.state not in _CAUSES

    def _reported(self, recorded: Recorded, subject: Subject, rows: Indices, states: Texts) -> None:
        """Follow the states of a device that scores for itself. An unknown one is `unscored`."""
        subject.heard_at, risk = self._now, subject.risk
        changes = np.append(True, states[1:] != states[:-1])
        for row, said in zip(rows[changes].tolist(), states[changes].tolist(), strict=True):
            if said in ("ok", "alert", "case"):
                self._enter(recorded, row, _scored_state(subject), ON_DEVICE, alert=False)
            elif said in _CAUSES:
                self._enter(recorded, row, State(said), f"its device reports: {said}")
            else:
                # A first window takes a while to fill, which is worth an alert only if it goes on.
                filling = subject.state in (State.UNSCORED, State.FINISHED) and (
                    self._now - (subject.state_at or 0) < self._settings.silence
                )
                self._enter(recorded, row, State.UNSCORED, NOT_ON_DEVICE, alert=not filling)
        subject.risk = None if subject.state == State.UNSCORED else risk

    def _without_a_sign(self, subject: Subject) -> None:
        """Readings that cannot be believed, or hold no input, leave the state as it is."""
        new = subject.state == State.UNSCORED and subject.reason is None
        if new or subject.state == State.FINISHED:
            self._change(subject, State.UNSCORED, NO_INPUT)
            subject.heard_at = self._now
        if subject.state not in (State.OK, State.ALERT, State.OUT_OF_RANGE):
            subject.risk = None
        elif subject.state != State.OUT_OF_RANGE:
            self._change(subject, _scored_state(subject), None)

    def _scoring(
        self,
        recorded: Recorded,
        checked: Checked,
        scored: Scored | None,
        subject: Subject,
        rows: Indices,
        ready: Mask,
    ) -> None:
        """The state of a subject whose signal is sound. `ready` marks rows that gave an example."""
        last, inputs, waited = int(rows[-1]), recorded.inputs, subject.since_example
        assert inputs is not None
        gave = bool(ready[-1] or ready.any())
        subject.since_example = int(ready[::-1].argmax()) if gave else waited + len(rows)
        if subject.since_example and subject.since_example > (
            patience := signal_quality.patience(inputs, checked.paces.get(subject.id, 0))
        ):
            counted = waited if waited > patience and not gave else 0
            recorded.frame_of(last).spool.unscored += subject.since_example - counted
            self._enter(recorded, last, State.UNSCORED, NO_EVENT if inputs.events else NO_WINDOW)
        elif gave and scored is not None and not scored.answered:
            # A cold start is expected, so it is worth an alert only if it goes on.
            lasted = subject.reason == NO_MODEL and (
                self._now - (subject.state_at or 0) >= self._settings.silence
            )
            self._enter(recorded, last, State.UNSCORED, NO_MODEL, alert=lasted)
        elif gave or subject.state in _SCORED or _has_own_risk(subject):
            if (state := _scored_state(subject)) != subject.state:
                self._enter(recorded, int(rows[ready.argmax()]), state, None)
        elif subject.reason != NO_MODEL:
            self._enter(recorded, int(rows[0]), State.UNSCORED, FILLING, alert=False)

    def _limits(self, recorded: Recorded, rows_of: Mapping[int, Indices]) -> None:
        batch, kept = recorded.readings.batch, {str(rule): rule for rule in self._settings.limits}
        for subject in recorded.subjects.values():
            own = subject.limits or {}
            # The alert of a rule that the operator has dropped would never end.
            dropped = [own.pop(rule)[1] for rule in own.keys() - {*kept, MEMORY}]
            self._ended += [Ending(key, self._now) for key in dropped if key]
        self._lacking, self._withheld = {}, []
        if not kept:
            return
        seconds, values = sample_times(recorded, rows_of), {}
        for limit in kept.values():
            found = limit.values(batch)
            values[limit.channel] = np.full(len(batch), np.nan) if found is None else found
            self._limit(recorded, limit, seconds, limit.broken(values[limit.channel]))
        # Unrelated rows owe no key.
        if recorded.cases:
            return
        if withholds(batch.schema):
            self._withheld = [key for key in values if find_name(key, batch.schema.positions)]
        else:
            self._lacking = lacking_keys(recorded, rows_of, values)

    def _limit(self, recorded: Recorded, limit: Limit, seconds: Floats, broken: Floats) -> None:
        """A subject's `limits` has the policy's state and the open alert's key, while in breach."""
        rule, readings = str(limit), recorded.readings
        breaking = (rule in (subject.limits or ()) for subject in recorded.subjects.values())
        if not (broken == 1).any() and not any(breaking):
            return
        ids, places = np.unique(readings.subject_ids, return_inverse=True)
        owners = [recorded.subjects[key] for key in ids.tolist()]
        calm = bytes(STATE.itemsize).hex(), None
        saved, keys = map(
            list, zip(*((s.limits or {}).get(rule, calm) for s in owners), strict=True)
        )
        states = np.frombuffer(bytes.fromhex("".join(saved)), STATE)
        rows, raised, states = limit.policy.run(seconds, broken, places, states)
        for row, begins in zip(rows.tolist(), raised.tolist(), strict=True):
            if begins:
                self._raised.append(new := self._at(recorded, row, "limit", rule))
                keys[places[row]] = new.key
            else:
                self._ended.append(Ending(keys[places[row]], self._now, *recorded.place_of(row)))
                keys[places[row]] = None
        for subject, state, key in zip(owners, states, keys, strict=True):
            others = {name: own for name, own in (subject.limits or {}).items() if name != rule}
            breach = {rule: [state.tobytes().hex(), key]} if key or state["above"] else {}
            subject.limits = others | breach or None

    def _enter(
        self, recorded: Recorded, row: int, state: State, reason: str | None, alert: bool = True
    ) -> None:
        """Put the subject of a reading in a state, or keep it there."""
        subject = recorded.subjects[recorded.readings.subject_ids[row]]
        self._change(subject, state, reason, recorded.place_of(row))
        if state == State.UNSCORED:
            subject.risk = None
        if alert and reason and subject.state_alert is None:
            self._alert(subject, self._at(recorded, row, state.value, reason))

    def _change(
        self, subject: Subject, state: State, reason: str | None, place: tuple[int, ...] = ()
    ) -> None:
        if state in _SCORED and subject.state in _SCORED:
            # An alert on a sensor, and its reason, outlast an alert on risk.
            reason = subject.reason if subject.state_alert else reason
            subject.state_at = subject.state_at if state == subject.state else self._now
            subject.state = state.value
        elif state != subject.state:
            if subject.state_alert is not None:
                self._ended.append(Ending(subject.state_alert, self._now, *place))
            subject.state, subject.state_at, subject.state_alert = state.value, self._now, None
        subject.reason = reason

    def _alert(self, subject: Subject, alert: NewAlert) -> None:
        self._raised.append(alert)
        subject.state_alert = alert.key
        if alert.frame_id is None:
            subject.risk = None

    def _at(self, recorded: Recorded, row: int, kind: str, reason: str) -> NewAlert:
        """An alert that a reading raises."""
        subject, frame = (
            recorded.subjects[recorded.readings.subject_ids[row]],
            recorded.frame_of(row),
        )
        place, spool = recorded.place_of(row), frame.spool
        key = f"{reason if kind == 'limit' else kind}/{spool.id}/{frame.seq}/{place[1]}"
        about = key, kind, spool.stream, spool.device, subject.name, self._now, subject.id, *place
        return NewAlert(*about, float(recorded.readings.seconds[row]), reasons=[reason])


def _has_own_risk(subject: Subject) -> bool:
    """A finished subject keeps its last risk, which says nothing of who wears the device next."""
    return subject.risk is not None and subject.state != State.FINISHED


def _scored_state(subject: Subject) -> State:
    breached = any(key for _, key in (subject.limits or {}).values())
    return State.ALERT if subject.episode or breached else State.OK
