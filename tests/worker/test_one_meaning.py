"""A value means the same in a file, in plain JSON, through `Device`, and to a model."""

import csv
import json
import random

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import wearwire.api as ww
from tests.receipting import Receipter
from tests.support import ROOT
from tests.worker.rig import Rig
from wearwire.device import Device
from wearwire.inference.limits import Limit
from wearwire.replay.label_file import LabelFile
from wearwire.tables import DataOptions, open_table
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError, ModelMismatch
from wearwire.wire.json_message import parse_json
from wearwire.wire.schema import Column, Role, Schema
from wearwire.wire.sender_values import SenderValues

FAULTS = ROOT / "tests/faults"
GAPS = [None, "", "NA", "N/A", "null", "--", "-", "unavailable", "#VALUE!", "NaN", False, "off"]
YES_OR_NO = [["no", "No", "N", "false", False, 0], ["yes", "YES", "y", "True", True, "1"]]


@pytest.fixture
def db_url(tmp_path):
    return f"sqlite:///{tmp_path / 'store.db'}"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Gives the path of a logistic model of a file."""
    folder = tmp_path_factory.mktemp("models")

    def trained(name="train.csv", **options):
        if not (folder / name).exists():
            ww.train(ww.load(FAULTS / name, **options), "logistic").save(folder / name)
        return folder / name

    return trained


def lines_of(name):
    return list(map(json.loads, (FAULTS / name).read_text().splitlines()))


def publish(rig, messages, device="watch"):
    for n, message in enumerate(messages):
        rig.send_json(message, device)
        if n % 10 == 9:
            rig.upkeep()
    assert not rig.sql("SELECT * FROM quarantine")
    return rig.table("predictions")


def risks_of(model, path):
    return ww.load_model(model).predict(path)["risk"].tolist()


def risk_of(model, tmp_path, row):
    (tmp_path / "plain.csv").write_text(f"hr,smoker,sex,temp\n{row}\n")
    return risks_of(model, tmp_path / "plain.csv")[0]


@pytest.mark.parametrize(
    ("name", "feature"),
    [
        ("mq-quoted-numbers.jsonl", "b"),
        ("mq-label-key-case.jsonl", "f"),
        ("mq-tasmota-time.jsonl", "HR.Rate"),
    ],
)
def test_the_worker_learns_what_the_file_shows(rig, name, feature):
    scored = publish(rig, lines_of(name)).take(slice(30, None))
    ill = scored["label"] == "yes"
    alone = roc_auc_score(ill, open_table(FAULTS / name).read()[feature][30:])
    assert roc_auc_score(ill, scored["risk"]) > alone - 0.1 > 0.7
    schema = parse_json(json.dumps(lines_of(name)[0]).encode()).batch.schema
    assert [column.name for column in schema.features] == [feature]
    assert schema.named(Role.TIME) == ("Time" if "tasmota" in name else None)


def test_a_worker_with_no_model_learns_from_true_and_false_beside_a_sensor_that_starts_late(rig):
    fell = np.random.default_rng(0).random(120) < 0.4
    lines = [
        {"hr": n > 4 and 60 + n % 7, "fall": bool(own), "label": "yes" if own else "no"}
        for n, own in enumerate(fell.tolist())
    ]
    scored = publish(rig, lines).take(slice(-40, None))
    assert roc_auc_score(scored["label"] == "yes", scored["risk"]) > 0.95
    assert "0" not in rig.table("readings").texts("hr")


def test_true_and_false_are_learned_as_labels(start, trained):
    rig = start(model=trained("train-bool.jsonl"))
    publish(rig, lines_of("mq-bool-label.jsonl"))
    rig.upkeep()
    [counts] = rig.sums()
    assert (len(counts), sum(counts.values())) == (2, 60)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("mq-bool-feature.jsonl", ["110,yes,male,37.0", "110,no,male,37.0"]),
        ("mq-unavailable.jsonl", ["110,yes,male,"] * 2),
        ("mq-wrapped-list.jsonl", ["110,yes,male,37.0"] * 3),
        ("mq-time-forms.jsonl", ["110,yes,male,37.0"] * 3),
    ],
)
def test_a_message_scores_as_its_plain_row(start, trained, tmp_path, name, rows):
    scored = publish(start(model=trained()), lines_of(name))
    expected = [risk_of(trained(), tmp_path, row) for row in rows]
    assert scored["batch_risk"].tolist() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("predict-y-n.csv", ["80,yes,male,37.0", "80,no,male,37.0"]),
        ("predict-lone-dash.csv", ["80,yes,male,"]),
    ],
)
def test_a_file_scores_as_its_plain_rows(trained, tmp_path, name, rows):
    expected = [risk_of(trained(), tmp_path, row) for row in rows]
    assert len(set(expected)) == len(rows)
    assert risks_of(trained(), FAULTS / name) == expected


def test_a_model_is_not_given_twelve_steps_for_twelve_thousand(trained):
    model, path = trained("train-steps.csv", drop=["km"]), FAULTS / "predict-thousands-point.csv"
    with pytest.raises(DataError, match="--decimal"):
        risks_of(model, path)
    active, idle = risks_of(model, ww.load(path, decimal=","))
    assert active < 0.1 < 0.9 < idle


def test_a_model_takes_the_unit_that_it_learned_and_no_other(start, tmp_path):
    rows = "".join(f"{50 + n}.5 kg,{'yes' if n > 20 else 'no'}\n" for n in range(40))
    (tmp_path / "train.csv").write_text(f"weight,label\n{rows}")
    ww.train(tmp_path / "train.csv", "logistic").save(model := tmp_path / "model")
    scored = publish(start(model=model), [{"weight": w} for w in ("60 kg", 60, "132 lb")])
    with_unit, plain, *others = scored["batch_risk"]
    assert with_unit == plain < 0.5
    assert np.isnan(others).all()
    (tmp_path / "pounds.csv").write_text("weight\n132 lb\n")
    with pytest.raises(ModelMismatch, match="in kg, but it is in lb"):
        risks_of(model, tmp_path / "pounds.csv")


@pytest.mark.parametrize("first", ["38.5C", "High"])
def test_one_devices_word_does_not_decide_how_anothers_is_scored(start, trained, first):
    rig = start(model=trained())

    def risks(temp, device):
        reading = {"hr": 80, "smoker": "no", "sex": "male", "temp": temp}
        return rig.send_json(reading, device).get("risk", {}).get("risks", [None])

    risks(first, "ann")
    assert risks("High", "bob") > risks(37.0, "bob")
    assert risks("unknown", "cem") == risks(None, "bob") != [None]
    assert risks("38.5C", "dee") == [None]


def test_false_is_a_failed_sensor_from_the_first_message_on(start, trained, tmp_path):
    reading = {"hr": False, "smoker": False, "sex": "male", "temp": 37.0}
    scored = publish(start(model=trained()), [reading, reading | {"hr": "no"}])
    missing = risk_of(trained(), tmp_path, ",no,male,37.0")
    assert scored["batch_risk"].tolist() == pytest.approx([missing] * 2, abs=1e-6)


@pytest.mark.parametrize(
    ("before", "text", "number"),
    [
        ({"x": "36,6"}, "1,100", 1.1),
        ({"x": "36,6"}, "1.100", 1100),
        ({"X": "70,5 kg", "other": 0.5}, "1,100 kg", 1.1),
        ({"other": "36,6"}, "1,100", 1.1),
        ({"other": 36.6}, "1,100 steps", 1100),
        ({"x": 900}, "1.100", 1.1),
        ({"other": "36,6"}, "1.100", 1100),
        ({"x": 900}, "1,100", "1,100"),
    ],
)
def test_a_senders_other_values_show_its_decimal_mark(before, text, number):
    values = SenderValues()
    parse_json(json.dumps(before).encode(), None, values)
    message = json.dumps({"x": text}).encode()
    assert parse_json(message, None, values).batch["x"].tolist() == [number]


def test_a_number_that_nothing_settles_is_stored_and_gets_no_risk(start, trained):
    rig = start(model=trained())
    answer = rig.send_json({"hr": "1,100", "smoker": "no", "sex": "male", "temp": 37})
    assert answer["risk"]["risks"] == [None]
    assert "fraction or thousands" in answer["risk"]["reason"]
    assert rig.table("readings")["hr"].tolist() == ["1,100"]


def test_false_is_a_failed_sensor_once_the_stream_has_learned_from_that_key(rig):
    rig.send_json([{"hr": n, "label": "ill" if n > 100 else "well"} for n in range(60, 140)])
    rig.upkeep()
    rig.send_json({"hr": False}, "other")
    assert rig.table("readings").missing("hr").sum() == 1


def test_low_stays_with_its_numbers_after_another_word(rig):
    rig.send_json([{"glucose": n, "label": "ill" if n < 70 else "well"} for n in range(40, 140)])
    rig.send_json({"glucose": "warming up", "label": "well"}, "other")
    low, lowest = (rig.send_json({"glucose": value}).get("risk") for value in ("Low", 40))
    assert low["risks"] == lowest["risks"]


def test_low_in_a_file_of_high_numbers_is_as_low_as_the_model_knows(trained, tmp_path):
    lowest = ww.load(FAULTS / "train.csv").to_frame()["hr"].min()
    rows = "".join(f"{hr},yes,male,37.0\n" for hr in (110, 112, 115, "Low"))
    (tmp_path / "low.csv").write_text(f"HR,smoker,sex,temp\n{rows}")
    risk = risks_of(trained(), tmp_path / "low.csv")[-1]
    assert risk == risk_of(trained(), tmp_path, f"{lowest},yes,male,37.0")


def test_a_file_of_labels_is_read_as_a_label_column_is(tmp_path):
    said = ["Mild", "None", "--", "#VALUE!", "NA", "Severe"]
    rows = "".join(f"ann,{n},{label}\n" for n, label in enumerate(said))
    (tmp_path / "labels.csv").write_text(f"Subject,START,Label\n{rows}")
    [sent] = LabelFile(str(tmp_path / "labels.csv"), "default").batches()
    assert sent["label"].tolist() == ["Mild", "None", "Severe"]
    assert sent["start"].tolist() == [0, 1, 5]


@pytest.mark.parametrize(
    ("key", "cells", "stored"),
    [
        ("time", [20240229, 20240301], ["2024-02-29", "2024-03-01"]),
        ("time", [20240230, 20240231], ["20240230", "20240231"]),
        ("steps", [20240229, 20240301], ["20240229", "20240301"]),
        ("sleep_duration", ["6:11:00", "25:00:30"], ["22260", "90030"]),
        ("bedtime", ["22:11:00", "23:00:30"], ["22:11:00", "23:00:30"]),
        ("grade", [1, 2, "2*"] * 3, ["1", "2", "2*"] * 3),
    ],
)
def test_a_file_and_messages_agree_on_dates_durations_and_grades(tmp_path, key, cells, stored):
    (tmp_path / "a.csv").write_text(f"{key},hr\n" + "".join(f"{cell},70\n" for cell in cells))
    options = DataOptions(time=key if key == "time" else None, no_label=True)
    batches, schema = [open_table(tmp_path / "a.csv", options).read()], None
    for cell in cells:
        batches.append(parse_json(json.dumps({key: cell}).encode(), schema).batch)
        schema = batches[-1].schema
    assert [text[:10] for batch in batches for text in batch.texts(key)] == 2 * stored


def test_a_lone_true_in_a_file_of_0_and_1_is_not_lost(tmp_path):
    (tmp_path / "a.csv").write_text("fall,hr\n" + "0,70\n1,80\n" * 10 + "true,90\n")
    read = open_table(tmp_path / "a.csv", DataOptions(no_label=True)).read()
    assert read.texts("fall")[-1] == "1"


def test_false_is_a_failed_sensor_where_a_fixed_schema_states_a_unit(mosquitto, tmp_path):
    schema = Schema((Column("hr", unit="bpm"), Column("fall")))
    [sent] = through_device(mosquitto, tmp_path, [{"hr": False, "fall": False}], schema=schema)
    assert (sent.missing("hr")[0], sent["fall"][0]) == (True, 0)


def through_device(broker, spool, readings, **options):
    worker, options = Receipter(), {"spool": spool, "batch_age": 60, **options}
    with worker.at(broker), Device("ann", broker.url, **options) as device:
        for reading in readings:
            device.send(reading)
        assert device.flush(timeout=30)
    return worker.batches()["ann"]


def test_a_device_may_begin_with_a_missing_cell(mosquitto, tmp_path):
    readings = [{"spo2": spo2} for spo2 in ("--", 97, "96.5", "error", 95)]
    sent = Batch.concat(through_device(mosquitto, tmp_path, readings))
    np.testing.assert_array_equal(sent["spo2"], [np.nan, 97, 96.5, np.nan, 95])


def test_a_devices_first_false_is_no_zero_to_a_model_or_a_limit(mosquitto, trained, tmp_path):
    readings = [{"hr": False, "smoker": s, "sex": "male", "temp": 37.0} for s in (False, True)]
    sent = Batch.concat(through_device(mosquitto, tmp_path, readings))
    plain = [risk_of(trained(), tmp_path, f",{smoker},male,37.0") for smoker in ("no", "yes")]
    model = ww.load_model(trained()).fitted
    assert model.predict_proba(model.inputs.cells(sent))[:, 1] == pytest.approx(plain)
    assert np.isnan(Limit.parse("hr < 40").values(sent)).all()
    assert Limit.parse("smoker > 0").values(sent).tolist() == [0, 1]


def test_a_device_keeps_numbers_with_a_unit_and_does_not_call_them_missing(
    mosquitto, tmp_path, caplog
):
    sent = Batch.concat(through_device(mosquitto, tmp_path, [{"hr": "61 bpm"}, {"hr": "62 bpm"}]))
    assert sent["hr"].tolist() == [61, 62]
    assert "missing cell" not in caplog.text


def ward_round(rng, rows=30):
    """Readings in plain values, and the same ones with each value spelled at random."""

    def number(value):
        return rng.choice(GAPS if value is None else [value, str(value), f" {value} "])

    def sometimes(value):
        return value if not plain or rng.random() < 0.8 else None

    plain, spelled = [], []
    for n in range(rows):
        hr, temp = sometimes(rng.randint(50, 130)), sometimes(rng.randint(360, 400) / 10)
        steps = rng.randint(900, 1200)
        smoker, male, ill = (rng.random() < 0.5 for _ in range(3))
        plain.append((1710748800 + n, hr, temp, smoker, male, ill, steps))
        clock = [
            "2024-03-18T08:00:{:02}Z",
            "2024-03-18 10:00:{:02}+02:00",
            "2024-03-18 08:00:{:02}",
        ]
        reading = {
            "time": rng.choice(clock).format(n),
            "hr": number(hr),
            "temp": number(temp),
            "steps": rng.choice([steps, f"{steps:,}"]),
            "smoker": rng.choice(YES_OR_NO[smoker]),
            "sex": rng.choice([["female", "F", "Female "], ["male", "M", "MALE"]][male]),
            "label": rng.choice(YES_OR_NO[ill]),
        }
        spelled.append({rng.choice([key, key.title()]): value for key, value in reading.items()})
    return plain, spelled


@pytest.mark.parametrize("seed", range(4))
def test_every_way_in_stores_the_same_values_and_risks(mosquitto, trained, tmp_path, seed):
    plain, spelled = ward_round(random.Random(seed))
    seconds, hr, temp, _, _, ill, steps = np.array(plain, dtype=float).T
    words = [(h, "yes" if s else "no", "male" if m else "female", t) for _, h, t, s, m, *_ in plain]
    with (tmp_path / "plain.csv").open("w") as file:
        csv.writer(file).writerows([("hr", "smoker", "sex", "temp"), *words])
    with (tmp_path / "spelled.csv").open("w") as file:
        csv.writer(file).writerows([spelled[0], *(reading.values() for reading in spelled)])
    (tmp_path / "spelled.jsonl").write_text("\n".join(map(json.dumps, spelled)))
    risks = risks_of(trained(), tmp_path / "plain.csv")

    def replayed(name):
        return list(open_table(tmp_path / name, DataOptions(time="time")).batches())

    def frames(batches):
        return lambda rig: [rig.send([batch], first=seq) for seq, batch in enumerate(batches)]

    ways = {
        "csv": frames(replayed("spelled.csv")),
        "jsonl": frames(replayed("spelled.jsonl")),
        "device": frames(through_device(mosquitto, tmp_path / "spool", spelled)),
        "messages": lambda rig: publish(rig, spelled),
        "envelope": lambda rig: publish(rig, [{"seq": 0, "readings": spelled}]),
    }
    for way, send in ways.items():
        rig = Rig(f"sqlite:///{tmp_path / way}.db", model=trained())
        send(rig)
        rig.upkeep()
        stored, scored, counts = rig.table("readings"), rig.table("predictions"), rig.sums()
        rig.store.engine.dispose()
        names = {name.lower(): name for name in stored.schema.names}
        np.testing.assert_array_equal(stored.numbers(names["hr"]), hr, way)
        np.testing.assert_array_equal(stored.numbers(names["temp"]), temp, way)
        np.testing.assert_array_equal(stored.numbers(names["steps"]), steps, way)
        np.testing.assert_array_equal(scored["time"].astype("M8[s]").astype(float), seconds, way)
        np.testing.assert_allclose(scored["batch_risk"], risks, atol=1e-6, err_msg=way)
        assert counts == [{"no": (ill == 0).sum(), "yes": ill.sum()}], way
    for name in ("spelled.csv", "spelled.jsonl"):
        assert risks_of(trained(), tmp_path / name) == risks
