"""The one MQTT client that devices and workers share."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Iterable, Sequence

from wearwire.mqtt.connection import Connection
from wearwire.mqtt.endpoint import Endpoint

__all__ = ["Endpoint", "Link"]

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.1
LONGEST_RETRY_SECONDS = 3.0


class Link:
    """A client on the running asyncio loop that reconnects for ever.

    An exception in a handler ends `run`. A `quiet` link does not log outages, so that a fleet
    can report one outage once. `on_close` is called when a connection that was ready is lost.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        client_id: str,
        on_message: Callable[[str, bytes], None],
        on_connect: Callable[[], None] | None = None,
        *,
        quiet: bool = False,
    ) -> None:
        self.endpoint = endpoint
        self.on_close: Callable[[], None] = lambda: None
        self._client_id, self._quiet = client_id, quiet
        self._on_message, self._on_connect = on_message, on_connect
        self._filters: frozenset[str] = frozenset()
        self._connection: Connection | None = None
        self._waiting = False

    @property
    def connected(self) -> bool:
        """Whether the broker has accepted this client and its subscriptions."""
        return self._connection is not None and self._connection.ready

    async def run(self) -> None:
        """Stay connected until cancelled. Raises `WearwireError` when either side refuses."""
        pause = FIRST_RETRY_SECONDS
        while True:
            began = time.monotonic()
            self._connection = Connection(
                self.endpoint, self._client_id, self._filters, self._on_message, self._ready
            )
            reason = await self._connection.run()
            if self._connection.was_ready:
                self.on_close()
            # Two clients with one name evict each other, so a brief connection keeps the backoff.
            if not self._waiting and time.monotonic() - began > LONGEST_RETRY_SECONDS:
                pause = FIRST_RETRY_SECONDS
            if not self._waiting and not self._quiet:
                log.warning("waiting for the broker at %s: %s", self.endpoint, reason)
            self._waiting = True
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, LONGEST_RETRY_SECONDS)

    def subscribe(self, filters: Sequence[str]) -> None:
        """Replace the subscriptions. They are kept across reconnects."""
        self._filters = frozenset(filters)
        if self._connection is not None:
            self._connection.subscribe(self._filters)

    def publish(self, topic: str, payload: bytes, qos: int = 0) -> bool:
        """Send now or not at all: False when the broker is away or has stopped reading."""
        connection = self._connection
        return connection is not None and connection.publish(topic, payload, qos) is not None

    def publish_all(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """Each topic and payload as by `publish`, and quicker."""
        if self._connection is not None:
            self._connection.publish_all(messages)

    async def confirm(self, topic: str, payload: bytes) -> bool:
        """Publish at QoS 1. True once the broker has acknowledged; False if the link fails."""
        return self._connection is not None and await self._connection.confirm(topic, payload)

    def _ready(self) -> None:
        if self._waiting and not self._quiet:
            log.info("connected to the broker at %s", self.endpoint)
        self._waiting = False
        if self._on_connect is not None:
            self._on_connect()
