import csv
import json

import numpy as np
import pytest

from tests.models.samples import tremors
from tests.support import invoke, invoke_json
from wearwire.models import model_file
from wearwire.tables import write_table


def read(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def predict(model, text, folder, *options):
    (folder / "new.csv").write_text(text)
    invoke_json("predict", model, folder / "new.csv", "--out", folder / "risks.csv", *options)
    return read(folder / "risks.csv")


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """A table, newest first, in which a glucose of 0 means missing; and a model of it."""
    folder, rng = tmp_path_factory.mktemp("clinic"), np.random.default_rng(0)
    lines = ["id,when,glucose,stage,smoker,class"]
    for row, sick in enumerate(rng.integers(2, size=240)):
        glucose = round(rng.normal(100 + 40 * sick, 15)) * (row % 10 > 0)
        stage, smoker = rng.choice(["1", "2", "3a", "3b", "4a"]), rng.choice(["yes", "no"])
        lines.append(f"p{row},{1000 - row},{glucose},{stage},{smoker},{sick}")
    data, model = folder / "clinic.csv", folder / "model"
    data.write_text("\n".join(lines))
    options = ["--time", "when", "--missing", "*=0", "--category", "stage", "--method", "logistic"]
    result = invoke_json("train", data, "--out", model, *options)
    assert (result["method"], result["rows"], result["positive"]) == ("logistic", 240, "1")
    return data, model


def test_answers_follow_the_files_order_and_carry_what_identifies_a_row(clinic, tmp_path):
    data, model = clinic
    rows, given = predict(model, data.read_text(), tmp_path, "--time", "when"), read(data)
    assert list(rows[0]) == ["row", "id", "when", "input_class", "risk", "class"]
    assert [(r["id"], r["when"], r["input_class"]) for r in rows] == [
        (r["id"], r["when"], r["class"]) for r in given
    ]
    threshold = model_file.load(model).threshold
    assert all((float(r["risk"]) >= threshold) == (r["class"] == "1") for r in rows)
    assert np.mean([r["class"] == r["input_class"] for r in rows]) > 0.8
    chosen = predict(model, data.read_text(), tmp_path, "--where", '"when" <= 762')
    assert [(r["row"], r["id"]) for r in chosen] == [("239", "p238"), ("240", "p239")]


def test_a_small_file_is_read_as_the_training_file_was(clinic, tmp_path):
    def risks(text):
        return [float(row["risk"]) for row in predict(clinic[1], text, tmp_path)]

    usual = risks("glucose,stage,smoker\n130,2,yes\n,3a,no\n120,1,\n")
    assert risks("smoker,stage,glucose\nYes,2,130.0\n") == pytest.approx(usual[:1])
    assert risks("glucose,stage,smoker\n0,3a,no\n") == pytest.approx(usual[1:2])
    assert risks("glucose,stage,smoker\n120,1,\n") == pytest.approx(usual[2:])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("glucose,smoker\n1,no\n", [], "lacks columns that the model reads: 'stage'"),
        ("glucose,stage,smoker\nhigh,1,no\n", [], "'glucose' as numbers, but it holds 'high'"),
        ("glucose,stage,smoker\n1,1,7\n", [], "'smoker' as categories"),
        ("glucose,stage,smoker\n1,1,no\n", ["--window", 4], "leave out --window"),
    ],
)
def test_data_that_does_not_fit_exits_2(clinic, tmp_path, text, options, message):
    (tmp_path / "new.csv").write_text(text)
    out = tmp_path / "risks.csv"
    result = invoke("predict", clinic[1], tmp_path / "new.csv", "--out", out, *options)
    assert (result.exit_code, out.exists()) == (2, False)
    assert message in result.stderr


def test_bad_paths_and_options_exit_2(clinic, tmp_path):
    data, model = clinic
    out, before = tmp_path / "out.csv", data.read_text()
    for arguments, message in [
        (["predict", tmp_path / "none", data, "--out", out], "No such file"),
        (["predict", data, data, "--out", out], "not a wearwire model file"),
        (["predict", model, data, "--out", data], "would overwrite"),
        (["train", data, "--out", data], "would overwrite"),
        (["train", data, "--out", tmp_path / "none" / "model"], "there is no folder"),
        (["train", data, "--out", out, "--set", "C"], "NAME=VALUE"),
        (["train", data, "--out", out, "--require", "sensitivity"], "in quotes"),
        (["train", data, "--out", out, "--require", "luck>=1"], "knows no 'luck'"),
        (["train", data, "--out", out, "--require", "auc>=90"], "written 0.9"),
    ]:
        result = invoke(*arguments)
        assert result.exit_code == 2
        assert message in result.stderr
    assert data.read_text() == before


def test_windows_break_at_subjects_though_predict_is_not_told(tmp_path):
    data, model = tmp_path / "tremors.csv", tmp_path / "model"
    recording = tremors(3, 170)
    write_table(data, [recording.take(np.argsort(recording["time"], kind="stable"))])
    options = ["--subject", "subject", "--time", "time", "--window", 16, "--stride", 8]
    invoke_json("train", data, "--out", model, "--method", "logistic", "--set", "C=1", *options)
    rows = predict(model, data.read_text(), tmp_path)
    assert len(rows) == 510
    scored = [row for row in rows if row["risk"]]
    ends = [(f"s{subject}", time) for time in range(15, 170, 8) for subject in range(3)]
    assert [(row["subject"], float(row["time"])) for row in scored] == ends
    assert np.mean([float(row["class"]) == float(row["y"]) for row in scored]) > 0.85


def test_three_classes_get_a_probability_each(tmp_path):
    text = "x,kind\n" + "".join(f"{n % 3 * 10 + n / 100},{'abc'[n % 3]}\n" for n in range(60))
    (tmp_path / "kinds.csv").write_text(text)
    invoke_json("train", tmp_path / "kinds.csv", "--out", tmp_path / "m", "--method", "naive-bayes")
    for row in predict(tmp_path / "m", text, tmp_path):
        assert row["class"] == row["kind"]
        assert list(row)[-5:] == ["class", "probability", "p_a", "p_b", "p_c"]
        assert ("risk" in row, row["probability"]) == (False, row[f"p_{row['kind']}"])


def test_a_model_is_saved_only_if_it_meets_the_requirement(clinic, tmp_path):
    out = tmp_path / "model"
    train = ["train", clinic[0], "--out", out, "--method", "logistic", "--category", "stage"]
    refused = invoke(*train, "--require", "auc>=0.999", "--tries", 2, "--json")
    assert (refused.exit_code, out.exists()) == (1, False)
    assert "auc>=0.999" in refused.stderr
    assert json.loads(refused.stdout).items() >= {"accepted": False, "tries": 2}.items()

    result = invoke_json(*train, "--missing", "glucose=0", "--require", "sensitivity>=0.9")
    assert result["held_out_sensitivity"] >= 0.9
    assert result["held_out_specificity"] > 0.5
    assert (result["rows"], result["held_out_rows"]) == (180, 60)
    assert model_file.load(out).threshold == result["threshold"]


def test_a_requirement_cannot_be_met_by_recognising_a_patient(tmp_path):
    rng = np.random.default_rng(0)
    visits = [
        f"{patient},{mark + rng.normal(0, 1e-4):.6f},{patient % 2}"
        for patient, mark in enumerate(rng.normal(size=80))
        for _ in range(6)
    ]
    data = tmp_path / "visits.csv"
    data.write_text("\n".join(["patient_id,mark,sick", *rng.permutation(visits)]))
    options = ["--method", "decision-tree", "--require", "accuracy>=0.9", "--tries", 1]
    result = invoke("train", data, "--out", tmp_path / "model", *options)
    assert result.exit_code == 1
    assert "'patient_id' repeats" in result.stderr
