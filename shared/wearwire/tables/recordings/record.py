"""What every format's reader gives: a record, with its signals and annotations."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class RegularClock:
    """`count` samples at `rate` a second, the first one `origin` seconds into the record."""

    rate: Fraction
    count: int
    origin: Fraction = Fraction(0)

    @property
    def end(self) -> float:
        return float(self.origin + self.count / self.rate)

    def samples_before(self, second: int) -> int:
        return min(max(math.ceil((second - self.origin) * self.rate), 0), self.count)

    def seconds(self, first: int, stop: int) -> Floats:
        return self._seconds(np.arange(first, stop, dtype=np.float64))

    def nearest(self, seconds: Floats) -> Floats:
        """The time of the sample nearest to each, or NaN where the clock is not running."""
        numbers = np.floor((seconds - float(self.origin)) * float(self.rate) + 0.5)
        numbers[(numbers < 0) | (numbers > self.count)] = np.nan
        return self._seconds(np.minimum(numbers, self.count - 1))

    def _seconds(self, numbers: Floats) -> Floats:
        """One division of whole numbers, so that clocks which meet give exactly the same time."""
        step = self.rate.denominator * self.origin.denominator
        if self.origin or step != 1:
            numbers *= step
            numbers += self.origin.numerator * self.rate.numerator
        numbers /= self.origin.denominator * self.rate.numerator
        return numbers


@dataclass(frozen=True, eq=False)
class IrregularClock:
    """Samples at `times`, which are seconds into the record, each later than the last."""

    times: Floats
    rate = None

    @property
    def count(self) -> int:
        return len(self.times)

    @property
    def end(self) -> float:
        return float(self.times[-1]) if self.count else 0.0

    def samples_before(self, second: int) -> int:
        return int(np.searchsorted(self.times, second))

    def seconds(self, first: int, stop: int) -> Floats:
        return np.array(self.times[first:stop])

    def nearest(self, seconds: Floats) -> Floats:
        """Between its samples such a clock is not running, so only their own times count."""
        return np.where(np.isin(seconds, self.times), seconds, np.nan)


Clock = RegularClock | IrregularClock


class Request(NamedTuple):
    """Samples `first` up to `stop` of the signal that its reader knows as `key`."""

    key: Any
    first: int
    stop: int


Fetch = Callable[[Sequence[Request]], Sequence[Floats]]


@dataclass(frozen=True)
class Signal:
    """An unbroken stretch of one channel. Signals with the same `fetch` are read in one call."""

    name: str
    unit: str | None
    clock: Clock
    fetch: Fetch
    key: Any


@dataclass(frozen=True, eq=False)
class Annotations:
    """Texts from their `onsets` up to their `ends`, in seconds. A point's end is NaN.

    `known` lists classes that the format defines, whether or not they occur.
    """

    onsets: Floats
    ends: Floats
    texts: NDArray[np.object_]
    known: tuple[str, ...] = ()

    @classmethod
    def points(cls, onsets: Floats, texts: Any, known: tuple[str, ...] = ()) -> "Annotations":
        spelled = np.broadcast_to(np.array(texts, object), onsets.shape)
        return cls(onsets, np.full(len(onsets), np.nan), spelled, known)

    @property
    def are_points(self) -> bool:
        return bool(np.isnan(self.ends).all())


@dataclass(eq=False)
class Record:
    """One recording of one subject. It has no field for a name, a birth date or a comment.

    `path` is the file that messages name, and `start` is in microseconds since 1970.
    """

    path: str
    name: str
    signals: list[Signal]
    start: int | None = None
    annotations: dict[str, Annotations] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def exact(number: float) -> Fraction:
    """The ratio that a rate or a time stands for: 0.1 is a tenth."""
    return Fraction(number).limit_denominator(10**6)
