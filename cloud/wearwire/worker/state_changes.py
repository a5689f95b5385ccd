"""One transaction's changes of subjects' states, and the alerts that begin and end with them."""

from sqlalchemy import Connection

from wearwire.inference.states import State
from wearwire.store import alerts
from wearwire.store.alerts import Ending, NewAlert
from wearwire.store.subjects import Subject
from wearwire.worker.recording import Recorded

SCORED = (State.OK, State.ALERT)
# An alert on a lost sensor stays open among these.
_SENSING = (*SCORED, State.OUT_OF_RANGE)


class StateChanges:
    """A subject's `state_alert` is the open alert on its state, or on a sensor that it has lost."""

    def __init__(self, now: float) -> None:
        self.now = now
        self.raised: list[NewAlert] = []
        self._ended: list[Ending] = []

    def save(self, db: Connection, post: bool) -> None:
        alerts.add(db, self.raised, post)
        alerts.end(db, self._ended)

    def enter(
        self, recorded: Recorded, row: int, state: State, reason: str | None, alert: bool = True
    ) -> None:
        """Put the subject of a reading in a state, or keep it there."""
        subject = recorded.subject_of(row)
        self.change(subject, state, reason, recorded.place_of(row))
        if state == State.UNSCORED:
            subject.risk = None
        if alert and reason and subject.state_alert is None:
            self.alert(subject, self.alert_at(recorded, row, state.value, reason))

    def change(
        self, subject: Subject, state: State, reason: str | None, place: tuple[int, ...] = ()
    ) -> None:
        if state in SCORED and subject.state in SCORED:
            # An alert on a sensor, and its reason, outlast an alert on risk.
            reason = subject.reason if subject.state_alert else reason
            subject.state_at = subject.state_at if state == subject.state else self.now
            subject.state = state.value
        elif state != subject.state:
            if not (state in _SENSING and subject.state in _SENSING):
                self.end(subject.state_alert, place)
                subject.state_alert = None
            subject.state, subject.state_at = state.value, self.now
        subject.reason = reason

    def sensors(self, recorded: Recorded, subject: Subject, row: int, lost: str | None) -> None:
        """One alert for as long as a subject is scored without some sensor, as `lost` says."""
        subject.reason = lost
        if lost and subject.state_alert is None:
            self.alert(subject, self.alert_at(recorded, row, State.NO_SIGNAL.value, lost))
        elif not lost and subject.state_alert:
            self.end(subject.state_alert, recorded.place_of(row))
            subject.state_alert = None

    def alert(self, subject: Subject, alert: NewAlert) -> None:
        self.raised.append(alert)
        subject.state_alert = alert.key
        if alert.frame_id is None:
            subject.risk = None

    def end(self, key: str | None, place: tuple[int, ...] = ()) -> None:
        """End an alert, if there is one. `place` is the frame and row of the reading that does."""
        if key:
            self._ended.append(Ending(key, self.now, *place))

    def alert_at(self, recorded: Recorded, row: int, kind: str, reason: str) -> NewAlert:
        """An alert that a reading raises."""
        subject, frame = (
            recorded.subject_of(row),
            recorded.frame_of(row),
        )
        place, spool = recorded.place_of(row), frame.spool
        key = f"{reason if kind == 'limit' else kind}/{spool.id}/{frame.seq}/{place[1]}"
        about = key, kind, spool.stream, spool.device, subject.name, self.now, subject.id, *place
        return NewAlert(*about, float(recorded.readings.seconds[row]), reasons=[reason])


def scored_state(subject: Subject) -> State:
    """`alert` while one on risk or on a limit is open, and otherwise `ok`."""
    breached = subject.limits and any(key for _, key in subject.limits.values())
    return State.ALERT if subject.episode or breached else State.OK
