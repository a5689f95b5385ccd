"""The least that can stand in for a worker: plain paho, which keeps frames and receipts them."""

import threading
from collections import defaultdict
from contextlib import contextmanager

import numpy as np
import paho.mqtt.client as paho

from wearwire.wire import frame, topics
from wearwire.wire.batch import Batch
from wearwire.wire.receipts import Receipt
from wearwire.wire.schema import Column, Kind, Role, Schema


@contextmanager
def client(broker, *filters, on_message=None, login=None, ca_file=None, client_id=""):
    """A subscribed paho client, whose `heard` lists (topic, payload)."""
    mqtt, ready = paho.Client(paho.CallbackAPIVersion.VERSION2, client_id), threading.Event()
    mqtt.heard = []
    mqtt.on_message = on_message or (lambda _, __, m: mqtt.heard.append((m.topic, m.payload)))
    mqtt.on_connect = lambda *_: mqtt.subscribe([(topic, 0) for topic in filters or ["unused"]])
    mqtt.on_subscribe = lambda *_: ready.set()
    if login:
        mqtt.username_pw_set(*login)
    if ca_file:
        mqtt.tls_set(ca_file)
    mqtt.connect("127.0.0.1", broker.port)
    mqtt.loop_start()
    try:
        assert ready.wait(30)
        yield mqtt
    finally:
        mqtt.disconnect()
        mqtt.loop_stop()


class Receipter:
    """`limit` is how many frames it takes before it falls silent; seqs in `refuse` are rejected."""

    def __init__(self, limit=float("inf"), refuse=()):
        self.limit, self.refuse = limit, refuse
        self.schemas, self.frames, self.conflicts = {}, {}, []
        self.schemas_heard = 0

    def at(self, broker, **options):
        filters = ["wearwire/+/up/+/+", "wearwire/+/labels/+"]
        return client(broker, *filters, on_message=self._receive, **options)

    def _receive(self, mqtt, _, message):
        if frame.is_schema(message.payload):
            schema = frame.decode_schema(message.payload)
            self.schemas[schema.digest] = schema
            self.schemas_heard += 1
            return
        if len(self.frames) >= self.limit:
            return
        origin, header = topics.origin(message.topic), frame.read_header(message.payload)
        receipt = Receipt(header.epoch)
        if header.digest not in self.schemas:
            receipt.unknown_schemas.append(header.digest)
        elif header.seq in self.refuse:
            receipt.rejected[header.seq] = "not wanted"
        else:
            key = origin.channel, origin.device, header.epoch, header.seq
            if self.frames.setdefault(key, message.payload) != message.payload:
                self.conflicts.append(key)
            receipt.stored.append(header.seq)
        mqtt.publish(topics.down(origin.stream, origin.device), receipt.to_bytes())

    def batches(self, channel="up"):
        """Each device's batches, in order of seq."""
        assert not self.conflicts
        found = defaultdict(list)
        for (on, device, _, _), data in sorted(self.frames.items()):
            if on == channel:
                schema = self.schemas[frame.read_header(data).digest]
                found[device].append(frame.decode(data, schema))
        return dict(found)

    def readings(self, channel="up"):
        return {device: Batch.concat(parts) for device, parts in self.batches(channel).items()}


def numbered(rows, **columns):
    """A batch whose column `n` counts its rows. The arguments add columns in those roles."""
    n = np.arange(rows, dtype=float)
    arrays = {"n": n, "label": n % 2} | {k: np.asarray(v, float) for k, v in columns.items()}
    roles = [Column(k, Kind.NUMBER, Role.FEATURE if k == "n" else Role(k)) for k in arrays]
    return Batch(Schema(tuple(roles), ("0", "1"), "1"), tuple(arrays.values()))
