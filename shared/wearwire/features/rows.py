"""The simplest examples: a row, or a window of so many rows."""

from dataclasses import dataclass

import numpy as np

from wearwire.features.layout import LAST, SAMPLES, Block, single_cells
from wearwire.features.readings import Floats, Indices, Stretches


@dataclass(frozen=True)
class Rows:
    """Each reading is an example by itself."""

    reach = 0

    def layout(self, inputs: int) -> list[Block]:
        return single_cells(0, [(source, LAST) for source in range(inputs)])

    def ends(self, stretches: Stretches) -> tuple[Indices, Indices]:
        rows = np.flatnonzero(stretches.new)
        return rows, rows

    def cut(self, stretches: Stretches, rows: Indices) -> Floats:
        return stretches.readings.cells[rows]


@dataclass(frozen=True)
class RowWindows:
    """Windows of `reach` rows, one each `stride` from a stretch's start, as (window, inputs)."""

    reach: int
    stride: int

    def layout(self, inputs: int) -> list[Block]:
        return [Block(source, SAMPLES, slice(source, None, inputs)) for source in range(inputs)]

    def ends(self, stretches: Stretches) -> tuple[Indices, Indices]:
        """Where retention has taken a tail, the windows that needed it are left out."""
        due = (stretches.readings.lengths - self.reach) % self.stride == 0
        rows = np.flatnonzero(due & stretches.new)
        rows = rows[rows - stretches.starts[rows] >= self.reach - 1]
        return rows, rows

    def cut(self, stretches: Stretches, rows: Indices) -> Floats:
        cells = stretches.readings.cells
        windows = np.lib.stride_tricks.sliding_window_view(cells, (self.reach, cells.shape[1]))
        return np.asarray(windows[rows - (self.reach - 1), 0])
