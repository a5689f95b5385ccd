"""Roles, classes, and the options that choose rows and columns."""

import pytest

from tests.support import invoke, invoke_json
from wearwire.tables import DataOptions, open_table
from wearwire.tables.engine import Engine
from wearwire.wire.classes import conventional
from wearwire.wire.errors import DataError, WearwireError
from wearwire.wire.schema import Role

VISITS = (
    "age,glucose,sex,result\n30,0,f,1\n41,120.5,m,2\n52,0.0,f,3\n63,99,m,1\n74,80,f,2\n8,7,m,2\n"
)


@pytest.mark.parametrize(
    ("negative", "positive"),
    [
        ("0", "1"),
        ("-1", "1"),
        ("2", "1"),
        ("N", "Y"),
        ("FALSE", "TRUE"),
        ("notckd", "ckd"),
        ("non-diabetic", "diabetic"),
        ("No Disease", "Disease"),
        ("tested_negative", "tested_positive"),
        ("normal", "not normal"),
        ("stable", "unstable"),
        ("pass", "fail"),
        ("Nein", "Ja"),
        ("non", "oui"),
    ],
)
def test_the_conventional_positive(negative, positive):
    assert conventional([negative, positive]) == conventional([positive, negative]) == positive


def test_without_a_convention_the_rarer_class_is_positive(table):
    found = table("x,y\n1,M\n2,M\n3,F\n5,M\n")
    assert found.schema.positive == "F"
    assert "the rarer" in found.notes[0]


def test_positive_among_many_classes(table):
    assert table(VISITS).schema.positive is None
    schema = table(VISITS, positive="3.0").schema
    assert (schema.classes, schema.positive) == (("1", "2", "3"), "3")


def test_measurements_are_not_taken_for_classes(table):
    assert table("x,spo2\n" + "1,97\n2,98\n" * 5).schema.named(Role.LABEL) is None
    assert table("class,x\n" + "a,1\nb,0\n" * 5).schema.named(Role.LABEL) == "class"
    assert table(VISITS, no_label=True).schema["result"].role is Role.FEATURE


def test_identifiers_dates_and_free_text_are_no_features(table):
    rows = (f"{n},{n % 3},2024-01-{n + 1:02},note {n},{n * n % 7},{n % 2}\n" for n in range(12))
    text = "k,PatientID,seen,remark,pulse,y\n" + "".join(rows)
    assert [column.name for column in table(text).schema.features] == ["pulse"]
    assert [column.name for column in table(text, keep=("k",)).schema.features] == ["k", "pulse"]


def test_a_column_of_remarks_is_neither_the_label_nor_a_feature(table):
    schema = table("pulse,ill,Nurse's comments\n" + "61,no,\n118,yes,see again\n" * 5).schema
    assert (schema.named(Role.LABEL), [c.name for c in schema.features]) == ("ill", ["pulse"])


def test_numbered_people_are_no_feature_and_repeats_are_pointed_out(table):
    rows = (f"{n // 2},{n // 3},{7 * n},{n % 2},{n % 5},{n % 3}\n" for n in range(12))
    found = table(
        "Student No.,animal_id,case number,smoker_no,cigarette number,y\n" + "".join(rows)
    )
    assert [column.name for column in found.schema.features] == ["smoker_no", "cigarette number"]
    assert sum("repeats; --subject" in note for note in found.notes) == 2


def test_where_comes_before_classes_and_may_use_a_dropped_column(table):
    found = table(VISITS, where="result < 3 AND Age > 10 AND sex IN ('f', 'm')", drop=("age",))
    batch, positions = found.read_with_positions()
    assert batch.schema.names == ("glucose", "sex", "result")
    assert (batch.schema.classes, positions.tolist()) == (("1", "2"), [0, 1, 3, 4])


def test_missing_codes(table):
    batch = table(VISITS, missing=("glucose=0", "sex=m")).read()
    assert batch.missing("glucose").nonzero()[0].tolist() == [0, 2]
    assert batch.schema["sex"].categories == ("f",)
    everywhere = table("a,b,y\n0,1,0\n1,0,1\n", missing=("*=0",)).read()
    assert [everywhere.missing(name).sum() for name in "aby"] == [1, 1, 0]


def test_names_and_cells_never_become_sql(table):
    name, cell = "x'); DROP TABLE cells; --", "it's {}\\"
    text = f'{name},"q""{{}}",y\n{cell},1,0\n{cell},2,1\nb,3,1\n'
    found = table(text, subject=name, missing=(f"y={cell}",), where='"q""{}" < 3', delimiter=",")
    assert (found.rows, found.subjects) == (2, (cell,))


@pytest.mark.parametrize(
    "where",
    [
        "true; DROP TABLE cells",
        "true) OR (true",
        "true FROM cells",
        "unnest([true, true])",
        "COLUMNS(*) IS NULL OR age > 1",
    ],
)
def test_where_is_one_expression(table, where):
    with pytest.raises(DataError, match="--where"):
        table(VISITS, where=where)


def test_where_cannot_read_files(table, tmp_path):
    with pytest.raises(DataError, match="disabled"):
        table(VISITS, where=f"EXISTS (FROM read_text('{tmp_path}/data.csv'))")


def test_a_step_that_cannot_spill_is_given_more_memory(monkeypatch):
    monkeypatch.setattr("wearwire.tables.engine.BASE_MEGABYTES", 8)
    held = "SELECT len(list(i)) FROM range(600000) t(i)"
    with pytest.raises(WearwireError, match="TMPDIR"):
        Engine().run(held, retries=0)
    assert Engine().run(held) == [(600_000,)]


def test_the_engine_fetches_no_extension_and_leaves_no_folder():
    engine = Engine()
    settings = (f"current_setting('auto{verb}_known_extensions')" for verb in ("install", "load"))
    assert engine.run(f"SELECT {', '.join(settings)}") == [(False, False)]
    folder = engine.folder
    del engine
    assert not folder.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--label", "resultt"], "did you mean 'result'"),
        (["--drop", "zzz"], "its columns are 'age'"),
        (["--positive", "9"], "no class '9'"),
        (["--where", "age > 200"], "leaves none"),
        (["--where", "weight > 2"], "weight"),
        (["--time", "sex"], "'f' (line 2)"),
        (["--time", "glucose", "--missing", "glucose=99"], "line 5"),
        (["--label", "sex", "--subject", "sex"], "both name"),
        (["--label", "sex", "--no-label"], "--no-label"),
        (["--missing", "age"], "COL=VALUE"),
        (["--stride", "2"], "--window"),
        (["--encoding", "klingon"], "--encoding"),
        (["--spec", "absent.toml"], "absent.toml"),
    ],
)
def test_a_bad_option_exits_2_with_the_cause(tmp_path, arguments, message):
    (tmp_path / "a.csv").write_text(VISITS)
    result = invoke("inspect", tmp_path / "a.csv", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_learning_needs_two_classes(tmp_path):
    (tmp_path / "a.csv").write_text(VISITS)
    with pytest.raises(DataError, match="only one class, '2'"):
        open_table(tmp_path / "a.csv", DataOptions(where="result = 2"), need_label=True)
    with pytest.raises(DataError, match="--label"):
        open_table(tmp_path / "a.csv", DataOptions(no_label=True), need_label=True)


def test_spec_and_the_command_line_that_overrides_it(tmp_path):
    data, spec = tmp_path / "a.csv", tmp_path / "a.toml"
    data.write_text(VISITS)
    spec.write_text('positive = 3\ndrop = "age"\n[missing]\nglucose = [0, 99]\n')
    result = invoke_json("inspect", data, "--spec", spec)
    assert (result["positive"], result["columns"][0]["missing"]) == ("3", 3)
    assert invoke_json("inspect", data, "--spec", spec, "--positive", "2")["positive"] == "2"
    assert invoke_json("inspect", data, "--spec", spec, "--no-label")["classes"] == {}
    for text in ('lable = "sex"', 'window = "wide"', "label ="):
        spec.write_text(text)
        assert invoke("inspect", data, "--spec", spec).exit_code == 2
