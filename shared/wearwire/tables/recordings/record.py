"""What every format's reader gives: a record, with its signals and annotations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from wearwire.tables.recordings.spill import Spill

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class RegularClock:
    """`count` samples at `rate` a second, the first one `origin` seconds into the record."""

    rate: Fraction
    count: int
    origin: Fraction = Fraction(0)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """A fraction's own hash is slow."""
        return hash((self.rate.numerator, self.count, self.origin.numerator))

    @cached_property
    def end(self) -> float:
        """The last sample's time."""
        return float(self.origin + (self.count - 1) / self.rate)

    def samples_before(self, second: int) -> int:
        since = second * self.origin.denominator - self.origin.numerator
        samples = -(
            -since * self.rate.numerator // (self.origin.denominator * self.rate.denominator)
        )
        return min(max(samples, 0), self.count)

    def seconds(self, first: int, stop: int) -> Floats:
        return self._seconds(np.arange(first, stop, dtype=np.float64))

    def among(self, finer: "Clock", first: int, stop: int) -> slice | None:
        """Which of a finer clock's samples these of its own coincide with, if they all do."""
        if not isinstance(finer, RegularClock):
            return None
        step, start = finer.rate / self.rate, (self.origin - finer.origin) * finer.rate
        start, last = start + first * step, start + (stop - 1) * step
        whole = step.denominator == start.denominator == 1 and start >= 0 and last < finer.count
        return slice(int(start), int(last) + 1, int(step)) if whole else None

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
    """Samples at rising times, from `origin` to `end` seconds into the record."""

    count: int
    origin: float
    end: float
    times: Callable[[], Floats]
    rate = None

    @classmethod
    def of(cls, times: Floats, spill: "Spill | None" = None) -> "IrregularClock":
        """With a spill, the times are kept there and read when they are needed."""
        first, last = times[[0, -1]].tolist() if len(times) else (0.0, 0.0)
        if spill is None:
            return cls(len(times), first, last, lambda: times)
        request = Request(spill.add(times), 0, len(times))
        return cls(len(times), first, last, lambda: spill([request])[0])

    def samples_before(self, second: int) -> int:
        if self.origin < second <= self.end:
            return int(np.searchsorted(self.times(), second))
        return self.count if second > self.end else 0

    def seconds(self, first: int, stop: int) -> Floats:
        return self.times()[first:stop].copy()

    def among(self, finer: "Clock", first: int, stop: int) -> None:
        """Only its times can tell."""

    def nearest(self, seconds: Floats) -> Floats:
        """Between its samples such a clock is not running, so only their own times count."""
        return np.where(np.isin(seconds, self.times()), seconds, np.nan)


Clock = RegularClock | IrregularClock


class Request(NamedTuple):
    """Samples `first` up to `stop` of the signal that its reader knows as `key`."""

    key: Any
    first: int
    stop: int


Fetch = Callable[[Sequence[Request]], Sequence[Floats]]


@dataclass(frozen=True)
class Signal:
    """An unbroken stretch of one channel. Signals with the same `fetch` are read in one call.

    What is fetched is missing where it is one of the `codes`, and else multiplied by `scale`.
    """

    name: str
    unit: str | None
    clock: Clock
    fetch: Fetch
    key: Any
    codes: tuple[float, ...] = ()
    scale: float = 1.0

    def physical(self, fetched: Floats) -> Floats:
        if self.codes:
            fetched = np.where(np.isin(fetched, self.codes), np.nan, fetched)
        return fetched if self.scale == 1 else fetched * self.scale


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

    @cached_property
    def distinct(self) -> set[str]:
        return set(self.texts.tolist()) - {""}

    def within(self, end: float) -> "Annotations":
        """Without the intervals that lie outside a record of this length."""
        keep = np.isnan(self.ends) | ((self.ends > 0) & (self.onsets <= end))
        return Annotations(self.onsets[keep], self.ends[keep], self.texts[keep], self.known)

    def shares(self, end: float) -> Floats:
        """How much of a record each one labels: its seconds, or 1 for a point."""
        seconds = np.minimum(self.ends, end + 1) - np.maximum(self.onsets, 0)
        return np.where(np.isnan(seconds), 1.0, seconds)


@dataclass(eq=False)
class Record:
    """One recording of one subject. It has no field for a name, a birth date or a comment.

    `path` is the file that messages name, and `start` is in microseconds since 1970. There
    is a row at each of `moments`, with or without a sample. `files` keeps temporary copies alive.
    """

    path: str
    name: str
    signals: list[Signal]
    start: int | None = None
    annotations: dict[str, Annotations] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    moments: IrregularClock | None = None
    files: object = None

    @property
    def clocks(self) -> list[Clock]:
        own = dict.fromkeys(signal.clock for signal in self.signals)
        return [*own, self.moments] if self.moments else list(own)

    @property
    def end(self) -> float:
        """The seconds from its start to its last row."""
        return max(clock.end for clock in self.clocks)

    def give_rows_to_annotations(self) -> None:
        """For annotations that no regular signal carries."""
        onsets = np.unique(np.concatenate([[], *(a.onsets for a in self.annotations.values())]))
        if (onsets >= 0).any():
            self.moments = IrregularClock.of(onsets[onsets >= 0])


def exact(number: float) -> Fraction:
    """The ratio that a rate or a time stands for: 0.1 is a tenth."""
    return Fraction(number).limit_denominator(10**6)


def header_text(field: bytes) -> str:
    """The standards ask for ASCII. Writers also use UTF-8 and Latin-1, and pad with NUL."""
    try:
        text = field.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = field.decode("latin-1")
    return text.partition("\0")[0].strip()
