"""One outbox on its way out: from the spool, through a sender's window, to messages."""

import logging
import math

from wearwire.device.sender import SHORTEST_TIMEOUT, Sender
from wearwire.device.spool import Outbox, Spool
from wearwire.device.traffic import Traffic
from wearwire.wire import topics
from wearwire.wire.frame import read_header
from wearwire.wire.receipts import Receipt

log = logging.getLogger(__name__)


class Lane:
    """Frames from seq `gate` on stay in the spool; None lets all of them go."""

    def __init__(self, spool: Spool, outbox: Outbox, traffic: Traffic, sender: Sender) -> None:
        self.outbox, self.sender = outbox, sender
        self.topic = {"up": topics.up, "labels": topics.labels}[outbox.channel](
            outbox.stream, outbox.name
        )
        self.gate: int | None = None
        self._spool, self._traffic = spool, traffic
        self._unread = 0
        self._schemas_due: list[bytes] = []
        self._schemas_answered: dict[bytes, float] = {}

    @property
    def settled_below(self) -> int:
        """Every frame before this seq has its receipt."""
        oldest = self.sender.oldest
        return self._unread if oldest is None else oldest

    def messages(self, now: float) -> list[bytes]:
        """What to publish now, in order."""
        self._fill_window()
        frames = []
        for spooled, first in self.sender.due(now):
            frames.append(spooled.frame)
            if first:
                self._traffic.sent += spooled.rows
                self._traffic.frame_bytes += len(spooled.frame)
                if spooled.seq == 0:
                    self._announce(read_header(spooled.frame, verify=False).digest)
            else:
                self._traffic.resent_frames += 1
        messages = [*filter(None, map(self._spool.schema_message, self._schemas_due)), *frames]
        self._schemas_due = []
        self._traffic.wire_bytes += sum(map(len, messages))
        return messages

    def on_receipt(self, receipt: Receipt, now: float) -> None:
        for spooled, reason, published in self.sender.on_receipt(receipt, now):
            self._spool.settle(self.outbox, spooled, reason)
            if published is None:
                self._traffic.sent += spooled.rows
            else:
                self._traffic.record_latency(now - published)
            if reason is None:
                self._traffic.receipted += spooled.rows
                continue
            if not self._traffic.rejected:
                log.warning("a worker rejected a frame of %r: %r", self.outbox.name, reason)
            self._traffic.rejected += spooled.rows
        for digest in receipt.unknown_schemas:
            # A whole window asks at once, and a worker that refuses the schema asks for ever.
            if now - self._schemas_answered.get(digest, -math.inf) >= SHORTEST_TIMEOUT:
                self._schemas_answered[digest] = now
                self._schemas_due.append(digest)
                self.sender.start_again()

    def _announce(self, digest: bytes) -> None:
        """The first of a fleet leads with the schema. After that, a worker asks if it lacks it."""
        if digest not in self._traffic.announced:
            self._traffic.announced.add(digest)
            self._schemas_due.append(digest)

    def _fill_window(self) -> None:
        count, size = self.sender.room
        seqs = range(self._unread, self.outbox.next_seq if self.gate is None else self.gate)
        if seqs and count > 0 and size > 0:
            found = self._spool.read(self.outbox, seqs, count, size)
            for spooled in found:
                self.sender.add(spooled)
            exhausted = len(found) < count and self.sender.room[1] > 0
            self._unread = seqs.stop if exhausted else found[-1].seq + 1
