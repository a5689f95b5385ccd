"""Stored frames made into examples again, exactly as they were when first scored."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from wearwire.features.inputs import CHUNK_CELLS, MAX_CATEGORIES, Floats, Indices, Inputs
from wearwire.store import frames
from wearwire.store.frames import StoredFrame
from wearwire.store.model_groups import GroupRow
from wearwire.store.schemas import Schemas
from wearwire.wire.attribution import current_labels, sent_labels
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Role, Schema
from wearwire.wire.spelling import beyond_range

Texts = NDArray[np.object_]
# The most cells of examples that are held at once, to fit a feature map or to train.
MAX_CELLS = 1 << 26


class StoredExamples(NamedTuple):
    """Examples, each with the reading that ends it and that reading's labels.

    `offsets` count a spool's readings. `sent` is the label that came with the reading, and
    `labels` the one that stands now.
    """

    X: Floats
    frame_ids: Indices
    rows: Indices
    spools: Indices
    offsets: Indices
    subjects: Texts
    seconds: Floats
    received_at: Floats
    sent: Texts
    labels: Texts

    @property
    def keys(self) -> list[tuple[int, int]]:
        """The frame and row of each example."""
        return list(zip(self.frame_ids.tolist(), self.rows.tolist(), strict=True))

    def take(self, rows: NDArray[Any]) -> "StoredExamples":
        return StoredExamples._make(array[rows] for array in self)


def load_examples(
    db: Connection, schemas: Schemas, inputs: Inputs, stored: Sequence[StoredFrame]
) -> Iterator[StoredExamples]:
    """The examples of these frames, a part at a time. No frame is split between parts."""
    for run in _runs(inputs, stored):
        schema, first = schemas.of(db, run[0].digest), run[0]
        batch = frames.unpack(db, schemas, run)
        tail = tail_of(
            db, schemas, schema, first.spool_id, first.offset, first.position, inputs.window
        )
        X, ends, _ = examples_after(inputs, tail, first.position, batch)
        ids, spools, offsets, sizes = np.array(
            [(frame.id, frame.spool_id, frame.offset, frame.rows) for frame in run]
        ).T
        owner = np.repeat(np.arange(len(run)), sizes)[ends]
        rows = ends - (np.cumsum(sizes) - sizes)[owner]
        seconds, subject, sent = batch.seconds(), schema.named(Role.SUBJECT), sent_labels(batch)
        yield StoredExamples(
            X,
            ids[owner],
            rows,
            spools[owner],
            offsets[owner] + rows,
            batch.texts(subject)[ends] if subject else np.full(len(ends), None),
            np.full(len(ends), np.nan) if seconds is None else seconds[ends],
            np.array([frame.received_at for frame in run])[owner],
            sent[ends],
            current_labels(sent, ((frame.rows, frame.late_labels) for frame in run))[ends],
        )


def load_all_examples(
    db: Connection, schemas: Schemas, inputs: Inputs, stored: Sequence[StoredFrame]
) -> StoredExamples:
    """The examples of one or more frames, in the order in which they were scored."""
    parts = zip(*load_examples(db, schemas, inputs, stored), strict=True)
    whole = StoredExamples._make(map(np.concatenate, parts))
    return whole.take(np.argsort(whole.frame_ids, kind="stable"))


def tail_of(
    db: Connection,
    schemas: Schemas,
    schema: Schema,
    spool_id: int,
    offset: int,
    position: int,
    window: int | None,
) -> Batch | None:
    """The readings before `offset` that a window ending after it may need."""
    rows = min(position, window or 0)
    earlier = frames.before(db, spool_id, schema.digest, offset, rows) if rows else None
    return frames.unpack(db, schemas, earlier).take(slice(-rows, None)) if earlier else None


def examples_after(
    inputs: Inputs, tail: Batch | None, position: int, batch: Batch
) -> tuple[Floats, Indices, int]:
    """The examples that end in `batch`, the rows that end them, and the position after it.

    Where retention has taken the tail, the windows that needed it are left out.
    """
    if tail is None:
        return inputs.examples(batch, position)
    X, rows, after = inputs.examples(Batch.concat([tail, batch]), position - len(tail), len(tail))
    return X, rows - len(tail), after


def inputs_for(group: GroupRow, batches: Sequence[Batch]) -> Inputs:
    """A model group's features and windows, with the categories that these readings show."""
    found = [Inputs.of(batch) for batch in batches]
    words: dict[str, dict[str, None]] = {}
    ranges: dict[str, list[float]] = {}
    for inputs in found:
        for name, *ends in inputs.extremes:
            ranges.setdefault(name, []).extend(ends)
    for inputs in found:
        for name, known in zip(inputs.names, inputs.categories, strict=True):
            # `Low` and `High` among numbers are readings, and not categories.
            if known is not None and not (name in ranges and all(map(beyond_range, known))):
                words.setdefault(name, {}).update(dict.fromkeys(known))
    merged = tuple(tuple(words[n])[:MAX_CATEGORIES] if n in words else None for n in found[0].names)
    extremes = tuple((name, min(ends), max(ends)) for name, ends in ranges.items())
    inputs = replace(found[0], categories=merged, extremes=extremes)
    return replace(inputs, window=group.window, stride=group.stride, max_gap=group.max_gap)


def stored_inputs(
    db: Connection, schemas: Schemas, group: GroupRow, stored: Sequence[StoredFrame]
) -> Inputs:
    chunks = groupby(sorted(stored, key=lambda frame: frame.digest), lambda frame: frame.digest)
    batches = [frames.unpack(db, schemas, list(chunk)) for _, chunk in chunks]
    return inputs_for(group, batches)


def rows_for(group: GroupRow, columns: int, examples: int) -> int:
    """The readings that give this many examples, or as many as fit in memory."""
    cells = max(group.window or 1, group.stride) * columns
    return max(1, min(examples, MAX_CELLS // cells)) * group.stride + (group.window or 0)


def _runs(inputs: Inputs, stored: Sequence[StoredFrame]) -> Iterator[list[StoredFrame]]:
    """Frames that can be decoded as one batch: for windows, neighbours in one spool."""
    windowed = inputs.window is not None
    cells_a_row = len(inputs.names) * max(1, (inputs.window or 1) // inputs.stride)
    run: list[StoredFrame] = []
    rows = 0
    for frame in sorted(stored, key=lambda f: (f.spool_id if windowed else f.digest, f.id)):
        if run:
            last = run[-1]
            follows = (frame.spool_id, frame.offset) == (last.spool_id, last.offset + last.rows)
            joins = frame.digest == last.digest and (not windowed or (follows and frame.position))
            if not joins or rows * cells_a_row > CHUNK_CELLS:
                yield run
                run, rows = [], 0
        run.append(frame)
        rows += frame.rows
    if run:
        yield run
