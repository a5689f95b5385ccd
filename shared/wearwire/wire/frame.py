"""Frames and schema messages. docs/wire-format.md gives every byte.

A frame decodes alone, given its schema, to exactly the values that were encoded.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple, NoReturn

import numpy as np

from wearwire.wire import envelope
from wearwire.wire.batch import Batch
from wearwire.wire.cells import CellConverter
from wearwire.wire.cursor import Cursor, varint
from wearwire.wire.envelope import COMPRESSED, CRC_BYTES, MessageKind
from wearwire.wire.errors import BadFrame, DataError
from wearwire.wire.limits import MAX_FRAME_BYTES, MAX_ROWS, MAX_UNPACKED_BYTES
from wearwire.wire.packing.codes import Integers
from wearwire.wire.packing.columns import pack, unpack
from wearwire.wire.schema import DIGEST_BYTES, Schema
from wearwire.wire.signals import codebook, reading, writing

EPOCH_BYTES = 4
EPOCH_BITS = 8 * EPOCH_BYTES
SEQ_BITS = 56
_CELL_BYTES = 8
_LZMA_TEXT_BYTES = 48
# Frames are worked on together up to this many cells. With more, the allocator hands the
# temporaries back to the system each time, and the page faults cost more than numpy's calls.
_GROUP_CELLS = 1 << 14
# Below this, the signal layout saves too few bytes for the time that it takes.
SIGNAL_ROWS = 16


class Codec(StrEnum):
    """How frames are coded. `LZMA` and `PLAIN` pack the columns, then always or never compress.

    `AUTO` takes the smaller of those, or the signal layout where that is smaller still.
    """

    AUTO = "auto"
    LZMA = "lzma"
    PLAIN = "plain"

    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        raise DataError(f"the codec is one of {', '.join(cls)}, not {value!r}")


class Header(NamedTuple):
    """`seq` counts a spool's frames from 0, and `digest` names the schema."""

    epoch: int
    seq: int
    digest: bytes


_converter = lru_cache(maxsize=16)(CellConverter)


def header_bytes(seq: int) -> int:
    """What any payload would need around it: version, epoch, seq, digest and checksum."""
    return 1 + len(_spell(0, seq, bytes(DIGEST_BYTES))) + CRC_BYTES


def most_rows(schema: Schema) -> int:
    """The rows that fit a frame whatever their numbers, if they hold little text."""
    return min(MAX_ROWS, (MAX_FRAME_BYTES - 64) // (_CELL_BYTES * len(schema.columns)))


def encode(batch: Batch, epoch: int, seq: int, codec: Codec = Codec.AUTO) -> bytes:
    """Raises DataError past a limit, or for a batch that does not fit its schema."""
    return encode_many([batch], [(epoch, seq)], codec)[0]


def encode_many(
    batches: Sequence[Batch], numbers: Sequence[tuple[int, int]], codec: Codec = Codec.AUTO
) -> list[bytes]:
    """A frame for each batch and its (epoch, seq). Batches of one size are packed together.

    Only a frame in the signal layout names a schema that has a codebook.
    """
    alike, codec = defaultdict(list), Codec(codec)
    for index, batch in enumerate(batches):
        alike[batch.schema.without_codebook, len(batch)].append(index)
    frames = [b""] * len(batches)
    for (schema, rows), similar in alike.items():
        if fault := _too_many(rows, schema, MAX_UNPACKED_BYTES):
            raise DataError(fault)
        converter = _converter(schema)
        for group in _groups(similar, rows * len(schema.columns)):
            cells, texts = converter.of([batches[index] for index in group])
            packed = pack(cells, converter.floats) if rows else [b""] * len(group)
            for at, index in enumerate(group):
                coded, signal = batches[index].schema, None
                if codec is Codec.AUTO and rows >= SIGNAL_ROWS and coded.holds_signals:
                    signal = writing.write(cells[at], coded)
                head = _spell(*numbers[index], schema.digest) + varint(rows)
                frames[index] = _seal(head, texts[at], packed[at], cells[at], codec)
                if signal is not None and len(signal) < len(packed[at]):
                    head = _spell(*numbers[index], coded.digest) + varint(rows)
                    wordy = len(texts[at]) >= _LZMA_TEXT_BYTES
                    other = envelope.seal(MessageKind.SIGNAL_FRAME, head, texts[at] + signal, wordy)
                    frames[index] = min(frames[index], other, key=len)
    return frames


def is_signal(frame: bytes) -> bool:
    return frame[0] & ~COMPRESSED == MessageKind.SIGNAL_FRAME


def uses_lzma(frame: bytes) -> bool:
    return bool(frame[0] & COMPRESSED)


def cells_of(batch: Batch) -> Integers:
    """The 64-bit patterns that a frame would hold, by column and row."""
    cells: Integers = _converter(batch.schema.without_codebook).of([batch])[0][0]
    return cells


def read_header(frame: bytes, verify: bool = True) -> Header:
    """Without `verify`, the version and checksum go unchecked, so a damaged frame can be named."""
    return _open(frame, verify)[0]


def renumber(frame: bytes, epoch: int, seq: int) -> bytes:
    """The same frame under another epoch and seq."""
    header, cursor = _open(frame, verify=True)
    head = frame[:1] + _spell(epoch, seq, header.digest)
    return envelope.with_checksum(head + cursor.take(cursor.left))


def unpacked_bytes(frame: bytes, schema: Schema) -> int:
    """The bytes of the frame's cells and of its unpacked body, read from its head alone."""
    _, cursor = _open(frame, verify=False)
    return cursor.varint() * _CELL_BYTES * len(schema.columns) + envelope.body_bytes(cursor)


def most_unpacked_bytes(batch: Batch, text_bytes: int) -> int:
    """What `unpacked_bytes` will not exceed for a batch with this much text, once it is encoded."""
    return 2 * len(batch) * _CELL_BYTES * len(batch.schema.columns) + text_bytes


def decode(frame: bytes, schema: Schema, max_bytes: int = MAX_UNPACKED_BYTES) -> Batch:
    """Raises only BadFrame. `max_bytes` bounds the cells, and the unpacked body."""
    return decode_many([frame], schema, max_bytes)[0]


def decode_many(
    frames: Sequence[bytes],
    schema: Schema,
    max_bytes: int = MAX_UNPACKED_BYTES,
    find: Callable[[bytes], Schema | None] | None = None,
) -> tuple[Batch, list[int]]:
    """The frames end to end, and each one's rows. Much quicker than one at a time.

    `find` gives a schema by its digest, for frames that name this one with another codebook.
    """
    given, schema = schema, schema.without_codebook
    converter, columns = _converter(schema), len(schema.columns)
    rows, texts, bodies, named = [], [], [], []
    for frame in frames:
        header, cursor = _open(frame, verify=True)
        own: Schema | None = schema
        if header.digest != schema.digest:
            own = given if header.digest == given.digest else find and find(header.digest)
        if own is None or (own is not schema and own.without_codebook.digest != schema.digest):
            raise BadFrame("the frame was encoded with another schema")
        named.append(own)
        rows.append(cursor.varint())
        if fault := _too_many(rows[-1], schema, max_bytes):
            raise BadFrame(fault)
        bodies.append(envelope.open_body(cursor, max_bytes))
        texts.append(converter.read_texts(bodies[-1], rows[-1]))

    pieces = [np.empty((columns, 0), np.int64)] * (len(frames) + 1)
    packed = []
    for index, frame in enumerate(frames):
        layout = frame[0] & ~COMPRESSED if rows[index] else MessageKind.PLAIN_FRAME
        if layout == MessageKind.PACKED_FRAME:
            packed.append(index)
        elif layout == MessageKind.SIGNAL_FRAME:
            pieces[index] = reading.read(bodies[index], rows[index], named[index])
        else:
            pieces[index] = _read_plain(bodies[index], rows[index], columns)
    for group in _alike(packed, rows, columns):
        counts = np.array([rows[index] for index in group])
        cells = unpack([bodies[index] for index in group], counts, converter.floats)
        for index, padded in zip(group, cells, strict=True):
            pieces[index] = padded[:, : rows[index]]
    joined = np.concatenate(pieces, axis=1, out=np.empty((columns, sum(rows)), np.int64))
    return converter.batch(joined, texts or [[]], rows or [0]), rows


def encode_schema(schema: Schema) -> bytes:
    body = schema.to_json().encode()
    if len(body) > MAX_FRAME_BYTES:
        raise DataError(f"a schema of {len(body):,} bytes; the limit is {MAX_FRAME_BYTES:,}")
    return envelope.seal(MessageKind.SCHEMA, b"", body, try_lzma=True)


def is_schema(message: bytes) -> bool:
    return bool(message) and message[0] & ~COMPRESSED == MessageKind.SCHEMA


def decode_schema(message: bytes) -> Schema:
    envelope.verify(message, MessageKind.SCHEMA)
    body = envelope.open_body(envelope.contents(message), MAX_FRAME_BYTES)
    text = body.take(body.left)
    schema = Schema.from_json(text)
    # Spelled otherwise, its digest would never match the one in its sender's frames.
    if schema.to_json().encode() != text:
        raise BadFrame("the schema is not in its canonical spelling")
    # Refused here, a faulty codebook is read once and not for each frame that names it.
    codebook.of(schema)
    return schema


def _seal(head: bytes, texts: bytes, packed: bytes, cells: Integers, codec: Codec) -> bytes:
    if len(packed) < cells.nbytes:
        message, body = MessageKind.PACKED_FRAME, texts + packed
    else:
        message, body = MessageKind.PLAIN_FRAME, texts + cells.T.tobytes()
    if len(body) > MAX_UNPACKED_BYTES:
        raise DataError(f"a body of {len(body):,} bytes; the limit is {MAX_UNPACKED_BYTES:,}")
    if codec is not Codec.AUTO:
        return envelope.seal(message, head, body, try_lzma=False, force=codec is Codec.LZMA)
    try_lzma = len(texts) >= _LZMA_TEXT_BYTES or envelope.looks_compressible(body)
    return envelope.seal(message, head, body, try_lzma)


def _spell(epoch: int, seq: int, digest: bytes) -> bytes:
    if epoch >> EPOCH_BITS or seq >> SEQ_BITS:
        raise DataError(f"an epoch takes {EPOCH_BITS} bits and a seq {SEQ_BITS}, with no sign")
    return epoch.to_bytes(EPOCH_BYTES, "little") + varint(seq) + digest


def _open(frame: bytes, verify: bool) -> tuple[Header, Cursor]:
    if verify:
        envelope.verify(
            frame, MessageKind.PACKED_FRAME, MessageKind.PLAIN_FRAME, MessageKind.SIGNAL_FRAME
        )
    cursor = envelope.contents(frame)
    epoch, seq = int.from_bytes(cursor.take(EPOCH_BYTES), "little"), cursor.varint()
    if seq >> SEQ_BITS:
        raise BadFrame(f"the sequence number is longer than {SEQ_BITS} bits")
    return Header(epoch, seq, cursor.take(DIGEST_BYTES)), cursor


def _too_many(rows: int, schema: Schema, max_bytes: int) -> str | None:
    most = min(MAX_ROWS, max_bytes // (_CELL_BYTES * len(schema.columns)))
    if rows > most:
        return f"{rows:,} rows; a frame of {len(schema.columns):,} columns holds at most {most:,}"
    return None


def _read_plain(body: Cursor, rows: int, columns: int) -> Integers:
    if body.left != rows * columns * _CELL_BYTES:
        raise BadFrame(f"{body.left:,} bytes do not make {rows:,} rows of {columns:,} cells")
    return np.frombuffer(body.take(body.left), np.int64).reshape(rows, columns).T


def _alike(indexes: list[int], rows: list[int], columns: int) -> Iterator[list[int]]:
    """Groups of frames near enough in length that padding them to the longest wastes little."""
    by_size = defaultdict(list)
    for index in indexes:
        by_size[((max(rows[index], 16) - 1).bit_length() + 1) // 2].append(index)
    for size, similar in by_size.items():
        yield from _groups(similar, columns << 2 * size)


def _groups(indexes: list[int], cells: int) -> list[list[int]]:
    most = max(_GROUP_CELLS // max(cells, 1), 1)
    return [indexes[start : start + most] for start in range(0, len(indexes), most)]
