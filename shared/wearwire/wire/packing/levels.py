"""Whole numbers as levels: steps above the lowest value, or ranks among the values that occur.

Ranks serve columns with few values, with spikes, or on a converter's grid whose step is no round
decimal. Their dictionary is sent as the gaps between its values, each a count of the smallest gap
(the pitch) and a remainder, which on a grid takes a bit or two.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.errors import BadFrame
from wearwire.wire.packing.codes import Integers, Mask
from wearwire.wire.packing.plan import ListKind, PackingPlan

# Rough costs, in bits, beyond the logarithms of the numbers sent.
_DICTIONARY_BITS, _PITCHES_BITS, _REMAINDER_BITS, _SLOPE = 24, 1.2, 0.9, 1.15


class Levels(NamedTuple):
    levels: Integers
    medians: Integers
    step: Integers


def to_levels(whole: Integers, plan: PackingPlan) -> Levels:
    """Sets the base to the lowest value. The step is 0 for a constant column."""
    width = whole.shape[1]
    order = whole.argsort(axis=1)
    order += np.arange(0, whole.size, width)[:, None]
    rising = whole.take(order)
    plan.base[:] = rising[:, 0]
    gaps = (rising[:, 1:] - rising[:, :-1]).view(np.uint64)
    step = np.gcd.reduce(gaps, axis=1)
    levels = whole - rising[:, :1]
    if step.max() > 1:
        stepped = (step > 1).nonzero()[0]
        gaps[stepped] //= step[stepped, None]
        levels.view(np.uint64)[stepped] //= step[stepped, None]

    fresh = gaps > 0
    ranks = np.zeros(whole.shape, np.int64)
    ranks.ravel()[order[:, 1:]] = fresh.cumsum(axis=1)
    entries = ranks.take(order[:, -1])
    # Gaps of zero wrap round to the largest number, out of the minimum's way.
    pitch = np.maximum((gaps - 1).min(axis=1) + 1, 1)
    pitches, remainders = np.divmod(gaps, pitch[:, None])

    sent = _log_sum(np.maximum(pitches * (remainders + 1), 1).astype(np.float32))
    cost = _SLOPE * sent + entries * (_PITCHES_BITS + _REMAINDER_BITS * (pitch > 1))
    saving = _log_sum(_moves(levels) / _moves(ranks)) * (plan.filled / width)
    ranked = saving > cost + _DICTIONARY_BITS
    if ranked.any():
        fresh &= ranked[:, None]
        plan.entries[:], plan.pitch[:] = entries * ranked, (pitch.view(np.int64) - 1) * ranked
        plan.lists[ListKind.PITCHES] = pitches[fresh].view(np.int64) - 1
        plan.lists[ListKind.REMAINDERS] = remainders[fresh].view(np.int64)
        levels[ranked] = ranks[ranked]
    return Levels(levels, levels.take(order[:, width // 2]), step.view(np.int64))


def from_levels(levels: Integers, kept: Mask, plan: PackingPlan) -> Integers:
    ranked = plan.entries.nonzero()[0]
    if len(ranked):
        entries = plan.entries[ranked]
        ranks = levels[ranked] * kept[ranked]
        if (ranks.view(np.uint64) > entries.view(np.uint64)[:, None]).any():
            raise BadFrame("a rank lies outside its column's dictionary")
        pitch = (plan.pitch[ranked] + 1).repeat(entries)
        gaps = (plan.lists[ListKind.PITCHES] + 1) * pitch + plan.lists[ListKind.REMAINDERS]
        values = np.concatenate([[0], gaps.cumsum()])
        first = (entries.cumsum() - entries)[:, None]
        levels[ranked] = values.take(ranks + first) - values[first]
    levels *= plan.step[:, None] + 1
    levels += plan.base[:, None]
    return levels


def _moves(levels: Integers) -> NDArray[np.float32]:
    """The logarithm of these is near what a cell costs, whichever predictor is chosen."""
    moves = np.abs((levels[:, 1:] - levels[:, :-1]).astype(np.float32))
    moves += 0.5
    return moves


def _log_sum(values: NDArray[np.float32]) -> NDArray[np.float32]:
    bits: NDArray[np.float32] = np.log2(values).sum(axis=1)
    return bits
