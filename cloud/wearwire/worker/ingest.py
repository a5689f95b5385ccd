"""Ingest: the broker's messages, decoded into frames or into the reasons why they are unusable."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from wearwire.store import schemas
from wearwire.store.database import Store
from wearwire.store.frames import fingerprint
from wearwire.store.spools import SpoolKey
from wearwire.wire import frame, topics
from wearwire.wire.batch import Batch
from wearwire.wire.errors import BadFrame, DataError
from wearwire.wire.json_message import BadJson, parse_json, says_finished
from wearwire.wire.labels import LABELS
from wearwire.wire.limits import MAX_SCHEMAS_PER_DAY, MAX_UNPACKED_BYTES
from wearwire.wire.schema import Schema
from wearwire.wire.topics import Origin
from wearwire.worker.last_digests import Device, LastDigests

# The epoch of plain JSON that has no sequence number. Admission numbers it.
UNNUMBERED = -1
# Each may bring a model group into memory, which takes megabytes and milliseconds.
NEW_SCHEMAS_A_STEP = 16
_TOO_MANY_SCHEMAS = f"a device may bring at most {MAX_SCHEMAS_PER_DAY:,} new schemas in 24 hours"


class Message(NamedTuple):
    topic: str
    payload: bytes
    received_at: float


class Fault(NamedTuple):
    """Why a frame is unusable. `maybe_in_transit` if the link may have damaged it."""

    reason: str
    maybe_in_transit: bool = False


class Arrival(NamedTuple):
    """A frame of a known spool. `frame` is the bytes to store, also for plain JSON."""

    message: Message
    origin: Origin
    epoch: int
    seq: int
    frame: bytes
    content: Batch | Fault

    @property
    def key(self) -> SpoolKey:
        return SpoolKey(self.origin.stream, self.origin.device, self.epoch)

    @property
    def fingerprint(self) -> bytes:
        return fingerprint(self.message.payload)


class Ingested(NamedTuple):
    """`unreadable` names no frame, so it gets no receipt. `deferred` is left for a later step.

    `finished` has each (stream, device) whose last message says that no more will come.
    """

    arrivals: list[Arrival]
    unreadable: list[tuple[Message, str]]
    unknown_schemas: list[tuple[Origin, int, bytes]]
    deferred: Sequence[Message]
    finished: set[tuple[str, str]]


class _Encoded(NamedTuple):
    message: Message
    origin: Origin
    epoch: int
    seq: int
    schema: Schema


class _Parsed(NamedTuple):
    """A plain JSON message, whose frame is still to be made. `numbers` go in that frame's head."""

    message: Message
    origin: Origin
    epoch: int
    seq: int
    numbers: tuple[int, int]
    batch: Batch


class Ingest:
    """Reads one step's messages. A new schema is committed before any frame relies on it.

    `in_memory` says whether the models for a stream's schema are loaded.
    """

    def __init__(
        self,
        store: Store,
        known: schemas.Schemas,
        stored: LastDigests,
        in_memory: Callable[[str, bytes], bool],
    ) -> None:
        self._store, self._schemas, self._in_memory = store, known, in_memory
        self._stored = stored
        self._frames: list[Arrival | _Encoded | _Parsed] = []
        self._unknown: list[tuple[Origin, int, bytes]] = []
        self._last_digests: dict[Device, bytes] = {}
        self._unloaded: set[tuple[str, bytes]] = set()
        self._room = MAX_UNPACKED_BYTES

    def read(self, messages: Sequence[Message], partitions: Collection[int]) -> Ingested:
        """As many messages of these partitions as fit in memory at once."""
        self._schemas.trim()
        most_cached = self._schemas.size + schemas.MAX_CACHED_BYTES
        self._last_digests = self._stored.of(_json_devices(messages, partitions))
        unreadable, finished = [], set()
        deferred: Sequence[Message] = ()
        for position, message in enumerate(messages):
            full = self._room <= 0 or self._schemas.size > most_cached
            if full or len(self._unloaded) >= NEW_SCHEMAS_A_STEP:
                deferred = messages[position:]
                break
            try:
                origin = topics.origin(message.topic)
                if topics.partition(origin.device) not in partitions:
                    continue
                if origin.channel != "labels":
                    finished.discard((origin.stream, origin.device))
                if origin.channel == "json" and says_finished(message.payload):
                    finished.add((origin.stream, origin.device))
                elif origin.channel == "json":
                    self._frames.append(self._read_json(message, origin))
                elif frame.is_schema(message.payload):
                    self._register(frame.decode_schema(message.payload), origin, message)
                elif (found := self._read_frame(message, origin)) is not None:
                    self._frames.append(found)
            except BadFrame as error:
                unreadable.append((message, str(error)))
        encoded = [(f.message.payload, f.schema) for f in self._frames if isinstance(f, _Encoded)]
        contents = iter(decode(encoded))
        framed = iter(_encode([f for f in self._frames if isinstance(f, _Parsed)]))
        arrivals = []
        for each in self._frames:
            if isinstance(each, _Encoded):
                arrivals.append(Arrival(*each[:4], each.message.payload, next(contents)))
            else:
                arrivals.append(next(framed) if isinstance(each, _Parsed) else each)
        return Ingested(arrivals, unreadable, self._unknown, deferred, finished)

    def _read_frame(self, message: Message, origin: Origin) -> Arrival | _Encoded | None:
        """None if the device has to announce the frame's schema first."""
        payload = message.payload
        try:
            epoch, seq, digest = frame.read_header(payload)
        except BadFrame as error:
            with suppress(BadFrame):
                epoch, seq, _ = frame.read_header(payload, verify=False)
                return Arrival(message, origin, epoch, seq, payload, Fault(str(error), True))
            raise
        try:
            if (schema := self._find_schema(digest, origin, message)) is None:
                self._unknown.append((origin, epoch, digest))
                return None
            self._reserve(origin, frame.unpacked_bytes(payload, schema), schema)
        except BadFrame as error:
            return Arrival(message, origin, epoch, seq, payload, Fault(str(error)))
        return _Encoded(message, origin, epoch, seq, schema)

    def _read_json(self, message: Message, origin: Origin) -> Arrival | _Parsed:
        digest = self._last_digests.get(device := (origin.stream, origin.device))
        if digest is not None and digest not in self._schemas:
            with self._store.read() as db:
                self._schemas.of(db, digest)
        try:
            # A key that a device leaves out is a missing cell, and not the start of another schema.
            before = self._schemas.get(digest) if digest else None
            parsed = parse_json(message.payload, before, self._stored.values_of(device))
        except BadJson as error:
            if error.seq is None:
                raise
            return Arrival(message, origin, error.epoch, error.seq, b"", Fault(str(error)))
        epoch, seq = (UNNUMBERED, 0) if parsed.seq is None else (parsed.epoch, parsed.seq)
        batch = parsed.batch
        try:
            self._register(batch.schema, origin, message)
        except (BadFrame, DataError) as error:
            return Arrival(message, origin, epoch, seq, b"", Fault(str(error)))
        self._last_digests[device] = batch.schema.digest
        self._reserve(origin, frame.most_unpacked_bytes(batch, len(message.payload)), batch.schema)
        return _Parsed(message, origin, epoch, seq, (parsed.epoch, seq), batch)

    def _find_schema(self, digest: bytes, origin: Origin, message: Message) -> Schema | None:
        if (origin.channel == "labels") != (digest == LABELS.digest):
            raise BadFrame("late labels, and nothing else, go on a labels topic")
        if origin.channel == "labels":
            self._register(LABELS, origin, message)
        if digest not in self._schemas:
            with self._store.read() as db:
                unknown = self._schemas.find(db, digest) is None
                # Asking for a schema that would be refused would go on for ever.
                if unknown and schemas.at_limit(db, origin, message.received_at):
                    raise BadFrame(_TOO_MANY_SCHEMAS)
        return self._schemas.get(digest)

    def _register(self, schema: Schema, origin: Origin, message: Message) -> None:
        if schema.codebook:
            # The store files a frame under its readings' schema, whichever codebook it names.
            self._register(schema.without_codebook, origin, message)
        if schema.digest not in self._schemas:
            with self._store.write() as db:
                registered = schemas.register(db, schema, origin, message.received_at)
            if not registered:
                raise BadFrame(_TOO_MANY_SCHEMAS)
            self._schemas.keep(schema)

    def _reserve(self, origin: Origin, unpacked_bytes: int, schema: Schema) -> None:
        """Count a frame against the step's memory."""
        self._room -= unpacked_bytes
        if not self._in_memory(origin.stream, digest := schema.without_codebook.digest):
            self._unloaded.add((origin.stream, digest))


def _json_devices(messages: Sequence[Message], partitions: Collection[int]) -> set[Device]:
    devices = set()
    for topic in {message.topic for message in messages}:
        try:
            stream, channel, device = topics.origin(topic)
        except BadFrame:
            continue
        if channel == "json" and topics.partition(device) in partitions:
            devices.add((stream, device))
    return devices


def _encode(parsed: list[_Parsed]) -> list[Arrival]:
    """Together, as for `decode`. Halving finds any message that no frame can hold."""
    try:
        encoded = frame.encode_many([p.batch for p in parsed], [p.numbers for p in parsed])
    except DataError as error:
        if half := len(parsed) // 2:
            return _encode(parsed[:half]) + _encode(parsed[half:])
        return [Arrival(*parsed[0][:4], b"", Fault(str(error)))]
    return [Arrival(*p[:4], own, p.batch) for p, own in zip(parsed, encoded, strict=True)]


def decode(frames: Sequence[tuple[bytes, Schema]]) -> list[Batch | Fault]:
    """Frames of one schema are decoded together, which is much faster than one by one."""
    by_schema = defaultdict(list)
    for payload, schema in frames:
        by_schema[schema].append(payload)
    contents = {schema: iter(_decode(some, schema)) for schema, some in by_schema.items()}
    return [next(contents[schema]) for _, schema in frames]


def _decode(payloads: list[bytes], schema: Schema) -> list[Batch | Fault]:
    try:
        whole, counts = frame.decode_many(payloads, schema)
    except BadFrame as error:
        if half := len(payloads) // 2:
            return _decode(payloads[:half], schema) + _decode(payloads[half:], schema)
        return [Fault(str(error))]
    start = 0
    return [whole.take(slice(start, start := start + count)) for count in counts]
