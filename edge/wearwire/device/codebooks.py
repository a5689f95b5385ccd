"""What each outbox has learned about its signals, saved with the frames that taught it.

A run that resumes from a spool then makes the same frames as one that never stopped, and the store
knows them for duplicates.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress

from wearwire.wire.errors import BadFrame
from wearwire.wire.frame import read_header
from wearwire.wire.learning import Learned
from wearwire.wire.schema import Schema


def load(db: sqlite3.Connection, find: Callable[[bytes], Schema | None]) -> dict[int, Learned]:
    """By outbox id. `find` gives a schema by its digest."""
    digests = dict(db.execute("SELECT outbox, digest FROM codebooks"))
    frames = defaultdict(list)
    for outbox, frame in db.execute("SELECT outbox, frame FROM history ORDER BY id"):
        # A frame that was damaged on disk must not stop the device at its next fit.
        with suppress(BadFrame):
            read_header(frame)
            frames[outbox].append(frame)
    return {
        outbox: Learned(find(digests.get(outbox, b"")), tuple(frames[outbox]))
        for outbox in {*digests, *frames}
    }


def save(db: sqlite3.Connection, changes: Mapping[int, tuple[Learned, Learned]]) -> None:
    """For each outbox id, what was saved before and what replaces it."""
    for outbox, (old, new) in changes.items():
        if new.schema is not old.schema and new.schema:
            db.execute("REPLACE INTO codebooks VALUES (?, ?)", (outbox, new.schema.digest))
        kept = len(old.history)
        if new.history[:kept] != old.history:
            db.execute("DELETE FROM history WHERE outbox = ?", (outbox,))
            kept = 0
        added = [(outbox, frame) for frame in new.history[kept:]]
        db.executemany("INSERT INTO history (outbox, frame) VALUES (?, ?)", added)
