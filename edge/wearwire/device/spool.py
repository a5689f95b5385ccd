"""Keeps frames on disk until a worker has sent their receipt."""

import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wearwire.device import codebooks
from wearwire.device.spool_file import SpoolFile
from wearwire.inference.threads import one_thread
from wearwire.wire.batch import Batch
from wearwire.wire.errors import BadFrame, WearwireError
from wearwire.wire.frame import (
    EPOCH_BITS,
    Codec,
    decode,
    encode,
    encode_many,
    encode_schema,
    read_header,
    renumber,
)
from wearwire.wire.labels import LABELS
from wearwire.wire.learning import Learned
from wearwire.wire.schema import Schema

DEFAULT_BYTES = 256 << 20
# A frame's key is its outbox's id and then its serial, so one index keeps each outbox in order.
_SERIAL_BITS = 40
_SAVE_OUTBOX = "REPLACE INTO outboxes VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
# Readings that are in no frame yet, as JSON, with their schema if there are any.
Unbatched = tuple[Schema | None, Sequence[str]]


def _random_epoch() -> int:
    return secrets.randbits(EPOCH_BITS)


def _spare_numbers() -> Iterator[tuple[int, int]]:
    epoch = _random_epoch()
    return ((epoch, seq) for seq in count())


@dataclass(eq=False)
class Outbox:
    """One sender's frames on one channel, `up` or `labels`.

    The next frame gets `epoch` and `next_seq`, which the worker knows it by, and `next_serial`,
    which is its place in the spool and never changes. `position` counts the rows ever added.
    Where a sender has both channels, each frame of labels has the serial of its readings.
    """

    id: int
    stream: str
    name: str
    channel: str
    epoch: int
    next_seq: int = 0
    position: int = 0
    next_serial: int = 0
    waiting_frames: int = 0
    waiting_rows: int = 0
    learned: Learned = Learned()  # noqa: RUF009 - it is frozen
    spare_numbers: Iterator[tuple[int, int]] = field(default_factory=_spare_numbers)

    def key(self, serial: int) -> int:
        return self.id << _SERIAL_BITS | serial

    def row(self, frames: int = 0, rows: int = 0) -> tuple[object, ...]:
        """What to save, once this many frames and rows have been added."""
        counters = self.next_seq + frames, self.position + rows, self.next_serial + frames
        return self.id, self.stream, self.name, self.channel, self.epoch, *counters


class Spooled(NamedTuple):
    """A `recovered` frame holds the readings of a batch that was open when a backup was taken."""

    serial: int
    rows: int
    frame: bytes
    recovered: bool = False


class Rejected(NamedTuple):
    """A frame that a worker could not decode."""

    name: str
    seq: int
    reason: str
    frame: bytes


class Spool:
    """The outboxes of one device or of a whole fleet, in one file.

    A frame can be read only once it is committed, so a crash never reuses a published seq.
    Deletions wait for the next commit: losing one costs a resend and nothing else.
    """

    def __init__(
        self,
        folder: Path,
        max_bytes: int = DEFAULT_BYTES,
        durable: bool = True,
        codec: Codec = Codec.AUTO,
    ) -> None:
        self.folder, self.max_bytes, self._codec = folder, max_bytes, Codec(codec)
        self._file = SpoolFile(folder, durable)
        self._settled: list[tuple[int]] = []
        self._schema_messages: dict[bytes, bytes] = {}
        self._refused: list[tuple[str, int]] = []
        self._unsaved: list[Outbox] = []
        with self._file.errors():
            db = self._file.db
            self._outboxes = {
                row[1:4]: Outbox(*row) for row in db.execute("SELECT * FROM outboxes")
            }
            self._schemas: dict[bytes, str] = dict(db.execute("SELECT * FROM schemas"))
            self.notes: dict[str, str] = dict(db.execute("SELECT * FROM notes"))
            self._bytes = self.waiting_frames = 0
            learned = codebooks.load(db, self.schema)
            for outbox in self.outboxes:
                outbox.learned = learned.get(outbox.id, outbox.learned)
                outbox.waiting_frames, outbox.waiting_rows, size = db.execute(
                    "SELECT count(*), coalesce(sum(rows), 0), coalesce(sum(length(frame)), 0)"
                    " FROM frames WHERE key >= ? AND key < ?",
                    (outbox.key(0), outbox.key(outbox.next_serial)),
                ).fetchone()
                self._bytes += size
                self.waiting_frames += outbox.waiting_frames
            [self._rejected_bytes] = db.execute(
                "SELECT total(length(frame)) FROM rejected"
            ).fetchone()

    @property
    def full(self) -> bool:
        """A producer should wait. `append` itself never refuses for size, and never drops."""
        return self._bytes >= self.max_bytes

    @property
    def outboxes(self) -> list[Outbox]:
        return list(self._outboxes.values())

    def outbox(self, stream: str, name: str, channel: str) -> Outbox:
        """A new outbox gets a random epoch, and is saved by the next commit."""
        if (stream, name, channel) not in self._outboxes:
            last = next(reversed(self._outboxes.values()), None)
            self._outboxes[stream, name, channel] = Outbox(
                last.id + 1 if last else 0, stream, name, channel, _random_epoch()
            )
            self._unsaved.append(self._outboxes[stream, name, channel])
        return self._outboxes[stream, name, channel]

    # Fitting a codebook solves many small systems, on which a pool of threads only spins.
    @one_thread
    def append(
        self,
        batches: Sequence[tuple[Outbox, Batch]],
        notes: Mapping[str, str] | None = None,
        unbatched: Unbatched | None = None,
        recovered: bool = False,
    ) -> None:
        """Encode and commit these batches, and the notes with them: all or nothing.

        `unbatched`, when given, replaces the readings that `hold` saved.
        """
        if self._rejected_bytes >= self.max_bytes:
            raise WearwireError(f"the spool {self._file.path} is full of frames that were rejected")
        added: dict[Outbox, tuple[int, int]] = {}
        learned: dict[Outbox, Learned] = {}
        numbers, keys, contents = [], [], []
        for outbox, batch in batches:
            made, rows = added.get(outbox, (0, 0))
            numbers.append((outbox.epoch, outbox.next_seq + made))
            keys.append(outbox.key(outbox.next_serial + made))
            added[outbox] = made + 1, rows + len(batch)
            known = learned.get(outbox, outbox.learned)
            if self._codec is Codec.AUTO and outbox.channel == "up":
                known = learned[outbox] = known.after(batch, outbox.position + rows)
            contents.append(known.coded(batch))
        encoded = encode_many(contents, numbers, self._codec)
        changes = {o.id: (o.learned, new) for o, new in learned.items() if new is not o.learned}
        schemas = [batch.schema for _, batch in batches] + [batch.schema for batch in contents]
        frames = [
            (key, len(batch), frame, recovered)
            for key, batch, frame in zip(keys, contents, encoded, strict=True)
        ]
        with self._commit(schemas, sync=True, unbatched=unbatched) as db:
            codebooks.save(db, changes)
            db.executemany("INSERT INTO frames VALUES (?, ?, ?, ?)", frames)
            db.executemany(_SAVE_OUTBOX, [o.row(*more) for o, more in added.items()])
            db.executemany("REPLACE INTO notes VALUES (?, ?)", (notes or {}).items())
        self.notes.update(notes or {})
        for outbox, (made, rows) in added.items():
            outbox.learned = learned.get(outbox, outbox.learned)
            outbox.next_seq += made
            outbox.next_serial += made
            outbox.waiting_frames += made
            outbox.position += rows
            outbox.waiting_rows += rows
        self.waiting_frames += len(frames)
        self._bytes += sum(map(len, encoded))

    def note(self, notes: Mapping[str, str], unbatched: Unbatched | None = None) -> None:
        with self._commit([], sync=True, unbatched=unbatched) as db:
            db.executemany("REPLACE INTO notes VALUES (?, ?)", notes.items())
        self.notes.update(notes)

    def start_epoch(self, outbox: Outbox) -> None:
        """Number the frames to come under a new epoch. Those in the spool keep their numbers."""
        outbox.epoch, outbox.next_seq = _random_epoch(), 0
        with self._commit([], sync=True) as db:
            db.execute(_SAVE_OUTBOX, outbox.row())

    def renumber(self, outbox: Outbox, frames: Sequence[Spooled]) -> list[Spooled]:
        """Give these frames unused numbers, and point their late labels at those, in one commit."""
        labels = self._outboxes.get((outbox.stream, outbox.name, "labels"), outbox)
        renumbered, changes = [], []
        for old, (epoch, seq) in zip(frames, outbox.spare_numbers, strict=False):
            renumbered.append(Spooled(old.serial, old.rows, renumber(old.frame, epoch, seq)))
            changes.append((old.frame, renumbered[-1].frame, outbox.key(old.serial)))
            if labels is not outbox:
                for late in self.read(labels, range(old.serial, old.serial + 1), 1, 1):
                    new = _labels_for(late.frame, epoch, seq)
                    changes.append((late.frame, new, labels.key(old.serial)))
        with self._commit([], sync=True) as db:
            update = "UPDATE frames SET frame = ?, recovered = 0 WHERE key = ?"
            db.executemany(update, [change[1:] for change in changes])
        self._bytes += sum(len(after) - len(before) for before, after, _ in changes)
        return renumbered

    def hold(self, schema: Schema, readings: Sequence[str]) -> None:
        """Save a device's readings whose batch is still open, so that they outlive a crash."""
        with self._commit([schema], sync=False) as db:
            _hold(db, schema, readings)

    def held(self) -> list[tuple[bytes, str]]:
        """The readings that `hold` saved, as (schema digest, JSON)."""
        with self._file.errors():
            return self._file.db.execute("SELECT digest, reading FROM unbatched").fetchall()

    def read(self, outbox: Outbox, serials: range, most: int, max_bytes: int) -> list[Spooled]:
        """The oldest frames among `serials`, up to `most`; fewer, once they reach `max_bytes`."""
        frames = []
        first = outbox.key(0)
        with self._file.errors():
            for key, *rest in self._file.db.execute(
                "SELECT * FROM frames WHERE key >= ? AND key < ? ORDER BY key LIMIT ?",
                (first + serials.start, first + serials.stop, most),
            ):
                frames.append(Spooled(key - first, *rest))
                if (max_bytes := max_bytes - len(frames[-1].frame)) <= 0:
                    break
        return frames

    def schema(self, digest: bytes) -> Schema | None:
        return Schema.from_json(self._schemas[digest]) if digest in self._schemas else None

    def schema_message(self, digest: bytes) -> bytes | None:
        if digest not in self._schema_messages and (schema := self.schema(digest)):
            self._schema_messages[digest] = encode_schema(schema)
        return self._schema_messages.get(digest)

    def settle(self, outbox: Outbox, spooled: Spooled, reason: str | None) -> None:
        """A receipt came. The frame is deleted or, with a reason for rejection, kept aside."""
        key = outbox.key(spooled.serial)
        self._settled.append((key,))
        if reason is not None:
            self._refused.append((reason, key))
            self._rejected_bytes += len(spooled.frame)
        outbox.waiting_frames -= 1
        outbox.waiting_rows -= spooled.rows
        self.waiting_frames -= 1
        self._bytes -= len(spooled.frame)

    def commit_deletions(self) -> None:
        """Commit the deletions that are waiting."""
        if self._settled:
            with self._commit([], sync=False):
                pass

    def rejected(self) -> list[Rejected]:
        self.commit_deletions()
        names = {outbox.id: outbox.name for outbox in self.outboxes}
        with self._file.errors():
            return [
                Rejected(names[key >> _SERIAL_BITS], _seq_of(frame, key), reason, frame)
                for key, reason, frame in self._file.db.execute("SELECT * FROM rejected")
            ]

    def close(self) -> None:
        try:
            self.commit_deletions()
        finally:
            self._file.db.close()

    @contextmanager
    def _commit(
        self, schemas: list[Schema], sync: bool, unbatched: Unbatched | None = None
    ) -> Iterator[sqlite3.Connection]:
        schemas = [*schemas, unbatched[0]] if unbatched and unbatched[0] else schemas
        new = {s.digest: s for s in schemas if s.digest not in self._schemas}
        texts = {digest: schema.to_json() for digest, schema in new.items()}
        with self._file.transaction(sync) as db:
            if texts:
                db.executemany("INSERT INTO schemas VALUES (?, ?)", texts.items())
            if self._unsaved:
                db.executemany(_SAVE_OUTBOX, [outbox.row() for outbox in self._unsaved])
            if self._settled:
                db.executemany(
                    "INSERT INTO rejected SELECT key, ?, frame FROM frames WHERE key = ?",
                    self._refused,
                )
                db.executemany("DELETE FROM frames WHERE key = ?", self._settled)
            if unbatched is not None:
                db.execute("DELETE FROM unbatched")
                if unbatched[0] is not None:
                    _hold(db, unbatched[0], unbatched[1])
            yield db
        self._schemas.update(texts)
        self._settled, self._refused, self._unsaved = [], [], []


def _seq_of(frame: bytes, key: int) -> int:
    """The frame's seq, or its serial if the header is too damaged to read."""
    try:
        return read_header(frame, verify=False).seq
    except BadFrame:
        return key % (1 << _SERIAL_BITS)


def _labels_for(frame: bytes, epoch: int, seq: int) -> bytes:
    """A frame of late labels, rewritten for readings that have a new number."""
    header, labels = read_header(frame), decode(frame, LABELS)
    arrays = dict(zip(LABELS.names, labels.arrays, strict=True))
    arrays |= {"epoch": np.full(len(labels), epoch), "seq": np.full(len(labels), seq)}
    return encode(Batch(LABELS, tuple(arrays.values())), header.epoch, header.seq)


def _hold(db: sqlite3.Connection, schema: Schema, readings: Sequence[str]) -> None:
    rows = [(schema.digest, reading) for reading in readings]
    db.executemany("INSERT INTO unbatched (digest, reading) VALUES (?, ?)", rows)
