"""When a device learns a codebook for its signals, and whether that is worth sending.

A codebook travels in a schema, so it has a schema's guarantee: it is in the spool before any frame
that names it, and in the store before that frame's receipt. It is learned only from readings that
the device has taken, and at fixed rows of its stream, so the same batches give the same frames.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from wearwire.wire import frame
from wearwire.wire.batch import Batch
from wearwire.wire.frame import Codec
from wearwire.wire.schema import Kind, Schema
from wearwire.wire.signals import codebook

_EARLY_ROWS, _INTERVAL = (1 << 9, 1 << 11, 1 << 13, 1 << 15), 1 << 17
# A first codebook also spares each frame its own grids, for longer than until the next fit.
_FIRST_SERVES = 1 << 13
# Intervals grow with the stream, so that no speed of replay reaches a worker's limit on schemas.
_EVEN_INTERVALS = 256
_HISTORY_ROWS, _HISTORY_CELLS = 1 << 15, 1 << 19
_TRIAL_FRAMES = 8
# With no stated rate, only frames this long are examined: rows in all, or rows for each column.
_LONG_FRAME, _LONG_COLUMN = 256, 16


@dataclass(frozen=True)
class Learned:
    """One stream's schema with its current codebook, and the frames that the next is fitted to."""

    schema: Schema | None = None
    history: tuple[bytes, ...] = ()

    def after(self, batch: Batch, position: int) -> Self:
        """With this batch taken in, which has `position` rows of the stream before it."""
        due, schema = _next_fit(position), batch.schema
        wanted = min(_HISTORY_ROWS, _HISTORY_CELLS // len(schema.columns))
        if (left := due - position - len(batch)) >= wanted:
            return self
        history = self.history
        if history and frame.read_header(history[0], verify=False).digest != schema.digest:
            history = ()
        if _is_signal(batch):
            history += (frame.encode(batch, 0, 0, Codec.PLAIN),)
        if left > 0 or not history:
            return self if history is self.history else type(self)(self.schema, history)

        joined, sizes = frame.decode_many(history, schema)
        ends = np.cumsum(sizes).tolist()
        batches = [joined.take(slice(end - n, end)) for end, n in zip(ends, sizes, strict=True)]
        position += len(batch)
        ahead = _next_fit(position) - position
        # Early on, the next fit comes so soon that it wants these frames too.
        return type(self)(self._best(batches, ahead), history if ahead < wanted else ())

    def coded(self, batch: Batch) -> Batch:
        """The batch under the schema that has the codebook, if that is for these columns."""
        if self.schema and self.schema.without_codebook.digest == batch.schema.digest:
            return Batch(self.schema, batch.arrays)
        return batch

    def _best(self, batches: list[Batch], rows_ahead: int) -> Schema | None:
        """A new codebook, if it should repay its own bytes before the next is fitted."""
        new = codebook.learn(batches[0].schema, [frame.cells_of(batch) for batch in batches])
        if new is None:
            return self.schema
        rows = sum(map(len, batches))
        if self.schema is None and batches[0].schema.holds_signals:
            rows_ahead = max(rows_ahead, _FIRST_SERVES)
        trial = batches[:: max(len(batches) // _TRIAL_FRAMES, rows // _HISTORY_ROWS * 4, 1)]
        before, after = (
            sum(map(len, frame.encode_many(list(map(it.coded, trial)), [(0, 0)] * len(trial))))
            for it in (self, Learned(new))
        )
        # On the rows that it was fitted to, a codebook seems to save about a fifth of its size.
        saving = (before - after) / sum(map(len, trial)) - len(new.codebook) / 5 / rows
        return new if saving * rows_ahead > len(frame.encode_schema(new)) else self.schema


class EncodedStream(NamedTuple):
    """One device's frames, and by digest the schemas that they name, each of which is sent once."""

    frames: list[bytes]
    schemas: dict[bytes, Schema]


def encode_stream(batches: Iterable[Batch], codec: Codec = Codec.AUTO) -> EncodedStream:
    """The frames that a device with a new spool would make of these batches, under epoch 0."""
    learned, position, coded = Learned(), 0, []
    for batch in batches:
        if Codec(codec) is Codec.AUTO:
            learned = learned.after(batch, position)
        coded.append(learned.coded(batch))
        position += len(batch)
    frames = frame.encode_many(coded, [(0, seq) for seq in range(len(coded))], codec)
    known = {s.digest: s for b in coded for s in (b.schema, b.schema.without_codebook)}
    named = (frame.read_header(each, verify=False).digest for each in frames)
    return EncodedStream(frames, {digest: known[digest] for digest in named})


def _next_fit(position: int) -> int:
    """The first row after this one at which a codebook is fitted."""
    if position < _EARLY_ROWS[-1]:
        return next(row for row in _EARLY_ROWS if row > position)
    interval = _INTERVAL << (position // (_INTERVAL * _EVEN_INTERVALS)).bit_length()
    return (position // interval + 1) * interval


def _is_signal(batch: Batch) -> bool:
    """Whether the schema says so, or most features move less from row to row than they spread."""
    schema, rows = batch.schema, len(batch)
    if schema.holds_signals:
        return rows >= frame.SIGNAL_ROWS
    if rows < min(_LONG_FRAME, _LONG_COLUMN * max(len(schema.columns), 4)):
        return False
    names = [c.name for c in schema.features if c.kind in (Kind.NUMBER, Kind.INTEGER)]
    if not names:
        return False
    values = np.array([batch.numbers(name)[:1024] for name in names])
    with np.errstate(all="ignore"):
        smooth = np.diff(values).var(axis=1) < values.var(axis=1)
    return 2 * int(smooth.sum()) >= len(schema.features)
