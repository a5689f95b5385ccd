"""A message cut into fragments, for a broker that limits the size of a packet.

The receiver joins them into the very same bytes, so a frame keeps its number and its one receipt.
If a fragment is lost the message gets no receipt, and is sent again like any other.
"""

from wearwire.wire import envelope
from wearwire.wire.cursor import varint
from wearwire.wire.envelope import CRC_BYTES, MessageKind
from wearwire.wire.errors import BadFrame
from wearwire.wire.limits import MAX_FRAME_BYTES

SMALLEST_LIMIT = 256
MAX_PARTIAL_BYTES = 64 << 20
# The first byte, two checksums, and two varints of at most four bytes.
_FRAGMENT_OVERHEAD = 1 + 2 * CRC_BYTES + 8
# Charged for each unfinished message, so that tiny ones are bounded in number too.
_ENTRY_BYTES = 2048


def split(message: bytes, limit: int) -> list[bytes]:
    """The message itself if it takes at most `limit` bytes, and otherwise fragments that do."""
    if len(message) <= limit:
        return [message]
    head, step = message[-CRC_BYTES:] + varint(len(message)), limit - _FRAGMENT_OVERHEAD
    return [
        envelope.seal(MessageKind.FRAGMENT, head + varint(at), message[at : at + step], False)
        for at in range(0, len(message), step)
    ]


class Reassembler:
    """Joins fragments. Past `MAX_PARTIAL_BYTES`, the message that has waited longest is dropped."""

    def __init__(self) -> None:
        self._partial: dict[tuple[str, bytes, int], bytearray] = {}
        self._bytes = 0

    def add(self, topic: str, payload: bytes) -> bytes | None:
        """The whole message, or None while it is unfinished. Any other payload passes through."""
        if not payload or payload[0] != MessageKind.FRAGMENT:
            return payload
        try:
            envelope.verify(payload, MessageKind.FRAGMENT)
            cursor = envelope.contents(payload)
            checksum, size, offset = cursor.take(CRC_BYTES), cursor.varint(), cursor.varint()
        except BadFrame:
            return payload
        piece = cursor.take(cursor.left)
        if not offset + len(piece) <= size <= MAX_FRAME_BYTES:
            return payload
        key = topic, checksum, size
        joined = self._pop(key)
        # A fragment beyond a gap is useless, but what came before the gap serves the next attempt.
        if offset <= len(joined):
            joined[offset : offset + len(piece)] = piece
        if len(joined) == size:
            return bytes(joined)
        self._partial[key] = joined
        self._bytes += len(joined) + _ENTRY_BYTES
        while self._bytes > MAX_PARTIAL_BYTES:
            self._pop(next(iter(self._partial)))
        return None

    def _pop(self, key: tuple[str, bytes, int]) -> bytearray:
        if key not in self._partial:
            return bytearray()
        self._bytes -= len(self._partial[key]) + _ENTRY_BYTES
        return self._partial.pop(key)
