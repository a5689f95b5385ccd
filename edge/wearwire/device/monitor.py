"""Scoring in a real device: scores readings as they come, and outlives a crash at any point.

The spool holds a checkpoint of the scorer and selector, and a journal of readings as JSON: those
that waited at the checkpoint, and all that have come since. With each frame goes a note of how many
of the journal's readings have been dealt with. A new process scores the journal again from the
checkpoint, and so goes on exactly where the last one stopped.
"""

import base64
import hashlib
import io
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wearwire.device.scorer import Scorer, Scores
from wearwire.device.selector import Selector, check_context
from wearwire.device.spool import Spool
from wearwire.inference.model import Model
from wearwire.wire import reports
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.readings import to_batch
from wearwire.wire.reports import Send
from wearwire.wire.rounding import MaxError
from wearwire.wire.schema import Role, Schema

# The spool's notes. `DEALT_WITH` also spares a device with no model from sending those again.
CHECKPOINT, DEALT_WITH = "scoring", "dealt with"
# A checkpoint is written once the journal is as long as the model's memory, and at least this.
JOURNAL_ROWS = 256
# Commits these batches with these notes. Readings, if given, replace the journal.
Commit = Callable[[list[Batch], dict[str, str], Sequence[str] | None], None]
# The states as the device's caller sees them, to whom a positive case is an alert like any other.
_STATE_NAMES = tuple(name.replace("case", "alert") for name in reports.STATES)


class Monitor:
    def __init__(self, model: Model, send: str, context: float | None, max_error: MaxError) -> None:
        self._send = Send(send)
        check_context(self._send, context)
        self._scorer, self._selector = (
            Scorer(model),
            Selector(model, self._send, context, max_error),
        )
        # A checkpoint holds only for the features and the way of sending that it was made with,
        # and for arrays of the same layout, which another release may change.
        layout = [(name, a.dtype.descr, a.shape) for name, a in self._scorer.save().items()]
        self._kind = hashlib.sha256(ascii((model.inputs, self._send, layout)).encode()).hexdigest()
        self.schema: Schema | None = None
        self._journal: list[str] = []
        self._last, self._subject = "{}", ""
        self.risk: float | None = None

    def __len__(self) -> int:
        """The readings that have been scored, and are neither in a frame nor in a summary."""
        return len(self._selector)

    @property
    def state(self) -> str:
        return _STATE_NAMES[self._scorer.state]

    def check(self, batch: Batch) -> None:
        """Raise DataError unless these readings can be taken."""
        self._scorer.check(batch)
        reports.with_reports(batch.schema, self._send)
        if len(_subjects(batch) | {self._subject} - {""}) > 1:
            raise DataError("a device that scores follows one subject; use a spool for each")

    def push(self, batch: Batch, texts: list[str]) -> list[dict[str, Any]]:
        """Score readings that are in the journal. Returns a message for each change or risk."""
        first, before = self._scorer.seen, self._scorer.state
        scores = self._scorer.push(batch)
        self._selector.add(batch, scores)
        self.schema, self._last = batch.schema, texts[-1]
        self._journal += texts
        self._subject = next(iter(_subjects(batch)), self._subject)
        messages = _messages(scores, first, before)
        self.risk = messages[-1]["risk"] if messages else self.risk
        return messages

    def close_batch(self, commit: Commit, everything: bool) -> None:
        """Commit what has been decided. If that fails, nothing has changed."""
        count = self._selector.due(everything)
        done = len(self._journal) - len(self) + count
        batches = self._selector.batches(count)
        if done and (everything or done >= max(self._scorer.model.inputs.tail_rows, JOURNAL_ROWS)):
            notes = {CHECKPOINT: self._checkpoint(count), DEALT_WITH: "0"}
            commit(batches, notes, self._journal[done:])
            del self._journal[:done]
        elif count:
            commit(batches, {DEALT_WITH: str(done)}, None)
        self._selector.drop(count)

    def recover(self, spool: Spool) -> None:
        """Go on from the spool. With another model, only readings not dealt with are scored."""
        held, done = spool.held(), int(spool.notes.get(DEALT_WITH, 0))
        saved, texts = json.loads(spool.notes.get(CHECKPOINT) or "{}"), [text for _, text in held]
        if saved.get("kind") == self._kind:
            waiting = self._restore(saved, texts)
        else:
            held, texts, waiting, done = held[done:], texts[done:], 0, 0
        if len(texts) > waiting and (schema := spool.schema(held[-1][0])):
            self.push(_batch(texts[waiting:], schema), texts[waiting:])
        self._selector.drop(done)
        if saved.get("kind") != self._kind:
            self._selector.due()
            notes = {CHECKPOINT: self._checkpoint(0), DEALT_WITH: "0"}
            spool.note(notes, (self.schema, texts))

    def _checkpoint(self, after: int) -> str:
        arrays: dict[str, Any] = self._scorer.save() | self._selector.save(after)
        np.savez(file := io.BytesIO(), **arrays)
        about = {"kind": self._kind, "last": self._last, "subject": self._subject}
        about |= {"schema": self.schema.to_json() if self.schema else ""}
        return json.dumps(about | {"arrays": base64.b64encode(file.getvalue()).decode()})

    def _restore(self, saved: dict[str, str], texts: list[str]) -> int:
        """Returns how many of the journal's readings the checkpoint has already scored."""
        if not saved["schema"]:
            return 0
        arrays = dict(np.load(io.BytesIO(base64.b64decode(saved["arrays"]))))
        self.schema, waiting = Schema.from_json(saved["schema"]), len(arrays["states"])
        self._last, self._subject, self._journal = saved["last"], saved["subject"], texts[:waiting]
        batch = _batch([*self._journal, self._last], self.schema)
        self._scorer.restore(arrays, batch)
        self._selector.restore(arrays, batch.take(slice(waiting)))
        return waiting


def _batch(texts: list[str], schema: Schema) -> Batch:
    return to_batch([json.loads(text) for text in texts], schema, strict=False)


def _subjects(batch: Batch) -> set[str]:
    name = batch.schema.named(Role.SUBJECT)
    return set(filter(None, batch.texts(name).tolist())) if name else set()


def _messages(scores: Scores, first: int, before: int) -> list[dict[str, Any]]:
    """One for each example, and one for each other change of state, in the order of readings."""
    changes = first + np.flatnonzero(np.diff(scores.states, prepend=before))
    found = [(row, row, np.nan, False) for row in np.setdiff1d(changes, scores.ready).tolist()]
    columns = scores.ready, scores.rows, scores.risks, scores.raised
    found += zip(*(column.tolist() for column in columns), strict=True)
    return [
        {
            "reading": row,
            "risk": None if np.isnan(risk) else risk,
            "state": _STATE_NAMES[scores.states[ready - first]],
            "raised": raised,
        }
        for ready, row, risk, raised in sorted(found)
    ]
