"""The prefix codes for unsigned integers, and the choice of the cheapest for a list.

Code `4 * k + shape` cuts the integers into buckets. A value is sent as its bucket's number in
unary, and its low bits. Shape 0 has one bucket of `k` bits and needs no unary part; shape 1 is
Rice's code with buckets that widen, so that an outlier stays cheap; shapes 2 and 3 widen faster.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

CODES = 4 * 65
# Every bucket starts on a power of two or halfway between two, so a value's top two bits settle
# its bucket in every code. They are its magnitude: 0, 2, 4, 5, 6, 7... for 0, 1, 2, 3, 4, 6...
MAGNITUDES = 130
NO_BUCKET = 255


def zigzag(values: Integers) -> Integers:
    """0, -1, 1, -2... as 0, 1, 2, 3..."""
    return (values << 1) ^ (values >> 63)


def unzigzag(values: Integers) -> Integers:
    return (values.view(np.uint64) >> 1).view(np.int64) ^ -(values & 1)


def magnitudes(values: Integers) -> NDArray[np.int32]:
    """Read off a float's exponent and first mantissa bit, which is the quickest way in numpy."""
    unsigned = values.view(f"u{values.itemsize}")
    if unsigned.max(initial=0) < 1 << 24:
        floats = values.astype(np.float32)
    else:
        # Clearing the fourth bit from the top keeps the float from rounding up a magnitude.
        floats = (unsigned & ~(unsigned >> 3)).astype(np.float32)
    floats *= 2.0**-126
    found: NDArray[np.int32] = floats.view(np.int32)
    found >>= 22
    return found


def histograms(keys: NDArray[np.integer[Any]], lists: int, size: int) -> NDArray[np.float32]:
    """Count magnitudes by list, from `list * size + magnitude`."""
    return np.bincount(keys.ravel(), minlength=lists * size).reshape(lists, size).astype(np.float32)


def cheapest(found: NDArray[np.int32], lengths: Integers) -> Integers:
    """The best code for each of the lists whose magnitudes lie end to end."""
    size = int(found.max(initial=0)) + 1
    keys = np.arange(0, len(lengths) * size, size).repeat(lengths) + found
    best: Integers = (histograms(keys, len(lengths), size) @ bit_costs(size).T).argmin(axis=1)
    return best


def bit_costs(size: int) -> NDArray[np.float32]:
    """Bits by code and magnitude, for the codes that can be best for magnitudes below `size`."""
    return _COSTS[: 2 * size + 1, :size]


def _buckets(code: int) -> Iterator[tuple[int, int, int]]:
    """Each bucket's lowest value, the bits above its low bits, and the number of low bits."""
    k, shape = divmod(code, 4)
    yield 0, 0, k
    q, lowest = 0, 1 << k
    while shape and lowest < 1 << 64:
        q += 1
        if shape == 3:
            yield lowest, 0, min(k + 3 * q, 64)
            lowest <<= 3
        else:
            width = k + (max(q // 2 - 1, 0) if shape == 1 else q - 1)
            yield lowest, lowest, width
            lowest += 1 << width


def _tables() -> tuple[Integers, Integers, Integers, Integers]:
    high = np.zeros((CODES, MAGNITUDES), np.uint64)
    width = np.full((CODES, MAGNITUDES), NO_BUCKET, np.int64)
    unary, low = np.zeros((2, CODES, MAGNITUDES), np.int64)
    smallest = np.array([(2 + m % 2) << m // 2 >> 2 for m in range(MAGNITUDES)], np.uint64)
    for code in range(CODES):
        lowest, highs, widths = np.array(list(_buckets(code)), np.uint64).T
        high[code, : len(highs)], width[code, : len(widths)] = highs, widths
        bucket = lowest.searchsorted(smallest, side="right")
        unary[code], low[code] = bucket * (code % 4 > 0), widths[bucket - 1]
    # A code with no unary part has one bucket, whichever number the reader happens to look up.
    width[::4] = width[::4, :1]
    return high.view(np.int64), width, unary, low


# For the reader, by code and bucket; for the writer, by code and magnitude.
HIGH_BITS, WIDTH, UNARY_LENGTH, LOW_LENGTH = _tables()
_COSTS = (UNARY_LENGTH + LOW_LENGTH).astype(np.float32)
_COSTS[::4][np.arange(MAGNITUDES) // 2 > np.arange(65)[:, None]] = 1e12
