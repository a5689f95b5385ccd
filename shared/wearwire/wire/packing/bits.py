"""Coded integers as two streams of bits, lowest bit first: unary bucket numbers, and low bits.

With the streams apart, every value's position comes from a running sum and no loop is needed.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from wearwire.wire.cursor import Cursor, varint
from wearwire.wire.errors import BadFrame
from wearwire.wire.packing import codes
from wearwire.wire.packing.codes import MAGNITUDES, Integers

_LOW_BITS = np.array([(1 << width) - 1 for width in range(65)], np.uint64).view(np.int64)


def write(values: Integers, keys: Integers, counts: Integers) -> list[bytes]:
    """One body for each frame, which has `counts[i]` values. A key is a code and a magnitude."""
    stops, unary_ends, unary_edges = _lay_out(codes.UNARY_LENGTH.take(keys), counts)
    # A value with no unary part sets the one before it again, and ones pad a frame's last byte.
    ones = np.zeros(8 * unary_edges[-1] + 1, np.uint8)
    ones[stops] = 1
    for end, edge in zip(unary_ends, unary_edges[1:], strict=True):
        ones[end : 8 * edge + 1] = 1
    unary = np.packbits(ones[1:], bitorder="little").tobytes()

    widths = codes.LOW_LENGTH.take(keys)
    starts, _, low_edges = _lay_out(widths, counts)
    starts -= widths
    word, shift = starts >> 6, (starts & 63).view(np.uint64)
    values = values & _LOW_BITS.take(widths)
    words = np.zeros(low_edges[-1] // 8 + 2, np.uint64)
    np.add.at(words, word, values.view(np.uint64) << shift)
    np.add.at(words[1:], word, values.view(np.uint64) >> 64 - shift)
    low = words.tobytes()
    return [
        varint(b - a) + unary[a:b] + low[c:d]
        for (a, b), (c, d) in zip(pairwise(unary_edges), pairwise(low_edges), strict=True)
    ]


def positions(starts: Integers, lengths: Integers) -> Integers:
    """The ranges that have these starts and lengths, end to end."""
    found: Integers = (starts - lengths.cumsum() + lengths).repeat(lengths)
    found += np.arange(len(found))
    return found


def _lay_out(sizes: Integers, counts: Integers) -> tuple[Integers, list[int], list[int]]:
    """The bit at which each value and each frame ends, and the bytes at which frames meet."""
    ends, last = sizes.cumsum(), counts.cumsum() - 1
    if len(counts) > 1:
        padding = np.diff(-ends[last[:-1]], prepend=0) & 7
        ends[counts[0] :] += padding.cumsum().repeat(counts[1:])
    frame_ends = ends[last].tolist()
    return ends, frame_ends, [0, *[end + 7 >> 3 for end in frame_ends]]


class BitReader:
    """Reads the streams of many frames in step, so that numpy is called once for them all."""

    def __init__(self, bodies: Sequence[Cursor], most_values: int) -> None:
        unary = [body.take(body.varint()) for body in bodies]
        low = [body.take(body.left) for body in bodies]
        if any(stream and stream[-1] < 0x80 for stream in unary):
            raise BadFrame("the unary stream does not end in a one")
        # The first byte gives the first value a one to count from; the last keeps `take` in range.
        packed = np.frombuffer(b"".join([b"\x80", *unary, b"\x01"]), np.uint8)
        if np.bitwise_count(packed).sum() > most_values + 7 * len(bodies) + 2:
            raise BadFrame("the unary stream holds more values than the rows can use")
        ones = np.unpackbits(packed, bitorder="little").view(bool).nonzero()[0]
        self._buckets = ones[1:] - ones[:-1]
        self._buckets -= 1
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
        unary = (lengths * (chosen & 3 > 0)).reshape(frames, -1)
        after = unary.cumsum(axis=1) + self._bucket_at[:, None]
        self._bucket_at = after[:, -1]
        index = positions((after - unary).ravel(), lengths)
        keys = (chosen * MAGNITUDES).repeat(lengths)
        keys += self._buckets.take(index, mode="clip")
        widths = codes.WIDTH.take(keys)
        if widths.max(initial=0) == codes.NO_BUCKET:
            raise BadFrame("a value is longer than 64 bits")

        starts = np.zeros(len(keys) + 1, np.int64)
        widths.cumsum(out=starts[1:])
        counts = lengths.reshape(frames, -1).sum(axis=1)
        last = counts.cumsum()
        offsets = self._bit_at - starts[last - counts]
        self._bit_at = offsets + starts[last]
        if (self._bit_at > self._bit_end).any() or (self._bucket_at > self._bucket_end).any():
            raise BadFrame("the packed columns are cut short")
        starts = starts[:-1] + offsets.repeat(counts)
        word, shift = starts >> 6, (starts & 63).view(np.uint64)
        values = self._words.take(word) >> shift
        values |= self._words[1:].take(word) << 64 - shift
        low: Integers = values.view(np.int64) & _LOW_BITS.take(widths)
        return low | codes.HIGH_BITS.take(keys)

    def finish(self) -> None:
        unread = np.maximum(self._bit_end - self._bit_at, self._bucket_end - self._bucket_at)
        if unread.max() > 7:
            raise BadFrame("bytes follow the packed columns")
