"""A link that loses, delays and disconnects on purpose, for experiments."""

import asyncio
import random
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from wearwire.mqtt.link import Endpoint, Link
from wearwire.replay.plan import Plan


class PoorLink(Link):
    """Applies the plan's `loss` and `delay` in each direction, and its outages."""

    def __init__(
        self,
        endpoint: Endpoint,
        client_id: str,
        on_message: Callable[[str, bytes], None],
        on_connect: Callable[[], None],
        *,
        quiet: bool,
        plan: Plan,
        name: str,
    ) -> None:
        def receive(topic: str, payload: bytes) -> None:
            self._carry(on_message, topic, payload)

        super().__init__(endpoint, client_id, receive, on_connect, quiet=quiet)
        self._plan = plan
        self._losses = random.Random(f"{plan.seed} losses {name}")
        self._outages = random.Random(f"{plan.seed} outages {name}")

    async def run(self) -> None:
        while True:
            uptime = self._outages.expovariate(1 / self._plan.outage_every)
            with suppress(TimeoutError):
                async with asyncio.timeout(uptime if self._plan.outage else None):
                    await super().run()
            await asyncio.sleep(self._plan.outage)

    def publish(self, topic: str, payload: bytes, qos: int = 0) -> bool:
        self._carry(super().publish, topic, payload, qos)
        return self.connected

    def _carry(self, deliver: Callable[..., object], *message: Any) -> None:
        if self._losses.random() >= self._plan.loss:
            asyncio.get_running_loop().call_later(self._plan.delay, deliver, *message)
