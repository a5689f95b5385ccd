"""What one way of sending puts on the link, from the frames that a device's own code makes."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearwire.device.scorer import Scores
from wearwire.device.selector import Selector
from wearwire.features.readings import Indices
from wearwire.inference.model import Model
from wearwire.wire import topics
from wearwire.wire.batch import Batch
from wearwire.wire.cursor import varint
from wearwire.wire.frame import encode_schema
from wearwire.wire.learning import encode_stream
from wearwire.wire.receipts import Receipt
from wearwire.wire.reports import WITHHELD, Send
from wearwire.wire.rounding import bounded, rounded

# The way of sending with no model on the device: every reading goes, and the worker scores it.
CLOUD = "cloud"
WAYS = (CLOUD, *(send.value for send in Send))


class Choice(NamedTuple):
    send: str
    max_error: float | str | None
    batch_rows: int


class Sent(NamedTuple):
    """One device's batches. For each reading, whether its values were `included`, and how many
    readings had been taken when the batch that dealt with it `closed`.
    """

    batches: list[Batch]
    included: NDArray[np.bool_]
    closed: Indices


@dataclass
class Cost:
    """A fleet's totals. `payload_bytes` are frames and schemas, which `replay` calls `wire_bytes`.

    `bytes` adds MQTT 3.1.1's headers, and a receipt for each frame.
    """

    frames: int = 0
    payload_bytes: int = 0
    bytes: int = 0
    _announced: set[object] = field(default_factory=set)

    def add(self, device: str, batches: list[Batch]) -> None:
        frames, schemas = encode_stream(batches)
        new = [encode_schema(s) for digest, s in schemas.items() if digest not in self._announced]
        self._announced.update(schemas)
        up, down = (topic(topics.DEFAULT_STREAM, device) for topic in (topics.up, topics.down))
        receipts = (Receipt(0, [seq]).to_bytes() for seq in range(len(frames)))
        self.frames += len(frames)
        self.payload_bytes += sum(map(len, frames + new))
        self.bytes += sum(publish_bytes(up, len(payload)) for payload in frames + new)
        self.bytes += sum(publish_bytes(down, len(receipt)) for receipt in receipts)


def publish_bytes(topic: str, payload_bytes: int) -> int:
    """An MQTT 3.1.1 PUBLISH packet at QoS 0."""
    length = 2 + len(topic.encode()) + payload_bytes
    return 1 + len(varint(length)) + length


def send(
    choice: Choice, model: Model, readings: Batch, scores: Scores, context: float | None
) -> Sent:
    """One subject's readings, with the `scores` of them all, as a device would send them."""
    count, rows = len(readings), choice.batch_rows
    spans = [(start, min(start + rows, count)) for start in range(0, count, rows)]
    included, closed = np.ones(count, bool), np.full(count, count)
    if choice.send == CLOUD:
        readings = rounded(readings, bounded(readings.schema, choice.max_error))
        closed = np.minimum((np.arange(count) // rows + 1) * rows, count)
        return Sent([readings.take(slice(*span)) for span in spans], included, closed)
    way, batches = Send(choice.send), []
    selector = Selector(model, way, context if way is Send.EVENTS else None, choice.max_error)
    for start, stop in spans:
        selector.add(readings.take(slice(start, stop)), scores.between(start, stop))
        first = selector.decided
        batches += selector.take()
        closed[first : selector.decided] = stop
    batches += selector.take(everything=True)
    if way is not Send.ALL:
        withheld = np.concatenate([batch[WITHHELD.name] for batch in batches])
        included = np.repeat(withheld < 0, np.maximum(withheld, 1))
    return Sent(batches, included, closed)
