import asyncio
import time

from tests.receipting import client
from tests.worker.rig import Rig
from wearwire.mqtt.endpoint import Endpoint
from wearwire.wire import topics
from wearwire.worker.service import Service

BURST = 6000


def test_a_message_behind_a_burst_in_the_socket_does_not_wait_for_it(mosquitto, tmp_path):
    rig = Rig(f"sqlite:///{tmp_path / 'store.db'}", train=False)

    def publish():
        """Blocks the loop, so that all of it waits in the worker's socket."""
        quiet = topics.plain_json("default", "quiet")
        with client(mosquitto, quiet) as devices:
            for topic in [*[topics.plain_json("default", "loud")] * BURST, quiet]:
                devices.publish(topic, '{"pulse": 60}')
            while not devices.heard:
                time.sleep(0.01)

    async def run():
        service, ready = Service(rig.worker, Endpoint.parse(mosquitto.url)), asyncio.Event()
        async with asyncio.timeout(60), asyncio.TaskGroup() as tasks:
            running = tasks.create_task(service.run(ready.set))
            await ready.wait()
            publish()
            while not rig.sql("SELECT id FROM devices WHERE name = 'quiet'"):
                await asyncio.sleep(0)
            running.cancel()

    with rig.store:
        asyncio.run(run())
        assert rig.status()["readings"] < BURST / 2
