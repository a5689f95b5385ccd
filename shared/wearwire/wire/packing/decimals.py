"""Floats as whole numbers of a decimal unit, with corrections that make every bit exact.

A float that was typed or printed as a decimal needs no correction. One that was computed, such as
3 * 0.1, needs a few bits.
"""

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.errors import BadFrame
from wearwire.wire.packing.codes import Integers, Mask, unzigzag, zigzag
from wearwire.wire.packing.plan import ListKind, PackingPlan, spread

# Powers of ten are exact floats up to 1e22, so the division that rebuilds a value rounds once.
POWERS = np.array([float(10**places) for places in range(23)])
_WHOLE_POWERS = 10 ** np.arange(19)
# Scales from here on round to a 32-bit float, whose last bit is bit 29 of a 64-bit one.
_SINGLE, _SINGLE_SHIFT = len(POWERS), 29
# Up to these sizes a float's own rounding error is under half a unit, so a decimal is found again.
_LARGEST, _LARGEST_SINGLE = 2.0**50, 2.0**22


def to_whole(cells: Integers, floats: Integers, kept: Mask, plan: PackingPlan) -> None:
    """Turn the columns numbered in `floats`, which are finite, into whole numbers, in place.

    The unit is the finest that fits; `coarsen` drops the spare zeros later.
    """
    exact = cells[floats]
    values = exact.view(np.float64)
    scale, whole = _round(values, _LARGEST)
    errors = exact - _rebuild(whole, scale)
    if errors.any():
        short = ~(exact & (1 << _SINGLE_SHIFT) - 1).any(axis=1)
        single = np.logical_and(errors.any(axis=1), short)
        scale[single], whole[single] = _round(values[single], _LARGEST_SINGLE)
        scale[single] += _SINGLE
        corrections = np.zeros_like(cells)
        corrections[floats] = exact - _rebuild(whole, scale) >> single[:, None] * _SINGLE_SHIFT
        plan.lists[ListKind.CORRECTIONS] = zigzag(corrections[kept])
    cells[floats], plan.scale[floats] = whole, scale


def coarsen(plan: PackingPlan, step: Integers) -> None:
    """Take the powers of ten that the base and the step share out of both, and out of the scale."""
    places = plan.scale % _SINGLE
    shared = np.gcd(plan.base, step)
    spare = np.minimum((shared[:, None] % _WHOLE_POWERS[1:] == 0).sum(axis=1), places)
    unit = _WHOLE_POWERS[spare]
    plan.base //= unit
    plan.scale -= np.where(shared, spare, places)
    plan.step[:] = step // unit - (step != 0)


def from_whole(cells: Integers, floats: Mask, kept: Mask, plan: PackingPlan) -> None:
    scale = plan.scale[floats]
    if scale.view(np.uint64).max(initial=0) >= 2 * _SINGLE:
        raise BadFrame("a column has an unknown scale")
    cells[floats] = _rebuild(cells[floats], scale)
    corrections = plan.lists[ListKind.CORRECTIONS]
    if corrections.any():
        shift = (plan.scale >= _SINGLE) * _SINGLE_SHIFT
        cells += spread(unzigzag(corrections), kept) << shift[:, None]


def _round(values: NDArray[np.float64], largest: float) -> tuple[Integers, Integers]:
    peaks = np.abs(values).max(axis=1)
    places = (-largest / POWERS[1:]).searchsorted(-peaks)
    scaled = values * POWERS[places, None]
    if peaks.max(initial=0) > largest:
        scaled = scaled.clip(-_LARGEST, _LARGEST)
    return places, np.rint(scaled).astype(np.int64)


def _rebuild(whole: Integers, scale: Integers) -> Integers:
    values: NDArray[np.float64] = whole / POWERS.take(scale, mode="wrap")[:, None]
    single = scale >= _SINGLE
    if single.any():
        values[single] = values[single].astype(np.float32)
    return values.view(np.int64)
