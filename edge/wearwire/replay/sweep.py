"""Bytes, speed and waiting for each codec and batch size, from round trips that are checked."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from wearwire.replay.choices import publish_bytes
from wearwire.replay.sweep_codecs import BINARY, SweepCodec, codecs
from wearwire.wire import topics
from wearwire.wire.batch import Batch
from wearwire.wire.csv_size import csv_bytes, to_csv
from wearwire.wire.errors import WearwireError
from wearwire.wire.frame import header_bytes, uses_lzma
from wearwire.wire.receipts import Receipt
from wearwire.wire.rounding import MaxError, bounded, rounded

T = TypeVar("T")

# Long batches vary little from one to the next, so fewer of them are measured.
SAMPLE_ROWS = 16_384
_DEVICE = "device-1"


@dataclass(frozen=True)
class Measurement:
    """Sizes include the header and codebooks. Speeds are for one batch a call, in CPU time.

    `ratio` is against the same rows as CSV, and `binary_ratio` against them as fixed-width samples.
    `max_error` is the most that a value moved. `prd` is the errors' root mean square, in percent of
    the standard deviation, averaged over the columns that may move.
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
    prd: float
    lzma_share: float | None
    encode_rows_per_second: float
    decode_rows_per_second: float
    wait_seconds: float


class _Error(NamedTuple):
    largest: float
    prd: float


class Stream:
    """One device's readings, as they are and as they are sent, and the codecs that take them."""

    def __init__(self, exact: Batch, max_error: MaxError = None) -> None:
        self.exact = exact
        self.data = rounded(exact, bounded(exact.schema, max_error)) if max_error else exact
        self.codecs = codecs(self.data, exact)
        self._spreads = {
            column.name: spread
            for column in self.data.schema.columns
            if column.max_error and (spread := _spread(exact.numbers(column.name))) is not None
        }

    def errors(self, seqs: Iterable[int], size: int, received: Iterable[Batch]) -> list[_Error]:
        """For each column that may move, over the batches that have these seqs."""
        if not self._spreads:
            return []
        exact = Batch.concat([_cut(self.exact, seq, size) for seq in seqs])
        back, found = Batch.concat(list(received)), []
        for name, spread in self._spreads.items():
            finite = np.isfinite(exact.numbers(name))
            if len(moved := np.abs(back[name][finite] - exact[name][finite]).astype(float)):
                prd = 100 * math.sqrt(np.mean(moved**2)) / spread if spread else math.nan
                found.append(_Error(float(moved.max()), prd))
        return found


@dataclass
class _Totals:
    """One codec's sums over the streams. What is sent once counts by the share of rows measured."""

    frames: int = 0
    lzma_frames: int = 0
    sent: float = 0
    wire: float = 0
    encode_seconds: float = 0
    decode_seconds: float = 0
    errors: list[_Error] = field(default_factory=list)


def sample(
    data: Batch, batch_rows: int, most: int, most_rows: int = SAMPLE_ROWS
) -> dict[int, Batch]:
    """Up to `most` full batches from start to end of the data, by the seq that each would have."""
    total = max(len(data) // batch_rows, 1)
    count = min(total, most, max(most_rows // batch_rows, 1))
    seqs = np.linspace(0, total - 1, count).round().astype(int).tolist()
    return {seq: _cut(data, seq, batch_rows) for seq in seqs}


def sweep(
    streams: Sequence[Stream],
    sizes: Sequence[int],
    names: Sequence[str],
    period: float = 1.0,
    most_batches: int = 40,
    most_rows: int = SAMPLE_ROWS,
) -> Iterator[Measurement]:
    """`period` is the seconds between one device's readings. The limits are for each stream."""
    for size in sizes:
        sampled = [(s, sample(s.data, size, most_batches, most_rows)) for s in streams]
        each = [(stream, batch) for stream, batches in sampled for batch in batches.values()]
        rows = sum(len(batch) for _, batch in each)
        samples = sum(_samples(batch) for _, batch in each)
        text_bytes = sum(csv_bytes(batch) for _, batch in each)
        binary_bytes = sum(sum(map(len, s.codecs[BINARY].format.write(b, 0))) for s, b in each)
        # Writing and reading the text is done once, and charged to each of its compressors.
        for _, group in groupby(names, lambda name: streams[0].codecs[name].format):
            totals = {name: _Totals() for name in group}
            for stream, batches in sampled:
                _measure(stream, size, batches, totals)
            for name, total in totals.items():
                prds = [error.prd for error in total.errors if math.isfinite(error.prd)]
                ours = streams[0].codecs[name].format.learn is not None
                yield Measurement(
                    codec=name,
                    batch_rows=size,
                    rows_measured=rows,
                    bytes_per_row=total.sent / rows,
                    wire_bytes_per_row=total.wire / rows,
                    bits_per_sample=8 * total.sent / samples if samples else math.nan,
                    ratio=text_bytes / total.sent,
                    binary_ratio=binary_bytes / total.sent,
                    max_error=max((error.largest for error in total.errors), default=0.0),
                    prd=sum(prds) / len(prds) if prds else 0.0,
                    lzma_share=total.lzma_frames / total.frames if ours else None,
                    encode_rows_per_second=rows / total.encode_seconds,
                    decode_rows_per_second=rows / total.decode_seconds,
                    wait_seconds=(max(len(batch) for _, batch in each) - 1) * period,
                )


def wire_bytes(seq: int, frame_bytes: int) -> int:
    """A frame and its own receipt as MQTT 3.1.1 packets at QoS 0, on the device's connection."""
    receipt_bytes = len(Receipt(0, [seq]).to_bytes())
    return _packet_bytes(topics.up, frame_bytes) + _packet_bytes(topics.down, receipt_bytes)


def _measure(
    stream: Stream, size: int, batches: dict[int, Batch], totals: dict[str, _Totals]
) -> None:
    """Add one stream to the totals of codecs that share a format."""
    form = stream.codecs[next(iter(totals))].format
    share = sum(map(len, batches.values())) / len(stream.data)
    start = time.thread_time()
    once = form.learn(size, batches) if form.learn else []
    learn_seconds = (time.thread_time() - start) * share
    if form.lossy:
        batches = {seq: _cut(stream.exact, seq, size) for seq in batches}
    written, read, write_seconds, read_seconds = _round_trip(form, batches)
    for name, total in totals.items():
        compressor = stream.codecs[name].compressor
        packed, pack_seconds = _timed(_each(compressor.compress, written))
        unpacked, unpack_seconds = _timed(_each(compressor.decompress, packed))
        if unpacked != written:
            raise WearwireError(f"{name} did not return the bytes that it was given")
        messages = list(_messages(form, batches, packed))
        total.frames += len(messages)
        total.lzma_frames += sum(uses_lzma(f) for parts in packed for f in parts if form.learn)
        total.sent += sum(length for _, length in messages) + share * sum(map(len, once))
        total.wire += sum(wire_bytes(*message) for message in messages)
        total.wire += share * sum(_packet_bytes(topics.up, len(message)) for message in once)
        total.encode_seconds += learn_seconds + write_seconds + pack_seconds
        total.decode_seconds += read_seconds + unpack_seconds
        total.errors += stream.errors(batches, size, read)


def _round_trip(
    form: SweepCodec, batches: dict[int, Batch]
) -> tuple[list[list[bytes]], list[Batch], float, float]:
    seq, last = next(reversed(batches.items()))
    # A short batch beforehand takes the imports, the compiler and the caches out of the timing.
    form.read(form.write(short := last.take(slice(256)), seq), short)
    written, write_seconds = _timed(form.write(batch, seq) for seq, batch in batches.items())
    read, read_seconds = _timed(map(form.read, written, batches.values()))
    for batch, back in zip(batches.values(), read, strict=True):
        # Text has one spelling for every NaN, and CSV one for empty and missing text.
        if back != batch and not form.lossy and (form.learn or to_csv(back) != to_csv(batch)):
            raise WearwireError(f"{form.name} did not return the readings that it was given")
    return written, read, write_seconds, read_seconds


def _messages(
    form: SweepCodec, seqs: Iterable[int], packed: list[list[bytes]]
) -> Iterator[tuple[int, int]]:
    """Each message's seq and bytes. Ours hold their header; the others are charged the same."""
    for seq, parts in zip(seqs, packed, strict=True):
        if form.learn:
            yield from enumerate(map(len, parts), seq)
        else:
            yield seq, header_bytes(seq) + form.size(parts)


def _packet_bytes(topic: Callable[[str, str], str], payload_bytes: int) -> int:
    return publish_bytes(topic(topics.DEFAULT_STREAM, _DEVICE), payload_bytes)


def _cut(data: Batch, seq: int, batch_rows: int) -> Batch:
    return data.take(slice(seq * batch_rows, (seq + 1) * batch_rows))


def _samples(batch: Batch) -> int:
    channels = batch.schema.features or batch.schema.columns
    return sum(int((~batch.missing(column.name)).sum()) for column in channels)


def _spread(values: NDArray[np.float64]) -> float | None:
    finite = values[np.isfinite(values)]
    return float(finite.std()) if len(finite) else None


def _each(work: Callable[[bytes], bytes], batches: list[list[bytes]]) -> Iterator[list[bytes]]:
    return (list(map(work, parts)) for parts in batches)


def _timed(work: Iterator[T]) -> tuple[list[T], float]:
    start = time.thread_time()
    results = list(work)
    return results, max(time.thread_time() - start, 1e-9)
