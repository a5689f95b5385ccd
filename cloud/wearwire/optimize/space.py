"""What may be searched. Optimisers move in the unit cube; each axis turns 0..1 into a value."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

Settings = dict[str, Any]


@dataclass(frozen=True)
class Linear:
    """A real number from `low` to `high`."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf:
            raise ValueError(f"{self} needs finite bounds, the lower one first")

    @property
    def size(self) -> float:
        return 1 if self.low == self.high else math.inf

    def value(self, share: float) -> float:
        return self.low * (1 - share) + self.high * share if self.size > 1 else self.low


@dataclass(frozen=True)
class Log(Linear):
    """A positive number whose every decade is as wide as the next."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low <= 0:
            raise ValueError(f"{self} needs bounds above zero")

    def value(self, share: float) -> float:
        value = math.pow(self.low, 1 - share) * math.pow(self.high, share)
        return float(min(max(value, self.low), self.high))


@dataclass(frozen=True)
class Integer(Linear):
    """A whole number from `low` to `high`, both included."""

    low: int
    high: int

    @property
    def size(self) -> int:
        return self.high - self.low + 1

    def value(self, share: float) -> int:
        return min(self.low + int(share * self.size), self.high)


@dataclass(frozen=True, init=False)
class Choice:
    """One of the values given: `Choice("rbf", "linear")`. Put those that are alike side by side."""

    values: tuple[Any, ...]

    def __init__(self, *values: Any) -> None:
        if not values:
            raise ValueError("a Choice needs at least one value")
        object.__setattr__(self, "values", values)

    @property
    def size(self) -> int:
        return len(self.values)

    def value(self, share: float) -> Any:
        return self.values[min(int(share * self.size), self.size - 1)]


@dataclass(frozen=True)
class Space:
    """What may be searched.

    Parameters
    ----------
    axes : for each setting's name, its `Linear`, `Log`, `Integer` or `Choice`.

    Examples
    --------
    >>> Space({"C": Log(0.01, 100), "degree": Integer(2, 4)}).decode([0.5, 1.0])
    {'C': 1.0, 'degree': 4}
    """

    axes: Mapping[str, Linear | Choice]

    def __post_init__(self) -> None:
        for name, axis in self.axes.items():
            if not isinstance(axis, Linear | Choice):
                raise ValueError(f"{name} must be a Linear, Log, Integer or Choice, not {axis!r}")

    @property
    def size(self) -> float:
        """How many different settings there are."""
        return math.prod(axis.size for axis in self.axes.values())

    def decode(self, point: Iterable[float]) -> Settings:
        pairs = zip(self.axes.items(), point, strict=True)
        return {name: axis.value(float(share)) for (name, axis), share in pairs}
