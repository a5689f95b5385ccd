"""Accuracy and CPU on recordings: `python -m benchmarks.signals DIR [TASK ...]`.

Subjects are split into folds, and every method is trained with its defaults on the others. Each
side starts from the same cut windows, on one thread. An AUC is taken within folds and averaged over
the classes. An F1 is that of all held-out windows, at each method's own threshold.

MiniRocket needs aeon, whose pins differ from ours: `pip install --no-deps aeon deprecated wrapt`.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.linear_model import RidgeClassifierCV
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import wearwire.api as ww
from benchmarks.harness import data_file
from wearwire.estimators.trials import auc_loss
from wearwire.features.events import INTERVALS
from wearwire.features.layout import DIFFERENCE, SAMPLES
from wearwire.models.dataset import Dataset
from wearwire.models.splits import choose_split
from wearwire.models.training import train

BEATS = {"label": "beat", "channels": "MLII", "window": "0.7s"}
TASKS = {
    "mitdb-V": ("recordings/mitdb", BEATS | {"positive": "V"}),
    "mitdb-S": ("recordings/mitdb", BEATS | {"positive": "S"}),
    "wisdm": ("recordings/wisdm", {"header": False, "label": "c2", "drop": "c1", "window": 200}),
    "daphnet": (
        "daphnet.csv.gz",
        {"label": "annotation", "positive": "2", "where": "annotation > 0"}
        | {"subject": "subject", "run": "run", "time": "time_ms", "window": 256, "stride": 32},
    ),
    "vfdb": (
        "recordings/vfdb",
        {"positive": ["VT", "VF", "VFL", "VFIB"], "window": 1000, "stride": 500},
    ),
    "e4": ("recordings/e4", {"labels": "recordings/e4_labels.csv", "window": "60s"}),
}
METHODS = ("auto", "bfo-cnn-gru", "logistic", "minirocket", "lightgbm")
# The peers read a beat as 64 points, and any other window as at most 256.
BEAT_POINTS, WINDOW_POINTS = 64, 256
KERNELS = 2_000

# From examples to each class's score, and the class that is called.
Scorer = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def load(data_dir: Path, task: str) -> Dataset:
    name, options = TASKS[task]
    if "labels" in options:
        options = options | {"labels": str(data_file(data_dir, options["labels"]))}
    return ww.load(data_file(data_dir, name), **options).examples()


def signals(data: Dataset, X: np.ndarray, kind: str = SAMPLES) -> np.ndarray:
    """(examples, channels, points), averaged down to one length. A gap is the window's mean."""
    blocks = [X.reshape(len(X), -1)[:, b.columns] for b in data.inputs.layout if b.kind == kind]
    longest = max(block.shape[1] for block in blocks)
    points, channels = min(longest, BEAT_POINTS if data.inputs.events else WINDOW_POINTS), []
    for block in blocks:
        block = np.ma.masked_invalid(block)
        block = np.where(block.mask, block.mean(axis=1, keepdims=True).filled(0), block.data)
        edges = np.arange(points + 1) * block.shape[1] // points
        channels.append(np.add.reduceat(block, edges[:-1], 1) / np.maximum(np.diff(edges), 1))
    stacked = np.stack(channels, axis=1).astype(np.float32)
    return stacked - np.median(stacked, axis=2, keepdims=True) if data.inputs.events else stacked


def intervals(data: Dataset, X: np.ndarray) -> np.ndarray:
    columns = [block.columns.start for block in data.inputs.layout if block.kind in INTERVALS]
    return np.nan_to_num(X.reshape(len(X), -1)[:, columns], nan=1.0)


def minirocket(data: Dataset) -> Scorer:
    """aeon's transform and the ridge classifier that aeon puts after it, with the intervals."""
    from aeon.transformations.collection.convolution_based import MiniRocket

    windows = signals(data, data.X)
    spread = windows.std(axis=(0, 2), keepdims=True) + 1e-9
    rocket = MiniRocket(KERNELS, random_state=0).fit(windows / spread)

    def features(X: np.ndarray) -> np.ndarray:
        return np.hstack([rocket.transform(signals(data, X) / spread), intervals(data, X)])

    ridge = make_pipeline(StandardScaler(), RidgeClassifierCV(np.logspace(-3, 5, 9)))
    ridge.fit(features(data.X), data.y)

    def score(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        margins = ridge.decision_function(features(X))
        margins = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
        return margins, margins.argmax(axis=1)

    return score


def lightgbm(data: Dataset) -> Scorer:
    """At its defaults, on the beat, its difference from the usual beat, and the intervals."""

    def features(X: np.ndarray) -> np.ndarray:
        shapes = (signals(data, X, kind).reshape(len(X), -1) for kind in (SAMPLES, DIFFERENCE))
        return np.hstack([*shapes, intervals(data, X)])

    model = LGBMClassifier(verbosity=-1, n_jobs=1).fit(features(data.X), data.y)
    return lambda X: (proba := model.predict_proba(features(X)), proba.argmax(axis=1))


def fit(method: str, data: Dataset) -> Scorer:
    if peer := {"minirocket": minirocket, "lightgbm": lightgbm}.get(method):
        return peer(data)
    model = train(data, method)
    return lambda X: (proba := model.predict_proba(X), model.decide(proba))


def measure(method: str, data: Dataset, folds: int) -> str:
    """The cells of one line: AUC, F1, seconds to train on a fold, and time to score a window."""
    if method == "minirocket":
        fit(method, data.take(slice(None, None, len(data) // 50)))  # Numba compiles here.
    scores, called, tested, seconds = [], [], [], np.zeros(2)
    for training, test in choose_split(data, folds, seed=0).folds:
        known, X = data.take(training), data.X[test]
        times = [time.process_time()]
        scorer = fit(method, known)
        times.append(time.process_time())
        own = scorer(X)
        seconds += np.diff([*times, time.process_time()])
        for found, part in zip((scores, called, tested), (*own, test), strict=True):
            found.append(part)
    y, classes = data.y[np.concatenate(tested)], np.arange(len(data.classes))
    fold_of = np.repeat(np.arange(len(tested)), [*map(len, tested)])
    area = 1 - auc_loss(np.concatenate(scores), y[:, None] == classes, fold_of)
    f1 = f1_score(y, np.concatenate(called), average="binary" if len(classes) == 2 else "macro")
    training, scoring = seconds / (len(tested), len(y))
    return f"{area:.3f} | {f1:.3f} | {training:.1f} s | {scoring * 1e6:.0f} µs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path, help="the folder of public data sets")
    parser.add_argument("tasks", nargs="*", help=f"default: all of {', '.join(TASKS)}")
    parser.add_argument("--method", action="append", choices=METHODS, help="default: all")
    parser.add_argument("--folds", type=int, default=2)
    arguments = parser.parse_args()
    # Imports are no part of a method's time.
    import torch  # noqa: F401

    threadpool_limits(1)
    print("| task | method | AUC | F1 | to train | to score a window |\n" + "| --- " * 6 + "|")
    for task in arguments.tasks or TASKS:
        data = load(arguments.data_dir, task)
        for method in arguments.method or METHODS:
            if method != "lightgbm" or data.inputs.events:
                cells = measure(method, data, arguments.folds)
                print(f"| {task} | {method} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
