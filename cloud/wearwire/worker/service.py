"""The loop that connects a worker to the broker and the clock."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from wearwire.mqtt.link import Endpoint, Link
from wearwire.store.database import StoreUnavailable
from wearwire.store.leases import LeaseLost
from wearwire.wire import topics
from wearwire.wire.errors import WearwireError
from wearwire.wire.fragments import Reassembler
from wearwire.worker.grouping import Grouping
from wearwire.worker.inbox import STEP_MESSAGES, Inbox
from wearwire.worker.ingest import Message
from wearwire.worker.outbox import AlertOutbox, BrokerOutbox, WebhookOutbox
from wearwire.worker.schedule import Schedule
from wearwire.worker.worker import Worker

log = logging.getLogger(__name__)

UPKEEP_SECONDS = 1.0
READ_SECONDS = 0.25
# While a step waits for more messages, they are read after this long, to find any backlog, and
# then only at the end of the wait. An alert that awaits the broker's answer keeps up this pace.
POLL_SECONDS = 0.02
# After this long without its broker, a worker says in the store that it monitors nobody.
CUT_OFF_SECONDS = 5
# A larger change of the system's clock, against the steady one, is a step.
_CLOCK_STEP_SECONDS = 1


class Service:
    def __init__(self, worker: Worker, endpoint: Endpoint) -> None:
        self._worker, self._inbox, self._schedule = worker, Inbox(), Schedule(worker)
        self._link = Link(
            endpoint, f"worker-{secrets.token_hex(4)}", self._receive, self._connected
        )
        self._outboxes: list[AlertOutbox] = [BrokerOutbox(worker, self._link)]
        if url := worker.settings.webhook:
            self._outboxes.append(WebhookOutbox(worker, url))
        self._arrived, self._reassembler = asyncio.Event(), Reassembler()
        self._grouping = Grouping()
        self._on_ready: Callable[[], None] | None = None
        self._subscribed: list[int] | None = None
        self._listening_since = self._upkeep_at = 0.0
        self._linked_at = time.monotonic()
        # The lease under which the store says that this worker is cut off.
        self._cut_off: int | None = None
        self._clock_offset = time.time() - time.monotonic()

    async def run(self, on_ready: Callable[[], None]) -> None:
        """Until cancelled. Raises `WearwireError` for what waiting cannot cure."""
        self._on_ready = on_ready
        self._subscribe()
        work = (self._link.run(), self._work(), *(box.run() for box in self._outboxes))
        tasks = [asyncio.create_task(coroutine) for coroutine in work]
        try:
            await asyncio.gather(*tasks)
        finally:
            self._schedule.stop()
            with suppress(StoreUnavailable, LeaseLost):
                self._worker.leave()
            for task in tasks:
                task.cancel()

    def _receive(self, topic: str, payload: bytes) -> None:
        if (whole := self._reassembler.add(topic, payload)) is not None:
            self._inbox.add(Message(topic, whole, time.time()))
            self._arrived.set()

    def _connected(self) -> None:
        self._listening_since = time.time()
        if self._on_ready is not None:
            self._on_ready()
        self._on_ready = None

    def _subscribe(self) -> None:
        if self._subscribed != self._worker.partitions:
            self._subscribed, self._listening_since = self._worker.partitions, time.time()
            self._link.subscribe(topics.inbound(self._worker.settings.stream, self._subscribed))

    async def _work(self) -> None:
        trouble = None
        while True:
            more_to_read = await self._gather()
            try:
                if time.monotonic() >= self._upkeep_at or self._worker.needs_upkeep:
                    self._upkeep(more_to_read)
                if self._inbox or self._worker.backlog:
                    self._step(self._inbox.take(one_each=more_to_read))
            except (StoreUnavailable, LeaseLost) as error:
                if str(error) != trouble:
                    log.warning("%s; trying again, and no frame is receipted until then", error)
                trouble, self._listening_since = str(error), time.time()
                await asyncio.sleep(0.5)
            else:
                if trouble:
                    log.info("the store is back")
                trouble = None

    async def _gather(self) -> bool:
        """Wait for work, and let the link read all that has come, so that one commit covers it.

        True if there is more to read. Another device's message may lie behind a burst, so the step
        then takes one message of each device, and the reading goes on.
        """
        if not self._inbox and not self._worker.backlog:
            self._arrived.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._upkeep_at - time.monotonic()):
                    await self._arrived.wait()
        pause = POLL_SECONDS
        while not (more_to_read := await self._read()) and self._inbox and not self._worker.backlog:
            if not (wait := self._grouping.seconds_to_wait(self._inbox, time.monotonic())):
                break
            # Blocks the loop, as a step does: to be woken by each message costs more than its read.
            time.sleep(min(wait, pause))
            pause = POLL_SECONDS if any(box.sending for box in self._outboxes) else wait
        return more_to_read

    async def _read(self) -> bool:
        deadline = time.monotonic() + READ_SECONDS
        while time.monotonic() < deadline:
            held = len(self._inbox)
            # The first pass lets the loop poll its sockets, and the second lets it read them.
            await asyncio.sleep(0)
            await asyncio.sleep(0)
            if len(self._inbox) == held:
                return False
        return True

    def _upkeep(self, more_to_read: bool) -> None:
        now = time.time()
        before, self._clock_offset = self._clock_offset, now - time.monotonic()
        if abs(self._clock_offset - before) > _CLOCK_STEP_SECONDS:
            self._listening_since = now
        # Each queue gets its turn in a step, so one device's burst hides no other's readings.
        caught_up = self._link.connected and not more_to_read and self._inbox.queues < STEP_MESSAGES
        self._worker.upkeep(now, self._listening_since if caught_up else None)
        self._subscribe()
        self._note_link()
        self._schedule.poll(now)
        self._upkeep_at = time.monotonic() + UPKEEP_SECONDS - time.time() % UPKEEP_SECONDS
        for box in self._outboxes:
            box.wake.set()

    def _note_link(self) -> None:
        worker, now = self._worker, time.monotonic()
        self._linked_at = now if self._link.connected else self._linked_at
        cut_off = now - self._linked_at > CUT_OFF_SECONDS
        if cut_off != (self._cut_off == worker.lease.id):
            with worker.transaction(exclusive=True) as db:
                worker.lease.note_link(db, cut_off=cut_off)
            self._cut_off = worker.lease.id if cut_off else None

    def _step(self, messages: Sequence[Message]) -> None:
        """Messages that are not committed go back to the inbox."""
        self._grouping.stepping({message.topic for message in messages}, time.monotonic())
        try:
            outcome = self._worker.step(messages, time.time())
        except WearwireError:
            self._inbox.put_back(messages)
            raise
        self._inbox.put_back(outcome.deferred)
        self._link.publish_all(outcome.replies)
        for box in self._outboxes if outcome.alerts else ():
            box.wake.set()
