"""Encoding a frame of 256 rows against xz and raw LZMA of the same rows as CSV, in CPU time."""

import lzma
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path

from benchmarks.harness import Comparison, data_file, take_turns
from wearwire.replay.sweep import sample
from wearwire.replay.sweep_codecs import raw_lzma
from wearwire.tables import open_table
from wearwire.wire.batch import Batch
from wearwire.wire.csv_size import to_csv
from wearwire.wire.frame import encode

ROWS, BATCHES = 256, 40
FILES = {
    "Pima": "diabetes.csv",
    "Debrecen": "messidor_features.arff",
    "EEG": "eeg_eye_state.arff",
    "cardio": "cardio_train.csv",
    "Daphnet": "daphnet.csv.gz",
    "RFID": "older_people_rfid.csv.gz",
}


def run(data_dir: Path) -> Iterator[Comparison]:
    for name, file in FILES.items():
        found = sample(open_table(data_file(data_dir, file)).read(), ROWS, BATCHES)
        # A short file's batches come round again, so that every round is as long.
        batches = dict(zip(range(BATCHES), cycle(found.values()), strict=False))
        # The peer is handed its text ready made, while our side starts from the arrays.
        texts = [to_csv(batch) for batch in batches.values()]
        for peer, compress, goal in (("xz", lzma.compress, 3), ("raw LZMA", raw_lzma, 2)):
            sides = partial(_frames, batches), partial(_each, compress, texts)
            turns = take_turns(*sides, clock=time.process_time)
            ours, theirs = ([seconds / BATCHES for seconds in side] for side in turns)
            work = f"encode {ROWS} rows of {name}, CPU"
            yield Comparison(work, f"{peer} of CSV", goal, ours, theirs, "CSV ready made")


def _frames(batches: dict[int, Batch]) -> list[bytes]:
    return [encode(batch, 0, seq) for seq, batch in batches.items()]


def _each(compress: Callable[[bytes], bytes], texts: list[bytes]) -> list[bytes]:
    return list(map(compress, texts))
