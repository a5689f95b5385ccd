"""Steps as symbols, and symbols as bytes, by range asymmetric numeral systems (Duda, 2013).

A symbol's probability comes from a table of Student's t distribution, chosen by the predicted
spread and by where the predicted step lies between two whole numbers.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.packing.codes import Integers

# Frequencies sum to 2**PRECISION, and the coder's state stays below 2**(STATE_BITS + 8).
PRECISION, STATE_BITS = 15, 23
# A predicted step is in sixteenths of a count, and its table is chosen by the nearest eighth.
FRACTION_BITS, PHASES = 4, 8
# Symbols stand for 0, -1, 1, -2... from the predicted step. The last says that it lies further.
ESCAPE = 63
# A spread is in 128ths of a count. From 2**SPREAD_BITS on, a step's low bits are sent as they are.
SPREAD_BITS = 9
LEAST_SPREAD, MOST_SPREAD = 8, (1 << SPREAD_BITS + PRECISION) - 1
# The degrees of freedom of each shape, from heavy tails to nearly normal.
SHAPES = (2, 4, 8, 16)
_LEVELS = 24


class Symbols(NamedTuple):
    """What the coder needs of each symbol, and the steps that were too far off to have one."""

    starts: Integers
    frequencies: Integers
    escaped: Integers

    def bits(self) -> float:
        sent = PRECISION * len(self.frequencies) - np.log2(self.frequencies).sum()
        return float(sent + (2 * np.log2(np.abs(self.escaped) + 1) + 3).sum())


@cache
def levels() -> Integers:
    """For each spread below 2**SPREAD_BITS, its level: four to an octave, from LEAST_SPREAD."""
    fractions, exponents = np.frexp(np.arange(1 << SPREAD_BITS).clip(LEAST_SPREAD))
    found: Integers = 4 * (exponents - 5) + (8 * fractions).astype(np.int64)
    return found


@cache
def table(shape: int) -> NDArray[np.int32]:
    """Cumulative frequencies by level and phase, then symbol.

    Only + - * / and square roots are used, which IEEE 754 makes the same on every machine.
    """
    level, symbol = np.arange(_LEVELS)[:, None, None], np.arange(ESCAPE)
    spread = ((9 + 2 * (level % 4)) << level // 4) / 128
    offset = (symbol >> 1 ^ -(symbol & 1)) - (np.arange(PHASES)[:, None] - 4) / PHASES
    above, below = (student((offset + half) / spread, SHAPES[shape]) for half in (0.5, -0.5))
    total = 1 << PRECISION
    found = np.zeros((_LEVELS * PHASES, ESCAPE + 2), np.int32)
    frequencies = ((above - below) * (total - 128)).astype(np.int32) + 1
    found[:, 1:-1], found[:, -1] = frequencies.reshape(-1, ESCAPE).cumsum(axis=1), total
    return found


def to_symbols(steps: Integers, means: Integers, spreads: Integers, shape: int) -> Symbols:
    """One symbol a step, and after it one for its low bits where the spread is wide."""
    high, wide = steps, spreads.max(initial=0) >> SPREAD_BITS
    if wide:
        shifts = np.maximum(np.frexp(spreads)[1] - SPREAD_BITS, 0).astype(np.int64)
        high, spreads, means = steps >> shifts, spreads >> shifts, (means + 8 >> shifts) - 8
    eighths = means + 9 >> 1
    offsets = high - (eighths >> 3)
    symbols = np.minimum(offsets << 1 ^ offsets >> 63, ESCAPE)
    index = (levels().take(spreads) * PHASES + (eighths & 7)) * (ESCAPE + 2) + symbols
    cumulative = table(shape).ravel()
    starts = cumulative.take(index).astype(np.int64)
    frequencies = cumulative[1:].take(index) - starts
    if wide:
        at, spare = shifts.nonzero()[0], PRECISION - shifts
        low = (steps - (high << shifts)) << spare
        starts = np.insert(starts, at + 1, low[at])
        frequencies = np.insert(frequencies, at + 1, 1 << spare[at])
    return Symbols(starts, frequencies, offsets[symbols == ESCAPE])


def encode(parts: list[Symbols]) -> bytes:
    """The coder is a stack, so the last symbol goes in first."""
    state, reverse = 0, bytearray()
    for part in reversed(parts):
        pairs = zip(part.starts[::-1].tolist(), part.frequencies[::-1].tolist(), strict=True)
        for start, frequency in pairs:
            while state >> STATE_BITS + 8 - PRECISION >= frequency:
                reverse.append(state & 255)
                state >>= 8
            state = (state // frequency << PRECISION) + state % frequency + start
    return state.to_bytes((state.bit_length() + 7) // 8) + reverse[::-1]


def student(x: NDArray[np.float64], degrees: int) -> NDArray[np.float64]:
    """The distribution function less a half, which is a short sum for even degrees."""
    rest = degrees / (degrees + x * x)
    total = np.zeros_like(x)
    for term in reversed(range(degrees // 2)):
        total = total * rest + math.comb(2 * term, term) / 4**term
    return x / np.sqrt(degrees + x * x) * total / 2
