"""What frames, schemas and receipts share: a first byte, a body (perhaps LZMA), a checksum."""

import lzma
import zlib
from enum import IntEnum

import numpy as np

from wearwire.wire.cursor import Cursor, varint
from wearwire.wire.errors import BadFrame, DataError
from wearwire.wire.limits import MAX_FRAME_BYTES

CRC_BYTES = 4
# Added to the first byte of a message whose body is compressed.
COMPRESSED = 1
_SMALLEST_DICTIONARY, _LARGEST_DICTIONARY = 1 << 12, 1 << 20
_SHORT_BODY, _LONG_BODY = 128, 1 << 11


class MessageKind(IntEnum):
    """A message's first byte. Its high four bits are the format's version."""

    PLAIN_FRAME = 0x10
    PACKED_FRAME = 0x12
    SCHEMA = 0x14
    RECEIPT = 0x16
    FRAGMENT = 0x18
    SIGNAL_FRAME = 0x1A


def looks_compressible(body: bytes) -> bool:
    """Whether to try LZMA, which takes longer than packing and finds nothing in random bytes.

    Two random bytes are equal one time in 256. LZMA needs about a seventh more than that, and a
    short body needs more still to cover what LZMA adds. A long body may repeat without showing it.
    """
    size = len(body)
    if not _SHORT_BODY < size < _LONG_BODY:
        return size >= _LONG_BODY
    counts = np.bincount(np.frombuffer(body, np.uint8))
    equal_pairs = (int(counts @ counts) - size) / (size * (size - 1))
    return 256 * equal_pairs > 1.15 + 200 / size


def seal(
    message: MessageKind, head: bytes, body: bytes, try_lzma: bool, force: bool = False
) -> bytes:
    """With `try_lzma`, LZMA is kept if it is smaller; with `force`, whatever its size."""
    first = int(message)
    if try_lzma or force:
        # Setting up costs in proportion to the dictionary, and no byte here predicts the next.
        size = min(max(len(body), _SMALLEST_DICTIONARY), _LARGEST_DICTIONARY)
        settings = {"id": lzma.FILTER_LZMA2, "dict_size": size, "lc": 0, "pb": 0}
        smaller = varint(len(body)) + lzma.compress(body, lzma.FORMAT_RAW, filters=[settings])
        if force or len(smaller) < len(body):
            first, body = first | COMPRESSED, smaller
    return with_checksum(b"".join([bytes([first]), head, body]))


def with_checksum(sealed: bytes) -> bytes:
    if len(sealed) + CRC_BYTES > MAX_FRAME_BYTES:
        raise DataError(f"a message of {len(sealed):,} bytes; the limit is {MAX_FRAME_BYTES:,}")
    return sealed + zlib.crc32(sealed).to_bytes(CRC_BYTES, "little")


def verify(sealed: bytes, *expected: MessageKind) -> None:
    if len(sealed) > MAX_FRAME_BYTES:
        raise BadFrame(f"a message of {len(sealed):,} bytes; the limit is {MAX_FRAME_BYTES:,}")
    if len(sealed) <= CRC_BYTES:
        raise BadFrame("the message is cut short")
    if sealed[0] & ~COMPRESSED not in expected:
        raise BadFrame(f"the first byte is {sealed[0]:#04x}: another kind of message, or version")
    if zlib.crc32(sealed[:-CRC_BYTES]) != int.from_bytes(sealed[-CRC_BYTES:], "little"):
        raise BadFrame("the checksum does not match")


def contents(sealed: bytes) -> Cursor:
    """What lies between the first byte and the checksum."""
    return Cursor(sealed[:-CRC_BYTES], 1)


def body_bytes(cursor: Cursor) -> int:
    """The size, once unpacked, of the body that starts here."""
    return Cursor(cursor.data, cursor.at).varint() if cursor.data[0] & COMPRESSED else cursor.left


def open_body(cursor: Cursor, max_bytes: int) -> Cursor:
    """The body that starts here. One that is too large is refused before it is unpacked."""
    if (size := body_bytes(cursor)) > max_bytes:
        raise BadFrame(f"the body unpacks to {size:,} bytes; the limit is {max_bytes:,}")
    if not cursor.data[0] & COMPRESSED:
        return cursor
    cursor.varint()
    settings = {"id": lzma.FILTER_LZMA2, "dict_size": min(size + 1, _LARGEST_DICTIONARY)}
    try:
        unpacker = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=[settings])
        body = unpacker.decompress(cursor.take(cursor.left), size + 1)
    except lzma.LZMAError as error:
        raise BadFrame(f"the body is not LZMA2: {error}") from error
    if len(body) != size or not unpacker.eof or unpacker.unused_data:
        raise BadFrame(f"the body does not unpack to the {size:,} bytes that it states")
    return Cursor(body)
