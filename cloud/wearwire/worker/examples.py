"""Stored frames made into examples again, exactly as they were when first scored."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from wearwire.features.extractor import extract
from wearwire.features.inputs import CHUNK_CELLS, Floats, Indices, Inputs
from wearwire.features.readings import Readings
from wearwire.features.rows import RowWindows
from wearwire.features.targets import Horizon
from wearwire.store import model_groups
from wearwire.store.frames import Place, StoredFrame
from wearwire.store.model_groups import GroupRow
from wearwire.store.schemas import Schemas
from wearwire.worker.stored_readings import Origins, by_subject, near, read, tail_before

Texts = NDArray[np.object_]
# The most cells of examples that are held at once, to fit a feature map or to train.
MAX_CELLS = 1 << 26


class StoredExamples(NamedTuple):
    """Examples, each with the `Origins` of the reading that it is of.

    With a horizon `labels` are the targets that are known by now, and none was `sent`.
    """

    X: Floats
    frame_ids: Indices
    rows: Indices
    spools: Indices
    offsets: Indices
    stated: Texts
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
    """The examples of these frames, a part at a time. An event that still waits has none yet."""
    for run in _runs(inputs, stored):
        readings, origins = read(db, schemas, inputs, run)
        if not _in_streams(inputs):
            yield StoredExamples(readings.cells, *origins)
        elif not by_subject(inputs, run[0].binding):
            yield _of_stream(db, schemas, inputs, run, None, readings, origins)
        else:
            for name in dict.fromkeys(origins.subjects.tolist()):
                own = origins.subjects == name
                yield _of_stream(
                    db, schemas, inputs, run, name, readings.take(own), origins.take(own)
                )


def load_all_examples(
    db: Connection, schemas: Schemas, inputs: Inputs, stored: Sequence[StoredFrame]
) -> StoredExamples:
    """The examples of one or more frames, in the order in which they were scored."""
    parts = zip(*load_examples(db, schemas, inputs, stored), strict=True)
    whole = StoredExamples._make(map(np.concatenate, parts))
    return whole.take(np.lexsort((whole.rows, whole.frame_ids)))


def rows_for(group: GroupRow, columns: int, examples: int) -> int:
    """The readings that give this many examples, or as many as fit in memory."""
    cells = max(group.window or 1, group.stride) * columns
    return max(1, min(examples, MAX_CELLS // cells)) * group.stride + (group.window or 0)


def place_of(frame: StoredFrame, subject: str | None = None) -> Place:
    """Where a scored frame begins."""
    return Place(frame.spool_id, frame.group_id or 0, frame.binding, frame.offset, subject)


def _in_streams(inputs: Inputs) -> bool:
    return bool(inputs.tail_rows or inputs.horizon)


def _of_stream(
    db: Connection,
    schemas: Schemas,
    inputs: Inputs,
    run: list[StoredFrame],
    subject: str | None,
    readings: Readings,
    origins: Origins,
) -> StoredExamples:
    place = place_of(run[0], subject)
    tail = tail_before(db, schemas, inputs, place, run[0].position)
    if tail is None and isinstance(inputs.cutter, RowWindows) and run[0].position:
        # Retention has taken the start of this stretch, but its windows still end where they did.
        readings.lengths[0] = run[0].position + 1
    end = place._replace(offset=run[-1].offset + run[-1].rows)
    ahead = max(each.lookahead if each else 0 for each in (inputs.events, inputs.horizon))
    every, labels = readings, origins.labels
    if later := near(db, schemas, inputs, end, ahead, later=True):
        every, labels = Readings.concat([readings, later[0]]), np.append(labels, later[1].labels)
    if inputs.horizon:
        targets = _targets(model_groups.get(db, place.group_id), inputs.horizon, every, labels)
        origins = origins._replace(sent=np.full(len(origins.sent), None), labels=targets)
    X, offsets, _ = extract(inputs, [tail], [every if inputs.events else readings]).examples
    own = (place.offset <= offsets) & (offsets < end.offset)
    return StoredExamples(X[own], *origins.take(readings.rows.searchsorted(offsets[own])))


def _targets(group: GroupRow, horizon: Horizon, readings: Readings, labels: Texts) -> Texts:
    positive = group.positive or 0
    codes = {label: group.code(label) for label in set(labels.tolist())}
    y = np.array([codes[label] for label in labels.tolist()])
    ahead, known = horizon.targets(
        np.where(y < 0, y, y == positive), readings.seconds, readings.who
    )
    # The same however far past the lookahead these readings happen to go.
    ahead[known - np.arange(len(y)) > horizon.lookahead] = -1
    names = [group.classes[1 - positive], group.classes[positive], None]
    return np.array(names, dtype=object)[ahead]


def _runs(inputs: Inputs, stored: Sequence[StoredFrame]) -> Iterator[list[StoredFrame]]:
    """Frames that can be read as one. Where examples span readings, neighbours in one spool."""
    spanning, cells_a_row = _in_streams(inputs), int(np.prod(inputs.shape)) // inputs.stride
    most_rows = max(CHUNK_CELLS // max(cells_a_row, len(inputs.names)), inputs.tail_rows)
    run: list[StoredFrame] = []
    rows = 0
    for frame in sorted(stored, key=lambda f: (f.spool_id if spanning else 0, f.id)):
        if run:
            last = run[-1]
            follows = place_of(frame) == place_of(last)._replace(offset=last.offset + last.rows)
            joins = not spanning or (follows and (frame.position or not inputs.window))
            if not joins or rows > most_rows:
                yield run
                run, rows = [], 0
        run.append(frame)
        rows += frame.rows
    if run:
        yield run
