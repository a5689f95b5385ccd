"""Bits a sample on whole recordings: `python -m benchmarks.bits RECORDINGS [WORD ...]`.

Our side is every byte that a device publishes: frames with their headers, clock and annotations,
and each schema and codebook. A peer is charged the same header, and codes the samples alone.
"""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import wearwire.api as ww
from wearwire.replay.sweep import Stream
from wearwire.wire import frame
from wearwire.wire.batch import Batch
from wearwire.wire.learning import encode_stream
from wearwire.wire.schema import Role

LOSSLESS = (
    "mitdb",
    "vfdb",
    "cpsc2021",
    "wfdb-formats/drive17a",
    "edf/short_psg.edf",
    "edf/short_psg.bdf",
    "edf/test_reduced.edf",
    "edf/test_edf_overlapping_annotations.edf",
    "e4",
)
SEVERAL_RATES = ("wfdb-formats/drive17a", "edf/short_psg.edf", "edf/test_reduced.edf", "e4")
SECONDS = (1, 10)
MICROVOLTS = (10, 25, 50)


def cut(data: Batch, seconds: float) -> list[Batch]:
    rows = min(round(seconds / data.schema.period), frame.most_rows(data.schema))
    return [data.take(slice(start, start + rows)) for start in range(0, len(data), rows)]


def our_bytes(batches: list[Batch], headers: bool = True) -> int:
    frames, schemas = encode_stream(batches)
    back, _ = frame.decode_many(frames, batches[0].schema, find=schemas.get)
    if back != Batch.concat(batches):
        raise AssertionError("the frames do not decode to their readings")
    sent = sum(map(len, frames)) + sum(len(frame.encode_schema(s)) for s in schemas.values())
    return sent - (0 if headers else sum(map(frame.header_bytes, range(len(frames)))))


def peer_bytes(stream: Stream, name: str, batches: list[Batch]) -> int:
    form = stream.codecs[name].format
    return sum(frame.header_bytes(n) + form.size(form.write(b, n)) for n, b in enumerate(batches))


def samples(data: Batch) -> int:
    return sum(int((~data.missing(column.name)).sum()) for column in data.schema.features)


def records(source: Path) -> Iterator[Batch]:
    return ww.load(source).table.subject_batches()


def lossless(found: Iterable[Batch]) -> Iterator[str]:
    totals, count = {seconds: Counter[str]() for seconds in SECONDS}, 0
    for record in found:
        stream, count = Stream(record), count + samples(record)
        for seconds, total in totals.items():
            batches = cut(record, seconds)
            total["ours"] += our_bytes(batches)
            total.update({peer: peer_bytes(stream, peer, batches) for peer in ("flac", "pcodec")})
    for seconds, total in totals.items():
        fewer = 1 - total["ours"] / min(total["flac"], total["pcodec"])
        bits = " | ".join(f"{8 * size / count:.2f}" for size in total.values())
        yield f"{seconds} s | {bits} | {fewer:.1%}"


def bounded(found: Iterable[Batch], microvolts: int) -> str:
    """Frames of 10 s. SZ3 gains from length, so it also gets each record whole."""
    total, count = Counter[str](), 0
    for record in found:
        stream, count = Stream(record, microvolts / 1000), count + samples(record)
        batches = cut(stream.data, 10)
        total["ours"] += our_bytes(batches)
        total["sz3"] += peer_bytes(stream, "sz3", cut(record, 10))
        total["whole"] += peer_bytes(stream, "sz3", [record])
        total["pcodec"] += peer_bytes(stream, "pcodec", batches)
    return " | ".join(f"{8 * size / count:.2f}" for size in total.values())


def several_rates(record: Batch) -> Iterator[str]:
    """The bytes of the channels together, over those of each alone with its clock; no headers."""
    clock = record.schema[record.schema.named(Role.TIME)]

    def only(batch: Batch, columns: tuple) -> Batch:
        schema = replace(batch.schema, columns=(clock, *columns))
        return Batch(schema, tuple(batch[name] for name in schema.names))

    for seconds in SECONDS:
        batches = [only(batch, record.schema.features) for batch in cut(record, seconds)]
        alone = 0
        for column in record.schema.features:
            own = [only(b.take(~b.missing(column.name)), (column,)) for b in batches]
            alone += our_bytes(some, headers=False) if (some := list(filter(len, own))) else 0
        yield f"{our_bytes(batches, headers=False) / alone:.2f}"


def main() -> None:
    folder, words = Path(sys.argv[1]), sys.argv[2:]

    def wanted(title: str) -> bool:
        return not words or any(word in title for word in words)

    print("| lossless | frames | wearwire | FLAC | pcodec | fewer than the best |")
    for name in filter(lambda name: wanted(f"lossless {name}"), LOSSLESS):
        for line in lossless(records(folder / name)):
            print(f"| {name} | {line} |", flush=True)
    print("| mitdb within | wearwire | SZ3 | SZ3, whole records | rounding, then pcodec |")
    for bound in filter(lambda bound: wanted(f"within {bound}"), MICROVOLTS):
        print(f"| {bound} µV | {bounded(records(folder / 'mitdb'), bound)} |", flush=True)
    print("| several rates, over one by one | 1 s | 10 s |")
    for name in filter(lambda name: wanted(f"rates {name}"), SEVERAL_RATES):
        ratios = several_rates(next(records(folder / name)))
        print(f"| {name} | {' | '.join(ratios)} |", flush=True)


if __name__ == "__main__":
    main()
