from dataclasses import replace

import numpy as np
import pytest

from tests.worker.rig import SCHEMA, cut, save_model, vitals
from wearwire.evaluation import live
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Column, Role


def pulses(values, start=0, ill=None):
    rows = len(values)
    labels = np.full(rows, -1) if ill is None else np.array(ill)
    cells = (np.arange(start, start + rows), np.array(values, float), np.full(rows, 97.0))
    return Batch(SCHEMA, (*cells, labels.astype(np.int32)))


def test_risk_that_hovers_at_the_threshold_is_one_episode_across_crashes(start, model_path):
    rig = start(model=model_path, alert_threshold=0.5)
    hovering = pulses([60] * 5 + [90, 85] * 30 + [60] * 32 + [110])
    for seq, batch in enumerate(cut(hovering, 13)):
        rig.send([batch], first=seq)
        rig.crash()
    risks = rig.table("predictions")["risk"]
    assert np.count_nonzero(np.diff(risks >= 0.5)) > 50
    alerts = rig.table("alerts")
    assert alerts["time"].tolist() == [5, 97]
    assert np.isnan(alerts["ended_at"]).tolist() == [False, True]
    assert alerts["reasons"][0].startswith("pulse is 90 (high, raises risk)")


def test_subjects_have_episodes_of_their_own(start, model_path):
    rig = start(model=model_path)
    for bed in ("bed-1", "bed-2"):
        rig.send([pulses([60, 120, 120])], device=bed)
    rig.send([pulses([55] * 3)], device="bed-3")
    assert rig.table("alerts")["subject"].tolist() == ["bed-1", "bed-2"]


def test_the_threshold_catches_the_target_share_of_positives(start):
    rig = start(sensitivity=0.8)
    rig.send(cut(vitals(4000), 100))
    rig.upkeep()
    threshold, made = rig.status()["cohorts"][0]["alert_threshold"], rig.table("predictions")
    assert 0.7 < (made["risk"][made["label"] == "ill"] >= threshold).mean() < 0.9


def test_episodes_caught_delay_and_false_alerts(start, model_path):
    rig = start(model=model_path, alert_threshold=0.5)
    calm = [60] * 40
    values = [*calm, 60, 60, 120, 120, *calm, 120, *calm, 60, 60, *calm]
    ill = [0] * 40 + [1] * 4 + [0] * 81 + [1] * 2 + [0] * 40
    rig.send([pulses(values)])
    rig.label(
        *(
            {"subject": "bed-1", "start": t, "end": t, "label": SCHEMA.classes[y]}
            for t, y in enumerate(ill)
        )
    )
    found = rig.status()["cohorts"][0]["episodes"]
    assert [
        found[key] for key in ("episodes", "caught", "median_delay_seconds", "false_alerts")
    ] == [2, 1, 2, 1]
    assert found["false_alerts_per_subject_hour"] == pytest.approx(3600 / 166)


def test_an_alert_that_is_open_from_admission_catches_nothing(start, model_path):
    rig = start(model=model_path, alert_threshold=0.5, blend=False)
    rig.send([pulses(120 + np.arange(60) % 5, ill=[0] * 50 + [1] * 10)])
    found = rig.status()["episodes"]
    assert [found[key] for key in ("episodes", "caught", "false_alerts")] == [1, 0, 1]


def test_on_a_fast_signal_an_alert_holds_for_seconds_and_status_counts_each(start, model_path):
    rig, ticks = start(model=model_path, alert_threshold=0.5, blend=False), np.arange(6000)
    spikes = (ticks % 50 == 25) & (ticks // 1000 % 5 == 0)
    sent = pulses(60 + ticks % 5 + 60 * spikes, ill=np.where(ticks % 100 == 99, 0, -1))
    schema = replace(
        SCHEMA, columns=(Column("t", role=Role.TIME), *SCHEMA.columns[1:]), period=0.01
    )
    rig.send(cut(Batch(schema, (ticks / 100, *sent.arrays[1:])), 1000))
    assert rig.table("alerts")["time"].tolist() == [0.25, 50.25]
    assert rig.status()["episodes"]["false_alerts"] == 2


def test_point_events_are_one_alert_and_one_episode_while_they_keep_coming(start, tmp_path):
    ticks = np.arange(2000)
    events = (ticks % 500 >= 300) & (ticks % 500 < 400) & (ticks % 7 == 0)
    sent = pulses(60 + ticks % 5 + 60 * events, ill=events)
    save_model(tmp_path / "model", sent)
    rig = start(model=tmp_path / "model", blend=False)
    rig.send(cut(sent, 250))
    found = rig.status()["episodes"]
    assert [found[key] for key in ("episodes", "caught", "alerts")] == [4] * 3


def test_a_silent_device_raises_one_alert_until_it_is_heard_again(start):
    rig = start(silence=60)
    rig.send([vitals(1)])
    rig.upkeep(after=50, listening_since=0)
    rig.upkeep(after=50, listening_since=rig.now)
    assert rig.status()["alerts"] == 0
    rig.upkeep(after=1, listening_since=0)
    rig.upkeep(after=100, listening_since=0)
    assert (rig.table("alerts")["kind"].tolist(), rig.status()["devices_online"]) == (
        ["offline"],
        0,
    )
    rig.send([vitals(1)], first=1)
    assert (rig.table("alerts")["ended_at"][0], rig.status()["devices_online"]) == (rig.now, 1)


def test_an_alert_from_before_the_latest_predictions_is_neither_false_nor_a_miss(start, model_path):
    rig = start(model=model_path, alert_threshold=0.5)
    ill = [0] * 40 + [1] * 40 + [0] * 10
    rig.send(cut(pulses([60] * 40 + [130] * 50, ill=ill), 10))
    with rig.store.read() as db:
        during, after = (live.status(db, None, latest)["episodes"] for latest in (30, 10))
    keys = ("episodes", "caught", "false_alerts", "share_under_alert")
    assert [during[key] for key in keys] == [1, 1, 0, 1]
    assert [after[key] for key in keys] == [0, 0, 0, 1]


def test_an_alert_whose_label_is_still_to_come_is_not_false_yet(start, model_path):
    rig = start(model=model_path, alert_threshold=0.5)
    rig.send(cut(pulses([60] * 40 + [130] * 10), 10))
    for end, false_alerts in ((29, 0), (49, 1)):
        rig.label({"subject": "bed-1", "start": 0, "end": end, "label": "well"})
        assert rig.status()["episodes"]["false_alerts"] == false_alerts
