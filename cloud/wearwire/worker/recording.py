"""Record: admitted frames go into the store, and their readings become a model's examples."""

from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.inference.alerts import first_rows
from wearwire.store import frames, neighbours, subjects
from wearwire.store.frames import Span
from wearwire.store.neighbours import Place
from wearwire.store.subjects import Subject
from wearwire.wire.attribution import reading_times, sent_labels, subject_names
from wearwire.wire.batch import Batch
from wearwire.wire.conform import concat_alike
from wearwire.wire.reports import withholds
from wearwire.wire.schema import Role
from wearwire.worker.admission import AdmittedFrame
from wearwire.worker.model_group import ModelGroup
from wearwire.worker.registry import Chunk
from wearwire.worker.stored_readings import Texts
from wearwire.worker.tails import Cut, Tails, WaitingEvent


class NewReadings(NamedTuple):
    """A chunk's readings end to end, each with its frame, its row there, its subject and time."""

    batch: Batch
    frame_ids: Indices
    rows: Indices
    subject_ids: Indices
    seconds: Floats


class NewExamples(NamedTuple):
    """Examples, each with the reading that it is of. `timed` if the readings state their time.

    With a horizon, no example has its label yet. `ready` has the place among the `NewReadings` of
    the one that completed each example.
    """

    inputs: Inputs
    X: Floats
    labels: Texts
    frame_ids: Indices
    rows: Indices
    subject_ids: Indices
    seconds: Floats
    timed: bool
    ready: Indices


class Recorded(NamedTuple):
    """A stored chunk, with its frames and subjects by id. `examples` is None if it gave none.

    `frames` also has any earlier frame with an event that waited for this chunk. `inputs` is None
    if the chunk is not scored, and `fault` then says why, unless it merely holds no input.
    """

    group: ModelGroup
    model_version: int | None
    frames: dict[int, AdmittedFrame]
    subjects: dict[int, Subject]
    spans: list[Span]
    examples: NewExamples | None
    readings: NewReadings
    inputs: Inputs | None
    fault: str | None

    @property
    def cases(self) -> bool:
        """Whether these are a replayed table's unrelated rows, each to be judged alone."""
        schema, policy = self.readings.batch.schema, self.group.tuned_policy()
        if not schema.tabular or self.inputs is None or self.inputs.tail_rows:
            return False
        return schema.named(Role.TIME) is None or bool(policy and policy.cases and policy.timed)

    def frame_of(self, reading: int) -> AdmittedFrame:
        return self.frames[self.readings.frame_ids[reading]]

    def subject_of(self, reading: int) -> Subject:
        return self.subjects[self.readings.subject_ids[reading]]

    def place_of(self, reading: int) -> tuple[int, int]:
        return int(self.readings.frame_ids[reading]), int(self.readings.rows[reading])


def record(db: Connection, chunk: Chunk, tails: Tails) -> Recorded:
    """Store a chunk's frames, and move their spools' counters past them."""
    group, scored, fault, admitted = chunk
    batch = concat_alike([frame.batch for frame in admitted])
    counts = [len(frame.batch) for frame in admitted]
    sizes = np.array(counts)
    # For each frame its first row in `batch`, and for each row the index of its frame.
    starts, owner = sizes.cumsum() - sizes, np.arange(len(admitted)).repeat(sizes)
    labels = sent_labels(batch)
    present = np.flatnonzero(np.not_equal(labels, np.array(None)))
    last_labels = dict(zip(owner[present].tolist(), labels[present].tolist(), strict=True))
    inputs = group.inputs_for(batch) if scored else None
    group_id, version = group.row.id, group.row.model_version if scored else None
    names, who = subject_names(batch, [frame.spool.binding for frame in admitted], owner)
    cut, rows, on_device = None, [], withholds(batch.schema)
    if inputs is not None and inputs.tail_rows and len(batch):
        cut = tails.cut(db, inputs, group_id, admitted, batch, sizes, (names, who))
    for index, (frame, count) in enumerate(zip(admitted, counts, strict=True)):
        spool = frame.spool
        spool.digest, spool.group_id = frame.batch.schema.digest, group_id
        if cut and count:
            spool.position = cut.positions[index][0]
        rows.append(frame.row(group_id, scored, index in last_labels, version))
        if cut and count:
            spool.position = cut.positions[index][1]
        spool.last_label = last_labels.get(index, spool.last_label)
        spool.offset += count
        spool.unscored += 0 if scored or on_device else count
    by_id = dict(zip(frames.add(db, rows), admitted, strict=True))
    frame_ids = np.array(list(by_id))[owner]
    seconds = reading_times(batch, np.array([frame.received_at for frame in admitted])[owner])

    named = subjects.load(db, group.row.stream, group_id, names)
    subject_ids = np.array([named[name].id for name in names], dtype=int)[who]
    found = {subject.id: subject for subject in named.values()}
    spans = _spans(subject_ids, frame_ids, seconds)
    for span, count in spans.items():
        found[span.subject_id].readings += count
        found[span.subject_id].seen_at = by_id[span.frame_id].received_at
    frames.add_spans(db, spans)

    examples = None
    if inputs is not None:
        X, ready, own = (cut.X, cut.ready, cut.rows) if cut else inputs.examples(batch)
        where = frame_ids[own], own - starts[owner[own]], subject_ids[ready], seconds[own]
        timed = batch.schema.named(Role.TIME) is not None
        examples = NewExamples(inputs, X, labels[own], *where, timed, ready) if len(X) else None
        if examples and cut and (own < 0).any():
            completing = [admitted[index] for index in owner[ready]]
            by_id |= _trace_events(db, tails, group_id, cut, completing, examples)
        if examples and inputs.horizon:
            examples.labels[:] = None
        # Only the last in each frame, since each is kept with a copy of that frame.
        last_waiting = {owner[at]: (at, offset) for at, offset in (cut.waiting if cut else ())}
        for index, (at, offset) in last_waiting.items():
            own_row = int(frame_ids[at]), at - int(starts[index]), float(seconds[at]), labels[at]
            tails.keep_event(offset, WaitingEvent(*own_row, admitted[index]), inputs)
    places = frame_ids, np.arange(len(batch)) - starts[owner]
    readings = NewReadings(batch, *places, subject_ids, seconds)
    return Recorded(group, version, by_id, found, list(spans), examples, readings, inputs, fault)


def _trace_events(
    db: Connection,
    tails: Tails,
    group_id: int,
    cut: Cut,
    completing: list[AdmittedFrame],
    examples: NewExamples,
) -> dict[int, AdmittedFrame]:
    """Fill in the examples whose events lie in earlier frames, and return those frames by id."""
    places = np.flatnonzero(cut.rows < 0).tolist()
    kept = {at: tails.take_event(completing[at].spool.id, int(cut.offsets[at])) for at in places}
    late = frames.late_labels(db, {event.frame_id for event in kept.values() if event})
    earlier = {}
    for at, event in kept.items():
        spool = completing[at].spool
        if event is None or (spool.id, event.frame.seq) not in late:
            place = Place(spool.id, group_id, spool.binding, int(cut.offsets[at]) + 1)
            (stored,) = neighbours.near(db, place, 1, later=False)
            batch, row = (
                frames.unpack(db, tails.schemas, [stored]),
                place.offset - 1 - stored.offset,
            )
            frame = completing[at]._replace(
                seq=stored.seq, payload=stored.payload, received_at=stored.received_at, batch=batch
            )
            own = reading_times(batch, stored.received_at)[row], sent_labels(batch)[row]
            event = WaitingEvent(stored.id, row, *own, frame)
            late[spool.id, stored.seq] = stored.late_labels
        examples.frame_ids[at], examples.rows[at], examples.seconds[at] = event[:3]
        labels = late[spool.id, event.frame.seq]
        examples.labels[at] = event.label if labels is None else labels[event.row]
        earlier[event.frame_id] = event.frame._replace(spool=spool)
    return earlier


def _spans(subject_ids: Indices, frame_ids: Indices, seconds: Floats) -> dict[Span, int]:
    """Each subject's span in each frame, in the frames' order, with its number of readings."""
    if not len(seconds):
        return {}
    keys = (frame_ids - frame_ids.min()) * (subject_ids.max() + 1) + subject_ids
    order = keys.argsort(kind="stable")
    firsts, seconds = first_rows(keys[order]), seconds[order]
    extremes = (f.reduceat(seconds, firsts) for f in (np.minimum, np.maximum))
    columns = subject_ids[order[firsts]], frame_ids[order[firsts]], *extremes
    spans = map(Span._make, zip(*(column.tolist() for column in columns), strict=True))
    return dict(zip(spans, np.diff(firsts, append=len(keys)).tolist(), strict=True))
