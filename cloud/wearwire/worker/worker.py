"""The worker's transactions, with no network; the caller says what time it is.

The order that loses nothing: `step` commits frames, predictions, alerts and cursors together,
and only then returns the receipts for the caller to send.
"""

import json
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
from sqlalchemy import Connection
from sqlalchemy.exc import IntegrityError

from wearwire.store import alerts, model_groups, retention, spools, subjects, waiting
from wearwire.store.database import Store
from wearwire.store.gaps import Gap
from wearwire.store.leases import Lease
from wearwire.store.schemas import Schemas
from wearwire.wire import topics
from wearwire.wire.errors import WearwireError
from wearwire.wire.receipts import Receipt
from wearwire.worker import episodes
from wearwire.worker.admission import Admission, set_aside
from wearwire.worker.admitted import AdmittedFrame
from wearwire.worker.arrivals import Arrival, Message, Reader
from wearwire.worker.failures import ModelFailed, blame, report
from wearwire.worker.registry import GivenModel, NeedsExclusive, Registry
from wearwire.worker.relabel import Relabelling, reaches_others
from wearwire.worker.scoring import Chunk, Scored, Tails
from wearwire.worker.settings import Settings

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 5
_GAPS_LOGGED_A_MINUTE = 20
# The keys of the model groups whose models have failed in this step.
Failed = set[tuple[str, bytes]]


@dataclass
class Outcome:
    """What to publish now that a step has committed, and the messages that it had no room for."""

    replies: list[tuple[str, bytes]] = field(default_factory=list)
    alerts: int = 0
    deferred: Sequence[Message] = ()


class Worker:
    def __init__(self, store: Store, settings: Settings, given: GivenModel | None = None) -> None:
        self.store, self.settings = store, settings
        self.schemas = Schemas()
        self.partitions: list[int] = []
        self.backlog: set[int] = set()
        self._given = given
        self._reader = Reader(store, self.schemas)
        self._checkpoint_at = 0.0
        self._readings, self._lag = 0, 0.0
        self._lease: Lease | None = None
        self._sound = False
        self._gaps_logged = 0.0, 0
        self._join()
        self._watched = self.partitions

    @property
    def lease(self) -> Lease:
        assert self._lease is not None
        return self._lease

    @property
    def needs_upkeep(self) -> bool:
        return any(group.needs_refit for group in self.registry)

    def step(self, messages: Sequence[Message], now: float) -> Outcome:
        """Store, score and learn from messages, in one transaction.

        After a fault that nobody foresaw it takes fewer, until it has found the one to set aside.
        """
        try:
            return self._step(messages, now)
        except WearwireError:
            raise
        except Exception as error:
            if self.backlog:
                report(error, "waiting frames are put off")
                self.backlog = set()
                return Outcome(deferred=messages)
            if len(messages) <= 1:
                report(error, "a message goes to quarantine with no receipt")
                with self.transaction(exclusive=False) as db:
                    for message in messages:
                        set_aside(db, message, "the worker failed on this; its log says where")
                return Outcome()
        outcome = self.step(messages[: len(messages) // 2], now)
        outcome.deferred = [*outcome.deferred, *messages[len(messages) // 2 :]]
        return outcome

    def upkeep(self, now: float, listening_since: float | None = None) -> None:
        """Call about once a second: leases, checkpoints, refits, silent devices and retention.

        A device is not called silent for a time in which this worker could not have heard it.
        """
        try:
            self._upkeep(now, listening_since)
        except ModelFailed as failure:
            report(failure, "the online learner keeps its basis")
            self._upkeep(now, listening_since, refit=False)

    def _upkeep(self, now: float, listening_since: float | None, *, refit: bool = True) -> None:
        settings = self.settings
        with self.transaction(exclusive=True) as db:
            self.lease.rebalance(db)
            self.partitions = self.lease.renew(db)
            for group_id, changes in model_groups.adopt_journal(db, self.lease.id).items():
                self.registry.get(db, group_id).relearn(db, changes)
            self.registry.trim(db)
            due = now >= self._checkpoint_at
            self._checkpoint_at = now + CHECKPOINT_SECONDS if due else self._checkpoint_at
            for group in self.registry:
                group.sync(db)
                if refit and group.needs_refit:
                    with blame(group):
                        group.refit(db, now)
                # A cold stream's first model waits on the counts in a checkpoint.
                elif due or (group.model is None and group.row.trained_at is None):
                    group.checkpoint(db)
            here = (settings.stream, self.partitions)
            self.backlog = waiting.due(db, *here, now - settings.gap_wait)
            # The caller subscribes to partitions that are new only after this.
            listening = listening_since if self.partitions == self._watched else None
            self._watched = self.partitions
            if listening is not None and listening < now - settings.silence:
                alerts.raise_for_silence(
                    db, *here, now - settings.silence, now, bool(settings.webhook)
                )
            if self._readings:
                retention.add_throughput(db, now, self._readings, self._lag)
                self._readings, self._lag = 0, 0.0
            if settings.retention is not None:
                retention.prune(db, now - settings.retention)

    def leave(self) -> None:
        """Save the sums and hand the partitions on."""
        with self.transaction(exclusive=True) as db:
            for group in self.registry:
                group.sync(db)
                group.checkpoint(db)
            self.lease.give_up(db)

    @contextmanager
    def transaction(self, *, exclusive: bool) -> Iterator[Connection]:
        """A write under this worker's lease. After a failure, memory is rebuilt from the store."""
        if not self._sound:
            self._join()
        try:
            with self.store.write(exclusive=exclusive) as db:
                self.partitions = self.lease.renew(db)
                yield db
        except NeedsExclusive:
            raise
        except BaseException:
            self._sound = False
            raise

    def _join(self) -> None:
        with self.store.write() as db:
            # Keeping a lease that still holds spares every worker a change of partitions.
            lease = self._lease
            if lease is None or not lease.holds(db):
                lease = Lease.take(db, self.settings.stream, self.settings.lease)
            model_groups.disown_journal(db, lease.id)
            self.partitions = lease.renew(db)
        self._lease, self._sound = lease, True
        self.registry = Registry(self.schemas, self.settings, self._given, lease.id)
        self._tails = Tails()

    def _step(self, messages: Sequence[Message], now: float) -> Outcome:
        if self.registry.overfull:
            with self.transaction(exclusive=True) as db:
                self.registry.trim(db)
        arrivals, deferred = self._reader.read(messages, self.partitions, self.registry.in_memory)
        exclusive = False
        failed: Failed = set()
        while True:
            try:
                return replace(self._commit(arrivals, now, failed, exclusive), deferred=deferred)
            # Workers that run side by side may both add a subject, or quarantine one message.
            except (NeedsExclusive, IntegrityError):
                if exclusive:
                    raise
                exclusive = True
            except ModelFailed as failure:
                if failure.key in failed:
                    raise
                report(failure, "a cohort's readings in this step are stored unscored")
                failed.add(failure.key)

    def _commit(
        self, arrivals: list[Arrival], now: float, failed: Failed, exclusive: bool
    ) -> Outcome:
        outcome, began = Outcome(), time.monotonic()
        with self.transaction(exclusive=exclusive) as db:
            cursors = spools.Spools(db)
            admission = Admission(db, cursors, self.schemas, now - self.settings.gap_wait)
            admission.admit(arrivals, self.backlog, self.partitions)
            labels = [turn for turn in admission.turns if turn.channel == "labels"]
            readings = [turn for turn in admission.turns if turn.channel != "labels"]
            # Nothing in memory may change before it is settled that this step can go through.
            chunks = self._chunks(db, readings, now, failed, exclusive)
            if not exclusive and any(map(reaches_others, labels)):
                raise NeedsExclusive
            relabelling = Relabelling(db, cursors, self.schemas, self.registry, exclusive)
            for chunk in chunks:
                with blame(chunk.group):
                    if (scored := chunk.store(db, self._tails)) is not None:
                        post = bool(self.settings.webhook)
                        outcome.alerts += episodes.follow(db, chunk, scored, now, post)
                subjects.save(db, chunk.subjects)
                relabelling.catch_up(chunk)
                outcome.replies += self._risk_messages(chunk, scored)
            if labels:
                relabelling.receive(labels)
            if admission.heard:
                alerts.end_silence(db, {s.device_id for s in admission.heard if s.silent}, now)
                spools.mark_seen(db, {spool.device_id for spool in admission.heard}, now)
            cursors.save()
        self.backlog = admission.backlog
        for gap in admission.gaps:
            self._log_gap(gap, now)
        self._readings += sum(len(turn.batch) for turn in readings)
        committed = now + time.monotonic() - began
        self._lag = max([self._lag, *(committed - turn.received_at for turn in readings)])
        outcome.replies[:0] = [
            (topics.down(origin.stream, origin.device), _spell(receipt, origin.channel))
            for (origin, _), receipt in admission.receipts.items()
        ]
        return outcome

    def _log_gap(self, gap: Gap, now: float) -> None:
        """A few a minute, since a restored store has a gap for every device."""
        minute, logged = self._gaps_logged
        logged = logged + 1 if minute == now // 60 else 1
        self._gaps_logged = now // 60, logged
        if logged <= _GAPS_LOGGED_A_MINUTE:
            log.warning(
                "the store lacks %s, as after a restore from a backup; "
                "`wearwire status` lists all that it lacks",
                gap,
            )

    def _chunks(
        self,
        db: Connection,
        turns: list[AdmittedFrame],
        now: float,
        failed: Failed,
        exclusive: bool,
    ) -> list[Chunk]:
        """Frames that share a stream and a schema, with each spool's frames still in order."""
        batches: list[list[AdmittedFrame]] = []
        open_batch: dict[tuple[str, bytes], int] = {}
        last_batch: dict[int, int] = {}
        for turn in turns:
            key = (turn.spool.stream, turn.batch.schema.digest)
            if open_batch.get(key, -1) < last_batch.get(turn.spool.id, 0):
                open_batch[key] = len(batches)
                batches.append([])
            batches[open_batch[key]].append(turn)
            last_batch[turn.spool.id] = open_batch[key]
        chunks = []
        for some in batches:
            group_id, scorable = self.registry.place(
                db, some[0].spool.stream, some[0].batch, exclusive
            )
            group = self.registry.get(db, group_id)
            scorable &= group.row.key not in failed
            if scorable and group.needs_basis:
                if not exclusive:
                    raise NeedsExclusive
                if group.learner is not None:
                    with blame(group):
                        group.refit(db, now)
            chunks.append(Chunk(group, scorable, some))
        return chunks

    def _risk_messages(self, chunk: Chunk, scored: Scored | None) -> Iterator[tuple[str, bytes]]:
        for index, turn in enumerate(chunk.turns):
            if turn.channel != "json" and not self.settings.publish_risks:
                continue
            risks, classes = np.full((2, len(turn.batch)), None)
            if scored is not None:
                own = slice(*np.searchsorted(scored.turns, [index, index + 1]))
                rows, known = scored.rows[own], ~np.isnan(scored.risks[own])
                risks[rows[known]], classes[rows] = scored.risks[own][known], scored.predicted[own]
            spool = turn.spool
            version = chunk.group.row.model_version if chunk.scorable else None
            body = {"epoch": spool.epoch, "seq": turn.seq, "risks": risks.tolist()}
            body |= {"classes": classes.tolist(), "model": version}
            yield topics.risk(spool.stream, spool.device), json.dumps(body).encode()


def _spell(receipt: Receipt, channel: str) -> bytes:
    return receipt.to_json() if channel == "json" else receipt.to_bytes()
