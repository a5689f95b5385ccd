"""A frame's cells in the signal layout."""

import numpy as np

from wearwire.wire.cursor import varint
from wearwire.wire.packing.codes import Integers
from wearwire.wire.packing.columns import pack
from wearwire.wire.schema import Kind, Role, Schema
from wearwire.wire.signals import codebook, golomb, rans
from wearwire.wire.signals.codebook import FEW_RUNS, MISSING_CELL, Entry
from wearwire.wire.signals.golomb import count_runs
from wearwire.wire.signals.layout import FIRST_TICK_BITS, NEGATIVE_ZERO, How, Where
from wearwire.wire.signals.predictor import MAX_STEP, Regressors

# A longer list is read more quickly, and is usually smaller, in the packed layout.
_MOST_RUNS = 1024


def write(cells: Integers, schema: Schema) -> bytes | None:
    """From 64-bit patterns by column and row. None if the description would be too long."""
    writer = _Writer(cells, schema)
    packed = [position for position in range(len(cells)) if not writer.column(position)]
    writer.finish(packed)
    if writer.out.too_long:
        return None
    description, rest = writer.out.to_bytes(), b""
    if packed:
        floats = np.array([schema.columns[position].kind is Kind.NUMBER for position in packed])
        [rest] = pack(cells[None, packed], floats)
        rest = varint(len(rest)) + rest
    head = varint(2 * len(description) + bool(packed))
    return b"".join([head, description, rest, rans.encode(writer.symbols)])


class _Writer:
    def __init__(self, cells: Integers, schema: Schema) -> None:
        self.out, self.symbols = golomb.Writer(), list[rans.Symbols]()
        self._cells, self._schema, self._entries = cells, schema, codebook.of(schema)
        self._neighbours, self._listed = codebook.Neighbours(), b""
        missing = np.array([MISSING_CELL[column.kind] for column in schema.columns])
        self._present = cells != missing[:, None]
        self._samples: list[int] = self._present.sum(axis=1).tolist()
        self._rows = cells.shape[1]
        self._partial = [at for at, count in enumerate(self._samples) if 0 < count < self._rows]
        self._ticks, self._clock = np.arange(self._rows), -1
        self._write_clock()

    def column(self, position: int) -> bool:
        """Describe a column. False if it is left to the packed layout."""
        if position == self._clock:
            return True
        if not self._samples[position]:
            self.out.unsigned(Where.NOWHERE)
            return True
        cells, ticks = self._cells[position], None
        if self._samples[position] < self._rows:
            cells, ticks = cells[self._present[position]], self._ticks[self._present[position]]
        floats = self._schema.columns[position].kind is Kind.NUMBER
        zeros = (cells == NEGATIVE_ZERO).nonzero()[0] if floats else None
        scattered = any(_too_many_runs(listed) for listed in (ticks, zeros) if listed is not None)
        found = None if scattered else self._counts(position, cells)
        symbols = found and self._predict(*found)
        if found is None or (symbols is None and _too_many_runs(found[2])):
            self.out.unsigned(Where.PACKED)
            return False

        how, entry, counts = found
        if symbols is None and entry.predictor and len(counts) > 1:
            how = How.RUNS
        self._write_where(ticks)
        self._write_first(position, how, entry, int(counts[0]))
        if symbols is None:
            self.out.runs(counts)
        else:
            self.symbols.append(symbols)
            self.out.unsigned(len(symbols.escaped))
            if len(symbols.escaped):
                self.out.many(symbols.escaped.tolist())
        if zeros is not None:
            self._write_ticks(zeros)
        return True

    def _predict(self, how: How, entry: Entry, counts: Integers) -> rans.Symbols | None:
        """None where runs serve better. An entry made for this frame has settled that already."""
        if entry.predictor is None:
            return None
        steps, runs = counts[1:] - counts[:-1], count_runs(counts)
        from_codebook = how is How.CODEBOOK
        if not len(steps) or (from_codebook and (runs == 1 or np.abs(steps).max() > MAX_STEP)):
            return None
        inputs = Regressors(steps, [len(steps)], self._neighbours.get((len(counts),)))
        symbols, trace = entry.predictor.symbols(inputs)
        few = from_codebook and runs < min(len(steps) / 2, _MOST_RUNS)
        if few and symbols.bits() > runs * codebook.run_bits(steps):
            return None
        self._neighbours[len(counts),] = trace
        return symbols

    def finish(self, packed: list[int]) -> None:
        """On the time column's grid, a row exists only if its tick is listed: list the others."""
        if self._clock >= 0:
            listed = self._present[sorted(set(self._partial) - set(packed))].any(axis=0)
            self._write_ticks(self._ticks[~listed])

    def _counts(self, position: int, cells: Integers) -> tuple[How, Entry, Integers] | None:
        column, entry = self._schema.columns[position], self._entries[position]
        floats = column.kind is Kind.NUMBER
        if entry and (counts := entry.grid.counts(cells, floats)) is not None:
            # A channel that was flat while its entry was learned has no predictor there.
            woken = (
                not entry.predictor and len(counts) >= 32 and count_runs(counts) > len(counts) / 4
            )
            if not woken:
                return How.CODEBOOK, entry, counts
        entry = codebook.learn_entry(self._schema, column, [cells], dict(self._neighbours))
        if entry and (counts := entry.grid.counts(cells, floats)) is not None:
            return How.OWN_ENTRY, entry, counts
        return None

    def _write_clock(self) -> None:
        """Count ticks on the time column's grid, if that takes fewer runs than the rows do."""
        time = self._schema.named(Role.TIME)
        position = self._schema.positions[time] if time and len(self._partial) > 1 else -1
        whole = position >= 0 and self._samples[position] == self._rows
        whole = whole and NEGATIVE_ZERO not in self._cells[position]
        if whole and (found := self._counts(position, self._cells[position])):
            how, entry, counts = found
            ticks, masks = counts - counts[0], self._present[self._partial]
            if (runs := count_runs(ticks)) > FEW_RUNS and (ticks[1:] > ticks[:-1]).all():
                by_clock = sum(count_runs(ticks[mask]) for mask in (*masks, ~masks.any(axis=0)))
                if by_clock < runs + sum(count_runs(mask.nonzero()[0]) for mask in masks):
                    self._ticks, self._clock = ticks, position
        self.out.unsigned(self._clock >= 0)
        if self._clock >= 0:
            self._write_first(position, how, entry, int(counts[0]))

    def _write_where(self, ticks: Integers | None) -> None:
        if ticks is None:
            self.out.unsigned(Where.EVERY_ROW)
        elif ticks.tobytes() == self._listed:
            self.out.unsigned(Where.AS_BEFORE)
        else:
            self.out.unsigned(Where.LISTED)
            self._write_ticks(ticks)
            self._listed = ticks.tobytes()

    def _write_ticks(self, ticks: Integers) -> None:
        self.out.unsigned(len(ticks))
        if len(ticks):
            self.out.unsigned(int(ticks[0]), FIRST_TICK_BITS)
            self.out.runs(ticks)

    def _write_first(self, position: int, how: How, entry: Entry, first: int) -> None:
        self.out.unsigned(how)
        if how is How.OWN_ENTRY:
            entry.write(self.out, self._schema.columns[position].kind is Kind.NUMBER)
        self.out.signed(first, entry.first_bits)


def _too_many_runs(values: Integers) -> bool:
    return len(values) > _MOST_RUNS and count_runs(values) > _MOST_RUNS
