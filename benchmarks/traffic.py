"""The synthetic ward as ready-made messages, and a sender that waits for each one's receipt."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue

import numpy as np

from benchmarks.subscriber import connect
from wearwire.tables import DataOptions
from wearwire.tables.ward import CLASSES, VITALS, Ward
from wearwire.wire import frame, topics
from wearwire.wire.batch import Batch
from wearwire.wire.receipts import Receipt
from wearwire.wire.schema import Column, Kind, Role, Schema

# A topic and a payload.
Message = tuple[str, bytes]
# With no units, so that release 0.1.0 reads it too.
SCHEMA = Schema(
    (
        Column("time", Kind.INTEGER, Role.TIME),
        *map(Column, VITALS),
        Column("state", Kind.CATEGORY, Role.LABEL, CLASSES),
    ),
    classes=CLASSES,
    positive=CLASSES[1],
    period=1.0,
)
# Under the 1,000 messages that Mosquitto queues for a subscriber by default.
WINDOW = 900


def ward(devices: int, seconds: int) -> list[Batch]:
    """Each bed's readings."""
    rows = next(Ward(DataOptions(), beds=devices).batches(devices * seconds))
    whole = Batch(SCHEMA, tuple(rows[name] for name in SCHEMA.names))
    return [whole.take(slice(bed, None, devices)) for bed in range(devices)]


def as_objects(batch: Batch) -> list[dict]:
    """The readings as plain JSON would hold them."""
    columns = {name: np.where(batch.missing(name), None, batch[name]) for name in VITALS}
    columns |= {"time": batch["time"], "label": batch.texts("state")}
    cells = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in cells]


def frames(beds: list[Batch], rows: int, stream: str = topics.DEFAULT_STREAM) -> list[Message]:
    """The beds take turns, a frame each, after their schema."""
    places = [(bed, seq) for seq in range(len(beds[0]) // rows) for bed in range(len(beds))]
    batches = [beds[bed].take(slice(seq * rows, (seq + 1) * rows)) for bed, seq in places]
    encoded = frame.encode_many(batches, [(1, seq) for _, seq in places], frame.Codec.PLAIN)
    names = [topics.up(stream, device_name(bed)) for bed in range(len(beds))]
    sent = [(names[bed], payload) for (bed, _), payload in zip(places, encoded, strict=True)]
    return [(names[0], frame.encode_schema(beds[0].schema)), *sent]


def single_json(beds: list[Batch], stream: str = topics.DEFAULT_STREAM) -> list[Message]:
    """The beds take turns, a numbered reading each."""
    names = [topics.plain_json(stream, device_name(bed)) for bed in range(len(beds))]
    return [
        (name, json.dumps(reading | {"seq": seq}).encode())
        for seq, readings in enumerate(zip(*map(as_objects, beds), strict=True))
        for name, reading in zip(names, readings, strict=True)
    ]


def device_name(bed: int) -> str:
    return f"bed-{bed:03}"


class Sender:
    """Every device on one connection, which a subscriber cannot tell from many."""

    def __init__(self, port: int) -> None:
        self._receipts: SimpleQueue[tuple[int, str, float]] = SimpleQueue()
        self.client = connect(port, self._on_receipt)
        self.client.subscribe("wearwire/+/down/+")
        self.client.loop_start()

    def flat_out(self, messages: list[Message]) -> None:
        """Returns once all are receipted."""
        waiting = 0
        for topic, payload in messages:
            if waiting == WINDOW:
                waiting -= len(self.receipted(1))
            self.client.publish(topic, payload)
            waiting += not frame.is_schema(payload)
        self.receipted(waiting)

    def receipted(self, count: int) -> list[float]:
        """When each of the next receipts came, by their frames' numbers and then by device."""
        return [when for *_, when in sorted(self._receipts.get(timeout=60) for _ in range(count))]

    def _on_receipt(self, _client, _data, message) -> None:
        body = message.payload
        for seq in (
            json.loads(body)["stored"] if body[:1] == b"{" else Receipt.from_bytes(body).stored
        ):
            self._receipts.put((seq, message.topic, time.monotonic()))


@contextmanager
def sender(port: int) -> Iterator[Sender]:
    fleet = Sender(port)
    try:
        yield fleet
    finally:
        fleet.client.disconnect()
