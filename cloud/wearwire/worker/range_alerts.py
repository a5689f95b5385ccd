"""The alert on a subject that is out of range. It outlasts the state, so that it does not flap.

While it is open, the subject's memory has its key, the inputs that it has named, the time of the
last reading out of range, and a count of the readings in range since.
"""

from collections.abc import Callable, Sequence

from wearwire.features.inputs import Indices
from wearwire.features.readings import Mask
from wearwire.inference.states import State
from wearwire.store.subjects import Subject
from wearwire.worker.recording import Recorded
from wearwire.worker.state_changes import StateChanges
from wearwire.worker.subject_memory import memory_of, recalled

# The alert ends once the subject has been back in range for both of these.
HOLD_SECONDS, HOLD_READINGS = 300.0, 10
_HELD = "range"

# For a row that is out of range: the inputs that are, and the reason to give.
Explain = Callable[[int], tuple[Sequence[str], str]]


def is_open(subject: Subject) -> bool:
    return recalled(subject, _HELD) is not None


def follow(
    changes: StateChanges, recorded: Recorded, rows: Indices, outside: Mask, explain: Explain
) -> None:
    """Follow those of one subject's readings that are either in range or `outside` it."""
    subject = recorded.subject_of(rows[0])
    if not (outside.any() or is_open(subject)):
        return
    key, named, last, since = memory_of(subject).pop(_HELD, (None, [], 0.0, 0))
    times = recorded.readings.seconds[rows].tolist()
    for row, time, out in zip(rows.tolist(), times, outside.tolist(), strict=True):
        if out:
            inputs, reason = explain(row)
            # An alert about a loose probe must not hide that the pulse has stopped.
            if key is None or not set(inputs) <= set(named):
                changes.end(key, recorded.place_of(row))
                new = changes.alert_at(recorded, row, State.OUT_OF_RANGE.value, reason)
                changes.raised.append(new)
                key, named = new.key, sorted({*named, *inputs})
            last, since = time, 0
        elif key:
            since += 1
            # The next of unrelated rows is another patient's. A clock may have been set back.
            if recorded.cases or (since >= HOLD_READINGS and abs(time - last) >= HOLD_SECONDS):
                changes.end(key, recorded.place_of(row))
                key, named = None, []
    if key:
        memory_of(subject)[_HELD] = key, named, last, since


def finish(changes: StateChanges, subject: Subject) -> None:
    if is_open(subject):
        changes.end(memory_of(subject).pop(_HELD)[0])
