"""Record: admitted frames go into the store, and their readings become a model's examples."""

from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from wearwire.features.inputs import Examples, Floats, Indices, Inputs
from wearwire.store import frames, subjects
from wearwire.store.frames import Span
from wearwire.store.schemas import Schemas
from wearwire.store.subjects import Subject
from wearwire.wire.attribution import reading_times, sent_labels, subject_names
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Role
from wearwire.worker.admission import AdmittedFrame
from wearwire.worker.examples import Texts, examples_after, inputs_for, tail_of
from wearwire.worker.model_group import ModelGroup
from wearwire.worker.registry import Chunk

# Spools whose last readings stay in memory. Those of other spools are read back from the store.
_MAX_TAILS = 20_000


class NewExamples(NamedTuple):
    """Examples, each with the reading that ends it. `timed` if the readings state their time."""

    inputs: Inputs
    X: Floats
    labels: Texts
    frame_ids: Indices
    rows: Indices
    subject_ids: Indices
    seconds: Floats
    timed: bool


class Recorded(NamedTuple):
    """A stored chunk, with its frames and subjects by id. `examples` is None if it gave none."""

    group: ModelGroup
    model_version: int | None
    frames: dict[int, AdmittedFrame]
    subjects: dict[int, Subject]
    spans: list[Span]
    examples: NewExamples | None


class Tails(dict[int, tuple[int, Batch]]):
    """Each spool's last readings, with the offset that they run up to. Windows begin in them."""

    def __init__(self, schemas: Schemas) -> None:
        self._schemas = schemas

    def windows(self, db: Connection, inputs: Inputs, frame: AdmittedFrame) -> Examples:
        """The windows that end in a frame, with the position at which the frame starts.

        That position is 0 if the frame begins a stretch. The spool's moves to the frame's end.
        """
        spool, batch = frame.spool, frame.batch
        offset, tail = self.pop(spool.id, (None, None))
        if offset != spool.offset or not spool.position:
            tail = tail_of(
                db,
                self._schemas,
                batch.schema,
                spool.id,
                spool.offset,
                spool.position,
                inputs.window,
            )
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
        if len(self) > _MAX_TAILS:
            del self[next(iter(self))]
        return Examples(X, ends, position)


def record(db: Connection, chunk: Chunk, tails: Tails) -> Recorded:
    """Store a chunk's frames, and move their spools' counters past them."""
    group, scored, admitted = chunk
    batch = Batch.concat([frame.batch for frame in admitted])
    sizes = np.array([len(frame.batch) for frame in admitted])
    # For each frame its first row in `batch`, and for each row the index of its frame.
    starts, owner = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(admitted)), sizes)
    labels = sent_labels(batch)
    present = np.flatnonzero(np.not_equal(labels, np.array(None)))
    last_labels = dict(zip(owner[present].tolist(), labels[present].tolist(), strict=True))
    inputs = _inputs(group, batch) if scored else None
    group_id, version = group.row.id, group.row.model_version if scored else None
    parts, rows = [], []
    for index, frame in enumerate(admitted):
        spool = frame.spool
        if not scored or (spool.digest, spool.group_id) != (batch.schema.digest, group_id):
            spool.digest, spool.group_id, spool.position = batch.schema.digest, group_id, 0
        row = frame.row(group_id, scored, index in last_labels, version)
        if inputs is not None and inputs.window is not None:
            X, ends, position = tails.windows(db, inputs, frame)
            parts.append((X, ends + starts[index]))
            row = row._replace(position=position)
        rows.append(row)
        spool.last_label = last_labels.get(index, spool.last_label)
        spool.offset += len(frame.batch)
        spool.unscored += 0 if scored else len(frame.batch)
    by_id = dict(zip(frames.add(db, rows), admitted, strict=True))
    frame_ids = np.array(list(by_id))[owner]
    seconds = reading_times(batch, np.array([frame.received_at for frame in admitted])[owner])

    names, who = subject_names(batch, [frame.spool.binding for frame in admitted], owner)
    named = subjects.load(db, group.row.stream, group_id, names)
    subject_ids = np.array([named[name].id for name in names], dtype=int)[who]
    found = {subject.id: subject for subject in named.values()}
    spans = _spans(subject_ids, frame_ids, seconds)
    for span, readings in spans.items():
        found[span.subject_id].readings += readings
        found[span.subject_id].seen_at = by_id[span.frame_id].received_at
    frames.add_spans(db, spans)

    examples = None
    if inputs is not None:
        X, ends = map(np.concatenate, zip(*parts or [inputs.examples(batch)[:2]], strict=True))
        where = frame_ids[ends], ends - starts[owner[ends]], subject_ids[ends], seconds[ends]
        timed = batch.schema.named(Role.TIME) is not None
        examples = NewExamples(inputs, X, labels[ends], *where, timed) if len(X) else None
    return Recorded(group, version, by_id, found, list(spans), examples)


def _inputs(group: ModelGroup, batch: Batch) -> Inputs:
    learner = group.learner
    if learner.started:
        return learner.feature_map.inputs
    return learner.model.inputs if learner.model else inputs_for(group.row, [batch])


def _spans(subject_ids: Indices, frame_ids: Indices, seconds: Floats) -> dict[Span, int]:
    """Each subject's span in each frame, in the frames' order, with its number of readings."""
    order = np.lexsort((subject_ids, frame_ids))
    pairs = np.stack([subject_ids[order], frame_ids[order]])
    firsts = np.flatnonzero(np.diff(pairs, prepend=-1).any(axis=0))
    extremes = (f.reduceat(seconds[order], firsts) for f in (np.minimum, np.maximum))
    spans = map(Span, *(column.tolist() for column in (*pairs[:, firsts], *extremes)))
    return dict(zip(spans, np.diff(firsts, append=len(order)).tolist(), strict=True))
