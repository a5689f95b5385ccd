"""Two-lead ECG in messages of 1 s, scored beat by beat: the CPU that a patient's second costs.

Both sides get each sample and each beat's mark and label. They cut 0.7 s around the beat, score it
with a linear model and 256 hidden units, learn its label, and commit with synchronous=FULL. Only
wearwire also compares a beat with the patient's last 32, judges the signal, alerts and receipts.
"""

import json
import lzma
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import paho.mqtt.client as paho
import pyoselm
import sqlalchemy as sa
import torch

import wearwire.api as ww
from benchmarks import traffic
from benchmarks.conventional import HIDDEN
from benchmarks.harness import Comparison, cpu_seconds, data_file
from benchmarks.subscriber import Commit, subscriber
from wearwire.mqtt.broker import local_broker
from wearwire.processes.commands import child
from wearwire.wire import frame, topics
from wearwire.wire.batch import Batch
from wearwire.wire.learning import encode_stream

TRAINING, RECORDS = "106", ("119", "208", "223")
PATIENTS, RATE, HALF_WINDOW = 30, 360, 126
# The first seconds fill each patient's history, and are not timed.
WARM_SECONDS, SECONDS, ROUNDS = 100, 8, 3
PEERS = {
    "samples": ("JSON, xz, paho, torch, pyoselm, a SQLAlchemy row a sample", 15),
    "messages": ("the same, with a row a message and grouped commits", 2),
}


def run(data_dir: Path) -> Iterator[Comparison]:
    records = [_seconds(_load(data_dir, name).table.read()) for name in RECORDS]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ww.train(_load(data_dir, TRAINING), "logistic").save(folder / "model")
        broker = stack.enter_context(local_broker(engine="mosquitto"))
        options = "--model", folder / "model", "--no-train", "--db", folder / "ours.db"
        worker = stack.enter_context(child("worker", "--broker", broker.url, *options))
        worker.ready()
        sender, sent = stack.enter_context(traffic.sender(broker.port)), as_frames(records)
        sender.flat_out([message for second in sent[:WARM_SECONDS] for message in second])

        def ours(second: int) -> None:
            sender.flat_out(sent[second])

        sides = {"ours": (worker.process.pid, ours)}
        payloads = [[_as_json(batch) for batch in record[WARM_SECONDS:]] for record in records]
        for name in PEERS:
            start, grouped = partial(_start, folder / f"{name}.db", name), name == "messages"
            peer = stack.enter_context(
                subscriber(start, broker.port, f"{name}/+", PATIENTS, grouped)
            )

            def theirs(second: int, name: str = name, peer=peer) -> None:
                for n in range(PATIENTS):
                    payload = payloads[n % len(RECORDS)][second - WARM_SECONDS]
                    sender.client.publish(f"{name}/{n}", payload)
                peer.committed()

            sides[name] = peer.pid, theirs
        cpu = defaultdict(list)
        for first in range(WARM_SECONDS, len(sent), SECONDS):
            for name, (pid, deliver) in sides.items():
                before = cpu_seconds(pid)
                for second in range(first, first + SECONDS):
                    deliver(second)
                cpu[name].append((cpu_seconds(pid) - before) / SECONDS / PATIENTS)
    for name, peer in PEERS.items():
        patients = [1 / np.median(cpu[side]) for side in ("ours", name)]
        remark = f"one core follows {patients[0]:,.0f} patients against {patients[1]:,.0f}"
        yield Comparison("CPU for a second of two-lead ECG", *peer, cpu["ours"], cpu[name], remark)


def as_frames(records: list[list[Batch]]) -> list[list[traffic.Message]]:
    """Each second's messages: every patient's frame, after any schema that is new."""
    streams = [encode_stream(record) for record in records]
    seconds: list[list[traffic.Message]] = [[] for _ in records[0]]
    for n in range(PATIENTS):
        topic, (frames, schemas) = topics.up("default", f"ecg-{n}"), streams[n % len(records)]
        announced = set()
        for messages, payload in zip(seconds, frames, strict=True):
            if (digest := frame.read_header(payload).digest) not in announced:
                messages.append((topic, frame.encode_schema(schemas[digest])))
                announced.add(digest)
            messages.append((topic, payload))
    return seconds


def _load(data_dir: Path, record: str):
    path = data_file(data_dir, f"recordings/mitdb/{record}.hea")
    return ww.load(path, label="beat", positive="V", window="0.7s")


def _seconds(record: Batch) -> list[Batch]:
    count = WARM_SECONDS + SECONDS * ROUNDS
    return [record.take(slice(n * RATE, (n + 1) * RATE)) for n in range(count)]


def _as_json(batch: Batch) -> bytes:
    leads = np.column_stack([batch[column.name] for column in batch.schema.features])
    labels = batch.texts("beat").tolist()
    beats = [(row, int(label == "V")) for row, label in enumerate(labels) if label]
    body = {"start": float(batch.seconds()[0]), "samples": leads.tolist(), "beats": beats}
    return lzma.compress(json.dumps(body).encode())


def _start(db: Path, rows_of: str) -> Commit:
    """The peer, which stores a row for each of the `samples` or of the `messages`."""
    engine, tables = sa.create_engine(f"sqlite:///{db}"), sa.MetaData()

    def table(name: str, *numbers: str, **others: type) -> sa.Table:
        kinds = {"patient": sa.Text, "time": sa.Float} | dict.fromkeys(numbers, sa.Float) | others
        return sa.Table(name, tables, *(sa.Column(*pair) for pair in kinds.items()))

    readings = {"samples": table("samples", "a", "b"), "messages": table("messages", body=sa.BLOB)}
    beats = table("beats", "batch_risk", "online_risk", "label")
    tables.create_all(engine)
    store = engine.connect()
    store.exec_driver_sql("PRAGMA journal_mode=WAL")
    store.exec_driver_sql("PRAGMA synchronous=FULL")
    inputs = 4 * HALF_WINDOW + 2
    linear, online = (
        torch.nn.Linear(inputs, 2),
        pyoselm.OSELMClassifier(HIDDEN, "tanh", use_woodbury=True),
    )
    online.fit(np.random.default_rng(0).normal(size=(2 * HIDDEN, inputs)), [0, 1] * HIDDEN)
    signals = defaultdict(lambda: np.zeros((3 * RATE, 2)))
    marks: dict[str, list[tuple[float, int]]] = defaultdict(list)

    def commit(messages: list[paho.MQTTMessage]) -> None:
        rows, X, scored = [], [], []
        for message in messages:
            patient, body = message.topic, json.loads(lzma.decompress(message.payload))
            start, own = body["start"], marks[patient]
            if rows_of == "messages":
                rows.append({"patient": patient, "time": start, "body": message.payload})
            else:
                rows += (
                    {"patient": patient, "time": start + n / RATE, "a": a, "b": b}
                    for n, (a, b) in enumerate(body["samples"])
                )
            signals[patient] = signal = np.concatenate([signals[patient][RATE:], body["samples"]])
            own += [(start + row / RATE, label) for row, label in body["beats"]]
            # A beat is scored once the next has come and its window has passed.
            while (
                len(own) > 2
                and (at := round((own[1][0] - start + 2) * RATE)) < 3 * RATE - HALF_WINDOW
            ):
                (before, _), (time, label), (after, _) = own.pop(0), *own[:2]
                window = signal[max(at - HALF_WINDOW, 0) :][: 2 * HALF_WINDOW]
                X.append(
                    np.append(window - np.median(window, axis=0), [time - before, after - time])
                )
                scored.append({"patient": patient, "time": time, "label": label})
        store.execute(sa.insert(readings[rows_of]), rows)
        if scored:
            examples = np.array(X)
            with torch.inference_mode():
                batch = linear(torch.from_numpy(examples).float()).softmax(-1)[:, 1].tolist()
            scores = np.ravel(online.decision_function(examples)).tolist()
            online.partial_fit(examples, np.array([beat["label"] for beat in scored]))
            for beat, batch_risk, online_risk in zip(scored, batch, scores, strict=True):
                beat.update(batch_risk=batch_risk, online_risk=online_risk)
            store.execute(sa.insert(beats), scored)
        store.commit()

    return commit
