"""Which frames are new, which are turned down, and whose turn it is to be scored."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from sqlalchemy import Connection

from wearwire.store import frames, gaps, quarantine, waiting
from wearwire.store.gaps import Gap
from wearwire.store.schemas import Schemas
from wearwire.store.spools import SpoolRow, Spools
from wearwire.wire import frame
from wearwire.wire.limits import MAX_UNPACKED_BYTES
from wearwire.wire.receipts import Receipt
from wearwire.wire.topics import Origin, partition
from wearwire.worker.admitted import AdmittedFrame
from wearwire.worker.arrivals import UNNUMBERED, Arrival, Message, decode, fingerprint
from wearwire.worker.relabel import authorization_error

log = logging.getLogger(__name__)

_LOG_SECONDS = 60
_RELEASED_AT_ONCE = 512


@dataclass
class Admission:
    """One transaction's decisions. Its receipts may be sent once that has committed."""

    db: Connection
    spools: Spools
    schemas: Schemas
    gap_before: float
    turns: list[AdmittedFrame] = field(default_factory=list)
    receipts: dict[tuple[Origin, int], Receipt] = field(default_factory=dict)
    heard: list[SpoolRow] = field(default_factory=list)
    backlog: set[int] = field(default_factory=set)
    gaps: list[Gap] = field(default_factory=list)
    _room: int = MAX_UNPACKED_BYTES

    def admit(
        self, arrivals: Sequence[Arrival], backlog: Collection[int], partitions: Collection[int]
    ) -> None:
        """`backlog` names spools whose waiting frames may be due, if in these `partitions`."""
        named = []
        for arrival in arrivals:
            if arrival.origin and partition(arrival.origin.device) not in partitions:
                continue
            if arrival.fault is not None:
                # A frame that comes damaged in the same way twice was not damaged by the link.
                first_time = self._quarantine(arrival, arrival.fault)
                if arrival.seq is None or (arrival.suspect and first_time):
                    continue
            elif arrival.schema is None:
                unknown = self._receipt(arrival).unknown_schemas
                unknown += [arrival.digest] * (arrival.digest not in unknown)
                continue
            named.append(arrival)
        self.spools.load({arrival.key for arrival in named})
        by_spool: dict[SpoolRow, list[Arrival]] = {}
        for arrival in named:
            by_spool.setdefault(self.spools[arrival.key], []).append(arrival)
        new = {spool: self._without_duplicates(spool, some) for spool, some in by_spool.items()}
        decode(arrival for some in new.values() for arrival in some.values())
        for spool in self.spools.with_ids(backlog, partitions).values() if backlog else ():
            new.setdefault(spool, {})
        for spool, some in new.items():
            self._accept(spool, some)
            self._order(spool, some)
        # Frames are scored as they came, as far as each spool's own order allows.
        latest: dict[SpoolRow, float] = {}
        rank = {}
        for turn in self.turns:
            rank[turn] = latest[turn.spool] = max(turn.received_at, latest.get(turn.spool, 0))
        self.turns.sort(key=rank.__getitem__)

    def _without_duplicates(self, spool: SpoolRow, arrivals: list[Arrival]) -> dict[int, Arrival]:
        if spool.epoch == UNNUMBERED:
            return dict(enumerate(arrivals, spool.next_seq))
        numbered = [(arrival.seq, arrival) for arrival in arrivals if arrival.seq is not None]
        doubtful = [seq for seq, _ in numbered if seq < spool.next_seq or spool.waiting]
        stored = frames.fingerprints(self.db, spool.id, doubtful) if doubtful else {}
        new: dict[int, Arrival] = {}
        latest = dict(numbered)
        for seq, arrival in numbered:
            if seq not in stored and seq >= spool.forgotten_below:
                new[seq] = arrival
                # A faulty frame does not hold its number against a sound one that follows.
                if arrival.fault is None:
                    stored[seq] = arrival.fingerprint
            elif seq not in stored:
                self._answer(arrival, seq, _EXPIRED.format(seq), "expired")
            elif stored[seq] != arrival.fingerprint:
                self._quarantine(arrival, _REUSED.format(seq))
        # A receipt names a number once, so it speaks of the last bytes to come under that number.
        for seq, arrival in latest.items():
            if seq in stored and stored[seq] != arrival.fingerprint:
                fault = arrival.fault
                self._answer(arrival, seq, fault or _REUSED.format(seq), "" if fault else "reused")
            elif seq in stored and seq not in new:
                self._answer(arrival, seq, None)
        return new

    def _accept(self, spool: SpoolRow, arrivals: dict[int, Arrival]) -> None:
        for seq, arrival in arrivals.items():
            assert arrival.origin is not None
            if arrival.batch is not None and arrival.origin.channel == "labels":
                arrival.fault = authorization_error(spool, arrival.batch)
            elif arrival.batch is not None and arrival.fault is None:
                spool.readings += len(arrival.batch)
                spool.bytes += len(arrival.message.payload)
                self.heard.append(spool)
            self._answer(arrival, seq, arrival.fault)

    def _order(self, spool: SpoolRow, arrivals: dict[int, Arrival]) -> None:
        """Take frames in order from the cursor. One that is ahead of a missing frame waits."""
        held = self._held(spool) if spool.waiting else {}
        queue = held | arrivals
        overdue = max(
            (seq for seq, a in held.items() if a.message.received_at < self.gap_before), default=-1
        )
        taken = []
        for seq in sorted(queue):
            arrival = queue[seq]
            assert arrival.origin is not None
            # A plain JSON device makes no promise to fill a gap in its numbers.
            if seq > max(spool.next_seq, overdue) and arrival.origin.channel != "json":
                break
            taken.append(seq)
            late = seq < spool.next_seq
            if late:
                gaps.fill(self.db, spool.id, seq)
            elif seq > spool.next_seq:
                missing = spool.next_seq, seq - 1
                gaps.add(self.db, spool.id, *missing, arrival.message.received_at)
                self.gaps.append(Gap(spool.stream, spool.device, spool.epoch, *missing))
            spool.next_seq = max(spool.next_seq, seq + 1)
            if arrival.fault is None:
                self.turns.append(_turn(spool, seq, arrival, late))
        if taken and len(held) < spool.waiting:
            self.backlog.add(spool.id)
        ahead = arrivals.keys() - set(taken)
        if spool.waiting:
            spool.waiting -= waiting.remove(self.db, spool.id, [*taken, *ahead])
        waiting.add(self.db, [_waiting_row(spool, seq, arrivals[seq]) for seq in ahead])
        spool.waiting += len(ahead)

    def _held(self, spool: SpoolRow) -> dict[int, Arrival]:
        """The first of a spool's waiting frames, not yet decoded."""
        held = {}
        for row in waiting.earliest(self.db, spool.id, _RELEASED_AT_ONCE):
            origin = Origin(spool.stream, row.channel, spool.device)
            arrival = Arrival(Message("", row.payload, row.received_at), origin, frame=row.payload)
            arrival.fingerprint = row.fingerprint
            if row.digest is None:
                arrival.fault = "rejected when it came"
            else:
                arrival.schema = self.schemas.of(self.db, row.digest)
                self._room -= frame.unpacked_bytes(row.payload, arrival.schema)
            held[row.seq] = arrival
            if self._room <= 0:
                break
        return held

    def _answer(self, arrival: Arrival, seq: int, fault: str | None, kind: str = "") -> None:
        if fault is not None:
            self._quarantine(arrival, fault)
        if arrival.epoch == UNNUMBERED:
            return
        receipt = self._receipt(arrival)
        if seq in receipt.rejected:
            return
        if fault is None:
            receipt.stored.append(seq)
            return
        receipt.rejected[seq] = fault
        if kind:
            (receipt.reused if kind == "reused" else receipt.expired).append(seq)

    def _receipt(self, arrival: Arrival) -> Receipt:
        assert arrival.origin is not None
        epoch = arrival.key.epoch
        return self.receipts.setdefault((arrival.origin, epoch), Receipt(epoch))

    def _quarantine(self, arrival: Arrival, reason: str) -> bool:
        return set_aside(self.db, arrival.message, reason)


def set_aside(db: Connection, message: Message, reason: str) -> bool:
    """Put a message in quarantine. False if it is there already."""
    topic, payload, now = message
    key = fingerprint(topic.encode() + fingerprint(payload))
    new = quarantine.add(db, key, topic, payload, reason, now)
    if new:
        _log_quarantine(now // _LOG_SECONDS)
    return new


@lru_cache(1)
def _log_quarantine(_period: float) -> None:
    """Once a period. The reason may quote a reading, so it stays out of the log."""
    log.warning("a message went to quarantine; `wearwire status` or the dashboard says why")


_REUSED = "frame {} is already stored with other bytes; a device that starts over needs a new epoch"
_EXPIRED = (
    "frame {} is older than the retention period, so the store cannot tell whether it held these "
    "bytes; a device that starts over needs a new epoch"
)


def _turn(spool: SpoolRow, seq: int, arrival: Arrival, late: bool) -> AdmittedFrame:
    decode([arrival])
    assert arrival.origin is not None
    assert arrival.batch is not None
    channel, received_at = arrival.origin.channel, arrival.message.received_at
    return AdmittedFrame(
        spool, channel, seq, arrival.frame, arrival.fingerprint, received_at, arrival.batch, late
    )


def _waiting_row(spool: SpoolRow, seq: int, arrival: Arrival) -> dict[str, Any]:
    assert arrival.origin is not None
    valid = arrival.fault is None
    return {
        "spool_id": spool.id,
        "seq": seq,
        "channel": arrival.origin.channel,
        "digest": arrival.digest if valid else None,
        "payload": arrival.frame if valid else b"",
        "fingerprint": arrival.fingerprint,
        "received_at": arrival.message.received_at,
    }
