"""Frames on disk, from their making until their receipt."""

import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wearwire.device.spool_file import SpoolFile
from wearwire.wire.batch import Batch
from wearwire.wire.errors import WearwireError
from wearwire.wire.frame import EPOCH_BITS, encode_many, encode_schema
from wearwire.wire.schema import Schema

DEFAULT_BYTES = 256 << 20
# A frame's key is its outbox's id and then its seq, so one index keeps each outbox in order.
_SEQ_BITS = 40


@dataclass(eq=False)
class Outbox:
    """One sender's frames on one channel, `up` or `labels`. `position` counts rows ever added."""

    id: int
    stream: str
    name: str
    channel: str
    epoch: int
    next_seq: int = 0
    position: int = 0
    waiting_frames: int = 0
    waiting_rows: int = 0

    def key(self, seq: int) -> int:
        return self.id << _SEQ_BITS | seq


class Spooled(NamedTuple):
    seq: int
    rows: int
    frame: bytes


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

    def __init__(self, folder: Path, max_bytes: int = DEFAULT_BYTES, durable: bool = True) -> None:
        self.folder, self.max_bytes = folder, max_bytes
        self._file = SpoolFile(folder, durable)
        self._settled: list[tuple[int]] = []
        self._schema_messages: dict[bytes, bytes] = {}
        self._refused: list[tuple[str, int]] = []
        with self._file.errors():
            db = self._file.db
            self._outboxes = {
                row[1:4]: Outbox(*row) for row in db.execute("SELECT * FROM outboxes")
            }
            self._schemas: dict[bytes, str] = dict(db.execute("SELECT * FROM schemas"))
            self.notes: dict[str, str] = dict(db.execute("SELECT * FROM notes"))
            self._bytes = self.waiting_frames = 0
            for outbox in self.outboxes:
                outbox.waiting_frames, outbox.waiting_rows, size = db.execute(
                    "SELECT count(*), coalesce(sum(rows), 0), coalesce(sum(length(frame)), 0)"
                    " FROM frames WHERE key >= ? AND key < ?",
                    (outbox.key(0), outbox.key(outbox.next_seq)),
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
        """Found, or made with a random epoch and saved with its first frame."""
        if (stream, name, channel) not in self._outboxes:
            last = next(reversed(self._outboxes.values()), None)
            self._outboxes[stream, name, channel] = Outbox(
                last.id + 1 if last else 0, stream, name, channel, secrets.randbits(EPOCH_BITS)
            )
        return self._outboxes[stream, name, channel]

    def append(
        self,
        batches: Sequence[tuple[Outbox, Batch]],
        notes: Mapping[str, str] | None = None,
        unbatched: Sequence[str] | None = None,
    ) -> None:
        """Encode and commit these batches, and the notes with them: all or nothing.

        `unbatched`, when given, replaces the readings that `hold` saved.
        """
        if self._rejected_bytes >= self.max_bytes:
            raise WearwireError(f"the spool {self._file.path} is full of frames that were rejected")
        counts: dict[Outbox, tuple[int, int]] = {}
        places = []
        for outbox, batch in batches:
            seq, position = counts.get(outbox) or (outbox.next_seq, outbox.position)
            places.append((outbox, seq))
            counts[outbox] = seq + 1, position + len(batch)
        contents = [batch for _, batch in batches]
        encoded = encode_many(contents, [(outbox.epoch, seq) for outbox, seq in places])
        frames = [
            (outbox.key(seq), len(batch), frame)
            for (outbox, seq), batch, frame in zip(places, contents, encoded, strict=True)
        ]
        with self._commit([batch.schema for batch in contents], sync=True) as db:
            db.executemany("INSERT INTO frames VALUES (?, ?, ?)", frames)
            db.executemany(
                "REPLACE INTO outboxes VALUES (?, ?, ?, ?, ?, ?, ?)",
                [(o.id, o.stream, o.name, o.channel, o.epoch, *now) for o, now in counts.items()],
            )
            db.executemany("REPLACE INTO notes VALUES (?, ?)", (notes or {}).items())
            if unbatched is not None:
                db.execute("DELETE FROM unbatched")
                _hold(db, contents[-1].schema, unbatched)
        self.notes.update(notes or {})
        for outbox, (seq, position) in counts.items():
            outbox.waiting_frames += seq - outbox.next_seq
            outbox.waiting_rows += position - outbox.position
            outbox.next_seq, outbox.position = seq, position
        self.waiting_frames += len(frames)
        self._bytes += sum(map(len, encoded))

    def hold(self, schema: Schema, readings: Sequence[str]) -> None:
        """Save a device's readings whose batch is still open, so that they outlive a crash."""
        with self._commit([schema], sync=False) as db:
            _hold(db, schema, readings)

    def held(self) -> list[tuple[bytes, str]]:
        """Each saved reading, after its schema's digest."""
        with self._file.errors():
            return self._file.db.execute("SELECT digest, reading FROM unbatched").fetchall()

    def read(self, outbox: Outbox, seqs: range, count: int, max_bytes: int) -> list[Spooled]:
        """The oldest `count` frames among `seqs`; fewer, once they reach `max_bytes`."""
        frames = []
        first = outbox.key(0)
        with self._file.errors():
            for key, rows, frame in self._file.db.execute(
                "SELECT * FROM frames WHERE key >= ? AND key < ? ORDER BY key LIMIT ?",
                (first + seqs.start, first + seqs.stop, count),
            ):
                frames.append(Spooled(key - first, rows, frame))
                if (max_bytes := max_bytes - len(frame)) <= 0:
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
        key = outbox.key(spooled.seq)
        self._settled.append((key,))
        if reason is not None:
            self._refused.append((reason, key))
            self._rejected_bytes += len(spooled.frame)
        outbox.waiting_frames -= 1
        outbox.waiting_rows -= spooled.rows
        self.waiting_frames -= 1
        self._bytes -= len(spooled.frame)

    def sweep(self) -> None:
        """Commit the deletions that are waiting."""
        if self._settled:
            with self._commit([], sync=False):
                pass

    def rejected(self) -> list[Rejected]:
        self.sweep()
        names = {outbox.id: outbox.name for outbox in self.outboxes}
        with self._file.errors():
            return [
                Rejected(names[key >> _SEQ_BITS], key % (1 << _SEQ_BITS), reason, frame)
                for key, reason, frame in self._file.db.execute("SELECT * FROM rejected")
            ]

    def close(self) -> None:
        try:
            self.sweep()
        finally:
            self._file.db.close()

    @contextmanager
    def _commit(self, schemas: list[Schema], sync: bool) -> Iterator[sqlite3.Connection]:
        new = {s.digest: s for s in schemas if s.digest not in self._schemas}
        texts = {digest: schema.to_json() for digest, schema in new.items()}
        with self._file.transaction(sync) as db:
            if texts:
                db.executemany("INSERT INTO schemas VALUES (?, ?)", texts.items())
            if self._settled:
                db.executemany(
                    "INSERT INTO rejected SELECT key, ?, frame FROM frames WHERE key = ?",
                    self._refused,
                )
                db.executemany("DELETE FROM frames WHERE key = ?", self._settled)
            yield db
        self._schemas.update(texts)
        self._settled, self._refused = [], []


def _hold(db: sqlite3.Connection, schema: Schema, readings: Sequence[str]) -> None:
    rows = [(schema.digest, reading) for reading in readings]
    db.executemany("INSERT INTO unbatched (digest, reading) VALUES (?, ?)", rows)
