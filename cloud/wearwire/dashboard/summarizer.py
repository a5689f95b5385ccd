"""Keeps the store's summaries up to date, in a thread of the dashboard, at no cost to a worker."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection

from wearwire.dashboard import summary_tree
from wearwire.dashboard.history import History
from wearwire.store import listings, model_groups, summaries
from wearwire.store.database import Store, StoreUnavailable
from wearwire.store.schemas import Schemas

log = logging.getLogger(__name__)

PAUSE_SECONDS = 2
_RENEWED_AT_ONCE = 16
_RELABELLED_AT_ONCE = 2_000


class Summarizer:
    """It works at most half of the time, except for a subject whom someone is waiting to see."""

    def __init__(self, store: Store) -> None:
        self._store, self._schemas = store, Schemas()
        # Each subject's readings when it was last visited.
        self._done: dict[int, int] = {}
        self._awaited: set[int] = set()
        self._wake, self._stopping = threading.Event(), False

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._run, name="summarizer", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stopping = True
            self._wake.set()
            thread.join(PAUSE_SECONDS)

    def hurry(self, subject_id: int) -> None:
        self._awaited.add(subject_id)
        self._wake.set()

    def steps(self) -> Iterator[None]:
        """Bring every summary up to date, yielding after each short piece of work."""
        while self._mark_stale():
            yield
        while self._renew():
            yield
        with self._store.read() as db:
            readings = summaries.readings_by_subject(db)
        for subject_id, count in readings.items():
            if count - self._done.get(subject_id, 0) >= summary_tree.LEAF_FRAMES:
                # Noted first, so that a subject whose frames fail holds up no other for good.
                self._done[subject_id] = count
                while self._extend(subject_id):
                    yield
                yield

    def _run(self) -> None:
        while not self._stopping:
            try:
                began = time.monotonic()
                for _ in self.steps():
                    self._rest(time.monotonic() - began)
                    began = time.monotonic()
                    if self._stopping:
                        return
                self._rest(PAUSE_SECONDS)
            # The pages already say that the store is out of reach.
            except StoreUnavailable:
                self._done.clear()
                time.sleep(PAUSE_SECONDS)
            except Exception:
                log.exception("summaries could not be written, so long views may be incomplete")
                time.sleep(5 * PAUSE_SECONDS)

    def _rest(self, seconds: float) -> None:
        self._wake.wait(seconds)
        self._wake.clear()
        while self._awaited:
            subject_id = self._awaited.pop()
            while not self._stopping and self._extend(subject_id):
                pass

    def _extend(self, subject_id: int) -> bool:
        """True if the subject has more to summarise."""
        self._schemas.trim()
        with self._store.read() as db:
            leaves, more = summary_tree.new_leaves(self._history(db, subject_id))
        if leaves:
            with self._store.write() as db:
                summary_tree.attach(self._history(db, subject_id), leaves)
        return more

    def _mark_stale(self) -> bool:
        """Take note of some changes of labels. True if there may be more."""
        with self._store.read() as db:
            if not summaries.any_relabelled(db):
                return False
        with self._store.write() as db:
            return summaries.mark_relabelled(db, _RELABELLED_AT_ONCE) == _RELABELLED_AT_ONCE

    def _renew(self) -> bool:
        """Redo some stale summaries. False if there were none."""
        with self._store.read() as db:
            stale = summaries.stale(db, _RENEWED_AT_ONCE)
            # A parent is made from its children's stored bodies, so it waits for the next turn.
            stale = [node for node in stale if node.level == stale[0].level]
            bodies = [summary_tree.body_of(self._history(db, n.subject_id), n) for n in stale]
        if stale:
            with self._store.write() as db:
                for node, body in zip(stale, bodies, strict=True):
                    summaries.renew(db, node, body)
        return bool(stale)

    def _history(self, db: Connection, subject_id: int) -> History:
        subject = listings.subject(db, subject_id, ())
        assert subject is not None
        group = model_groups.get(db, subject["group_id"])
        return History(db, self._schemas, group, subject_id, subject["name"])
