"""Replay a table as devices, each with its own connection, until every frame has its receipt."""

import asyncio
import logging
import math
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from pathlib import Path

from wearwire.device.publisher import Publisher
from wearwire.device.sender import DEFAULT_WINDOW
from wearwire.device.spool import Outbox, Spool
from wearwire.mqtt.credentials import sign_in
from wearwire.mqtt.link import Endpoint, Link
from wearwire.mqtt.open_files import allow_connections
from wearwire.replay.endings import Endings
from wearwire.replay.late_labels import labels_of, without_labels
from wearwire.replay.on_device import ScoringDevices
from wearwire.replay.plan import Plan
from wearwire.replay.poor_link import PoorLink
from wearwire.replay.schedule import ReplaySchedule
from wearwire.replay.source import ChunkSource
from wearwire.replay.tally import Tally
from wearwire.tables import Table
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Role

__all__ = ["Plan", "Tally", "replay"]

log = logging.getLogger(__name__)

# Frames in flight over the whole fleet: plenty for a worker's commit, little for a broker's queue.
FLEET_WINDOW = 512
# A worker answers each device in turn, so in a large fleet a late receipt is not yet a loss.
SECONDS_PER_DEVICE = 0.003
PROGRESS_SECONDS = 0.2


async def replay(
    table: Table | Batch,
    endpoint: Endpoint,
    plan: Plan,
    on_progress: Callable[[Tally], None] | None = None,
    *,
    resumable: bool = True,
) -> Tally:
    """Runs until all is receipted. `on_progress` also gets the last tally of a cancelled run.

    Without `plan.spool` the spool is temporary. It is kept, and named in the log, if the run
    ends with frames that were rejected, or stops after it has published some and not all.
    A run that is not `resumable`, such as a demo's, says nothing of its spool.
    """
    source = ChunkSource(table, plan)
    if source.schema.named(Role.LABEL) is None and (plan.label_delay or plan.unlabelled):
        raise DataError("--label-delay and --unlabelled need a label; name it with --label")
    allow_connections(len(source.subjects) or plan.devices or 1)
    folder = plan.spool or Path(tempfile.mkdtemp(prefix="wearwire-spool-"))
    keep = plan.spool is not None
    try:
        with closing(Spool(folder, plan.spool_bytes, keep, plan.codec)) as spool:
            async with Publisher(spool, plan.max_packet_bytes) as publisher:
                fleet = Fleet(source, endpoint, plan, publisher)
                try:
                    await fleet.run(on_progress)
                finally:
                    tally = fleet.tally()
                    if on_progress is not None:
                        on_progress(tally)
                    keep |= resumable and _report_remains(tally, fleet.unread, spool)
    finally:
        if not keep:
            shutil.rmtree(folder)
    return tally


def _report_remains(tally: Tally, unread: bool, spool: Spool) -> bool:
    """Say what is left in the spool, if anything; True if it is worth keeping."""
    if tally.rejected:
        log.warning("%d rejected readings are kept aside in %s", tally.rejected, spool.folder)
    unfinished = tally.sent > 0 and (unread or spool.waiting_frames > 0)
    if unfinished:
        log.warning(
            "stopped early, with %d readings spooled that have no receipt; "
            "to go on from here, replay the same data with --spool %s",
            tally.waiting,
            spool.folder,
        )
    return unfinished or tally.rejected > 0


class Fleet:
    """Feeds a schedule's batches to a publisher. A device connects when it has its first frame."""

    def __init__(
        self, source: ChunkSource, endpoint: Endpoint, plan: Plan, publisher: Publisher
    ) -> None:
        self._source, self._plan, self._publisher = source, plan, publisher
        self._schedule = ReplaySchedule(source, plan, publisher.spool.notes)
        self._late_label = source.schema.named(Role.LABEL) if plan.label_delay else None
        channels = ["up", "labels"] if self._late_label else ["up"]
        names = self._schedule.names
        self._outboxes = [
            [publisher.spool.outbox(plan.stream, name, channel) for channel in channels]
            for name in names
        ]
        self._endpoints = {name: sign_in(endpoint, name, plan.credentials) for name in names}
        self._readings = [outboxes[0] for outboxes in self._outboxes]
        self._earlier = sum(outbox.position - outbox.waiting_rows for outbox in self._readings)
        self._devices: ScoringDevices | None = None
        if plan.model is not None:
            self._devices = ScoringDevices(plan, len(names), publisher.spool.notes)
        self._began = time.monotonic()

    async def run(self, on_progress: Callable[[Tally], None] | None) -> None:
        schedule, publisher = self._schedule, self._publisher
        for outboxes in self._outboxes:
            if any(outbox.waiting_frames for outbox in outboxes):
                self._connect(outboxes)
        schedule.start(self._taken(), self._devices.catch_up if self._devices else None)
        if on_progress is not None:
            publisher.start(self._report(on_progress))
        endings = Endings(
            self._source, self._plan, self._readings, publisher.uplinks, self._taken, self._end
        )
        publisher.start(endings.watch())
        while not schedule.finished:
            if publisher.spool.full:
                await self._release_held_labels()
            await publisher.wait_for_room()
            if closed := schedule.step(time.monotonic()):
                self._post(self._chosen(closed))
            await asyncio.sleep(min(schedule.pause(time.monotonic()), PROGRESS_SECONDS))
        self._end(range(len(self._readings)))
        await self._release_held_labels()
        await publisher.wait_for_receipts()
        await endings.announce(self._readings)

    @property
    def unread(self) -> bool:
        return self._source.rows is not None and sum(self._taken()) < self._source.rows

    def _taken(self) -> list[int]:
        """The table's rows that each device has taken, in any run."""
        return list(self._devices.taken if self._devices else (o.position for o in self._readings))

    def _chosen(self, closed: list[tuple[int, Batch]]) -> list[tuple[int, Batch]]:
        if (devices := self._devices) is None:
            return closed
        return [(at, sent) for at, batch in closed for sent in devices.choose(at, batch)]

    def _end(self, ended: Iterable[int]) -> None:
        if self._devices is not None and (last := list(self._devices.end(ended))):
            self._post(last)

    async def _release_held_labels(self) -> None:
        """With an endless delay, labels go once no reading is left that they could influence."""
        if self._plan.label_delay == math.inf:
            await self._publisher.wait_until(
                lambda: not any(o.waiting_frames for o in self._readings)
            )
            for uplink in self._publisher.uplinks.values():
                uplink.release_labels()

    def tally(self) -> Tally:
        up, labels = self._publisher.traffic["up"], self._publisher.traffic["labels"]
        uplinks, devices = self._publisher.uplinks.values(), self._devices
        return Tally(
            sent=up.sent,
            receipted=up.receipted,
            rejected=up.rejected,
            waiting=sum(outbox.waiting_rows for outbox in self._readings),
            earlier=self._earlier,
            labels_sent=labels.sent,
            labels_receipted=labels.receipted,
            resent_frames=up.resent_frames + labels.resent_frames,
            devices=len(uplinks),
            connected=sum(uplink.link.connected for uplink in uplinks),
            wire_bytes=up.wire_bytes + labels.wire_bytes,
            frame_bytes=up.frame_bytes + labels.frame_bytes,
            lzma_share=up.lzma_share,
            csv_bytes=self._schedule.meter.bytes_of(devices.rows if devices else up.sent),
            csv_sampled=self._schedule.meter.sampled,
            seconds=time.monotonic() - self._began,
            latency_p50=up.latency(0.5),
            latency_p99=up.latency(0.99),
            on_device=devices.counts() if devices else None,
        )

    def _post(self, closed: list[tuple[int, Batch]]) -> None:
        frames: list[tuple[Outbox, Batch]] = []
        made: Counter[int] = Counter()
        for device, batch in closed:
            readings, *labels = self._outboxes[device]
            if readings.name not in self._publisher.uplinks:
                self._connect(self._outboxes[device])
            if self._late_label is not None:
                seq = readings.next_seq + made[device]
                made[device] += 1
                late = labels_of(batch, self._late_label, readings.name, readings.epoch, seq)
                frames.append((labels[0], late))
                batch = without_labels(batch, self._late_label, slice(None))
            frames.append((readings, batch))
        notes = self._schedule.notes | (self._devices.notes() if self._devices else {})
        self._publisher.post(frames, notes)

    def _connect(self, outboxes: list[Outbox]) -> None:
        plan, name = self._plan, outboxes[0].name
        poor = plan.loss or plan.delay or plan.outage
        link = partial(PoorLink, plan=plan, name=name) if poor else partial(Link)
        self._publisher.connect(
            outboxes,
            self._endpoints[name],
            window=min(max(FLEET_WINDOW // len(self._outboxes), 4), DEFAULT_WINDOW),
            extra_timeout=SECONDS_PER_DEVICE * len(self._outboxes),
            make_link=partial(link, quiet=bool(self._publisher.uplinks)),
            label_delay=plan.label_delay,
        )

    async def _report(self, on_progress: Callable[[Tally], None]) -> None:
        while True:
            await asyncio.sleep(PROGRESS_SECONDS)
            on_progress(self.tally())
