"""Tell the worker of each device that has sent all its rows, so that it is not missed."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from wearwire.device.spool import Outbox
from wearwire.device.uplink import Uplink
from wearwire.replay.assignment import Assignment
from wearwire.replay.plan import Plan
from wearwire.replay.source import ChunkSource
from wearwire.wire import topics
from wearwire.wire.json_message import FINISHED

IDLE_SECONDS = 5.0
# The word is not resent. If it is lost, the device goes offline, which is the safe mistake.
CONFIRM_SECONDS = 2.0


class Endings:
    """`readings` has each device's outbox, in the order of the devices.

    `taken` gives the rows that each has taken so far, and `on_end` is told of those that have all.
    """

    def __init__(
        self,
        source: ChunkSource,
        plan: Plan,
        readings: Sequence[Outbox],
        uplinks: Mapping[str, Uplink],
        taken: Callable[[], list[int]],
        on_end: Callable[[list[int]], None],
    ) -> None:
        self._taken, self._on_end = taken, on_end
        self._source, self._plan, self._readings, self._uplinks = source, plan, readings, uplinks
        self._announced: set[str] = set()

    async def watch(self) -> None:
        """Announce subjects whose records are shorter than the others', as they end.

        Their lengths cost a pass over the table, which is made only once a device falls idle.
        """
        totals: list[int] = []
        while self._source.subjects and self._source.rows is not None:
            before = self._taken()
            await asyncio.sleep(IDLE_SECONDS)
            idle = [
                at
                for at, taken in enumerate(self._taken())
                if 0 < taken == before[at] and not self._readings[at].waiting_frames
            ]
            if idle and len(idle) < len(before):
                totals = totals or await self._totals()
                self._on_end(ended := [at for at in idle if before[at] >= totals[at]])
                outboxes = (self._readings[at] for at in ended)
                await self.announce(outbox for outbox in outboxes if not outbox.waiting_frames)

    async def announce(self, ended: Iterable[Outbox]) -> None:
        async def tell(outbox: Outbox) -> None:
            topic = topics.plain_json(outbox.stream, outbox.name)
            if await self._uplinks[outbox.name].link.confirm(topic, FINISHED):
                self._announced.add(outbox.name)

        waiting = (o for o in ended if o.name in self._uplinks and o.name not in self._announced)
        with suppress(TimeoutError):
            async with asyncio.timeout(CONFIRM_SECONDS + len(self._uplinks) / 1000):
                await asyncio.gather(*map(tell, waiting))

    async def _totals(self) -> list[int]:
        names = tuple(outbox.name for outbox in self._readings)
        assignment, totals = Assignment(self._source.schema, names, 1), np.zeros(len(names), int)
        for rows in self._source.once():
            totals += np.bincount(assignment.owners(rows), minlength=len(names))
            await asyncio.sleep(0)
        return list(totals * self._plan.repeat)
