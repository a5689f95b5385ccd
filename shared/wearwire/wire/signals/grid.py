"""Values as the counts of a converter or the ticks of a clock, found from the values alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Self

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.errors import BadFrame
from wearwire.wire.packing.codes import Integers
from wearwire.wire.packing.decimals import POWERS
from wearwire.wire.signals import golomb

Floats = NDArray[np.float64]

MAX_COUNT, _MAX_WHOLE = 1 << 44, (1 << 63) - 1
# After the numbers of decimal places come the two forms that spell out their floats.
_DIVIDED, _SCALED = len(POWERS), len(POWERS) + 1
_PLACES = {power: places for places, power in enumerate(POWERS.tolist())}
# Candidates are tried on about this many values before the survivors are tried on all.
_FIRST_VALUES = 24
# The denominator of a step that is fitted, not known.
_FINE = 1 << 24


@dataclass(frozen=True)
class Grid:
    """A count stands for `whole = offset + (phase + count * step) // denominator`.

    With a denominator, that is a clock or a converter whose step is no whole number of units. In a
    number column the value is `(whole + shift) * factor / divisor`, which covers decimals, WFDB's
    `(count - baseline) / gain`, and EDF's `(count + offset) * gain`.
    """

    offset: int = 0
    step: int = 1
    denominator: int = 1
    phase: int = 0
    divisor: float = 1.0
    shift: float = 0.0
    factor: float = 1.0

    def cells(self, counts: Integers, floats: bool) -> Integers:
        whole = counts * self.step if self.step > 1 else counts
        if self.denominator > 1:
            whole = (whole + self.phase) // self.denominator
        whole = whole + self.offset
        if not floats:
            return whole
        if self.shift or self.factor != 1:
            return ((whole + self.shift) * self.factor).view(np.int64)
        return (whole / self.divisor).view(np.int64)

    def counts(self, cells: Integers, floats: bool) -> Integers | None:
        """None unless they give back every cell bit for bit, except for the sign of a zero."""
        whole = cells
        with np.errstate(all="ignore"):
            if floats:
                cells = (cells.view(np.float64) + 0.0).view(np.int64)
                scaled = cells.view(np.float64) * (self.divisor / self.factor) - self.shift
                whole = np.rint(scaled).astype(np.int64)
            counts = whole - self.offset
            if self.step > 1:
                counts = -((self.phase - counts * self.denominator) // self.step)
            small = not ((counts + MAX_COUNT).view(np.uint64) > 2 * MAX_COUNT).any()
            exact = small and self.cells(counts, floats).tobytes() == cells.tobytes()
        return counts if exact else None

    def from_count(self, count: int) -> Self:
        """The same grid, with this count as its zero."""
        units, phase = divmod(self.phase + count * self.step, self.denominator)
        return replace(self, offset=self.offset + units, phase=phase)

    def write(self, out: golomb.Writer, floats: bool) -> None:
        out.signed(self.offset)
        out.unsigned(self.step - 1)
        out.unsigned(self.denominator - 1)
        if self.denominator > 1:
            out.unsigned(self.phase)
        if floats and (self.shift or self.factor != 1):
            out.unsigned(_SCALED)
            out.double(self.shift)
            out.double(self.factor)
        elif floats:
            out.unsigned(_PLACES.get(self.divisor, _DIVIDED))
            if self.divisor not in _PLACES:
                out.double(self.divisor)

    @classmethod
    def read(cls, source: golomb.Reader, floats: bool) -> Self:
        offset = source.signed(_MAX_WHOLE)
        step, denominator = source.unsigned(_MAX_WHOLE - 1) + 1, source.unsigned(MAX_COUNT) + 1
        phase = source.unsigned(denominator - 1) if denominator > 1 else 0
        form = source.unsigned(_SCALED) if floats else 0
        shift, factor = (source.double(), source.double()) if form == _SCALED else (0.0, 1.0)
        divisor = source.double() if form == _DIVIDED else float(POWERS[form % _SCALED])
        if not _is_ordinary(divisor, factor, shift or 1):
            raise BadFrame("a grid's divisor, factor or shift is out of range")
        return cls(offset, step, denominator, phase, divisor, shift, factor)


def find(
    cells: Integers, floats: bool, periods: Sequence[Fraction] = ()
) -> tuple[Grid, Integers] | None:
    """A grid that holds these cells, and their counts from the first. `periods` are a clock's."""
    with np.errstate(all="ignore"):
        grids = _number_grids(cells.view(np.float64) + 0.0) if floats else _grids(cells, periods)
        for grid in grids:
            fits = _is_ordinary(grid.divisor, grid.factor, grid.shift or 1) and grid.step > 0
            if fits and (counts := grid.counts(cells, floats)) is not None:
                return grid, counts
    return None


def _is_ordinary(*numbers: float) -> bool:
    """Far enough from a double's limits that no value can overflow."""
    return all(1e-100 <= abs(number) <= 1e100 for number in numbers)


def _grids(whole: Integers, periods: Sequence[Fraction] = ()) -> Iterator[Grid]:
    first = int(whole[0])
    if int(whole.max()) - int(whole.min()) > _MAX_WHOLE:
        return
    above = whole - first
    for period in periods:
        step, denominator = period.as_integer_ratio()
        if denominator > 1 and period > 2 and step < MAX_COUNT:
            counts = np.rint(above / float(period)).astype(np.int64)
            phase = int((above * denominator - counts * step).max())
            if phase < denominator:
                yield Grid(first, step, denominator, phase)
    step = int(np.gcd.reduce(above)) or 1
    if step == 1 and not periods:
        yield from _rescaled(np.unique(whole))
    yield Grid(first, step)


def _rescaled(distinct: Integers) -> Iterator[Grid]:
    """Counts that were multiplied and rounded again, as when a file is saved at a finer gain."""
    gaps, above = np.diff(distinct), distinct - distinct[0]
    if len(gaps) < _FIRST_VALUES or gaps.min() < 4 or above[-1] > 1 << 36:
        return
    narrowest = gaps[gaps <= gaps.min() + 1].mean()
    for parts in (1, 2, 3):
        steps = np.rint(gaps / (narrowest / parts))
        if (
            narrowest < 4 * parts
            or (np.abs(gaps - steps * narrowest / parts) > 1 + steps / 2).any()
        ):
            continue
        counts = np.concatenate([[0], steps.cumsum()]).astype(np.int64)
        # The line through the ends is within one unit of the true one. Close in on the tightest.
        slope, doubt = above[-1] / counts[-1], 1 / counts[-1]
        for _ in range(5):
            slopes = slope + doubt * np.linspace(-1, 1, 9)
            slope, doubt = slopes[np.ptp(above - slopes[:, None] * counts, 1).argmin()], doubt / 4
        step = round(slope * _FINE)
        rests = above * _FINE - counts * step
        if (room := _FINE - int(np.ptp(rests))) > 0:
            yield Grid(int(distinct[0]), step, _FINE, int(rests.max()) + room // 2)


def _number_grids(values: Floats) -> Iterator[Grid]:
    if not np.isfinite(values).all():
        return
    some = values[:: len(values) // _FIRST_VALUES + 1]
    yield from _divided(values, some, POWERS[np.abs(values).max() * POWERS < 2.0**50])
    distinct = np.unique(values)
    if len(distinct) == 1:
        yield Grid(1 if distinct[0] > 0 else -1, factor=abs(float(distinct[0])))
    elif step := _common_step(np.diff(distinct)):
        peak = np.abs(distinct).max()
        yield from _divided(values, some, _near(np.rint(peak / step) / peak, 3))
        yield from _scaled(values, some, distinct, step)


def _divided(values: Floats, some: Floats, divisors: Floats) -> Iterator[Grid]:
    trials = np.rint(some * divisors[:, None]) / divisors[:, None]
    for divisor in divisors[(trials == some).all(axis=1)].tolist():
        for grid in _grids(np.rint(values * divisor).astype(np.int64)):
            yield replace(grid, divisor=divisor)


def _scaled(values: Floats, some: Floats, distinct: Floats, step: float) -> Iterator[Grid]:
    """Search the doubles around the step, and around the shift that the smallest value gives."""
    sizes = np.abs(distinct)
    doubt = int(min(4 + 4 * sizes.max() / (distinct[-1] - distinct[0]), 2048))
    factors = _near(step, doubt)
    shifts = _near(distinct[sizes.argmin()] / factors[:, None], 1).ravel()
    factors = factors.repeat(3)
    for tried in (some, distinct[:: len(distinct) // 512 + 1]):
        whole = np.rint(tried / step - shifts[0])
        fits = ((whole + shifts[:, None]) * factors[:, None] == tried).all(axis=1)
        if not fits.any():
            return
        shifts, factors = shifts[fits], factors[fits]
    for shift, factor in zip(shifts[:8].tolist(), factors[:8].tolist(), strict=True):
        for grid in _grids(np.rint(values / factor - shift).astype(np.int64)):
            yield replace(grid, shift=shift, factor=factor)


def _common_step(gaps: Floats) -> float | None:
    """Euclid's algorithm on numbers that carry rounding errors."""
    step = gaps.min()
    for _ in range(8):
        counts = np.rint(gaps / step)
        rests = np.abs(gaps - counts * step)
        if not (stray := rests > 1e-3 * step).any():
            found = math.fsum(gaps.tolist()) / counts.sum()
            return float(found) if 0 < found < math.inf else None
        step = rests[stray].min()
    return None


def _near(middle: float | Floats, count: int) -> Floats:
    """A double and `count` of its neighbours on each side, nearest first."""
    order = np.arange(2 * count + 1)
    near: Floats = middle + np.spacing(middle) * (order >> 1 ^ -(order & 1))
    return near
