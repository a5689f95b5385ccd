"""Levels as what the best of seven predictors leaves, with zeros left out where that pays."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.errors import BadFrame
from wearwire.wire.packing import codes, marks
from wearwire.wire.packing.codes import Integers, Mask, unzigzag
from wearwire.wire.packing.plan import LEANS, ORDER, SIGNED, ListKind, PackingPlan, leading, spread

# A palette repays its own size only in a long column.
_PALETTE_ROWS = 512
# Rough costs, in bits, of the fields that each predictor needs, and of those for leaving out zeros.
_PREDICTOR_BITS = np.array([0, 4, 4, 12, 6, 8, 8], np.float32)[:, None]
_SPARSE_BITS = 16


def to_residuals(
    levels: Integers, medians: Integers, kept: Mask, plan: PackingPlan, columns: int
) -> Integers:
    """Fills in the predictors and their lists. Returns the level that each series counts from."""
    width = levels.shape[1]
    tried, origins, drift = _candidates(levels, medians)
    padding = plan.holes
    if padded := padding.any():
        tried *= kept
    dense, sparse = _costs(tried, padding)
    costs = np.minimum(dense, sparse) + _PREDICTOR_BITS
    costs[5:, ::columns] = np.inf
    if padded:
        costs[5:, 1:][:, padding[1:] != padding[:-1]] = np.inf
    best = costs.argmin(axis=0), np.arange(len(levels))
    plan.predictor[:] = predictor = best[0]
    plan.drift[:] = drift * (predictor == 3)
    residuals, thinned = tried[best].astype(np.int64), sparse[best] < dense[best]

    sent = kept.copy()
    sent[:, 0] &= ORDER[predictor] == 0
    if width >= _PALETTE_ROWS:
        _use_palettes(residuals, sent, thinned, costs[best], plan)
    if thinned.any():
        zero = (residuals == 0) & sent & thinned[:, None]
        plan.zeros[:] = zero.sum(axis=1)
        lengths = plan.predicted
        packed = leading(lengths, width)
        packed[packed] = zero[sent]
        plan.lists[ListKind.ZERO_GAPS] = marks.to_gaps(packed, plan.zeros, lengths)
        residuals -= (plan.zeros > 0)[:, None]
        sent ^= zero
    plan.lists[ListKind.RESIDUALS] = residuals[sent]
    return _add_leaned_on(origins[best], LEANS[predictor])


def from_residuals(kept: Mask, plan: PackingPlan, columns: int) -> Integers:
    """The series of levels, counted from each column's anchor."""
    order, leans = ORDER[plan.predictor], LEANS[plan.predictor]
    if leans[::columns].any() or (leans[1:] & (plan.holes[1:] != plan.holes[:-1])).any():
        raise BadFrame("a column leans on one that is absent, or of another length")
    sent = kept.copy()
    sent[:, 0] &= order == 0
    values = plan.lists[ListKind.RESIDUALS]
    if plan.zeros.any():
        lengths, width = plan.predicted, kept.shape[1]
        zero = marks.from_gaps(plan.lists[ListKind.ZERO_GAPS], plan.zeros, lengths, width)
        values = values + (plan.zeros > 0).repeat(lengths - plan.zeros)
        values = spread(values, ~zero[leading(lengths, width)])
    series = spread(values, sent)
    if plan.palette.any():
        _apply_palettes(series, sent, plan)
    signed = SIGNED[plan.predictor]
    series[signed] = unzigzag(series[signed])
    if plan.drift.any():
        series += plan.drift[:, None] * sent
    for summed in (order > 1, order > 0):
        series[summed] = series[summed].cumsum(axis=1)
    series = _add_leaned_on(series, leans)
    series += plan.anchor[:, None]
    return series


def _candidates(levels: Integers, medians: Integers) -> tuple[Integers, Integers, Integers]:
    """By predictor, every column's residuals and origin; and the drift for predictor 3."""
    # Most of the time goes in moving memory, and 32 bits hold four times any usual level.
    if levels.view(np.uint64).max() < 1 << 29:
        levels = levels.astype(np.int32)
    tried = np.zeros((len(ORDER), *levels.shape), levels.dtype)
    origins = np.zeros(tried.shape[:2], np.int64)
    moves, apart = levels[:, 1:] - levels[:, :-1], levels[1:] - levels[:-1]
    drift = moves.min(axis=1)
    origins[1], origins[2:5] = medians, levels[:, 0]
    origins[5, 1:] = (apart.sum(axis=1) + levels.shape[1] // 2) // levels.shape[1]
    origins[6, 1:] = apart[:, 0]
    np.subtract(levels, medians[:, None].astype(levels.dtype), out=tried[1])
    tried[2, :, 1:] = moves
    tried[4, :, 1:] = moves - tried[2, :, :-1]
    tried[5, 1:] = apart - origins[5, 1:, None].astype(levels.dtype)
    tried[6, 1:] = tried[2, 1:] - tried[2, :-1]
    # Zigzag, in place.
    signs = tried >> 8 * tried.itemsize - 1
    tried += tried
    tried ^= signs
    tried[0] = levels
    tried[3, :, 1:] = moves - drift[:, None]
    return tried, origins, drift


def _costs(tried: Integers, padding: Integers) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The bits that each series would take, whole and with its zeros left out."""
    shape, width = tried.shape[:-1], tried.shape[-1]
    found = codes.magnitudes(tried.reshape(-1, width))
    size = int(found.max()) + 1
    found += np.arange(0, len(found) * size, size, dtype=np.int32)[:, None]
    counts = codes.histograms(found, len(found), size)
    others = width - counts[:, 0].reshape(shape)
    zeros = counts[:, 0].reshape(shape) - padding.astype(np.float32)
    counts[:, 0] = zeros.ravel()
    dense, sparse = (_both_costs(size) @ counts.T).reshape(2, -1, *shape).min(axis=1)
    share = (zeros + 0.25) / (zeros + others + 0.5)
    return dense, sparse - zeros * np.log2(share) - others * np.log2(1 - share) + _SPARSE_BITS


@cache
def _both_costs(size: int) -> NDArray[np.float32]:
    """With zeros left out, the other values are sent less one."""
    dense = codes.bit_costs(size)
    sparse = dense[:, [0, 0, 0, 2, 2, 4, *range(6, size)][:size]]
    sparse[:, 0] = 0
    return np.concatenate([dense, sparse])


def _use_palettes(
    residuals: Integers, sent: Mask, thinned: Mask, costs: NDArray[np.float32], plan: PackingPlan
) -> None:
    """Where a few scattered residuals prevail, send each one's place in order of frequency."""
    palettes = [plan.rows[:0]]
    for column in (costs > plan.filled).nonzero()[0]:
        row = residuals[column, sent[column]]
        values, counts = np.unique(row, return_counts=True)
        if 8 * len(values) > len(row):
            continue
        order = (-counts).argsort(kind="stable")
        places = order.argsort()
        dense, sparse = _costs(places.repeat(counts)[None], np.zeros(1, np.int64))
        palette_bits = len(values) * (int(values.view(np.uint64).max()).bit_length() + 1)
        if min(dense[0], sparse[0]) + palette_bits + _SPARSE_BITS < costs[column]:
            residuals[column, sent[column]] = places[values.searchsorted(row)]
            plan.palette[column], thinned[column] = len(values), sparse[0] < dense[0]
            palettes.append(values[order])
    plan.lists[ListKind.PALETTE] = np.concatenate(palettes)


def _apply_palettes(series: Integers, sent: Mask, plan: PackingPlan) -> None:
    painted = plan.palette.nonzero()[0]
    sizes, places = plan.palette[painted], series[painted]
    if (places.view(np.uint64) >= sizes.view(np.uint64)[:, None]).any():
        raise BadFrame("a residual lies outside its column's palette")
    first = (sizes.cumsum() - sizes)[:, None]
    series[painted] = plan.lists[ListKind.PALETTE].take(places + first) * sent[painted]


def _add_leaned_on(series: Integers, leans: Mask) -> Integers:
    """Add to each column that leans the one before it, itself complete."""
    if not leans.any():
        return series
    sums = series.cumsum(axis=0)
    heads = np.maximum.accumulate(np.arange(len(leans)) * ~leans)
    complete: Integers = sums - (sums - series)[heads]
    return complete
