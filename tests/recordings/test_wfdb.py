import shutil
from datetime import datetime
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread

import numpy as np
import pytest
import wfdb

from tests.recordings.made import annotate, by_subject, counts, opened, samples, write_wfdb
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Role


@pytest.fixture
def record(tmp_path):
    return write_wfdb(tmp_path / "db", "100", {"I": counts(1000), "II": counts(1000, 1)})


@pytest.fixture
def in_pieces(monkeypatch):
    monkeypatch.setattr("wearwire.tables.recordings.table.CELLS_AT_ONCE", 1500)


@pytest.mark.parametrize("fmt", ["16", "24", "32", "80", "212", "508", "516", "524"])
def test_each_sample_is_what_wfdb_reads(tmp_path, fmt, in_pieces):
    record = write_wfdb(tmp_path, "r", {"a": counts(999), "b": counts(999, 1)}, 125, fmt)
    table = opened(record)
    rows = table.read()
    assert np.array_equal(np.c_[rows["a"], rows["b"]], wfdb.rdrecord(record).p_signal)
    assert np.array_equal(rows["time"], np.arange(999) / 125)
    assert (rows.schema["a"].unit, rows.schema["a"].rate, table.rows) == ("mV", 125, 999)
    assert by_subject(table, 100) == rows


def test_differences_are_summed_from_the_start_wherever_a_span_begins(tmp_path, in_pieces):
    steps = counts(2000).astype(np.int8)
    (tmp_path / "r.dat").write_bytes(steps.tobytes())
    (tmp_path / "r.hea").write_text("r 1 100 2000\nr.dat 8 1 12 0 0 0 0 a\n")
    assert np.array_equal(by_subject(opened(tmp_path), 64)["a"], np.cumsum(steps))


def test_a_micro_sign_stays_in_its_unit(record):
    header = record.with_suffix(".hea")
    header.write_bytes(b"# made up\n\n" + header.read_bytes().replace(b"/mV", "/µV".encode(), 1))
    assert [column.unit for column in opened(record).schema.features] == ["uV", "mV"]


def test_a_header_without_a_length_takes_the_files(record, in_pieces):
    header = record.with_suffix(".hea")
    whole = opened(record).read()
    header.write_text(header.read_text().replace("100 2 100 1000", "100 2 100"))
    assert by_subject(opened(record), 64) == whole


@pytest.mark.parametrize("name", ["100", "100.hea", "100.dat", ".", "*.hea", "../db.zip"])
def test_a_record_is_found_by_any_of_its_names(record, name):
    shutil.make_archive(record.parent, "zip", record.parent)
    table = opened(record.parent / name)
    assert table.subjects == ("100",)
    assert np.array_equal(table.read()["II"], (counts(1000, 1) - 3) / 200)


def test_several_rates_share_rows_where_their_clocks_meet(tmp_path, in_pieces):
    signals = {"slow": counts(100), "two": counts(200, 1), "three": counts(300, 2)}
    table = opened(write_wfdb(tmp_path, "r", signals, rate=15.5))
    rows = table.read()
    assert table.rows == len(rows) == 400
    for name, values in signals.items():
        seconds, found = samples(rows, name)
        assert np.array_equal(seconds, np.arange(len(values)) / rows.schema[name].rate)
        assert np.array_equal(found, (values - 3) / 200)
    assert [column.rate for column in rows.schema.features] == [15.5, 31, 46.5]
    assert by_subject(table, 50) == rows


def test_segments_follow_each_other_and_a_gap_has_no_rows(tmp_path, in_pieces):
    write_wfdb(tmp_path, "m_1", {"II": counts(300), "ABP": counts(300, 1)})
    write_wfdb(tmp_path, "m_2", {"II": counts(200, 2)}, gain=50.0)
    (tmp_path / "m_layout.hea").write_text(
        "m_layout 2 100 0\n~ 0 1 16 0 0 0 0 II\n~ 0 1 16 0 0 0 0 ABP\n"
    )
    (tmp_path / "m.hea").write_text("m/4 2 100 1000\nm_layout 0\nm_1 300\n~ 500\nm_2 200\n")
    table = opened(tmp_path)
    rows, recorded = table.read(), np.r_[0:300, 800:1000]
    assert table.subjects == ("m",)
    assert np.array_equal(rows["time"], recorded / 100)
    expected = wfdb.rdrecord(tmp_path / "m").p_signal[recorded]
    assert np.array_equal(np.c_[rows["II"], rows["ABP"]], expected, equal_nan=True)
    assert by_subject(table, 64) == rows


def test_a_dated_record_has_timestamps_and_its_comments_stay_behind(tmp_path):
    fields = {"base_datetime": datetime(2020, 5, 1, 8, 30), "comments": ["Name: Test Person"]}
    rows = opened(write_wfdb(tmp_path, "r", {"a": counts(5000)}, 640, **fields)).read()
    microseconds = (rows["time"] - np.datetime64("2020-05-01T08:30")).astype(int)
    assert np.array_equal(microseconds, (np.arange(5000) * 3125 + 1) // 2)
    assert "Person" not in rows.schema.to_json()


def test_beats_are_points_with_a_mark_and_rhythms_are_intervals(record):
    annotate(record, {10: "(N", 50: "L", 150: "E", 200: "~", 400: "(VT", 450: "a", 600: "(N"})
    rows = opened(record, positive="V").read()
    assert {n: text for n, text in enumerate(rows.texts("beat")) if text} == {
        50: "N",
        150: "V",
        450: "S",
    }
    assert np.flatnonzero(~rows.missing(rows.schema.named(Role.EVENT))).tolist() == [50, 150, 450]
    assert (rows.schema.classes, rows.schema.positive) == (("N", "S", "V"), "V")
    rows = opened(record, label="rhythm").read()
    assert rows.texts("rhythm").tolist() == [None] * 10 + ["N"] * 390 + ["VT"] * 200 + ["N"] * 400
    assert (rows.schema.named(Role.EVENT), rows.schema.positive) == (None, "VT")
    assert [column.name for column in rows.schema.features] == ["I", "II"]
    unlabelled = opened(record, no_label=True).schema
    assert (unlabelled.named(Role.LABEL), unlabelled.named(Role.EVENT)) == (None, "event")


def test_another_annotator_is_a_label_by_its_suffix(record):
    annotate(record, {0: "N", 600: "A"}, "apn")
    assert opened(record, label="apn").read().texts("apn")[[0, 1, 600]].tolist() == ["N", None, "A"]


@pytest.mark.parametrize(
    ("suffix", "change", "message"),
    [
        (".dat", lambda old: old[:-1], r"100\.dat is cut short: it holds 999 .* claims 1,000"),
        (".dat", None, r"100\.dat is missing"),
        (
            ".hea",
            lambda old: old.replace(b" 1000\n", b" 99999999999999\n"),
            r"100\.dat is cut short",
        ),
        (".hea", lambda old: old.replace(b"100 2 ", b"100 3 "), r"100\.hea claims 3 signals"),
        (".hea", lambda old: old.replace(b".dat 16", b".dat 17"), "format 17 is not supported"),
        (".hea", lambda old: b"", r"100\.hea is damaged"),
        (".hea", None, r"needs its header, 100\.hea"),
        (".atr", lambda old: old[:-2], r"100\.atr is damaged, cut short"),
    ],
)
def test_a_fault_is_named_with_its_file_on_opening(record, suffix, change, message):
    annotate(record, {50: "N", 150: "V"})
    path = record.with_suffix(suffix)
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(DataError, match=message):
        opened(record.parent)


def test_mitdb_is_fetched_once_and_credited(record, tmp_path, monkeypatch, capsys):
    """A local server stands in for PhysioNet, which tests cannot reach."""
    annotate(record, {50: "N", 150: "V"})
    site = tmp_path / "site"
    files = shutil.copytree(record.parent, site / "files/mitdb/1.0.0")
    (files / "RECORDS").write_text("100\n")
    (files / "ANNOTATORS").write_text("atr\tbeats\n")
    (site / "content/mitdb/1.0.0").mkdir(parents=True)
    (site / "content/mitdb/index.html").write_text("<p>Version: 1.0.0</p>\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WEARWIRE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("wfdb.io.download.PN_CONTENT_URL", f"{address}/content/")
        monkeypatch.setattr("wfdb.io.download.config.db_index_url", f"{address}/files/")
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            samples_file = (files / "100.dat").rename(tmp_path / "aside")
            with pytest.raises(DataError, match="could not be fetched from PhysioNet"):
                opened("mitdb")
            assert not list((tmp_path / "cache").iterdir())
            samples_file.rename(files / "100.dat")
            first = opened("mitdb")
        finally:
            server.shutdown()
    assert "Moody and Mark" in first.notes[0]
    assert first.read() == opened("mitdb").read() == opened(record).read()
    assert not capsys.readouterr().out
    write_wfdb(tmp_path / "mitdb", "mine", {"I": counts(10)})
    assert opened("mitdb").subjects == ("mine",)
