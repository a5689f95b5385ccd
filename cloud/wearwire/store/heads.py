"""What a device's frames repeat, which is much of a small frame, and is stored only once.

A frame begins with its version and epoch, its seq, its schema's digest and its number of rows. A
small frame's `body` is what follows those, and its head has the bytes before and after the seq.
"""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement

from wearwire.store.tables import frame_heads, frames
from wearwire.wire.cursor import varint
from wearwire.wire.frame import EPOCH_BYTES
from wearwire.wire.schema import DIGEST_BYTES

# A larger frame is stored whole, since a few bytes are not worth copying it for.
SMALL_BYTES = 512
_SEQ_AT = 1 + EPOCH_BYTES

# An outer join keeps the planner on whatever index finds the frames.
WITH_HEADS = frames.outerjoin(frame_heads, frame_heads.c.id == frames.c.head_id)
PARTS: tuple[ColumnElement[Any], ...] = (*frame_heads.c["before_seq", "after_seq"], frames.c.body)


class Parts(NamedTuple):
    """With no `after_seq`, the other two are the whole frame."""

    before_seq: bytes
    after_seq: bytes | None
    body: bytes


def split(payload: bytes, seq: int, rows: int) -> Parts:
    if len(payload) > SMALL_BYTES:
        return Parts(b"", None, payload)
    digest_at = _SEQ_AT + len(varint(seq))
    before, after = payload[:_SEQ_AT], payload[digest_at : digest_at + DIGEST_BYTES]
    if payload.startswith(start := join(seq, rows, before, after, b"")):
        return Parts(before, after, payload[len(start) :])
    # The frame of unnumbered JSON has a seq of 0, whatever number admission has given it.
    shared = _SEQ_AT + 1 + DIGEST_BYTES
    return Parts(payload[:shared], None, payload[shared:])


def join(seq: int, rows: int, before_seq: bytes, after_seq: bytes | None, body: bytes) -> bytes:
    """The frame as it was received."""
    if after_seq is None:
        return before_seq + body
    return before_seq + varint(seq) + after_seq + varint(rows) + body
