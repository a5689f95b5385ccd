"""The data options on recordings, and those that came with recordings on tables."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import wearwire.api as ww
from tests.recordings.made import (
    E4_START,
    annotate,
    by_subject,
    counts,
    opened,
    write_e4,
    write_ecg,
    write_wfdb,
)
from tests.support import invoke, invoke_json
from wearwire.models.dataset import Dataset
from wearwire.tables.recordings.condition import Condition
from wearwire.wire.batch import Batch
from wearwire.wire.classes import class_code
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Column, Kind, Schema


@pytest.fixture
def folder(tmp_path):
    """Patient 1 has two records, with the leads swapped in the second. Patient 2 lacks MLII."""
    one = write_wfdb(tmp_path / "db", "p1_a", {"MLII": counts(400), "V1": counts(400, 1)})
    write_wfdb(one.parent, "p1_b", {"V1": counts(300, 2), "MLII": counts(300, 3)})
    write_wfdb(one.parent, "p2_a", {"V1": counts(200, 4)}, unit="uV", gain=0.2)
    annotate(one, {0: "(N", 100: "(VT", 200: "(VF", 300: "(NOISE"})
    return one.parent


def test_channels_are_matched_by_name_and_in_one_unit(folder):
    table = opened(folder)
    first, swapped, other = table.subject_batches()
    assert np.array_equal(swapped["MLII"], (counts(300, 3) - 3) / 200)
    assert np.allclose(other["V1"], (counts(200, 4) - 3) / 200, rtol=1e-12)
    assert (len(first), other.missing("MLII").all(), table.schema["V1"].unit) == (400, True, "mV")
    assert "'V1' is converted from uV to mV" in table.warnings[0]
    write_wfdb(folder, "p3_a", {"V1": counts(10)}, unit="mmHg")
    assert opened(folder).schema["V1 (mmHg)"].unit == "mmHg"


def test_channel_leaves_out_the_records_that_lack_it(folder):
    table = ww.load(folder, channels=["mlii"]).table
    assert ([c.name for c in table.schema.features], table.subjects) == (["MLII"], ("p1_a", "p1_b"))
    assert table.warnings[0].endswith("p2_a")
    with pytest.raises(DataError, match=r"--channel: .* has no 'II'; it has 'MLII', 'V1'"):
        opened(folder, channel="II")


def test_a_pattern_makes_records_the_runs_of_a_subject(folder, monkeypatch):
    monkeypatch.setattr("wearwire.tables.recordings.table.CELLS_AT_ONCE", 2000)
    table = opened(folder, subject=r"p(\d)_")
    assert table.subjects == ("1", "2")
    assert table.read().texts("run")[[0, 400, 700]].tolist() == ["p1_a", "p1_b", "p2_a"]
    assert by_subject(table, 64) == table.read()


def test_batches_hold_subjects_side_by_side(folder):
    batches = list(opened(folder).batches(90))
    assert max(map(len, batches)) <= 90
    assert set(batches[0]["subject"]) == {0, 1, 2}
    assert all(a["time"].max() < b["time"].min() for a, b in pairwise(batches))


def test_several_positive_classes_count_as_one_and_keep_their_names(folder):
    table = opened(folder / "p1_a", positive=["VT", "vf", "VFL"])
    data = Dataset.of(table.read())
    assert data.classes == ("not VF | VFL | VT", "VF | VFL | VT")
    assert data.y.tolist() == [0] * 100 + [1] * 200 + [0] * 100
    assert "'VFL' does not occur" in table.notes[0]
    assert [class_code(text, data.classes, 1) for text in ("vt", "VFL", "N", "?")] == [1, 1, 0, -1]
    found = invoke_json("inspect", folder, "--positive", "VT", "--positive", "VF")
    assert (found["positive"], found["classes"]["VT"]) == ("VF | VT", 100)
    with pytest.raises(DataError, match="has no class"):
        opened(folder, positive=["AF", "AFL"])


def test_where_and_missing_apply_to_a_recording(folder):
    table = opened(folder, where="rhythm <> 'NOISE' AND time >= 1", missing={"V1": 0})
    rows = table.read()
    assert (table.rows, table.subjects, table.schema.classes) == (200, ("p1_a",), ("VF", "VT"))
    assert np.array_equal(rows.missing("V1"), counts(400, 1)[100:300] == 3)
    assert opened(folder, where="MLII IS NULL").subjects == ("p2_a",)
    with pytest.raises(DataError, match="--where"):
        opened(folder, where="pulse > 1")
    with pytest.raises(DataError, match="--sheet is for tables"):
        opened(folder, sheet="one")


def test_where_compares_categories_that_are_numbers_as_numbers():
    schema = Schema((Column("score", Kind.CATEGORY, categories=("-2", "0.5", "10")),))
    rows = Batch(schema, (np.array([0, 1, 2, -1], np.int32),))
    assert Condition("score < 2", schema)(rows).tolist() == [True, True, False, False]


def test_a_label_file_labels_a_recording_by_its_own_time(tmp_path):
    for name in ("01", "02"):
        write_e4(tmp_path / "e4" / name)
    labels = tmp_path / "labels.csv"
    labels.write_text(
        f"subject,start,end,label\n01,,,rest\n01,{E4_START + 1},{E4_START + 2},stress\n"
    )
    table = opened(tmp_path / "e4", labels=labels, channel="EDA")
    first, second = table.subject_batches()
    assert first.texts("label").tolist() == ["rest"] * 4 + ["stress"] * 5 + ["rest"] * 71
    assert second.missing("label").all()
    assert table.schema.positive == "stress"
    assert "no label for 1 subject(s), such as '02'" in table.warnings[0]
    labels.write_text("subject,start,end,label\n1,0,5,rest\n")
    with pytest.raises(DataError, match="the data has none of them"):
        opened(tmp_path / "e4", labels=labels)


def test_labels_that_miss_the_recording_are_refused(folder, tmp_path):
    (tmp_path / "labels.csv").write_text("subject,start,end,label\np1_a,5000,6000,stress\n")
    with pytest.raises(DataError, match="has none of its ranges"):
        opened(folder, labels=tmp_path / "labels.csv")


def test_channel_and_labels_apply_to_a_table_too(tmp_path):
    frame = pd.DataFrame(
        {"bed": list("aabb"), "hour": [1, 2, 1, 2], "hr": 60.5, "sex": list("ffmm")}
    )
    (tmp_path / "labels.csv").write_text("subject,start,end,label\na,1,2,well\nb,2,3,sick\n")
    keys = {"subject": "bed", "time": "hour"}
    table = opened(frame, channel="hr", labels=tmp_path / "labels.csv", **keys)
    assert (table.schema.names, table.schema.positive) == (("bed", "hour", "hr", "label"), "sick")
    assert table.read().texts("label").tolist() == ["well", "well", None, "sick"]
    assert next(table.batches()).texts("label").tolist() == ["well", None, "well", "sick"]
    assert opened(frame, channel="hr", label="sex").schema.names == ("hr", "sex")


def test_detected_beats_take_the_classes_of_the_annotated_ones(tmp_path, monkeypatch):
    monkeypatch.setattr("wearwire.tables.recordings.qrs.SECONDS_AT_ONCE", 25)
    beats = write_ecg(tmp_path, "r")
    annotate(tmp_path / "r", {sample + 12: code for sample, code in list(beats.items())[1:]})
    table = opened(tmp_path, detect="qrs")
    rows = table.read()
    events = np.flatnonzero(~rows.missing("event"))
    assert np.abs(events - list(beats)).max() < 10
    assert rows.texts("beat")[events].tolist() == [None, *list(beats.values())[1:]]
    assert "(100.00%)" in table.notes[0]
    (tmp_path / "r.atr").unlink()
    assert np.array_equal(opened(tmp_path, detect="qrs").read()["event"], rows["event"])


def test_detection_needs_an_ecg_and_finds_nothing_in_a_flat_one(tmp_path):
    record = write_wfdb(tmp_path, "r", {"chest": np.full(2000, 7)})
    with pytest.raises(DataError, match="name it with --channel"):
        opened(record, detect="qrs")
    assert opened(record, detect="qrs", channel="chest").read().missing("event").all()


def test_inspect_gives_each_channels_unit_rate_and_samples(tmp_path):
    found = invoke_json("inspect", write_e4(tmp_path / "S01.zip"))
    columns = {c["name"]: (c["unit"], c["rate"], c["samples"]) for c in found["columns"]}
    assert (found["subjects"], columns["EDA"], columns["IBI"]) == (1, ("uS", 4, 80), ("s", None, 2))


@pytest.mark.parametrize(
    ("name", "kind"), [("r.vhdr", "BrainVision"), ("r.gdf", "GDF"), ("r.mat", "MATLAB")]
)
def test_a_format_that_is_not_supported_is_named(tmp_path, name, kind):
    (tmp_path / name).write_bytes(bytes(range(256)))
    for source in (tmp_path, tmp_path / name):
        result = invoke("inspect", source)
        assert (
            result.exit_code,
            f"{name}: its format ({kind}) is not supported" in result.stderr,
        ) == (2, True)


def test_a_model_of_detected_beats_finds_them_in_a_record_with_no_annotations(tmp_path):
    for seed in range(3):
        write_ecg(tmp_path / "known", f"r{seed}", 30, seed=seed)
    model = ww.train(tmp_path / "known", "naive-bayes", positive="V", window="0.5s", detect="qrs")
    beats = write_ecg(tmp_path / "new", "r", 30, seed=9)
    (tmp_path / "new/r.atr").unlink()
    found = model.predict(tmp_path / "new")
    assert len(beats) - 3 <= len(found) <= len(beats)
    assert np.abs(found["time"].to_numpy()[:, None] * 200 - list(beats)).min(axis=1).max() < 10
