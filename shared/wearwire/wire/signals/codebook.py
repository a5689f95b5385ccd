"""How each column is coded: its grid and, if it is a signal, its predictor."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np

from wearwire.wire.batch import MISSING_INTEGER
from wearwire.wire.errors import BadFrame
from wearwire.wire.packing.codes import Integers
from wearwire.wire.schema import Column, Kind, Role, Schema
from wearwire.wire.signals import fitting, golomb, grid
from wearwire.wire.signals.grid import Grid
from wearwire.wire.signals.predictor import MAX_STEP, Predictor, Regressors, Trace

MISSING_CELL = {
    Kind.NUMBER: 0x7FF8 << 48,
    Kind.INTEGER: MISSING_INTEGER,
    Kind.TIMESTAMP: MISSING_INTEGER,
    Kind.CATEGORY: -1,
    Kind.TEXT: -1,
}
# About what a run costs. A column with few runs is not worth predicting.
RUN_BITS, FEW_RUNS = 8, 3
# A codebook serves about three times the frames that it was learned from.
_SHARE = 1 / 3
# The last predicted channel of each number of samples, in each frame.
Neighbours = dict[tuple[int, ...], Trace]


@dataclass(frozen=True)
class Entry:
    """A frame's first count is sent with `first_bits` low bits."""

    grid: Grid
    first_bits: int = 0
    predictor: Predictor | None = None

    def write(self, out: golomb.Writer, floats: bool) -> None:
        self.grid.write(out, floats)
        out.unsigned(self.first_bits)
        out.unsigned(self.predictor is not None)
        if self.predictor:
            self.predictor.write(out)

    @classmethod
    def read(cls, source: golomb.Reader, floats: bool) -> Self:
        found, first_bits = Grid.read(source, floats), source.unsigned(63)
        return cls(found, first_bits, Predictor.read(source) if source.unsigned(1) else None)


Codebook = Sequence[Entry | None]
_parsed: WeakKeyDictionary[Schema, Codebook] = WeakKeyDictionary()


def of(schema: Schema) -> Codebook:
    """An entry or None for each column. Raises BadFrame."""
    if not schema.codebook:
        return [None] * len(schema.columns)
    if (known := _parsed.get(schema)) is None:
        try:
            source = golomb.Reader(base64.b64decode(schema.codebook, validate=True))
        except ValueError as error:
            raise BadFrame("the schema's codebook is not base64") from error
        known = [
            Entry.read(source, column.kind is Kind.NUMBER) if source.unsigned(1) else None
            for column in schema.columns
        ]
        source.finish()
        _parsed[schema] = known
    return known


def learn(schema: Schema, frames: Sequence[Integers]) -> Schema | None:
    """The schema with a codebook for frames like these cells, unless that would be too long."""
    out, neighbours = golomb.Writer(), Neighbours()
    for position, column in enumerate(schema.columns):
        parts = [cells[position][cells[position] != MISSING_CELL[column.kind]] for cells in frames]
        entry = learn_entry(
            schema, column, [part for part in parts if len(part)], neighbours, _SHARE
        )
        out.unsigned(entry is not None)
        if entry:
            entry.write(out, column.kind is Kind.NUMBER)
    if out.too_long:
        return None
    return replace(schema, codebook=base64.b64encode(out.to_bytes()).decode())


def learn_entry(
    schema: Schema,
    column: Column,
    parts: Sequence[Integers],
    neighbours: Neighbours,
    share: float = 1,
) -> Entry | None:
    """From a column's cells in each frame, less the missing ones. None if they lie on no grid.

    `share` is how much of the entry's own size these frames have to repay.
    """
    if not parts:
        return None
    cells, lengths = np.concatenate(parts), tuple(map(len, parts))
    floats = column.kind is Kind.NUMBER
    periods = _periods(schema, column, cells) if column.role is Role.TIME and not floats else ()
    if (found := grid.find(cells, floats, periods)) is None:
        return None
    fitted, counts = found
    starts = np.cumsum([0, *lengths[:-1]])
    firsts = np.sort(counts[starts])
    middle = int(firsts[len(firsts) // 2])
    entry = Entry(fitted.from_count(middle), int(np.abs(firsts - middle).mean()).bit_length())
    if column.role is Role.TIME and len(parts) > 1:
        # The frames to come lie further on than any so far.
        entry = replace(entry, first_bits=entry.first_bits + 3)

    steps = np.delete(np.diff(counts), starts[1:] - 1)
    runs = int(np.count_nonzero(np.diff(steps)))
    if runs <= FEW_RUNS or column.kind is Kind.TEXT or np.abs(steps).max() > MAX_STEP:
        return entry
    inputs = Regressors(steps, [length - 1 for length in lengths], neighbours.get(lengths))
    bits, predictor, trace = fitting.fit(inputs, share)
    if bits > runs * run_bits(steps):
        return entry
    neighbours[lengths] = trace
    return replace(entry, predictor=predictor)


def run_bits(steps: Integers) -> float:
    return RUN_BITS + math.log2(1 + np.abs(steps).mean())


def _periods(schema: Schema, column: Column, times: Integers) -> list[Fraction]:
    """In the column's units: a tick of the clock that all the rates share, and the mean step."""
    second = 10**6 if column.kind is Kind.TIMESTAMP else _fraction(1 / schema.time_unit)
    rates = {_fraction(other.rate) for other in schema.columns if other.rate}
    numerators, denominators = [r.numerator for r in rates], [r.denominator for r in rates]
    found = [Fraction(math.lcm(*numerators), math.gcd(*denominators))] if rates else []
    if (span := int(times[-1]) - int(times[0])) > 0:
        mean = Fraction(second * (len(times) - 1), span)
        found += [mean.limit_denominator(1), mean.limit_denominator(100)]
    return [second / rate for rate in found if rate]


def _fraction(number: float) -> Fraction:
    return Fraction(min(number, 1e12)).limit_denominator(10**6)
