from datetime import datetime

import edfio
import numpy as np
import pandas as pd
import pytest
import wfdb

from tests.recordings.made import annotate, counts, opened, samples, write_e4, write_edf, write_wfdb
from wearwire.tables.recordings.writing.records import write_records
from wearwire.wire.errors import DataError


def exported(table, path):
    pairs = zip(table.subjects or ["device"], table.subject_batches(), strict=True)
    return write_records(path, pairs)


@pytest.fixture
def record(tmp_path):
    signals = {"ECG": counts(4000, top=2000), "Resp": counts(1000, 1)}
    start = datetime(2020, 5, 1, 8, 30, 0, 250_000)
    record = write_wfdb(tmp_path / "in", "r", signals, 25, base_datetime=start)
    annotate(record, {10: "(N", 50: "N", 150: "V", 400: "(VT"})
    return record


def test_a_record_comes_back_from_wfdb_bit_for_bit(record, tmp_path):
    written = exported(opened(record), tmp_path / "out.hea")
    assert (written.files, written.rows, written.moved) == ([tmp_path / "out.hea"], 4000, {})
    before, after = opened(record).read(), opened(tmp_path / "out").read()
    assert after.schema.columns[1:] == before.schema.columns[1:]
    assert [a.tobytes() for a in after.arrays] == [a.tobytes() for a in before.arrays]
    assert wfdb.rdheader(tmp_path / "out").adc_gain == [200, 200]


@pytest.mark.parametrize("suffix", [".edf", ".bdf"])
def test_edf_keeps_each_count_with_its_unit_rate_and_annotations(record, tmp_path, suffix):
    rows, out = opened(record).read(), tmp_path / f"out{suffix}"
    assert not exported(opened(record), out).moved
    edf = (edfio.read_bdf if suffix == ".bdf" else edfio.read_edf)(out)
    assert [(s.label, s.physical_dimension, s.sampling_frequency) for s in edf.signals] == [
        ("ECG", "mV", 100),
        ("Resp", "mV", 25),
    ]
    for signal in edf.signals:
        assert np.allclose(signal.data, samples(rows, signal.label)[1], rtol=0, atol=1e-12)
    assert edf.startdatetime == rows["time"][0].item()
    notes = [(0.4, 15.6, "rhythm: N"), (2, None, "N"), (6, None, "V"), (16, 24, "rhythm: VT")]
    assert list(map(tuple, edf.annotations)) == notes
    again = opened(out).read()
    assert (again.schema.names, again.schema.classes) == (rows.schema.names, ("N", "V"))
    assert all(np.array_equal(again.texts(n), rows.texts(n)) for n in ("beat", "rhythm"))


@pytest.mark.parametrize("suffix", [".edf", ".hea"])
def test_values_that_came_from_edf_move_no_more_than_is_reported(tmp_path, suffix):
    table = opened(write_edf(tmp_path / "r.edf", {"EEG": 128, "Temp": 0.5}))
    moved = exported(table, tmp_path / f"out{suffix}").moved
    before, after = table.read(), opened(tmp_path / f"out{suffix}").read()
    assert np.array_equal(after["time"], before["time"])
    for name in ("EEG", "Temp"):
        error = np.abs(samples(after, name)[1] - samples(before, name)[1]).max()
        assert error <= moved.get(name, 1e-10) < 1e-3


def test_an_export_that_moves_values_names_a_format_that_does_not(tmp_path):
    table = opened(write_edf(tmp_path / "r.bdf", {"EEG": 128}))
    written = exported(table, tmp_path / "out.edf")
    assert list(written.moved) == ["EEG"]
    assert "EEG exactly; a name that ends in .parquet or .csv" in written.notes[-1]


def test_a_late_channel_has_gaps_and_an_irregular_one_becomes_annotations(tmp_path):
    table = opened(write_e4(tmp_path / "S01"))
    exported(table, tmp_path / "out.hea")
    before, after = table.read(), opened(tmp_path / "out").read()
    for name in ("ACC_x", "BVP", "EDA", "HR"):
        assert np.array_equal(samples(after, name), samples(before, name))
    assert "IBI: 0.784526 s" in wfdb.rdann(str(tmp_path / "out"), "atr").aux_note
    exported(table, tmp_path / "out.edf")
    notes = list(map(tuple, edfio.read_edf(tmp_path / "out.edf").annotations))
    assert {(0, 10, "BAD_ACQ_SKIP HR"), (2.515625, None, "IBI: 0.75 s")} <= set(notes)
    after = opened(tmp_path / "out.edf").read()
    assert (after.schema.classes, after.schema["tag"].categories) == ((), ("pressed",))
    for name in ("ACC_x", "BVP", "EDA", "HR"):
        assert np.allclose(samples(after, name), samples(before, name), rtol=0, atol=1e-6)


def test_each_subject_and_each_unbroken_stretch_is_a_record(tmp_path):
    frame = pd.DataFrame(
        {"bed": ["../a"] * 8 + ["b"] * 4, "t": [0, 1, 2, 3, 9000, 9001, 9002, 9004, 0, 1, 2, 3]}
    )
    frame["puls\u00e9"] = np.arange(12) + 60.5
    written = exported(opened(frame, subject="bed", time="t", no_label=True), tmp_path / "out.hea")
    assert [file.name for file in written.files] == ["out____a.hea", "out____a_2.hea", "out_b.hea"]
    later = wfdb.rdrecord(tmp_path / "out____a_2")
    assert (later.fs, later.sig_name) == (1, ["pulse"])
    assert np.array_equal(later.p_signal[:, 0], [64.5, 65.5, 66.5, np.nan, 67.5], equal_nan=True)
    assert written.notes == ["out____a_2.hea: its time 0 is 9000 in the readings"]


def test_readings_with_no_time_are_refused_and_leave_no_file(tmp_path):
    with pytest.raises(DataError, match="no time"):
        exported(opened("breast-cancer"), tmp_path / "out.edf")
    assert not list(tmp_path.iterdir())
