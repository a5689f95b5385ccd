"""Stored frames made into examples again, exactly as they were when first scored."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise, zip_longest

import numpy as np
from sqlalchemy import Connection

from wearwire.features.extractor import extract
from wearwire.features.inputs import CHUNK_CELLS, Floats, Indices, Inputs
from wearwire.features.readings import Readings
from wearwire.features.rows import RowWindows
from wearwire.features.targets import Horizon
from wearwire.store import model_groups, neighbours
from wearwire.store.frames import StoredFrame
from wearwire.store.model_groups import GroupRow
from wearwire.store.neighbours import Place
from wearwire.store.schemas import Schemas
from wearwire.worker.stored_readings import Bookmarks, Origins, Texts, by_subject, near, read

# The most cells of examples that are held at once, to fit a feature map or to train.
MAX_CELLS = 1 << 26


@dataclass(frozen=True, eq=False)
class StoredExamples(Origins):
    """Examples, each with the `Origins` of the reading that it is of.

    With a horizon `labels` are the targets that are known by now, and none was `sent`.
    """

    X: Floats

    @property
    def keys(self) -> list[tuple[int, int]]:
        """The frame and row of each example."""
        return list(zip(self.frame_ids.tolist(), self.rows.tolist(), strict=True))


def load_examples(
    db: Connection,
    schemas: Schemas,
    inputs: Inputs,
    stored: Sequence[StoredFrame],
    bookmarks: Bookmarks | None = None,
) -> Iterator[StoredExamples]:
    """The examples of these frames, a part at a time. An event that still waits has none yet.

    With the `bookmarks` of an earlier call, each series goes on from where that call left it.
    """
    bookmarks = bookmarks or Bookmarks()
    between = _between(db, inputs, stored) if inputs.events else []
    unwanted = [frame.id for frame in between]
    for runs in _parts(inputs, [*stored, *between]):
        readings, origins = read(db, schemas, inputs, [frame for run in runs for frame in run])
        if _in_series(inputs):
            part = _of_series(db, schemas, inputs, runs, readings, origins, bookmarks)
            yield part.take(~np.isin(part.frame_ids, unwanted)) if unwanted else part
        else:
            yield StoredExamples(**vars(origins), X=readings.cells)


def load_all_examples(
    db: Connection, schemas: Schemas, inputs: Inputs, stored: Sequence[StoredFrame]
) -> StoredExamples:
    """The examples of one or more frames, in the order in which they were scored."""
    whole = StoredExamples.concat(load_examples(db, schemas, inputs, stored))
    return whole.take(np.lexsort((whole.rows, whole.frame_ids)))


def rows_for(group: GroupRow, columns: int, examples: int) -> int:
    """The readings that give this many examples, or as many as fit in memory."""
    cells = max(group.window or 1, group.stride) * columns
    return max(1, min(examples, MAX_CELLS // cells)) * group.stride + (group.window or 0)


def place_of(frame: StoredFrame, subject: str | None = None) -> Place:
    """Where a scored frame begins."""
    return Place(frame.spool_id, frame.group_id or 0, frame.binding, frame.offset, subject)


def _in_series(inputs: Inputs) -> bool:
    return bool(inputs.tail_rows or inputs.horizon)


def _between(db: Connection, inputs: Inputs, stored: Sequence[StoredFrame]) -> list[StoredFrame]:
    """The frames in short gaps between these, which cost less to read than a tail does.

    A slow heart leaves every few frames without a beat, and so without a label.
    """
    found = []
    ordered = sorted((f for f in stored if f.rows), key=lambda f: (f.spool_id, f.offset))
    for before, after in pairwise(ordered):
        skipped = after.offset - before.offset - before.rows
        if before.spool_id == after.spool_id and 0 < skipped < inputs.tail_rows:
            earlier = neighbours.near(db, place_of(after), skipped, later=False)
            found += [frame for frame in earlier if frame.offset > before.offset]
    return found


def _of_series(
    db: Connection,
    schemas: Schemas,
    inputs: Inputs,
    runs: list[list[StoredFrame]],
    readings: Readings,
    origins: Origins,
    bookmarks: Bookmarks,
) -> StoredExamples:
    """Each run is of another spool, in the order of their ids."""
    ahead = max(each.lookahead if each else 0 for each in (inputs.events, inputs.horizon))
    if inputs.horizon:
        group = model_groups.get(db, runs[0][0].group_id or 0)
        origins = replace(origins, sent=np.full(len(origins.sent), None))
    tails, new, ends = [], [], []
    for run, subject, rows in _series(inputs, runs, origins):
        # Rows are numbered by their place here, and those before and after the run by -1.
        own, place = readings.take(rows)._replace(rows=rows), place_of(run[0], subject)
        tail = bookmarks.tail_before(db, schemas, inputs, place, run[0].position)
        if tail is None and isinstance(inputs.cutter, RowWindows) and run[0].position:
            # Retention has taken the start of this stretch. Its windows still end where they did.
            own.lengths[0] = run[0].position + 1
        end = place._replace(offset=run[-1].offset + run[-1].rows)
        every, labels = own, origins.labels[rows]
        if later := near(db, schemas, inputs, end, ahead, later=True):
            every = Readings.concat([own, _unnumbered(later[0])])
            labels = np.append(labels, later[1].labels)
        if inputs.horizon:
            origins.labels[rows] = _targets(group, inputs.horizon, every, labels)[: len(rows)]
        tails.append(tail and tail._replace(readings=_unnumbered(tail.readings)))
        new.append(every if inputs.events else own)
        ends.append(end)
    made = extract(inputs, tails, new)
    if not inputs.events:
        bookmarks.keep(inputs, zip(ends, made.tails, strict=True))
    X, rows, _ = made.examples
    return StoredExamples(**vars(origins.take(rows[rows >= 0])), X=X[rows >= 0])


def _series(
    inputs: Inputs, runs: list[list[StoredFrame]], origins: Origins
) -> Iterator[tuple[list[StoredFrame], str | None, Indices]]:
    """Each run with its rows, or for a gateway each of its subjects with theirs."""
    stop = 0
    for run in runs:
        rows = np.arange(stop, stop := stop + sum(frame.rows for frame in run))
        if by_subject(inputs, run[0].binding):
            names = origins.subjects[rows]
            yield from ((run, name, rows[names == name]) for name in dict.fromkeys(names.tolist()))
        else:
            yield run, None, rows


def _unnumbered(readings: Readings) -> Readings:
    return readings._replace(rows=np.full(len(readings.rows), -1))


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


def _parts(inputs: Inputs, stored: Sequence[StoredFrame]) -> Iterator[list[list[StoredFrame]]]:
    """Runs of frames to read at once: at most one of each spool, and each spool's in order."""
    cells_a_row = max(int(np.prod(inputs.shape)) // inputs.stride, len(inputs.names))
    most_rows = max(CHUNK_CELLS // cells_a_row, inputs.tail_rows)
    ordered = sorted((frame for frame in stored if frame.rows), key=lambda f: (f.spool_id, f.id))
    spools = [
        list(_runs(inputs, own, most_rows)) for _, own in groupby(ordered, lambda f: f.spool_id)
    ]
    for runs in zip_longest(*spools):
        part: list[list[StoredFrame]] = []
        rows = 0
        for run in filter(None, runs):
            if rows > most_rows:
                yield part
                part, rows = [], 0
            part.append(run)
            rows += (
                sum(frame.rows for frame in run)
                + inputs.tail_rows * len(inputs.names) // cells_a_row
            )
        yield part


def _runs(
    inputs: Inputs, own: Iterable[StoredFrame], most_rows: int
) -> Iterator[list[StoredFrame]]:
    """One spool's frames in runs. Where examples span readings, a run's frames are neighbours."""
    run: list[StoredFrame] = []
    rows = 0
    for frame in own:
        if run:
            last = run[-1]
            follows = place_of(frame) == place_of(last)._replace(offset=last.offset + last.rows)
            joins = not _in_series(inputs) or (follows and (frame.position or not inputs.window))
            if not joins or rows > most_rows:
                yield run
                run, rows = [], 0
        run.append(frame)
        rows += frame.rows
    yield run
