"""Whatever arrives, decoding gives a batch or BadFrame, quickly and in bounded memory."""

import contextlib
import json
import lzma
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.wire.samples import batch_of, batches, resealed, signals
from wearwire.wire.cursor import varint
from wearwire.wire.errors import BadFrame
from wearwire.wire.frame import (
    decode,
    decode_many,
    decode_schema,
    encode,
    encode_schema,
    is_schema,
    read_header,
)
from wearwire.wire.limits import MAX_FRAME_BYTES, MAX_ROWS, MAX_UNPACKED_BYTES

SAMPLE = signals(24)
FRAME = encode(SAMPLE, 5, 6)
NUMBERS = batch_of(x=np.zeros(1)).schema
TEXTS = batch_of(x=np.array(["a"], object)).schema
CATEGORIES = batch_of(x=np.zeros(1, np.int32)).schema


def forged(first, schema, rows, body):
    return resealed(bytes([first]) + bytes(5) + schema.digest + varint(rows) + body + bytes(4))


def squeezed(data):
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 0}]
    return lzma.compress(data, lzma.FORMAT_RAW, filters=filters)


def cell(value):
    return value.to_bytes(8, "little", signed=True)


def test_every_truncation_and_flipped_bit_is_refused():
    for at in range(len(FRAME)):
        flipped = FRAME[:at] + bytes([FRAME[at] ^ 1 << at % 8]) + FRAME[at + 1 :]
        for damaged in (FRAME[:at], resealed(FRAME[:at]), flipped):
            with pytest.raises(BadFrame):
                decode(damaged, SAMPLE.schema)


def test_a_damaged_frame_can_still_be_named():
    damaged = FRAME[:-1] + bytes([FRAME[-1] ^ 1])
    with pytest.raises(BadFrame, match="checksum"):
        read_header(damaged)
    assert read_header(damaged, verify=False) == read_header(FRAME)


@pytest.mark.filterwarnings("error")
@settings(max_examples=150)
@given(batches(), st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), max_size=3))
def test_damage_behind_a_good_checksum_raises_only_bad_frame(batch, changes):
    frame = bytearray(encode(batch, 0, 0))
    for at, byte in changes:
        frame[12 + at % (len(frame) - 16)] = byte
    with contextlib.suppress(BadFrame):
        decode(resealed(frame), batch.schema)


def test_a_damaged_frame_cannot_alter_its_neighbours():
    rng, decoded = np.random.default_rng(0), 0
    for _ in range(500):
        damaged = bytearray(FRAME)
        damaged[rng.integers(12, len(FRAME) - 4)] ^= 1 << rng.integers(8)
        with contextlib.suppress(BadFrame):
            batch, _ = decode_many([FRAME, resealed(damaged), FRAME], SAMPLE.schema)
            assert batch.take(slice(24)) == batch.take(slice(-24, None)) == SAMPLE
            assert batch.take(slice(24, -24)) == decode(resealed(damaged), SAMPLE.schema)
            decoded += 1
    assert 0 < decoded < 500


@pytest.mark.parametrize(
    ("schema", "first", "rows", "body", "cause"),
    [
        (NUMBERS, 0x20, 1, cell(0), "version"),
        (NUMBERS, 0x10, MAX_ROWS + 1, b"", "at most 65,536"),
        (NUMBERS, 0x10, 1, bytes(MAX_FRAME_BYTES), "the limit is"),
        (NUMBERS, 0x10, 2, cell(0), "do not make 2 rows"),
        (NUMBERS, 0x11, 1, b"\x08\x7fgarbage", "not LZMA2"),
        (NUMBERS, 0x11, 1, b"\x08" + squeezed(cell(0))[:-1], "does not unpack"),
        (NUMBERS, 0x11, 1, b"\x08" + squeezed(cell(0)) + b"x", "does not unpack"),
        (NUMBERS, 0x12, 1, b"\x03\xff\xff\xff" + b"x", "bytes follow"),
        (NUMBERS, 0x12, 1, b"\x01\xff", "cut short"),
        (NUMBERS, 0x12, 1, b"\x15" + bytes(20) + b"\x80", "too long"),
        (CATEGORIES, 0x10, 1, cell(3), "category"),
        (CATEGORIES, 0x10, 1, cell(2**32), "category"),
        (TEXTS, 0x10, 1, b"\x02a\xff" + cell(1), "does not hold"),
        (TEXTS, 0x10, 1, b"\x02\xc3\xff" + cell(0), "UTF-8"),
        (TEXTS, 0x10, 1, b"\x04a\xffb\xff" + cell(0), "more texts than cells"),
        (TEXTS, 0x10, 99, varint(2**18) + bytes(2**18 - 1) + b"\xff" + cell(0) * 99, "characters"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_refusal_names_the_cause(schema, first, rows, body, cause):
    with pytest.raises(BadFrame, match=cause):
        decode(forged(first, schema, rows, body), schema)


def test_another_schema_and_a_lower_limit_are_refused():
    with pytest.raises(BadFrame, match="another schema"):
        decode(FRAME, NUMBERS)
    with pytest.raises(BadFrame, match="at most 8"):
        decode(FRAME, SAMPLE.schema, max_bytes=1000)


def test_a_schema_comes_back_and_is_told_from_a_frame():
    for schema in (SAMPLE.schema, NUMBERS):
        assert is_schema(encode_schema(schema))
        assert decode_schema(encode_schema(schema)) == schema
    assert not is_schema(FRAME)
    assert not is_schema(b"")


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\xff",
        b"[" * 100_000,
        b"[[],[],null,1.0,null,false]",
        b" " + NUMBERS.to_json().encode(),
    ],
    ids=["empty", "binary", "deep", "no columns", "not canonical"],
)
def test_a_bad_schema_is_refused(body):
    with pytest.raises(BadFrame):
        decode_schema(resealed(b"\x14" + body + bytes(4)))


CAPPED = """
import json, resource, sys
from wearwire.wire import errors, frame, receipts, schema

with open("/proc/self/statm") as status:
    cap = int(status.read().split()[0]) * resource.getpagesize() + (64 << 20)
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
for text, message in json.load(sys.stdin):
    message = bytes.fromhex(message)
    try:
        if text:
            frame.decode(message, schema.Schema.from_json(text))
        elif frame.is_schema(message):
            frame.decode_schema(message)
        else:
            receipts.Receipt.from_bytes(message)
    except errors.BadFrame as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on address space is Linux's")
def test_bombs_are_turned_down_under_a_memory_cap():
    """Each would take 256 MiB or more, and the process may grow by 64."""
    # Every chunk resets LZMA2's state, so copies of a stream without its end mark chain up.
    zeros = squeezed(bytes(2**22))[:-1] * 64 + b"\0"
    wide = batch_of(**{f"c{at}": np.zeros(0) for at in range(1000)}).schema
    half = MAX_UNPACKED_BYTES // 2
    ones = varint(half) + b"\xff" * half
    bombs = [
        (NUMBERS, forged(0x11, NUMBERS, 1, varint(2**28) + zeros), "the limit is"),
        (NUMBERS, forged(0x11, NUMBERS, 1, varint(half) + zeros), "does not unpack"),
        (wide, forged(0x12, wide, MAX_ROWS, b"\x03\xff\xff\xff"), "holds at most"),
        (NUMBERS, forged(0x13, NUMBERS, 9, varint(len(ones)) + squeezed(ones)), "more values"),
        (None, resealed(b"\x15" + varint(2**28) + zeros + bytes(4)), "the limit is"),
        (None, resealed(b"\x17" + varint(100) + zeros + bytes(4)), "does not unpack"),
    ]
    sent = json.dumps([(schema and schema.to_json(), bomb.hex()) for schema, bomb, _ in bombs])
    command = [sys.executable, "-c", CAPPED]
    done = subprocess.run(command, input=sent, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    for line, (_, _, cause) in zip(done.stdout.splitlines(), bombs, strict=True):
        assert cause in line
