"""One device's connection, which carries its channels out and their receipts back."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable

from wearwire.device.channel import Channel
from wearwire.device.packet_limit import Closures, PacketLimit, packet_bytes
from wearwire.mqtt.link import Endpoint, Link
from wearwire.wire import topics
from wearwire.wire.errors import BadFrame
from wearwire.wire.receipts import Receipt


class Uplink:
    """Run `link.run()` and `publish()` side by side.

    With two channels, the second holds the first one's labels, frame for frame. Each goes
    `label_delay` seconds after its readings have their receipt.
    """

    def __init__(
        self,
        channels: list[Channel],
        endpoint: Endpoint,
        limit: PacketLimit,
        on_change: Callable[[], None],
        make_link: Callable[..., Link] = Link,
        label_delay: float = 0.0,
        on_risk: Callable[[bytes], None] | None = None,
    ) -> None:
        self._channels, self._label_delay = channels, label_delay
        self._on_change, self._on_risk = on_change, on_risk
        self._releases: deque[tuple[float, int]] = deque()
        self._released = 0
        self._woken, self._closures = asyncio.Event(), Closures(limit)
        for labels in channels[1:]:
            labels.gate = 0

        outbox = channels[0].outbox
        # With the epoch in the id, two fleets that use the same names do not evict each other.
        client_id = f"{topics.level(outbox.name)}-{outbox.epoch:x}"
        self.link = make_link(endpoint, client_id, self._receive, self._connected)
        self.link.on_close = lambda: self._closures.closed(time.monotonic())
        self._down = topics.down(outbox.stream, outbox.name)
        risks = [topics.risk(outbox.stream, outbox.name)] if on_risk else []
        self.link.subscribe([self._down, *risks])

    @property
    def largest_awaited(self) -> int:
        """The bytes of the largest frame that a worker should have answered; 0 if there is none."""
        frames = [spooled.frame for channel in self._channels for spooled in channel.sender.awaited]
        return max(map(len, frames), default=0) if self.link.connected else 0

    def wake(self) -> None:
        """There may be something to publish."""
        self._woken.set()

    def release_labels(self) -> None:
        """Let the labels of all receipted readings go now, whatever their delay."""
        self._released = self._channels[0].settled_below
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
        for channel in self._channels:
            if channel.gate is not None:
                self._release(channel, now)
            # A publish that fails is a lost frame like any other.
            for message in channel.messages(now):
                self._closures.published(packet_bytes(channel.topic, message), now)
                self.link.publish(channel.topic, message)
        # A frame that was found damaged is settled without a receipt.
        self._on_change()
        release = self._releases[0][0] if self._releases else math.inf
        return min(release, *(channel.sender.deadline for channel in self._channels))

    def _release(self, labels: Channel, now: float) -> None:
        if (settled := self._channels[0].settled_below) > self._released:
            self._released = settled
            self._releases.append((now + self._label_delay, settled))
        while self._releases and self._releases[0][0] <= now:
            labels.gate = self._releases.popleft()[1]

    def _connected(self) -> None:
        self._closures.connected(time.monotonic())
        for channel in self._channels:
            channel.sender.start_again()
        self.wake()

    def _receive(self, topic: str, payload: bytes) -> None:
        if topic != self._down and self._on_risk is not None:
            self._on_risk(payload)
            return
        try:
            receipt = Receipt.from_bytes(payload)
        except BadFrame:
            return
        for channel in self._channels:
            channel.on_receipt(receipt, time.monotonic())
        self.wake()
        self._on_change()
