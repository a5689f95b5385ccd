"""The last readings of each series (see stored_readings.py), which its next examples begin in."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection

from wearwire.features.extractor import Tail, extract
from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.store.frames import Place
from wearwire.store.schemas import Schemas
from wearwire.wire.batch import Batch
from wearwire.worker.admission import AdmittedFrame
from wearwire.worker.stored_readings import by_subject, tail_before, trim


class LastFrame(NamedTuple):
    """An event often lies in the frame before the one that completes it, so that one is kept."""

    id: int
    seq: int
    batch: Batch


class Cut(NamedTuple):
    """Examples in the order in which the chunk's rows, at `ready`, completed them.

    `rows` has the row that each is of, or -1 for an event in an earlier chunk, and `offsets` its
    offset in its spool. `positions` has the rows of its stretch that came before each frame.
    `last` has, by the ids of some spools, the frame that came before this chunk.
    """

    X: Floats
    ready: Indices
    rows: Indices
    offsets: Indices
    positions: list[int]
    last: dict[int, LastFrame]


class _Kept(NamedTuple):
    """A spool's tails by subject. They hold only while it goes on just as `state` says."""

    state: tuple[Any, ...]
    tails: dict[str | None, Tail]
    last: LastFrame | None = None


class Tails:
    """A cache: whatever is missing here is made again from the stored frames."""

    def __init__(self, schemas: Schemas) -> None:
        self.schemas = schemas
        self._kept: dict[int, _Kept] = {}

    def cut(
        self,
        db: Connection,
        inputs: Inputs,
        group_id: int,
        admitted: Sequence[AdmittedFrame],
        batch: Batch,
        subjects: tuple[list[str], Indices],
    ) -> Cut:
        """The examples of frames that are about to be stored, joined in `batch`.

        `subjects` is what `subject_names` gives. Each spool's position moves past its frames.
        """
        spools = {frame.spool.id: frame.spool for frame in admitted}
        ends, firsts = {key: spool.offset for key, spool in spools.items()}, []
        for frame in admitted:
            firsts.append(ends[frame.spool.id])
            ends[frame.spool.id] += len(frame.batch)
        sizes = np.array([len(frame.batch) for frame in admitted])
        starts = np.cumsum(sizes) - sizes
        offsets = np.arange(len(batch)) + np.repeat(firsts - starts, sizes)
        spool_ids = np.repeat([frame.spool.id for frame in admitted], sizes)
        split = np.repeat([by_subject(inputs, frame.spool.binding) for frame in admitted], sizes)
        names, who = [*subjects[0], None], np.where(split, subjects[1], -1)
        order = np.lexsort((who, spool_ids))
        begins = np.diff(spool_ids[order], prepend=-1) | np.diff(who[order], prepend=-2) != 0
        bounds = [*np.flatnonzero(begins).tolist(), len(batch)]
        series = list(
            zip(spool_ids[order[begins]].tolist(), who[order[begins]].tolist(), strict=True)
        )

        kept, last_frames = {}, {}
        for key, spool in spools.items():
            found, context = self._kept.pop(key, None), (group_id, spool.binding, inputs)
            usable = found if found and found.state == (spool.offset, *context) else None
            kept[key] = _Kept((ends[key], *context), usable.tails if usable else {})
            if usable and usable.last:
                last_frames[key] = usable.last
        tails = []
        for key, name in series:
            spool, tail = spools[key], kept[key].tails.pop(names[name], None)
            if tail is None and spool.offset:
                place = Place(key, group_id, spool.binding, spool.offset, names[name])
                tail = tail_before(db, self.schemas, inputs, place, spool.position)
            tails.append(tail)
        readings = inputs.readings(batch)._replace(rows=offsets).take(order)
        made = extract(inputs, tails, list(map(readings.take, map(slice, bounds, bounds[1:]))))

        for (key, name), tail in zip(series, made.tails, strict=True):
            kept[key].tails[names[name]] = tail
        for own in kept.values():
            if len(own.tails) > 1:
                trim(own.tails, inputs)
        self._kept |= kept
        trim(self._kept, inputs)

        positions, lengths = [], np.empty(len(batch), np.int64)
        lengths[order] = made.stretches.readings.lengths[made.stretches.new]
        for frame, first in zip(admitted, starts.tolist(), strict=True):
            positions.append(int(lengths[first]) - 1 if len(frame.batch) else frame.spool.position)
            if len(frame.batch):
                frame.spool.position = int(lengths[first + len(frame.batch) - 1])

        # A series and an offset as one rising number, to find each example's rows in the chunk.
        span = int(offsets.max()) + 1
        places = (np.cumsum(begins) - 1) * span + readings.rows
        X, own, last = made.examples
        at, ready = (places.searchsorted(made.streams * span + each) for each in (own, last))
        rows = np.where(readings.rows[at] == own, order[at], -1)
        arrival = np.argsort(order[ready], kind="stable")
        examples = X[arrival], order[ready][arrival], rows[arrival], own[arrival]
        return Cut(*examples, positions, last_frames)

    def keep_last_frames(self, stored: Mapping[int, AdmittedFrame], inputs: Inputs) -> None:
        """The frames that were just cut have been stored under these ids."""
        for key, (frame_id, frame) in {f.spool.id: (i, f) for i, f in stored.items()}.items():
            if key in self._kept and len(frame.batch) <= inputs.tail_rows:
                # A copy, so that the rest of the step's readings can be freed.
                batch = Batch(frame.batch.schema, tuple([a.copy() for a in frame.batch.arrays]))
                self._kept[key] = _Kept(*self._kept[key][:2], LastFrame(frame_id, frame.seq, batch))
