"""Which of its scored readings a device sends, and the summaries that stand for the others.

A reading waits here until its own risk is known, and until no later example can ask for it as the
signal before an event. What is chosen depends on the readings alone. Only the summaries depend on
when `take` is called, since each call ends one.
"""

import math
from functools import lru_cache

import numpy as np

from wearwire.device.scorer import Arrays, Scores
from wearwire.inference.model import Model
from wearwire.wire import reports
from wearwire.wire.batch import MISSING, MISSING_INTEGER, Batch
from wearwire.wire.errors import DataError
from wearwire.wire.frame import most_rows
from wearwire.wire.reports import Send
from wearwire.wire.rounding import MaxError, bounded, rounded
from wearwire.wire.schema import Role, Schema

# The readings on each side of a suspicious one, for a model that reads no window.
CONTEXT_ROWS = 30
LONGEST_CONTEXT_ROWS = 1 << 20
# What a summary still says of its last reading.
_IDENTITY = (Role.SUBJECT, Role.RUN, Role.TIME)
_DOUBTED = (reports.NO_SIGNAL, reports.OUT_OF_RANGE)


def check_context(send: Send, context: float | None) -> None:
    if context is not None and send is not Send.EVENTS:
        raise DataError("--context is the signal that goes with an event; use --send events")
    if context is not None and not 0 <= context < math.inf:
        raise DataError(f"--context is 0 seconds or more, not {context}")


class Selector:
    """`context` is the seconds sent before and after a suspicious window. Default: half of one.

    Readings are scored as they were measured, and `max_error` moves only what is sent.
    """

    def __init__(
        self, model: Model, send: Send, context: float | None = None, max_error: MaxError = None
    ) -> None:
        self._model, self._send, self._context = model, send, context
        self._schemas = lru_cache(1)(lambda schema: bounded(schema, max_error, strict=False))
        self._parts: list[Batch] = []
        self._scores: list[Scores] = []
        self._risks, self._states = np.zeros(0), np.zeros(0, np.int32)
        self._chosen = np.zeros(0, bool)
        # Numbers of readings: the first that waits, the next to come, the one after the last
        # example's, and the one after the last that an event has asked for.
        self.decided = self.seen = self._scored = self._wanted = 0
        self._state = reports.UNSCORED

    def __len__(self) -> int:
        return self.seen - self.decided

    def add(self, batch: Batch, scores: Scores) -> None:
        """The schema may change only while no reading waits."""
        self._parts.append(batch)
        self._scores.append(scores)
        self.seen += len(batch)

    def due(self, everything: bool = False) -> int:
        """How many readings are decided. With `everything`, those still in doubt are sent."""
        self._mark()
        if everything or not len(self):
            return len(self)
        return self._certain()

    def batches(self, count: int) -> list[Batch]:
        """What to send for the first `count` readings that wait. It changes nothing."""
        if not count:
            return []
        readings, states = self._parts[0].take(slice(count)), self._states[:count]
        risks = self._risks[:count].round(reports.RISK_DIGITS)
        readings = rounded(readings, self._schemas(readings.schema))
        schema = _sent_schema(readings.schema, self._send)
        if self._send is Send.ALL:
            sent = Batch(schema, (*readings.arrays, risks, states))
        else:
            chosen = self._chosen[:count].copy()
            chosen[self._certain() :] = self._send is Send.EVENTS
            # The rows of the frame: readings that are sent, and the last of each summary's.
            ends = chosen | np.append(chosen[1:], True)
            if self._send is Send.RISKS:
                ends |= ~np.isnan(risks) | (np.diff(states, prepend=self._state) != 0)
            rows = np.flatnonzero(ends)
            starts, summaries = np.append(0, rows[:-1] + 1), ~chosen[rows]
            arrays = readings.take(rows).arrays
            for column, array in zip(schema.columns, arrays, strict=False):
                if column.role not in _IDENTITY:
                    array[summaries] = MISSING[column.kind]
            withheld = np.where(summaries, rows + 1 - starts, MISSING_INTEGER)
            sent = Batch(schema, (*arrays, np.fmax.reduceat(risks, starts), states[rows], withheld))
        size = most_rows(schema)
        return [sent.take(slice(at, at + size)) for at in range(0, len(sent), size)]

    def drop(self, count: int) -> None:
        """The first `count` readings that wait have been dealt with."""
        self._mark()
        if count:
            self.decided, self._state = self.decided + count, int(self._states[count - 1])
            self._parts = [self._parts[0].take(slice(count, None))] if len(self) else []
            self._risks, self._states = self._risks[count:], self._states[count:]
            self._chosen = self._chosen[count:]

    def take(self, everything: bool = False) -> list[Batch]:
        batches = self.batches(count := self.due(everything))
        self.drop(count)
        return batches

    def save(self, after: int = 0) -> Arrays:
        """All but the readings that wait, as it will be after `drop(after)`."""
        self._mark()
        state = self._states[after - 1] if after else self._state
        numbers = np.array([self.decided + after, self.seen, self._scored, self._wanted, state])
        waiting: Arrays = {"risks": self._risks, "states": self._states, "chosen": self._chosen}
        return {"numbers": numbers, **{name: array[after:] for name, array in waiting.items()}}

    def restore(self, saved: Arrays, waiting: Batch) -> None:
        numbers = saved["numbers"].tolist()
        self.decided, self.seen, self._scored, self._wanted, self._state = numbers
        self._risks, self._states = saved["risks"].astype(float), saved["states"].astype(np.int32)
        self._chosen, self._parts = saved["chosen"].astype(bool), [waiting] if len(waiting) else []

    def _certain(self) -> int:
        events = self._model.inputs.events
        known = max(self._scored, self.seen - events.lookahead) if events else self.seen
        known = max(known - self.decided, 0)
        if self._send is not Send.EVENTS:
            return known
        # Beyond the reach of later examples, and then as far as readings are chosen anyway.
        safe = max(known - self._reach()[0], 0)
        return safe + int(np.append(self._chosen[safe:known], False).argmin())

    def _reach(self) -> tuple[int, int]:
        """The readings that are sent before and after a suspicious example's own."""
        inputs, policy = self._model.inputs, self._model.alerts
        window, windows = inputs.window or 1, inputs.timed_windows
        margin = window // 2 if inputs.window else CONTEXT_ROWS
        schema = self._parts[0].schema
        if policy and policy.cases and schema.tabular:
            # A table's unrelated rows are no context for each other.
            margin = 0
        if self._context is not None:
            trained = windows.period if windows else policy and policy.step / inputs.stride
            period = schema.period or trained or 1
            margin = min(math.ceil(self._context / period), LONGEST_CONTEXT_ROWS)
        after = window // 2 if inputs.events else 0
        return (after or window - 1) + margin, after + margin

    def _mark(self) -> None:
        """Take in the scores that have been added."""
        if not self._scores:
            return
        scores, self._scores = Scores.concat(self._scores), []
        self._parts, first = [Batch.concat(self._parts)], len(self._states)
        start = self.decided + first
        previous = self._states[-1] if first else self._state
        previous = reports.ALERT if previous == reports.NEW_ALERT else previous
        self._states = np.append(self._states, scores.states)
        self._risks = np.append(self._risks, np.full(len(scores.states), np.nan))
        self._chosen = np.append(self._chosen, np.zeros(len(scores.states), bool))
        # After `everything`, an event may be scored when its own reading has already gone.
        rows = np.maximum(scores.rows - self.decided, 0)
        np.fmax.at(self._risks, rows, scores.risks)
        if len(rows):
            self._scored = int(scores.rows[-1]) + 1
        new_state, ready = np.diff(scores.states, prepend=previous) != 0, scores.ready - start
        changed = new_state[ready]
        for row, at in zip(rows[changed].tolist(), (first + ready[changed]).tolist(), strict=True):
            # An alert begins and ends at its event, and not at the reading that completed that.
            if self._states[at] in (reports.OK, reports.SENSOR_LOST, reports.ALERT):
                between = self._states[row:at]
                between[~np.isin(between, (*_DOUBTED, reports.NEW_ALERT))] = self._states[at]
        # An alert that replaces the open one changes no state, so it has a mark of its own.
        again = scores.raised & ~changed & (scores.states[ready] == reports.ALERT)
        self._states[rows[again]] = reports.NEW_ALERT
        if self._send is not Send.EVENTS:
            return
        suspicious = scores.raised | (scores.risks >= (self._model.threshold or 0.5))
        doubted = np.isin(scores.states, _DOUBTED)
        troubles = first + np.flatnonzero(doubted & new_state)
        (before, after), count = self._reach(), len(self)
        centres = np.concatenate([rows[suspicious], troubles])
        edges = np.bincount(np.maximum(centres - before, 0), minlength=count + 1)
        edges -= np.bincount(np.minimum(centres + after + 1, count), minlength=count + 1)
        self._chosen |= edges.cumsum()[:-1] > 0
        # What the model cannot judge may be anything, so it is never withheld.
        self._chosen[first:] |= np.isin(scores.states, (reports.UNSCORED, reports.OUT_OF_RANGE))
        self._chosen[first : max(self._wanted - self.decided, 0)] = True
        if len(centres):
            self._wanted = max(self._wanted, self.decided + int(centres.max()) + after + 1)


@lru_cache(16)
def _sent_schema(schema: Schema, send: Send) -> Schema:
    return reports.with_reports(schema, send)
