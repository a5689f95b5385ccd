"""The last readings of each series (see stored_readings.py), which its next examples begin in."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection

from wearwire.features.extractor import Tail, extract
from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.store.neighbours import Place
from wearwire.store.schemas import Schemas
from wearwire.wire.batch import Batch
from wearwire.worker.admission import AdmittedFrame
from wearwire.worker.stored_readings import by_subject, tail_before, trim


class WaitingEvent(NamedTuple):
    """An event often lies in a frame before the one that completes it. `label` came with it."""

    frame_id: int
    row: int
    seconds: float
    label: str | None
    frame: AdmittedFrame


class Cut(NamedTuple):
    """Examples in the order in which the chunk's rows, at `ready`, completed them.

    `rows` has the row that each is of, or -1 for an event in an earlier chunk, and `offsets` its
    offset in its spool. `positions` has the rows of its stretch that came before each frame.
    `waiting` has the rows of the events that a later chunk may complete, and their offsets.
    """

    X: Floats
    ready: Indices
    rows: Indices
    offsets: Indices
    positions: list[int]
    waiting: list[tuple[int, int]]


class _Kept(NamedTuple):
    """A spool's tails by subject, and events by offset, while it goes on just as `state` says."""

    state: tuple[Any, ...]
    tails: dict[str | None, Tail]
    events: dict[int, WaitingEvent]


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

        kept = {}
        for key, spool in spools.items():
            found, context = self._kept.pop(key, None), (group_id, spool.binding, inputs)
            usable = found and found.state == (spool.offset, *context)
            kept[key] = _Kept((ends[key], *context), *(found[1:] if found and usable else ({}, {})))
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
        for of_spool in kept.values():
            if len(of_spool.tails) > 1:
                trim(of_spool.tails, inputs)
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
        waiting = readings.marks.copy() if inputs.events else np.zeros(len(batch), bool)
        waiting[at[rows >= 0]] = False
        pairs = zip(order[waiting].tolist(), readings.rows[waiting].tolist(), strict=True)
        return Cut(*examples, positions, list(pairs))

    def keep_event(self, offset: int, event: WaitingEvent, inputs: Inputs) -> None:
        """Unless its frame is large. Any that has waited too long is forgotten."""
        batch, kept = event.frame.batch, self._kept.get(event.frame.spool.id)
        if kept and inputs.events and len(batch) <= inputs.events.kept_rows:
            while (
                kept.events
                and (oldest := next(iter(kept.events))) < offset - inputs.events.lookahead
            ):
                del kept.events[oldest]
            # A copy, so that the rest of the step's readings can be freed.
            copy = Batch(batch.schema, tuple([array.copy() for array in batch.arrays]))
            kept.events[offset] = event._replace(frame=event.frame._replace(batch=copy))

    def take_event(self, spool_id: int, offset: int) -> WaitingEvent | None:
        return self._kept[spool_id].events.pop(offset, None) if spool_id in self._kept else None
