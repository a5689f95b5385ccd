"""A worker raises the alerts that training chose and that `evaluate` counts."""

from dataclasses import replace

import numpy as np
import pytest

from tests.models.golden import FOLDER
from tests.worker.rig import SCHEMA, cut, save_model, unlabelled, vitals
from wearwire.evaluation.cross_validation import MethodSpec, cross_validate
from wearwire.evaluation.episodes import measure_alerts
from wearwire.models import model_file
from wearwire.models.dataset import Dataset
from wearwire.models.splits import holdout
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Column, Kind, Role

BEDS, ROWS = 8, 600


def bed(number):
    """Two beds in three have episodes, and a noisy pulse is a little higher from 20 s before."""
    rng = np.random.default_rng(number)
    ill = ((np.arange(ROWS) + rng.integers(150)) % 150 >= 110) & (number % 3 > 0)
    pulse = (rng.normal(70, 12, ROWS) + 11 * (ill | np.roll(ill, -20))).round(1)
    labels = np.where(np.arange(ROWS) // 20 == 10, -1, ill).astype(np.int32)
    if number % 2:
        # The sensor comes off for a minute, and later freezes.
        pulse[290:350], pulse[420:560] = np.nan, pulse[420]
    return Batch(SCHEMA, (np.arange(ROWS), pulse, np.full(ROWS, 97.0), labels))


def evaluated(folder, **read_as):
    rows = Batch.concat([bed(number) for number in range(BEDS)])
    columns = (Column("bed", Kind.INTEGER, Role.SUBJECT), *SCHEMA.columns)
    beds = np.arange(BEDS).repeat(ROWS)
    rows = Batch(replace(SCHEMA, columns=columns, read_as=read_as), (beds, *rows.arrays))
    data = Dataset.of(rows)
    compared = cross_validate(data, holdout(data, 0.5, 0), [MethodSpec("logistic", 1)])
    model_file.save(compared.results["logistic"].models[0], path := folder / "ward.wearwire")
    report = measure_alerts(compared, 0, [rows])["logistic"]
    return path, np.unique(beds[data.rows[compared.rows]]), report


def serve(rig, beds, crash=False):
    """The labels come last, so that the batch model alone is served."""
    for seq, frames in enumerate(zip(*(cut(unlabelled(bed(n)), 97) for n in beds), strict=True)):
        for number, batch in zip(beds, frames, strict=True):
            rig.send([batch], first=seq, device=f"bed-{number}")
        if crash and seq % 2:
            rig.crash()
    rig.label(
        *(
            {"device": f"bed-{n}", "epoch": 7, "seq": t // 97, "row": t % 97, "label": name}
            for n in beds
            for t, name in enumerate(bed(n).texts("state").tolist())
            if name
        )
    )
    return rig.status()["episodes"]


@pytest.mark.parametrize("read_as", [{}, {"window": "8s"}, {"horizon": "20s"}], ids=str)
def test_live_alerts_equal_those_that_evaluate_counts(start, tmp_path, read_as):
    path, beds, report = evaluated(tmp_path, **read_as)
    rig = start(model=path)
    assert serve(rig, beds, crash=True) == pytest.approx(report.figures)
    alerts = rig.table("alerts")
    assert "no signal" in alerts["kind"].tolist()
    alerts = alerts.take(alerts["kind"] == "risk")
    numbers = np.array([int(name[4:]) for name in alerts["subject"]])
    assert sorted(numbers * ROWS + alerts["time"]) == sorted(report.raised)
    assert report.figures["caught"] >= 4
    assert report.figures["horizon_seconds"] == (20 if "horizon" in read_as else None)
    policy = rig.status()["cohorts"][0]["alert_policy"]
    assert policy.items() >= vars(report.policies[0]).items()


def test_a_worker_takes_a_budget_as_the_curve_says(start, tmp_path):
    path, beds, report = evaluated(tmp_path)
    point = max(report.curve, key=lambda point: point["share_under_alert"])
    found = serve(start(model=path, false_alerts=point["budget"]), beds)
    assert found["share_under_alert"] != report.figures["share_under_alert"]
    shared = point.keys() - {"budget"}
    assert {key: found[key] for key in shared} == pytest.approx({key: point[key] for key in shared})


def test_independent_rows_are_cases_but_a_devices_readings_are_not(start, tmp_path):
    schema = replace(SCHEMA, columns=SCHEMA.columns[1:], period=None)
    past, new = (Batch(schema, vitals(200, seed).arrays[1:]) for seed in (1, 2))
    model = save_model(tmp_path / "model", past)
    rig = start(model=tmp_path / "model")
    rig.send(cut(unlabelled(new), 64))
    alerts, flagged = rig.table("alerts"), model.decide(model.score_rows(new)) == 1
    assert len(alerts) == flagged.sum() > 40
    assert not np.isnan(alerts["ended_at"]).any()
    for second in range(20):
        rig.now += 1
        rig.send_json({"pulse": 130 if second % 2 else 60, "spo2": 97})
    assert rig.table("alerts")["subject"].tolist().count("watch") == 1


def test_a_model_file_of_version_1_still_alerts(start):
    assert model_file.load(FOLDER / "logistic.safetensors").alerts.cases
    assert model_file.load(FOLDER / "auto.windows.safetensors").alerts is None
    rig = start(model=FOLDER / "logistic.safetensors")
    for pulse in (60, 200, 200):
        rig.send_json({"pulse": pulse, "fever": (pulse - 80) / 20, "noise": 0, "ward": "east"})
    assert rig.table("alerts")["kind"].tolist() == ["risk"]


def test_a_backlog_with_no_times_still_outlasts_the_onset(start, model_path, tmp_path):
    model = model_file.load(model_path)
    policy = replace(model.alerts, threshold=0.5, onset=8, hold=8)
    model_file.save(replace(model, alerts=policy), tmp_path / "model")
    rig = start(model=tmp_path / "model")
    rig.send_json([{"pulse": 105 + n, "spo2": 96 + n % 2} for n in range(7)])
    assert rig.status()["alerts"] == 0
    rig.send_json([{"pulse": 105 + n, "spo2": 96 + n % 2} for n in range(7)])
    assert rig.table("alerts")["kind"].tolist() == ["risk"]
