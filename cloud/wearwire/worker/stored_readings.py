"""Stored frames read back, and the readings before and after them that examples depend on.

A series is a spool's readings of one model group and one subject. Its frames may differ in schema.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from wearwire.features.events import USUAL_EVENTS
from wearwire.features.extractor import Tail, resume
from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.features.readings import Readings
from wearwire.features.rows import RowWindows
from wearwire.store import frames, neighbours
from wearwire.store.frames import StoredFrame
from wearwire.store.neighbours import Place
from wearwire.store.schemas import Schemas
from wearwire.wire.attribution import Binding, current_labels, sent_labels, subject_names
from wearwire.wire.schema import Role

Texts = NDArray[np.object_]
# Tails stay in memory up to this many, or this many cells. Others are read back from the store.
MAX_TAILS, MAX_CELLS = 20_000, 1 << 27
# A reading's time, mark, subject, number and length take the room of about this many cells.
_OTHER_CELLS = 8


@dataclass(frozen=True, eq=False)
class Origins:
    """Where each reading is stored, and its labels.

    `offsets` count a spool's readings. `stated` is the subject that a reading names, and `subjects`
    the one that it counts for. `sent` is the label that came with it, and `labels` the one that
    stands now. The example of a reading that is `left_out` is never learned.
    """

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
    left_out: NDArray[np.bool_]

    def take(self, rows: NDArray[Any] | slice) -> Self:
        return type(self)(*(array[rows] for array in vars(self).values()))

    @classmethod
    def concat(cls, parts: Iterable[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def read(
    db: Connection, schemas: Schemas, inputs: Inputs, stored: Sequence[StoredFrame]
) -> tuple[Readings, Origins]:
    """One or more frames' readings, spool by spool and oldest first, numbered by their offsets."""
    by_schema = groupby(sorted(stored, key=lambda f: (f.digest, f.id)), lambda f: f.digest)
    parts = [_read_alike(db, schemas, inputs, list(alike)) for _, alike in by_schema]
    readings = Readings.concat([readings for readings, _ in parts])
    origins = Origins.concat(own for _, own in parts)
    order = np.lexsort((origins.offsets, origins.spools))
    return readings._replace(rows=origins.offsets).take(order), origins.take(order)


def by_subject(inputs: Inputs, binding: Binding) -> bool:
    """Whether a spool holds a series for each subject that its readings name, as a gateway's does.

    Windows of so many rows count from a position that is stored for the spool as a whole.
    """
    return binding.many and not isinstance(inputs.cutter, RowWindows)


def near(
    db: Connection, schemas: Schemas, inputs: Inputs, place: Place, rows: int, *, later: bool
) -> tuple[Readings, Origins] | None:
    """At least `rows` readings of a series before a place, or from it on, or else all."""
    if not (stored := neighbours.near(db, place, rows, later=later) if rows else None):
        return None
    readings, origins = read(db, schemas, inputs, stored)
    if place.subject is None:
        return readings, origins
    own = origins.subjects == place.subject
    return readings.take(own), origins.take(own)


def tail_before(
    db: Connection, schemas: Schemas, inputs: Inputs, place: Place, position: int
) -> Tail | None:
    """The tail that a worker held when it came to this place, unless retention has taken it."""
    found = near(db, schemas, inputs, place, inputs.tail_rows, later=False)
    return found and resume(inputs, found[0], position if place.subject is None else None)


class Bookmarks:
    """The tail of each series, where its stored examples were last read to.

    Late labels come in order as a rule, so this spares reading a whole tail back for each.
    """

    def __init__(self) -> None:
        self._inputs: Inputs | None = None
        self._tails: dict[Place, tuple[int, Tail]] = {}

    def keep(self, inputs: Inputs, tails: Iterable[tuple[Place, Tail]]) -> None:
        if inputs is not self._inputs:
            self._inputs, self._tails = inputs, {}
        self._tails |= {end._replace(offset=0): (end.offset, tail) for end, tail in tails}
        trim(self._tails, inputs)

    def tail_before(
        self, db: Connection, schemas: Schemas, inputs: Inputs, place: Place, position: int
    ) -> Tail | None:
        offset, tail = self._tails.pop(place._replace(offset=0), (0, None))
        if tail is not None and inputs is self._inputs and inputs.tail_rows:
            skipped = place.offset - offset
            if not skipped and (not inputs.window or tail.readings.lengths[-1] == position):
                return tail
            if 0 < skipped < inputs.tail_rows and place.subject is None:
                found = near(db, schemas, inputs, place, skipped, later=False)
                if found and np.array_equal(found[0].rows, np.arange(offset, place.offset)):
                    return resume(inputs, Readings.concat([tail.readings, found[0]]), position)
        return tail_before(db, schemas, inputs, place, position)


def trim(tails: dict[Any, Any], inputs: Inputs) -> None:
    """Drop the tails that were put in longest ago, until the rest fit in memory."""
    rows = inputs.events.kept_rows if inputs.events else max(inputs.tail_rows, 1)
    cells = rows * (len(inputs.names) + _OTHER_CELLS)
    cells += USUAL_EVENTS * sum(inputs.events.windows.counts) if inputs.events else 0
    for key in list(islice(tails, max(len(tails) - min(MAX_TAILS, MAX_CELLS // cells), 0))):
        del tails[key]


def _read_alike(
    db: Connection, schemas: Schemas, inputs: Inputs, stored: list[StoredFrame]
) -> tuple[Readings, Origins]:
    batch = frames.unpack(db, schemas, stored)
    ids, spools, offsets, sizes = np.array([(f.id, f.spool_id, f.offset, f.rows) for f in stored]).T
    owner = np.repeat(np.arange(len(stored)), sizes)
    rows = np.arange(len(batch)) - (np.cumsum(sizes) - sizes)[owner]
    names, who = subject_names(batch, [frame.binding for frame in stored], owner)
    seconds, stated, sent = batch.seconds(), batch.schema.named(Role.SUBJECT), sent_labels(batch)
    return inputs.readings(batch), Origins(
        ids[owner],
        rows,
        spools[owner],
        offsets[owner] + rows,
        batch.texts(stated) if stated else np.full(len(batch), None),
        np.array(names, dtype=object)[who],
        np.full(len(batch), np.nan) if seconds is None else seconds,
        np.array([frame.received_at for frame in stored])[owner],
        sent,
        current_labels(sent, ((frame.rows, frame.late_labels) for frame in stored)),
        frames.left_out(stored),
    )
