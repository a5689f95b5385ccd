"""A device that scores: its risks are a worker's, and it accounts for every reading."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import wearwire.api as ww
from tests.features.streams import STREAMS
from tests.receipting import Receipter
from tests.support import free_port
from tests.worker.rig import Rig, cut, save_model, unlabelled, vitals
from wearwire.device import DataError, Device
from wearwire.device.scorer import Scorer, Scores
from wearwire.device.selector import Selector
from wearwire.inference.alerts import AlertPolicy
from wearwire.inference.limits import Limit
from wearwire.inference.model_file import load
from wearwire.tables import write_table
from wearwire.wire import reports
from wearwire.wire.batch import Batch
from wearwire.wire.reports import Send

RISKS = """SELECT f.offset + p.row, p.risk FROM predictions p
    JOIN frames f ON f.id = p.frame_id ORDER BY 1"""
ILL = np.arange(900) % 300 >= 270


def first_subject(batch):
    return batch.take(batch["subject"] == batch["subject"][0])


def chosen(model, batch, send, rows, **options):
    scorer, selector, sent = Scorer(model), Selector(model, send, **options), []
    for part in cut(batch, rows):
        selector.add(part, scorer.push(part))
        sent += selector.take()
    return sent + selector.take(everything=True)


def included(sent):
    withheld = Batch.concat(sent)["withheld"]
    return np.repeat(withheld < 0, np.maximum(withheld, 1))


def with_features(batch, pulse):
    return Batch(batch.schema, (batch["t"], pulse, pulse * 0 + batch["spo2"], batch["state"]))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "vitals.model"
    save_model(path, vitals(900, seed=1, ill=np.arange(900) % 100 >= 70), window=4, stride=2)
    return path


@pytest.fixture(scope="module")
def model(path):
    return load(path)


@pytest.fixture
def rig(tmp_path):
    rig = Rig(f"sqlite:///{tmp_path}/store.db")
    yield rig
    rig.store.engine.dispose()


@pytest.mark.parametrize("kind", ["history", "rows", "duration", "events"])
def test_risks_and_alerts_are_the_workers_in_any_chunks(tmp_path, kind):
    model, batch = save_model(tmp_path / "m", STREAMS[kind]), first_subject(STREAMS[kind])
    rig = Rig(f"sqlite:///{tmp_path}/store.db", model=tmp_path / "m", blend=False)
    rig.send(cut(batch, 50))
    scorer, whole = Scorer(model), Scorer(model).push(batch)
    scores = Scores.concat([scorer.push(part) for part in cut(batch, 7)])
    rows, risks = np.array(rig.sql(RISKS), float).T
    assert scores.rows.tolist() == rows.tolist()
    np.testing.assert_allclose(scores.risks, risks, atol=1e-6)
    assert scores.states.tolist() == whole.states.tolist()
    alerts = "SELECT f.offset + a.row FROM alerts a JOIN frames f ON f.id = a.frame_id"
    raised = rig.sql(f"{alerts} WHERE kind = 'risk' ORDER BY 1")
    assert scores.rows[scores.raised].tolist() == [row for (row,) in raised] != []
    rig.store.engine.dispose()

    # Whatever the batches, exactly the windows of suspicious examples go, with half a window more.
    sent = [chosen(model, batch, Send.EVENTS, size) for size in (7, 200)]
    masks = list(map(included, sent))
    assert len(masks[0]) == len(batch)
    assert masks[0].tolist() == masks[1].tolist()
    window = model.inputs.window or 1
    for row in scores.rows[scores.risks >= model.threshold]:
        last = row + window // 2 * bool(model.inputs.events)
        assert masks[0][max(last + 1 - window - window // 2, 0) : last + window // 2 + 1].all()
    together = Batch.concat(sent[0])
    for column in batch.schema.names:
        np.testing.assert_array_equal(
            together[column][together["withheld"] < 0], batch[column][masks[0]]
        )
    only = Batch.concat(chosen(model, batch, Send.RISKS, 7))
    assert all(only.missing(column.name).all() for column in batch.schema.features)
    known = ~np.isnan(scores.risks)
    assert (
        only["device_risk"][~only.missing("device_risk")].tolist()
        == scores.risks[known].round(3).tolist()
    )


@pytest.mark.parametrize("send", [Send.EVENTS, Send.RISKS])
def test_the_worker_follows_the_device_and_learns_nothing(rig, model, send):
    batch = vitals(900, ill=ILL)
    lost = (np.arange(900) >= 350) & (np.arange(900) < 450)
    batch = with_features(batch, np.where(lost, np.nan, batch["pulse"]))
    sent, scores = chosen(model, batch, send, 50), Scorer(model).push(batch)
    assert included(sent).mean() < 0.25
    rig.send(sent[:8])
    assert rig.sql("SELECT state, risk FROM subjects") == [("no signal", None)]
    rig.crash()
    rig.send(sent[8:], first=8)
    rig.upkeep(after=5, listening_since=0)
    assert rig.sql("SELECT state FROM subjects") == [("alert",)]
    kinds = [kind for (kind,) in rig.sql("SELECT kind FROM alerts")]
    assert sorted(kinds) == ["no signal"] + ["risk"] * scores.raised.sum()
    assert rig.sql("SELECT learned, unscored FROM spools") == [(0, 0)]
    assert rig.sql("SELECT max(scored) FROM frames") == [(0,)]
    assert rig.sql("SELECT count(label), max(risk) FROM predictions") == [
        (0, np.float32(np.nanmax(scores.risks).round(3)))
    ]
    exported = rig.table("readings").numbers("withheld")
    assert np.nan_to_num(exported, nan=1).sum() == 900
    assert rig.status()["withheld"] == (~included(sent)).sum()
    assert not (rig.status()["episodes"] or {}).get("false_alerts")
    rig.upkeep(after=100, listening_since=0)
    assert rig.sql("SELECT state, risk FROM subjects") == [("offline", None)]


@pytest.mark.parametrize("send", [Send.EVENTS, Send.RISKS])
def test_the_worker_hears_of_a_second_alert_and_of_a_lost_sensor(rig, model, send):
    model = replace(model, alerts=AlertPolicy(0.5, hold=10, sustained=12))
    batch = vitals(400, ill=ILL[:400])
    batch["spo2"][100:] = np.nan
    scores = Scorer(model).push(batch)
    for seq, sent in enumerate(chosen(model, batch, send, 41)):
        rig.send([sent], first=seq)
    raised = rig.sql("SELECT time, ended_at FROM alerts WHERE kind = 'risk' ORDER BY id")
    assert raised == [(row, rig.now) for row in scores.rows[scores.raised]]
    assert len(raised) == 2
    assert rig.sql("SELECT kind FROM alerts WHERE ended_at IS NULL") == [("no signal",)]
    assert "sensor" in rig.status()["attention"][0]["reason"]


def test_a_limit_on_what_a_device_withholds_raises_one_alert(tmp_path, model):
    rig = Rig(f"sqlite:///{tmp_path}/store.db", limits=(Limit.parse("spo2 < 85"),))
    for seq, sent in enumerate(chosen(model, vitals(200, ill=False), Send.EVENTS, 50)):
        rig.send([sent], first=seq)
    ((kind, reasons, ended),) = rig.sql("SELECT kind, reasons, ended_at FROM alerts")
    assert (kind, ended) == ("no signal", None)
    assert "withholds readings of: spo2" in reasons
    rig.store.engine.dispose()


def test_an_export_trains_neither_on_a_devices_risks_nor_on_what_it_chose(rig, model, tmp_path):
    rig.send(chosen(model, vitals(900, ill=ILL), Send.EVENTS, 300, max_error=0.5))
    write_table(export := tmp_path / "export.csv", [rig.table("readings")])
    with pytest.raises(DataError, match="no fair sample"):
        ww.load(export, label="state", channels="pulse").examples()
    names = ww.load(export, label="state", drop="withheld").examples().inputs.names
    assert "pulse" in names
    assert not {"device_risk", "device_state", "pulse_max_error", "epoch", "seq"} & set(names)


@pytest.mark.parametrize("send", ["all", "events"])
def test_a_device_goes_on_after_kills_and_an_outage(mosquitto, tmp_path, path, model, send):
    batch = unlabelled(vitals(900, ill=ILL))
    readings = [
        {"subject": "ann", "time": t, "pulse": pulse, "spo2": spo2}
        for t, pulse, spo2 in zip(*(array.tolist() for array in batch.arrays[:3]), strict=True)
    ]
    options = {"spool": str(tmp_path), "model": str(path), "send": send, "batch_rows": 32}
    program = """
import json, os, sys
from wearwire.device import Device
url, options, readings = json.load(sys.stdin)
device = Device("ann", url, on_score=lambda score: print(json.dumps(score), flush=True), **options)
for at in range(0, len(readings), 5):
    device.send_many(readings[at : at + 5])
assert not {"click", "duckdb", "scipy", "sklearn", "torch"} & set(sys.modules)
os.kill(os.getpid(), 9)
"""
    told = []
    for part in (readings[:283], readings[283:571]):
        given = json.dumps([f"mqtt://127.0.0.1:{free_port()}", options, part])
        done = subprocess.run(
            [sys.executable, "-c", program], input=given, text=True, capture_output=True
        )
        assert done.returncode == -9, done.stderr
        told += map(json.loads, done.stdout.splitlines())
    assert any(score["raised"] for score in told)
    worker = Receipter()
    with (
        worker.at(mosquitto),
        Device("ann", mosquitto.url, on_score=told.append, **options) as device,
    ):
        device.send_many(readings[571:])
        assert device.flush(60)
        assert device.status().state == "alert"

    expected = Scorer(model).push(batch)
    assert [score["reading"] for score in told] == expected.rows.tolist()
    np.testing.assert_allclose([score["risk"] for score in told], expected.risks, atol=1e-6)
    assert [score["raised"] for score in told] == expected.raised.tolist()
    sent = worker.readings()["ann"]
    if send == "events":
        mask = included(chosen(model, batch, Send.EVENTS, 900))
        assert included([sent]).tolist() == mask.tolist()
        assert sent["pulse"][sent["withheld"] < 0].tolist() == batch["pulse"][mask].tolist()
        return
    rig = Rig(f"sqlite:///{tmp_path}/store.db", model=path)
    rig.send(worker.batches()["ann"])
    rows, risks = np.array(rig.sql(RISKS), float).T
    rig.store.engine.dispose()
    np.testing.assert_allclose([score["risk"] for score in told], risks, atol=1e-6)
    np.testing.assert_allclose(sent["device_risk"][rows.astype(int)], risks, atol=5.1e-4)


def test_new_keys_and_a_dropped_model_lose_no_reading(mosquitto, tmp_path, path):
    worker = Receipter()
    with worker.at(mosquitto):
        with Device("ann", mosquitto.url, spool=tmp_path, model=path, batch_age=0.05) as device:
            device.send({"battery": 90})
            device.send_many({"pulse": 70.0 + n, "spo2": 97.0 - n % 2} for n in range(9))
            assert device.flush(60)
            assert device.status().state == reports.STATES[reports.OK]
            with pytest.raises(DataError, match="one subject"):
                device.send_many({"pulse": 70, "subject": name} for name in ("ann", "bob"))
        with Device("ann", mosquitto.url, spool=tmp_path) as device:
            device.send({"pulse": 1})
            assert device.flush(60)
    assert sum(map(len, worker.batches()["ann"])) == 11


def test_a_signal_whose_beats_stop_is_sent_whole(tmp_path):
    model, batch = save_model(tmp_path / "m", STREAMS["events"]), first_subject(STREAMS["events"])
    batch = Batch(batch.schema, tuple(array.copy() for array in batch.arrays))
    batch["event"][400:] = np.nan
    sent = chosen(model, batch, Send.EVENTS, 50)
    # Ten seconds after the last beat has been scored.
    assert included(sent)[660:].all()
    assert sent[-1].texts("device_state")[-1] == "unscored"


def test_choosing_needs_a_model(tmp_path, path):
    with pytest.raises(DataError, match="need a model"):
        Device("ann", spool=tmp_path, send="events")
    with pytest.raises(DataError, match="all, events, risks"):
        Device("ann", spool=tmp_path, model=path, send="some")
