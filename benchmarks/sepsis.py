"""Sepsis ahead of time (PhysioNet Challenge 2019): `python -m benchmarks.sepsis FOLDER`.

FOLDER holds a hospital's .psv files. Methods are trained with their defaults on 60% of the
patients, on one thread, and measured on the others. The threshold for the challenge's utility is
the best one for the training patients' out-of-fold risks.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from resource import RUSAGE_SELF, getrusage

import lightgbm
import numpy as np
from threadpoolctl import threadpool_limits

import wearwire.api as ww
from wearwire.evaluation.scores import Score, news2_score
from wearwire.inference.auc import auc
from wearwire.models.dataset import Dataset
from wearwire.models.splits import holdout
from wearwire.models.training import plan, run

METHODS = ("auto", "gradient-boosting", "lightgbm")
# The label turns positive this many hours before the onset.
EARLY = 6

# What gives new rows their risks, and the training rows' risks out of fold.
Trained = tuple[Callable[[np.ndarray], np.ndarray], np.ndarray]


def rewards(data: Dataset) -> np.ndarray:
    """What an alarm in each hour adds to the utility, beyond that of silence (Reyna et al. 2020).

    They are scaled so that the best possible alarms add up to 1.
    """
    hours, first = np.arange(len(data)), np.full(data.subjects.max() + 1, np.inf)
    np.minimum.at(first, data.subjects[data.y == 1], hours[data.y == 1])
    since_onset = hours - first[data.subjects] - EARLY
    alarm = np.interp(since_onset, [-12.3, -6, 3], [-0.05, 1, 0])
    silence = np.interp(since_onset, [-6, 3], [0, -2])
    gain = np.where(since_onset <= 3, alarm - silence, 0)
    return gain / gain.clip(min=0).sum()


def best_threshold(risks: np.ndarray, gain: np.ndarray) -> float:
    values, index = np.unique(-risks, return_inverse=True)
    return -values[np.bincount(index, gain).cumsum().argmax()]


def ours(method: str, known: Dataset) -> Trained:
    model, held_out, y, _ = run(plan(known, method))
    assert len(y) == len(known), "every training row has an out-of-fold risk"
    return lambda X: model.predict_proba(X)[:, 1], held_out[:, 1]


def plain_lightgbm(known: Dataset) -> Trained:
    """The fits that `train` makes, at LightGBM's defaults: five folds, and then all rows."""
    params, held_out = (
        {"objective": "binary", "num_threads": 1, "verbosity": -1},
        np.empty(len(known)),
    )
    table = lightgbm.Dataset(known.X, known.y, params=params)
    for training, test in plan(known, "gradient-boosting").folds:
        booster = lightgbm.train(params, table.subset(training.tolist()))
        held_out[test] = booster.predict(known.X[test], num_threads=1)
    booster = lightgbm.train(params, table)
    return lambda X: booster.predict(X, num_threads=1), held_out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--method", action="append", help=f"default: {', '.join(METHODS)}")
    parser.add_argument("--drop", action="append", default=[], help="such as ICULOS")
    arguments = parser.parse_args()
    threadpool_limits(1)
    rows = ww.load(arguments.folder, label="SepsisLabel", drop=arguments.drop).labelled()
    compare(Dataset.of(rows), news2_score([rows], over_time=True), arguments.method or METHODS)


def compare(data: Dataset, news2: Score, methods: Sequence[str]) -> None:
    ((training, test),) = holdout(data, 0.4, seed=0).folds
    known, new, points = data.take(training), data.take(test), news2.values[data.rows]
    del data

    def line(name: str, risks: np.ndarray, held_out: np.ndarray, cost: str) -> None:
        utility = rewards(new)[risks >= best_threshold(held_out, rewards(known))].sum()
        print(f"| {name} | {auc(new.y == 1, risks):.3f} | {utility:.3f} | {cost} |", flush=True)

    print(
        "| method | AUC | utility | CPU to train, and peak memory so far |\n" + "| --- " * 4 + "|"
    )
    line(news2.name, points[test], points[training], "")
    for method in methods:
        start = time.process_time()
        score, held_out = plain_lightgbm(known) if method == "lightgbm" else ours(method, known)
        seconds, memory = time.process_time() - start, getrusage(RUSAGE_SELF).ru_maxrss / 1e6
        line(method, score(new.X), held_out, f"{seconds:.0f} s, {memory:.1f} GB")


if __name__ == "__main__":
    main()
