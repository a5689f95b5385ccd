"""Delivers a spool's frames, over one connection for each sender in it."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import Any, Self

from wearwire.device.delivery import Delivery
from wearwire.device.packet_limit import OPTION, STEPS, PacketLimit
from wearwire.device.sender import DEFAULT_WINDOW, Sender
from wearwire.device.spool import Outbox, Spool, Unbatched
from wearwire.device.traffic import Traffic
from wearwire.device.uplink import Uplink
from wearwire.mqtt.link import Endpoint
from wearwire.wire.batch import Batch
from wearwire.wire.errors import WearwireError

log = logging.getLogger(__name__)

CHECK_SECONDS = 0.25
# Silence is reported after this long. A worker that has answered before may only be busy, and gets
# several times as long.
NOTICE_SECONDS, PATIENCE_ONCE_ANSWERED = 3.0, 5


class Publisher:
    """An async context manager. A failure in the background is raised by the next `wait`."""

    def __init__(self, spool: Spool, max_packet_bytes: int | None = None) -> None:
        self.spool, self._limit = spool, PacketLimit(max_packet_bytes)
        self.traffic = {"up": Traffic(), "labels": Traffic()}
        self.uplinks: dict[str, Uplink] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._failure: BaseException | None = None
        self._changed = asyncio.Event()
        self._said_full = False

    async def __aenter__(self) -> Self:
        self.start(self._watch())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._failure = WearwireError("the device was closed while this call waited")
        self._changed.set()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def connect(
        self,
        outboxes: Sequence[Outbox],
        endpoint: Endpoint,
        window: int = DEFAULT_WINDOW,
        extra_timeout: float = 0,
        **options: Any,
    ) -> None:
        """Open one connection for one name's outboxes. The options are `Uplink`'s."""
        deliveries = [
            Delivery(
                self.spool, o, self.traffic[o.channel], Sender(window, extra_timeout), self._limit
            )
            for o in outboxes
        ]
        uplink = Uplink(deliveries, endpoint, self._limit, self._changed.set, **options)
        self.uplinks[outboxes[0].name] = uplink
        self.start(uplink.link.run())
        self.start(uplink.publish())

    def post(
        self,
        batches: Sequence[tuple[Outbox, Batch]],
        notes: Mapping[str, str] | None = None,
        unbatched: Unbatched | None = None,
    ) -> None:
        """`Spool.append`, and then publish."""
        self.spool.append(batches, notes, unbatched)
        for outbox, _ in batches:
            self.uplinks[outbox.name].wake()

    async def wait_for_room(self) -> None:
        if self.spool.full and not self._said_full:
            self._said_full = True
            log.warning("the spool in %s is full; new readings wait for room", self.spool.folder)
        await self.wait_until(lambda: not self.spool.full)

    async def wait_for_receipts(self) -> None:
        await self.wait_until(lambda: not self.spool.waiting_frames)

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        """Run this in the background until the publisher ends."""
        self._tasks.append(asyncio.create_task(work))
        self._tasks[-1].add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled():
            self._failure = self._failure or task.exception()
            self._changed.set()

    async def wait_until(self, condition: Callable[[], bool]) -> None:
        while self._failure is None and not condition():
            self._changed.clear()
            await self._changed.wait()
        if self._failure is not None:
            raise self._failure

    async def _watch(self) -> None:
        """Commit deletions, and warn when no worker answers."""
        answered, silence = 0, 0.0
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            self.spool.commit_deletions()
            before = answered
            patience = NOTICE_SECONDS * (PATIENCE_ONCE_ANSWERED if before else 1)
            answered = sum(
                t.receipted + t.rejected + t.schema_requests for t in self.traffic.values()
            )
            if answered > before:
                if silence >= patience:
                    log.info("a worker is answering")
                silence = 0.0
            elif any(uplink.largest_awaited for uplink in self.uplinks.values()):
                silence += CHECK_SECONDS
                if silence == patience:
                    self._report_silence()

    def _report_silence(self) -> None:
        causes = "is a worker running on this stream, and may this user publish?"
        size = max(uplink.largest_awaited for uplink in self.uplinks.values())
        if self._limit.size is None and size > STEPS[-1]:
            causes += (
                f" If the broker drops messages of {size:,} bytes, {OPTION} makes them smaller"
            )
        log.warning(
            "waiting for a worker: nothing is receipted, so frames stay in the spool (%s)", causes
        )
