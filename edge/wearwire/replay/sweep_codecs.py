"""The codecs that `compress` measures: a way to write readings, and then perhaps a compressor."""

import csv
import io
import json
import lzma
import sys
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.replay.sweep_binary import FixedWidth
from wearwire.replay.sweep_channels import Channels, Flac, Pcodec, Sz3
from wearwire.replay.sweep_frames import Frames
from wearwire.wire import frame
from wearwire.wire.batch import DTYPES, MISSING_INTEGER, Batch
from wearwire.wire.csv_size import to_csv
from wearwire.wire.limits import MAX_UNPACKED_BYTES
from wearwire.wire.rounding import bounds_of
from wearwire.wire.schema import Column, Kind, Schema

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

OURS, BINARY = "wearwire", "binary"
# The package that each optional peer needs.
OPTIONAL = {"flac": "soundfile", "pcodec": "pcodec", "sz3": "pysz"}
_SMALLEST_DICTIONARY, _XZ_DICTIONARY = 1 << 12, 1 << 23


@dataclass(frozen=True)
class Compressor:
    compress: Callable[[bytes], bytes]
    decompress: Callable[[bytes], bytes]


@dataclass(frozen=True)
class SweepCodec:
    """`write` takes a batch and its seq, and returns the parts of one message; ours are frames.

    `read` also gets the batch, for its schema and for whatever the codec is not asked to carry.
    `size` is the bytes charged for the parts. `learn` is given the batch size and the seqs to be
    measured, and returns the messages that are sent once. A `lossy` codec is handed exact values.
    """

    name: str
    write: Callable[[Batch, int], list[bytes]]
    read: Callable[[list[bytes], Batch], Batch]
    size: Callable[[list[bytes]], int] = lambda parts: sum(map(len, parts))
    learn: Callable[[int, Collection[int]], list[bytes]] | None = None
    lossy: bool = False


@dataclass(frozen=True)
class CodecChain:
    format: SweepCodec
    compressor: Compressor = Compressor(bytes, bytes)


def codecs(data: Batch, exact: Batch | None = None) -> dict[str, CodecChain]:
    """By name, those that can take these rows. `exact` is the rows before they were rounded.

    The peers have their strongest usual settings.
    """
    found = {}
    for codec in frame.Codec:
        name, ours = OURS if codec is frame.Codec.AUTO else codec.value, Frames(data, codec)
        found[name] = CodecChain(SweepCodec(name, ours.write, ours.read, learn=ours.learn))
    binary = FixedWidth(data)
    found[BINARY] = CodecChain(SweepCodec(BINARY, binary.write, binary.read))
    # One compressor serves every batch, since making one costs more than a short batch does.
    packer = zstd.ZstdCompressor(level=19)
    compressors = {
        "xz": Compressor(lzma.compress, lzma.decompress),
        "lzma": Compressor(raw_lzma, partial(lzma.decompress, **_raw_lzma(_XZ_DICTIONARY))),
        "zlib": Compressor(partial(zlib.compress, level=9), zlib.decompress),
        "zstd": Compressor(partial(packer.compress, mode=packer.FLUSH_FRAME), zstd.decompress),
    }
    for text in (
        SweepCodec("csv", _write_csv, _read_csv),
        SweepCodec("json", _write_json, _read_json),
    ):
        found[text.name] = CodecChain(text)
        found |= {f"{name}-{text.name}": CodecChain(text, it) for name, it in compressors.items()}
    peers = (peer for peer in _numeric_peers(data, exact) if find_spec(OPTIONAL[peer.name]))
    return found | {peer.name: CodecChain(peer) for peer in peers}


def raw_lzma(text: bytes) -> bytes:
    """LZMA without xz's container of some 60 bytes, and with no more dictionary than it needs."""
    size = min(max(len(text), _SMALLEST_DICTIONARY), _XZ_DICTIONARY)
    return lzma.compress(text, **_raw_lzma(size))


def _raw_lzma(dictionary: int) -> dict[str, Any]:
    # By default LZMA expects fields of four bytes; pb=0 suits text.
    settings = {"id": lzma.FILTER_LZMA1, "dict_size": dictionary, "pb": 0}
    return {"format": lzma.FORMAT_RAW, "filters": [settings]}


def _numeric_peers(data: Batch, exact: Batch | None) -> Iterator[SweepCodec]:
    channels = Channels(data)
    if Flac.takes(channels):
        flac = Flac(channels)
        yield SweepCodec("flac", flac.write, flac.read, flac.size)
    if channels.bits and data.schema.holds_signals:
        pcodec = Pcodec(channels)
        yield SweepCodec("pcodec", pcodec.write, pcodec.read)
    else:
        yield SweepCodec("pcodec", _write_pcodec, _read_pcodec)
    bounds = bounds_of(data.schema.columns)
    if channels.bits and exact is not None and bounds:
        sz3 = Sz3(Channels(exact), bounds, exact)
        yield SweepCodec("sz3", sz3.write, sz3.read, lossy=True)


def _write_csv(batch: Batch, seq: int) -> list[bytes]:
    return [to_csv(batch)]


def _read_csv(parts: list[bytes], like: Batch) -> Batch:
    csv.field_size_limit(MAX_UNPACKED_BYTES)
    lines = csv.reader(io.StringIO(parts[0].decode(), newline=""))
    return _from_rows([[field or None for field in line or [""]] for line in lines], like.schema)


def _write_json(batch: Batch, seq: int) -> list[bytes]:
    names = batch.schema.names
    rows = zip(*[_values(batch, name) for name in names], strict=True)
    return [_compact([dict(zip(names, row, strict=True)) for row in rows])]


def _read_json(parts: list[bytes], like: Batch) -> Batch:
    return _from_rows([list(reading.values()) for reading in json.loads(parts[0])], like.schema)


def _write_pcodec(batch: Batch, seq: int) -> list[bytes]:
    """A part for each column, with no charge for their lengths. pcodec has no text: zlib has it."""
    from pcodec import ChunkConfig, standalone

    return [
        zlib.compress(_compact(array.tolist()))
        if array.dtype == object
        else standalone.simple_compress(_for_pcodec(array), ChunkConfig())
        for array in batch.arrays
    ]


def _read_pcodec(parts: list[bytes], like: Batch) -> Batch:
    from pcodec import standalone

    arrays = [
        _array(json.loads(zlib.decompress(part)), column)
        if column.kind is Kind.TEXT
        else np.asarray(standalone.simple_decompress(part)).astype(DTYPES[column.kind])
        for part, column in zip(parts, like.schema.columns, strict=True)
    ]
    return Batch(like.schema, tuple(arrays))


def _for_pcodec(array: NDArray[Any]) -> NDArray[Any]:
    """Whole numbers go as integers, which pcodec packs better."""
    if array.dtype.kind == "M":
        return array.astype(np.int64)
    with np.errstate(invalid="ignore"):
        whole = array.astype(np.int32)
    return whole if whole.astype(array.dtype).tobytes() == array.tobytes() else array.copy()


def _compact(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def _values(batch: Batch, name: str) -> list[Any]:
    array, kind = batch[name], batch.schema[name].kind
    if kind is Kind.CATEGORY:
        array = batch.texts(name)
    elif kind is Kind.TIMESTAMP:
        array = np.datetime_as_string(array, unit="auto")
    values = array.astype(object)
    values[batch.missing(name)] = None
    return list(values)


def _from_rows(rows: list[list[Any]], schema: Schema) -> Batch:
    return Batch(schema, tuple(map(_array, zip(*rows, strict=True), schema.columns)))


def _array(values: Sequence[Any], column: Column) -> NDArray[Any]:
    if column.kind is Kind.CATEGORY:
        codes = {category: code for code, category in enumerate(column.categories)}
        values = [codes.get(value, -1) for value in values]
    elif column.kind is Kind.INTEGER:
        values = [MISSING_INTEGER if value is None else value for value in values]
    return np.array(values, DTYPES[column.kind])
