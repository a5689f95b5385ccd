"""The envelope of frames and schema messages. docs/wire-format.md gives every byte."""

import json
import lzma
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wearwire.wire.batch import DTYPES, Batch
from wearwire.wire.cursor import Cursor, varint
from wearwire.wire.errors import BadFrame, DataError
from wearwire.wire.limits import MAX_FRAME_BYTES, MAX_ROWS, MAX_UNPACKED_BYTES
from wearwire.wire.schema import DIGEST_BYTES, Kind, Schema

EPOCH_BYTES = 4
EPOCH_BITS = 8 * EPOCH_BYTES
SEQ_BITS = 56
_FRAME, _SCHEMA = 0xF1, 0xC1
_CRC_BYTES = 4
_FILTERS = [{"id": lzma.FILTER_LZMA2, "dict_size": 1 << 16}]


class Header(NamedTuple):
    epoch: int
    seq: int
    digest: bytes


def seal(header: Header, payload: bytes) -> bytes:
    epoch = header.epoch.to_bytes(EPOCH_BYTES, "little")
    message = b"".join([bytes([_FRAME]), epoch, varint(header.seq), header.digest, payload])
    return message + zlib.crc32(message).to_bytes(_CRC_BYTES, "little")


def encode(batch: Batch, epoch: int, seq: int) -> bytes:
    if len(batch) > MAX_ROWS:
        raise DataError(f"a frame holds at most {MAX_ROWS:,} rows, not {len(batch):,}")
    texts = [array.tolist() for array in batch.arrays if array.dtype == object]
    parts = [array.tobytes() for array in batch.arrays if array.dtype != object]
    body = b"".join([varint(len(batch)), *parts, json.dumps(texts).encode()])
    frame = seal(
        Header(epoch, seq, batch.schema.digest),
        lzma.compress(body, lzma.FORMAT_RAW, filters=_FILTERS),
    )
    if len(frame) > MAX_FRAME_BYTES:
        raise DataError(f"a frame takes at most {MAX_FRAME_BYTES:,} bytes")
    return frame


def _open(frame: bytes, verify: bool) -> tuple[Header, Cursor]:
    if verify and frame[:1] != bytes([_FRAME]):
        raise BadFrame("not a frame of a known version")
    if verify and zlib.crc32(frame[:-4]) != int.from_bytes(frame[-4:], "little"):
        raise BadFrame("the checksum does not match")
    cursor = Cursor(frame[:-4], 1)
    epoch = int.from_bytes(cursor.take(EPOCH_BYTES), "little")
    seq = cursor.varint()
    if seq >> SEQ_BITS:
        raise BadFrame("the sequence number is too large")
    return Header(epoch, seq, cursor.take(DIGEST_BYTES)), cursor


def read_header(frame: bytes, verify: bool = True) -> Header:
    return _open(frame, verify)[0]


def decode(frame: bytes, schema: Schema, max_bytes: int = MAX_UNPACKED_BYTES) -> Batch:
    header, cursor = _open(frame, True)
    if header.digest != schema.digest:
        raise BadFrame("the frame has another schema")
    try:
        unpacker = lzma.LZMADecompressor(lzma.FORMAT_RAW, filters=_FILTERS)
        body = Cursor(unpacker.decompress(cursor.take(cursor.left), max_bytes))
        rows = body.varint()
        fixed = {
            c.name: np.frombuffer(body.take(rows * DTYPES[c.kind].itemsize), DTYPES[c.kind]).copy()
            for c in schema.columns
            if c.kind is not Kind.TEXT
        }
        texts = iter(json.loads(body.take(body.left)))
    except (lzma.LZMAError, ValueError) as error:
        raise BadFrame(str(error)) from error
    arrays = [fixed[n] if n in fixed else np.array(next(texts), object) for n in schema.names]
    return Batch(schema, tuple(arrays))


def decode_many(frames: Sequence[bytes], schema: Schema) -> tuple[Batch, list[int]]:
    batches = [decode(frame, schema) for frame in frames]
    return Batch.concat(batches), [len(batch) for batch in batches]


def encode_schema(schema: Schema) -> bytes:
    return bytes([_SCHEMA]) + schema.to_json().encode()


def is_schema(message: bytes) -> bool:
    return message[:1] == bytes([_SCHEMA])


def decode_schema(message: bytes) -> Schema:
    return Schema.from_json(message[1:MAX_FRAME_BYTES])
