import gzip
from datetime import date, time

import edfio
import numpy as np
import pytest
from edfio import EdfAnnotation

from tests.recordings.made import by_subject, opened, samples, write_edf
from tests.support import invoke
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Kind, Role

DATED = {"recording": edfio.Recording(startdate=date(2021, 3, 4)), "starttime": time(22, 0)}


@pytest.mark.parametrize("name", ["r.edf", "r.bdf"])
def test_each_sample_is_what_edfio_reads_at_its_own_time(tmp_path, name, monkeypatch):
    monkeypatch.setattr("wearwire.tables.recordings.table.CELLS_AT_ONCE", 3000)
    rates = {"EEG": 128, "Resp": 10, "Temp": 0.5}
    path = write_edf(tmp_path / name, rates, 20, annotations=[EdfAnnotation(2, 1, "x")])
    table = opened(path)
    rows = table.read()
    for signal in (edfio.read_bdf if name == "r.bdf" else edfio.read_edf)(path).signals:
        seconds, values = samples(rows, signal.label)
        assert np.array_equal(values, signal.data)
        assert np.array_equal(seconds, np.arange(len(values)) / rates[signal.label])
        assert (rows.schema[signal.label].unit, rows.schema[signal.label].rate) == (
            "uV",
            rates[signal.label],
        )
    assert table.rows == len(rows) == 20 * (128 + 10 - 2)
    assert (rows.texts("annotation") == "x").sum() == 136
    assert by_subject(table, 500) == rows


def test_a_compressed_file_reads_the_same(tmp_path):
    path = write_edf(tmp_path / "r.edf", {"EEG": 10})
    (tmp_path / "r.edf.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert opened(tmp_path / "r.edf.gz").read() == opened(path).read()


def test_a_discontinuous_file_keeps_its_gaps(tmp_path):
    path = write_edf(
        tmp_path / "r.edf", {"EEG": 4}, 3, annotations=[EdfAnnotation(0, None, "begin")]
    )
    continuous = opened(path).read()
    content = path.read_bytes().replace(b"EDF+C", b"EDF+D")
    path.write_bytes(content.replace(b"+2\x14\x14\0\0\0", b"+7.5\x14\x14\0"))
    rows = opened(path).read()
    assert rows["time"].tolist() == [*(np.arange(8) / 4), 7.5, 7.75, 8, 8.25]
    assert np.array_equal(rows["EEG"], continuous["EEG"])
    path.write_bytes(content.replace(b"+2\x14\x14", b"+1\x14\x14"))
    with pytest.raises(DataError, match="data record 3 begins before the last one ends"):
        opened(path)


def test_annotations_without_a_duration_are_events(tmp_path):
    notes = [
        EdfAnnotation(1.02, None, "left"),
        EdfAnnotation(3, 0, "right"),
        EdfAnnotation(99, None, "left"),
    ]
    table = opened(write_edf(tmp_path / "r.edf", {"EEG": 10}, annotations=notes))
    rows = table.read()
    assert np.flatnonzero(~rows.missing(rows.schema.named(Role.EVENT))).tolist() == [10, 30]
    assert rows.texts("annotation")[[10, 30]].tolist() == ["left", "right"]
    assert table.warnings == ["left out 1 annotation(s) where no signal is recorded"]


def hypnogram(path, stages, **fields):
    notes = [EdfAnnotation(4 * n, 4, stage) for n, stage in enumerate(stages)]
    edfio.Edf([], annotations=notes, **DATED | fields).write(path)
    return path


def test_a_hypnogram_labels_the_recording_that_it_belongs_to(tmp_path):
    for name in ("SC4001E0-PSG", "SC4002E0-PSG", "SC4003E0-PSG"):
        write_edf(tmp_path / f"{name}.edf", {"EEG": 1}, 8, **DATED)
    hypnogram(tmp_path / "SC4001EC-Hypnogram.edf", ["W", "N1", "after the end"])
    hypnogram(tmp_path / "SC4002EH-Hypnogram.edf", ["R", "W"])
    hypnogram(tmp_path / "SC4004EC-Hypnogram.edf", ["N3"])
    table = opened(tmp_path)
    stages = [rows.texts("annotation")[[0, 4]].tolist() for rows in table.subject_batches()]
    assert stages == [["W", "N1"], ["R", "W"], [None, None]]
    assert table.schema.classes == ("N1", "R", "W")
    assert "SC4004EC-Hypnogram.edf, which has no signal and fits no" in table.warnings[0]


def test_a_named_hypnogram_is_placed_by_its_own_start(tmp_path):
    path = write_edf(tmp_path / "night.edf", {"EEG": 1}, 8, **DATED)
    late = hypnogram(tmp_path / "scored.edf", ["W", "R"], starttime=time(22, 0, 2))
    assert (
        opened(path, labels=late).read().texts("annotation").tolist()
        == [None] * 2 + ["W"] * 4 + ["R"] * 2
    )
    assert opened(late).read().texts("annotation").tolist() == ["W", "R"]


def test_nothing_that_identifies_the_patient_is_read(tmp_path):
    patient = edfio.Patient(code="MRN77", name="Test_Person", birthdate=date(1951, 8, 2))
    recording = edfio.Recording(startdate=date(2021, 3, 4), hospital_administration_code="WARD9")
    path = write_edf(tmp_path / "r.edf", {"EEG": 10}, patient=patient, recording=recording)
    schema = opened(path).schema
    shown = schema.to_json() + invoke("inspect", path, "--json").output.replace(str(path), "")
    assert not [word for word in ("MRN77", "Person", "1951", "WARD9") if word in shown]
    assert (schema.names, schema["time"].kind) == (("subject", "time", "EEG"), Kind.TIMESTAMP)


def field(start, text):
    return lambda old: old[:start] + text + old[start + len(text) :]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda old: old[:-1], "is cut short: it holds 9 data records, and its header claims 10"),
        (lambda old: old[:300], "is cut short within its header"),
        (lambda old: old[:100], "is cut short within its header"),
        (field(236, b"99999999"), "is cut short: .* claims 99,999,999"),
        (field(252, b"9999"), "is cut short within its header"),
        (field(184, b"256     "), "is damaged.* its own length"),
        (field(244, b"99999999"), "spans [0-9,]+ days"),
        (field(244, b"0       "), "is damaged.* no duration"),
        (field(256 + 216, b"-5      "), "is damaged"),
        (field(256 + 104, b"low     "), "is damaged"),
        (lambda old: b"time,value\n" * 100, "is damaged, or is not EDF"),
    ],
)
def test_a_fault_is_named_with_its_file_on_opening(tmp_path, change, message):
    path = write_edf(tmp_path / "r.edf", {"EEG": 10})
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(DataError, match=rf"r\.edf {message}"):
        opened(path)


def test_a_file_that_was_still_being_recorded_has_the_records_that_it_holds(tmp_path):
    path = write_edf(tmp_path / "r.edf", {"EEG": 10})
    path.write_bytes(field(236, b"-1      ")(path.read_bytes()))
    assert len(opened(path).read()) == 100
