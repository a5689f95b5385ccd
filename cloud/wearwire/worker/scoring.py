"""Frames whose turn has come: scored, learned from and stored."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection

from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.inference.model import risk_of
from wearwire.store import frames, predictions, subjects
from wearwire.store.frames import Span
from wearwire.store.model_groups import Changes
from wearwire.store.subjects import Subject
from wearwire.wire.attribution import reading_times, sent_labels, subject_names
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Role
from wearwire.worker.admitted import AdmittedFrame
from wearwire.worker.examples import Texts, examples_after, inputs_for, tail_of
from wearwire.worker.model_group import ModelGroup

# Sources whose last readings stay in memory; another's are read back from the store.
_TAILS = 20_000


class Scored(NamedTuple):
    """One model group's predictions. `subjects` and `turns` index the step's own lists."""

    X: Floats
    turns: Indices
    rows: Indices
    subjects: Indices
    seconds: Floats
    risks: Floats
    predicted: Texts


class Tails(dict[int, tuple[int, Batch]]):
    """Each spool's last readings, with the offset that they run up to."""

    def windows(
        self, db: Connection, inputs: Inputs, turn: AdmittedFrame
    ) -> tuple[Floats, Indices, int]:
        """The windows that end in a frame, the rows that end them, and the frame's position.

        That is 0 if the frame begins a stretch, so it holds when retention has taken the tail.
        The spool's position moves on to the frame's end.
        """
        spool, batch = turn.spool, turn.batch
        tail = self._find(db, turn, inputs.window)
        position = 0 if tail is None else spool.position
        X, ends, spool.position = examples_after(inputs, tail, position, batch)
        if tail is not None and spool.position != position + len(batch):
            seam = Batch.concat([tail.take(slice(-1, None)), batch.take(slice(1))])
            position = position if inputs.ends(seam)[1] == len(seam) else 0
        if rows := min(spool.position, inputs.window or 0):
            joined = batch if tail is None else Batch.concat([tail, batch])
            # Taking by position copies, so that a tail does not keep a whole step in memory.
            last = joined.take(np.arange(max(0, len(joined) - rows), len(joined)))
            self[spool.id] = (spool.offset + len(batch), last)
        if len(self) > _TAILS:
            del self[next(iter(self))]
        return X, ends, position

    def _find(self, db: Connection, turn: AdmittedFrame, window: int | None) -> Batch | None:
        spool = turn.spool
        offset, tail = self.pop(spool.id, (None, None))
        if offset == spool.offset and spool.position:
            return tail
        return tail_of(db, turn.batch.schema, spool.id, spool.offset, spool.position, window)


@dataclass
class Chunk:
    """One step's frames of one schema and stream, end to end."""

    group: ModelGroup
    scorable: bool
    turns: list[AdmittedFrame]
    subjects: list[Subject] = field(default_factory=list)
    spans: dict[int, list[Span]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.batch = Batch.concat([turn.batch for turn in self.turns])
        self.sizes = np.array([len(turn.batch) for turn in self.turns])
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.owner = np.repeat(np.arange(len(self.turns)), self.sizes)
        self.labels = sent_labels(self.batch)
        received = np.array([turn.received_at for turn in self.turns])[self.owner]
        self.seconds = reading_times(self.batch, received)

    def store(self, db: Connection, tails: Tails) -> Scored | None:
        """Store the frames and their predictions."""
        group = self.group
        inputs = self._inputs() if self.scorable else None
        X, ends, rows = self._examples(db, inputs, tails)
        if inputs is not None and len(X) and group.learner is None:
            group.start(db, inputs, X)
        for turn, frame_id in zip(self.turns, frames.add(db, rows), strict=True):
            turn.id = frame_id
        who = self._subjects(db)
        return self._score(db, X, ends, who[ends]) if len(X) else None

    def _score(self, db: Connection, X: Floats, ends: Indices, who: Indices) -> Scored:
        group, owner, labels = self.group, self.owner[ends], self.labels[ends]
        y = group.codes(db, labels)
        batch, online, served = group.score(X, y)
        risks = self._risks(served)
        rows, seconds = ends - self.starts[owner], self.seconds[ends]
        predicted = group.decide(served)
        columns = {
            "frame_id": np.array([turn.id for turn in self.turns])[owner],
            "row": rows,
            "subject_id": np.array([subject.id for subject in self.subjects])[who],
            "time": seconds if self.batch.schema.named(Role.TIME) else None,
            "batch_risk": None if batch is None else self._risks(batch),
            "online_risk": self._risks(online),
            "risk": risks,
            "predicted": predicted,
            "label": labels,
            "probabilities": predictions.pack(served) if group.row.positive is None else None,
        }
        predictions.add(db, columns)
        made = np.bincount(owner, minlength=len(self.turns)).tolist()
        learned = np.bincount(owner[y >= 0], minlength=len(self.turns)).tolist()
        journal: Changes = []
        for turn, count, taught in zip(self.turns, made, learned, strict=True):
            turn.spool.predictions += count
            turn.spool.learned += taught
            if taught:
                journal.append((turn.id, None))
        group.note(db, journal)
        return Scored(X, owner, rows, who, seconds, risks, predicted)

    def _inputs(self) -> Inputs:
        if self.group.learner is not None:
            return self.group.learner.basis.inputs
        model = self.group.model
        return model.inputs if model else inputs_for(self.group.row, [self.batch])

    def _risks(self, proba: Floats) -> Floats:
        """NaN while the model group has no class."""
        if not proba.shape[1]:
            return np.full(len(proba), np.nan)
        return risk_of(proba, self.group.row.positive)

    def _examples(
        self, db: Connection, inputs: Inputs | None, tails: Tails
    ) -> tuple[Floats, Indices, list[dict[str, Any]]]:
        """The examples, the rows that end them, and each frame's row for the store."""
        group, digest = self.group.row, self.batch.schema.digest
        present = np.flatnonzero(np.not_equal(self.labels, np.array(None)))
        last_labels = dict(
            zip(self.owner[present].tolist(), self.labels[present].tolist(), strict=True)
        )
        scored = inputs is not None
        version = group.model_version if scored else None
        about = {"group_id": group.id, "scored": scored, "model_version": version}
        windows, ends, rows = [], [], []
        for index, turn in enumerate(self.turns):
            spool = turn.spool
            if not scored or (spool.digest, spool.group_id) != (digest, group.id):
                spool.digest, spool.group_id, spool.position = digest, group.id, 0
            rows.append(turn.row() | about | {"labelled": index in last_labels})
            if inputs is not None and inputs.window is not None:
                X, at, rows[-1]["position"] = tails.windows(db, inputs, turn)
                windows.append(X)
                ends.append(at + self.starts[index])
            spool.last_label = last_labels.get(index, spool.last_label)
            spool.offset += len(turn.batch)
            spool.unscored += 0 if scored else len(turn.batch)
        if windows:
            return np.concatenate(windows), np.concatenate(ends), rows
        if inputs is None:
            return np.empty((0, 0)), np.empty(0, dtype=int), rows
        return *inputs.examples(self.batch)[:2], rows

    def _subjects(self, db: Connection) -> Indices:
        """Record whose readings each frame holds. Returns each row's index into `subjects`."""
        names, who = subject_names(self.batch, [t.spool.binding for t in self.turns], self.owner)
        row = self.group.row
        found = subjects.load(db, row.stream, row.id, names)
        self.subjects = [found[name] for name in names]
        pairs = self.owner * len(names) + who
        order = np.argsort(pairs, kind="stable")
        keys, firsts, counts = np.unique(pairs[order], return_index=True, return_counts=True)
        starts, ends = (f.reduceat(self.seconds[order], firsts) for f in (np.minimum, np.maximum))
        for key, count, start, end in zip(
            *(a.tolist() for a in (keys, counts, starts, ends)), strict=True
        ):
            turn, subject = self.turns[key // len(names)], self.subjects[key % len(names)]
            subject.readings += count
            subject.seen_at = turn.received_at
            self.spans.setdefault(subject.id, []).append(Span(subject.id, turn.id, start, end))
        frames.add_spans(db, [span for own in self.spans.values() for span in own])
        return who
