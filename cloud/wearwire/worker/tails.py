"""The last readings of each series (see stored_readings.py), which its next examples begin in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from wearwire.features.extractor import Tail, extract
from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.store.neighbours import Place
from wearwire.store.schemas import Schemas
from wearwire.wire.attribution import Binding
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
    offset in its spool. `positions` has its spool's position before and after each frame that has
    rows. `waiting` has the rows of the events that a later chunk may complete, and their offsets.
    """

    X: Floats
    ready: Indices
    rows: Indices
    offsets: Indices
    positions: list[tuple[int, int]]
    waiting: list[tuple[int, int]]


@dataclass
class _Kept:
    """A spool's tails by subject, and events by offset, for going on at `offset` in `context`."""

    context: tuple[int, Binding, Inputs]
    offset: int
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
        sizes: Indices,
        subjects: tuple[list[str], Indices],
    ) -> Cut:
        """The examples of frames that are about to be stored, joined in `batch`.

        `sizes` has each frame's rows, and `subjects` is what `subject_names` gives.
        """
        spools = {frame.spool.id: frame.spool for frame in admitted}
        ends, firsts = {key: spool.offset for key, spool in spools.items()}, []
        for frame, size in zip(admitted, sizes.tolist(), strict=True):
            firsts.append(ends[frame.spool.id])
            ends[frame.spool.id] += size
        starts = sizes.cumsum() - sizes
        offsets = np.arange(len(batch)) + (firsts - starts).repeat(sizes)
        bindings = {key: spool.binding for key, spool in spools.items()}
        keys = [frame.spool.id for frame in admitted]
        spool_ids = np.array(keys).repeat(sizes)
        split = np.array([by_subject(inputs, bindings[key]) for key in keys]).repeat(sizes)
        names, who = [*subjects[0], None], np.where(split, subjects[1], -1)
        order = np.lexsort((who, spool_ids))
        begins, whose = np.ones(len(order), bool), np.array([spool_ids[order], who[order]])
        begins[1:] = (whose[:, 1:] != whose[:, :-1]).any(axis=0)
        bounds = [*begins.nonzero()[0].tolist(), len(batch)]
        series = list(zip(*whose[:, begins].tolist(), strict=True))

        kept = {}
        for key, spool in spools.items():
            own, context = self._kept.pop(key, None), (group_id, bindings[key], inputs)
            if own is None or own.offset != spool.offset or own.context != context:
                own = _Kept(context, spool.offset, {}, {})
            own.offset, kept[key] = ends[key], own
        tails = []
        for key, name in series:
            spool, tail = spools[key], kept[key].tails.pop(names[name], None)
            if tail is None and spool.offset:
                place = Place(key, group_id, bindings[key], spool.offset, names[name])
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

        lengths = np.empty(len(batch), np.int64)
        lengths[order] = made.stretches.readings.lengths[made.stretches.new]
        before, after = lengths.take([starts, starts + sizes - 1], mode="clip")
        positions = list(zip((before - 1).tolist(), after.tolist(), strict=True))

        # A series and an offset as one rising number, to find each example's rows in the chunk.
        span = int(offsets.max()) + 1
        places = (np.cumsum(begins) - 1) * span + readings.rows
        X, numbers, last = made.examples
        at, ready = (places.searchsorted(made.streams * span + each) for each in (numbers, last))
        rows = np.where(readings.rows[at] == numbers, order[at], -1)
        arrival = np.argsort(order[ready], kind="stable")
        examples = X[arrival], order[ready][arrival], rows[arrival], numbers[arrival]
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
