"""Alerts under the defaults, on subjects held out: `python -m benchmarks.alerts DIR [NAME ...]`.

The ward and sepsis are replayed live, through a broker and a worker. The others are `evaluate`'s.
"""

import argparse
import sys
import tarfile
import tempfile
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

import wearwire.api as ww
from benchmarks.harness import data_file
from wearwire.evaluation import cross_validation as cv
from wearwire.evaluation.episodes import TITLES, measure_alerts
from wearwire.evaluation.replay import replay
from wearwire.evaluation.results import Comparison
from wearwire.inference.alerts import TICKS_A_SECOND, Timeline, first_rows
from wearwire.models.dataset import labels_of
from wearwire.models.episodes import Alerts, Episodes
from wearwire.models.methods import DEFAULT_METHOD
from wearwire.tables import write_table
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Role

WARD_ROWS = 12 * 3 * 3600
SEPSIS_TRAINED, SEPSIS_REPLAYED = 12_000, 2_000
Figures = dict[str, Any]


def ward(_data_dir: Path, method: str, seed: int, folder: Path) -> Figures:
    """Trained on one ward's first 20 minutes, as the demo is, and served to another for 3 hours."""
    model = ww.train(ww.load("ward").for_fleet(12, seed=1), method, seed=seed)
    write_table(folder / "ward.parquet", [next(ww.load("ward").table.batches(WARD_ROWS))])
    roles: dict[str, Any] = {"subject": "subject", "time": "time", "positive": "deteriorating"}
    return _live(folder / "ward.parquet", model, **roles)


def sepsis(data_dir: Path, method: str, seed: int, folder: Path) -> Figures:
    with tarfile.open(data_file(data_dir, "recordings/sepsis_hospital_a.tar.xz")) as archive:
        archive.extractall(folder / "all", filter="data")
    files = sorted((folder / "all").rglob("*.psv"))
    drawn = np.random.default_rng(0).permutation(len(files))[-SEPSIS_TRAINED - SEPSIS_REPLAYED :]
    for place, number in enumerate(drawn):
        (part := folder / ("past" if place < SEPSIS_TRAINED else "new")).mkdir(exist_ok=True)
        files[number].rename(part / files[number].name)
    roles: dict[str, Any] = {"label": "SepsisLabel", "time": "ICULOS", "time_unit": "h"}
    return _live(folder / "new", ww.train(folder / "past", method, seed=seed, **roles), **roles)


def daphnet(data_dir: Path, method: str, seed: int, _folder: Path) -> Figures:
    data = ww.load(
        data_file(data_dir, "daphnet.csv.gz"),
        label="annotation",
        positive="2",
        where="annotation != 0",
        subject="subject",
        run="run",
        time="time_ms",
        window="4s",
    )
    compared = _compared(data, method, seed)
    for lull in (5, 0):
        found = _by_samples(data, compared, method, lull)
        line = "by samples, with lulls under {} s joined: {caught} of {episodes} caught, "
        line += "{false_alerts_per_subject_hour:.2g} false a subject-hour"
        print(line.format(lull, **found), file=sys.stderr)
    return _measured(data, compared, method)


def _by_samples(data: ww.Data, compared: Comparison, method: str, lull: float) -> Figures:
    """The same alerts, judged by the label of every sample in place of every window's."""
    replayed = replay(compared, data.table.subject_batches())
    alerts = replayed.alerts(method, [model.alerts for model in compared.results[method].models])
    samples = Batch.concat(list(data.table.subject_batches()))
    subjects = samples.levels(samples.schema.named(Role.SUBJECT))[1]
    timeline = Timeline(len(samples), samples.seconds(), first_rows(subjects))
    labels = (labels_of(samples)[0] == compared.data.positive).astype(int)
    for last, first in pairwise(np.flatnonzero(labels)):
        near = timeline.clock[first] - timeline.clock[last] < lull * TICKS_A_SECOND
        if near and subjects[first] == subjects[last]:
            labels[last:first] = 1
    raised = replayed.rows[alerts.raised]
    ended, order = replayed.rows[alerts.ended - 1] + 1, raised.argsort()
    return Episodes(timeline, labels).measure(Alerts(raised[order], ended[order]))


def vfdb(data_dir: Path, method: str, seed: int, _folder: Path) -> Figures:
    source = data_file(data_dir, "recordings/vfdb")
    data = ww.load(source, positive=["VT", "VF", "VFL", "VFIB"], window="4s")
    return _measured(data, _compared(data, method, seed), method)


def mitdb(data_dir: Path, method: str, seed: int, _folder: Path) -> Figures:
    source = data_file(data_dir, "recordings/mitdb")
    data = ww.load(source, positive="V", channels=["MLII"])
    return _measured(data, _compared(data, method, seed), method)


def _live(source: Path, model: ww.Model, **options: Any) -> Figures:
    figures: Figures = ww.simulate(source, model, **options).to_dict()["episodes"]
    return figures


def _measured(data: ww.Data, compared: Comparison, method: str) -> Figures:
    return measure_alerts(compared, 0, data.table.subject_batches())[method].figures


def _compared(data: ww.Data, method: str, seed: int) -> Comparison:
    """As `evaluate` does, without its baselines."""
    examples, split = cv.outer_split(data.examples(), folds=5, seed=seed)
    return cv.cross_validate(examples, split, [cv.MethodSpec(method)], seed)


SETS: dict[str, Callable[[Path, str, int, Path], Figures]] = {
    run.__name__: run for run in (ward, sepsis, daphnet, vfdb, mitdb)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, help="the folder of public data sets")
    parser.add_argument("names", nargs="*", help=f"default: all of {', '.join(SETS)}")
    parser.add_argument("--method", default=DEFAULT_METHOD)
    parser.add_argument("--seed", type=int, default=0, help="of the folds and the training")
    arguments = parser.parse_args()
    titles = {"episodes": "episodes", **TITLES, "repeated_alerts": "repeated"}
    titles["median_delay_seconds"] = "delay, s"
    print(f"| data | {' | '.join(titles.values())} |\n" + "| --- " * (len(titles) + 1) + "|")
    for name in arguments.names or SETS:
        with tempfile.TemporaryDirectory() as folder:
            figures = SETS[name](arguments.data_dir, arguments.method, arguments.seed, Path(folder))
        cells = ("-" if figures[key] is None else f"{figures[key]:.4g}" for key in titles)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
