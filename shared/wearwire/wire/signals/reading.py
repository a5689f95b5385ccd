"""A frame's cells from the signal layout. Any fault in the bytes raises BadFrame."""

import numpy as np

from wearwire.wire.cursor import Cursor
from wearwire.wire.errors import BadFrame
from wearwire.wire.packing.codes import Integers
from wearwire.wire.packing.columns import unpack
from wearwire.wire.schema import Kind, Role, Schema
from wearwire.wire.signals import codebook, golomb
from wearwire.wire.signals.codebook import MISSING_CELL, Entry
from wearwire.wire.signals.grid import MAX_COUNT
from wearwire.wire.signals.layout import FIRST_TICK_BITS, NEGATIVE_ZERO, How, Where
from wearwire.wire.signals.recursion import Decoder

_MAX_STEP = 2 * MAX_COUNT


def read(body: Cursor, rows: int, schema: Schema) -> Integers:
    """By column and row. There is at least one row."""
    length, has_packed = divmod(body.varint(), 2)
    description = body.take(length)
    packed = body.take(body.varint()) if has_packed else b""
    return _Reader(description, body.take(body.left), rows, schema).cells(packed)


class _Reader:
    def __init__(self, description: bytes, coded: bytes, rows: int, schema: Schema) -> None:
        self._source, self._decoder = golomb.Reader(description), Decoder(coded)
        self._rows, self._schema, self._entries = rows, schema, codebook.of(schema)
        self._floats = [column.kind is Kind.NUMBER for column in schema.columns]
        self._cells = np.empty((len(schema.columns), rows), np.int64)
        self._lists: list[Integers] = []
        # The columns that have gaps: each one's position, its list of ticks, and its cells.
        self._listed: list[tuple[int, int, Integers]] = []
        self._packed: list[int] = []

    def cells(self, packed: bytes) -> Integers:
        clock = -1
        if self._source.unsigned(1):
            if (time := self._schema.named(Role.TIME)) is None:
                raise BadFrame("the frame counts the ticks of a time column, and has none")
            clock = self._schema.positions[time]
            _, entry, origin = self._first(clock)
        for position in range(len(self._cells)):
            if position != clock:
                self._column(position)
        places = self._lists
        if clock >= 0:
            ticks = _union([*self._lists, self._ticks()])
            if len(ticks) != self._rows:
                raise BadFrame(f"{len(ticks):,} ticks do not make {self._rows:,} rows")
            self._cells[clock] = entry.grid.cells(ticks + origin, self._floats[clock])
            places = [ticks.searchsorted(listed) for listed in self._lists]
        self._source.finish()
        self._decoder.finish()
        if any(rows[-1] >= self._rows for rows in places):
            raise BadFrame("a sample lies past the end of its column")
        for position, index, cells in self._listed:
            self._cells[position, places[index]] = cells
        if bool(packed) != bool(self._packed):
            raise BadFrame("the packed columns are not those described")
        if packed:
            floats = np.array(self._floats)[self._packed]
            self._cells[self._packed] = unpack([Cursor(packed)], np.array([self._rows]), floats)[0]
        return self._cells

    def _column(self, position: int) -> None:
        where = self._source.unsigned(Where.PACKED)
        if where == Where.EVERY_ROW:
            self._cells[position] = self._samples(position, self._rows)
        elif where == Where.PACKED:
            self._packed.append(position)
        else:
            self._cells[position] = MISSING_CELL[self._schema.columns[position].kind]
            if where == Where.LISTED:
                self._lists.append(self._ticks())
            if where != Where.NOWHERE:
                if not self._lists or not len(self._lists[-1]):
                    raise BadFrame("a column's list of ticks is missing or empty")
                cells = self._samples(position, len(self._lists[-1]))
                self._listed.append((position, len(self._lists) - 1, cells))

    def _samples(self, position: int, count: int) -> Integers:
        how, entry, first = self._first(position)
        if entry.predictor and how != How.RUNS and count > 1:
            escapes = self._source.unsigned(count - 1)
            escaped = self._source.many(escapes, MAX_COUNT) if escapes else []
            counts = self._decoder.counts(first, count, entry.predictor, escaped)
        else:
            counts = self._source.runs(first, count, _MAX_STEP)
        cells = entry.grid.cells(counts, self._floats[position])
        if self._floats[position] and len(zeros := self._ticks()):
            if zeros[-1] >= count:
                raise BadFrame("a negative zero lies past the end of its column")
            cells[zeros] = NEGATIVE_ZERO
        return cells

    def _first(self, position: int) -> tuple[int, Entry, int]:
        how, entry = self._source.unsigned(How.OWN_ENTRY), self._entries[position]
        if how == How.OWN_ENTRY:
            entry = Entry.read(self._source, self._floats[position])
        if entry is None:
            raise BadFrame("a column refers to an entry that the schema's codebook lacks")
        return how, entry, self._source.signed(MAX_COUNT, entry.first_bits)

    def _ticks(self) -> Integers:
        if not (count := self._source.unsigned(self._rows)):
            return np.empty(0, np.int64)
        first = self._source.unsigned(_MAX_STEP, FIRST_TICK_BITS)
        ticks = self._source.runs(first, count, _MAX_STEP)
        if (ticks[1:] <= ticks[:-1]).any():
            raise BadFrame("a list of ticks does not rise")
        return ticks


def _union(lists: list[Integers]) -> Integers:
    """A stable sort merges lists that each rise, several times quicker than `np.unique`."""
    ticks = np.sort(np.concatenate(lists), kind="stable")
    return np.delete(ticks, (ticks[1:] == ticks[:-1]).nonzero()[0])
