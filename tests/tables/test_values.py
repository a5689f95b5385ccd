"""Classes, JSON shapes, numbers and times, as real exports spell them."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.support import ROOT
from wearwire.tables import DataOptions, open_table
from wearwire.wire.errors import DataError
from wearwire.wire.json_message import parse_json
from wearwire.wire.schema import Kind, Role


def fault(name, **options):
    return open_table(ROOT / "tests/faults" / name, DataOptions(**options))


def lines(*records):
    return "\n".join(map(json.dumps, records))


def cells(batch):
    return {name: batch.texts(name).tolist() for name in batch.schema.names}


def test_spellings_of_one_class_are_one_class():
    found = fault("label-y-yes.csv", positive="yes")
    assert len(found.schema.classes) == 2
    assert (found.read().texts("outcome") == found.schema.positive).sum() == 24


@pytest.mark.parametrize(
    ("spellings", "classes"),
    [
        ("yes no TRUE false 1 0 1.0 y", 2),
        ("Positive pos NEG negative", 2),
        ("south South. \uff53outh north", 2),
        ("M male F Female", 2),
        ("yes no - unknown n/a None", 2),
        ("alive dead #WERT! #SPILL! Err:502", 2),
        ("yes Y no maybe", 3),
        ("N F", 2),
        ("N F V no", 4),
        ("0 1 2 yes", 4),
        ("+ -", 2),
    ],
)
def test_only_what_plainly_means_the_same_is_merged(table, spellings, classes):
    text = "x,label\n" + "".join(f"1,{spelling}\n" for spelling in spellings.split() * 3)
    assert len(table(text).schema.classes) == classes


@pytest.mark.parametrize(
    ("name", "classes", "positive"),
    [
        ("label-error-cell.csv", ("no", "yes"), "yes"),
        ("label-not-survived.csv", ("Not survived", "Survived"), "Not survived"),
        ("label-redcap-checked.csv", ("Checked", "Unchecked"), "Checked"),
    ],
)
def test_the_positive_class_of_an_export(name, classes, positive):
    schema = fault(name).schema
    assert (schema.classes, schema.positive) == (classes, positive)


@pytest.mark.parametrize(
    ("label", "good", "bad"),
    [
        ("outcome", "Survivor", "Non-survivor"),
        ("outcome", "Survived", "Did not survive"),
        ("outcome", "Recovered", "Deceased"),
        ("outcome", "Favourable", "Unfavourable"),
        ("outcome", "No disease", "Heart disease"),
        ("outcome", "Control", "Case"),
        ("outcome", "off", "on"),
        ("Survived", "1", "0"),
        ("is_alive", "yes", "no"),
        ("not_survived", "no", "yes"),
    ],
)
def test_the_bad_outcome_is_positive_though_it_is_the_commoner(table, label, good, bad):
    found = table(f"x,{label}\n1,{bad}\n2,{good}\n3,{bad}\n", label=label)
    assert found.schema.positive == bad


def test_a_positive_class_that_nothing_shows_is_explained(table):
    assert "the rarer, since nothing shows" in table("x,label\n1,a\n2,b\n3,a\n").choices[0]


@pytest.mark.parametrize(
    ("name", "rows", "names"),
    [
        ("wrapped-oura.json", 30, ("bpm", "source", "timestamp")),
        ("wrapped-own-envelope.jsonl", 20, ("t", "hr", "label")),
        ("wrapped-pandas-default.json", 20, ("t", "hr", "label")),
        ("json-array-cell.jsonl", 40, ("acc.0", "acc.1", "acc.2", "hr", "label")),
        ("json-one-error-cell.jsonl", 30, ("acc.x", "acc.y", "hr", "label")),
    ],
)
def test_json_shapes(name, rows, names):
    found = fault(name)
    assert (found.rows, found.schema.names) == (rows, names)


def test_a_key_that_the_first_record_lacks_keeps_its_place():
    schema = fault("json-missing-key-label.jsonl").schema
    assert (schema.names[1], schema.named(Role.LABEL)) == ("ward", "ill")


def test_empty_objects_and_lists_are_missing_cells(table):
    records = [{"a": [], "b": {}, "n": 1}, {"a": [[1], {"x": 2}], "b": {}, "n": 2}]
    found = cells(table(lines(*records), "data.jsonl", no_label=True).read())
    assert found == {"a.0.0": [None, "1"], "a.1.x": [None, "2"], "n": ["1", "2"]}


def test_a_line_that_is_no_json_is_named(table):
    with pytest.raises(DataError, match="line 3 is not valid JSON at '// end'"):
        table('{"a": 1}\n{"a": 2}\n// end\n', "data.jsonl")


def test_one_word_in_place_of_an_object_is_one_missing_row():
    found = fault("json-one-error-cell.jsonl")
    assert found.read().missing("acc.x").sum() == found.read().missing("acc.y").sum() == 1
    assert "'acc'" in found.warnings[0]


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table", "records", "list"])
def test_pandas_layouts(table, orient):
    frame = pd.DataFrame({"hr": [60, 70], "temp": [36.5, None], "ward": ["a", "b"]})
    text = json.dumps(frame.to_dict("list")) if orient == "list" else frame.to_json(orient=orient)
    found = cells(table(text, "data.json", no_label=True).read())
    found.pop("index", None)
    assert found == {"hr": ["60", "70"], "temp": ["36.5", None], "ward": ["a", "b"]}


def test_a_frames_named_rows_and_bare_rows(table):
    frame = pd.DataFrame({"hr": [60, 70, 80], "rr": [9, 8, 7]}, index=["ann", "bo", "cy"])
    for orient in ("columns", "index", "split"):
        found = table(frame.to_json(orient=orient), "data.json", no_label=True).read()
        assert (found.texts("index")[2], found["hr"][2]) == ("cy", 80)
    assert table(frame.to_json(orient="values"), "data.json").read()["c2"].tolist() == [9, 8, 7]
    assert table('[["hr"], [60], [70]]', "data.json").read()["hr"].tolist() == [60, 70]


PAYLOADS = {
    "Tasmota": (
        {"Time": "2024-03-18T08:00:00", "MLX90614": {"ObjTemp": 36.6}, "TempUnit": "C"},
        {"MLX90614.ObjTemp": ["36.6"], "TempUnit": ["C"], "Time": ["2024-03-18 08:00:00"]},
    ),
    "Zigbee2MQTT": (
        {"battery": 97, "last_seen": "2024-03-18T09:00:00+01:00", "update": {"state": "idle"}},
        {"battery": ["97"], "last_seen": ["2024-03-18 08:00:00"], "update.state": ["idle"]},
    ),
    "Home Assistant": (
        [[{"entity_id": "sensor.hr", "state": state} for state in ("72.5", "unknown", "74")]],
        {"entity_id": ["sensor.hr"] * 3, "state": ["72.5", None, "74"]},
    ),
    "Fitbit": (
        {"intraday": {"dataset": [{"at": "a", "value": 64}, {"at": "b", "value": 63}]}},
        {"at": ["a", "b"], "value": ["64", "63"]},
    ),
    "subjects with their readings": (
        [{"subject": s, "readings": [{"hr": 60}, {"HR": 61}]} for s in ("01", "NA")],
        {"subject": ["01", "01", "NA", "NA"], "hr": ["60", "61"] * 2},
    ),
    "nights with their samples": (
        {"nights": [{"score": s, "samples": [{"time": s, "hr": 60}]} for s in (70, 80)]},
        {"score": ["70", "80"], "time": ["70", "80"], "hr": ["60", "60"]},
    ),
    "lists beside their times": (
        {"subject": "ann", "time": [0, 1], "hr": [60, 61]},
        {"subject": ["ann", "ann"], "time": ["0", "1"], "hr": ["60", "61"]},
    ),
    "the parts of one reading": (
        {"hr": 70, "leads": [{"mv": 1}, {"mv": 2}]},
        {"hr": ["70"], "leads.0.mv": ["1"], "leads.1.mv": ["2"]},
    ),
}


@pytest.mark.parametrize("source", PAYLOADS)
def test_a_payload_reads_alike_as_a_message_and_as_a_file(table, source):
    payload, expected = PAYLOADS[source]
    text, subject = json.dumps(payload), "subject" if "subject" in expected else None
    assert cells(parse_json(text.encode()).batch) == expected
    assert cells(table(text, "data.json", no_label=True, subject=subject).read()) == expected


def test_keys_differ_by_case_only_where_one_record_holds_both(table):
    found = table(lines({"t": 0, "T": 36.5, "HR": 60}, {"t": 1, "T": 37.5, "hr": 70}), "data.jsonl")
    assert cells(found.read()) == {"t": ["0", "1"], "T": ["36.5", "37.5"], "HR": ["60", "70"]}


def test_points_that_may_group_thousands_are_asked_about(table):
    with pytest.raises(DataError, match=r"line 2: '10.384'.*--decimal"):
        fault("thousands-point.csv")
    assert fault("thousands-point.csv", decimal=",").read()["Schritte"][0] == 10384
    for text in ("steps,x\n12.000,1\n900,2\n", "day,steps\n18.03.2024,12.345\n"):
        with pytest.raises(DataError, match="--decimal"):
            table(text)
    for text in ("a,b\n1.234,1\n2.500,2\n", "a;b\n1.234;0.5\n2.500;2\n"):
        assert table(text).read()["a"].tolist() == [1.234, 2.5]


def test_choices_parted_by_commas_are_categories(table):
    assert "1,2" in fault("multi-select.csv").schema["race"].categories
    for doses in ("1 1,5 2 2,5 5", "0,8 0,9 1 1,2 1,3 2", "1 2 1,2 2,1"):
        assert table("x;n\n" + doses.replace(" ", ";0\n") + ";0\n").schema["x"].kind is Kind.NUMBER


def test_values_beyond_an_instruments_range_stay_its_extremes(table):
    name = "Glucose Value (mg/dL)"
    found = fault("dexcom-low.csv", where="\"Event Type\" = 'EGV'").read()[name]
    said = pd.read_csv(ROOT / "tests/faults/dexcom-low.csv").query("`Event Type` == 'EGV'")[name]
    low, high = (said.to_numpy() == word for word in ("Low", "High"))
    assert low.any()
    assert found[low].max() < found[~low].min()
    assert (found[high] > found[~high].max()).all()
    mmol = table("x;n\n" + "2,2 LO 5,5 HI 22,2 >30,5 7 9 ".replace(" ", ";0\n"))
    assert mmol.read()["x"].tolist() == [2.2, 2.1, 5.5, 30.6, 22.2, 30.5, 7, 9]
    assert len(mmol.warnings) == 3


@pytest.mark.parametrize("unit", [" bpm", "kg", " °C", " mg/dL", " Years", " m"])
def test_numbers_that_carry_one_unit_are_numbers(table, unit):
    records = [{"x": x, "n": 0} for x in (f"70.5{unit}", "--", f"61{unit}", "80")]
    as_file = table(lines(*records), "data.jsonl").read()
    for batch in (as_file, parse_json(json.dumps(records).encode()).batch):
        np.testing.assert_array_equal(batch["x"], [70.5, np.nan, 61, 80])
        assert batch.schema["x"].unit == unit.strip()


def test_units_are_never_mixed_and_a_stage_is_no_measure(table):
    weights = "".join(f"{60 + n} kg,0\n" for n in range(8))
    with pytest.raises(DataError, match="line 10: 'x' mixes the units kg and lb"):
        table(f"x,n\n{weights}154 lb,0\n")
    for levels in ("1a 2a 3a", "500mg 1kg"):
        found = table("x,n\n" + levels.replace(" ", ",0\n") + ",0\n")
        assert found.schema["x"].kind is Kind.CATEGORY


def test_a_count_to_date_is_a_feature():
    schema = fault("feature-named-to-date.csv").schema
    assert [c.name for c in schema.features] == ["age", "doses_to_date", "vaccines_up_to_date"]


@pytest.mark.parametrize(
    ("name", "column", "first"),
    [("apple-offset.csv", "startDate", "06:00"), ("js-date.csv", "time", "07:00")],
)
def test_times_with_a_zone(name, column, first):
    assert fault(name, time=column).read()[column][0] == np.datetime64(f"2024-03-18T{first}")


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-18T06:00:00Z",
        "2024-03-18 08:00:00 +0200",
        "2024-03-18 00:30:00.000 -05:30",
        "2024/03/18 06:00",
        "Mon Mar 18 2024 07:00:00 GMT+0100 (Central European Standard Time)",
        "Mon, 18 Mar 2024 06:00:00 GMT",
        "Monday, March 18, 2024 6:00 AM",
        "18.03.2024 06:00:00",
        "3/18/24 1:00 AM -0500",
        "18-MAR-2024 06:00",
        "2024-03-18 02:00:00 EDT",
        "Mon Mar 18 07:00:00 CET 2024",
        "Mon Mar 18 06:00:00 2024",
        "06:00:00",
        "6:00 am",
        "360:00.0",
    ],
)
def test_a_time_reads_alike_in_a_file_and_in_a_message(table, text):
    expected = 6 * 3600 + 1710720000 * ("18" in text)
    assert table(f'time,x\n"{text}",1\n', time="time").read().seconds() == [expected]
    assert parse_json(json.dumps({"time": text}).encode()).batch.seconds() == [expected]


def test_a_zone_that_could_be_several_is_not_taken_for_utc(table):
    with pytest.raises(DataError, match="--date-format"):
        table("time,x\n2024-03-18 08:00:00 IST,1\n", time="time")
    assert parse_json(b'{"time": "2024-03-18 08:00:00 IST"}').batch.seconds() is None


def test_a_limit_or_a_failure_leaves_a_devices_column_one_of_numbers():
    schema = parse_json(b'{"glucose": 120}').batch.schema
    for word, stored in (("<40", "40"), ("Sensor error", None), ("#WERT!", None)):
        batch = parse_json(json.dumps({"glucose": word}).encode(), schema).batch
        assert (batch.schema, batch.texts("glucose")[0]) == (schema, stored)


def test_minutes_and_seconds_are_told_from_hours_and_minutes(table):
    with pytest.raises(DataError, match=r"line 2: '00:40'.*--date-format %M:%S"):
        fault("mm-ss.csv", time="time")
    assert fault("mm-ss.csv", time="time", date_format="%M:%S").schema.period == 1
    assert fault("mm-ss.csv", time="time", date_format="%H:%M").schema.period == 60
    assert fault("mm-ss-tenths.csv", time="time").schema.period == 0.1
    assert table("t (mm:ss),x\n75:00,1\n75:01,2\n", time="t (mm:ss)").schema.period == 1
    morning = table("t,x\n08:00,1\n08:05,2\n", time="t")
    assert morning.schema.period == 300
    assert "hours and minutes" in morning.warnings[0]


def test_a_date_that_could_be_two_is_kept_as_text_in_a_message():
    column = parse_json(b'{"time": "01/02/2024 08:00", "hr": 70}').batch.schema["time"]
    assert (column.kind, column.role) == (Kind.TEXT, Role.OTHER)
