"""`wearwire compress`, and the figures behind it."""

import lzma
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given, settings

from tests.support import invoke, invoke_json, real_data
from tests.wire.recordings import cut, ecg
from tests.wire.samples import batch_of, batches, signals
from wearwire.replay.sweep import Stream, sample, sweep, wire_bytes
from wearwire.replay.sweep_codecs import CodecChain, Compressor, codecs
from wearwire.wire import topics
from wearwire.wire.csv_size import to_csv
from wearwire.wire.errors import WearwireError
from wearwire.wire.frame import encode, encode_schema
from wearwire.wire.learning import encode_stream
from wearwire.wire.limits import MAX_ROWS

CODECS = codecs(signals(64))


def measure(batch, size, names, **options):
    return list(sweep([Stream(batch)], [size], list(names), **options))


@pytest.fixture
def vitals(tmp_path):
    path = tmp_path / "vitals.csv"
    lines = [f"{row / 4},{60 + row * 7 % 23},{36 + row % 9 / 10}" for row in range(100)]
    path.write_text("\n".join(["seconds,pulse,celsius", *lines]))
    return path


def test_every_codec_is_charged_the_same_header():
    batch = signals(64)
    found = {result.codec: result for result in measure(batch, 64, CODECS, period=0.5)}
    text, frame = to_csv(batch), encode(batch, 0, 0)
    assert found["wearwire"].bytes_per_row == len(frame) / 64
    assert found["wearwire"].ratio == len(text) / len(frame)
    assert found["csv"].bytes_per_row == (16 + len(text)) / 64
    assert found["xz-csv"].bytes_per_row == (16 + len(lzma.compress(text))) / 64
    assert found["lzma-csv"].bytes_per_row < found["xz-csv"].bytes_per_row - 50 / 64
    assert found["wearwire"].wait_seconds == 31.5


def test_mqtt_overhead_is_two_publish_packets():
    up, down = topics.up("default", "device-1"), topics.down("default", "device-1")
    assert wire_bytes(0, 200) == (1 + 2 + 2 + len(up) + 200) + (1 + 1 + 2 + len(down) + 10)


@settings(max_examples=30)
@given(batches().filter(len))
def test_every_format_makes_its_round_trip_on_any_batch(batch):
    plain = [name for name in codecs(batch) if "-" not in name]
    assert len(measure(batch, len(batch), plain)) == len(plain)


def test_a_codec_that_loses_anything_gives_no_figure():
    csv = CODECS["csv"].format
    rounding = replace(csv, write=lambda b, seq: [to_csv(batch_of(x=b["x"].round()))])
    for lossy in (CodecChain(rounding), CodecChain(csv, Compressor(lambda text: text[1:], bytes))):
        stream = Stream(batch_of(x=np.array([0.5, 1.25])))
        stream.codecs["lossy"] = lossy
        with pytest.raises(WearwireError, match="did not return"):
            list(sweep([stream], [2], ["lossy"]))


def test_binary_is_as_small_as_a_recorders_own_file():
    """Two 11-bit channels in physical units and a regular clock take 22 bits a row."""
    counts = np.random.default_rng(0).integers(2048, size=(2, 4096))
    batch = batch_of(
        clock=(np.arange(4096) / 360).round(5), a=counts[0] / 204.8, b=counts[1] * 0.005 - 5
    )
    ours, binary, text = measure(batch, 4096, ("wearwire", "binary", "csv"))
    assert binary.bytes_per_row == pytest.approx(22 / 8, abs=0.01)
    assert ours.binary_ratio == pytest.approx(binary.bytes_per_row / ours.bytes_per_row, 0.01)
    assert ours.binary_ratio < 1 < ours.ratio
    assert (text.bits_per_sample, text.max_error) == (pytest.approx(text.bytes_per_row * 8 / 3), 0)


def test_samples_are_full_batches_from_end_to_end():
    found = sample(batch_of(x=np.arange(1005.0)), 10, 3)
    assert {seq: batch["x"][0] for seq, batch in found.items()} == {0: 0, 50: 500, 99: 990}
    assert {len(batch) for batch in found.values()} == {10}


def test_a_file_longer_than_a_frame_goes_as_several():
    rows = MAX_ROWS + 2
    (result,) = measure(batch_of(x=np.zeros(rows)), rows, ["wearwire"])
    half = encode(batch_of(x=np.zeros(rows // 2)), 0, 0)
    assert result.bytes_per_row == 2 * len(half) / rows


def test_the_command_sweeps_sizes_and_codecs(vitals):
    result = invoke_json("compress", vitals, "--no-label", "--time", "seconds", "--batches", 2)
    assert (result["rows"], result["whole_file"], result["rate"]) == (100, True, 4)
    found = {(line["batch_rows"], line["codec"]) for line in result["results"]}
    names = [*CODECS, "flac", *["pcodec"] * bool(find_spec("pcodec"))]
    assert found == {(size, codec) for size in (1, 16, 64, 100) for codec in names}


def test_the_command_prints_a_table_draws_a_plot_and_says_what_it_left_out(vitals, tmp_path):
    options = ["--batch-rows", "all", "--max-rows", 50, "--codec", "zstd-csv"]
    result = invoke("compress", vitals, *options, "--plot", tmp_path / "sweep.svg")
    assert result.stdout.splitlines()[1].split()[:2] == ["50", "zstd-csv"]
    assert "first 50 rows" in result.stderr
    assert "zstd-csv" in (tmp_path / "sweep.svg").read_text()


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--batch-rows", "0", "number of rows"),
        ("--codec", "gzip", "choose from wearwire"),
        ("--plot", "sweep.doc", ".png"),
        ("--max-error", "seconds=x", "--max-error"),
        ("--codec", "sz3", "not available"),
        ("--rate", "nan", "--rate"),
    ],
)
def test_a_bad_option_is_named(vitals, option, value, cause):
    result = invoke("compress", vitals, option, value)
    assert result.exit_code == 2
    assert cause in result.stderr


def test_frames_of_the_eeg_are_under_half_of_xz():
    options = ["--batch-rows", 64, "--codec", "wearwire", "--codec", "xz-csv"]
    ours, xz = invoke_json("compress", real_data("eeg_eye_state.arff"), *options)["results"]
    assert xz["bytes_per_row"] > 2.1 * ours["bytes_per_row"]


def test_codebooks_are_counted_as_a_device_would_send_them():
    whole = ecg(7200)
    frames, schemas = encode_stream(cut(whole, 360))
    once = [encode_schema(schema) for schema in schemas.values() if schema.codebook]
    ours, flac, forced, plain = measure(whole, 360, ["wearwire", "flac", "lzma", "plain"])
    assert once
    assert ours.bytes_per_row == pytest.approx(sum(map(len, [*frames, *once])) / 7200)
    assert ours.bits_per_sample < flac.bits_per_sample < 8
    assert (forced.lzma_share, plain.lzma_share, flac.lzma_share) == (1, 0, None)


def test_a_bounded_error_is_measured_about_the_mean():
    exact = ecg(3600)
    stream = Stream(exact, 0.025)
    names = [name for name in ("wearwire", "flac", "pcodec", "sz3") if name in stream.codecs]
    ours, *peers = sweep([stream], [3600], names)
    errors = [(stream.data[name] - exact[name], exact[name].std()) for name in ("I", "II")]
    assert ours.prd == pytest.approx(np.mean([100 * np.mean(e**2) ** 0.5 / s for e, s in errors]))
    assert ours.max_error == max(np.abs(error).max() for error, _ in errors)
    assert all(0.02 < result.max_error <= 0.025 + 1e-12 for result in (ours, *peers))


def test_the_command_shows_what_an_error_does_to_a_model(tmp_path):
    invoke_json("train", "breast-cancer", "--method", "naive-bayes", "--out", tmp_path / "model")
    options = ["--codec", "wearwire", "--batch-rows", 64, "--model", tmp_path / "model"]
    fine, coarse = (
        invoke_json("compress", "breast-cancer", *options, "--max-error", bound)["model"]
        for bound in ("mean_area=0.5", 10)
    )
    assert fine["examples"] == coarse["examples"] == 569
    assert fine["classes_changed"] == 0 < coarse["classes_changed"]
    assert coarse["auc_rounded"] < coarse["auc_exact"] == fine["auc_exact"]
    text = invoke("compress", "breast-cancer", *options, "--max-error", 10).stdout
    assert "PRD" in text
    assert "classes changed" in text
