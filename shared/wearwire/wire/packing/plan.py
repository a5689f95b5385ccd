"""What a packed frame says about each column: a few fields, and lists whose lengths they give."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Self

import numpy as np

from wearwire.wire.cursor import Cursor
from wearwire.wire.errors import BadFrame
from wearwire.wire.packing import bits
from wearwire.wire.packing.codes import (
    MAGNITUDES,
    Integers,
    Mask,
    cheapest,
    magnitudes,
    unzigzag,
    zigzag,
)


class ListKind(IntEnum):
    """A column's lists, in the order in which they are sent."""

    HOLE_GAPS = 0
    PATCHES = 1
    CORRECTIONS = 2
    PITCHES = 3
    REMAINDERS = 4
    PALETTE = 5
    ZERO_GAPS = 6
    RESIDUALS = 7


# By predictor: how many differences it takes, whether residuals have a sign, and whether it
# starts from the column before.
ORDER = np.array([0, 0, 1, 1, 2, 0, 1])
SIGNED = np.array([0, 1, 1, 0, 1, 1, 1], bool)
LEANS = np.array([0, 0, 0, 0, 0, 1, 1], bool)

_FIELDS = 11 + len(ListKind)
_SIGNED_FIELDS = slice(0, 3)
_CODE_OF_CODES = 2
# Patches and corrections together are no longer than the column, nor are zero gaps and residuals.
_VALUES_A_CELL = 6


class PackingPlan:
    """The columns of one frame, or of several frames one after another.

    Each field is an array with one integer a column, and zero means that a step is not used.
    """

    def __init__(self, fields: Integers, rows: Integers) -> None:
        self._fields, self.rows = fields, rows
        self.base, self.anchor, self.drift, self.step, self.scale, self.holes = fields[:6]
        self.entries, self.pitch, self.predictor, self.palette, self.zeros = fields[6:11]
        self._codes = fields[11:]
        self.lists: dict[ListKind, Integers] = {}

    @classmethod
    def blank(cls, columns: int, rows: int) -> Self:
        return cls(np.zeros((_FIELDS, columns), np.int64), np.full(columns, rows))

    @property
    def filled(self) -> Integers:
        """The cells of each column that are not holes."""
        filled: Integers = self.rows - self.holes
        return filled

    @property
    def predicted(self) -> Integers:
        """The cells that have a residual. The first of a series of differences has none."""
        predicted: Integers = np.maximum(self.filled - (ORDER[self.predictor] > 0), 0)
        return predicted

    def write(self, columns: int) -> list[bytes]:
        """For each frame: the fields' codes, the fields, and the lists. One left out is zeros."""
        frames, parts = len(self.rows) // columns, sorted(self.lists)
        values = np.concatenate([self.rows[:0], *[self.lists[part] for part in parts]])
        lengths, found = self._lengths()[parts].ravel(), magnitudes(values)
        chosen = cheapest(found, lengths)
        self._codes[parts] = chosen.reshape(-1, len(self.rows))

        fields = self._fields.copy()
        fields[_SIGNED_FIELDS] = zigzag(fields[_SIGNED_FIELDS])
        # A field that is 0 in every column has code 0, which takes no bits.
        fields = fields[used := fields.any(axis=1)].ravel()
        field_lengths, field_found = np.full(len(fields) // columns, columns), magnitudes(fields)
        used_codes = cheapest(field_found, field_lengths)
        field_codes = np.zeros(_FIELDS * frames, np.int64)
        field_codes[used.repeat(frames)] = used_codes

        values = np.concatenate([field_codes, fields, values])
        # Each code of a field is a list of one, so that all lists lie kind by kind, then by frame.
        lengths = np.concatenate([np.ones(len(field_codes), np.int64), field_lengths, lengths])
        chosen = np.concatenate([np.full(len(field_codes), _CODE_OF_CODES), used_codes, chosen])
        keys = (chosen * MAGNITUDES).repeat(lengths)
        keys += np.concatenate([magnitudes(field_codes), field_found, found])
        if frames == 1:
            return bits.write(values, keys, np.array([len(values)]))
        heads = len(field_codes) + len(used_codes)
        spans = np.concatenate([lengths[:heads], lengths[heads:].reshape(-1, columns).sum(axis=1)])
        starts = (spans.cumsum() - spans).reshape(-1, frames).T.ravel()
        spans = spans.reshape(-1, frames).T
        order = bits.positions(starts, spans.ravel())
        return bits.write(values[order], keys[order], spans.sum(axis=1))

    @classmethod
    def read(cls, bodies: Sequence[Cursor], rows: Integers, columns: int) -> Self:
        frames = len(bodies)
        most = _FIELDS * (columns + 1) * frames + _VALUES_A_CELL * columns * int(rows.sum())
        reader = bits.BitReader(bodies, most)
        field_codes = reader.read(np.full(frames, _CODE_OF_CODES), np.full(frames, _FIELDS))
        fields = reader.read(field_codes, np.full(frames * _FIELDS, columns))
        fields = fields.reshape(frames, _FIELDS, columns).swapaxes(0, 1).reshape(_FIELDS, -1)
        fields[_SIGNED_FIELDS] = unzigzag(fields[_SIGNED_FIELDS])
        plan = cls(fields, rows.repeat(columns))
        if plan.predictor.view(np.uint64).max() >= len(ORDER):
            raise BadFrame("a column has an unknown predictor")
        lengths = plan._lengths()
        # Seen as unsigned, a negative length is too long as well.
        if (lengths.view(np.uint64) > plan.rows.view(np.uint64)).any():
            raise BadFrame("a list is longer than its column")
        for part in ListKind:
            plan.lists[part] = reader.read(plan._codes[part], lengths[part])
        reader.finish()
        return plan

    def _lengths(self) -> Integers:
        filled, residuals = self.filled, self.predicted - self.zeros
        return np.array(
            [
                np.minimum(self.holes, filled),
                self.holes,
                filled,
                self.entries,
                self.entries,
                self.palette,
                np.minimum(self.zeros, residuals),
                residuals,
            ]
        )


def leading(counts: Integers, width: int) -> Mask:
    """Marks the first `counts[i]` cells of row i."""
    return np.arange(width) < counts[:, None]


def spread(values: Integers, where: Mask) -> Integers:
    """Values put into the marked cells in order, with zeros elsewhere."""
    if len(values) == where.size:
        return values.reshape(where.shape)
    cells = np.zeros(where.shape, np.int64)
    cells[where] = values
    return cells
