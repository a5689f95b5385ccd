"""Which frames to publish, and when. No I/O: the caller brings the clock and the receipts.

Frames and receipts each travel in order. So a receipt shows that every frame published before
its own, and still unanswered, was lost, and those go again at once. Silence shows nothing, since
a worker may be slow or away: after it the sender repeats only its newest frame, ever more
rarely, and that frame's receipt settles the fate of the rest.
"""

import math
import random
from dataclasses import dataclass
from typing import NamedTuple

from wearwire.device.spool import Spooled
from wearwire.wire.receipts import Receipt

DEFAULT_WINDOW = 256
WINDOW_BYTES = 4 << 20
SHORTEST_TIMEOUT = 0.5
LONGEST_BACKOFF = 4.0


@dataclass
class _Flight:
    spooled: Spooled
    first_published: float | None = None
    published: float | None = None


class Settled(NamedTuple):
    """`reason` is None for a stored frame.

    `first_published` is None when the receipt answers what an earlier process published.
    """

    spooled: Spooled
    reason: str | None
    first_published: float | None


class Sender:
    """The window of one outbox: its oldest frames that have no receipt.

    `patience` is added to every timeout, for a device that queues behind many others.
    """

    def __init__(
        self, window: int = DEFAULT_WINDOW, patience: float = 0, rng: random.Random | None = None
    ) -> None:
        self.deadline = math.inf
        self._window, self._uniform = window, (rng or random).uniform
        self._patience = patience
        self._unsent: dict[int, _Flight] = {}
        self._flying: dict[int, _Flight] = {}
        self._bytes = 0
        self._answered = False
        self._round_trip = SHORTEST_TIMEOUT / 2
        self._backoff = SHORTEST_TIMEOUT

    @property
    def room(self) -> tuple[int, int]:
        """How many more frames the window takes, and how many more bytes."""
        return self._window - len(self._unsent) - len(self._flying), WINDOW_BYTES - self._bytes

    @property
    def oldest(self) -> int | None:
        return min(self._unsent.keys() | self._flying.keys(), default=None)

    def add(self, spooled: Spooled) -> None:
        self._unsent[spooled.seq] = _Flight(spooled)
        self._bytes += len(spooled.frame)

    def due(self, now: float) -> list[tuple[Spooled, bool]]:
        """The frames to publish now, each with whether this is its first time.

        Until a worker has answered, one frame goes alone.
        """
        going = []
        if now >= self.deadline:
            probe = next(reversed(self._flying.values()))
            # Its receipt could now answer either copy, so it cannot time the round trip.
            probe.published = None
            going.append((probe.spooled, False))
            self._backoff = min(2 * self._backoff, LONGEST_BACKOFF)
            self.deadline = math.inf
        room = len(self._unsent) if self._answered else 1 - len(self._flying)
        for seq in sorted(self._unsent)[:room]:
            flight = self._flying[seq] = self._unsent.pop(seq)
            going.append((flight.spooled, flight.first_published is None))
            flight.published = now
            if flight.first_published is None:
                flight.first_published = now
        if self.deadline == math.inf:
            self._restart_timer(now)
        return going

    def on_receipt(self, receipt: Receipt, now: float) -> list[Settled]:
        """The frames that this receipt settles. A repeated or stray seq is ignored."""
        answers: dict[int, str | None] = {**dict.fromkeys(receipt.stored), **receipt.rejected}
        flights = [self._unsent.pop(seq) for seq in answers if seq in self._unsent]
        unseen = sum(seq in self._flying for seq in answers)
        while unseen:
            seq = next(iter(self._flying))
            flight = self._flying.pop(seq)
            if seq in answers:
                unseen -= 1
                flights.append(flight)
            else:
                self._unsent[seq] = flight
        if not flights:
            return []
        if (published := flights[-1].published) is not None:
            self._round_trip += (now - published - self._round_trip) / 4
        self._bytes -= sum(len(flight.spooled.frame) for flight in flights)
        self._answered, self._backoff = True, SHORTEST_TIMEOUT
        self._restart_timer(now)
        return [Settled(f.spooled, answers[f.spooled.seq], f.first_published) for f in flights]

    def start_again(self) -> None:
        """Take all that is in flight as lost: the link is new, or the worker lacked the schema."""
        self._unsent |= self._flying
        self._flying = {}
        self._answered, self._backoff, self.deadline = False, SHORTEST_TIMEOUT, math.inf

    def _restart_timer(self, now: float) -> None:
        # The jitter keeps a fleet from returning in step after an outage.
        timeout = (self._backoff + self._patience) * self._uniform(1, 1.5) + 2 * self._round_trip
        self.deadline = now + timeout if self._flying else math.inf
