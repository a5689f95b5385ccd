"""Admit: which frames are new, in what order they are scored, and what each receipt says."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from sqlalchemy import Connection

from wearwire.store import frames, gaps, quarantine, waiting
from wearwire.store.frames import NewFrame, fingerprint
from wearwire.store.gaps import Gap
from wearwire.store.schemas import Schemas
from wearwire.store.spools import SpoolRow, Spools
from wearwire.store.waiting import WaitingFrame
from wearwire.wire import frame
from wearwire.wire.batch import Batch
from wearwire.wire.limits import MAX_NAME_BYTES, MAX_UNPACKED_BYTES
from wearwire.wire.receipts import Receipt
from wearwire.wire.topics import Origin, partition
from wearwire.worker.ingest import UNNUMBERED, Arrival, Fault, Ingested, Message

log = logging.getLogger(__name__)

LABELLER = "labeller"
_LOG_SECONDS = 60
_RELEASED_AT_ONCE = 512
_REUSED = "frame {} is already stored with other bytes; a device that starts over needs a new epoch"
_EXPIRED = (
    "frame {} is older than the retention period, so the store cannot tell whether it held these "
    "bytes; a device that starts over needs a new epoch"
)


class AdmittedFrame(NamedTuple):
    """A new frame that is next in its spool's order, or that has come `late` and fills a gap."""

    spool: SpoolRow
    seq: int
    channel: str
    payload: bytes
    fingerprint: bytes
    received_at: float
    batch: Batch
    late: bool

    def row(
        self, group_id: int | None, scored: bool, labelled: bool, model_version: int | None
    ) -> NewFrame:
        """Its row in the store, from where its spool stands now."""
        spool, digest = self.spool, self.batch.schema.digest
        sent = self.seq, digest, self.fingerprint, self.received_at, len(self.batch), self.payload
        state = spool.offset, spool.position, *spool.binding, spool.last_label
        return NewFrame(
            spool.id, *sent, *state, group_id, scored, labelled, model_version, self.late
        )


@dataclass
class Admitted:
    """`frames` are in the order of scoring. The receipts may be sent only after the commit.

    `heard` has the spools that sent readings, and `backlog` those with more waiting frames due.
    """

    frames: list[AdmittedFrame] = field(default_factory=list)
    receipts: dict[tuple[Origin, int], Receipt] = field(default_factory=dict)
    heard: set[SpoolRow] = field(default_factory=set)
    backlog: set[int] = field(default_factory=set)
    gaps: list[Gap] = field(default_factory=list)


class Admission:
    """One transaction's decisions. A frame that has waited since `gap_before` waits no longer."""

    def __init__(self, db: Connection, spools: Spools, schemas: Schemas, gap_before: float) -> None:
        self._db, self._spools, self._schemas, self._gap_before = db, spools, schemas, gap_before
        self._admitted, self._room = Admitted(), MAX_UNPACKED_BYTES

    def admit(
        self, ingested: Ingested, backlog: Collection[int], partitions: Collection[int]
    ) -> Admitted:
        """`backlog` names spools whose waiting frames may be due, if in these `partitions`."""
        for message, reason in ingested.unreadable:
            set_aside(self._db, message, reason)
        for origin, epoch, digest in dict.fromkeys(ingested.unknown_schemas):
            self._receipt(origin, epoch).unknown_schemas.append(digest)
        own = (a for a in ingested.arrivals if partition(a.origin.device) in partitions)
        arrivals = list(filter(self._screen, own))
        keys = [arrival.key for arrival in arrivals]
        self._spools.load(set(keys))
        by_spool: dict[SpoolRow, list[Arrival]] = {}
        for key, arrival in zip(keys, arrivals, strict=True):
            by_spool.setdefault(self._spools[key], []).append(arrival)
        for spool in self._spools.with_ids(backlog, partitions).values() if backlog else ():
            by_spool.setdefault(spool, [])
        ranked = []
        for spool, some in by_spool.items():
            new = {a.seq: self._accept(spool, a) for a in self._without_duplicates(spool, some)}
            # Frames are scored in the order of arrival, as far as each spool's own order allows.
            rank = 0.0
            for admitted in self._in_order(spool, new):
                ranked.append((rank := max(rank, admitted.received_at), admitted))
        self._admitted.frames = [admitted for _, admitted in sorted(ranked, key=lambda r: r[0])]
        return self._admitted

    def _screen(self, arrival: Arrival) -> bool:
        """Quarantine a faulty frame. False if it is to get no answer."""
        if not isinstance(fault := arrival.content, Fault):
            return True
        first_time = set_aside(self._db, arrival.message, fault.reason)
        # The device resends an unanswered frame. The same damage twice is not the link's doing.
        return arrival.epoch != UNNUMBERED and not (fault.maybe_in_transit and first_time)

    def _without_duplicates(self, spool: SpoolRow, arrivals: list[Arrival]) -> list[Arrival]:
        if spool.epoch == UNNUMBERED:
            return [a._replace(seq=seq) for seq, a in enumerate(arrivals, spool.next_seq)]
        doubtful = [a.seq for a in arrivals if a.seq < spool.next_seq or spool.waiting]
        if not doubtful and len({arrival.seq for arrival in arrivals}) == len(arrivals):
            return arrivals
        stored = frames.fingerprints(self._db, spool.id, doubtful) if doubtful else {}
        new: dict[int, Arrival] = {}
        for arrival in arrivals:
            if (seq := arrival.seq) not in stored and seq >= spool.forgotten_below:
                new[seq] = arrival
                # A sound frame may follow a faulty one under the same number.
                if isinstance(arrival.content, Batch):
                    stored[seq] = arrival.fingerprint
            elif seq not in stored:
                if receipt := self._answer(arrival, _EXPIRED.format(seq)):
                    receipt.expired.append(seq)
            elif stored[seq] != arrival.fingerprint:
                set_aside(self._db, arrival.message, _REUSED.format(seq))
        # A receipt names a number once, so it answers the last frame to come under that number.
        for seq, arrival in {a.seq: a for a in arrivals if a.seq in stored}.items():
            if stored[seq] == arrival.fingerprint:
                if seq not in new:
                    self._answer(arrival, None)
            elif isinstance(arrival.content, Fault):
                self._answer(arrival, arrival.content.reason)
            elif receipt := self._answer(arrival, _REUSED.format(seq)):
                receipt.reused.append(seq)
        return list(new.values())

    def _accept(self, spool: SpoolRow, arrival: Arrival) -> Arrival:
        """Answer a new frame. Labels that their source may not send come back as a fault."""
        content = arrival.content
        if isinstance(content, Batch) and arrival.origin.channel != "labels":
            spool.readings += len(content)
            spool.bytes += len(arrival.message.payload)
            self._admitted.heard.add(spool)
        elif isinstance(content, Batch) and (error := _authorization_error(spool, content)):
            arrival = arrival._replace(content=(content := Fault(error)))
        self._answer(arrival, content.reason if isinstance(content, Fault) else None)
        return arrival

    def _in_order(self, spool: SpoolRow, new: dict[int, Arrival]) -> list[AdmittedFrame]:
        """Take frames in order from the cursor. One that is ahead of a missing frame waits."""
        if not spool.waiting and list(new) == [*range(spool.next_seq, spool.next_seq + len(new))]:
            spool.next_seq += len(new)
            return [
                AdmittedFrame(spool, a.seq, a.origin.channel, *_sent(a), a.content, False)
                for a in new.values()
                if isinstance(a.content, Batch)
            ]
        held = self._held(spool) if spool.waiting else {}
        queue = held | {seq: _as_waiting(spool, arrival) for seq, arrival in new.items()}
        overdue = max([-1] + [s for s, f in held.items() if f.received_at < self._gap_before])
        taken, admitted = [], []
        for seq, row in sorted(queue.items()):
            # A plain JSON device makes no promise to fill a gap in its numbers.
            if seq > max(spool.next_seq, overdue) and row.channel != "json":
                break
            taken.append(seq)
            if late := seq < spool.next_seq:
                gaps.fill(self._db, spool.id, seq)
            elif seq > spool.next_seq:
                missing = spool.next_seq, seq - 1
                gaps.add(self._db, spool.id, *missing, row.received_at)
                self._admitted.gaps.append(Gap(spool.stream, spool.device, spool.epoch, *missing))
            spool.next_seq = max(spool.next_seq, seq + 1)
            if row.digest is not None:
                if seq not in new or not isinstance(batch := new[seq].content, Batch):
                    batch = self._schemas.decode(self._db, row.digest, [row.payload])[0]
                sent = row.channel, row.payload, row.fingerprint, row.received_at
                admitted.append(AdmittedFrame(spool, seq, *sent, batch, late))
        if taken and len(held) < spool.waiting:
            self._admitted.backlog.add(spool.id)
        ahead = new.keys() - set(taken)
        if spool.waiting:
            spool.waiting -= waiting.remove(self._db, spool.id, [*taken, *ahead])
        waiting.add(self._db, [queue[seq] for seq in ahead])
        spool.waiting += len(ahead)
        return admitted

    def _held(self, spool: SpoolRow) -> dict[int, WaitingFrame]:
        """The first of a spool's waiting frames, as many as this step has room to decode."""
        held = {}
        for row in waiting.earliest(self._db, spool.id, _RELEASED_AT_ONCE):
            held[row.seq] = row
            if row.digest is not None:
                schema = self._schemas.of(self._db, row.digest)
                self._room -= frame.unpacked_bytes(row.payload, schema)
            if self._room <= 0:
                break
        return held

    def _answer(self, arrival: Arrival, fault: str | None) -> Receipt | None:
        """Name a frame as stored or rejected. Returns the receipt, if this added to it."""
        if fault is not None:
            set_aside(self._db, arrival.message, fault)
        if arrival.epoch == UNNUMBERED:
            return None
        receipt = self._receipt(arrival.origin, arrival.epoch)
        if arrival.seq in receipt.rejected:
            return None
        if fault is None:
            receipt.stored.append(arrival.seq)
        else:
            receipt.rejected[arrival.seq] = fault
        return receipt

    def _receipt(self, origin: Origin, epoch: int) -> Receipt:
        if (receipt := self._admitted.receipts.get((origin, epoch))) is None:
            receipt = self._admitted.receipts[origin, epoch] = Receipt(epoch)
        return receipt


def set_aside(db: Connection, message: Message, reason: str) -> bool:
    """Put a message in quarantine. False if it is there already."""
    topic, payload, now = message
    key = fingerprint(topic.encode() + fingerprint(payload))
    if new := quarantine.add(db, key, topic, payload, reason, now):
        _log_quarantine(now // _LOG_SECONDS)
    return new


@lru_cache(1)
def _log_quarantine(_period: float) -> None:
    """Once a period. The reason may quote a reading, so it stays out of the log."""
    log.warning("a message went to quarantine; `wearwire status` or the dashboard says why")


def _sent(arrival: Arrival) -> tuple[bytes, bytes, float]:
    """The bytes to store, their fingerprint, and when they came."""
    return arrival.frame, arrival.fingerprint, arrival.message.received_at


def _as_waiting(spool: SpoolRow, arrival: Arrival) -> WaitingFrame:
    place = spool.id, arrival.seq, arrival.origin.channel
    if isinstance(arrival.content, Batch):
        return WaitingFrame(*place, arrival.content.schema.digest, *_sent(arrival))
    return WaitingFrame(*place, None, *_sent(arrival._replace(frame=b"")))


def _authorization_error(spool: SpoolRow, labels: Batch) -> str | None:
    """Why this source may not send these labels, if it may not."""
    by_reading = ~labels.missing("device")
    if any(
        (labels[name][by_reading] < floor).any()
        for name, floor in (("epoch", -1), ("seq", 0), ("row", 0))
    ):
        return "a label for one reading needs its device, epoch, seq and row"
    if labels.missing("subject")[~by_reading].any():
        return "a label names a reading or a subject"
    devices, subjects = set(labels["device"][by_reading]), set(labels["subject"][~by_reading])
    if any(len(name.encode()) > MAX_NAME_BYTES for name in devices | subjects):
        return f"a name takes at most {MAX_NAME_BYTES} bytes"
    own = devices <= {spool.device} and subjects <= {spool.binding.subject}
    if not own and not spool.device.startswith(LABELLER):
        return f"only a source whose name starts with {LABELLER!r} may label others' readings"
    return None
