"""Messages that wait for the next step, within a bound on memory."""

import logging
from collections import deque
from collections.abc import Sequence

from wearwire.worker.arrivals import Message

log = logging.getLogger(__name__)

MAX_BYTES = 256 << 20
STEP_MESSAGES = 512
STEP_BYTES = 256 << 10
_OVERHEAD = 300


class Inbox:
    """A frame is held once, however often it is resent. When full it drops, and devices resend."""

    def __init__(self) -> None:
        self._queue: deque[Message] = deque()
        self._frames: set[tuple[str, bytes]] = set()
        self._bytes = 0
        self._full = False

    def __len__(self) -> int:
        return len(self._queue)

    def add(self, message: Message) -> None:
        if message[:2] in self._frames:
            return
        # Frames get half the room, since plain JSON may never be sent again.
        if self._bytes > (MAX_BYTES if _is_json(message) else MAX_BYTES // 2):
            if not self._full:
                log.warning("the inbox is full; messages are dropped until the store catches up")
            self._full = True
            return
        self._queue.append(message)
        self._hold(message)

    def take(self) -> list[Message]:
        """One step's worth, oldest first."""
        taken: list[Message] = []
        floor = self._bytes - STEP_BYTES
        while self._queue and len(taken) < STEP_MESSAGES and self._bytes > floor:
            taken.append(message := self._queue.popleft())
            self._frames.discard(message[:2])
            self._bytes -= len(message.payload) + _OVERHEAD
        self._full &= bool(self._queue)
        return taken

    def put_back(self, messages: Sequence[Message]) -> None:
        for message in reversed(messages):
            self._queue.appendleft(message)
            self._hold(message)

    def _hold(self, message: Message) -> None:
        self._bytes += len(message.payload) + _OVERHEAD
        if not _is_json(message):
            self._frames.add(message[:2])


def _is_json(message: Message) -> bool:
    return message.topic.split("/", 3)[2] == "json"
