"""Messages from the broker, read far enough to know which frame each is."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wearwire.store import schemas, spools
from wearwire.store.database import Store
from wearwire.store.spools import SpoolKey
from wearwire.wire import frame, topics
from wearwire.wire.batch import Batch
from wearwire.wire.errors import BadFrame, DataError
from wearwire.wire.json_message import BadJson, parse_json
from wearwire.wire.labels import LABELS
from wearwire.wire.limits import MAX_SCHEMAS_PER_DAY, MAX_UNPACKED_BYTES
from wearwire.wire.schema import Schema
from wearwire.wire.topics import Origin

# The epoch of plain JSON that has no sequence number; the worker numbers it.
UNNUMBERED = -1
# Each may bring a model group into memory, which takes megabytes and milliseconds.
NEW_SCHEMAS_A_STEP = 16
_TOO_MANY_SCHEMAS = f"a device may bring at most {MAX_SCHEMAS_PER_DAY:,} new schemas in 24 hours"


class Message(NamedTuple):
    topic: str
    payload: bytes
    received_at: float


@dataclass(eq=False)
class Arrival:
    """A frame on its way into the store. One with a `fault` is bound for quarantine.

    `suspect` marks a frame that the link may have damaged, header and all.
    """

    message: Message
    origin: Origin | None = None
    epoch: int | None = None
    seq: int | None = None
    digest: bytes = b""
    schema: Schema | None = None
    frame: bytes = b""
    batch: Batch | None = None
    fingerprint: bytes = b""
    fault: str | None = None
    suspect: bool = False

    @property
    def key(self) -> SpoolKey:
        assert self.origin is not None
        assert self.epoch is not None
        return SpoolKey(self.origin.stream, self.origin.device, self.epoch)


class Reader:
    """Reads messages, and commits any schema that they bring before a frame relies on it."""

    def __init__(self, store: Store, known: schemas.Schemas) -> None:
        self._store, self._schemas = store, known

    def read(
        self,
        messages: Sequence[Message],
        partitions: Sequence[int],
        in_memory: Callable[[str, bytes], bool],
    ) -> tuple[list[Arrival], Sequence[Message]]:
        """As many arrivals of these partitions as fit in memory at once, and the messages left.

        `in_memory` says whether the models for a stream's schema are loaded.
        """
        self._schemas.trim()
        most_cached = self._schemas.size + schemas.MAX_CACHED_BYTES
        new: set[tuple[str, bytes]] = set()
        arrivals: list[Arrival] = []
        latest: dict[Origin, Schema | None] = {}
        room = MAX_UNPACKED_BYTES
        for position, message in enumerate(messages):
            if room <= 0 or len(new) >= NEW_SCHEMAS_A_STEP or self._schemas.size > most_cached:
                return arrivals, messages[position:]
            arrival = Arrival(message, fingerprint=fingerprint(message.payload))
            try:
                arrival.origin = origin = topics.origin(message.topic)
                if topics.partition(origin.device) not in partitions:
                    continue
                if origin.channel == "json":
                    self._read_json(arrival, origin, latest)
                elif frame.is_schema(message.payload):
                    self._register(frame.decode_schema(message.payload), origin, message)
                    continue
                else:
                    self._read_frame(arrival, origin)
                if arrival.schema is not None:
                    room -= frame.unpacked_bytes(arrival.frame, arrival.schema)
                    if not in_memory(origin.stream, arrival.digest):
                        new.add((origin.stream, arrival.digest))
            except BadJson as error:
                arrival.fault = str(error)
                if error.seq is not None:
                    arrival.epoch, arrival.seq = error.epoch, error.seq
            except BadFrame as error:
                arrival.fault = str(error)
            arrivals.append(arrival)
        return arrivals, ()

    def _read_frame(self, arrival: Arrival, origin: Origin) -> None:
        arrival.frame = arrival.message.payload
        try:
            header = frame.read_header(arrival.frame)
        except BadFrame as error:
            arrival.fault, arrival.suspect = str(error), True
            try:
                arrival.epoch, arrival.seq, _ = frame.read_header(arrival.frame, verify=False)
            except BadFrame:
                raise error from None
            return
        arrival.epoch, arrival.seq, arrival.digest = header
        if (origin.channel == "labels") != (header.digest == LABELS.digest):
            raise BadFrame("late labels, and nothing else, go on a labels topic")
        if origin.channel == "labels":
            self._register(LABELS, origin, arrival.message)
        if header.digest not in self._schemas:
            with self._store.read() as db:
                unknown = self._schemas.find(db, header.digest) is None
                # Asking for a schema that would be refused would go on for ever.
                if unknown and schemas.at_limit(db, origin, arrival.message.received_at):
                    raise BadFrame(_TOO_MANY_SCHEMAS)
        arrival.schema = self._schemas.get(header.digest)

    def _read_json(
        self, arrival: Arrival, origin: Origin, latest: dict[Origin, Schema | None]
    ) -> None:
        if origin not in latest:
            with self._store.read() as db:
                digest = spools.latest_digest(db, origin.stream, origin.device)
                latest[origin] = self._schemas.of(db, digest) if digest else None
        # A key that a device leaves out is a missing cell, and not the start of another schema.
        parsed = parse_json(arrival.message.payload, latest[origin])
        arrival.epoch = UNNUMBERED if parsed.seq is None else parsed.epoch
        arrival.seq, batch = parsed.seq, parsed.batch
        try:
            arrival.frame = frame.encode(batch, parsed.epoch, parsed.seq or 0)
        except DataError as error:
            raise BadFrame(str(error)) from error
        self._register(batch.schema, origin, arrival.message)
        arrival.batch, arrival.digest = batch, batch.schema.digest
        arrival.schema = latest[origin] = batch.schema

    def _register(self, schema: Schema, origin: Origin, message: Message) -> None:
        if schema.digest not in self._schemas:
            with self._store.write() as db:
                registered = schemas.register(db, schema, origin, message.received_at)
            if not registered:
                raise BadFrame(_TOO_MANY_SCHEMAS)
            self._schemas.keep(schema)


def fingerprint(payload: bytes) -> bytes:
    return hashlib.sha256(payload).digest()[:8]


def decode(arrivals: Iterable[Arrival]) -> None:
    """Give each arrival its batch, or its fault. Frames of one schema are decoded together."""
    groups: dict[Schema, list[Arrival]] = {}
    for arrival in arrivals:
        if arrival.batch is None and arrival.fault is None and arrival.schema is not None:
            groups.setdefault(arrival.schema, []).append(arrival)
    for schema, group in groups.items():
        try:
            whole, counts = frame.decode_many([arrival.frame for arrival in group], schema)
        except BadFrame as error:
            if len(group) == 1:
                group[0].fault = str(error)
            else:
                decode(group[: len(group) // 2])
                decode(group[len(group) // 2 :])
            continue
        start = 0
        for arrival, count in zip(group, counts, strict=True):
            arrival.batch = whole.take(slice(start, start + count))
            start += count
