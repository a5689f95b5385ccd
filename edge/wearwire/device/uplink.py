"""One device's connection, which publishes its frames and takes in their receipts."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable

from wearwire.device.delivery import Delivery
from wearwire.device.packet_limit import DisconnectCounter, PacketLimit, packet_bytes
from wearwire.mqtt.link import Endpoint, Link
from wearwire.wire import topics
from wearwire.wire.errors import BadFrame
from wearwire.wire.receipts import Receipt


class Uplink:
    """Run `link.run()` and `publish()` side by side.

    With two deliveries, the second holds the first one's labels, frame for frame. Each goes
    `label_delay` seconds after its readings have their receipt.
    """

    def __init__(
        self,
        deliveries: list[Delivery],
        endpoint: Endpoint,
        limit: PacketLimit,
        on_change: Callable[[], None],
        make_link: Callable[..., Link] = Link,
        label_delay: float = 0.0,
        on_risk: Callable[[bytes], None] | None = None,
    ) -> None:
        self._deliveries, self._label_delay = deliveries, label_delay
        self._on_change, self._on_risk = on_change, on_risk
        self._releases: deque[tuple[float, int]] = deque()
        self._released = 0
        self._woken, self._disconnects = asyncio.Event(), DisconnectCounter(limit)
        for labels in deliveries[1:]:
            labels.held_from = 0

        outbox = deliveries[0].outbox
        # With the epoch in the id, two fleets that use the same names do not evict each other.
        client_id = f"{topics.level(outbox.name)}-{outbox.epoch:x}"
        self.link = make_link(endpoint, client_id, self._receive, self._connected)
        self.link.on_close = lambda: self._disconnects.closed(time.monotonic())
        self._down = topics.down(outbox.stream, outbox.name)
        risks = [topics.risk(outbox.stream, outbox.name)] if on_risk else []
        self.link.subscribe([self._down, *risks])

    @property
    def largest_awaited(self) -> int:
        """The bytes of the largest frame that a worker should have answered; 0 if there is none."""
        frames = [
            spooled.frame for delivery in self._deliveries for spooled in delivery.sender.awaited
        ]
        return max(map(len, frames), default=0) if self.link.connected else 0

    def wake(self) -> None:
        """There may be something to publish."""
        self._woken.set()

    def release_labels(self) -> None:
        """Let the labels of all receipted readings go now, whatever their delay."""
        self._released = self._deliveries[0].settled_below
        self._releases = deque([(0.0, self._released)])
        self.wake()

    async def publish(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await self._woken.wait()
            self._woken.clear()
            if self.link.connected:
                now = time.monotonic()
                deadline = self._publish_due(now)
                if deadline < math.inf:
                    timer = loop.call_later(deadline - now, self.wake)
                    await self._woken.wait()
                    timer.cancel()

    def _publish_due(self, now: float) -> float:
        """Returns when to look again."""
        for delivery in self._deliveries:
            if delivery.held_from is not None:
                self._release(delivery, now)
            # A publish that fails is a lost frame like any other.
            for message in delivery.messages(now):
                self._disconnects.published(packet_bytes(delivery.topic, message), now)
                self.link.publish(delivery.topic, message)
        # A frame that was found damaged is settled without a receipt.
        self._on_change()
        release = self._releases[0][0] if self._releases else math.inf
        return min(release, *(delivery.sender.deadline for delivery in self._deliveries))

    def _release(self, labels: Delivery, now: float) -> None:
        if (settled := self._deliveries[0].settled_below) > self._released:
            self._released = settled
            self._releases.append((now + self._label_delay, settled))
        while self._releases and self._releases[0][0] <= now:
            labels.held_from = self._releases.popleft()[1]

    def _connected(self) -> None:
        self._disconnects.connected(time.monotonic())
        for delivery in self._deliveries:
            delivery.sender.start_again()
        self.wake()

    def _receive(self, topic: str, payload: bytes) -> None:
        if topic != self._down and self._on_risk is not None:
            self._on_risk(payload)
            return
        try:
            receipt = Receipt.from_bytes(payload)
        except BadFrame:
            return
        for delivery in self._deliveries:
            delivery.on_receipt(receipt, time.monotonic())
        self.wake()
        self._on_change()
