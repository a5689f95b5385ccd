"""What a channel's next step is expected to be, and how far from that it may lie.

A step is the difference between two successive counts. Both figures are weighted sums of what the
decoder already has: earlier steps, their errors, and those of the neighbouring channel. Quiet and
busy stretches have weights of their own. This is the encoder's side, which knows every step and so
can vectorise; `recursion` is the decoder's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.packing.codes import Integers
from wearwire.wire.signals import golomb, rans

Floats = NDArray[np.float64]

# Within these limits every sum is exact as a double, and so on any machine.
MAX_STEP, MAX_WEIGHT, MAX_ERROR = (1 << 28) - 1, (1 << 16) - 1, (1 << 24) - 1
MAX_SPREAD_WEIGHT = (1 << 23) - 1
MAX_ORDER, MAX_SPAN, MAX_REACH, MAX_REGIMES, MAX_PRECISION = 32, 64, 8, 4, 12
# With a span, the mean also weighs the sizes of this many earlier steps, and a constant.
SIZES = 4
# Activity sums the sizes of this many earlier steps, and of the neighbour's from that moment on.
ACTIVITY_BEHIND, ACTIVITY_AHEAD = 6, 3
# The spread weighs the errors this many steps back, in groups that end at these ages.
AGES = (1, 2, 4, 8, 24)
# Also a constant, the activity, and the neighbour's error.
SPREAD_TERMS = len(AGES) + 3
SPREAD_PRECISION = 6
# Zeros on each side of a frame's steps.
MARGIN = MAX_SPAN


class Trace(NamedTuple):
    """A channel's steps and the sizes of their errors, which the next channel may lean on."""

    steps: Integers
    errors: Integers


class Taps(NamedTuple):
    """Which values the mean weighs, in this order, each oldest first.

    `order` earlier steps; the neighbour's `2 * reach - 1` around the same moment; and `span`
    earlier steps held within `limit`, which show faint rhythms that a heartbeat would swamp.
    """

    order: int
    reach: int = 0
    span: int = 0
    limit: int = 0

    @property
    def width(self) -> int:
        return self.order + max(2 * self.reach - 1, 0) + (self.span and self.span + SIZES + 1)


@dataclass(frozen=True, eq=False)
class Predictor:
    """`thresholds` of activity divide the regimes. Each has a row of both kinds of weight.

    `mean_weights` are in units of `2 ** -(precision + 4)`. `usual_error` stands in for the errors
    before a frame's start.
    """

    taps: Taps
    precision: int
    shape: int
    usual_error: int
    thresholds: Integers
    mean_weights: NDArray[np.int32]
    spread_weights: Integers

    def symbols(self, inputs: "Regressors") -> tuple[rans.Symbols, Trace]:
        regimes = self.thresholds.searchsorted(inputs.activity, "right")
        means = weigh(inputs.values(self.taps), self.mean_weights, regimes) >> self.precision
        errors = errors_of(inputs.steps, means)
        terms = inputs.terms(errors, self.usual_error)
        spreads = spreads_of(terms, self.spread_weights, regimes)
        symbols = rans.to_symbols(inputs.steps, means, spreads, self.shape)
        return symbols, Trace(inputs.steps, errors)

    def write(self, out: golomb.Writer) -> None:
        for number in (*self.taps, self.precision, self.shape, self.usual_error):
            out.unsigned(number)
        out.unsigned(len(self.thresholds))
        for threshold in self.thresholds.tolist():
            out.unsigned(threshold)
        for means, spreads in zip(self.mean_weights, self.spread_weights, strict=True):
            out.many(means.tolist())
            out.many(spreads.tolist())

    @classmethod
    def read(cls, source: golomb.Reader) -> Self:
        taps = Taps(*map(source.unsigned, (MAX_ORDER, MAX_REACH, MAX_SPAN, MAX_STEP)))
        limits = MAX_PRECISION, len(rans.SHAPES) - 1, MAX_ERROR
        precision, shape, usual_error = map(source.unsigned, limits)
        count = source.unsigned(MAX_REGIMES - 1)
        thresholds = np.array([source.unsigned(16 * MAX_STEP) for _ in range(count)], np.int64)
        means, spreads = [], []
        for _ in range(count + 1):
            means.append(source.many(taps.width, MAX_WEIGHT))
            spreads.append(source.many(SPREAD_TERMS, MAX_SPREAD_WEIGHT))
        weights = np.array(means, np.int32), np.array(spreads, np.int64)
        return cls(taps, precision, shape, usual_error, np.sort(thresholds), *weights)


class Regressors:
    """What predicts each step of one channel, in one frame or in several end to end."""

    def __init__(self, steps: Integers, lengths: Sequence[int], neighbour: Trace | None) -> None:
        self.steps, self.neighbour = steps, neighbour
        self._size = len(steps) + MARGIN * (len(lengths) + 1)
        self._at: slice | Integers = slice(MARGIN, MARGIN + len(steps))
        if len(lengths) > 1:
            margins = MARGIN * np.arange(1, len(lengths) + 1).repeat(lengths)
            self._at = np.arange(len(steps)) + margins
        self._own = self._padded(steps)
        self._other = self._padded(neighbour.steps if neighbour else 0)
        own, other = np.abs(self._own).cumsum(), np.abs(self._other).cumsum()
        self.activity = self._back(own, 1) - self._back(own, ACTIVITY_BEHIND + 1)
        self.activity += self._back(other, 1 - ACTIVITY_AHEAD) - self._back(other, 1)

    def values(self, taps: Taps) -> Floats:
        """A row for each step, of what its mean weighs."""
        order, reach, span, limit = taps
        parts = [self._around(self._own, order, order)]
        if reach:
            parts.append(self._around(self._other, reach - 1, 2 * reach - 1))
        if span:
            held = np.minimum(np.maximum(self._own, -limit), limit)
            parts += [self._around(held, span, span), self._around(np.abs(self._own), SIZES, SIZES)]
            parts.append(np.ones((len(self.steps), 1)))
        return np.concatenate(parts, axis=1)

    def terms(self, errors: Integers, usual_error: int) -> Floats:
        totals = self._padded(errors, usual_error).cumsum()
        past = [self._back(totals, age + 1) for age in (0, *AGES)]
        terms = np.empty((SPREAD_TERMS, len(errors)))
        for term in range(len(AGES)):
            np.subtract(past[term], past[term + 1], out=terms[term])
        terms[-3] = 16
        terms[-2] = np.minimum(self.activity, MAX_ERROR)
        terms[-1] = self.neighbour.errors if self.neighbour else 0
        return terms.T

    def _padded(self, values: Integers | int, fill: int = 0) -> Floats:
        padded = np.full(self._size, fill, np.float64)
        padded[self._at] = values
        return padded

    def _back(self, padded: Floats, back: int) -> Floats:
        """For each step, the value `back` before it."""
        at = self._at
        return (
            padded[at.start - back : at.stop - back] if isinstance(at, slice) else padded[at - back]
        )

    def _around(self, padded: Floats, back: int, width: int) -> Floats:
        """For each step, `width` values from `back` before it."""
        shape, at = (self._size - 2 * MARGIN, width), self._at
        windows: Floats = np.ndarray(shape, np.float64, padded, 8 * (MARGIN - back), (8, 8))
        return windows if isinstance(at, slice) else windows[at - MARGIN]


def weigh(values: Floats, weights: NDArray[Any], regimes: Integers) -> Integers:
    """Each row's sum under the weights of its regime."""
    sums = values @ weights.T.astype(np.float64)
    chosen: Floats = sums.take(np.arange(0, sums.size, len(weights)) + regimes)
    return np.asarray(chosen, np.int64)


def errors_of(steps: Integers, means: Integers) -> Integers:
    return np.minimum(np.abs((steps << rans.FRACTION_BITS) - means), MAX_ERROR)


def spreads_of(terms: Floats, weights: Integers, regimes: Integers) -> Integers:
    spreads = weigh(terms, weights, regimes) >> SPREAD_PRECISION
    return spreads.clip(rans.LEAST_SPREAD, rans.MOST_SPREAD)
