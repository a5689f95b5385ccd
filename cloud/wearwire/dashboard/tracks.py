"""Values over time, exact or as each bin's lowest and highest, so that every peak survives."""

import json
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# A track's kind, such as `signal` or `label`, and the name of its column or class.
Key = tuple[str, str]
_LARGEST = float(np.finfo(np.float32).max)


class Tracks(NamedTuple):
    """`low` and `high` have a row for each key and a column for each time, NaN where absent.

    With a `width`, each time is the start of a bin. Widths are powers of two and bins begin at
    their multiples, so that narrow bins merge into wide ones exactly.
    """

    keys: list[Key]
    time: Floats
    low: Floats
    high: Floats
    width: float = 0.0

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """All the parts in the order of time, as wide as the widest."""
        keys = list(dict.fromkeys(key for part in parts for key in part.keys))
        places = {key: at for at, key in enumerate(keys)}
        time = np.concatenate([np.empty(0), *(part.time for part in parts)])
        bounds, start = np.full((2, len(keys), len(time)), np.nan), 0
        for part in parts:
            rows, stop = [places[key] for key in part.keys], start + len(part.time)
            bounds[0, rows, start:stop], bounds[1, rows, start:stop] = part.low, part.high
            start = stop
        whole = cls(keys, time, bounds[0], bounds[1], max((p.width for p in parts), default=0.0))
        return whole.take(np.argsort(time, kind="stable")) if (np.diff(time) < 0).any() else whole

    def take(self, columns: slice | NDArray[np.intp]) -> Self:
        return self._replace(
            time=self.time[columns], low=self.low[:, columns], high=self.high[:, columns]
        )

    def between(self, start: float, end: float) -> Self:
        """With one more time on each side, so that a line runs to the edge."""
        first, stop = self.time.searchsorted(start), self.time.searchsorted(end, "right")
        return self.take(slice(max(first - 1, 0), stop + 1))

    def binned(self, width: float) -> Self:
        width = max(width, self.width)
        starts = np.floor(self.time / width) * width
        firsts = np.flatnonzero(np.diff(starts, prepend=-np.inf))
        low, high = np.fmin.reduceat(self.low, firsts, 1), np.fmax.reduceat(self.high, firsts, 1)
        return type(self)(self.keys, starts[firsts], low, high, width)

    def dumps(self) -> bytes:
        """A line of JSON, the times, and the bounds in single precision."""
        bounds = np.clip([self.low, self.high], -_LARGEST, _LARGEST).astype("<f4")
        header = json.dumps([self.keys, len(self.time), self.width], separators=(",", ":"))
        return b"".join(
            [header.encode(), b"\n", self.time.astype("<f8").tobytes(), bounds.tobytes()]
        )

    @classmethod
    def loads(cls, body: bytes) -> Self:
        header, _, arrays = body.partition(b"\n")
        keys, count, width = json.loads(header)
        low, high = np.frombuffer(arrays, "<f4", offset=8 * count).reshape(2, len(keys), count)
        return cls(list(map(tuple, keys)), np.frombuffer(arrays, "<f8", count), low, high, width)


def bin_width(at_least: float) -> float:
    """The next power of two, and no less than about a microsecond."""
    return 2.0 ** math.ceil(math.log2(max(at_least, 1e-6)))
