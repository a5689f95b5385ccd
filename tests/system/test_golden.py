"""A store and a spool of each released format. These files are never written again."""

import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tests.models.golden import FOLDER
from tests.receipting import Receipter
from tests.worker.rig import Rig, exported, vitals
from wearwire.device import Device
from wearwire.evaluation.live import status
from wearwire.store.database import Store
from wearwire.wire.batch import Batch
from wearwire.wire.frame import decode

MODEL = FOLDER / "version2" / "logistic.timed.safetensors"
# These two stores hold the same readings, under different alert policies.
ALERT_TIMES = {"0002": [0, 3, 6, 11, 16, 19, 28, 41, 43, 0], "0003": [0, 30, 0, 2]}


def unpacked(name, path):
    path.write_bytes(lzma.decompress((Path(__file__).parent / "golden" / name).read_bytes()))
    return path


def test_a_store_that_a_killed_worker_left_opens_whole_and_goes_on(tmp_path):
    """It holds a checkpoint, lessons, an open alert, a waiting frame and a label that is early."""
    rig = Rig(f"sqlite:///{unpacked('store-0001.db.xz', tmp_path / 'store.db')}", forget=False)
    with rig.store:
        assert_the_golden_store_goes_on(rig)


def assert_the_golden_store_goes_on(rig):
    rig.upkeep(after=0)
    missing = vitals(1, start=6, ill=True)
    assert rig.send([missing], first=2).stored == [2]
    readings, made = rig.table("readings"), rig.table("predictions")
    assert readings["pulse"].tolist() == [60, 61.5, 63, 64, 118, 121, missing["pulse"][0], 125]
    assert (
        readings.texts("state").tolist() == made["predicted"].tolist() == ["well"] * 4 + ["ill"] * 4
    )
    assert made["model_version"].tolist() == [1] * 8
    assert (rig.table("alerts")["time"].tolist(), rig.status()["quarantined"]) == ([4], 1)
    rig.assert_sums_match_the_store()


@pytest.mark.parametrize("revision", ALERT_TIMES)
def test_a_store_of_a_later_format_opens_whole_and_goes_on(tmp_path, revision):
    """It holds packed predictions, plain JSON, and pruned, late and relabelled frames. A killed
    worker left a checkpoint, a journal, an open alert, a waiting frame and a label that is early.
    """
    path = unpacked(f"store-{revision}.db.xz", tmp_path / "store.db")
    rig = Rig(f"sqlite:///{path}", forget=False)
    with rig.store:
        assert_the_second_golden_store_goes_on(rig, revision)


def assert_the_second_golden_store_goes_on(rig, revision="0002"):
    rig.now = 1720
    rig.upkeep(after=0)
    risks = "SELECT count(label), sum(batch_risk), sum(online_risk), sum(risk) FROM predictions"
    assert tuple(rig.sql(risks)[0]) == pytest.approx((53, 18.4062005, 20.1646466, 18.4062005))
    sent = [vitals(40, seed=2), vitals(6, seed=3, start=40)]
    sent += [vitals(2, seed=4, start=46), vitals(2, seed=5, start=48)]
    sent += [vitals(2, seed=8, start=50, ill=True), vitals(4, seed=6, start=52, ill=True)]
    assert rig.send([sent[2]], first=5).stored == [5]
    assert rig.send([sent[2]], first=4).reused == [4]
    assert rig.send([vitals(2, seed=1)], device="gone").stored == [0]
    assert rig.send([sent[4]], first=7).stored == [7]
    rig.send_json({"seq": 1, "time": 1, "pulse": 71, "spo2": 97})
    rig.label({"subject": "bed-1", "start": 49, "end": 49, "label": "well"}, source="labeller-2")
    readings, made = rig.table("readings"), rig.table("predictions")
    assert readings["pulse"][readings["device"] == "watch"].tolist() == [70, 71, 72]
    own = readings.take(readings["device"] == "bed-1")
    own = own.take(np.argsort(own["t"]))
    assert own["pulse"].tolist() == Batch.concat(sent)["pulse"].tolist()
    assert own.texts("state")[48:52].tolist() == ["ill", "well", "well", "ill"]
    assert made["label"].tolist() == readings.texts("state").tolist()
    assert (len(made), rig.status()["pruned"], rig.status()["quarantined"]) == (63, 2, 1)
    stored = ALERT_TIMES[revision]
    assert rig.table("alerts")["time"][: len(stored)].tolist() == stored
    rig.upkeep()
    assert sum(rig.sums()[0].values()) == (~readings.missing("state")).sum() == 60


def test_a_spool_delivers_what_it_holds(tmp_path, mosquitto):
    unpacked("spool-1.db.xz", tmp_path / "spool.db")
    worker = Receipter()
    with worker.at(mosquitto), Device("bed-7", mosquitto.url, spool=tmp_path) as device:
        assert device.flush(timeout=60)
    (schema,) = worker.schemas.values()
    sent = Batch.concat([decode(frame, schema) for _, frame in sorted(worker.frames.items())])
    assert sent["pulse"].tolist() == [70, 71.5, 73]


def tremor(start, stop):
    return [
        {"time": t, "wrist": (t * t % 89 - 44) / 50, "ankle": (abs(t % 40 - 20) + t**3 % 7) / 25}
        for t in range(start, stop)
    ]


@pytest.mark.parametrize("model", [MODEL, None])
def test_a_spool_of_version_2_delivers_what_it_holds_and_goes_on(tmp_path, mosquitto, model):
    """A device that scored was killed. It left a codebook, signal frames and a checkpoint."""
    unpacked("spool-2.db.xz", tmp_path / "spool.db")
    worker = Receipter()
    with (
        worker.at(mosquitto),
        Device("bed-7", mosquitto.url, spool=tmp_path, model=model) as device,
    ):
        device.send_many(tremor(950, 960))
        assert device.flush(timeout=60)
    assert any(schema.codebook for schema in worker.schemas.values())
    names, batches = ("time", "wrist", "ankle"), worker.batches()["bed-7"]
    sent = [row for batch in batches for row in zip(*(batch[name] for name in names), strict=True)]
    assert sorted(sent) == [tuple(reading.values()) for reading in tremor(0, 960)]


def test_an_old_stores_risks_with_no_positive_class_become_probabilities(tmp_path):
    path = unpacked("store-0001.db.xz", tmp_path / "golden.db")
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("UPDATE cohorts SET positive = NULL")
        risks = db.execute("SELECT risk FROM predictions ORDER BY frame_id, row").fetchall()
    with Store(f"sqlite:///{path}") as store, store.read() as view:
        made, [group] = exported(store, "predictions"), status(view, None, None)["cohorts"]
    assert made.missing("risk").all()
    np.testing.assert_array_equal(made["probability"], np.array(risks, float)[:, 0])
    assert all(own["judged"] and own["auc"] is None for own in group["by_class"].values())
