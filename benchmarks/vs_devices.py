"""300 plain JSON devices at 1 Hz, out of step: the CPU that a reading costs, and how long it waits.

Each message is one numbered, labelled reading of the synthetic ward, so no file is needed. The
sides take turns on one Mosquitto. wearwire's latency includes the receipt's way back.
"""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks import conventional
from benchmarks.harness import Comparison
from benchmarks.subscriber import bare, connect, subscriber
from wearwire.models import model_file
from wearwire.models.dataset import Dataset
from wearwire.models.training import train
from wearwire.mqtt.broker import local_broker
from wearwire.processes.commands import child
from wearwire.tables import DataOptions, open_table
from wearwire.tables.ward import CLASSES, VITALS, Ward
from wearwire.wire import topics

DEVICES, SECONDS, ROUNDS = 300, 5, 3
# Sent flat out before the rounds, so that histories are full and the online learner has settled.
WARM_SECONDS = 100
TRAINING_ROWS = 3600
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


class Fleet:
    """Every device on one connection, which a subscriber cannot tell from many."""

    def __init__(self, port: int) -> None:
        seconds = WARM_SECONDS + SECONDS * ROUNDS
        rows = next(Ward(DataOptions(), beds=DEVICES).batches(DEVICES * seconds))
        columns = {name: np.where(rows.missing(name), None, rows[name]) for name in VITALS}
        columns |= {"time": rows["time"], "label": rows.texts("state")}
        cells = zip(*(column.tolist() for column in columns.values()), strict=True)
        readings = [dict(zip(columns, row, strict=True)) for row in cells]
        self._readings = [readings[device::DEVICES] for device in range(DEVICES)]
        self._phases = np.sort(np.random.default_rng(0).random(DEVICES)).tolist()
        self._receipts: SimpleQueue[tuple[int, str, float]] = SimpleQueue()
        self.client = connect(port, self._on_receipt)
        self.client.subscribe("wearwire/+/down/+")
        self.client.loop_start()

    def warm(self, stream: str) -> None:
        """Each device's first readings, in one message."""
        for device, readings in enumerate(self._readings):
            self._publish(stream, device, {"seq": 0, "readings": readings[:WARM_SECONDS]})
        self.receipted(DEVICES)

    def round(self, stream: str, side: Side, number: int) -> Round:
        process, published = psutil.Process(side.pid), []
        cpu, began = sum(process.cpu_times()[:2]), time.monotonic()
        for second in range(SECONDS):
            at = number * SECONDS + second
            for device, phase in enumerate(self._phases):
                time.sleep(max(0, began + second + phase - time.monotonic()))
                published.append(time.monotonic())
                reading = self._readings[device][WARM_SECONDS + at]
                self._publish(stream, device, reading | {"seq": at + 1})
        latencies = np.subtract(side.committed(), published)
        return Round((sum(process.cpu_times()[:2]) - cpu) / len(published), latencies)

    def receipted(self, count: int) -> list[float]:
        """When each of the next receipts came, in the order in which their messages were sent."""
        return [when for *_, when in sorted(self._receipts.get(timeout=120) for _ in range(count))]

    def _publish(self, stream: str, device: int, body: dict) -> None:
        self.client.publish(topics.plain_json(stream, f"bed-{device:03}"), json.dumps(body))

    def _on_receipt(self, _client, _data, message) -> None:
        for seq in json.loads(message.payload)["stored"]:
            self._receipts.put((seq, message.topic, time.monotonic()))


def run(_data_dir: Path) -> Iterator[Comparison]:
    count = DEVICES * SECONDS
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(local_broker(engine="mosquitto"))
        fleet, sides = Fleet(broker.port), {}
        stack.callback(fleet.client.disconnect)
        for stream in ("history", "rows"):
            data = _examples(history=stream == "history")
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


def _examples(history: bool) -> Dataset:
    return Dataset.of(open_table("ward", DataOptions(history=history)).read()).take(
        slice(TRAINING_ROWS)
    )


def _one_reading(payload: bytes) -> list[dict]:
    reading = json.loads(payload)
    return [reading | {"label": CLASSES.index(reading["label"])}]
