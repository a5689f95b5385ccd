"""Further ways in which a patient could stop being monitored, or collapse, and still look well."""

from dataclasses import replace

import numpy as np
import pytest

from tests.models.golden import FOLDER
from tests.worker.rig import cut, save_model, unlabelled, vitals
from tests.worker.test_states import alerts_of, state_of
from wearwire.inference.alerts import AlertPolicy
from wearwire.inference.limits import Limit
from wearwire.models import model_file
from wearwire.store import model_groups
from wearwire.wire import topics
from wearwire.wire.json_message import FINISHED


@pytest.fixture
def db_url(tmp_path):
    return f"sqlite:///{tmp_path / 'store.db'}"


def readings(start, rows, pulse=70, **fixed):
    noise = np.random.default_rng(start).normal(size=(rows, 2)).round(2).tolist()
    return [
        {"time": start + n, "pulse": pulse + a * bool(pulse), "spo2": 97 + b / 2} | fixed
        for n, (a, b) in enumerate(noise)
    ]


@pytest.mark.parametrize("name", ["bfo-cnn-gru", "version2/logistic", "gradient-boosting"])
def test_a_collapse_is_out_of_range_under_a_model_file_with_no_floors(start, name):
    rig = start(model=FOLDER / f"{name}.safetensors", blend=False)
    rig.send_json(readings(0, 5, fever=0))
    assert None not in rig.send_json(readings(5, 5, 60, fever=0))["risk"]["risks"]
    told = rig.send_json(readings(10, 5, 0, fever=0))["risk"]
    assert (told["state"], told["risks"]) == ("out of range", [None] * 5)


@pytest.mark.parametrize("pulse", [20, 260])
def test_a_critical_pulse_alerts_under_an_old_model_that_reads_nothing(start, pulse):
    rig = start(model=FOLDER / "majority.safetensors", blend=False)
    assert rig.send_json(readings(0, 5, pulse, fever=0))["risk"]["state"] == "out of range"
    assert ("out of range", True) in alerts_of(rig)


@pytest.mark.parametrize("pulse", [0, 20])
def test_a_stream_that_begins_with_a_collapse_does_not_take_it_for_usual(start, pulse):
    rig = start()
    for first in range(0, 600, 50):
        told = rig.send_json(readings(first, 50, pulse))["risk"]
        rig.upkeep()
        assert told["state"] == "out of range"


def test_a_loose_probe_in_a_few_beds_does_not_make_a_pulse_of_zero_usual(start):
    rig = start()
    rig.send_json(readings(0, 50, 0))
    for bed in range(4):
        rig.send_json(readings(0, 9) + readings(9, 1, 0), f"bed-{bed}")
    for first in range(50, 600, 50):
        told = rig.send_json(readings(first, 50, 0))["risk"]
        rig.upkeep()
    assert told["state"] == "out of range"


@pytest.mark.parametrize("pulse", [0, 20])
def test_a_critical_pulse_does_not_become_usual_though_every_bed_has_it(start, pulse):
    rig = start()
    for first in range(0, 120, 10):
        told = [rig.send_json(readings(first, 10, pulse), f"bed-{n}")["risk"] for n in range(5)]
        rig.upkeep()
    assert {own["state"] for own in told} == {"out of range"}


def test_a_pressure_that_a_whole_ward_of_infants_has_is_not_critical(start):
    rig, pressures = start(), np.random.default_rng(0).normal(60, 2, (12, 4, 9)).round(1)
    for turn, beds in enumerate(pressures.tolist()):
        for bed, own in enumerate(beds):
            sent = [{"time": 9 * turn + n, "sbp": value} for n, value in enumerate(own)]
            told = rig.send_json(sent, f"cot-{bed}")["risk"]
        rig.upkeep()
    assert told["state"] == "unscored"


def test_with_no_labels_another_kind_of_patient_is_in_range_and_a_collapse_is_not(start):
    rig = start()
    rig.send(cut(unlabelled(vitals(2100, ill=False)), 2100))
    rig.upkeep()
    assert rig.send_json(readings(0, 9, 118, spo2=90))["risk"]["state"] == "unscored"
    for device, fixed in (("arrest", {"pulse": 20}), ("hypoxia", {"spo2": 70})):
        assert rig.send_json(readings(0, 9, **fixed), device)["risk"]["state"] == "out of range"


@pytest.mark.parametrize(("before", "step"), [(0, 10), (1, 1), (2, 10)])
@pytest.mark.parametrize(("dip", "alerts"), [(5, 0), (16, 1)])
def test_a_backlog_among_the_first_messages_hides_no_breach(start, before, step, dip, alerts):
    rig = start(limits=(Limit.parse(f"spo2 < 85 for {10 * step}s"),))
    backlog = [97] * 20 + [80] * dip + [97] * 20
    for number, values in enumerate([*[[97]] * before, backlog, *[[97]] * 30]):
        rig.now += step
        rig.send_json([{"spo2": value} for value in values])
        if number == before:
            rig.crash()
    assert [own for own in alerts_of(rig) if own[0] == "limit"] == [("limit", False)] * alerts


@pytest.mark.parametrize("pulse", [None, 70], ids=["off", "stuck"])
def test_a_sensor_that_fails_in_the_first_seconds_raises_an_alert(start, model_path, pulse):
    rig = start(model=model_path)
    failed = [own | {"pulse": pulse} for own in readings(3, 130)]
    told = rig.send_json(readings(0, 3) + failed)["risk"]
    assert told["reason"].endswith(": pulse")
    assert alerts_of(rig) == [("no signal", True)]


def test_a_lost_sensor_stays_lost_when_a_cold_worker_takes_in_another_key(start):
    rig = start()
    for first in range(0, 160, 40):
        ill = first % 80 // 40
        rig.send_json(readings(first, 40, 70 + 40 * ill, label=ill))
        rig.upkeep()
    assert rig.send_json(readings(160, 20, spo2=None))["risk"]["reason"].endswith(": spo2")
    rig.send_json(readings(0, 600, temperature=37), "new")
    rig.upkeep()
    assert "temperature" in next(iter(rig.worker.registry)).learner.feature_map.inputs.names
    assert rig.send_json(readings(180, 20, spo2=None))["risk"]["reason"].endswith(": spo2")


def test_a_clock_that_counts_days_does_not_keep_a_collapse_from_alerting(start, model_path):
    rig = start(model=model_path)
    for first in range(0, 100, 20):
        sent = readings(first, 20, 0 if first else 70)
        told = rig.send_json([own | {"time": own["time"] / 86_400} for own in sent])["risk"]
        rig.upkeep(after=20)
    assert "does not count seconds" in told["reason"]
    assert alerts_of(rig) == [("no signal", True)]


def test_a_model_that_a_worker_trained_on_few_labels_does_not_call_a_collapse_ok(start, model_path):
    rig = start(model=model_path, blend=False)
    rig.send([unlabelled(vitals(2100))])
    # The model's 600 rows now count as the worker's own training.
    rig.sql("UPDATE model_groups SET given_model = NULL")
    rig.model = None
    rig.crash()
    rig.upkeep()
    assert rig.send_json(readings(0, 5, 0))["risk"]["state"] == "out of range"


def test_an_episode_outlasts_a_swapped_device_its_clock_and_another_model(
    start, model_path, tmp_path
):
    limits = (Limit.parse("pulse > 100 for 20s"),)
    rig = start(model=model_path, limits=limits, alert_threshold=0.5)
    for device in ("old", "new"):
        rig.bind(device, "ann")
    ill = readings(10**9, 15, 105)
    rig.send_json(ill, "old")
    rig.send_json([own | {"time": t} for t, own in enumerate(ill)], "new")
    assert alerts_of(rig) == [("risk", True), ("limit", True)]
    save_model(tmp_path / "windows", vitals(600), window=8)
    rig.model = tmp_path / "windows"
    rig.crash()
    for first in (15, 18):
        rig.send_json([own | {"time": t} for t, own in enumerate(ill[:3], first)], "new")
        assert (state_of(rig, "ann")[0], len(alerts_of(rig))) == ("alert", 2)


def test_an_alert_shows_the_level_and_the_threshold_that_were_compared(start, model_path, tmp_path):
    policy = AlertPolicy(0.8, smoothing=4, usual_risk=0.3, settling=5, step=1)
    model_file.save(replace(model_file.load(model_path), alerts=policy), tmp_path / "model")
    rig = start(model=tmp_path / "model", blend=False)
    risks = rig.send_json(readings(0, 30, 60) + readings(30, 9, 105))["risk"]["risks"]
    ((time, level, threshold, peak),) = rig.sql("SELECT time, risk, threshold, peak FROM alerts")
    weights = np.exp(np.arange(int(time) + 1) / 4)
    assert level == pytest.approx(np.average(risks[: len(weights)], weights=weights))
    assert threshold == pytest.approx(0.5)
    assert threshold < level < policy.threshold < peak


def test_a_probe_that_keeps_coming_loose_alerts_once_and_hides_no_other_input(start, model_path):
    rig = start(model=model_path, blend=False)
    rig.send_json(readings(0, 20, 60))
    for first in range(20, 320, 100):
        assert rig.send_json(readings(first, 5, 60, spo2=0))["risk"]["state"] == "out of range"
        assert rig.send_json(readings(first + 5, 95, 60))["risk"]["state"] == "ok"
        rig.crash()
    assert alerts_of(rig) == [("out of range", True)]
    rig.send_json(readings(320, 5, 0) + readings(325, 299, 60))
    assert alerts_of(rig) == [("out of range", False), ("out of range", True)]
    rig.send_json(readings(624, 1, 60))
    assert alerts_of(rig) == [("out of range", False)] * 2
    rig.send_json(readings(625, 5, 0))
    rig.deliver((topics.plain_json("default", "watch"), FINISHED))
    assert alerts_of(rig) == [("out of range", False)] * 3


@pytest.mark.parametrize("probe", [{}, {"pulse": 0}], ids=["sound", "one loose probe"])
def test_a_cold_worker_with_few_labels_does_not_call_a_collapse_ok(start, probe):
    rig = start()
    sent = readings(0, 70, label=0) + readings(70, 30, 100, label=1)
    rig.send_json([sent[0] | probe, *sent[1:]])
    assert None not in rig.send_json(readings(0, 9, 52, spo2=90), "athlete")["risk"]["risks"]
    for device, fixed in (("arrest", {"pulse": 0}), ("hypoxia", {"spo2": 55})):
        told = rig.send_json(readings(0, 9, **fixed), device)["risk"]
        assert told["state"] == "out of range"


def test_a_collapse_that_goes_on_does_not_become_a_cold_workers_range(start):
    rig = start()
    rig.send_json(readings(0, 70, label=0, spo2=100) + readings(70, 30, 100, label=1, spo2=100))
    assert rig.send_json(readings(0, 5, spo2=55), "hypoxia")["risk"]["state"] == "out of range"
    for first in (100, 1100, 2100):
        assert rig.send_json(readings(first, 1000, 20))["risk"]["state"] == "out of range"
        rig.upkeep()
        rig.crash()
    assert rig.send_json(readings(3100, 5, 70))["risk"]["state"] != "out of range"


def test_a_critical_value_stays_critical_when_it_is_most_of_a_cold_stream(start):
    rig = start()
    rig.send_json(readings(0, 70, label=0) + readings(70, 30, 100, label=1))
    rig.send_json(readings(100, 400, 260))
    rig.send_json(readings(0, 900, 0, spo2=0), "zeros")
    rig.upkeep()
    for pulse in (0, 260):
        assert rig.send_json(readings(0, 5, pulse), f"{pulse}")["risk"]["state"] == "out of range"


def test_a_feature_map_with_no_medians_has_them_from_its_scaler(start):
    rig = start()
    rig.send_json(readings(0, 20, rr=120))
    learner = (group := next(iter(rig.worker.registry))).learner
    older = replace(learner.feature_map, inputs=replace(learner.feature_map.inputs, medians=()))
    with rig.store.write() as db:
        model_groups.save_feature_map(db, group.row.id, older.dumps(), learner.since)
    rig.crash()
    assert rig.send_json(readings(20, 5, rr=95))["risk"]["state"] == "unscored"


def test_a_lost_key_alerts_once_though_another_input_comes_and_goes(start, model_path):
    rig = start(model=model_path, blend=False, limits=(Limit.parse("spo2 < 85"),))
    rig.send_json(readings(0, 40, 60))
    for first in range(40, 120, 20):
        rig.send_json(readings(first, 20, 60 if first % 40 else 0, spo2=None))
    assert alerts_of(rig) == [("out of range", True), ("no signal", True)]
    rig.send_json(readings(120, 1, 60))
    assert alerts_of(rig)[1:] == [("no signal", False)]
