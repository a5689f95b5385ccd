"""Coded integers as two streams of bits, lowest bit first: unary bucket numbers, and low bits.

With the streams apart, every value's position comes from a running sum and no loop is needed.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.cursor import Cursor, varint
from wearwire.wire.errors import BadFrame
from wearwire.wire.packing import codes
from wearwire.wire.packing.codes import MAGNITUDES, Integers

_ONE = np.uint64(1)
_CUT_SHORT = "the packed columns are cut short"


def write(values: Integers, found: NDArray[np.int32], chosen: Integers, lengths: Integers) -> bytes:
    """Lists that lie end to end, given their values' magnitudes and each list's code."""
    keys = (chosen * MAGNITUDES).repeat(lengths) + found
    stops = codes.UNARY_LENGTH.take(keys).astype(np.int64).cumsum()
    # Bit 0 is a dummy for values with no unary part, and ones pad the last byte.
    ones = np.zeros((stops[-1] + 7 & -8) + 1, np.uint8)
    ones[stops] = 1
    ones[stops[-1] :] = 1
    unary = np.packbits(ones[1:], bitorder="little").tobytes()

    widths = codes.LOW_LENGTH.take(keys).astype(np.uint64)
    low = values.view(np.uint64) & (_ONE << widths) - _ONE
    ends = widths.cumsum()
    starts, size = ends - widths, int(ends[-1])
    word, shift = (starts >> 6).view(np.int64), starts & 63
    words = np.zeros(size // 64 + 2, np.uint64)
    np.add.at(words, word, low << shift)
    np.add.at(words[1:], word, low >> 64 - shift)
    return varint(len(unary)) + unary + words.tobytes()[: (size + 7) // 8]


class Reader:
    """Reads the streams of many frames in step, so that numpy is called once for them all."""

    def __init__(self, bodies: Sequence[Cursor], most_values: int) -> None:
        unary = [body.take(body.varint()) for body in bodies]
        low = [body.take(body.left) for body in bodies]
        if any(stream and stream[-1] < 0x80 for stream in unary):
            raise BadFrame("the unary stream does not end in a one")
        packed = np.frombuffer(b"".join([b"\x80", *unary]), np.uint8)
        # The leading byte gives the first value a one to count from.
        if np.bitwise_count(packed).sum() > most_values + 8 * len(bodies):
            raise BadFrame("the unary stream holds more values than the rows can use")
        ones = np.unpackbits(packed, bitorder="little").view(bool).nonzero()[0]
        self._buckets = np.append(ones[1:] - ones[:-1] - 1, 0)
        if self._buckets.max() >= MAGNITUDES:
            raise BadFrame("a unary number is too long")
        edges = ones.searchsorted(np.cumsum([8, *[8 * len(stream) for stream in unary]])) - 1
        self._bucket_at, self._bucket_end = edges[:-1].copy(), edges[1:]

        edges = np.cumsum([0, *[8 * len(stream) for stream in low]])
        self._bit_at, self._bit_end = edges[:-1].copy(), edges[1:]
        joined = b"".join([*low, bytes(16)])
        self._words = np.frombuffer(joined, np.uint64, len(joined) // 8)

    def read(self, chosen: Integers, lengths: Integers) -> Integers:
        """The next lists of each frame, end to end. Both arguments run frame by frame."""
        frames = len(self._bit_at)
        if not chosen.any():
            return np.zeros(lengths.sum(), np.int64)
        if chosen.view(np.uint64).max() >= codes.CODES:
            raise BadFrame("a list has an unknown code")
        stops = lengths.cumsum()
        unary = (lengths * (chosen & 3 > 0)).reshape(frames, -1)
        after = unary.cumsum(axis=1) + self._bucket_at[:, None]
        self._bucket_at = after[:, -1]
        index = ((after - unary).ravel() - (stops - lengths)).repeat(lengths)
        index += np.arange(len(index))
        keys = (chosen * MAGNITUDES).repeat(lengths)
        keys += self._buckets.take(index, mode="clip")
        widths = codes.WIDTH.take(keys)
        if widths.max(initial=0) == codes.NO_BUCKET:
            raise BadFrame("a value is longer than 64 bits")

        starts = np.zeros(len(keys) + 1, np.int64)
        starts[1:] = widths
        starts.cumsum(out=starts)
        counts = lengths.reshape(frames, -1).sum(axis=1)
        last = counts.cumsum()
        offsets = self._bit_at - starts[last - counts]
        self._bit_at = offsets + starts[last]
        if (self._bit_at > self._bit_end).any() or (self._bucket_at > self._bucket_end).any():
            raise BadFrame(_CUT_SHORT)
        starts = starts[:-1] + offsets.repeat(counts)
        word, shift = starts >> 6, (starts & 63).view(np.uint64)
        values = self._words.take(word) >> shift
        values |= self._words[1:].take(word) << 64 - shift
        values &= (_ONE << widths) - _ONE
        values |= codes.HIGH_BITS.take(keys)
        return values.view(np.int64)

    def finish(self) -> None:
        unread = np.maximum(self._bit_end - self._bit_at, self._bucket_end - self._bucket_at)
        if unread.max() > 7:
            raise BadFrame("bytes follow the packed columns")
