"""The CPU time of a 10 s frame of two-lead ECG, over a whole record and its learning."""

import lzma
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.bits import cut, records
from benchmarks.harness import Comparison, data_file, take_turns
from wearwire.wire import frame
from wearwire.wire.batch import Batch
from wearwire.wire.csv_size import to_csv
from wearwire.wire.learning import encode_stream
from wearwire.wire.schema import Column, Schema

RECORD = "recordings/mitdb/101.hea"
# xz is slow and even, so it gets one frame in this many.
XZ_STRIDE = 10


def run(data_dir: Path) -> Iterator[Comparison]:
    record = next(records(data_file(data_dir, RECORD)))
    batches = cut(record, 10)
    leads = Schema(tuple(Column(column.name) for column in record.schema.features))
    bare = [Batch(leads, tuple(batch[name] for name in leads.names)) for batch in batches]
    texts = [to_csv(batch) for batch in batches[::XZ_STRIDE]]
    ours, theirs = take_turns(
        lambda: encode_stream(batches),
        lambda: list(map(lzma.compress, texts)),
        3,
        time.process_time,
    )
    each = [s / len(batches) for s in ours], [s / len(texts) for s in theirs]
    yield Comparison("encode 10 s of ECG, CPU", "xz of CSV", 1, *each, "CSV ready made")

    frames, schemas = encode_stream(batches)
    named = [schemas[frame.read_header(each).digest] for each in frames]
    frame.decode(frames[0], named[0])
    for remark, same in (("the same readings", batches), ("the two leads alone", bare)):
        packed = [frame.encode(batch, 0, 0, frame.Codec.PLAIN) for batch in same]
        sides = take_turns(
            partial(_decode, frames, named),
            partial(_decode, packed, [batch.schema for batch in same]),
            clock=time.process_time,
        )
        each = [[seconds / len(batches) for seconds in side] for side in sides]
        yield Comparison("decode 10 s of ECG, CPU", "the packed layout", 0.5, *each, remark)


def _decode(frames: list[bytes], schemas: list[Schema]) -> list[Batch]:
    return list(map(frame.decode, frames, schemas))
