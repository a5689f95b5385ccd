"""A worker's answer to a device. Only a receipt lets the device delete a frame."""

import json
from dataclasses import dataclass, field
from typing import Self

from wearwire.wire import envelope
from wearwire.wire.cursor import varint
from wearwire.wire.envelope import MessageKind
from wearwire.wire.errors import BadFrame
from wearwire.wire.frame import EPOCH_BYTES
from wearwire.wire.limits import MAX_FRAME_BYTES
from wearwire.wire.schema import DIGEST_BYTES

MAX_REASON_BYTES = 500
# Each record starts with one varint: a seq, shifted left past these two bits.
_STORED, _STORED_RUN, _REJECTED, _UNKNOWN_SCHEMA = range(4)
# A seq may be rejected twice in one receipt: first with one of these codes, then with the reason.
# A reader that knows no codes keeps the later record, and so needs no change.
_REUSED, _EXPIRED = "R", "E"
_LONGEST_RUN = 256
_MOST_STORED = 1 << 20


@dataclass
class Receipt:
    """Sequence numbers stored, those rejected with the reason, and digests of schemas to send.

    Two kinds of rejection find no fault in the frame, and are also listed by themselves. A
    `reused` number holds, or held, other bytes, so this frame is not stored. An `expired` one was
    pruned so long ago that the store cannot tell which bytes it held.
    """

    epoch: int
    stored: list[int] = field(default_factory=list)
    rejected: dict[int, str] = field(default_factory=dict)
    unknown_schemas: list[bytes] = field(default_factory=list)
    reused: list[int] = field(default_factory=list)
    expired: list[int] = field(default_factory=list)

    def to_json(self) -> bytes:
        """The form that a plain JSON device gets."""
        if not (self.rejected or self.reused or self.expired):
            # The usual receipt, in a fifth of the time that `json.dumps` takes.
            return f'{{"epoch": {self.epoch}, "stored": {self.stored}, "rejected": {{}}}}'.encode()
        body = {"epoch": self.epoch, "stored": self.stored, "rejected": self.rejected}
        lists = {"reused": self.reused, "expired": self.expired}
        return json.dumps(body | {key: seqs for key, seqs in lists.items() if seqs}).encode()

    def to_bytes(self) -> bytes:
        """`stored` travels in order and without repeats, and a long reason is cut."""
        runs: list[list[int]] = []
        for seq in sorted(set(self.stored)):
            if runs and seq == sum(runs[-1]) and runs[-1][1] < _LONGEST_RUN:
                runs[-1][1] += 1
            else:
                runs.append([seq, 1])
        parts = [self.epoch.to_bytes(EPOCH_BYTES, "little")]
        for first, count in runs:
            if count == 1:
                parts.append(varint(first << 2 | _STORED))
            else:
                parts += [varint(first << 2 | _STORED_RUN), bytes([count - 1])]
        codes = dict.fromkeys(self.reused, _REUSED) | dict.fromkeys(self.expired, _EXPIRED)
        for seq, reason in (*codes.items(), *self.rejected.items()):
            text = reason.encode(errors="replace")[:MAX_REASON_BYTES]
            parts += [varint(seq << 2 | _REJECTED), varint(len(text)), text]
        for digest in self.unknown_schemas:
            parts += [varint(_UNKNOWN_SCHEMA), digest]
        return envelope.seal(MessageKind.RECEIPT, b"", b"".join(parts), try_lzma=False)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        envelope.verify(data, MessageKind.RECEIPT)
        cursor = envelope.open_body(envelope.contents(data), MAX_FRAME_BYTES)
        receipt = cls(int.from_bytes(cursor.take(EPOCH_BYTES), "little"))
        while cursor.left:
            seq, record = divmod(cursor.varint(), 4)
            if record == _STORED:
                receipt.stored.append(seq)
            elif record == _STORED_RUN:
                receipt.stored += range(seq, seq + cursor.take(1)[0] + 1)
            elif record == _REJECTED:
                if receipt.rejected.get(seq) == _REUSED:
                    receipt.reused.append(seq)
                elif receipt.rejected.get(seq) == _EXPIRED:
                    receipt.expired.append(seq)
                receipt.rejected[seq] = cursor.take(cursor.varint()).decode(errors="replace")
            else:
                receipt.unknown_schemas.append(cursor.take(DIGEST_BYTES))
            if len(receipt.stored) > _MOST_STORED:
                raise BadFrame(f"a receipt names at most {_MOST_STORED:,} frames")
        return receipt
