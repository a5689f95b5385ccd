"""The spool's SQLite file: private to its owner, held by one process, and versioned."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wearwire.wire.errors import DataError, WearwireError

APPLICATION_ID = int.from_bytes(b"wwsp")
# The script at index n takes a spool from version n to the next.
_MIGRATIONS = (
    f"""
CREATE TABLE outboxes (
    id INTEGER PRIMARY KEY, stream TEXT, name TEXT, channel TEXT,
    epoch INTEGER, next_seq INTEGER, position INTEGER
);
CREATE TABLE frames (key INTEGER PRIMARY KEY, rows INTEGER, frame BLOB);
CREATE TABLE rejected (key INTEGER PRIMARY KEY, reason TEXT, frame BLOB);
CREATE TABLE schemas (digest BLOB PRIMARY KEY, schema TEXT);
CREATE TABLE unbatched (id INTEGER PRIMARY KEY, digest BLOB, reading TEXT);
CREATE TABLE notes (name TEXT PRIMARY KEY, note TEXT);
PRAGMA application_id = {APPLICATION_ID};
""",
    """
ALTER TABLE outboxes ADD COLUMN next_serial INTEGER;
UPDATE outboxes SET next_serial = next_seq;
ALTER TABLE frames ADD COLUMN recovered INTEGER DEFAULT 0;
CREATE TABLE codebooks (outbox INTEGER PRIMARY KEY, digest BLOB);
CREATE TABLE history (id INTEGER PRIMARY KEY, outbox INTEGER, frame BLOB);
CREATE INDEX history_of_outbox ON history (outbox);
""",
)
VERSION = len(_MIGRATIONS)


class SpoolFile:
    """`folder/spool.db`. Unless `durable`, it survives a killed process but not a power cut."""

    def __init__(self, folder: Path, durable: bool) -> None:
        self.path, self._durable, self._syncing = folder / "spool.db", durable, durable
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Opening a file that exists, and closing it, would release this process's lock on it.
            with suppress(FileExistsError):
                self.path.touch(mode=0o600, exist_ok=False)
        except OSError as error:
            raise DataError(
                f"a spool needs a folder that it can write to; {folder}: {error.strerror}"
            ) from error
        with self.errors():
            self.db = sqlite3.connect(self.path, timeout=0, isolation_level=None)
            try:
                self._open()
            except BaseException:
                self.db.close()
                raise

    def _open(self) -> None:
        self.db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        owner, version, tables = self.db.execute(
            "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        self.db.rollback()
        if tables and owner != APPLICATION_ID:
            raise DataError(f"{self.path} is not a wearwire spool; choose another folder")
        if version > VERSION:
            raise DataError(f"{self.path} was written by a newer wearwire; upgrade to use it")
        self.db.execute(f"PRAGMA synchronous = {'FULL' if self._durable else 'OFF'}")
        self.db.execute("PRAGMA journal_mode = WAL")
        if scripts := "".join(_MIGRATIONS[version:]):
            self.db.executescript(f"BEGIN; {scripts} PRAGMA user_version = {VERSION}; COMMIT;")

    @contextmanager
    def transaction(self, sync: bool) -> Iterator[sqlite3.Connection]:
        """With `sync` the commit is flushed to disk; without, the next flush covers it."""
        with self.errors():
            if self._durable and sync != self._syncing:
                self.db.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                self._syncing = sync
            with self.db:
                self.db.execute("BEGIN")
                yield self.db

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise DataError(f"the spool {self.path} is in use by another process") from error
            raise WearwireError(f"the spool {self.path} cannot be used: {error}") from error
