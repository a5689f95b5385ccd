"""The steps in order: holes, decimals, levels, residuals, bits; and back."""

from collections.abc import Sequence

import numpy as np

from wearwire.wire.batch import MISSING_INTEGER
from wearwire.wire.cursor import Cursor
from wearwire.wire.packing import decimals, levels, marks, residuals
from wearwire.wire.packing.codes import Integers, Mask
from wearwire.wire.packing.plan import ListKind, PackingPlan, leading, spread

_NAN = 0x7FF8 << 48


def pack(cells: Integers, floats: Mask) -> list[bytes]:
    """From 64-bit patterns by frame, column and row. `floats` marks the number columns."""
    frames, columns, rows = cells.shape
    cells, floats = cells.reshape(-1, rows), np.concatenate([floats] * frames)
    plan = PackingPlan.blank(len(cells), rows)
    # The missing integer has the bits of -0.0, which no decimal gives either.
    holes = (cells == MISSING_INTEGER) | (~np.isfinite(cells.view(np.float64)) & floats[:, None])
    if holes.any():
        whole, kept = _close_holes(cells, holes, floats, plan)
    else:
        whole, kept = cells.copy(), ~holes
    decimals.to_whole(whole, floats.nonzero()[0], kept, plan)
    if rows == 1:
        plan.base[:] = whole[:, 0]
        decimals.coarsen(plan, plan.step)
    else:
        series, medians, step = levels.to_levels(whole, plan)
        decimals.coarsen(plan, step)
        origins = residuals.to_residuals(series, medians, kept, plan, columns)
        # Without a dictionary between them, the anchor and the base are one offset.
        plan.anchor[:] = origins * (plan.entries > 0)
        plan.base += (origins - plan.anchor) * (plan.step + 1)
    return plan.write(columns)


def unpack(bodies: Sequence[Cursor], rows: Integers, floats: Mask) -> Integers:
    """Cells by frame, column and row. A frame shorter than the longest is padded."""
    width, columns = int(rows.max()), len(floats)
    plan = PackingPlan.read(bodies, rows, columns)
    floats = np.tile(floats, len(bodies))
    kept = leading(plan.filled, width)
    cells = levels.from_levels(residuals.from_residuals(kept, plan, columns), kept, plan)
    decimals.from_whole(cells, floats, kept, plan)
    if plan.holes.any():
        holes = marks.from_gaps(plan.lists[ListKind.HOLE_GAPS], plan.holes, plan.rows, width)
        cells = spread(cells[kept], leading(plan.rows, width) & ~holes)
        cells[holes] = plan.lists[ListKind.PATCHES].byteswap() ^ _missing(floats, plan)
    return cells.reshape(len(bodies), columns, width)


def _close_holes(
    cells: Integers, holes: Mask, floats: Mask, plan: PackingPlan
) -> tuple[Integers, Mask]:
    """Set aside the cells that are no ordinary number, and move the others to the front."""
    plan.holes[:] = holes.sum(axis=1)
    plan.lists[ListKind.HOLE_GAPS] = marks.to_gaps(holes, plan.holes, plan.rows)
    # Infinities and other NaNs differ from a missing cell in their top bytes only.
    plan.lists[ListKind.PATCHES] = (cells[holes] ^ _missing(floats, plan)).byteswap()
    filled, width = plan.filled, cells.shape[1]
    kept = leading(filled, width)
    # A column is padded with its own values over again, which leaves its range and median alone.
    again = np.arange(width) % np.maximum(filled, 1)[:, None]
    return np.take_along_axis(spread(cells[~holes], kept), again, axis=1), kept


def _missing(floats: Mask, plan: PackingPlan) -> Integers:
    return np.where(floats, _NAN, MISSING_INTEGER).repeat(plan.holes)
