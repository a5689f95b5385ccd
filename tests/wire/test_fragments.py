import random
import struct
import tracemalloc
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wearwire.wire import fragments
from wearwire.wire.fragments import SMALLEST_LIMIT, Reassembler, split
from wearwire.wire.limits import MAX_FRAME_BYTES


def message(size, seed=0):
    return b"\x12" + random.Random(seed).randbytes(size - 1)


def joined(reassembler, payloads, topic="t"):
    return [whole for p in payloads if (whole := reassembler.add(topic, p)) is not None]


@given(st.integers(1, 5000), st.integers(SMALLEST_LIMIT, 2000))
def test_fragments_fit_the_limit_and_join_to_the_same_bytes(size, limit):
    parts = split(message(size), limit)
    assert max(map(len, parts)) <= limit
    assert joined(Reassembler(), parts) == [message(size)]


def test_the_largest_frame_goes_in_fragments():
    parts = split(message(MAX_FRAME_BYTES), 120_000)
    assert max(map(len, parts)) <= 120_000
    assert joined(Reassembler(), parts) == [message(MAX_FRAME_BYTES)]


def test_a_loss_is_mended_by_the_next_attempt_and_messages_do_not_mix():
    reassembler = Reassembler()
    first, second = (split(message(1000, seed), 256) for seed in (1, 2))
    assert joined(reassembler, first[:2] + first[3:] + second[:-1]) == []
    assert joined(reassembler, second[-1:], topic="another") == []
    assert joined(reassembler, first[1:] + second[-1:]) == [message(1000, 1), message(1000, 2)]


@pytest.mark.parametrize(
    "body", [b"", b"abcd\x02\x00too long", b"abcd\xff\xff\xff\x7f\x00past the limit"]
)
def test_a_bad_fragment_passes_through_to_be_quarantined(body):
    sealed = b"\x18" + body + struct.pack("<I", zlib.crc32(b"\x18" + body))
    damaged = split(message(1000), 256)[0][:-1]
    assert joined(Reassembler(), [sealed, damaged, b""]) == [sealed, damaged, b""]


def test_unfinished_messages_are_bounded(monkeypatch):
    monkeypatch.setattr(fragments, "MAX_PARTIAL_BYTES", 1 << 20)
    reassembler, parts = Reassembler(), split(message(100_000), 50_000)
    tracemalloc.start()
    for n in range(200):
        reassembler.add(str(n), parts[0])
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 2 << 20
    assert joined(reassembler, parts[1:], topic="199") == [message(100_000)]
