"""A worker's loop reports a silent device on time, whatever other devices or the clock do."""

import asyncio
import json
import time
from types import SimpleNamespace

import pytest

from tests.worker.rig import Rig
from wearwire.mqtt.endpoint import Endpoint
from wearwire.wire import topics
from wearwire.worker import service
from wearwire.worker.service import Service

SILENCE = 0.3


@pytest.fixture
def serve(mosquitto, tmp_path, monkeypatch):
    """Runs `await scenario(send, offline)` beside a worker's loop."""
    monkeypatch.setattr(service, "UPKEEP_SECONDS", 0.05)
    rig = Rig(f"sqlite:///{tmp_path / 'store.db'}", silence=SILENCE, train=False)

    async def offline():
        """Waits for the first such alerts, and returns how many readings are then stored."""
        while not rig.sql("SELECT id FROM alerts WHERE kind = 'offline'"):
            await asyncio.sleep(0.01)
        return rig.status()["readings"]

    async def run(scenario):
        loop, ready = Service(rig.worker, Endpoint.parse(mosquitto.url)), asyncio.Event()

        def send(device):
            loop._receive(topics.plain_json("default", device), json.dumps({"pulse": 60}).encode())

        async with asyncio.timeout(30), asyncio.TaskGroup() as tasks:
            running = tasks.create_task(loop.run(ready.set))
            await ready.wait()
            await scenario(send, offline)
            running.cancel()

    with rig.store:
        yield lambda scenario: asyncio.run(run(scenario))


def test_a_burst_delays_no_other_devices_offline_alert(serve):
    async def scenario(send, offline):
        for device in ["quiet", *["loud"] * 30_000]:
            send(device)
        assert await offline() < 20_000

    serve(scenario)


@pytest.mark.parametrize("seconds", [3600, -3600])
def test_a_step_of_the_clock_neither_hastens_nor_delays_an_offline_alert(
    serve, monkeypatch, seconds
):
    async def scenario(send, offline):
        send("quiet")
        await asyncio.sleep(0.01)
        stepped = SimpleNamespace(time=lambda: time.time() + seconds, monotonic=time.monotonic)
        monkeypatch.setattr(service, "time", stepped)
        began = time.monotonic()
        await offline()
        assert time.monotonic() - began >= SILENCE

    serve(scenario)
