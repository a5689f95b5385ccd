"""Which frames to publish, and when. No I/O: the caller brings the clock and the receipts.

Frames and receipts each travel in order. So a receipt shows that every frame published before
its own, and still unanswered, was lost, and those go again at once. Silence shows nothing, since
a worker may be slow or away: after it the sender repeats only its newest frame, ever more
rarely, and that frame's receipt shows which of the rest were lost.

A frame that cannot be delivered must not hold up the others. So after a long silence each frame of
the window is tried in turn. A frame that keeps getting lost is set aside as stuck and leaves the
window. Stuck frames are retried one at a time, and all of them once one gets through.

Frames are named here by their serials, also in the receipts that the caller brings.
"""

import math
import random
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from wearwire.device.spool import Spooled
from wearwire.wire.receipts import Receipt

DEFAULT_WINDOW = 256
WINDOW_BYTES = 4 << 20
SHORTEST_TIMEOUT = 0.5
LONGEST_BACKOFF = 4.0
STUCK_AFTER_LOSSES = 6
# How often the newest frame is repeated in a silence, before the others are tried.
_FIRST_PROBES = 2


@dataclass
class _Pending:
    spooled: Spooled
    first_published: float | None = None
    published: float | None = None
    losses: int = 0


class Settled(NamedTuple):
    """`reason` is None for a stored frame.

    `first_published` is None when the receipt answers what an earlier process published.
    """

    spooled: Spooled
    reason: str | None
    first_published: float | None


class Sender:
    """The window of one outbox: its oldest frames that have no receipt.

    `extra_timeout` is added to every timeout, since a worker answers later in a large fleet.
    """

    def __init__(
        self,
        window: int = DEFAULT_WINDOW,
        extra_timeout: float = 0,
        rng: random.Random | None = None,
    ) -> None:
        self._probe_at = self._retry_at = math.inf
        self._window, self._uniform = window, (rng or random).uniform
        self._extra_timeout = extra_timeout
        self._unsent: dict[int, _Pending] = {}
        self._in_flight: dict[int, _Pending] = {}
        self.stuck: dict[int, _Pending] = {}
        self._bytes = self._probes = 0
        self._answered = False
        self._round_trip = SHORTEST_TIMEOUT / 2
        self._backoff = SHORTEST_TIMEOUT

    @property
    def deadline(self) -> float:
        """When `due` next has something to publish, if no receipt comes."""
        return min(self._probe_at, self._retry_at)

    @property
    def awaited(self) -> list[Spooled]:
        """The frames in flight, apart from those that are known to be stuck."""
        return [f.spooled for f in self._in_flight.values() if f.losses < STUCK_AFTER_LOSSES]

    @property
    def room(self) -> tuple[int, int]:
        """How many more frames the window takes, and how many more bytes."""
        return self._window - len(self._unsent) - len(self._in_flight), WINDOW_BYTES - self._bytes

    @property
    def oldest(self) -> int | None:
        return min([*self._unsent, *self._in_flight, *self.stuck], default=None)

    def add(self, spooled: Spooled) -> None:
        self._unsent[spooled.serial] = _Pending(spooled)
        self._bytes += len(spooled.frame)

    def due(self, now: float) -> list[tuple[Spooled, bool]]:
        """The frames to publish now, each with whether this is its first time.

        Until a worker has answered, only one frame is in flight.
        """
        going = []
        if now >= self._retry_at:
            # One at a time, or the window would fill with stuck frames again.
            if len(self.awaited) == len(self._in_flight):
                self._retry(next(iter(self.stuck)))
            self._retry_at = math.inf
        room = len(self._unsent) if self._answered else max(1 - len(self._in_flight), 0)
        serials = sorted(self._unsent)[:room]
        if now >= self._probe_at:
            if probe := self._in_flight.get(serial := self._next_probe()):
                # A receipt could be for either copy, so it is not used to time the round trip.
                probe.published = None
                going.append((probe.spooled, False))
            elif serial not in serials:
                serials.append(serial)
            self._backoff = min(2 * self._backoff, LONGEST_BACKOFF)
            self._probe_at = math.inf
        for serial in serials:
            pending = self._in_flight[serial] = self._unsent.pop(serial)
            going.append((pending.spooled, pending.first_published is None))
            pending.published = now
            if pending.first_published is None:
                pending.first_published = now
        if self._probe_at == math.inf:
            self._restart_timer(now)
        if self.stuck and self._retry_at == math.inf:
            self._retry_at = now + LONGEST_BACKOFF
        return going

    def on_receipt(self, receipt: Receipt, now: float) -> list[Settled]:
        """The frames that this receipt settles. A repeated or stray seq is ignored."""
        answers: dict[int, str | None] = {**dict.fromkeys(receipt.stored), **receipt.rejected}
        for serial in self.stuck.keys() & answers:
            self._retry(serial)
        answered = [self._unsent.pop(serial) for serial in answers if serial in self._unsent]
        unseen = sum(serial in self._in_flight for serial in answers)
        while unseen:
            if (serial := next(iter(self._in_flight))) in answers:
                unseen -= 1
                answered.append(self._in_flight.pop(serial))
            else:
                self._lose(serial)
        if not answered:
            return []
        if any(pending.losses >= STUCK_AFTER_LOSSES for pending in answered):
            self._retry(*self.stuck)
        if not self.stuck:
            self._retry_at = math.inf
        if (published := answered[-1].published) is not None:
            self._round_trip += (now - published - self._round_trip) / 4
        self._bytes -= sum(len(pending.spooled.frame) for pending in answered)
        self._heard(now)
        return [Settled(f.spooled, answers[f.spooled.serial], f.first_published) for f in answered]

    def on_unknown_schema(self, serials: Iterable[int], now: float) -> None:
        """A worker lacked the schema of these frames, so those in flight must go again."""
        for serial in self._in_flight.keys() & serials:
            self._lose(serial)
        self._heard(now)

    def start_again(self) -> None:
        """After a reconnect, treat every frame in flight as lost."""
        self._unsent |= self._in_flight
        self._in_flight = {}
        self._answered, self._backoff, self._probe_at = False, SHORTEST_TIMEOUT, math.inf

    def _next_probe(self) -> int:
        self._probes += 1
        if self._probes <= _FIRST_PROBES:
            return next(reversed(self._in_flight))
        serials = sorted([*self._in_flight, *self._unsent])
        return serials[(self._probes - _FIRST_PROBES) % len(serials)]

    def _lose(self, serial: int) -> None:
        pending = self._in_flight.pop(serial)
        pending.losses += 1
        if pending.losses < STUCK_AFTER_LOSSES:
            self._unsent[serial] = pending
        else:
            self.stuck[serial] = pending
            self._bytes -= len(pending.spooled.frame)

    def _retry(self, *serials: int) -> None:
        for serial in serials:
            pending = self._unsent[serial] = self.stuck.pop(serial)
            self._bytes += len(pending.spooled.frame)

    def _heard(self, now: float) -> None:
        self._answered, self._backoff, self._probes = True, SHORTEST_TIMEOUT, 0
        self._restart_timer(now)

    def _restart_timer(self, now: float) -> None:
        # The jitter keeps a fleet from returning in step after an outage.
        timeout = (self._backoff + self._extra_timeout) * self._uniform(1, 1.5)
        self._probe_at = now + timeout + 2 * self._round_trip if self._in_flight else math.inf
