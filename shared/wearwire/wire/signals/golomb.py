"""Whole numbers in the Exp-Golomb code, for the few that describe a frame's columns."""

import struct
from collections.abc import Iterable

import numpy as np

from wearwire.wire.errors import BadFrame
from wearwire.wire.packing.codes import Integers

# Numbers are read one at a time in Python, so their count bounds what a frame can cost.
MAX_NUMBERS = 65_536
MAX_BYTES = 1 << 18


class Writer:
    """Collects bits, highest first. `order` is the number of low bits that are always sent."""

    def __init__(self) -> None:
        self.parts: list[str] = []

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    @property
    def too_long(self) -> bool:
        return len(self.parts) > MAX_NUMBERS or len(self) > 8 * MAX_BYTES

    def unsigned(self, value: int, order: int = 0) -> None:
        value += 1 << order
        self.parts.append(f"{value:0{2 * value.bit_length() - 1 - order}b}")

    def signed(self, value: int, order: int = 0) -> None:
        self.unsigned(2 * value if value >= 0 else -2 * value - 1, order)

    def double(self, value: float) -> None:
        self.unsigned(int.from_bytes(struct.pack(">d", value)), 64)

    def many(self, values: Iterable[int]) -> None:
        """Signed numbers whose count the reader knows, after the order that suits them."""
        values = list(values)
        sizes = sorted(abs(value).bit_length() for value in values)
        self.unsigned(order := sizes[len(sizes) // 2] if sizes else 0)
        for value in values:
            self.signed(value, order)

    def runs(self, values: Integers) -> None:
        """The steps between values whose count and first the reader knows, as runs of equals."""
        if len(values) < 2:
            return
        steps = values[1:] - values[:-1]
        start = 0
        changes = (steps[1:] != steps[:-1]).nonzero()[0].tolist()
        self.unsigned(len(changes))
        if not changes:
            self.signed(int(steps[0]))
            return
        self.many(steps[[*changes, -1]].tolist())
        for last in changes:
            self.unsigned(last - start)
            start = last + 1

    def to_bytes(self) -> bytes:
        bits = "".join(self.parts)
        return (int(bits or "0", 2) << -len(bits) % 8).to_bytes((len(bits) + 7) // 8)


class Reader:
    """Reads what a peer wrote. Every number is checked against the largest that makes sense."""

    def __init__(self, data: bytes) -> None:
        if len(data) > MAX_BYTES:
            raise BadFrame(f"a description of {len(data):,} bytes; the limit is {MAX_BYTES:,}")
        self._bits = f"{int.from_bytes(data):0{8 * len(data)}b}"
        self._at, self._left = 0, MAX_NUMBERS

    def unsigned(self, most: int, order: int = 0) -> int:
        one = self._bits.find("1", self._at, self._at + 65)
        self._at, self._left = 2 * one - self._at + 1 + order, self._left - 1
        if one < 0 or self._at > len(self._bits):
            raise BadFrame("a number is cut short or too long")
        if self._left < 0:
            raise BadFrame(f"a description holds more than {MAX_NUMBERS:,} numbers")
        if (value := int(self._bits[one : self._at], 2) - (1 << order)) > most:
            raise BadFrame("a number in a description is out of range")
        return value

    def signed(self, most: int, order: int = 0) -> int:
        value = self.unsigned(2 * most, order)
        return -(value + 1) // 2 if value & 1 else value // 2

    def double(self) -> float:
        return float(struct.unpack(">d", self.unsigned((1 << 64) - 1, 64).to_bytes(8))[0])

    def many(self, count: int, most: int) -> list[int]:
        order = self.unsigned(63)
        return [self.signed(most, order) for _ in range(count)]

    def runs(self, first: int, count: int, most: int) -> Integers:
        """`count` values, at least one, whose steps are no larger than `most`."""
        changes = self.unsigned(count - 2) if count > 1 else 0
        if not changes:
            step = self.signed(most) if count > 1 else 0
            return np.arange(count) * step + first if step else np.full(count, first)
        steps = self.many(changes + 1, most)
        lengths = [self.unsigned(count) + 1 for _ in range(changes)]
        if (last := count - 1 - sum(lengths)) < 1:
            raise BadFrame("runs are longer than their column")
        return np.array([first, *steps]).repeat([1, *lengths, last]).cumsum()

    def finish(self) -> None:
        if len(self._bits) - self._at > 7 or "1" in self._bits[self._at :]:
            raise BadFrame("bits follow a description")


def count_runs(values: Integers) -> int:
    """How many runs `Writer.runs` would write, give or take one."""
    steps = values[1:] - values[:-1]
    return int(np.count_nonzero(steps[1:] != steps[:-1])) + 1
