"""Rows that wait to be dealt with together, since numpy takes as long over one as over dozens."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class Waiting:
    """Holds the arrays that it is given, and makes no copy until they are taken."""

    def __init__(self) -> None:
        self._parts: list[tuple[NDArray[Any], ...]] = []
        self._rows = 0

    def add(self, *columns: NDArray[Any]) -> None:
        if rows := len(columns[0]):
            self._parts.append(columns)
            self._rows += rows

    def take(self, fewest: float) -> tuple[NDArray[Any], ...]:
        """Each column, end to end, once this many rows wait. Until then, nothing."""
        if self._rows < max(fewest, 1):
            return ()
        parts, self._parts, self._rows = self._parts, [], 0
        return parts[0] if len(parts) == 1 else tuple(map(np.concatenate, zip(*parts, strict=True)))
