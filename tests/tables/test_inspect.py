import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import wearwire.api as ww
from tests.support import invoke, invoke_json, real_data


def save(path, **columns):
    rows = zip(*columns.values(), strict=True)
    path.write_text("\n".join(",".join(map(str, row)) for row in [columns, *rows]))
    return path


def test_a_sound_table_has_no_warnings(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    path = save(tmp_path / "a.csv", x=rng.normal(y), births=rng.poisson(3, 200), y=y)
    result = invoke_json("inspect", path)
    assert (result["rows"], result["warnings"]) == (200, [])
    assert result["classes"] == {"0": 200 - y.sum(), "1": y.sum()}
    assert [(c["name"], c["type"], c["missing"]) for c in result["columns"]] == [
        ("x", "number", 0),
        ("births", "integer", 0),
        ("y", "integer", 0),
    ]


def test_each_fault_is_pointed_out(tmp_path):
    rng = np.random.default_rng(0)
    y = np.arange(200) >= 120
    columns = {
        "glucose": np.where(rng.random(200) < 0.1, 0, rng.integers(70, 180, 200)),
        "asthma": rng.choice([1, 2, 98], 200),
        "eeg": np.append(70_000, rng.normal(4200, 20, 199)),
        "dose": y + rng.random(200) / 2,
        "culture": np.where(y, "", rng.integers(10, 20, 200).astype(str)),
        "site": np.ones(200),
        "y": y * 1,
    }
    for values in columns.values():
        values[5] = values[4]
    path = save(tmp_path / "a.csv", id=range(200), **columns)
    warnings = "\n".join(invoke_json("inspect", path)["warnings"])
    for expected in (
        "'id' is not a feature",
        "--missing 'glucose=0'",
        "--missing 'asthma=98'",
        "'eeg' has 1 spike",
        "'dose' gives the label away",
        "these are missing: 'culture'",
        "the same wherever given: 'site'",
        "1 of 200 rows are repeated",
        "sorted by the label",
    ):
        assert expected in warnings


@pytest.mark.parametrize("text", ["x,y\n,\n1,\n", "x\ninf\n", "x,y\n0,a\n", "x,y\n99,1\n-inf,0\n"])
def test_tables_with_next_to_nothing(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert invoke_json("inspect", tmp_path / "a.csv")["rows"] >= 1


def test_cells_cannot_drive_the_terminal(tmp_path):
    output = invoke("inspect", save(tmp_path / "a.csv", x=[1, 2], y=["\x1b[2J", "b"])).stdout
    assert "\\x1b[2J" in output
    assert "\x1b" not in output


def test_reading_imports_no_pandas():
    script = """import sys
from wearwire.tables import DataOptions, open_table
open_table("breast-cancer", DataOptions(where="mean_area > 300", subject="mean_area")).read()
sys.exit("pandas" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 0


@pytest.mark.parametrize(
    ("name", "options", "rows", "positives"),
    [
        ("diabetes.csv", [], 768, 268),
        ("diabetes.arff", [], 768, 268),
        ("messidor_features.arff", [], 1151, 611),
        ("eeg_eye_state.arff", [], 14_980, 6723),
        ("chronic_kidney_disease_full.arff", [], 400, 250),
        ("kidney_disease.csv", [], 400, 250),
        ("mexico_covid.csv.gz", ["--positive=1"], 185_775, 54_346),
        (
            "israel_symptoms.csv.gz",
            ["--label=corona_result", "--positive=positive"],
            278_848,
            14_729,
        ),
        ("einstein_covid19.xlsx", ["--label=SARS-Cov-2 exam result"], 5644, 558),
        ("cardio_train.csv", [], 70_000, 34_979),
        ("daphnet.csv.gz", ["--positive=2"], 417_906, 16_799),
        ("older_people_rfid.csv.gz", [], 75_128, None),
        ("bidmc_vitals.csv", [], 25_493, None),
        ("arff/weka_airline.arff", [], 144, None),
        ("arff/weka_labor.arff", [], 57, 20),
        ("arff/weka_vote.arff", [], 435, 168),
        ("arff/weka_weather.numeric.arff", [], 14, 9),
        ("arff/liac_issue69.arff", [], 4, 2),
    ],
)
def test_public_files_have_their_published_counts(name, options, rows, positives):
    result = invoke_json("inspect", real_data(name), *options)
    assert (result["rows"], result["classes"].get(result["positive"])) == (rows, positives)


def test_advice_in_python_names_an_argument_that_works():
    frame = pd.DataFrame({"hr": [0, 0, *range(60, 90)], "ill": [0, 1] * 16})
    found = ww.inspect(frame)
    assert "add --missing 'hr=0'" in found.to_text()
    assert "add missing='hr=0'" in repr(found)
    assert "missing=" not in repr(ww.inspect(frame, missing="hr=0"))
