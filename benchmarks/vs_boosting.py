"""`train --method gradient-boosting` on the sepsis table, beside LightGBM making the same fits.

Times are CPU seconds, and begin with the rows in memory. Each side fits five folds, scores the
patients that each left out, and then fits all rows. Only wearwire also calibrates its risks and
chooses an alert policy, so it is also timed without those. One peer learns from every row, and the
other from wearwire's sample. wearwire keeps a tenth of each fit's rows to decide on stopping early,
while the peers learn from those too and always grow 100 trees.
"""

import tarfile
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np

import wearwire.api as ww
from benchmarks.harness import Comparison, data_file, take_turns
from wearwire.inference.auc import auc
from wearwire.models import training
from wearwire.models.dataset import Dataset
from wearwire.models.methods import TrainingTask
from wearwire.models.methods.fitting import thin_commonest, within

PARAMS = {"objective": "binary", "num_threads": 1, "verbosity": -1, "force_col_wise": True}


def run(data_dir: Path) -> Iterator[Comparison]:
    archive = data_file(data_dir / "recordings", "sepsis_hospital_a.tar.xz")
    with tempfile.TemporaryDirectory() as folder, tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
        table = ww.load(next(Path(folder).iterdir()), label="SepsisLabel", history=False)
        data = Dataset.of(table.labelled())
    task, risks = training.plan(data, "gradient-boosting"), {}

    def whole() -> None:
        risks["ours"] = training.run(task).proba[:, 1]

    def fits() -> None:
        risks["ours"] = training.fit(task).held_out[:, 1]

    def theirs(rows: np.ndarray) -> None:
        risks["theirs"] = out_of_fold(task, rows)

    train, sample = f"train gradient-boosting on {len(data):,} sepsis hours", thin_commonest(task)
    for work, ours, peer, rows in (
        (train, whole, "all rows", np.arange(len(data))),
        (train, whole, "a sample", sample),
        ("its fits and their scoring alone", fits, "a sample", sample),
    ):
        seconds = take_turns(ours, partial(theirs, rows), 3, time.process_time)
        aucs = " and ".join(f"{auc(data.y == 1, found):.3f}" for found in risks.values())
        yield Comparison(work, f"LightGBM on {peer}", 1, *seconds, f"AUC {aucs}")


def out_of_fold(task: TrainingTask, rows: np.ndarray) -> np.ndarray:
    """LightGBM at its defaults, on these rows, binned once."""
    X, risks = task.data.X, np.empty(len(task.data))
    table = lightgbm.Dataset(X[rows], task.data.y[rows], params=PARAMS)
    for train, test in task.folds:
        booster = lightgbm.train(PARAMS, table.subset(within(rows, train).tolist()))
        risks[test] = booster.predict(X[test], num_threads=1)
    lightgbm.train(PARAMS, table)
    return risks
