"""The largest packet that the broker takes: as given, or as learned from closed connections.

MQTT 3.1.1 has no way to announce a limit. A broker simply closes the connection on a larger packet.
"""

import logging

from wearwire.wire.errors import DataError
from wearwire.wire.fragments import split

log = logging.getLogger(__name__)

# The limits that are tried, in turn. The first is just under the 128 kB of hosted brokers.
STEPS = (128_000, 32_000, 8_000, 2_000)
DISCONNECTS_TO_LOWER = 3
# A connection that closes this soon after a large packet may have been closed because of it.
SUSPECT_SECONDS = 5.0
# A connection that lasted this long resets the count.
HEALTHY_SECONDS = 30.0
# MQTT's fixed header, and the topic's length.
_HEADER_BYTES = 7
OPTION = "--max-packet-bytes, or a Device's max_packet_bytes,"


class PacketLimit:
    """Shared by all of a fleet's connections. None is no limit."""

    def __init__(self, size: int | None = None) -> None:
        if size is not None and size < STEPS[-1]:
            raise DataError(f"{OPTION} is at least {STEPS[-1]:,}, not {size}")
        self.size = size

    def fit(self, topic: str, message: bytes) -> list[bytes]:
        """The message, in fragments if it needs them."""
        return split(message, self.size - packet_bytes(topic, b"")) if self.size else [message]

    def lower(self, refused: int) -> None:
        """Go below a size at which the broker keeps closing the connection."""
        if self.size is None or self.size >= refused:
            self.size = next(step for step in STEPS if step < refused)
            log.warning(
                f"the broker keeps closing the connection on a packet of {refused:,} bytes, so "
                f"frames now go in fragments of at most {self.size:,}; {OPTION} sets this from "
                "the start, and smaller batches make smaller frames"
            )


class DisconnectCounter:
    """Watches one link for connections that close, one after another, on a large packet."""

    def __init__(self, limit: PacketLimit) -> None:
        self._limit = limit
        self._size = self._count = 0
        self._published_at = self._connected_at = 0.0

    def connected(self, now: float) -> None:
        self._size, self._connected_at = 0, now

    def published(self, size: int, now: float) -> None:
        if size >= self._size or now - self._published_at > SUSPECT_SECONDS:
            self._size, self._published_at = size, now

    def closed(self, now: float) -> None:
        suspect = self._size > STEPS[-1] and now - self._published_at <= SUSPECT_SECONDS
        in_a_row = self._count if now - self._connected_at <= HEALTHY_SECONDS else 0
        self._count = in_a_row + 1 if suspect else 0
        if self._count == DISCONNECTS_TO_LOWER:
            self._count = 0
            self._limit.lower(self._size)


def packet_bytes(topic: str, payload: bytes) -> int:
    return _HEADER_BYTES + len(topic) + len(payload)
