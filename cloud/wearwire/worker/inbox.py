"""Messages that wait for the next step, within a bound on memory."""

import logging
from collections import OrderedDict, deque
from collections.abc import Sequence

from wearwire.worker.ingest import Message

log = logging.getLogger(__name__)

MAX_BYTES = 256 << 20
STEP_MESSAGES = 512
STEP_BYTES = 256 << 10
_OVERHEAD = 300


class Inbox:
    """A queue for each topic, served in turn, so that no device waits behind another's burst.

    A queue may grow only while it is smaller than the room that is left. So a burst leaves room
    for other devices, and it is the longest queues whose messages are dropped. Devices resend
    those, and a frame is held once, however often it is resent.
    """

    def __init__(self) -> None:
        self._queues: OrderedDict[str, deque[Message]] = OrderedDict()
        self._queue_bytes: dict[str, int] = {}
        self._frames: set[tuple[str, bytes]] = set()
        self._count = self._bytes = self._frame_bytes = 0
        self._full = False

    def __len__(self) -> int:
        return self._count

    @property
    def queues(self) -> int:
        return len(self._queues)

    @property
    def size(self) -> int:
        """In bytes."""
        return self._bytes

    def add(self, message: Message) -> None:
        room = MAX_BYTES - self._bytes
        if not _is_json(message.topic):
            if message[:2] in self._frames:
                return
            # Frames get half the room, since plain JSON may never be sent again.
            room = min(room, MAX_BYTES // 2 - self._frame_bytes)
        if self._queue_bytes.get(message.topic, 0) < room:
            self._hold(message).append(message)
        elif not self._full:
            log.warning("the inbox is full; messages on %r are dropped", message.topic)
            self._full = True

    def take(self, one_each: bool = False) -> list[Message]:
        """One step's worth: each queue's oldest message, and unless `one_each`, round again."""
        most = min(STEP_MESSAGES, len(self._queues) if one_each else STEP_MESSAGES)
        taken: list[Message] = []
        floor = self._bytes - STEP_BYTES
        while self._queues and len(taken) < most and self._bytes > floor:
            topic, queue = next(iter(self._queues.items()))
            taken.append(message := queue.popleft())
            self._account(message, -1)
            if queue:
                self._queues.move_to_end(topic)
            else:
                del self._queues[topic], self._queue_bytes[topic]
        self._full &= bool(self._queues)
        return taken

    def put_back(self, messages: Sequence[Message]) -> None:
        for message in reversed(messages):
            self._hold(message).appendleft(message)
            self._queues.move_to_end(message.topic, last=False)

    def _hold(self, message: Message) -> deque[Message]:
        """Count a message in, and return its queue."""
        self._account(message, 1)
        return self._queues.setdefault(message.topic, deque())

    def _account(self, message: Message, sign: int) -> None:
        size = sign * (len(message.payload) + _OVERHEAD)
        self._count += sign
        self._bytes += size
        self._queue_bytes[message.topic] = self._queue_bytes.get(message.topic, 0) + size
        if not _is_json(message.topic):
            self._frame_bytes += size
            (self._frames.add if sign > 0 else self._frames.discard)(message[:2])


def _is_json(topic: str) -> bool:
    return topic.split("/", 3)[2] == "json"
