"""A worker on a real store, fed by hand with no network."""

import json
import sqlite3
from dataclasses import replace

import numpy as np
from sqlalchemy import event, text

from wearwire.dashboard import export
from wearwire.evaluation import live
from wearwire.models import model_file
from wearwire.models.dataset import Dataset
from wearwire.models.online import FeatureMap, Sums
from wearwire.models.online.online_elm import OnlineELM
from wearwire.models.training import train
from wearwire.store import model_groups, spools
from wearwire.store.database import Store
from wearwire.wire import frame, topics
from wearwire.wire.batch import Batch
from wearwire.wire.labels import LABELS
from wearwire.wire.readings import to_batch
from wearwire.wire.receipts import Receipt
from wearwire.wire.schema import Column, Kind, Role, Schema
from wearwire.worker.ingest import Message
from wearwire.worker.registry import GivenModel
from wearwire.worker.settings import Settings
from wearwire.worker.worker import Worker

SCHEMA = Schema(
    (
        Column("t", Kind.INTEGER, Role.TIME),
        Column("pulse"),
        Column("spo2"),
        Column("state", Kind.CATEGORY, Role.LABEL, ("well", "ill")),
    ),
    classes=("well", "ill"),
    positive="ill",
    period=1.0,
)


def vitals(rows, seed=0, start=0, ill=None, labelled=True):
    """A high pulse means ill; the oxygen level is noise."""
    rng = np.random.default_rng(seed)
    ill = rng.random(rows) < 0.3 if ill is None else np.broadcast_to(ill, rows)
    pulse, spo2 = rng.normal(70, 8, rows) + 30 * ill, rng.normal(97, 1, rows)
    labels = ill.astype(np.int32) if labelled else np.full(rows, -1, np.int32)
    return Batch(SCHEMA, (np.arange(start, start + rows), pulse.round(1), spo2.round(1), labels))


def activities(codes, noise=12.0):
    """Three classes and no positive one. The pulse rises with the code."""
    codes, names = np.array(codes, np.int32), ("rest", "walk", "run")
    label = replace(SCHEMA["state"], categories=names)
    pulse = np.random.default_rng(0).normal(60 + 30 * codes, noise).round(1)
    arrays = np.arange(len(codes)), pulse, np.full(len(codes), 97.0), codes
    return Batch(Schema((*SCHEMA.columns[:3], label), classes=names), arrays)


def unlabelled(batch):
    return Batch(batch.schema, (*batch.arrays[:-1], np.full(len(batch), -1, np.int32)))


def cut(batch, rows):
    return [batch.take(slice(start, start + rows)) for start in range(0, len(batch), rows)]


def save_model(path, batch, **windows):
    model = train(Dataset.of(batch, **windows), "logistic")
    model_file.save(model, path)
    return model


class Rig:
    def __init__(self, url, model=None, **settings):
        self.url, self.model, self.settings = url, model, Settings(**settings)
        self.store = Store(url, create=True, patience=self.settings.lease)
        self.worker = Worker(self.store, self.settings, model and GivenModel(model))
        self.now, self._label_seq = 1000.0, 0

    def crash(self):
        """Lose all that is in memory, as a kill does, and start again."""
        with self.store.write() as db:
            self.worker.lease.give_up(db)
        self.worker = Worker(self.store, self.settings, self.model and GivenModel(self.model))
        self.upkeep(after=0)

    def upkeep(self, after=10, listening_since=None):
        self.now += after
        self.worker.upkeep(self.now, listening_since)

    def deliver(self, *messages):
        """(topic, payload) pairs in; the replies out."""
        queue, replies = [Message(*message, self.now) for message in messages], []
        while queue or self.worker.backlog:
            outcome = self.worker.step(queue, self.now)
            queue, replies = outcome.deferred, [*replies, *outcome.replies]
        return replies

    def send(self, batches, first=0, device="bed-1", stream="default", epoch=7):
        """Frames, after their schema. Returns the receipt."""
        topic = topics.up(stream, device)
        frames = [frame.encode(batch, epoch, seq) for seq, batch in enumerate(batches, first)]
        announce = frame.encode_schema(batches[0].schema)
        return receipt_in(self.deliver(*((topic, payload) for payload in (announce, *frames))))

    def send_json(self, body, device="watch"):
        replies = self.deliver((topics.plain_json("default", device), json.dumps(body).encode()))
        return {topic.split("/")[2]: json.loads(payload) for topic, payload in replies}

    def label(self, *rows, source="labeller"):
        payload = frame.encode(to_batch(rows, LABELS), 99, self._label_seq)
        self._label_seq += 1
        return receipt_in(self.deliver((topics.labels("default", source), payload)))

    def bind(self, device, subject, many=False):
        with self.store.write() as db:
            spools.bind(db, "default", device, subject, many)

    def limit_parameters(self, most=6000):
        """Lower SQLite's limit for one statement, so that a test can pass it cheaply."""

        def lower(connection, *_):
            if isinstance(connection, sqlite3.Connection):
                connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, most)

        event.listen(self.store.engine, "checkout", lower)
        return most + 1

    def status(self):
        with self.store.read() as db:
            return live.status(db, None, None)

    def table(self, what):
        return exported(self.store, what)

    def sql(self, query):
        with self.store.write() as db:
            result = db.execute(text(query))
            return result.all() if result.returns_rows else None

    def sums(self):
        """How many examples of each class every checkpoint holds."""
        stored = (Sums.loads(sums) for (sums,) in self.sql("SELECT sums FROM checkpoints"))
        return [{name: n for name, n in sums.counts.items() if n} for sums in stored]

    def assert_sums_match_the_store(self):
        self.upkeep()
        assert_sums_match(self.store)


def receipt_in(replies):
    found = [Receipt.from_bytes(payload) for topic, payload in replies if "/down/" in topic]
    return found[0] if found else None


def exported(store, what, stream=None):
    with store.read() as db:
        return Batch.concat(list(export.EXPORTS[what](db, stream)))


def assert_sums_match(store, label="state", but_for=()):
    """The checkpoint equals one pass over the exported readings, but for those at some times."""
    with store.read() as db:
        (row,) = model_groups.of_stream(db, None)
        feature_map = FeatureMap.loads(model_groups.feature_map(db, row.id))
        stored = Sums.loads(model_groups.checkpoint(db, row.id)[0])
    readings = exported(store, "readings")
    timed = tuple(
        replace(c, role=Role.TIME) if c.name == "t" else c for c in readings.schema.columns
    )
    readings = Batch(Schema(timed), readings.arrays)
    fresh = OnlineELM(feature_map, row.classes, Sums())
    for device in set(readings["device"]):
        own = readings.take(readings["device"] == device)
        X, rows, _ = feature_map.inputs.examples(own)
        y = np.array([row.code(name) for name in own.texts(label)[rows]], dtype=int)
        fresh.learn(X, np.where(np.isin(own["t"][rows], but_for), -1, y) if but_for else y)
    expected = fresh.unshared()
    assert {name: n for name, n in stored.counts.items() if n} == expected.counts
    for name, triangle in expected.triangles.items():
        np.testing.assert_allclose(stored.triangles[name], triangle, atol=1e-7 * triangle[0])
