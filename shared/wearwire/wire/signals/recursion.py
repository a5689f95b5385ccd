"""Decode a channel's steps, each from those before it. The mirror of `predictor` and `rans`.

Numba compiles the loop on first use and keeps the result on disk. Without Numba, as in the base
install, the same loop runs in Python, a few hundred times slower.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.errors import BadFrame
from wearwire.wire.packing.codes import Integers
from wearwire.wire.signals import rans
from wearwire.wire.signals.predictor import (
    ACTIVITY_AHEAD,
    ACTIVITY_BEHIND,
    AGES,
    MARGIN,
    MAX_ERROR,
    MAX_STEP,
    SIZES,
    SPREAD_PRECISION,
    Predictor,
)
from wearwire.wire.signals.rans import (
    ESCAPE,
    FRACTION_BITS,
    LEAST_SPREAD,
    MOST_SPREAD,
    PHASES,
    PRECISION,
    SPREAD_BITS,
    STATE_BITS,
)

Narrow = NDArray[np.int32]
_FLOOR, _SLOT = 1 << STATE_BITS, (1 << PRECISION) - 1


class Decoder:
    """Reads a frame's predicted channels in order, from its one stream of coded bytes."""

    def __init__(self, data: bytes) -> None:
        self._data = np.frombuffer(data, np.uint8)
        self._state = self._at = 0
        # By number of steps: the last such channel's steps, and the running total of its errors.
        self._neighbours: dict[int, tuple[Narrow, Integers]] = {}

    def counts(self, first: int, count: int, predictor: Predictor, escaped: list[int]) -> Integers:
        size = count - 1 + 2 * MARGIN
        own = np.zeros(size, np.int32), np.zeros(size, np.int64)
        neighbour = self._neighbours.get(count) or (own[0].copy(), own[1].copy())
        counts = np.empty(count, np.int64)
        counts[0] = first
        self._state, self._at = compiled()(
            self._data,
            self._state,
            self._at,
            rans.table(predictor.shape),
            rans.levels(),
            *predictor.taps,
            predictor.precision,
            predictor.usual_error,
            predictor.thresholds,
            predictor.mean_weights,
            predictor.spread_weights,
            np.array(escaped, np.int64),
            *neighbour,
            *own,
            counts,
        )
        if self._at < 0:
            raise BadFrame("a step is too large, or the escapes are not those listed")
        self._neighbours[count] = own
        return counts

    def finish(self) -> None:
        """The encoder began from a state of 0, so any other means that the bytes are not its."""
        if self._state or self._at != len(self._data):
            raise BadFrame("the coded steps do not end with the frame")


@cache
def compiled() -> Callable[..., tuple[int, int]]:
    try:
        from numba import njit
    except ImportError:
        return decode_steps
    try:
        return njit(cache=True, nogil=True)(decode_steps)
    except RuntimeError:
        # No folder can be written to, so each process compiles for itself.
        return njit(nogil=True)(decode_steps)


def decode_steps(
    data: NDArray[np.uint8],
    state: Any,
    at: int,
    table: Narrow,
    levels: Integers,
    order: int,
    reach: int,
    span: int,
    limit: int,
    precision: int,
    usual_error: int,
    thresholds: Integers,
    mean_weights: Narrow,
    spread_weights: Integers,
    escaped: Integers,
    other: Narrow,
    other_totals: Integers,
    steps: Narrow,
    totals: Integers,
    counts: Integers,
) -> tuple[int, int]:
    """Fills the last three arrays. Returns the coder's state and place, which is -1 on a fault.

    Compiled code checks no index, so each is bounded here or by `Predictor.read`.
    """
    for t in range(MARGIN):
        totals[t] = t * usual_error
    activity, escapes, held = np.int64(0), 0, np.zeros(len(steps), np.int32)
    first_held = order + max(2 * reach - 1, 0)
    for t in range(MARGIN, MARGIN + ACTIVITY_AHEAD):
        activity += abs(other[t])
    while state < _FLOOR and at < len(data):
        state, at = state << 8 | np.int64(data[at]), at + 1

    for t in range(MARGIN, MARGIN + len(counts) - 1):
        regime = 0
        for j in range(len(thresholds)):
            regime += activity >= thresholds[j]
        mean: Any = np.int64(0)
        for j in range(order):
            mean += np.int64(mean_weights[regime, j]) * steps[np.uint64(t - order + j)]
        for j in range(2 * reach - 1):
            weight = mean_weights[regime, np.uint64(order + j)]
            mean += np.int64(weight) * other[np.uint64(t - reach + 1 + j)]
        if span:
            for j in range(span):
                weight = mean_weights[regime, np.uint64(first_held + j)]
                mean += np.int64(weight) * held[np.uint64(t - span + j)]
            for j in range(SIZES):
                weight = mean_weights[regime, np.uint64(first_held + span + j)]
                mean += np.int64(weight) * abs(steps[np.uint64(t - SIZES + j)])
            mean += mean_weights[regime, first_held + span + SIZES]
        mean >>= precision

        spread: Any = np.int64(0)
        newer = totals[t - 1]
        for j in range(len(AGES)):
            older = totals[t - 1 - AGES[j]]
            spread += spread_weights[regime, j] * (newer - older)
            newer = older
        spread += spread_weights[regime, len(AGES)] << FRACTION_BITS
        spread += spread_weights[regime, len(AGES) + 1] * min(activity, MAX_ERROR)
        spread += spread_weights[regime, len(AGES) + 2] * (other_totals[t] - other_totals[t - 1])
        spread, shift = min(max(spread >> SPREAD_PRECISION, LEAST_SPREAD), MOST_SPREAD), 0
        while spread >> SPREAD_BITS:
            spread, shift = spread >> 1, shift + 1
        eighths = (mean + 8 >> shift) + 1 >> 1
        row = levels[spread] * PHASES + (eighths & 7)

        slot, symbol = state & _SLOT, 0
        while table[row, symbol + 1] <= slot:
            symbol += 1
        start = table[row, symbol]
        state = np.int64(table[row, symbol + 1] - start) * (state >> PRECISION) + slot - start
        while state < _FLOOR and at < len(data):
            state, at = state << 8 | np.int64(data[at]), at + 1
        offset = symbol >> 1 ^ -(symbol & 1)
        if symbol == ESCAPE:
            if escapes == len(escaped):
                return state, -1
            offset, escapes = escaped[escapes], escapes + 1
        step = (eighths >> 3) + offset
        if shift:
            spare, slot = PRECISION - shift, state & _SLOT
            step = (step << shift) + (slot >> spare)
            state = (state >> PRECISION << spare) + (slot & (1 << spare) - 1)
            while state < _FLOOR and at < len(data):
                state, at = state << 8 | np.int64(data[at]), at + 1
        if abs(step) > MAX_STEP:
            return state, -1

        steps[t], counts[t - MARGIN + 1] = step, counts[t - MARGIN] + step
        held[t] = min(max(step, -limit), limit)
        totals[t] = totals[t - 1] + min(abs((step << FRACTION_BITS) - mean), MAX_ERROR)
        activity += abs(step) - abs(steps[t - ACTIVITY_BEHIND])
        activity += abs(other[t + ACTIVITY_AHEAD]) - abs(other[t])
    return state, at if escapes == len(escaped) else -1
