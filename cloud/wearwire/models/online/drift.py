"""Whether the inputs or the error have moved further than they usually do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from wearwire.features.inputs import Floats

# Small blocks arm the test early, and soon give way to the usual ones, which see smaller moves.
SMALLEST_BLOCK, USUAL_BLOCK, LARGEST_BLOCK = 8, 32, 32_768
REFERENCE_BLOCKS = 32
# A detection that comes sooner than this makes the next one harder, and a later one easier.
QUIET_BLOCKS = 256


@dataclass(frozen=True)
class DriftRule:
    """What counts as a move. All but `least_spread` are in deviations of a block's mean."""

    both_ways: bool
    least_spread: float
    cap: float
    tolerance: float
    threshold: float


# Scaled inputs and their sizes, and the Brier score from 0 to 1. The caps are such that no
# spike, and no fewer than five blocks, can count as drift.
INPUTS = DriftRule(both_ways=True, least_spread=0.05, cap=8.0, tolerance=1.5, threshold=25.0)
ERROR = DriftRule(both_ways=False, least_spread=0.02, cap=4.0, tolerance=0.75, threshold=15.0)


class DriftMonitor:
    """The Page-Hinkley test (Page 1954), on the means of blocks of rows.

    The test presumes independent values, which a signal's rows are not. So blocks are doubled
    until neighbouring means are no longer alike (the method of batch means), and their spread is
    then the yardstick. It also makes the test cheap: one sum a block, whatever the width.

    `block` is the present block's size in rows, and `detected_at` that of the last detection.
    """

    _sum: Floats | float
    _held: int
    _blocks: int

    def __init__(
        self,
        rule: DriftRule,
        block: int = SMALLEST_BLOCK,
        reference: Sequence[Sequence[float]] = (),
    ) -> None:
        self._rule = rule
        self._restart(block)
        self.detected_at = self.block
        self._add_reference(np.array(reference[:REFERENCE_BLOCKS]))

    def record(self) -> dict[str, Any]:
        return {"block": self.block, "reference": np.array(self._reference).tolist()}

    def update(self, values: Floats) -> bool:
        """Take rows of values. True once for each move, after which the level is learned afresh."""
        if self._held + len(values) < self.block:
            self._sum, self._held = self._sum + np.add.reduce(values), self._held + len(values)
            return False
        while len(values):
            # The block may grow as soon as the reference is full, so no more is taken till then.
            wanted = (
                self._blocks_wanted * self.block - self._held
                if self._blocks_wanted
                else len(values)
            )
            means, values = self._block_means(values[:wanted]), values[wanted:]
            if self._armed and len(means) and self._moved(means):
                self.detected_at, soon = self.block, self._blocks < QUIET_BLOCKS
                self._restart(self.block * 2 if soon else self.block // 2)
                return True
            if self._blocks_wanted:
                self._add_reference(means)
        return False

    @property
    def _blocks_wanted(self) -> int:
        """How many more blocks the reference takes."""
        if not self._armed:
            return REFERENCE_BLOCKS - len(self._reference)
        return 2 * REFERENCE_BLOCKS - len(self._reference) if self.block < USUAL_BLOCK else 0

    def _restart(self, block: int) -> None:
        self.block = min(max(block, SMALLEST_BLOCK), LARGEST_BLOCK)
        self._reference: list[Floats] = []
        self._armed = False
        self._sum = self._usual = self._excess = 0.0
        self._held = self._blocks = 0

    def _block_means(self, values: Floats) -> Floats:
        """The means of the blocks that these rows complete. What is left over waits for more."""
        ends = np.arange(self.block - self._held, len(values) + 1, self.block)
        sums = np.add.reduceat(values, [0, *ends[ends < len(values)]])
        sums[0] += self._sum
        self._held = (self._held + len(values)) % self.block
        self._sum = sums[-1] if self._held else 0.0
        return sums[: len(ends)] / self.block

    def _add_reference(self, means: Floats) -> None:
        """Add blocks to the reference. Once it is full, arm the test or double the block."""
        self._reference.extend(means)
        if self._blocks_wanted:
            return
        if self._armed:
            self._double()
        means = np.array(self._reference)
        self._center = means.mean(axis=0)
        self._spread = np.maximum(means.std(axis=0), self._rule.least_spread)
        scaled = (means - self._center) / self._spread
        autocorrelation = (scaled[1:] * scaled[:-1]).mean(axis=0).max()
        by_chance = np.sqrt(2 * np.log(10 * means.shape[1]) / REFERENCE_BLOCKS)
        if autocorrelation > by_chance and self.block < LARGEST_BLOCK:
            self._double()
        else:
            self._armed = True
            self._moved(means)

    def _double(self) -> None:
        means = np.array(self._reference)
        self._restart(self.block * 2)
        self._reference = list((means[::2] + means[1::2]) / 2)

    def _moved(self, means: Floats) -> bool:
        """Whether blocks have lain further out than usual, by enough and for long enough."""
        rule, scaled = self._rule, (means - self._center) / self._spread
        for furthest in (np.abs(scaled) if rule.both_ways else scaled).max(axis=1).tolist():
            capped = min(max(furthest, -rule.cap), rule.cap)
            self._blocks += 1
            self._usual += (capped - self._usual) / self._blocks
            self._excess = max(self._excess + capped - self._usual - rule.tolerance, 0.0)
            if self._excess > rule.threshold and self._blocks > REFERENCE_BLOCKS:
                return True
        return False
