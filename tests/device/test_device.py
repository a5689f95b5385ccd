import asyncio
import json
import subprocess
import sys
import threading
from datetime import UTC, datetime

import numpy as np
import pytest

from tests.receipting import Receipter
from tests.support import free_port, wait_for
from tests.wire.recordings import ecg
from wearwire.device import AsyncDevice, DataError, Device, Status, WearwireError
from wearwire.wire import topics
from wearwire.wire.frame import is_signal


@pytest.fixture
def nowhere():
    return f"mqtt://127.0.0.1:{free_port()}"


def test_readings_go_by_size_and_by_age(any_broker, tmp_path):
    worker = Receipter()
    with worker.at(any_broker):
        with Device("ann", any_broker.url, spool=tmp_path, batch_rows=4, batch_age=0.1) as device:
            device.send_many({"hr": 60 + n} for n in range(10))
            wait_for(lambda: device.status() == Status(True, 10, 0, 0))
            device.send({"hr": np.float32(70)})
        assert [len(batch) for batch in worker.batches()["ann"]] == [4, 4, 2, 1]
    assert worker.readings()["ann"]["hr"].tolist() == list(range(60, 71))
    with pytest.raises(WearwireError, match="closed"):
        device.send({"hr": 1})


def test_a_killed_device_loses_no_reading_that_send_took(mosquitto, nowhere, tmp_path):
    program = f"""
import datetime, os, sys
from wearwire.device import Device
device = Device("ann", {nowhere!r}, spool={str(tmp_path)!r}, batch_rows=4, batch_age=60)
for n in range(7):
    device.send({{"n": n / 3, "time": datetime.datetime(2026, 1, 1, second=n), "label": "ok"}})
assert not {{"click", "duckdb", "rich", "sklearn"}} & set(sys.modules)
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=60).returncode == -9
    worker = Receipter()
    with worker.at(mosquitto), Device("ann", mosquitto.url, spool=tmp_path) as device:
        assert device.flush(timeout=30)
    readings = worker.readings()["ann"]
    assert readings["n"].tolist() == [n / 3 for n in range(7)]
    assert readings.seconds()[-1] == datetime(2026, 1, 1, second=6, tzinfo=UTC).timestamp()


def test_the_schema_widens_and_a_bad_reading_harms_no_other(mosquitto, tmp_path):
    worker = Receipter()
    with (
        worker.at(mosquitto),
        Device("ann", mosquitto.url, spool=tmp_path, positive="ill", batch_age=60) as device,
    ):
        device.send({"hr": 70, "label": None})
        for bad, cause in [
            ({"time": "noon", "new": 1}, "'time' holds 'noon'"),
            ({"hr": object()}, "'hr' holds"),
            ({"note": "x" * 100_000}, "too large"),
            ([70], "maps names to values"),
        ]:
            with pytest.raises(DataError, match=cause):
                device.send_many([{"hr": 0}, bad])
        device.send({"hr": 71})
        device.send({"hr": 72, "label": "ill", "acc": {"x": 0.5}})
        device.send({"hr": 73})
        assert device.flush(timeout=30)
    first, second = worker.batches()["ann"]
    assert (first["hr"].tolist(), second["hr"].tolist()) == ([70, 71], [72, 73])
    assert (second.schema.names, second.schema.positive) == (("acc.x", "hr", "label"), "ill")
    assert second["label"].tolist() == ["ill", None]


def test_a_full_spool_makes_send_wait_and_drops_nothing(mosquitto, tmp_path):
    async def run():
        options = {"spool": tmp_path, "batch_rows": 1, "spool_bytes": 1}
        async with AsyncDevice("ann", mosquitto.url, **options) as device:
            await device.send({"n": 0})
            second = asyncio.create_task(device.send({"n": 1}))
            assert not await device.flush(timeout=0.1)
            assert not second.done()
            with worker.at(mosquitto):
                await asyncio.wait_for(second, 30)
                assert await device.flush(timeout=30)

    worker = Receipter()
    asyncio.run(run())
    assert worker.readings()["ann"]["n"].tolist() == [0, 1]


def test_closing_frees_a_send_that_waits_for_room(nowhere, tmp_path):
    device = Device("ann", nowhere, spool=tmp_path, batch_rows=1, spool_bytes=1)
    device.send({"n": 0})
    threading.Timer(0.2, device.close, [0]).start()
    with pytest.raises(WearwireError, match="closed"):
        device.send({"n": 1})


def test_a_failed_write_refuses_that_reading_and_keeps_those_before(mosquitto, tmp_path):
    async def run():
        async with AsyncDevice("ann", mosquitto.url, spool=tmp_path, batch_rows=2) as device:
            await device.send({"n": 0})
            device._publisher.spool._file.db.execute("PRAGMA query_only = 1")
            with pytest.raises(WearwireError, match="cannot be used"):
                await device.send({"n": 1})
            device._publisher.spool._file.db.execute("PRAGMA query_only = 0")
            await device.send({"n": 2})

    worker = Receipter()
    with worker.at(mosquitto):
        asyncio.run(run())
    assert worker.readings()["ann"]["n"].tolist() == [0, 2]


def test_predictions_and_rejections_reach_the_device(mosquitto, tmp_path):
    risks = []
    with (
        Receipter(refuse=[0]).at(mosquitto) as worker,
        Device("ann", mosquitto.url, spool=tmp_path, on_risk=risks.append) as device,
    ):
        device.send({"hr": 70})
        assert not device.flush(timeout=30)
        assert [frame.reason for frame in device.rejected()] == ["not wanted"]
        device.send({"hr": 71})
        assert device.flush(timeout=30)
        for topic in (topics.down, topics.risk):
            worker.publish(topic("default", "ann"), b"garbage")
        worker.publish(topics.risk("default", "ann"), json.dumps({"risks": [0.2]}))
        assert wait_for(lambda: risks) == [{"risks": [0.2]}]


def test_a_spool_belongs_to_one_device(nowhere, tmp_path):
    Device("ann", nowhere, spool=tmp_path).close()
    with pytest.raises(DataError, match="another device's"):
        Device("bob", nowhere, spool=tmp_path)
    Device("ann", nowhere, spool=tmp_path).close()


def test_a_device_learns_its_signal_and_sends_each_codebook_once(mosquitto, tmp_path):
    values, worker = ecg(9000)["I"], Receipter()
    options = {"spool": tmp_path, "batch_rows": 360, "batch_age": 60, "max_error": {"ecg": 0.01}}
    with worker.at(mosquitto), Device("ann", mosquitto.url, **options) as device:
        device.send_many({"ecg": value} for value in values.tolist())
        assert device.flush(timeout=30)
    assert is_signal(worker.frames[max(worker.frames)])
    assert worker.schemas_heard == len(worker.schemas) > 1
    sent = worker.readings()["ann"]
    assert 0 < np.abs(sent["ecg"] - values).max() <= sent.schema["ecg"].max_error == 0.01


def test_a_device_can_send_every_frame_through_lzma(mosquitto, tmp_path):
    with Receipter().at(mosquitto), Device("ann", mosquitto.url, spool=tmp_path, codec="lzma") as d:
        d.send({"hr": 60})
        assert d.flush(timeout=30)
        assert d.status().lzma_share == 1
