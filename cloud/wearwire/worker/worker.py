"""The worker's transactions, with no network. The caller says what time it is.

Theory of operation
-------------------
`Worker.step` passes some messages through these stages, each of which hands the next a record:

    ingest    ingest.py     messages      -> Ingested   decoded frames, and faults
    admit     admission.py  Ingested      -> Admitted   new frames in order, and receipts
    route     registry.py   its frames    -> Chunk      frames alike, and their model group
    record    recording.py  Chunk         -> Recorded   stored frames, and their examples
    check     checking.py   Recorded      -> Checked    which readings can be believed
    score     scoring.py    Checked       -> Scored     risks; then the labels are learned
    alert     alerting.py   Scored        -> alerts, stored for outbox.py to send
              reported.py   Recorded      -> the same, from a device that withholds readings
    watch     watching.py   Checked, Scored -> subjects' states, and their alerts
              limit_alerts.py   Recorded  -> the alerts of `--limit` rules
    relabel   relabel.py    labels that came before their readings, or after them
    commit
    receipt   replies.py    Admitted, Scored -> Outcome, which the caller publishes

Everything from admit to commit is one transaction. A device deletes a frame only on its receipt,
and a receipt leaves only after the commit. So a crash at any point loses nothing: the device
resends, and admission recognises what is already stored.

Workers share a store by partitions of devices, which each holds under a lease. Every write renews
the lease first and fails if it has been lost, so a stalled worker cannot commit. Steps of different
workers run side by side. A step that would change what they share (a model group, a feature map,
another device's labels) rolls back before it has learned anything, and runs again exclusively.

Scoring and learning are `StreamLearner`'s, which `evaluate --stream` drives too. Its state is
a checkpoint plus a journal (model_group.py), and memory is only a cache of those: after a failed
transaction the worker discards its memory and loads it again, as it would after a restart.

`Worker.upkeep` does what depends on time and not on a message. service.py calls both.
"""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from sqlalchemy import Connection
from sqlalchemy.exc import IntegrityError

from wearwire.store import model_groups, retention, spools, subjects, waiting, zones
from wearwire.store.database import Store, StoreUnavailable
from wearwire.store.gaps import Gap
from wearwire.store.leases import Lease, LeaseLost
from wearwire.store.schemas import Schemas
from wearwire.wire.errors import WearwireError
from wearwire.wire.reports import withholds
from wearwire.worker.admission import Admission, Admitted, set_aside
from wearwire.worker.alerting import alert
from wearwire.worker.checking import check
from wearwire.worker.failures import ModelFailed, blame, report
from wearwire.worker.ingest import Ingest, Ingested, Message
from wearwire.worker.last_digests import LastDigests
from wearwire.worker.recording import record
from wearwire.worker.registry import Chunk, GivenModel, Registry
from wearwire.worker.relabel import Relabelling, reaches_others
from wearwire.worker.replies import Reply, receipts, risk_messages
from wearwire.worker.reported import take_reports
from wearwire.worker.scoring import score
from wearwire.worker.settings import Settings
from wearwire.worker.tails import Tails
from wearwire.worker.watching import Watch

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 5
_GAPS_LOGGED_A_MINUTE = 20
_FAILED = "the model failed on its readings; the worker's log says where"
# The keys of the model groups whose models have failed in this step.
Failed = set[tuple[str, bytes]]


class Outcome(NamedTuple):
    """What to publish now that a step has committed, and the messages that it had no room for."""

    replies: Sequence[Reply] = ()
    alerts: int = 0
    deferred: Sequence[Message] = ()


class Worker:
    lease: Lease
    _memory_is_stale: bool

    def __init__(self, store: Store, settings: Settings, given: GivenModel | None = None) -> None:
        self.store, self.settings = store, settings
        self.schemas = Schemas()
        self.partitions: list[int] = []
        self.backlog: set[int] = set()
        self._given = given
        self._measured = given.model.inputs.measured if given else frozenset()
        self._checkpoint_at = 0.0
        self._readings, self._lag = 0, 0.0
        self._gaps_logged = 0.0, 0
        self._join(None)
        self._watched = self.partitions

    @property
    def needs_upkeep(self) -> bool:
        return any(group.learner.needs_refit for group in self.registry)

    def step(self, messages: Sequence[Message], now: float) -> Outcome:
        """Store, score and learn from messages, in one transaction.

        After an unexpected error it halves the messages, until it finds the one to quarantine.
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
        outcome = self.step(messages[: (half := len(messages) // 2)], now)
        return outcome._replace(deferred=[*outcome.deferred, *messages[half:]])

    def upkeep(self, now: float, listening_since: float | None = None) -> None:
        """Call about once a second: leases, checkpoints, refits, silent devices and retention.

        A device is not called silent for a time in which this worker could not have heard it.
        """
        try:
            self._upkeep(now, listening_since)
        except ModelFailed as failure:
            report(failure, "the online learner keeps its feature map")
            self._upkeep(now, listening_since, refit=False)

    def _upkeep(self, now: float, listening_since: float | None, *, refit: bool = True) -> None:
        settings = self.settings
        with self.transaction(exclusive=True) as db:
            self.lease.rebalance(db)
            self._renew(db)
            for group_id, changes in model_groups.adopt_journal(db, self.lease.id).items():
                self.registry.get(db, group_id).replay_journal(db, changes)
            self.registry.trim(db)
            due = now >= self._checkpoint_at
            self._checkpoint_at = now + CHECKPOINT_SECONDS if due else self._checkpoint_at
            for group in self.registry:
                group.sync(db)
                if refit and due:
                    with blame(group):
                        group.review(db, now)
                if refit and group.learner.needs_refit:
                    with blame(group):
                        group.refit(db, now)
                # A cold stream's first model waits on the counts in a checkpoint.
                elif due or (group.learner.model is None and group.row.trained_at is None):
                    group.checkpoint(db)
            if due:
                zones.extend(db, now - 3 * CHECKPOINT_SECONDS)
            here = (settings.stream, self.partitions)
            self.backlog = waiting.due(db, *here, now - settings.gap_wait)
            # The caller subscribes to partitions that are new only after this.
            listening = listening_since if self.partitions == self._watched else None
            self._watched = self.partitions
            if listening is not None and listening < now - settings.silence:
                quiet = (*here, now - settings.silence, now)
                spools.mark_silent(db, *quiet)
                watch = Watch(db, settings, now)
                watch.silence(subjects.quiet(db, *quiet), now - settings.silence)
                watch.save()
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
        if self._memory_is_stale:
            self._join(self.lease)
        try:
            with self.store.write(exclusive=exclusive) as db:
                self._renew(db)
                yield db
        except BaseException as error:
            self._memory_is_stale = True
            if isinstance(error, StoreUnavailable | LeaseLost):
                # It may come back from a backup, without a schema that the next frames need.
                self.schemas.forget()
            raise

    def _join(self, lease: Lease | None) -> None:
        with self.store.write() as db:
            # Keeping a lease that still holds spares every worker a change of partitions.
            if lease is None or not lease.holds(db):
                lease = Lease.take(db, self.settings.stream, self.settings.lease)
            model_groups.disown_journal(db, lease.id)
            self.partitions = lease.renew(db)
        self.lease, self._memory_is_stale = lease, False
        self.registry = Registry(self.schemas, self.settings, self._given, lease.id)
        self._tails, self._digests = Tails(self.schemas), LastDigests(self.store, self._measured)

    def _renew(self, db: Connection) -> None:
        before, self.partitions = self.partitions, self.lease.renew(db)
        if self.partitions != before:
            self.registry.recent.clear()
            self._digests = LastDigests(self.store, self._measured)

    def _step(self, messages: Sequence[Message], now: float) -> Outcome:
        if self.registry.overfull:
            with self.transaction(exclusive=True) as db:
                self.registry.trim(db)
        ingest = Ingest(self.store, self.schemas, self._digests, self.registry.in_memory)
        ingested, exclusive = ingest.read(messages, self.partitions), False
        failed: Failed = set()
        while True:
            try:
                if (outcome := self._commit(ingested, now, failed, exclusive)) is not None:
                    return outcome
                exclusive = True
            # Workers that run side by side may both add a subject, or quarantine one message.
            except IntegrityError:
                if exclusive:
                    raise
                exclusive = True
            except ModelFailed as failure:
                if failure.key in failed:
                    raise
                report(failure, "a model group's readings in this step are stored unscored")
                failed.add(failure.key)

    def _commit(
        self, ingested: Ingested, now: float, failed: Failed, exclusive: bool
    ) -> Outcome | None:
        """Run the stages in one transaction. None, after a rollback, if it must be exclusive."""
        settings, began = self.settings, time.monotonic()
        risks: list[Reply] = []
        raised = 0
        with self.transaction(exclusive=exclusive) as db:
            cursors = spools.Spools(db)
            admission = Admission(db, cursors, self.schemas, now - settings.gap_wait)
            admitted = admission.admit(ingested, self.backlog, self.partitions)
            labels = [frame for frame in admitted.frames if frame.channel == "labels"]
            readings = [frame for frame in admitted.frames if frame.channel != "labels"]
            for new in readings:
                self._digests.storing((new.spool.stream, new.spool.device), new.batch.schema.digest)
            routed = self.registry.route(db, readings, exclusive)
            chunks = [
                c._replace(scorable=False, fault=_FAILED) if c.group.row.key in failed else c
                for c in routed or ()
            ]
            unfitted = [c.group for c in chunks if c.scorable and not c.group.learner.can_score]
            if not exclusive and (routed is None or unfitted or any(map(reaches_others, labels))):
                db.rollback()
                return None
            for group in unfitted:
                if group.learner.needs_refit:
                    with blame(group):
                        group.refit(db, now)
            relabelling = Relabelling(db, cursors, self.schemas, self.registry, exclusive)
            watch = Watch(db, settings, now)
            for chunk in chunks:
                with blame(chunk.group):
                    recorded = record(db, chunk, self._tails)
                    checked = check(db, recorded)
                    if (scored := score(db, recorded, checked)) is not None:
                        raised += alert(db, recorded, scored, now, settings)
                    elif withholds(recorded.readings.batch.schema):
                        raised += take_reports(db, recorded, now, settings)
                    alerted = watch.readings(recorded, checked, scored)
                subjects.save(db, recorded.subjects.values())
                relabelling.settle_targets(recorded)
                relabelling.apply_early(recorded)
                risks += risk_messages(recorded, scored, settings.publish_risks, alerted)
            if labels:
                relabelling.receive(labels)
            watch.finish(ingested.finished)
            raised += watch.save()
            if heard := _heard(admitted, chunks):
                spools.mark_seen(db, heard, now)
            spools.mark_finished(db, ingested.finished)
            cursors.save()
        self.backlog = admitted.backlog
        for gap in admitted.gaps:
            self._log_gap(gap, now)
        self._readings += sum(len(frame.batch) for frame in readings)
        committed = now + time.monotonic() - began
        self._lag = max([self._lag, *(committed - frame.received_at for frame in readings)])
        return Outcome([*receipts(admitted), *risks], raised, ingested.deferred)

    def _log_gap(self, gap: Gap, now: float) -> None:
        """A few a minute, since a restored store has a gap for every device."""
        minute, logged = self._gaps_logged
        logged = logged + 1 if minute == now // 60 else 1
        self._gaps_logged = now // 60, logged
        if logged <= _GAPS_LOGGED_A_MINUTE:
            log.warning(
                "the store lacks %s, as after lost messages or a restore from a backup; "
                "`wearwire status` lists all that it lacks",
                gap,
            )


def _heard(admitted: Admitted, chunks: Sequence[Chunk]) -> set[int]:
    """The devices that have sent readings. After its first, one with no input does not count."""
    blank = (
        c for c in chunks if not (c.scorable or c.fault or withholds(c.frames[0].batch.schema))
    )
    idle = {frame.spool for chunk in blank for frame in chunk.frames if frame.seq}
    if idle:
        idle -= {f.spool for c in chunks if c.scorable or c.fault for f in c.frames}
    return {spool.device_id for spool in admitted.heard - idle}
