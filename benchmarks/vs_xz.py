"""Encoding a frame of 256 rows against xz of the same rows as CSV, in CPU time."""

import lzma
import time
from collections.abc import Iterator
from functools import partial
from itertools import cycle
from pathlib import Path

from benchmarks.harness import Comparison, data_file, take_turns
from wearwire.replay.sweep import sample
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
        sides = take_turns(partial(_frames, batches), partial(_xz, texts), clock=time.process_time)
        ours, theirs = ([seconds / BATCHES for seconds in side] for side in sides)
        work = f"encode {ROWS} rows of {name}, CPU"
        yield Comparison(work, "xz of CSV", 3, ours, theirs, "xz's default preset; CSV ready made")


def _frames(batches: dict[int, Batch]) -> list[bytes]:
    return [encode(batch, 0, seq) for seq, batch in batches.items()]


def _xz(texts: list[bytes]) -> list[bytes]:
    return [lzma.compress(text) for text in texts]
