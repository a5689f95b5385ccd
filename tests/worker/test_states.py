"""No patient looks well, or drops out, without a sign."""

import json

import numpy as np
import pytest

import wearwire.api as ww
from tests.support import invoke
from tests.worker.rig import SCHEMA, cut, save_model, vitals
from wearwire.inference.limits import Limit
from wearwire.wire import topics
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.json_message import FINISHED

NAMES = ("heart_rate", "spo2", "resp_rate", "systolic", "temperature", "motion")
WELL, ILL = (76, 97, 16, 122, 36.8, 0.04), (108, 93, 24, 100, 37.5, 0.04)
NOISE = np.array([2, 0.6, 1, 3, 0.04, 0.01])


@pytest.fixture
def db_url(tmp_path):
    return f"sqlite:///{tmp_path / 'store.db'}"


@pytest.fixture(scope="module", params=[True, False], ids=["history", "rows"])
def ward_model(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("ward") / "model"
    data = ww.load("ward").to_frame()
    options = {"subject": "subject", "time": "time", "label": "state", "history": request.param}
    ww.train(
        data[data["time"] < 500], "logistic", budget=1, positive="deteriorating", **options
    ).save(path)
    return path


def readings(levels, start, rows, **fixed):
    values = np.random.default_rng(start).normal(levels, NOISE, (rows, len(NAMES))).round(2)
    return [
        {"time": start + n, **dict(zip(NAMES, row, strict=True)), **fixed}
        for n, row in enumerate(values.tolist())
    ]


def state_of(rig, name="watch"):
    return rig.sql(f"SELECT state, risk FROM subjects WHERE name = '{name}'")[0]


def alerts_of(rig):
    """Each alert's kind, and whether it is still open."""
    found = rig.sql("SELECT kind, ended_at FROM alerts ORDER BY id")
    return [(kind, ended is None) for kind, ended in found]


@pytest.mark.parametrize("how", ["blank", "frozen"])
def test_without_a_signal_there_is_no_risk_and_an_open_alert_stays_open(start, ward_model, how):
    rig = start(model=ward_model)
    ill = readings(ILL, 0, 60)
    assert rig.send_json(ill)["risk"]["risks"][-1] > 0.9
    lost = dict.fromkeys(NAMES) if how == "blank" else ill[-1]
    for first in range(60, 300, 40):
        told = rig.send_json([lost | {"time": t} for t in range(first, first + 40)])["risk"]
        assert all(risk is None or risk > 0.5 for risk in told["risks"])
        rig.crash()
    assert (told["state"], set(told["risks"])) == ("no signal", {None})
    assert "heart_rate" in told["reason"]
    assert (state_of(rig), alerts_of(rig)) == (
        ("no signal", None),
        [("risk", True), ("no signal", True)],
    )
    rig.send_json(readings(WELL, 300, 200))
    assert (state_of(rig)[0], alerts_of(rig)) == ("ok", [("risk", False), ("no signal", False)])


def test_a_lost_sensor_raises_one_alert_whatever_the_risk_does(start, ward_model):
    rig = start(model=ward_model)
    rig.send_json(readings(WELL, 0, 30))
    for first, levels in zip(range(30, 330, 100), (WELL, ILL, WELL), strict=True):
        told = rig.send_json(readings(levels, first, 100, spo2=None))["risk"]
        assert told["reason"].endswith("stopped: spo2")
        assert None not in told["risks"]
        rig.crash()
    assert alerts_of(rig) == [("no signal", True), ("risk", False)]
    (listed,) = rig.status()["attention"]
    assert (listed["state"], listed["reason"]) == ("ok", told["reason"])
    assert rig.send_json(readings(WELL, 330, 1))["risk"]["reason"] is None
    assert (alerts_of(rig)[0], rig.status()["attention"]) == (("no signal", False), [])


def test_a_frozen_sensor_among_live_ones_raises_one_alert(start, ward_model):
    rig = start(model=ward_model)
    rig.send_json(readings(WELL, 0, 60) + readings(WELL, 60, 100, heart_rate=76))
    assert alerts_of(rig) == []
    told = rig.send_json(readings(WELL, 160, 100, heart_rate=76))["risk"]
    assert (told["state"], alerts_of(rig)) == ("ok", [("no signal", True)])
    assert told["reason"].endswith(": heart_rate")
    rig.send_json(readings(WELL, 260, 2))
    assert alerts_of(rig) == [("no signal", False)]


def test_the_reason_names_an_input_that_goes_out_of_range_later(start, ward_model):
    rig = start(model=ward_model)
    rig.send_json(readings(WELL, 0, 20, temperature=41))
    told = rig.send_json(readings(WELL, 20, 20, temperature=41, heart_rate=0))["risk"]
    assert told["reason"].endswith(": heart_rate, temperature")
    assert alerts_of(rig).count(("out of range", True)) == 1


@pytest.mark.parametrize("time", [0, None])
def test_a_reading_repeated_with_a_stopped_clock_or_none_is_no_signal(start, ward_model, time):
    rig = start(model=ward_model)
    rig.send_json(well := readings(WELL, 0, 30, time=time))
    for _ in range(8):
        rig.upkeep(after=20, listening_since=0)
        told = rig.send_json(well[-1:] * 20)["risk"]
    assert (state_of(rig), alerts_of(rig)) == (("no signal", None), [("no signal", True)])
    assert ("clock" in told["reason"]) == (time == 0)
    rig.send_json(readings(WELL, 200, 5))
    assert (state_of(rig)[0], alerts_of(rig)) == ("ok", [("no signal", False)])


@pytest.mark.parametrize("label", [0, "well"])
def test_a_cold_worker_that_has_met_one_class_does_not_call_anybody_ok(start, label):
    rig = start()
    for first in range(0, 200, 40):
        rig.send_json(readings(WELL, first, 40, label=label))
        rig.upkeep(after=40)
    assert (state_of(rig), alerts_of(rig)) == (("unscored", None), [("unscored", True)])


def test_a_battery_level_does_not_count_as_heard(start, ward_model):
    rig = start(model=ward_model)
    rig.send_json(readings(WELL, 0, 20))
    for level in range(80, 70, -1):
        rig.send_json({"battery": level})
        rig.upkeep(after=20, listening_since=0)
    assert (state_of(rig), alerts_of(rig)) == (("no signal", None), [("no signal", True)])
    assert rig.status()["devices_online"] == 0
    rig.upkeep(after=100, listening_since=0)
    assert alerts_of(rig) == [("no signal", False), ("offline", True)]
    for level in (70, 69):
        rig.send_json({"battery": level})
        rig.upkeep(after=10, listening_since=0)
        rig.upkeep(after=100, listening_since=0)
    assert len(alerts_of(rig)) == 2
    rig.send_json(readings(WELL, 400, 5))
    assert (state_of(rig)[0], rig.status()["devices_online"]) == ("ok", 1)


@pytest.mark.parametrize(
    "values", [{"heart_rate": 0, "resp_rate": 0}, {"heart_rate": 20, "spo2": 55, "systolic": 60}]
)
def test_what_training_never_saw_is_never_low_risk(start, ward_model, values):
    rig = start(model=ward_model)
    rig.send_json(readings(WELL, 0, 30) + readings(WELL, 30, 1, **values) + readings(WELL, 31, 99))
    assert rig.status()["alerts_by_kind"]["out of range"] == 0
    told = rig.send_json(readings(WELL, 130, 100, **values))["risk"]
    threshold = rig.status()["cohorts"][0]["alert_threshold"]
    assert all(risk is None or risk >= threshold for risk in told["risks"])
    assert told["state"] == "out of range"
    assert told["reason"].split(": ")[1].split(", ")[:2] == [*values][:2]
    assert rig.sql("SELECT time FROM alerts WHERE kind = 'out of range'") == [(132,)]
    shown = invoke("status", "--db", rig.url).stdout
    assert "1 out of range" in shown
    assert told["reason"] in shown


@pytest.mark.parametrize("given", [True, False])
def test_a_model_belongs_to_the_stream_whatever_keys_a_message_has(start, model_path, given):
    rig = start(model=model_path if given else None)
    sent = vitals(200)
    rows = zip(sent["pulse"].tolist(), sent["spo2"].tolist(), sent["state"].tolist(), strict=True)
    names = SCHEMA.classes if given else ("no", "yes")
    rig.send_json([{"pulse": p, "spo2": s, "label": names[y]} for p, s, y in rows])
    rig.upkeep()
    rig.send_json({"pulse": 70, "spo2": 97, "firmware": 3})
    rig.send_json({"battery": 80}, device="new")
    for device in ("watch", "new", "newer"):
        assert rig.send_json({"Pulse": 110}, device)["risk"]["risks"][0] > 0.8
        rig.crash()
    assert len(rig.status()["cohorts"]) == 1
    assert np.nansum(rig.table("readings")["firmware"]) == 3


def test_a_cold_worker_learns_from_one_key_at_a_time(start):
    rig, rng = start(), np.random.default_rng(0)
    rig.send_json({"battery": 80})
    for n in range(80):
        rig.send_json({"spo2": rng.normal(97, 1)})
        rig.send_json({"pulse": rng.normal(70 + 40 * (n % 2), 5), "label": n % 2})
        if n % 8 == 0:
            rig.upkeep()
    low, high = rig.send_json([{"pulse": 70}, {"pulse": 110}])["risk"]["risks"]
    assert low < 0.3 < 0.7 < high
    assert len(rig.status()["cohorts"]) == 1


def test_a_device_that_the_model_cannot_read_is_told_why(start, model_path):
    rig = start(model=model_path)
    for _ in range(2):
        told = rig.send_json({"pulse": "12x/10s", "spo2": 97})["risk"]
    assert (told["state"], told["risks"]) == ("unscored", [None])
    assert told["reason"] == rig.status()["attention"][0]["reason"]
    assert "'pulse' as numbers" in told["reason"]
    assert alerts_of(rig) == [("unscored", True)]
    assert rig.send_json({"pulse": 60, "spo2": 97})["risk"]["state"] == "ok"
    assert alerts_of(rig) == [("unscored", False)]


def test_a_cold_start_that_gets_no_label_does_not_look_well(start):
    rig = start()
    assert "no model" in rig.send_json({"pulse": 70})["risk"]["reason"]
    assert (state_of(rig), alerts_of(rig)) == (("unscored", None), [])
    rig.now += 60
    rig.send_json({"pulse": 71})
    assert alerts_of(rig) == [("unscored", True)]


def on_a_clock(times):
    return Batch(SCHEMA, (np.array(times), *vitals(len(times)).arrays[1:]))


def test_under_windows_an_odd_clock_is_scored_or_counted_as_unscored(start):
    rig = start(window=16)
    rig.send([vitals(64)])
    rig.send(cut(on_a_clock(5 * np.arange(100)), 2), device="slow")
    stepping = 0.1 * np.arange(200) - 0.3 * (np.arange(200) // 9)
    rig.send_json([{"time": t, "pulse": 70 + t} for t in stepping.tolist()], device="stepping")
    assert set(rig.table("predictions")["subject"]) == {"bed-1", "slow", "stepping"}
    assert rig.status()["unscored"] == 0

    restarting = cut(on_a_clock(np.arange(100) % 10), 5)
    for seq, batch in enumerate(restarting):
        rig.send([batch], first=seq, device="restarting")
    found = rig.status()
    assert (found["unscored"], found["alerts_by_kind"]["unscored"]) == (100, 1)
    (reason,) = (own["reason"] for own in found["attention"] if own["subject"] == "restarting")
    assert reason.startswith("no window forms")


def test_a_cold_worker_learns_sparse_labels_and_sees_gaps_in_single_readings(start):
    rig, rng = start(window=8, forget=False), np.random.default_rng(0)
    for t in range(150):
        label = {"label": t // 25 % 2} if t % 6 == 0 and t > 8 else {}
        rig.send_json({"time": t, "pulse": rng.normal(70 + 40 * (t // 25 % 2), 3)} | label)
        if t % 25 == 24:
            rig.upkeep()
    assert (rig.status()["learned"], rig.sums()) == (23, [{"0": 11, "1": 12}])
    after_a_gap = rig.send_json([{"time": 1000 + t, "pulse": 110 + t % 3} for t in range(9)])
    assert [risk is None for risk in after_a_gap["risk"]["risks"]] == [True] * 7 + [False] * 2


def labelled(rows, seed=0):
    sent = vitals(rows, seed)
    return [
        {"pulse": p, "label": y}
        for p, y in zip(*(sent[n].tolist() for n in ("pulse", "state")), strict=True)
    ]


@pytest.mark.parametrize("before", [0, 3, 200])
def test_a_stray_label_neither_ends_the_alerts_nor_raises_a_risk(start, before):
    rig = start(forget=False)
    for message in (labelled(before), [{"pulse": 70, "label": 9}], labelled(200 - before, 1)):
        if message:
            rig.send_json(message)
    rig.upkeep()
    assert rig.send_json({"pulse": 65}, "well")["risk"]["risks"][0] < 0.2
    assert rig.send_json({"pulse": 110}, "ill")["risk"]["state"] == "alert"
    found = rig.status()
    assert (found["learned"], found["cohorts"][0]["stray_labels"]) == (200, 1)
    rig.label({"device": "watch", "epoch": -1, "seq": int(before > 0), "row": 0, "label": "0"})
    rig.upkeep()
    found = rig.status()
    assert (found["learned"], found["cohorts"][0]["stray_labels"]) == (201, 0)
    assert sum(rig.sums()[0].values()) == 201


def test_correcting_an_early_stray_label_brings_the_risk_back(start):
    rig = start()
    rig.send_json([{"pulse": 70, "label": 9}, *labelled(10)])
    assert rig.status()["cohorts"][0]["positive"] is None
    rig.label({"device": "watch", "epoch": -1, "seq": 0, "row": 0, "label": "0"})
    rig.upkeep()
    assert (rig.status()["cohorts"][0]["positive"], rig.status()["learned"]) == ("1", 11)


def test_a_third_class_that_becomes_common_is_learned_from_its_first_label(start):
    rig = start(forget=False)
    rig.send_json(labelled(100))
    for _ in range(8):
        rig.send_json({"pulse": 150, "label": 2})
    rig.upkeep()
    assert (rig.sums()[0]["2"], rig.status()["learned"]) == (8, 108)


@pytest.mark.parametrize(("given", "zeros"), [(True, True), (False, True), (True, False)])
def test_a_device_that_sends_zeros_or_noise_with_true_labels_puts_nobody_else_under_alert(
    start, model_path, given, zeros
):
    rig = start(model=model_path if given else None, sensitivity=0.9)
    for seq in range(10):
        for bed in range(7):
            rows = np.arange(100 * seq, 100 * seq + 100)
            sent = vitals(
                100, 7 * seq + bed, rows[0], ill=(rows // 50 + bed) % (8 if bed else 2) == 0
            )
            if not bed:
                cells = np.zeros((2, 100)) if zeros else vitals(100, seq, ill=False).arrays[1:3]
                sent = Batch(SCHEMA, (rows, *cells, sent["state"]))
            rig.send([sent], first=seq, device=f"bed-{bed}")
        rig.upkeep()
    made = rig.table("predictions").take(slice(-2100, None))
    well = (made["subject"] != "bed-0") & (made["label"] == "well")
    assert (made["risk"][well] >= rig.status()["cohorts"][0]["alert_threshold"]).mean() < 0.05
    assert (state_of(rig, "bed-0")[0] == "out of range") == zeros
    rig.crash()
    rig.upkeep()
    assert sum(rig.sums()[0].values()) == rig.status()["learned"]
    assert (rig.status()["learned"] < 6100) == zeros


def test_a_device_that_floods_the_stream_does_not_outweigh_the_others(start):
    rig = start(forget=False)
    for bed in range(4):
        rig.send([vitals(1500, bed)], device=f"bed-{bed}")
    rig.upkeep()
    flood = vitals(30_000)
    flipped = Batch(SCHEMA, (*flood.arrays[:-1], 1 - flood["state"]))
    rig.send([flipped], device="flood")
    rig.crash()
    rig.upkeep()
    assert sum(rig.sums()[0].values()) == rig.status()["learned"] == pytest.approx(12_000, abs=50)


def test_a_gateways_subject_that_stops_goes_offline_alone(start, model_path):
    rig = start(model=model_path)
    rig.bind("watch", None, many=True)
    rig.send_json([{"subject": name, "pulse": 60} for name in ("ann", "bo")])
    rig.now += 50
    rig.send_json({"subject": "ann", "pulse": 61})
    rig.upkeep(after=20, listening_since=0)
    assert (state_of(rig, "ann")[0], state_of(rig, "bo")) == ("ok", ("offline", None))
    assert rig.sql("SELECT s.name FROM alerts JOIN subjects s ON s.id = subject_id") == [("bo",)]


def test_a_device_that_says_it_has_finished_is_not_missed(start, model_path):
    rig = start(model=model_path, alert_threshold=0.5)
    rig.send([vitals(5, ill=True)])
    rig.deliver((topics.plain_json("default", "bed-1"), json.dumps(json.loads(FINISHED)).encode()))
    assert rig.status()["devices_online"] == 0
    rig.upkeep(after=100, listening_since=0)
    assert (state_of(rig, "bed-1")[0], alerts_of(rig)) == ("finished", [("risk", False)])
    rig.send([vitals(5, ill=False)], first=1)
    rig.upkeep(after=100, listening_since=0)
    assert state_of(rig, "bed-1")[0] == "offline"


def test_a_subject_whose_device_is_given_to_another_is_not_missed(start, model_path):
    rig = start(model=model_path)
    rig.send_json({"pulse": 60})
    rig.bind("watch", "ann")
    rig.upkeep(after=100, listening_since=0)
    assert (state_of(rig)[0], alerts_of(rig)) == ("finished", [])


def test_a_bed_that_starts_again_does_not_show_its_last_patients_risk(start, tmp_path):
    save_model(tmp_path / "model", vitals(600), window=8)
    rig = start(model=tmp_path / "model")
    rig.send([vitals(20, ill=False)])
    rig.deliver((topics.plain_json("default", "bed-1"), FINISHED))
    assert state_of(rig, "bed-1")[1] is not None
    rig.send([vitals(3, start=5000, ill=True)], epoch=8)
    assert state_of(rig, "bed-1") == ("unscored", None)


def test_an_offline_alert_ends_when_its_device_is_given_to_another(start, model_path):
    rig = start(model=model_path)
    rig.send_json({"pulse": 70, "spo2": 97})
    rig.upkeep(after=100, listening_since=0)
    rig.bind("watch", "next")
    rig.upkeep(listening_since=0)
    assert (state_of(rig)[0], alerts_of(rig)) == ("finished", [("offline", False)])


def test_status_says_when_no_worker_is_running(start):
    rig = start()
    rig.send([vitals(5)])
    assert rig.status()["unmonitored_streams"] == []
    rig.worker.leave()
    assert "nobody is being monitored" in invoke("status", "--db", rig.url).stdout


@pytest.mark.parametrize("given", [True, False])
def test_limits_alert_whatever_the_model_says_and_with_none(start, model_path, given):
    limits = Limit.parse("SpO2 < 85 for 30s"), Limit.parse("battery<=5")
    rig = start(model=model_path if given else None, limits=limits)
    spo2 = [97] * 5 + [80] * 20 + [97] + [84, None, "Low"] * 15 + [None] * 60 + [96] * 40
    for first in range(0, len(spo2), 10):
        own = enumerate(spo2[first : first + 10], first)
        rig.send_json([{"time": t, "pulse": 60 + t % 5, "spo2": value} for t, value in own])
        rig.crash()
        if first == 120:
            assert ("limit", True) in alerts_of(rig)
    rig.send_json({"time": 200, "battery": 5})
    raised = rig.sql("SELECT time, reasons, ended_at FROM alerts WHERE kind = 'limit' ORDER BY id")
    assert [(time, json.loads(why), end is None) for time, why, end in raised] == [
        (56, ["SpO2 < 85 for 30s"], False),
        (200, ["battery <= 5"], True),
    ]


@pytest.mark.parametrize("lost", [{}, {"glucose": None}], ids=["left out", "null"])
@pytest.mark.parametrize("given", [True, False])
def test_a_limit_whose_key_stops_raises_one_alert(start, model_path, given, lost):
    limits = Limit.parse("glucose < 3 for 30s"), Limit.parse("glucose > 20")
    rig = start(model=model_path if given else None, limits=limits)

    def send(first, rows, device="watch", **more):
        times = range(first, first + rows)
        rig.send_json([{"time": t, "pulse": 60 + t % 5, **more} for t in times], device)
        rig.crash()

    send(0, 40, "never had it")
    send(0, 8, glucose=6)
    send(8, 5, **lost)
    assert alerts_of(rig) == []
    for first in (13, 33):
        send(first, 20, **lost)
    assert alerts_of(rig) == [("no signal", True)]
    assert json.loads(rig.sql("SELECT reasons FROM alerts")[0][0])[0].endswith("stopped: glucose")
    assert "watch" in [own["subject"] for own in rig.status()["attention"]]
    send(53, 1, glucose=6)
    assert alerts_of(rig) == [("no signal", False)]
    send(54, 100, **lost)
    rig.deliver((topics.plain_json("default", "watch"), FINISHED))
    assert alerts_of(rig) == [("no signal", False)] * 2


def test_a_limit_is_not_blind_in_silence(start, ward_model):
    rig = start(model=ward_model, limits=(Limit.parse("SpO2 < 85"), Limit.parse("lactate > 4")))
    never = [{k: v for k, v in own.items() if k != "spo2"} for own in readings(WELL, 0, 30)]
    assert rig.send_json(never, "never")["risk"]["reason"].endswith("stopped: SpO2")
    assert alerts_of(rig) == [("no signal", True)]
    rig.send_json(readings(WELL, 0, 30) + readings(WELL, 30, 30, heart_rate=0, spo2=None))
    assert alerts_of(rig)[1:] == [("out of range", True), ("no signal", True)]


def test_a_full_spo2_and_a_rare_test_are_no_lost_sensors(start, ward_model):
    rig = start(model=ward_model, limits=(Limit.parse("spo2 < 85"), Limit.parse("lactate > 4")))
    rig.send_json(readings(WELL, 0, 3, lactate=1) + readings(WELL, 3, 60))
    told = rig.send_json(readings(WELL, 63, 400, spo2=100))["risk"]
    assert (told["state"], alerts_of(rig)) == ("ok", [])
    assert told["reason"].endswith("no recent value of: lactate")


def test_a_lost_sensor_that_a_limit_and_the_model_both_read_raises_one_alert(start, ward_model):
    rig = start(model=ward_model, limits=(Limit.parse("SpO2 < 85"),))
    told = rig.send_json(readings(WELL, 0, 40) + readings(WELL, 40, 20, spo2=None))["risk"]
    assert told["reason"].endswith("stopped: spo2")
    assert alerts_of(rig) == [("no signal", True)]


@pytest.mark.parametrize(("step", "together"), [(1, 1), (1, 10), (1, 90), (10, 1)])
def test_a_backlog_with_no_times_outlasts_a_limit_and_a_brief_dip_does_not(start, step, together):
    rig = start(limits=(Limit.parse(f"spo2 < 85 for {10 * step}s"),))

    def send(values, pause, together=1):
        for first in range(0, len(values), together):
            rig.now += pause
            rig.send_json([{"spo2": value} for value in values[first : first + together]])

    send([97] * 20, step)
    rig.now += 90 * step
    rig.crash()
    send([97] * 20 + [80] * 5 + [97] * 20 + [80] * 15 + [97] * 30, 0.001, together)
    # Nor does a night without the device make its readings count for longer.
    rig.now += 36_000
    send([97, *[80] * 5, 97], step)
    assert [alert for alert in alerts_of(rig) if alert[0] == "limit"] == [("limit", False)]


@pytest.mark.parametrize("rule", ["spo2", "spo2 = 85", "< 85", "80 < hr < 90", "hr > 9 for ever"])
def test_a_rule_that_cannot_be_read_is_refused(rule):
    with pytest.raises(DataError, match="a limit is such as"):
        Limit.parse(rule)
    assert invoke("worker", "--limit", rule).exit_code == 2


@pytest.mark.parametrize("blend", [True, False])
def test_the_batch_model_can_be_served_alone(start, model_path, blend):
    rig, sent = start(model=model_path, blend=blend), vitals(600)
    rig.send(cut(Batch(SCHEMA, (*sent.arrays[:-1], 1 - sent["state"])), 100))
    rig.upkeep()
    rig.send([vitals(50, 1, start=600)], first=6)
    made = rig.table("predictions").take(slice(-50, None))
    assert (made["risk"] == made["batch_risk"]).all() != blend


def test_sparse_labels_are_learned_under_a_window_in_seconds_too(start):
    rig, sent = start(window="8s", forget=False), vitals(200)
    sparse = Batch(SCHEMA, (*sent.arrays[:-1], np.where(sent["t"] % 10 == 9, sent["state"], -1)))
    rig.send(cut(sparse.take(slice(100)), 20))
    rig.upkeep()
    rig.crash()
    rig.send(cut(sparse.take(slice(100, None)), 20), first=5)
    rig.upkeep()
    assert rig.status()["learned"] == sum(rig.sums()[0].values()) == 20
    assert len(rig.status()["cohorts"]) == 1
