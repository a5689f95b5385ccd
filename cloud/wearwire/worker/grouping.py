"""Group commit: when a step waits for more messages, so that one commit covers many devices.

A step costs about as much for one reading as for a dozen. A worker that stepped at every message
would spend itself on a few hundred devices that each send one reading at a time, out of step.
"""

from math import inf

from wearwire.worker.inbox import STEP_BYTES, Inbox

# While a crowd is sending, a step begins this long after the last one began.
GROUP_SECONDS = 0.2
# A crowd is this many devices within a second. Fewer cost little, and get their receipts at once.
CROWD = 32
# A group this large is worth a step, and to hold it longer could stall devices that have a backlog.
GROUP_MESSAGES, GROUP_BYTES = 128, STEP_BYTES // 4
# With this many devices, a step waits for as long as another is heard within every `BURST_SECONDS`.
# Those behind one gateway, or on one clock, would otherwise take two or three steps between them.
SEVERAL, BURST_SECONDS = 8, 0.001


class Grouping:
    """Times are on a steady clock."""

    def __init__(self) -> None:
        self._stepped_at = self._counting_since = -inf
        self._topics: set[str] = set()
        self._topics_before = self._queues = 0

    def stepping(self, topics: set[str], now: float) -> None:
        """A step begins, with messages on these topics.

        A crowd that falls silent all at once, as in an outage, is expected to come back as one.
        """
        if now >= self._counting_since + 1:
            self._topics_before, self._topics = len(self._topics), set()
            self._counting_since = now
        self._topics |= topics
        self._stepped_at, self._queues = now, 0

    def seconds_to_wait(self, inbox: Inbox, now: float) -> float:
        devices = max(len(self._topics), self._topics_before)
        full = len(inbox) >= GROUP_MESSAGES or inbox.size >= GROUP_BYTES
        before, self._queues = self._queues, inbox.queues
        if full or devices < SEVERAL:
            return 0
        # Devices that each await a receipt send no more, so it is no use to wait for them all.
        if devices >= CROWD and 2 * len(inbox) < devices:
            return max(self._stepped_at + GROUP_SECONDS - now, 0)
        return BURST_SECONDS if before < inbox.queues < devices else 0
