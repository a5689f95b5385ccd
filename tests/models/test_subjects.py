"""People who repeat are found and held out, and ordinary columns are left alone."""

import csv
from pathlib import Path

import numpy as np
import pytest

import wearwire.api as ww
from tests.models.samples import QUICK
from tests.support import real_data
from wearwire.evaluation.cross_validation import MethodSpec, cross_validate, outer_split
from wearwire.models.dataset import Dataset, by_subject
from wearwire.tables import DataOptions, open_table
from wearwire.wire.schema import Role

FAULTS = Path(__file__).parent / "faults"
CODES = {
    "text": lambda rng, people: np.array([f"K-{n:x}" for n in rng.permutation(people)]),
    "counted": lambda rng, people: np.arange(people) + 1,
    "scattered": lambda rng, people: rng.choice(900_000, people, replace=False) + 100_000,
}


@pytest.fixture
def read(tmp_path):
    def read(columns, order=slice(None), **options):
        with (tmp_path / "table.csv").open("w", newline="") as file:
            rows = zip(*(np.asarray(c)[order].tolist() for c in columns.values()), strict=True)
            csv.writer(file).writerows([columns, *rows])
        return open_table(tmp_path / "table.csv", DataOptions(label="ill", **options)).read()

    return read


def subject(batch):
    return by_subject(batch).schema.named(Role.SUBJECT)


def visits(rng, people, each, own=1.0):
    """Whose each row is, and inputs that tell people apart but say nothing of their class."""
    who = np.repeat(np.arange(people), each)
    X = own * rng.normal(size=(people, 5))[who] + rng.normal(size=(len(who), 5)) * 0.7
    ill = (np.arange(people) >= people // 2)[who].astype(int)
    return who, dict(zip("abcde", X.T.round(2), strict=True)) | {"ill": ill}


@pytest.mark.parametrize(
    ("name", "time"),
    [("usubjid", None), ("device-first", None), ("with-time", None), ("with-time", "date")],
)
def test_reported_files_score_near_chance(name, time):
    rows = ww.load(FAULTS / f"subject-{name}.csv", time=time).labelled()
    data, split = outer_split(Dataset.of(rows), 3, 0)
    assert "30 subjects" in split.reason
    forest = MethodSpec("random-forest", settings=QUICK["random-forest"])
    results = cross_validate(data, split, [MethodSpec("logistic"), forest]).results
    assert all(result.predictions.auc() < 0.75 for result in results.values())


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize(("people", "each"), [(40, 2), (3000, 2), (30, 6), (10, 200)])
@pytest.mark.parametrize("codes", CODES)
def test_people_are_found_under_any_name(read, codes, people, each, shuffled):
    rng = np.random.default_rng(0)
    who, columns = visits(rng, people, each)
    columns = {
        "age": rng.integers(20, 90, people)[who],
        "zq": CODES[codes](rng, people)[who],
    } | columns
    data = Dataset.of(read(columns, rng.permutation(len(who)) if shuffled else slice(None)))
    assert data.inputs.names == ("age", *"abcde")
    assert len(set(data.subjects)) == people


@pytest.mark.parametrize("codes", CODES)
def test_one_diagnosis_each_is_enough(read, codes):
    rng = np.random.default_rng(0)
    who, columns = visits(rng, 40, 6, own=0)
    assert subject(read({"zq": CODES[codes](rng, 40)[who]} | columns)) == "zq"


@pytest.mark.parametrize(
    ("name", "people", "code"),
    [
        ("hospital_id", 40, lambda n: 37 * n + 10_000),
        ("county_file", 40, "F{}".format),
        ("date_of_birth", 40, lambda n: f"19{50 + n}-03-14"),
        ("zq", 40, lambda n: n * 89 % 241),
        ("zq", 40, lambda n: n + 2001),
        ("zq", 40, lambda n: 101 + n / 100),
        ("zq", 4, "P{}".format),
    ],
)
def test_every_sign_together_outweighs_a_name_or_the_look_of_the_values(read, name, people, code):
    rng = np.random.default_rng(0)
    who, columns = visits(rng, people, 400 // people)
    assert subject(read({name: list(map(code, who))} | columns, rng.permutation(400))) == name


def test_people_in_the_middle_of_a_wide_table(read):
    rng = np.random.default_rng(0)
    who, columns = visits(rng, 30, 6)
    left, right = ({f"{side}{n}": columns["a"] + n / 3 for n in range(40)} for side in "lr")
    assert subject(read(left | {"zq": who} | right | columns)) == "zq"


def test_a_dozen_kinds_of_alike_rows_stay_an_input(read):
    rng = np.random.default_rng(0)
    kind, columns = visits(rng, 12, 100)
    columns |= {"job": np.array(list("ABCDEFGHIJKL"))[kind], "ill": rng.random(1200) < kind / 11}
    assert subject(read(columns, rng.permutation(1200)[:1000])) is None


def test_an_id_comes_before_the_items_that_everyone_answered(read):
    rng = np.random.default_rng(0)
    who, columns = visits(rng, 30, 24)
    item = np.arange(720) % 24
    columns |= {f"trait{n}": rng.normal(size=24)[item] for n in range(5)}
    assert subject(read({"item": [f"Q{n}" for n in item], "id": who} | columns)) == "id"


def test_alike_inputs_are_enough(read):
    rng = np.random.default_rng(0)
    who, columns = visits(rng, 40, 6)
    assert subject(read({"zq": who} | columns | {"ill": rng.integers(2, size=240)})) == "zq"


@pytest.mark.parametrize("name", ["zq", "patient_id"])
def test_among_many_identifiers_the_person_is_chosen(read, name):
    rng = np.random.default_rng(0)
    who, columns = visits(rng, 60, 12)
    visit, device = np.arange(720) // 3, rng.integers(3, size=720)
    for column in "abcde":
        columns[column] += rng.normal(size=240)[visit] * 0.7 + rng.normal(size=3)[device]
    others = {
        "row_id": np.arange(720),
        "device": np.array(["patch", "ring", "watch"])[device],
        "site_id": who % 8,
        "visit_id": visit,
        "job": np.array(list("ABCDEFGHIJKL"))[who % 12],
        "income": rng.integers(10_000, 90_000, 60)[who],
    }
    assert subject(read(others | {name: CODES["text"](rng, 60)[who]} | columns)) == name


@pytest.mark.parametrize("rows", [60, 400, 5000])
def test_ordinary_columns_stay_inputs(read, rows):
    rng = np.random.default_rng(0)
    months, place, kind = rng.integers(60, size=rows), *rng.integers(20, size=(2, rows))
    risk = rng.normal(size=20)[kind] * 2 + months / 30 - 1
    ill = risk + rng.logistic(size=rows) > 0
    columns = {
        "edad": months + 20,
        "born": 700 - months,
        "pressure": (months + rng.normal(size=rows) * 5).round(1),
        "krankenhaus": [f"H{n}" for n in place],
        "assay": (rng.normal(size=20)[place] * 0.6 + rng.normal(size=rows)).round(2),
        "complaint": [f"R{n}" for n in kind],
        "fever": (2 * ill + rng.normal(size=rows)).round(2),
        "grade": rng.integers(6, size=rows) + 6 * ill,
        "device": rng.choice(["patch", "ring", "watch"], rows),
        "ill": ill.astype(int),
    }
    assert subject(read(columns)) is None


def test_copied_rows_make_no_measurement_a_person(read):
    rng = np.random.default_rng(0)
    columns = visits(rng, 100, 1)[1] | {"steps": rng.integers(20_000, size=100)}
    assert subject(read(columns, np.tile(np.arange(100), 3))) is None


def test_keep_overrules_the_data(read):
    who, columns = visits(np.random.default_rng(0), 30, 6)
    assert subject(read({"zq": who} | columns, keep=("zq",))) is None


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("own", [0, 1])
@pytest.mark.parametrize("codes", ["text", "counted"])
def test_no_window_spans_two_people(read, codes, own, timed):
    rng = np.random.default_rng(0)
    who, columns = visits(rng, 5 if own == 0 else 12, 40, own)
    columns |= {"zq": CODES[codes](rng, 12)[who], "owner": who + 0.5, "ill": who % 2}
    if timed:
        columns["t"] = np.arange(len(who)) % 40
    data = Dataset.of(read(columns, window=6, time="t" if timed else None))
    owner = data.X[..., data.inputs.names.index("owner")]
    assert "zq" not in data.inputs.names
    assert (owner == owner[:, :1]).all()


@pytest.mark.parametrize(
    ("file", "label", "found"),
    [
        ("diabetes.csv", None, None),
        ("messidor_features.arff", None, None),
        ("kidney_disease.csv", None, None),
        ("cardio_train.csv", None, None),
        ("older_people_rfid.csv.gz", "activity", "trial"),
    ],
)
def test_real_tables(file, label, found):
    assert subject(open_table(real_data(file), DataOptions(label=label)).read()) == found
