"""Recordings as their publishers made them. The counts are the publishers' own."""

import numpy as np
import pytest
import wfdb

import wearwire.api as ww
from tests.recordings.made import opened, samples
from tests.support import real_data


def published(name):
    return real_data("recordings") / name


def test_mitdb_has_de_chazals_beats():
    found = ww.inspect(published("mitdb"), channel="MLII").to_dict()
    assert found["classes"] == {"N": 45_866, "S": 944, "V": 3_788, "F": 415, "Q": 8}
    assert (found["subjects"], found["rows"]) == (22, 22 * 650_000)


def test_the_detector_finds_99_in_100_of_mitdbs_beats():
    found = total = 0
    for rows in opened(published("mitdb"), channel="MLII", detect="qrs").subject_batches():
        marks = wfdb.rdann(str(published("mitdb") / rows.texts("subject")[0]), "atr")
        beats = marks.sample[np.isin(marks.symbol, list("NLRejAaJSVEF/fQ"))] / 360
        detected = samples(rows, "event")[0]
        found += (
            np.searchsorted(detected, beats - 0.15) < np.searchsorted(detected, beats + 0.15)
        ).sum()
        total += len(beats)
    assert found / total > 0.99


@pytest.mark.parametrize("name", ["a103l", "binformats", "drive17a", "flacformats", "v102s"])
def test_each_storage_format_reads_as_wfdb_does(name, monkeypatch):
    monkeypatch.setattr(
        "wearwire.tables.recordings.table.CELLS_AT_ONCE", 1 << 19 if "formats" not in name else 100
    )
    path = published("wfdb-formats") / name
    batches, record = list(opened(path).batches()), wfdb.rdrecord(path, smooth_frames=False)
    for channel, values in zip(record.sig_name, record.e_p_signal, strict=True):
        found = np.concatenate([samples(rows, channel)[1] for rows in batches])
        assert np.array_equal(found, values[~np.isnan(values)])


@pytest.mark.parametrize(
    ("name", "options", "subjects", "cells"),
    [
        ("vfdb", {}, 13, 13 * 2 * 525_000),
        ("cpsc2021", {"subject": r"data_(\d+)_"}, 6, 2 * 902_662),
        ("wfdb-formats/drive17a", {}, 1, 1_071_412),
        ("edf/test_reduced.edf", {}, 1, 391_962),
        ("edf/short_psg.bdf", {}, 1, 3 * 30_000 + 4 * 300),
        ("edf/test_edf_overlapping_annotations.edf", {}, 1, 64 * 128 * 124),
        ("apple-health", {}, 1, 15),
        ("fitbit", {"subject": "Id", "time": "ActivityHour"}, 33, 4 * 22_099),
    ],
)
def test_each_recording_has_its_subjects_and_samples(name, options, subjects, cells):
    found = ww.inspect(published(name), **options).to_dict()
    assert found["subjects"] == subjects
    assert sum(c["samples"] for c in found["columns"] if c["role"] == "feature") == cells


def test_the_e4_sessions_take_their_labels():
    table = opened(published("e4"), labels=published("e4_labels.csv"))
    assert len(table.subjects) == 12
    assert all(set(np.unique(rows["label"])) >= {0, 1} for rows in table.subject_batches())
