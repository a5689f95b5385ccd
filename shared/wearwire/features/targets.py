"""Targets that look ahead: whether an episode begins soon, and when that could be known."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wearwire.features.readings import Floats, Indices
from wearwire.features.timed import FASTER


class Targets(NamedTuple):
    """For each row 1, 0, or -1 if it has no target, and the row whose label settled that."""

    ahead: Indices
    known: Indices


@dataclass(frozen=True)
class Horizon:
    """So many `seconds`, which usually bring so many `rows`. With no time, the rows count."""

    seconds: float | None
    rows: int

    @property
    def lookahead(self) -> int:
        """The most rows that a worker waits for a target to be settled."""
        return FASTER * self.rows + 64

    def targets(self, ill: Indices, seconds: Floats, who: Indices) -> Targets:
        """From each row's label: 1 in an episode, 0 outside one, and -1 if there is none.

        A row outside an episode has the target 1 if one begins within the horizon, and 0 once a
        label at its end or later shows that none did. Until then, as at the end of a recording,
        it has none. Nor has a row in an episode, where a warning comes too late.
        """
        ahead, known = np.full(len(ill), -1), np.arange(len(ill))
        rows = np.flatnonzero(ill >= 0)
        if not len(rows):
            return Targets(ahead, known)
        timed = self.seconds is not None and not np.isnan(seconds[rows]).any()
        clock, span = (seconds[rows], self.seconds or 0) if timed else (rows, self.rows)
        run = np.cumsum(np.diff(who, prepend=who[0]) != 0)[rows]
        run += np.cumsum(np.diff(clock, prepend=clock[0]) < -span)
        # numpy orders complex numbers by their real part first, so this searches within each run.
        moments = np.maximum.accumulate(run + 1j * clock)
        passed = moments.searchsorted(moments + 1j * span * (1 - 1e-6))
        index = np.arange(len(rows))
        onset = np.minimum.accumulate(np.where(ill[rows] == 1, index, len(rows))[::-1])[::-1]
        settles = np.minimum(onset, passed)
        at = np.minimum(settles, len(rows) - 1)
        settled = (ill[rows] == 0) & (settles == at) & (run[at] == run)
        soon = (onset == at) & (clock[at] - clock <= span * (1 + 1e-6))
        ahead[rows[settled]], known[rows[settled]] = soon[settled], rows[at[settled]]
        return Targets(ahead, known)
