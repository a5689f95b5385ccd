"""A store and a spool of each released format. These files are never written again."""

import lzma
from pathlib import Path

from tests.receipting import Receipter
from tests.worker.rig import Rig, vitals
from wearwire.device import Device
from wearwire.wire.batch import Batch
from wearwire.wire.frame import decode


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


def test_a_spool_delivers_what_it_holds(tmp_path, mosquitto):
    unpacked("spool-1.db.xz", tmp_path / "spool.db")
    worker = Receipter()
    with worker.at(mosquitto), Device("bed-7", mosquitto.url, spool=tmp_path) as device:
        assert device.flush(timeout=60)
    (schema,) = worker.schemas.values()
    sent = Batch.concat([decode(frame, schema) for _, frame in sorted(worker.frames.items())])
    assert sent["pulse"].tolist() == [70, 71.5, 73]
