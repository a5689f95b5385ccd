"""The signal layout: exact, small, as specified, and safe on hostile bytes."""

import contextlib
import hashlib
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.wire import signal_specification
from tests.wire.recordings import (
    counts,
    cut,
    ecg,
    everything,
    microseconds,
    recording,
    several_rates,
)
from tests.wire.samples import batches, resealed
from wearwire.wire import frame, learning
from wearwire.wire.batch import Batch
from wearwire.wire.csv_size import to_csv
from wearwire.wire.cursor import Cursor, varint
from wearwire.wire.errors import BadFrame, DataError
from wearwire.wire.frame import Codec, cells_of, decode, decode_many, encode, is_signal
from wearwire.wire.learning import encode_stream
from wearwire.wire.limits import MAX_ROWS, MAX_SCHEMAS_PER_DAY
from wearwire.wire.schema import Column, Schema
from wearwire.wire.signals import codebook, golomb, reading, recursion, writing

GOLDEN = Path(__file__).parent / "golden"
# The SHA-256 of the readings as CSV, taken before they were encoded.
RECORDING = "05875e115572eef6b28762ee1bbaee121015465d15c7250093201680da9794ef"


@pytest.fixture(scope="module")
def golden():
    schema = frame.decode_schema((GOLDEN / "recording.schema").read_bytes())
    return (GOLDEN / "recording.frame").read_bytes(), schema


def payload(stream):
    frames, schemas = stream
    headers = sum(map(frame.header_bytes, range(len(frames))))
    return sum(map(len, [*frames, *map(frame.encode_schema, schemas.values())])) - headers


def test_the_golden_frame_uses_every_option_and_keeps_its_values(golden):
    data, schema = golden
    batch = decode(data, schema)
    assert hashlib.sha256(to_csv(batch)).hexdigest() == RECORDING
    cells, used = signal_specification.decode(data, schema.to_json())
    assert cells == cells_of(batch).tolist()
    assert used >= {
        *(f"where {n}" for n in range(5)),
        *(f"start {n}" for n in range(3)),
        *("clock 1", "denominator 2", "form 3", "form 23", "form 24", "thresholds 3", "span 48"),
        *("escape True", "halved True", "negative zero"),
    }


@pytest.mark.parametrize("make", [everything, lambda seconds: ecg(seconds * 200)])
def test_a_stream_decodes_exactly_here_and_by_the_specification(make):
    whole = make(16)
    frames, schemas = encode_stream(cut(whole, 300))
    assert all(map(is_signal, frames))
    assert any(schema.codebook for schema in schemas.values())
    assert decode_many(frames, whole.schema, find=schemas.get)[0] == whole
    for seq in (0, -1):
        schema = schemas[frame.read_header(frames[seq]).digest]
        cells, _ = signal_specification.decode(frames[seq], schema.to_json())
        assert cells == cells_of(cut(whole, 300)[seq]).tolist()


@settings(max_examples=80)
@given(batches().filter(len), st.booleans())
def test_any_cells_make_the_round_trip(batch, learned):
    cells, schema = cells_of(batch), batch.schema
    if learned:
        schema = codebook.learn(schema, [cells[:, : len(batch) // 2 + 1]] * 2)
    body = writing.write(cells, schema)
    assert reading.read(Cursor(body), len(batch), schema).tolist() == cells.tolist()


@settings(max_examples=40)
@given(st.integers(0, 2**32), st.integers(0, 44), st.integers(17, 700))
def test_steps_of_any_size_make_the_round_trip(seed, bits, rows):
    rng = np.random.default_rng(seed)
    walk = np.rint(rng.standard_cauchy(rows).clip(-99, 99) * 2.0**bits / 99).cumsum()
    batch = recording(np.arange(rows) / 250, a=(250, walk), b=(250, walk[::-1] // 3))
    assert decode(encode(batch, 0, 0), batch.schema) == batch


def test_the_loop_gives_the_same_without_numba(golden, monkeypatch):
    compiled = decode(*golden)
    monkeypatch.setattr(recursion, "compiled", lambda: recursion.decode_steps)
    assert decode(*golden) == compiled


def test_auto_is_never_larger_and_lzma_is_always_or_never_used():
    for batch in (ecg(20), ecg(3000), everything(2), ecg(0)):
        made = {codec: encode(batch, 0, 0, codec) for codec in Codec}
        assert all(decode(each, batch.schema) == batch for each in made.values())
        assert len(made[Codec.AUTO]) == min(map(len, made.values()))
        assert frame.uses_lzma(made[Codec.LZMA])
        assert not frame.uses_lzma(made[Codec.PLAIN])
    with pytest.raises(DataError, match="auto, lzma, plain"):
        encode(ecg(1), 0, 0, "zip")


def test_a_learned_codebook_repays_its_bytes():
    each = cut(ecg(36_000), 360)
    alone = sum(len(encode(batch, 0, seq)) for seq, batch in enumerate(each))
    stream = encode_stream(each)
    assert payload(stream) + 16 * len(each) < 0.9 * alone


@pytest.mark.parametrize("rate", [360, 128, 257, 1000])
def test_a_regular_clock_costs_nothing_a_row(rate):
    for clock in (lambda k: k / rate, lambda k: microseconds(k, rate)):
        short, long = (
            encode(recording(clock(np.arange(n) + 77_777), x=(rate, np.zeros(n))), 0, 0)
            for n in (500, 50_000)
        )
        assert len(long) <= len(short) + 1 < 60


@pytest.mark.parametrize("seed", range(12))
def test_physical_values_cost_what_their_counts_do(seed):
    """As wfdb computes them from a gain and a baseline, and as edfio does from a range."""
    rng, whole = np.random.default_rng(seed), counts(2000, seed)
    low, high = -round(rng.uniform(1, 9000), 2), round(rng.uniform(1, 9000), 3)
    gain = (high - low) / 65_535
    sizes = []
    for values in (
        whole.astype(float),
        (whole - rng.integers(-99_999, 99_999)) / rng.uniform(10, 40_000),
        np.round(whole * rng.uniform(0.1, 0.9), 2) + 0.0,
        (whole + (high / gain - 32_767)) * gain,
    ):
        batch = recording(np.arange(2000) / 360, x=(360, values))
        made = encode(batch, 0, 0)
        assert decode(made, batch.schema) == batch
        sizes.append(len(made))
    assert max(sizes) <= sizes[0] + 24


@pytest.mark.parametrize("stamped", [True, False])
@pytest.mark.parametrize("rates", [(360, 125, 1), (256, 64, 4)])
def test_several_rates_cost_what_their_channels_do_one_by_one(rates, stamped):
    whole = several_rates(40, rates, stamped)
    each, alone = cut(whole, len(whole) // 40), 0
    for column in whole.schema.features:
        rows = [batch.take(~batch.missing(column.name)) for batch in each]
        alone += payload(
            encode_stream([recording(b["time"], x=(column.rate, b[column.name])) for b in rows])
        )
    stream = encode_stream(each)
    assert decode_many(stream.frames, whole.schema, find=stream.schemas.get)[0] == whole
    assert payload(stream) <= 1.05 * alone


def test_a_signal_is_recognised_without_a_stated_rate():
    whole = ecg(9000)
    columns = tuple(replace(column, rate=None) for column in whole.schema.columns)
    frames, _ = encode_stream(cut(Batch(Schema(columns), whole.arrays), 64))
    assert not is_signal(frames[0])
    assert is_signal(frames[-2])


def test_no_length_of_stream_reaches_the_limit_on_schemas():
    position = fits = 0
    while position < 10**11:
        position, fits = learning._next_fit(position), fits + 1
    assert fits < MAX_SCHEMAS_PER_DAY / 2


def test_a_frame_needs_its_own_codebook(golden):
    data, schema = golden
    other = replace(schema, synthetic=True)
    for find in (None, lambda digest: None, lambda digest: other):
        with pytest.raises(BadFrame, match="another schema"):
            decode_many([data], schema.without_codebook, find=find)


def test_damage_behind_a_good_checksum_gives_a_batch_or_bad_frame(golden):
    data, schema = golden
    rng, refused = np.random.default_rng(0), 0
    for trial in range(240):
        damaged = bytearray(data)
        # The description comes first, and has the most ways to go wrong.
        damaged[rng.integers(13, 200 if trial % 3 else len(data) - 4)] ^= 1 << rng.integers(8)
        try:
            decode(resealed(damaged), schema)
        except BadFrame:
            refused += 1
    assert refused > 120
    for length in range(16, len(data), 47):
        with contextlib.suppress(BadFrame):
            assert len(decode(resealed(data[:length]), schema)) == 210


def test_a_damaged_codebook_gives_a_batch_or_bad_frame(golden):
    data, schema = golden
    rng, text = np.random.default_rng(0), schema.codebook
    for at in rng.integers(len(text), size=150):
        other = replace(schema, codebook=text[:at] + rng.choice(list("A/g9é")) + text[at + 1 :])
        with contextlib.suppress(BadFrame):
            assert len(decode(resealed(data[:6] + other.digest + data[12:]), other))
    with pytest.raises(BadFrame, match="base64"):
        frame.decode_schema(frame.encode_schema(replace(schema, codebook="é")))


def test_a_description_of_endless_runs_is_refused_quickly():
    schema, out = Schema(tuple(Column(f"c{n}") for n in range(32))), golomb.Writer()
    out.unsigned(0)
    for _ in range(4):
        for number in (0, 2, 0, 0, 0, 0, 0, 0, 0):
            out.unsigned(number)
        out.runs(np.arange(MAX_ROWS) % 2)
        out.unsigned(0)
    body = varint(2 * len(out.to_bytes())) + out.to_bytes()
    start = time.process_time()
    with pytest.raises(BadFrame, match="65,536 numbers"):
        decode(
            resealed(b"\x1a" + bytes(5) + schema.digest + varint(MAX_ROWS) + body + bytes(4)),
            schema,
        )
    assert time.process_time() - start < 2
