"""History features beside Polars: a whole table, and one new reading of each of 300 subjects.

Times are CPU seconds. Polars makes as many columns, but its spans count rows and not an input's
own samples, which is less work. For new readings it is given each subject's last 96 rows.
"""

import os
import tarfile
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

os.environ["POLARS_MAX_THREADS"] = "1"

import numpy as np
import polars as pl

from benchmarks.harness import Comparison, data_file, take_turns
from wearwire.features.extractor import extract, resume
from wearwire.features.history import LONGER, RECENT, USUAL
from wearwire.features.inputs import Inputs
from wearwire.tables import open_table
from wearwire.wire.schema import Role

PATIENTS, DEVICES = 2_000, 300
turns = partial(take_turns, rounds=3, clock=time.process_time)


def run(data_dir: Path) -> Iterator[Comparison]:
    archive = data_file(data_dir / "recordings", "sepsis_hospital_a.tar.xz")
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archive) as tar:
        for _, member in zip(range(PATIENTS), (m for m in tar if m.isfile()), strict=False):
            tar.extract(member, folder, filter="data")
        rows = open_table(next(Path(folder).iterdir())).read()
    inputs, who = Inputs.of(rows), rows[rows.schema.named(Role.SUBJECT)]
    columns = {name: rows.numbers(name) for name in inputs.names}
    frame = pl.DataFrame(columns, nan_to_null=True).with_columns(who=who)
    seconds = turns(partial(inputs.examples, rows), partial(_with_polars, frame, inputs))
    yield Comparison(f"history of {len(rows):,} sepsis hours", "Polars", 2, *seconds)

    stays = [np.flatnonzero(who == code)[-USUAL:] for code in np.unique(who)[:DEVICES]]
    tails = [resume(inputs, inputs.readings(rows.take(own[:-1]))) for own in stays]
    latest, recent = rows.take(np.array([own[-1] for own in stays])), frame[np.concatenate(stays)]

    def step() -> object:
        new = inputs.readings(latest)
        return extract(inputs, tails, [new.take(slice(at, at + 1)) for at in range(DEVICES)])

    seconds = turns(step, partial(_with_polars, recent, inputs, only_last=True))
    yield Comparison(f"history of one new hour of {DEVICES} patients", "Polars", 2, *seconds)


def _with_polars(frame: pl.DataFrame, inputs: Inputs, only_last: bool = False) -> np.ndarray:
    history, row, made = inputs.history, pl.int_range(pl.len()), []
    for at, name in enumerate(inputs.names):
        column = pl.col(name)
        made.append(last := column.forward_fill())
        if at in history.varying:
            made += [last.diff(), last - column.rolling_mean(USUAL, min_samples=1)]
        if at in history.frequent:
            rolling = (column.rolling_mean, column.rolling_min, column.rolling_max)
            spans = [over(span, min_samples=1) for span in (RECENT, LONGER) for over in rolling]
            made += [*spans, spans[0] - spans[3]]
        if at in history.intermittent:
            present = column.is_not_null()
            made += [
                row - pl.when(present).then(row).forward_fill(),
                column.cum_count() / (row + 1),
            ]
    made = [each.cast(pl.Float32).alias(str(n)) for n, each in enumerate(made)]
    if only_last:
        return frame.group_by("who").agg(each.last() for each in made).drop("who").to_numpy()
    return frame.lazy().select(each.over("who") for each in made).collect().to_numpy()
