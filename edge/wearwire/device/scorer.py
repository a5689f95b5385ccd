"""One subject's risks and state, by the code that a worker runs: features, checks, model, alerts.

The results are the same however the readings are cut into calls.
"""

from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from wearwire.features.event_examples import PastEvents
from wearwire.features.extractor import Extractor, Tail
from wearwire.features.readings import Floats, Indices, Readings, who_of
from wearwire.inference import model_file, signal_quality
from wearwire.inference.alerts import STATE, AlertPolicy, untuned_policy
from wearwire.inference.model import Model
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError, ModelMismatch
from wearwire.wire.reports import ALERT, CASE, NO_SIGNAL, OK, OUT_OF_RANGE, SENSOR_LOST, UNSCORED
from wearwire.wire.schema import Role, Schema

Arrays = dict[str, NDArray[np.generic]]
# Readings are scored this many at a time, which bounds the memory of the checks.
PART_ROWS = 1 << 14


class Scores(NamedTuple):
    """Each example's reading, the reading that completed it, and its risk: NaN if it gets none.

    `raised` is true of the examples that raise an alert. Readings are numbered from the first.
    `states` has an index into `reports.STATES` for each new reading.
    """

    rows: Indices
    ready: Indices
    risks: Floats
    raised: NDArray[np.bool_]
    states: NDArray[np.int32]

    @classmethod
    def concat(cls, parts: list["Scores"]) -> "Scores":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def between(self, start: int, stop: int) -> "Scores":
        """Of a whole stream's scores, those that `push` gives for these readings."""
        own = slice(*self.ready.searchsorted([start, stop]))
        of_examples = self.rows[own], self.ready[own], self.risks[own], self.raised[own]
        return Scores(*of_examples, self.states[start:stop])


class Trained(Protocol):
    """What `ww.train` and `ww.load_model` return."""

    fitted: Model


def device_model(model: Model | Trained | str | Path) -> Model:
    if isinstance(model, str | Path):
        model = model_file.load(model)
    found = model if isinstance(model, Model) else model.fitted
    if found.positive is None:
        raise DataError("a device alerts on a risk, so its model needs --positive in training")
    return found


class Scorer:
    def __init__(self, model: Model) -> None:
        self.model, inputs = model, model.inputs
        self._extractor = Extractor(inputs)
        self._usual = signal_quality.training_range(inputs), signal_quality.training_habits(inputs)
        self._memory = signal_quality.new_memory(inputs)
        self._alert = np.zeros(1, STATE)
        # The state so far, the readings since the last example, and whether there has been one.
        self.state, self._waited, self._begun = UNSCORED, 0, False

    @property
    def seen(self) -> int:
        return self._extractor.seen

    def check(self, batch: Batch, *, of_a_file: bool = False) -> None:
        """Raise ModelMismatch for readings that could never be scored. A file gains no column."""
        inputs, schema = self.model.inputs, batch.schema
        inputs.check(batch)
        if (of_a_file or schema.tabular) and not inputs.present(schema):
            inputs.found(schema)
        if (label := schema.named(Role.LABEL)) in inputs.present(schema).values():
            raise ModelMismatch(f"the label {label!r} is an input of the model; use --no-label")

    def push(self, batch: Batch) -> Scores:
        """Score one or more readings. Any without a time is taken to be one usual step long."""
        starts = range(0, len(batch), PART_ROWS)
        return Scores.concat([self._push(batch.take(slice(a, a + PART_ROWS))) for a in starts])

    def policy(self, schema: Schema) -> AlertPolicy:
        """The model's own, as far as it fits these readings. A worker chooses the same."""
        tuned, timed = self.model.alerts, schema.named(Role.TIME) is not None
        if tuned is not None and not tuned.cases:
            return tuned
        threshold = tuned.threshold if tuned else self.model.threshold or 0.5
        table = schema.tabular
        if tuned is not None and (tuned.timed if timed else table):
            return AlertPolicy(threshold, timed=timed, cases=True)
        step = (schema.period or 0) * self.model.inputs.stride
        return untuned_policy(threshold, step if timed else None)

    def save(self) -> Arrays:
        """All that the next readings depend on."""
        counts = np.array([self.seen, self.state, self._waited, self._begun])
        saved: Arrays = {"memory": self._memory, "alert": self._alert, "counts": counts}
        if (tail := self._extractor.tail) is not None:
            readings, events = tail
            saved |= readings._replace(who=readings.who == readings.who[-1])._asdict()
            saved |= events._asdict() if events else {}
        return saved

    def restore(self, saved: Arrays, last: Batch) -> None:
        """`last` ends with the last reading before `save`."""
        self._memory, self._alert = saved["memory"].astype(float), saved["alert"].astype(STATE)
        self._extractor.seen, self.state, self._waited, begun = saved["counts"].tolist()
        self._begun = bool(begun)
        if "who" in saved:
            # The hash of a subject's name differs from one process to the next.
            who = who_of(last)[-1]
            tail = Readings._make(saved[name] for name in Readings._fields)
            past = [saved[name] for name in PastEvents._fields if name in saved]
            events = PastEvents._make(past) if past else None
            self._extractor.tail = Tail(tail._replace(who=np.where(tail.who, who, ~who)), events)

    def _push(self, batch: Batch) -> Scores:
        model, inputs, first = self.model, self.model.inputs, self.seen
        if not inputs.present(batch.schema):
            # Such readings, as of a battery's level, neither enter nor break a window.
            self._extractor.seen += len(batch)
            none, states = np.arange(0), np.full(len(batch), self.state, np.int32)
            return Scores(none, none, np.zeros(0), np.zeros(0, bool), states)
        policy, cells, seconds = self.policy(batch.schema), inputs.cells(batch), batch.seconds()
        if policy.cases and not inputs.tail_rows:
            quality = signal_quality.judge_cases(cells, self._usual[0])
        else:
            alone = np.zeros(len(batch), np.intp)
            quality = signal_quality.judge(cells, seconds, alone, self._memory, *self._usual)

        earlier = self._extractor.tail
        X, rows, ready = self._extractor.push(batch)
        at, risks = ready - first, np.zeros(0)
        if len(rows):
            risks = model.predict_proba(X)[:, model.positive]
            verdicts = quality.unusable(inputs, X, at), quality.doubtful(inputs, at)
            risks[signal_quality.withheld(*verdicts, risks >= policy.threshold)] = np.nan
        if seconds is not None:
            # An event may lie among the earlier readings.
            before = np.zeros(0) if earlier is None else earlier.readings.seconds
            seconds = np.concatenate([before, seconds], dtype=np.float64)[
                rows - first + len(before)
            ]
        was_open = bool(self._alert["open"][0])
        times = np.zeros(len(rows)) if seconds is None else seconds
        changes, begins, self._alert, _ = policy.run(
            times, risks, None, self._alert, seconds is None
        )
        raised = np.zeros(len(rows), bool)
        raised[changes[begins]] = True

        states = np.where(quality.dropped.any(axis=1), SENSOR_LOST, OK)
        states[quality.codes == signal_quality.OUT_OF_RANGE_CODE] = OUT_OF_RANGE
        if policy.cases:
            states[at[changes]] = CASE
        else:
            states[
                (was_open + np.bincount(at[changes], minlength=len(batch)).cumsum()) % 2 == 1
            ] = ALERT
        states[self._unscored(at, len(batch))] = UNSCORED
        states[quality.codes == signal_quality.NO_SIGNAL_CODE] = NO_SIGNAL
        # A reading with nothing in it is no sign of recovery.
        telling = ~quality.empty | (quality.codes > 0) | (states == ALERT)
        last = np.maximum.accumulate(np.where(telling, np.arange(len(batch)), -1))
        states = np.append(states, self.state).astype(np.int32)[last]
        self.state = int(states[-1])
        return Scores(rows, ready, risks, raised, states)

    def _unscored(self, ready: Indices, count: int) -> NDArray[np.bool_]:
        """The readings before the first example, and those by which several have failed to form."""
        inputs, index = self.model.inputs, np.arange(count)
        windows = inputs.timed_windows
        patience = signal_quality.patience(inputs, windows.period if windows else 0)
        last = np.full(count, -1 - self._waited)
        last[ready] = ready
        last = np.maximum.accumulate(last)
        unscored: NDArray[np.bool_] = (index - last > patience) | ((last < 0) & (not self._begun))
        self._waited, self._begun = int(count - 1 - last[-1]), self._begun or bool(len(ready))
        return unscored
