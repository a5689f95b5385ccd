"""Frames return exactly what went in, in few bytes, and as the specification says."""

import lzma

import numpy as np
import pytest
from hypothesis import given, settings

from tests.wire import specification
from tests.wire.samples import batch_of, batches, signals
from wearwire.wire.batch import Batch
from wearwire.wire.csv_size import csv_bytes, to_csv
from wearwire.wire.errors import DataError
from wearwire.wire.frame import (
    Header,
    decode,
    decode_many,
    encode,
    encode_many,
    header_bytes,
    most_rows,
    read_header,
    unpacked_bytes,
)
from wearwire.wire.limits import MAX_ROWS


def by_the_book(frame, schema):
    columns, texts, fields = specification.decode(frame, [c.kind for c in schema.columns])
    arrays = []
    for cells, column in zip(columns, schema.columns, strict=True):
        cells = np.array(cells, np.int64)
        if column.kind == "text":
            arrays.append(np.array([*texts, None], object)[cells])
        else:
            arrays.append(cells.astype(np.int32) if column.kind == "category" else cells)
    return Batch(schema, tuple(arrays)), fields


@pytest.mark.filterwarnings("error")
@settings(max_examples=200)
@given(batches())
def test_any_batch_comes_back_bit_for_bit(batch):
    frame = encode(batch, 1, 2)
    back = decode(frame, batch.schema)
    assert back == batch
    assert [array.dtype for array in back.arrays] == [array.dtype for array in batch.arrays]
    assert by_the_book(frame, batch.schema)[0] == batch


def test_the_specification_covers_every_step_that_the_encoder_takes():
    batch = signals(600)
    back, fields = by_the_book(encode(batch, 0, 0), batch.schema)
    assert back == batch
    specification.assert_every_step(fields)


@pytest.mark.parametrize("sizes", [[64] * 90, [0, 1, 2, 700, 17, 64, 3, 1, 0, 65, 700, 16], []])
def test_many_at_once_equals_one_at_a_time(sizes):
    whole = signals(sum(sizes))
    edges = np.cumsum([0, *sizes])
    parts = [whole.take(slice(start, start + size)) for start, size in zip(edges, sizes)]  # noqa: B905
    frames = [encode(part, 7, seq) for seq, part in enumerate(parts)]
    assert encode_many(parts, [(7, seq) for seq in range(len(parts))]) == frames
    assert decode_many(frames, whole.schema) == (whole, sizes)


def test_one_call_encodes_several_schemas():
    parts = [signals(8), batch_of(x=np.arange(8.0)), signals(8, seed=1)]
    frames = encode_many(parts, [(1, 0), (2, 0), (3, 9)])
    assert [decode(f, part.schema) for f, part in zip(frames, parts, strict=True)] == parts
    assert [read_header(frame)[:2] for frame in frames] == [(1, 0), (2, 0), (3, 9)]


@pytest.mark.parametrize("seq", [0, 127, 128, 2**56 - 1])
def test_the_header_comes_back_and_has_its_stated_size(seq):
    empty = batch_of(x=np.zeros(0))
    frame = encode(empty, 2**32 - 1, seq)
    assert read_header(frame) == Header(2**32 - 1, seq, empty.schema.digest)
    assert len(frame) == header_bytes(seq) + 1


@pytest.mark.parametrize(
    ("column", "bits"),
    [
        ("time", 3.5),
        ("walk", 7.5),
        ("smooth", 15.5),
        ("grid", 4.5),
        ("rounded_off", 2.5),
        ("computed", 15),
        ("single", 5),
        ("absent", 2.5),
        ("activity", 0.6),
    ],
)
def test_a_column_costs_little_more_than_its_information(column, bits):
    batch = batch_of(x=signals(1000)[column])
    assert 8 * len(encode(batch, 0, 0)) < bits * len(batch)


def test_frames_are_smaller_than_xz_of_csv():
    for rows in (1, 16, 64, 256):
        batch = signals(rows)
        assert len(encode(batch, 0, 0)) < len(lzma.compress(to_csv(batch)))


def test_lzma_is_used_only_where_it_is_smaller():
    rng = np.random.default_rng(0)
    notes = np.array([f"patient {number} is resting" for number in range(50)], object)
    assert encode(batch_of(note=notes), 0, 0)[0] == 0x13
    assert encode(batch_of(x=rng.integers(0, 2**16, 4000)), 0, 0)[0] == 0x12
    assert encode(batch_of(x=rng.integers(-(2**63), 2**63, 4000)), 0, 0)[0] == 0x10


def test_the_most_rows_fit_a_frame_even_as_random_bits(monkeypatch):
    for module in ("frame", "envelope"):
        monkeypatch.setattr(f"wearwire.wire.{module}.MAX_FRAME_BYTES", 100_000)
    schema = batch_of(**{f"c{at}": np.zeros(0) for at in range(1000)}).schema
    cells = np.random.default_rng(0).integers(-(2**63), 2**63, (1000, most_rows(schema)))
    batch = Batch(schema, tuple(cells.view(float)))
    frame = encode(batch, 0, 2**56 - 1)
    assert decode(frame, schema) == batch
    assert len(frame) > 90_000
    assert unpacked_bytes(frame, schema) == 2 * cells.nbytes


@pytest.mark.parametrize(
    ("batch", "numbers", "cause"),
    [
        (batch_of(x=np.zeros(MAX_ROWS + 1)), (0, 0), "at most 65,536"),
        (batch_of(**{f"c{at}": np.zeros(MAX_ROWS) for at in range(33)}), (0, 0), "33 columns"),
        (batch_of(x=np.array(["a" * 2**20] * 17, object)), (0, 0), "characters"),
        (batch_of(x=np.array([3], np.int32)), (0, 0), "'x' holds a category"),
        (batch_of(x=np.array(["\ud800"], object)), (0, 0), "not valid text"),
        (batch_of(x=np.array([1.5], object)), (0, 0), "not valid text"),
        (batch_of(x=np.zeros(2), y=np.zeros(3)), (0, 0), "differ in length"),
        (batch_of(x=np.zeros(1)), (2**32, 0), "32 bits"),
        (batch_of(x=np.zeros(1)), (0, -1), "no sign"),
    ],
)
def test_what_could_not_be_decoded_is_not_encoded(batch, numbers, cause):
    with pytest.raises(DataError, match=cause):
        encode(batch, *numbers)


@given(batches())
def test_csv_bytes_is_the_length_of_the_csv(batch):
    assert csv_bytes(batch) == len(to_csv(batch))


def test_csv_has_the_shortest_spelling():
    batch = batch_of(
        x=np.array([62.0, -0.0, np.nan]),
        activity=np.array([2, -1, 0], np.int32),
        note=np.array(['a,"b"', None, "c"], object),
        time=np.array(["2026-03-01T08:00:01", "NaT", "2026-03-02"], "datetime64[us]"),
    )
    assert to_csv(batch).decode() == (
        '62,löpa,"a,""b""",2026-03-01T08:00:01\n-0,,,\n,rest,c,2026-03-02\n'
    )
