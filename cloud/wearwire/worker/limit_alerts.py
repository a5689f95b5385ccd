"""The alerts of `--limit` rules: one for each breach, and one while a rule cannot be checked.

While a subject is breaking a rule, its `limits` has the policy's state and the open alert's key.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from wearwire.features.inputs import Floats, Indices
from wearwire.inference.alerts import STATE
from wearwire.inference.limits import Limit
from wearwire.inference.states import State
from wearwire.store.subjects import Subject
from wearwire.wire.names import find_name
from wearwire.wire.reports import withholds
from wearwire.worker.limit_keys import Lacking, lacking_keys, sample_times
from wearwire.worker.recording import Recorded
from wearwire.worker.state_changes import SCORED, StateChanges
from wearwire.worker.subject_memory import MEMORY, memory_of

UNCHECKED = "a limit cannot be checked, since its key is frozen or has stopped: "
WITHHELD = "a limit cannot be checked, since its device withholds readings of: "
_CALM = bytes(STATE.itemsize).hex(), None


class LimitAlerts:
    def __init__(self, limits: Sequence[Limit], changes: StateChanges) -> None:
        self._limits, self._changes = {str(limit): limit for limit in limits}, changes

    def follow(self, recorded: Recorded, rows_of: Mapping[int, Indices]) -> dict[int, Lacking]:
        """Raise and end a chunk's breaches. Returns the keys of the subjects that lack any."""
        for subject in recorded.subjects.values():
            # The alert of a rule that the operator has dropped would never end.
            for rule in subject.limits.keys() - {*self._limits, MEMORY} if subject.limits else ():
                self._changes.end((subject.limits or {}).pop(rule)[1])
        if not self._limits:
            return {}
        batch, values = recorded.readings.batch, {}
        seconds, guessed = sample_times(recorded, rows_of)
        for rule, limit in self._limits.items():
            found = limit.values(batch)
            values[limit.channel] = np.full(len(batch), np.nan) if found is None else found
            self._breaches(recorded, rule, seconds, broken := limit.broken(values[limit.channel]))
            for key, step in guessed.items():
                self._in_hindsight(recorded, rule, rows_of[key], broken, step)
        # Unrelated rows owe no key.
        if recorded.cases:
            return {}
        if withholds(batch.schema):
            withheld = [key for key in values if find_name(key, batch.schema.positions)]
            return dict.fromkeys(rows_of, Lacking(withheld=withheld)) if withheld else {}
        return lacking_keys(recorded, rows_of, values)

    def unchecked(self, recorded: Recorded, subject: Subject, row: int, lacking: Lacking) -> None:
        """An alert beside the state's own, where that does not say that a limit is blind."""
        memory, reason = memory_of(subject), None
        if lacking.withheld:
            reason = WITHHELD + ", ".join(lacking.withheld)
            if subject.state in SCORED and not subject.state_alert:
                subject.reason = reason
        elif lacking.stopped and subject.state not in SCORED:
            if subject.state == State.OUT_OF_RANGE and subject.state_alert:
                return
            reason = UNCHECKED + ", ".join(lacking.stopped)
        if not reason:
            if "alert" in memory:
                self._changes.end(memory.pop("alert"), recorded.place_of(row))
        elif "alert" not in memory and subject.state not in (State.NO_SIGNAL, State.OFFLINE):
            new = self._changes.alert_at(recorded, row, State.NO_SIGNAL.value, reason)
            memory["alert"] = f"limit/{new.key}"
            self._changes.raised.append(new._replace(key=memory["alert"]))

    def hand_over(self, subject: Subject) -> None:
        """Once the subject is scored, an alert on a stopped key goes on as one on a lost sensor."""
        subject.state_alert = subject.state_alert or memory_of(subject).pop("alert", None)

    def finish(self, subject: Subject) -> None:
        self._changes.end(memory_of(subject).get("alert"))
        for _, key in (subject.limits or {}).values():
            self._changes.end(key)
        subject.limits = None

    def _breaches(self, recorded: Recorded, rule: str, seconds: Floats, broken: Floats) -> None:
        whose = recorded.readings.subject_ids
        ids = {key for key, s in recorded.subjects.items() if s.limits and rule in s.limits}
        if not (ids := ids | set(whose[broken == 1].tolist())):
            return
        owners = [recorded.subjects[key] for key in sorted(ids)]
        own = np.flatnonzero(np.isin(whose, sorted(ids)))
        places = np.searchsorted(sorted(ids), whose[own])
        saved = [(subject.limits or {}).get(rule, _CALM) for subject in owners]
        states = np.frombuffer(bytes.fromhex("".join(state for state, _ in saved)), STATE)
        keys = [key for _, key in saved]
        at, raised, states, _ = self._limits[rule].policy.run(
            seconds[own], broken[own], places, states
        )
        for row, place, begins in zip(own[at].tolist(), places[at], raised, strict=True):
            if begins:
                keys[place] = self._raise(recorded, row, rule)
            else:
                self._changes.end(keys[place], recorded.place_of(row))
                keys[place] = None
        for subject, state, key in zip(owners, states, keys, strict=True):
            others = {name: kept for name, kept in (subject.limits or {}).items() if name != rule}
            breach = {rule: [state.tobytes().hex(), key]} if key or state["above"] else {}
            subject.limits = others | breach or None

    def _in_hindsight(
        self, recorded: Recorded, rule: str, rows: Indices, broken: Floats, step: float
    ) -> None:
        """Alert late for a breach that passed for brief, before the subject's step was known.

        Until then its memory counts the readings of the present breach and of the longest one, or
        has None once the rule has alerted.
        """
        subject = recorded.subject_of(rows[0])
        counts = memory_of(subject).setdefault("breaches", {})
        if (counted := counts.get(rule, (0, 0))) is None:
            return
        present, longest = counted
        for sample in broken[rows].tolist():
            present = present + 1 if sample == 1 or (present and sample != 0) else 0
            longest = max(longest, present * (sample == 1))
        counts[rule] = present, longest
        assert subject.limits is not None
        saved, key = subject.limits.get(rule, _CALM)
        if not key and (longest - 1) * step >= self._limits[rule].seconds:
            state = np.frombuffer(bytearray.fromhex(saved), STATE)
            state["open"] = True
            subject.limits[rule] = [state.tobytes().hex(), self._raise(recorded, rows[-1], rule)]

    def _raise(self, recorded: Recorded, row: int, rule: str) -> str:
        subject = recorded.subject_of(row)
        memory_of(subject).setdefault("breaches", {})[rule] = None
        self._changes.raised.append(new := self._changes.alert_at(recorded, row, "limit", rule))
        return new.key
