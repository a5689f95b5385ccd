"""A plain JSON message, as a batch and its place in the device's sequence."""

import json
import reprlib
from typing import Any, NamedTuple

from wearwire.wire.batch import Batch
from wearwire.wire.errors import BadFrame, DataError
from wearwire.wire.frame import EPOCH_BITS, SEQ_BITS
from wearwire.wire.infer import infer_schema
from wearwire.wire.limits import MAX_FRAME_BYTES, MAX_ROWS, MAX_UNPACKED_BYTES
from wearwire.wire.nesting import are_plain, unwrap
from wearwire.wire.readings import flatten, to_batch
from wearwire.wire.schema import Schema
from wearwire.wire.sender_values import SenderValues
from wearwire.wire.usual_reading import usual_batch

MAX_JSON_VALUES = 1 << 18
# A new key joins the sender's columns while they are fewer than this. After that it starts afresh.
MAX_KEPT_KEYS = 128
# What a device publishes on its JSON topic when it has no more to send, and is not to be missed.
FINISHED = b'{"wearwire":"finished"}'


class JsonMessage(NamedTuple):
    """Readings from a plain JSON device. Without `seq` they cannot be told from a resend."""

    batch: Batch
    epoch: int
    seq: int | None


class BadJson(BadFrame):
    """Valid JSON that is not readings. With a `seq`, the worker can tell the device why."""

    def __init__(self, reason: str, epoch: int, seq: int | None) -> None:
        super().__init__(reason)
        self.epoch, self.seq = epoch, seq


def parse_json(
    payload: bytes, before: Schema | None = None, values: SenderValues | None = None
) -> JsonMessage:
    """One reading, a list of them, or an object around one: `{"seq": 7, "readings": [...]}`.

    `before` is the schema of the device's last message, and `values` what its messages have shown.
    Raises only `BadFrame`.
    """
    if len(payload) > MAX_FRAME_BYTES:
        raise BadFrame(f"a message of {len(payload)} bytes; the limit is {MAX_FRAME_BYTES}")
    # Counted before parsing, since a two-byte value can grow into a key of hundreds.
    if payload.count(b",") >= MAX_JSON_VALUES:
        raise BadFrame(f"a message holds at most {MAX_JSON_VALUES} values, counted by its commas")
    try:
        body = json.loads(payload.decode().removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise BadFrame(f"not valid JSON: {error}") from error
    epoch, seq = 0, None
    try:
        if isinstance(body, dict):
            epoch, seq = take_counters(body)
        readings = _readings(body)
        (SenderValues() if values is None else values).settle(readings, before)
        if before and len(readings) == 1 and (usual := usual_batch(readings[0], before)):
            return JsonMessage(usual, epoch, seq)
        grow = before is not None and len(before.columns) < MAX_KEPT_KEYS
        schema = infer_schema(readings, before, grow=grow)
        return JsonMessage(to_batch(readings, schema, strict=False), epoch, seq)
    except DataError as error:
        raise BadJson(str(error), epoch, seq) from error


def says_finished(payload: bytes) -> bool:
    return len(payload) < 2 * len(FINISHED) and b"".join(payload.split()) == FINISHED


def take_counters(body: dict[str, Any]) -> tuple[int, int | None]:
    """Remove a message's `epoch` and `seq`. With no `seq`, an `epoch` is some other number."""
    keys = {key.lower(): key for key in body}
    if body.get(keys.get("seq", "seq")) is None:
        return 0, None
    epoch, seq = body.pop(keys.get("epoch", "epoch"), None), body.pop(keys["seq"])
    for name, value, bits in (("epoch", epoch, EPOCH_BITS), ("seq", seq, SEQ_BITS)):
        if value is not None and (type(value) is not int or not 0 <= value < 1 << bits):
            found = reprlib.repr(value)
            raise DataError(f"{name} is a whole number from 0 to 2**{bits} - 1, not {found}")
    return epoch or 0, seq


def _readings(body: Any) -> list[dict[str, Any]]:
    if type(body) is dict and are_plain(body.values()):
        return [flatten(body)]
    readings: list[dict[str, Any]] = []
    room = MAX_UNPACKED_BYTES
    for some, beside in unwrap(body) if isinstance(body, dict | list) else ():
        if beside and (room := room - len(some) * len(json.dumps(beside))) < 0:
            raise DataError("what stands beside the readings is too large to repeat in each")
        shared = beside and flatten(beside)
        readings += [shared | flatten(one) for one in some] if shared else map(flatten, some)
    if not 0 < len(readings) <= MAX_ROWS:
        raise DataError(f"a message holds one reading, or a list of 1 to {MAX_ROWS}")
    return readings
