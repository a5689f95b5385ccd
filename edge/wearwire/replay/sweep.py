"""Bytes, speed and waiting for each codec and batch size, from round trips that are checked."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeVar

import numpy as np

from wearwire.replay.sweep_binary import FixedWidth
from wearwire.replay.sweep_codecs import OURS, Codec, SweepCodec
from wearwire.wire import topics
from wearwire.wire.batch import Batch
from wearwire.wire.csv_size import csv_bytes, to_csv
from wearwire.wire.cursor import varint
from wearwire.wire.errors import WearwireError
from wearwire.wire.frame import header_bytes
from wearwire.wire.receipts import Receipt

T = TypeVar("T")

# Long batches vary little from one to the next, so fewer of them are measured.
_SAMPLE_ROWS = 16_384
_DEVICE = "device-1"


@dataclass(frozen=True)
class Measurement:
    """Sizes include the frame header. Speeds are for one batch a call, in CPU time.

    `ratio` is against the same rows as CSV, and `binary_ratio` against them as fixed-width samples.
    """

    codec: str
    batch_rows: int
    rows_measured: int
    bytes_per_row: float
    wire_bytes_per_row: float
    bits_per_sample: float
    ratio: float
    binary_ratio: float
    max_error: float
    encode_rows_per_second: float
    decode_rows_per_second: float
    wait_seconds: float


def sample(data: Batch, batch_rows: int, most: int) -> dict[int, Batch]:
    """Up to `most` full batches from start to end of the data, by the seq that each would have."""
    total = max(len(data) // batch_rows, 1)
    count = min(total, most, max(_SAMPLE_ROWS // batch_rows, 1))
    seqs = np.linspace(0, total - 1, count).round().astype(int).tolist()
    return {seq: data.take(slice(seq * batch_rows, (seq + 1) * batch_rows)) for seq in seqs}


def sweep(
    data: Batch,
    sizes: Sequence[int],
    codecs: Mapping[str, Codec],
    period: float = 1.0,
    most_batches: int = 40,
) -> Iterator[Measurement]:
    """`period` is the seconds between one device's readings."""
    binary, channels = FixedWidth(data), data.schema.features or data.schema.columns
    for size in sizes:
        batches = sample(data, size, most_batches)
        rows = sum(map(len, batches.values()))
        text_bytes = sum(map(csv_bytes, batches.values()))
        binary_bytes = sum(len(part) for b in batches.values() for part in binary.write(b, 0))
        samples = sum(int((~b.missing(c.name)).sum()) for b in batches.values() for c in channels)
        # Writing and reading the text is done once, and charged to each of its compressors.
        for form, names in groupby(codecs, lambda name: codecs[name].format):
            written, write_seconds, read_seconds = _round_trip(form, batches)
            for name in names:
                compressor = codecs[name].compressor
                packed, pack_seconds = _timed(_each(compressor.compress, written))
                unpacked, unpack_seconds = _timed(_each(compressor.decompress, packed))
                if unpacked != written:
                    raise WearwireError(f"{name} did not return the bytes that it was given")
                messages = list(_messages(name, batches, packed))
                sent = sum(length for _, length in messages)
                yield Measurement(
                    codec=name,
                    batch_rows=size,
                    rows_measured=rows,
                    bytes_per_row=sent / rows,
                    wire_bytes_per_row=sum(wire_bytes(*message) for message in messages) / rows,
                    bits_per_sample=8 * sent / samples if samples else math.nan,
                    ratio=text_bytes / sent,
                    binary_ratio=binary_bytes / sent,
                    # A round trip that changed any value has been refused above.
                    max_error=0.0,
                    encode_rows_per_second=rows / (write_seconds + pack_seconds),
                    decode_rows_per_second=rows / (read_seconds + unpack_seconds),
                    wait_seconds=(min(size, len(data)) - 1) * period,
                )


def wire_bytes(seq: int, frame_bytes: int) -> int:
    """A frame and its own receipt as MQTT 3.1.1 packets at QoS 0, on the device's connection."""
    packets = (
        (topics.up(topics.DEFAULT_STREAM, _DEVICE), frame_bytes),
        (topics.down(topics.DEFAULT_STREAM, _DEVICE), len(Receipt(0, [seq]).to_bytes())),
    )
    lengths = [2 + len(topic) + payload for topic, payload in packets]
    return sum(1 + len(varint(length)) + length for length in lengths)


def _round_trip(
    form: SweepCodec, batches: dict[int, Batch]
) -> tuple[list[list[bytes]], float, float]:
    first = next(iter(batches.values()))
    # One row beforehand takes the imports and the caches out of the timing.
    form.read(form.write(first.take(slice(1)), 0), first.schema)
    written, write_seconds = _timed(form.write(batch, seq) for seq, batch in batches.items())
    read, read_seconds = _timed(form.read(parts, first.schema) for parts in written)
    for batch, back in zip(batches.values(), read, strict=True):
        # Text has one spelling for every NaN, and CSV one for empty and missing text.
        if back != batch and (form.name == OURS or to_csv(back) != to_csv(batch)):
            raise WearwireError(f"{form.name} did not return the readings that it was given")
    return written, write_seconds, read_seconds


def _messages(
    codec: str, seqs: Iterable[int], packed: list[list[bytes]]
) -> Iterator[tuple[int, int]]:
    """Each message's seq and bytes. Ours hold their header; the others are charged the same."""
    for seq, parts in zip(seqs, packed, strict=True):
        if codec == OURS:
            yield from enumerate(map(len, parts), seq)
        else:
            yield seq, header_bytes(seq) + sum(map(len, parts))


def _each(work: Callable[[bytes], bytes], batches: list[list[bytes]]) -> Iterator[list[bytes]]:
    return (list(map(work, parts)) for parts in batches)


def _timed(work: Iterator[T]) -> tuple[list[T], float]:
    start = time.thread_time()
    results = list(work)
    return results, max(time.thread_time() - start, 1e-9)
