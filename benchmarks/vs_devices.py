"""300 plain JSON devices at 1 Hz, out of step: the CPU that a reading costs, and how long it waits.

Each message is one numbered, labelled reading of the synthetic ward, so no file is needed. The
sides take turns on one Mosquitto. wearwire's latency includes the receipt's way back. One device
then sends alone, to an idle worker and to one of release 0.1.0.
"""

import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import conventional, released, traffic
from benchmarks.harness import Comparison, cpu_seconds
from benchmarks.subscriber import bare, subscriber
from wearwire.models import model_file
from wearwire.models.dataset import Dataset
from wearwire.models.training import train
from wearwire.mqtt.broker import local_broker
from wearwire.processes.commands import child
from wearwire.tables import DataOptions, open_table
from wearwire.tables.ward import CLASSES
from wearwire.wire import topics

DEVICES, SECONDS, ROUNDS = 300, 5, 3
# Sent flat out before the rounds, so that histories are full and the online learner has settled.
WARM_SECONDS = 100
TRAINING_ROWS = 3600
LONE_READINGS, LONE_FIRST = 50, 2500
READINGS_A_ROUND = DEVICES * SECONDS
PEERS = {
    "bare": ("paho, `json.loads` and a synced insert every 0.1 s", 1 / 3),
    "conventional": ("paho, torch, pyoselm and SQLAlchemy every 0.1 s", 2),
}


class Side(NamedTuple):
    """`committed` waits for a round's messages, and gives the time of each one's commit."""

    pid: int
    committed: Callable[[], list[float]]


class Round(NamedTuple):
    cpu: float
    latencies: np.ndarray


class Fleet(traffic.Sender):
    def __init__(self, port: int, devices: int = DEVICES) -> None:
        super().__init__(port)
        beds = traffic.ward(devices, WARM_SECONDS + SECONDS * ROUNDS)
        self._readings = list(map(traffic.as_objects, beds))
        self._phases = np.sort(np.random.default_rng(0).random(devices)).tolist()

    def warm(self, stream: str) -> None:
        """Each device's first readings, in one message."""
        for device, readings in enumerate(self._readings):
            self._publish(stream, device, {"seq": 0, "readings": readings[:WARM_SECONDS]})
        self.receipted(len(self._readings))

    def round(self, stream: str, side: Side, number: int) -> Round:
        cpu, published = cpu_seconds(side.pid), self.send(stream, number)
        latencies = np.subtract(side.committed(), published)
        return Round((cpu_seconds(side.pid) - cpu) / len(published), latencies)

    def send(self, stream: str, number: int) -> list[float]:
        """A round's readings, in real time. Returns when each was published."""
        began, published = time.monotonic(), []
        for second in range(SECONDS):
            at = number * SECONDS + second
            for device, phase in enumerate(self._phases):
                time.sleep(max(0, began + second + phase - time.monotonic()))
                published.append(time.monotonic())
                reading = self._readings[device][WARM_SECONDS + at]
                self._publish(stream, device, reading | {"seq": at + 1})
        return published

    def _publish(self, stream: str, device: int, body: dict) -> None:
        self.client.publish(
            topics.plain_json(stream, traffic.device_name(device)), json.dumps(body)
        )


def run(_data_dir: Path) -> Iterator[Comparison]:
    yield from crowd()
    yield lone_reading()


def crowd() -> Iterator[Comparison]:
    count = READINGS_A_ROUND
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(local_broker(engine="mosquitto"))
        fleet, sides = Fleet(broker.port), {}
        stack.callback(fleet.client.disconnect)
        for stream in ("history", "rows"):
            data = examples(history=stream == "history")
            model = train(data, settings=conventional.SETTINGS)
            model_file.save(model, folder / stream)
            options = ["--stream", stream, "--model", folder / stream, "--no-train"]
            options += ["--broker", broker.url, "--db", folder / f"{stream}.db"]
            worker = stack.enter_context(child("worker", *options))
            worker.ready()
            fleet.warm(stream)
            sides[stream] = Side(worker.process.pid, partial(fleet.receipted, count))
        setup = conventional.Setup.of(model, data)
        for stream, start in (
            ("bare", partial(bare, folder / "bare.db")),
            ("conventional", partial(conventional.start, setup, folder / "peer.db", _one_reading)),
        ):
            topic = f"wearwire/{stream}/json/+"
            peer = stack.enter_context(subscriber(start, broker.port, topic, count, grouped=True))
            sides[stream] = Side(peer.pid, peer.committed)
        turns = [{s: fleet.round(s, side, n) for s, side in sides.items()} for n in range(ROUNDS)]

    cpu = {stream: [turn[stream].cpu for turn in turns] for stream in sides}
    p99 = {s: np.quantile([turn[s].latencies for turn in turns], 0.99) * 1000 for s in sides}
    for stream, peer in (("rows", "bare"), ("rows", "conventional"), ("history", "bare")):
        work = f"CPU a reading from {DEVICES} JSON devices at 1 Hz; the model reads {stream}"
        remark = f"99% committed within {p99[stream]:.0f} and {p99[peer]:.0f} ms"
        yield Comparison(work, *PEERS[peer], cpu[stream], cpu[peer], remark)


def lone_reading() -> Comparison:
    """Each round's median wait for a receipt. Both serve a logistic model of the release."""
    readings = traffic.as_objects(traffic.ward(1, LONE_FIRST + ROUNDS * LONE_READINGS)[0])
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sources = {"now": released.ROOT, "release": released.unpack(folder / "release")}
        model = released.ward_model(sources["release"], folder)
        broker = stack.enter_context(local_broker(engine="mosquitto"))
        sender, waits = stack.enter_context(traffic.sender(broker.port)), defaultdict(list)

        def wait_for(stream: str, body: dict) -> float:
            published = time.monotonic()
            sender.client.publish(topics.plain_json(stream, "bed"), json.dumps(body))
            return sender.receipted(1)[0] - published

        for stream, source in sources.items():
            options = (
                "--stream",
                stream,
                "--model",
                model,
                "--db",
                f"sqlite:///{folder / stream}.db",
            )
            stack.enter_context(released.worker(source, "--broker", broker.url, *options))
            wait_for(stream, {"seq": 0, "readings": readings[:LONE_FIRST]})
        for seq, reading in enumerate(readings[LONE_FIRST:], 1):
            for stream in sources:
                time.sleep(0.05)
                waits[stream].append(wait_for(stream, reading | {"seq": seq}))
    medians = (np.median(np.reshape(waits[s], (ROUNDS, -1)), axis=1).tolist() for s in sources)
    return Comparison("a lone JSON reading, from publish to receipt", "release 0.1.0", 1, *medians)


def examples(history: bool) -> Dataset:
    return Dataset.of(open_table("ward", DataOptions(history=history)).read()).take(
        slice(TRAINING_ROWS)
    )


def _one_reading(payload: bytes) -> list[dict]:
    reading = json.loads(payload)
    return [reading | {"label": CLASSES.index(reading["label"])}]
