"""Predictions. They are written in blocks, and read through the view `predictions`.

A block holds predictions of one frame that share a subject, a predicted class and a label, so those
are stored once, the last two in its kind. Its `packed` has a record for each prediction:

    1 byte     the row's low byte; the rest of the row is that of the block's first
    8 bytes    the batch and online risks
    4 bytes    the served risk
    the rest   the time, as a little-endian count of the block's `tick` from its `time`

A block leaves out the rows if they follow one another, the served risks if they repeat either of
the others, and the times if they are a tick apart. Its kind says where in a record the risks, the
served risk and the time then begin.

A risk is a float32 in a form that plain SQL can read: three little-endian bytes `m` and a byte `e`
stand for m / 2 ** (23 + e), and an `e` of 255 for null. Times are exact.

A block with no `packed` is a single prediction of release 0.1.0, whose risks are in its columns.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, bindparam, delete, select

from wearwire.store import interning, rows
from wearwire.store.tables import block_kinds, prediction_blocks, predictions

# The view counts to this.
MOST_IN_A_BLOCK = 32
# SQLite gives a row of more than a thousand bytes a page of its own.
_BLOCK_BYTES = 768
# Where each part begins in a record that leaves nothing out.
_BATCH_AT, _ONLINE_AT, _SERVED_AT, _TIME_AT, _LONGEST_RECORD = 1, 5, 9, 13, 20
_MANTISSA_BITS = 52
# 1 << e must fit SQL's signed 64 bits.
_LARGEST_EXPONENT, _NULL_EXPONENT = 62, 255


class PredictionColumns(NamedTuple):
    """Whole columns. None is a column of nulls, and NaN is a null risk."""

    frame_id: NDArray[Any]
    row: NDArray[Any]
    subject_id: NDArray[Any]
    time: NDArray[Any] | None
    batch_risk: NDArray[Any] | None
    online_risk: NDArray[Any]
    risk: NDArray[Any]
    predicted: NDArray[Any]
    label: NDArray[Any]
    probabilities: NDArray[np.void] | None


class _Kind(NamedTuple):
    predicted: str | None
    label: str | None
    size: int
    risks_at: int
    served_at: int
    time_at: int


class _Block(NamedTuple):
    frame_id: int
    row: int
    subject_id: int
    kind_id: int
    time: float | None
    tick: float | None
    packed: bytes | None
    probabilities: bytes | None


_KIND_AT = len(_Block._fields)
_OF_FRAMES = (
    select(*prediction_blocks.c[_Block._fields], *block_kinds.c[_Kind._fields])
    .outerjoin(block_kinds, block_kinds.c.id == prediction_blocks.c.kind_id)
    .where(prediction_blocks.c.frame_id.in_(bindparam("frames", expanding=True)))
)
_ONE = (
    prediction_blocks.c.frame_id == bindparam("frame"),
    prediction_blocks.c.row == bindparam("at"),
)
_RELABEL, _DELETE = prediction_blocks.update().where(*_ONE), delete(prediction_blocks).where(*_ONE)


def add(db: Connection, made: PredictionColumns) -> None:
    order, firsts = _into_blocks(made)
    sizes, row = np.diff(firsts, append=len(order)), made.row[order]
    place = np.arange(len(order)) - firsts.repeat(sizes)
    records = np.zeros((len(order), _LONGEST_RECORD + 1), np.uint8)
    records[:, 0] = row & 0xFF
    batch = np.full(len(order), np.nan) if made.batch_risk is None else made.batch_risk
    words = _as_words(np.array([batch, made.online_risk, made.risk], np.float32).T[order])
    records[:, _BATCH_AT:_TIME_AT].view("<u4")[:] = words
    nulls, counts = [None] * len(firsts), place
    clock: tuple[list[Any], ...] = nulls, nulls
    if made.time is not None:
        start, tick, counts = _as_ticks(made.time[order], firsts, sizes)
        records[:, _TIME_AT:].view("<i8")[:, 0] = counts
        clock = start.tolist(), tick.tolist()
    differ = row - place != row[firsts].repeat(sizes), *(words.T[:2] != words.T[2]), counts != place
    has_rows, not_batch, not_online, has_times = np.logical_or.reduceat(differ, firsts, axis=1)
    kept = np.zeros((len(firsts), records.shape[1]), bool)
    kept[:, 0], kept[:, _BATCH_AT:_SERVED_AT] = has_rows, True
    kept[not_batch & not_online, _SERVED_AT:_TIME_AT] = True
    kept[has_times, _TIME_AT : _TIME_AT + (int(counts.max()).bit_length() + 7) // 8] = True
    served = np.where(not_batch, np.where(not_online, _SERVED_AT, _ONLINE_AT), _BATCH_AT)
    # Without the byte for its row, everything in a record begins one byte earlier.
    served = np.where(has_rows, served, served - 1)
    layout = sizes, has_rows.astype(int), served, kept[:, :_TIME_AT].sum(axis=1)
    leading = order[firsts]
    kinds = (column.tolist() for column in (made.predicted[leading], made.label[leading], *layout))
    probabilities = made.probabilities
    blocks = zip(
        *(column[leading].tolist() for column in (made.frame_id, made.row, made.subject_id)),
        interning.ids(db, block_kinds, list(zip(*kinds, strict=True))),
        *clock,
        _cut(records[kept.repeat(sizes, axis=0)], sizes * kept.sum(axis=1)),
        nulls if probabilities is None else _cut(probabilities[order], sizes),
        strict=True,
    )
    # In the order of the key, which leaves the pages fullest.
    rows.add(db, prediction_blocks, _Block._fields, sorted(blocks))


def pack(proba: NDArray[Any]) -> NDArray[np.void] | None:
    """Each row's probabilities as bytes, for `add`. None while there is no class."""
    return (
        np.ascontiguousarray(proba, "<f4").view(f"V{4 * proba.shape[1]}")[:, 0]
        if proba.size
        else None
    )


def unpack(packed: Sequence[bytes | None], classes: int) -> NDArray[np.float32]:
    """(rows, classes). A class that was not known yet has 0, and a row that kept none has NaN."""
    none = np.full(classes, np.nan, "<f4").tobytes()
    joined = b"".join((row or none).ljust(len(none), b"\0")[: len(none)] for row in packed)
    return np.frombuffer(joined, "<f4").reshape(len(packed), classes)


def relabel(db: Connection, labels: Sequence[tuple[int, int, str | None]]) -> None:
    """Set the label of each (frame, row). A block whose labels come to differ is split."""
    wanted = {(frame, row): label for frame, row, label in labels}
    whole: list[tuple[dict[str, int], _Kind]] = []
    split, parts = [], []
    for some in rows.in_parts({frame for frame, _ in wanted}):
        for found in db.execute(_OF_FRAMES, {"frames": some}).all():
            block, kind = _Block._make(found[:_KIND_AT]), _Kind._make(found[_KIND_AT:])
            by_label = defaultdict(list)
            for at, row in enumerate(_rows_of(block, kind)):
                by_label[wanted.get((block.frame_id, row), kind.label)].append(at)
            key = {"frame": block.frame_id, "at": block.row}
            if len(by_label) > 1:
                split.append(key)
                parts += [_part(block, kind, places, label) for label, places in by_label.items()]
            elif kind.label not in by_label:
                whole.append((key, kind._replace(label=next(iter(by_label)))))
    kind_ids = iter(interning.ids(db, block_kinds, [tuple(kind) for _, kind in (*whole, *parts)]))
    changed = [key | {"kind_id": next(kind_ids)} for key, _ in whole]
    for statement, keys in ((_RELABEL, changed), (_DELETE, split)):
        if keys:
            db.execute(statement, keys)
    added = [block._replace(kind_id=next(kind_ids)) for block, _ in parts]
    rows.add(db, prediction_blocks, _Block._fields, added)


def first_risks(db: Connection, frame_ids: list[int]) -> dict[tuple[int, int], tuple[Any, ...]]:
    """Each (frame, row)'s subject, and its batch, online and served risks before any label."""
    columns = predictions.c["frame_id", "row", "subject_id", "batch_risk", "online_risk", "risk"]
    found = db.execute(select(*columns).where(predictions.c.frame_id.in_(frame_ids)))
    return {(frame, row): tuple(rest) for frame, row, *rest in found}


def labels(db: Connection, frame_ids: list[int]) -> dict[tuple[int, int], str | None]:
    """The label of each (frame, row) that has a prediction."""
    query = select(*predictions.c["frame_id", "row", "label"])
    found = db.execute(query.where(predictions.c.frame_id.in_(frame_ids)))
    return {(frame, row): label for frame, row, label in found}


def _into_blocks(made: PredictionColumns) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """An order in which each block's predictions are together, and where each block starts."""
    extra = 0 if made.probabilities is None else made.probabilities.itemsize
    most = min(max(_BLOCK_BYTES // (_LONGEST_RECORD + extra), 1), MOST_IN_A_BLOCK)
    codes: dict[tuple[str | None, str | None], int] = {}
    pairs = zip(made.predicted.tolist(), made.label.tolist(), strict=True)
    classes = [codes.setdefault(pair, len(codes)) for pair in pairs]
    keys = [made.row, classes, made.subject_id, made.row // most, made.row >> 8, made.frame_id]
    if made.time is not None:
        # Times of one sign and exponent are a whole number of ticks apart, with no rounding.
        keys.insert(1, made.time.astype(np.float64).view(np.int64) >> _MANTISSA_BITS)
    stacked = np.array(keys, np.int64)
    order = np.lexsort(stacked)
    shared = stacked[1:, order]
    starts = np.ones(len(order), bool)
    starts[1:] = (shared[:, 1:] != shared[:, :-1]).any(axis=0)
    return order, np.flatnonzero(starts)


def _as_words(risks: NDArray[np.float32]) -> NDArray[np.uint32]:
    null = np.isnan(risks)
    risks[null] = 0
    exponent = np.minimum(1 - np.frexp(risks)[1], _LARGEST_EXPONENT)
    mantissa = np.ldexp(risks, 23 + exponent).astype(np.uint32)
    exponent[null] = _NULL_EXPONENT
    words: NDArray[np.uint32] = exponent.astype(np.uint32) << 24 | mantissa
    return words


def _as_ticks(
    times: NDArray[Any], firsts: NDArray[np.intp], sizes: NDArray[np.intp]
) -> tuple[NDArray[Any], ...]:
    """Each block's time nearest to 0 and its longest possible tick, and each time's count."""
    bits = times.astype(np.float64).view(np.int64)
    lowest = np.minimum.reduceat(bits, firsts)
    steps = bits - lowest.repeat(sizes)
    unit, start = np.gcd.reduceat(steps, firsts), lowest.view(np.float64)
    tick = (lowest + unit).view(np.float64) - start
    return start, tick, steps // np.maximum(unit, 1).repeat(sizes)


def _cut(items: NDArray[Any], counts: NDArray[Any]) -> list[bytes]:
    data, edges = items.tobytes(), (counts.cumsum() * items.itemsize).tolist()
    return [data[start:stop] for start, stop in pairwise([0, *edges])]


def _rows_of(block: _Block, kind: _Kind) -> Sequence[int]:
    if block.packed is None or not kind.risks_at:
        return range(block.row, block.row + kind.size)
    return [block.row & ~0xFF | low for low in block.packed[:: len(block.packed) // kind.size]]


def _part(block: _Block, kind: _Kind, places: list[int], label: str | None) -> tuple[_Block, _Kind]:
    """Some of a block's predictions. They state their rows and times, which may now skip some."""

    def taken(data: bytes) -> list[bytes]:
        width = len(data) // kind.size
        return [data[place * width : (place + 1) * width] for place in places]

    assert block.packed is not None
    own_rows, records = _rows_of(block, kind), taken(block.packed)
    add_rows, add_times = 1 - kind.risks_at, len(records[0]) == kind.time_at
    packed = b"".join(
        bytes([own_rows[place] & 0xFF] * add_rows) + record + bytes([place] * add_times)
        for place, record in zip(places, records, strict=True)
    )
    part = block._replace(
        row=own_rows[places[0]],
        packed=packed,
        probabilities=block.probabilities and b"".join(taken(block.probabilities)),
    )
    layout = 1, kind.served_at + add_rows, kind.time_at + add_rows
    return part, _Kind(kind.predicted, label, len(places), *layout)
