"""The conventional stack: JSON, xz, paho, torch for each message, pyoselm, a row for each reading.

It is given every easy advantage: one transaction and one multi-row insert a message, TCP_NODELAY,
pyoselm's quicker update, and a device that neither spools nor waits for receipts.
"""

import json
import lzma
import multiprocessing
import socket
import time
from collections.abc import Callable
from itertools import cycle, islice
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import paho.mqtt.client as paho
import pyoselm
import sqlalchemy as sa
import torch

from benchmarks.plain_network import PlainNetwork

TOPIC = "conventional/readings"


class Setup(NamedTuple):
    """`weights` are the CNN-GRU's, and the first rows fit the scaler and start pyoselm."""

    names: list[str]
    weights: dict[str, Any]
    hidden: int
    first_X: Any
    first_y: Any


def run(
    setup: Setup, port: int, db: Path, batches: list[list[dict]], count: int, rate: float | None
) -> tuple[float, list[float]]:
    """Seconds from the first publish to the last commit, and each message's latency."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    worker = context.Process(target=_work, args=(setup, port, db, count, theirs))
    worker.start()
    ours.recv()
    device = _client(port, lambda *_: None)
    device.loop_start()
    began, published = time.monotonic(), []
    for number, readings in enumerate(islice(cycle(batches), count)):
        if rate:
            time.sleep(max(0, began + number / rate - time.monotonic()))
        payload = lzma.compress(json.dumps(readings).encode())
        published.append(time.monotonic())
        device.publish(TOPIC, payload, qos=1)
    committed = ours.recv()
    device.disconnect()
    device.loop_stop()
    worker.join()
    return committed[-1] - began, np.subtract(committed, published).tolist()


def _client(port: int, on_message: Callable[..., None]) -> paho.Client:
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_message = on_message
    client.connect("127.0.0.1", port)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return client


def _work(setup: Setup, port: int, db: Path, count: int, parent: Connection) -> None:
    engine = sa.create_engine(f"sqlite:///{db}")
    columns = [sa.Column(name, sa.Float) for name in (*setup.names, "batch_risk", "online_risk")]
    key = sa.Column("id", sa.Integer, primary_key=True)
    table = sa.Table("readings", sa.MetaData(), key, sa.Column("label", sa.Integer), *columns)
    table.create(engine)
    store = engine.connect()
    store.exec_driver_sql("PRAGMA journal_mode=WAL")
    store.exec_driver_sql("PRAGMA synchronous=FULL")
    centre, scale = np.median(setup.first_X, axis=0), setup.first_X.std(axis=0)
    network, skip = PlainNetwork(setup.weights).eval(), torch.nn.Linear(len(setup.names), 2)
    online = pyoselm.OSELMClassifier(setup.hidden, "tanh", use_woodbury=True)
    online.fit((setup.first_X - centre) / scale, setup.first_y)
    committed = []

    def on_message(client: paho.Client, _: object, message: paho.MQTTMessage) -> None:
        rows = json.loads(lzma.decompress(message.payload))
        X = (np.array([[row[name] for name in setup.names] for row in rows]) - centre) / scale
        with torch.inference_mode():
            x = torch.from_numpy(X).float()
            batch = (network(x) + skip(x)[:, None]).softmax(-1).mean(1)[:, 1].tolist()
        scores = np.ravel(online.decision_function(X)).tolist()
        online.partial_fit(X, np.array([row["label"] for row in rows]))
        for row, batch_risk, online_risk in zip(rows, batch, scores, strict=True):
            row.update(batch_risk=batch_risk, online_risk=online_risk)
        store.execute(sa.insert(table), rows)
        store.commit()
        committed.append(time.monotonic())
        if len(committed) == count:
            client.disconnect()

    client = _client(port, on_message)
    client.on_subscribe = lambda *_: parent.send("ready")
    client.subscribe(TOPIC, qos=1)
    client.loop_forever()
    parent.send(committed)
