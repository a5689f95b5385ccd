"""The conventional stack: JSON, xz, paho, torch for each message, pyoselm, a row for each reading.

It is given every easy advantage: one transaction and one multi-row insert a message, TCP_NODELAY,
pyoselm's quicker update, and a device that neither spools nor waits for receipts. When it is
`grouped`, one pass of the network and one commit cover all the messages of a tenth of a second.
"""

import json
import lzma
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paho.mqtt.client as paho
import pyoselm
import sqlalchemy as sa
import torch

from benchmarks.harness import cpu_seconds
from benchmarks.plain_network import PlainNetwork
from benchmarks.subscriber import Commit, connect, subscriber
from wearwire.inference.cnn_gru import CNNGRU
from wearwire.inference.model import Model
from wearwire.inference.steps import Blend, Chain, Step
from wearwire.models.dataset import Dataset

TOPIC = "conventional/readings"
HIDDEN, FIRST_ROWS = 256, 2048
# pyoselm inverts a matrix as wide as the rows that it is given, so a large group goes in parts.
LEARNED_AT_ONCE = 128
# Left to itself, training may find that the network adds nothing, and leave it out.
SETTINGS = {"optimizer": "none", "network_share": 1}


class Setup(NamedTuple):
    """`weights` are the CNN-GRU's, and the first rows fit the scaler and start pyoselm."""

    names: list[str]
    weights: dict[str, Any]
    first_X: Any
    first_y: Any

    @classmethod
    def of(cls, model: Model, data: Dataset) -> "Setup":
        weights = next(_networks(model.predictor)).weights
        first = {name: stack[0].astype(np.float32) for name, stack in weights.items()}
        return cls(list(data.inputs.names), first, data.X[:FIRST_ROWS], data.y[:FIRST_ROWS])


class Run(NamedTuple):
    """`seconds` from the first publish to the last commit, and the `cpu` of the receiving side."""

    seconds: float
    cpu: float
    latencies: list[float]


def run(
    setup: Setup,
    port: int,
    db: Path,
    batches: list[list[dict]],
    count: int,
    rate: float | None,
    grouped: bool,
) -> Run:
    with subscriber(partial(start, setup, db, _unpack), port, TOPIC, count, grouped) as worker:
        device = connect(port)
        device.loop_start()
        began, cpu, published = time.monotonic(), cpu_seconds(worker.pid), []
        for number, readings in enumerate(islice(cycle(batches), count)):
            if rate:
                time.sleep(max(0, began + number / rate - time.monotonic()))
            payload = lzma.compress(json.dumps(readings).encode())
            published.append(time.monotonic())
            device.publish(TOPIC, payload, qos=1)
        committed = worker.committed()
        cpu = cpu_seconds(worker.pid) - cpu
        device.disconnect()
        device.loop_stop()
    return Run(committed[-1] - began, cpu, np.subtract(committed, published).tolist())


def start(setup: Setup, db: Path, read: Callable[[bytes], list[dict]]) -> Commit:
    """`read` gives a message's readings."""
    engine = sa.create_engine(f"sqlite:///{db}")
    columns = [sa.Column(name, sa.Float) for name in (*setup.names, "batch_risk", "online_risk")]
    key = sa.Column("id", sa.Integer, primary_key=True)
    table = sa.Table("readings", sa.MetaData(), key, sa.Column("label", sa.Integer), *columns)
    table.create(engine)
    store = engine.connect()
    store.exec_driver_sql("PRAGMA journal_mode=WAL")
    store.exec_driver_sql("PRAGMA synchronous=FULL")
    centre, scale = np.nanmedian(setup.first_X, axis=0), np.nanstd(setup.first_X, axis=0)
    network, skip = PlainNetwork(setup.weights).eval(), torch.nn.Linear(len(setup.names), 2)
    online = pyoselm.OSELMClassifier(HIDDEN, "tanh", use_woodbury=True)
    online.fit(np.nan_to_num((setup.first_X - centre) / scale), setup.first_y)

    def commit(messages: list[paho.MQTTMessage]) -> None:
        rows = [row for message in messages for row in read(message.payload)]
        cells = np.array([[row[name] for name in setup.names] for row in rows], float)
        X, y = np.nan_to_num((cells - centre) / scale), np.array([row["label"] for row in rows])
        with torch.inference_mode():
            x = torch.from_numpy(X).float()
            batch = (network(x) + skip(x)[:, None]).softmax(-1).mean(1)[:, 1].tolist()
        scores = np.ravel(online.decision_function(X)).tolist()
        for at in range(0, len(rows), LEARNED_AT_ONCE):
            online.partial_fit(X[at : at + LEARNED_AT_ONCE], y[at : at + LEARNED_AT_ONCE])
        for row, batch_risk, online_risk in zip(rows, batch, scores, strict=True):
            row.update(batch_risk=batch_risk, online_risk=online_risk)
        store.execute(sa.insert(table), rows)
        store.commit()

    return commit


def _networks(step: Step) -> Iterator[CNNGRU]:
    if isinstance(step, CNNGRU):
        yield step
    elif isinstance(step, Chain | Blend):
        for inner in step.steps if isinstance(step, Chain) else step.members:
            yield from _networks(inner)


def _unpack(payload: bytes) -> list[dict]:
    return json.loads(lzma.decompress(payload))
