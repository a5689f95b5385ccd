"""Which cells of each column are marked, as the gaps between the rarer kind of cell."""

import numpy as np

from wearwire.wire.errors import BadFrame
from wearwire.wire.packing.codes import Integers, Mask
from wearwire.wire.packing.plan import leading


def to_gaps(marked: Mask, counts: Integers, lengths: Integers) -> Integers:
    """`counts[i]` of the first `lengths[i]` cells of row i are marked."""
    width = marked.shape[1]
    listed = (marked ^ (2 * counts > lengths)[:, None]) & leading(lengths, width)
    cells = listed.ravel().nonzero()[0]
    gaps: Integers = cells % width
    np.minimum(gaps[1:], cells[1:] - cells[:-1] - 1, out=gaps[1:])
    return gaps


def from_gaps(gaps: Integers, counts: Integers, lengths: Integers, width: int) -> Mask:
    listed = np.minimum(counts, lengths - counts)
    walked = np.concatenate([[0], (gaps + 1).cumsum()])
    cells = walked[1:] - walked[listed.cumsum() - listed].repeat(listed) - 1
    if gaps.view(np.uint64).max(initial=0) >= width or (cells >= lengths.repeat(listed)).any():
        raise BadFrame("a marked cell lies past the end of its column")
    marked = leading(lengths * (2 * counts > lengths), width)
    marked[np.arange(len(counts)).repeat(listed), cells] ^= True
    return marked
