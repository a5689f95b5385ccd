"""Predict and then learn, through the worker's learner: against pyoselm and River's forest."""

import copy
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyoselm
from river.forest import ARFClassifier
from sklearn.metrics import roc_auc_score

from benchmarks.harness import Comparison, data_file, take_turns
from wearwire.models.dataset import Dataset
from wearwire.models.inputs import fit_encoding, fit_scaling
from wearwire.models.online import StreamLearner
from wearwire.tables import DataOptions, open_table

HIDDEN = 256
# Both sides learn these rows first, unscored: pyoselm needs at least HIDDEN, and a scaler some.
FIRST_ROWS = 1024
STREAM_BATCH = 64
STREAMS = {
    "Israel": (
        "israel_symptoms.csv.gz",
        DataOptions(label="corona_result", time="test_date", where="corona_result <> 'other'"),
    ),
    "cardio": ("cardio_train.csv", DataOptions(label="cardio")),
}


def run(data_dir: Path) -> Iterator[Comparison]:
    eeg = Dataset.of(open_table(data_file(data_dir, "eeg_eye_state.arff")).read())
    yield against_pyoselm(eeg, size=1, calls=400, goal=50)
    yield against_pyoselm(eeg, size=256, calls=50, goal=10)
    for name, (file, options) in STREAMS.items():
        data = Dataset.of(open_table(data_file(data_dir, file), options).read())
        yield against_river(name, data)


def started(data: Dataset) -> StreamLearner:
    """The worker's learner, which also scales, calibrates and watches for drift."""
    learner = StreamLearner(data.classes, data.positive)
    learner.start(data.inputs, data.X[:FIRST_ROWS])
    learner.step(data.X[:FIRST_ROWS], data.y[:FIRST_ROWS])
    return learner


def against_pyoselm(data: Dataset, size: int, calls: int, goal: float) -> Comparison:
    X, y, rounds = fit_scaling(data.inputs, data.X[:FIRST_ROWS])(data.X), data.y, 5
    learners = [started(data) for _ in range(rounds)]

    def ours() -> None:
        learner = learners.pop()
        for start in range(FIRST_ROWS, FIRST_ROWS + calls * size, size):
            learner.step(data.X[start : start + size], y[start : start + size])

    def player(model: Any, calls: int) -> Callable[[], None]:
        model.fit(X[:FIRST_ROWS], y[:FIRST_ROWS])

        def play() -> None:
            fresh = copy.deepcopy(model)
            for start in range(FIRST_ROWS, FIRST_ROWS + calls * size, size):
                fresh.decision_function(X[start : start + size])
                fresh.partial_fit(X[start : start + size], y[start : start + size])

        return play

    def peer(woodbury: bool, calls: int) -> Callable[[], None]:
        model = pyoselm.OSELMClassifier(HIDDEN, "tanh", use_woodbury=woodbury)
        return player(model, calls)

    plain, woodbury = take_turns(peer(False, 5), peer(True, 5), 3, time.process_time)
    best = min(woodbury) < min(plain)
    return Comparison(
        f"OS-ELM, {HIDDEN} hidden: predict and learn {calls} calls of {size} EEG row(s)",
        f"pyoselm, use_woodbury={best} (the faster)",
        goal,
        *take_turns(ours, peer(best, calls), rounds, time.process_time),
    )


def against_river(name: str, data: Dataset) -> Comparison:
    X, y = data.X, data.y
    starts = range(FIRST_ROWS, len(y), STREAM_BATCH)
    batches = [slice(start, start + STREAM_BATCH) for start in starts]
    risks = np.empty((2, len(y)))
    # Trees need no scaler. River's dictionaries are made outside the timing; our scaling is not.
    encoded = fit_encoding(data.inputs, X[:FIRST_ROWS])(X).tolist()
    rows = [{i: cell for i, cell in enumerate(row) if not np.isnan(cell)} for row in encoded]
    labels = y.tolist()

    def ours() -> None:
        learner = started(data)
        for batch in batches:
            risks[0, batch] = learner.step(X[batch], y[batch]).served[:, 1]

    def theirs() -> None:
        forest = ARFClassifier(seed=0)
        for batch in [slice(FIRST_ROWS), *batches]:
            if batch.start:
                risks[1, batch] = [forest.predict_proba_one(row).get(1, 0.0) for row in rows[batch]]
            for row, label in zip(rows[batch], labels[batch], strict=True):
                forest.learn_one(row, label)

    seconds = take_turns(ours, theirs, 3, time.process_time)
    aucs = [roc_auc_score(y[FIRST_ROWS:], risk[FIRST_ROWS:]) for risk in risks]
    return Comparison(
        f"learn all {len(y):,} {name} rows as a stream, {STREAM_BATCH} a batch",
        "River's adaptive random forest, 10 trees",
        5,
        *seconds,
        remark=f"AUC {aucs[0]:.3f} against {aucs[1]:.3f}",
    )
