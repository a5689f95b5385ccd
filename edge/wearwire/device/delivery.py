"""Delivers one outbox: reads its frames into a sender's window, and applies their receipts."""

import logging
import math

from wearwire.device.packet_limit import OPTION, PacketLimit
from wearwire.device.sender import SHORTEST_TIMEOUT, Sender
from wearwire.device.spool import Outbox, Spool, Spooled
from wearwire.device.traffic import Traffic
from wearwire.wire import topics
from wearwire.wire.errors import BadFrame
from wearwire.wire.frame import Header, is_signal, read_header, uses_lzma
from wearwire.wire.receipts import Receipt

log = logging.getLogger(__name__)


class Delivery:
    """Frames with a serial of `held_from` or more are not sent yet. None holds none back."""

    def __init__(
        self, spool: Spool, outbox: Outbox, traffic: Traffic, sender: Sender, limit: PacketLimit
    ) -> None:
        self.outbox, self.sender = outbox, sender
        self.topic = {"up": topics.up, "labels": topics.labels}[outbox.channel](
            outbox.stream, outbox.name
        )
        self.held_from: int | None = None
        self._spool, self._traffic, self._limit = spool, traffic, limit
        self._unread = 0
        # Of the frames that the sender holds: each serial's header, and each number's serial.
        self._headers: dict[int, Header] = {}
        self._serials: dict[tuple[int, int], int] = {}
        self._schemas_due: list[bytes] = []
        self._schemas_answered: dict[bytes, float] = {}

    @property
    def settled_below(self) -> int:
        """Every frame before this serial has its receipt."""
        oldest = self.sender.oldest
        return self._unread if oldest is None else oldest

    def messages(self, now: float) -> list[bytes]:
        """What to publish now, in order."""
        self._fill_window()
        frames = []
        for spooled, first in self.sender.due(now):
            frames.append(spooled.frame)
            if first:
                self._count_sent(spooled, 1)
                header = self._headers[spooled.serial]
                # A codebook is this device's own, so no worker can have it yet.
                if header.seq == 0 or is_signal(spooled.frame):
                    self._announce(header.digest)
            else:
                self._traffic.resent_frames += 1
        whole = [*filter(None, map(self._spool.schema_message, self._schemas_due)), *frames]
        messages = [part for message in whole for part in self._limit.fit(self.topic, message)]
        self._schemas_due = []
        self._traffic.wire_bytes += sum(map(len, messages))
        return messages

    def on_receipt(self, receipt: Receipt, now: float) -> None:
        """Any receipt for this sender's name; what concerns another channel is ignored."""
        epoch, serials = receipt.epoch, self._serials
        by_serial = Receipt(
            epoch,
            [serials[epoch, seq] for seq in receipt.stored if (epoch, seq) in serials],
            {
                serials[epoch, s]: why
                for s, why in receipt.rejected.items()
                if (epoch, s) in serials
            },
        )
        reused, expired, misnumbered = set(receipt.reused), set(receipt.expired), []
        for spooled, reason, published in self.sender.on_receipt(by_serial, now):
            seq = self._headers.pop(spooled.serial).seq
            del serials[epoch, seq]
            if published is None:
                self._count_sent(spooled, 1)
            else:
                self._traffic.record_latency(now - published)
            if spooled.recovered and seq in reused:
                # The batch was open at the backup, and was later stored whole under this number.
                self._settle(spooled, None)
            elif reason is not None and (seq in reused or seq in expired):
                misnumbered.append(spooled)
            else:
                self._settle(spooled, reason)
        if misnumbered:
            # After `expired` alone the epoch stays, so that a replay's later frames can still
            # be recognised as stored.
            if reused and epoch == self.outbox.epoch:
                self._spool.start_epoch(self.outbox)
            self._renumber(misnumbered)
        for digest in receipt.unknown_schemas:
            self._send_schema(digest, now)
        self._report_stuck(receipt)

    def _settle(self, spooled: Spooled, reason: str | None) -> None:
        self._spool.settle(self.outbox, spooled, reason)
        if reason is None:
            self._traffic.receipted += spooled.rows
            return
        self._warn_once("rejected", f"a frame of {self.outbox.name!r} was rejected: {reason!r}")
        self._traffic.rejected += spooled.rows

    def _renumber(self, frames: list[Spooled]) -> None:
        self._warn_once(
            "renumbered",
            f"the store has already used the numbers of some frames of {self.outbox.name!r} (was "
            "the spool restored from a backup?); they go again under a new epoch, and may repeat "
            "readings that were sent after the backup",
        )
        for spooled in frames:
            self._count_sent(spooled, -1)
        for spooled in self._spool.renumber(self.outbox, frames):
            self._add(spooled)

    def _send_schema(self, digest: bytes, now: float) -> None:
        # Every frame of a window asks for it, and one answer is enough.
        if now - self._schemas_answered.get(digest, -math.inf) < SHORTEST_TIMEOUT:
            return
        if serials := [s for s, header in self._headers.items() if header.digest == digest]:
            self._schemas_answered[digest] = now
            self._schemas_due.append(digest)
            self._traffic.schema_requests += 1
            self.sender.on_unknown_schema(serials, now)

    def _report_stuck(self, receipt: Receipt) -> None:
        if (stuck := next(iter(self.sender.stuck.values()), None)) is None:
            return
        header, size = self._headers[stuck.spooled.serial], len(stuck.spooled.frame)
        cause = (
            f"its {size:,} bytes keep getting lost while other frames arrive (if the broker drops "
            f"large messages, {OPTION} makes them smaller)"
        )
        if header.digest in receipt.unknown_schemas:
            cause = "the worker keeps asking for its schema (its quarantine may say why)"
        self._warn_once(
            "stuck", f"frame {header.seq} of {self.outbox.name!r} stays in the spool: {cause}"
        )

    def _warn_once(self, kind: str, text: str) -> None:
        """Log each kind of warning once for a whole fleet."""
        if kind not in self._traffic.warned:
            self._traffic.warned.add(kind)
            log.warning("%s", text)

    def _count_sent(self, spooled: Spooled, times: int) -> None:
        self._traffic.sent += times * spooled.rows
        self._traffic.frame_bytes += times * len(spooled.frame)
        self._traffic.frames += times
        self._traffic.lzma_frames += times * uses_lzma(spooled.frame)

    def _announce(self, digest: bytes) -> None:
        """One device of a fleet sends the schema unasked. After that, a worker asks for it."""
        if digest not in self._traffic.announced:
            self._traffic.announced.add(digest)
            self._schemas_due.append(digest)

    def _add(self, spooled: Spooled) -> None:
        header = self._headers[spooled.serial] = read_header(spooled.frame)
        self._serials[header.epoch, header.seq] = spooled.serial
        self.sender.add(spooled)

    def _fill_window(self) -> None:
        stop = self.outbox.next_serial if self.held_from is None else self.held_from
        while self._unread < stop and min(room := self.sender.room) > 0:
            found = self._spool.read(self.outbox, range(self._unread, stop), *room)
            self._unread = found[-1].serial + 1 if found else stop
            for spooled in found:
                try:
                    self._add(spooled)
                except BadFrame as error:
                    self._settle(spooled, f"damaged in the spool: {error}")
