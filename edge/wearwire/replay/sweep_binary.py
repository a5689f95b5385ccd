"""Fixed-width samples, as a recorder's own file holds them: the size that a codec has to beat.

A column's samples are counts of its finest step, in the fewest bits that hold its whole range. A
clock or counter that rises evenly costs one sample a batch. What turns counts back into values
would stand once in the file's header, and is not charged.
"""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.batch import Batch
from wearwire.wire.schema import Kind

Counts = NDArray[np.uint64]
# How far from its grid, in steps, a float that was computed or rounded for printing may lie.
OFF_GRID = 0.05


class _Column:
    """A column's distinct cells by their bit patterns, and the count that stands for each."""

    def __init__(self, array: NDArray[Any], missing: NDArray[np.bool_]) -> None:
        self._patterns, first = np.unique(_patterns(array), return_index=True)
        self._values, special = array[first], missing[first]
        if array.dtype.kind == "f":
            special |= np.isinf(self._values) | ((self._values == 0) & np.signbit(self._values))
        steps = _steps(self._values[~special])
        if steps is None:
            with np.errstate(over="ignore", invalid="ignore"):
                single = self._values.astype(np.float32)
                fits = single.astype(np.float64).tobytes() == self._values.tobytes()
            self._counts = (single.view("u4") if fits else self._values.view("u8")).astype("u8")
            self.bits = 32 if fits else 64
        else:
            # Missing cells, infinities and -0.0 get the counts after the range.
            self._counts = np.empty(len(first), np.uint64)
            self._counts[~special] = steps
            self._counts[special] = np.arange(special.sum(), dtype="u8") + steps.max(initial=0) + 1
            self.bits = int(self._counts.max()).bit_length()
        self._by_count = np.argsort(self._counts)
        self.is_clock = bool((np.diff(self.counts(array)) == 1).all())

    def counts(self, array: NDArray[Any]) -> Counts:
        return self._counts[self._patterns.searchsorted(_patterns(array))]

    def values(self, counts: Counts) -> NDArray[Any]:
        found = self._counts.searchsorted(counts, sorter=self._by_count)
        return self._values[self._by_count[found]]


class FixedWidth:
    """Writes and reads runs of the rows that it was made from. Text goes as it is, in JSON."""

    def __init__(self, data: Batch) -> None:
        self._columns = {
            column.name: _Column(data[column.name], data.missing(column.name))
            for column in data.schema.columns
            if column.kind is not Kind.TEXT
        }

    def write(self, batch: Batch, seq: int) -> list[bytes]:
        """The samples, after a 1 bit for each row if nothing else shows how many there are."""
        bits: list[NDArray[Any]] = [np.ones(0 if self._row_bits else len(batch), np.uint8)]
        for name, column in self._columns.items():
            counts = column.counts(batch[name][: 1 if column.is_clock else None])
            bits.append((counts[:, None] >> np.arange(column.bits, dtype="u8") & 1).ravel())
        texts = [batch[name].tolist() for name in batch.schema.names if name not in self._columns]
        # A last 1 bit tells the samples from the padding.
        packed = np.packbits(np.concatenate([*bits, [1]]).astype(np.uint8)).tobytes()
        return [packed, *(json.dumps(t, separators=(",", ":")).encode() for t in texts)]

    def read(self, parts: list[bytes], like: Batch) -> Batch:
        schema, bits = like.schema, np.unpackbits(np.frombuffer(parts[0], np.uint8))
        clocks = sum(column.bits for column in self._columns.values() if column.is_clock)
        rows = (int(np.flatnonzero(bits)[-1]) - clocks) // (self._row_bits or 1)
        at, texts, arrays = 0 if self._row_bits else rows, iter(parts[1:]), []
        for name in schema.names:
            if (column := self._columns.get(name)) is None:
                arrays.append(np.array(json.loads(next(texts)), dtype=object))
                continue
            shape = 1 if column.is_clock else rows, column.bits
            own = bits[at : (at := at + shape[0] * column.bits)].reshape(shape)
            counts = (own << np.arange(column.bits, dtype="u8")).sum(axis=1, dtype="u8")
            arrays.append(column.values(counts + np.arange(rows, dtype="u8") * column.is_clock))
        return Batch(schema, tuple(arrays))

    @property
    def _row_bits(self) -> int:
        return sum(column.bits for column in self._columns.values() if not column.is_clock)


def _patterns(array: NDArray[Any]) -> NDArray[np.int64]:
    return array.view(np.int64) if array.itemsize == 8 else array.astype(np.int64)


def _steps(values: NDArray[Any]) -> Counts | None:
    """Distinct values as steps up from the lowest, or None for floats that lie on no grid."""
    if not len(values):
        return np.empty(0, np.uint64)
    if values.dtype.kind != "f":
        above = (_patterns(values) - _patterns(values).min()).view(np.uint64)
        return np.asarray(above // max(np.gcd.reduce(above), np.uint64(1)))
    with np.errstate(all="ignore"):
        above = values - values.min()
        # The step is the smallest gap, as a converter's is, or else a decimal unit.
        gaps = np.diff(np.sort(values))
        gap = above.max() / np.rint(gaps / gaps.min(initial=np.inf)).sum()
        for step in (gap, *10.0 ** -np.arange(16)):
            whole = np.rint(above / step)
            on_grid = (np.abs(above / step - whole) < OFF_GRID).all() and whole.max() < 2**40
            if on_grid and len(np.unique(whole)) == len(whole):
                return _steps(whole.astype(np.int64))
    return None
