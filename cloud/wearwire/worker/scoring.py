"""Frames whose turn has come: scored, learned from and stored."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection

from wearwire.models.inputs import Floats, Indices, Inputs
from wearwire.models.model import risk_of
from wearwire.store import frames, predictions, subjects
from wearwire.store.attribution import reading_times, subject_names
from wearwire.store.labels import sent_labels
from wearwire.store.subjects import Subject
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Role
from wearwire.worker.cohort import Cohort
from wearwire.worker.recall import Texts, examples_after, inputs_for, tail_of
from wearwire.worker.turn import Turn

# Sources whose last readings stay in memory; another's are read back from the store.
_TAILS = 20_000


class Scored(NamedTuple):
    """A step's predictions for one cohort. `subjects` and `turns` index the step's own lists."""

    X: Floats
    turns: Indices
    rows: Indices
    subjects: Indices
    seconds: Floats
    risks: Floats
    predicted: Texts


class Tails(dict[int, tuple[int, Batch]]):
    """Each source's last readings, with the offset that they run up to."""

    def find(self, db: Connection, turn: Turn, window: int) -> Batch | None:
        source = turn.source
        offset, tail = self.pop(source.id, (None, None))
        if offset == source.offset and source.position:
            return tail
        return tail_of(db, turn.batch.schema, source.id, source.offset, source.position, window)

    def keep(self, turn: Turn, tail: Batch | None, rows: int) -> None:
        if rows:
            joined = Batch.concat([turn.batch] if tail is None else [tail, turn.batch])
            # Taking by position copies, so that a tail does not keep a whole step in memory.
            last = joined.take(np.arange(max(0, len(joined) - rows), len(joined)))
            self[turn.source.id] = (turn.source.offset, last)
        if len(self) > _TAILS:
            del self[next(iter(self))]


@dataclass
class Group:
    """One step's frames of one schema and stream, end to end."""

    cohort: Cohort
    scorable: bool
    turns: list[Turn]
    subjects: list[Subject] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.batch = Batch.concat([turn.batch for turn in self.turns])
        self.sizes = np.array([len(turn.batch) for turn in self.turns])
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.owner = np.repeat(np.arange(len(self.turns)), self.sizes)
        self.labels = sent_labels(self.batch)
        received = np.array([turn.received_at for turn in self.turns])[self.owner]
        self.seconds = reading_times(self.batch, received)

    def store(self, db: Connection, tails: Tails) -> Scored | None:
        """Store the frames and their predictions. A cohort with no basis needs to run alone."""
        cohort = self.cohort
        inputs = self._inputs() if self.scorable else None
        X, ends, rows = self._examples(db, inputs, tails)
        if inputs is not None and len(X) and cohort.learner is None:
            cohort.start(db, inputs, X)
        for turn, frame_id in zip(self.turns, frames.add(db, rows), strict=True):
            turn.id = frame_id
        who = self._subjects(db)
        if not len(X):
            return None
        y = cohort.codes(self.labels[ends])
        batch, online, served = cohort.score(X, y)
        risks = [self._risks(proba) for proba in (batch, online, served)]
        owner, predicted = self.owner[ends], cohort.decide(served)
        scored = Scored(
            X, owner, ends - self.starts[owner], who[ends], self.seconds[ends],
            np.full(len(X), np.nan) if risks[2] is None else risks[2], predicted,
        )  # fmt: skip
        columns = {
            "frame_id": np.array([turn.id for turn in self.turns])[owner],
            "row": scored.rows,
            "subject_id": np.array([subject.id for subject in self.subjects])[scored.subjects],
            "time": scored.seconds if self.batch.schema.named(Role.TIME) else None,
            **dict(zip(("batch_risk", "online_risk", "risk"), risks, strict=True)),
            "predicted": predicted,
            "label": self.labels[ends],
        }
        predictions.add(db, columns)
        made = np.bincount(owner, minlength=len(self.turns)).tolist()
        learned = np.bincount(owner[y >= 0], minlength=len(self.turns)).tolist()
        for turn, count, taught in zip(self.turns, made, learned, strict=True):
            turn.source.predictions += count
            turn.source.learned += taught
        cohort.note(
            db, [(t.id, None) for t, taught in zip(self.turns, learned, strict=True) if taught]
        )
        return scored

    def _inputs(self) -> Inputs:
        if self.cohort.learner is not None:
            return self.cohort.learner.basis.inputs
        model = self.cohort.model
        return model.inputs if model else inputs_for(self.cohort.row, [self.batch])

    def _risks(self, proba: Floats | None) -> Floats | None:
        known = proba is not None and proba.shape[1] > 0
        return risk_of(proba, self.cohort.positive) if proba is not None and known else None

    def _examples(
        self, db: Connection, inputs: Inputs | None, tails: Tails
    ) -> tuple[Floats, Indices, list[dict[str, Any]]]:
        """The examples, the rows that end them, and each frame's row for the store."""
        cohort, digest = self.cohort.row, self.batch.schema.digest
        present = np.flatnonzero(np.not_equal(self.labels, np.array(None)))
        last_labels = dict(
            zip(self.owner[present].tolist(), self.labels[present].tolist(), strict=True)
        )
        windows, ends, rows = [], [], []
        for index, turn in enumerate(self.turns):
            source = turn.source
            if inputs is None or (source.digest, source.cohort_id) != (digest, cohort.id):
                source.digest, source.cohort_id, source.position = digest, cohort.id, 0
            version = None if inputs is None else cohort.model_version
            about = {"cohort_id": cohort.id, "scored": inputs is not None, "model_version": version}
            rows.append(turn.row() | about | {"labelled": index in last_labels})
            source.last_label = last_labels.get(index, source.last_label)
            if inputs is None or inputs.window is None:
                source.offset += len(turn.batch)
                source.unscored += len(turn.batch) * (inputs is None)
                continue
            tail = tails.find(db, turn, inputs.window)
            X, at, source.position = examples_after(inputs, tail, source.position, turn.batch)
            source.offset += len(turn.batch)
            tails.keep(turn, tail, min(source.position, inputs.window))
            windows.append(X)
            ends.append(at + self.starts[index])
        if windows:
            return np.concatenate(windows), np.concatenate(ends), rows
        if inputs is None:
            return np.empty((0, 0)), np.empty(0, dtype=int), rows
        return *inputs.examples(self.batch)[:2], rows

    def _subjects(self, db: Connection) -> Indices:
        """Record whose readings each frame holds. Returns each row's index into `subjects`."""
        names, who = subject_names(self.batch, [turn.source for turn in self.turns], self.owner)
        row = self.cohort.row
        found = subjects.load(db, row.stream, row.id, names)
        self.subjects = [found[name] for name in names]
        pairs = self.owner * len(names) + who
        order = np.argsort(pairs, kind="stable")
        keys, firsts, counts = np.unique(pairs[order], return_index=True, return_counts=True)
        starts, ends = (f.reduceat(self.seconds[order], firsts) for f in (np.minimum, np.maximum))
        spans = []
        for key, count, start, end in zip(
            *(a.tolist() for a in (keys, counts, starts, ends)), strict=True
        ):
            turn, subject = self.turns[key // len(names)], self.subjects[key % len(names)]
            subject.readings += count
            subject.seen_at = turn.received_at
            spans.append(
                {"subject_id": subject.id, "frame_id": turn.id, "start": start, "end": end}
            )
        frames.add_spans(db, spans)
        return who
