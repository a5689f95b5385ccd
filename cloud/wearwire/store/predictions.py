"""Predictions. They are written in blocks, and read through the view `predictions`.

A block holds predictions of one frame that share a subject, a predicted class and a label, so those
are stored once. Its `packed` has a record for each prediction:

    byte 0         the row's low byte; the rest of the row is that of the block's first
    bytes 1 to 12  the batch, online and served risks, four bytes each
    bytes 13 on    the time, as a little-endian count of the block's `tick` from its `time`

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

from wearwire.store import rows
from wearwire.store.tables import prediction_blocks, predictions

# The view counts to this.
MOST_IN_A_BLOCK = 32
# SQLite gives a row of more than a thousand bytes a page of its own.
_BLOCK_BYTES = 768
_TIME_AT, _LONGEST_RECORD = 13, 20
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


class _Block(NamedTuple):
    frame_id: int
    row: int
    subject_id: int
    predicted: str | None
    label: str | None
    time: float | None
    tick: float | None
    size: int
    packed: bytes | None
    probabilities: bytes | None


_OF_FRAMES = select(*prediction_blocks.c[_Block._fields]).where(
    prediction_blocks.c.frame_id.in_(bindparam("frames", expanding=True))
)
_ONE = (
    prediction_blocks.c.frame_id == bindparam("frame"),
    prediction_blocks.c.row == bindparam("at"),
)
_RELABEL, _DELETE = prediction_blocks.update().where(*_ONE), delete(prediction_blocks).where(*_ONE)


def add(db: Connection, made: PredictionColumns) -> None:
    order, firsts = _into_blocks(made)
    edges = [*firsts.tolist(), len(order)]
    records = np.zeros((len(order), _LONGEST_RECORD + 1), np.uint8)
    records[:, 0] = made.row[order] & 0xFF
    batch = np.full(len(order), np.nan) if made.batch_risk is None else made.batch_risk
    risks = np.array([batch, made.online_risk, made.risk], np.float32).T[order]
    records[:, 1:_TIME_AT].view("<u4")[:] = _as_words(risks)
    nulls, width = [None] * len(firsts), _TIME_AT
    clock: tuple[list[Any], ...] = nulls, nulls
    if made.time is not None:
        start, tick, counts = _as_ticks(made.time[order], firsts)
        records[:, _TIME_AT:].view("<i8")[:, 0] = counts
        clock = start.tolist(), tick.tolist()
        width += (int(counts.max()).bit_length() + 7) // 8
    shared = made.frame_id, made.row, made.subject_id, made.predicted, made.label
    blocks = zip(
        *(column[order[firsts]].tolist() for column in shared),
        *clock,
        [stop - start for start, stop in pairwise(edges)],
        _cut(records[:, :width], edges),
        nulls if made.probabilities is None else _cut(made.probabilities[order], edges),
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
    whole, split, parts = [], [], []
    for some in rows.in_parts({frame for frame, _ in wanted}):
        for block in map(_Block._make, db.execute(_OF_FRAMES, {"frames": some}).all()):
            by_label = defaultdict(list)
            for at, row in enumerate(_rows_of(block)):
                by_label[wanted.get((block.frame_id, row), block.label)].append(at)
            key = {"frame": block.frame_id, "at": block.row}
            if len(by_label) > 1:
                split.append(key)
                parts += [_part(block, places, label) for label, places in by_label.items()]
            elif block.label not in by_label:
                whole.append(key | {"label": next(iter(by_label))})
    for statement, keys in ((_RELABEL, whole), (_DELETE, split)):
        if keys:
            db.execute(statement, keys)
    rows.add(db, prediction_blocks, _Block._fields, parts)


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


def _as_ticks(times: NDArray[Any], firsts: NDArray[np.intp]) -> tuple[NDArray[Any], ...]:
    """Each block's time nearest to 0 and its longest possible tick, and each time's count."""
    bits = times.astype(np.float64).view(np.int64)
    lowest, block = np.minimum.reduceat(bits, firsts), np.zeros(len(bits), np.intp)
    block[firsts[1:]] = 1
    block = block.cumsum()
    steps = bits - lowest[block]
    used = np.bitwise_or.reduceat(steps, firsts)
    unit, start = used & -used, lowest.view(np.float64)
    return start, (lowest + unit).view(np.float64) - start, steps // np.maximum(unit, 1)[block]


def _cut(records: NDArray[Any], edges: list[int]) -> list[bytes]:
    data = records.tobytes()
    width = len(data) // len(records)
    return [data[start * width : stop * width] for start, stop in pairwise(edges)]


def _rows_of(block: _Block) -> list[int]:
    if block.packed is None:
        return [block.row]
    return [block.row & ~0xFF | low for low in block.packed[:: len(block.packed) // block.size]]


def _part(block: _Block, places: list[int], label: str | None) -> _Block:
    def taken(data: bytes | None) -> bytes | None:
        return data and np.frombuffer(data, np.uint8).reshape(block.size, -1)[places].tobytes()

    return block._replace(
        row=_rows_of(block)[places[0]],
        label=label,
        size=len(places),
        packed=taken(block.packed),
        probabilities=taken(block.probabilities),
    )
