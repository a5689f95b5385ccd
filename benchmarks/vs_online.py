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
    yield against_pyoselm(eeg, size=1, calls=2000, goal=1, peer_waits=64)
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


def against_pyoselm(
    data: Dataset, size: int, calls: int, goal: float, peer_waits: int = 1
) -> Comparison:
    """Our read-out lags by some labels. pyoselm's lags likewise if it waits for several calls."""
    X, y, rounds = fit_scaling(data.inputs, data.X[:FIRST_ROWS])(data.X), data.y, 5
    learners = [started(data) for _ in range(rounds)]
    starts = range(FIRST_ROWS, FIRST_ROWS + calls * size, size)
    risks = np.empty((2, len(y)))

    def ours() -> None:
        learner = learners.pop()
        for start in starts:
            rows = slice(start, start + size)
            risks[0, rows] = learner.step(data.X[rows], y[rows]).served[:, 1]

    def peer(woodbury: bool, calls: int) -> Callable[[], None]:
        model = pyoselm.OSELMClassifier(HIDDEN, "tanh", use_woodbury=woodbury)
        model.fit(X[:FIRST_ROWS], y[:FIRST_ROWS])

        def play() -> None:
            fresh = copy.deepcopy(model)
            for call, start in enumerate(starts[:calls], 1):
                rows = slice(start, stop := start + size)
                risks[1, rows] = np.ravel(fresh.decision_function(X[rows]))
                if not call % peer_waits:
                    rows = slice(stop - peer_waits * size, stop)
                    fresh.partial_fit(X[rows], y[rows])

        return play

    trials = (peer(woodbury, 5 * peer_waits) for woodbury in (False, True))
    plain, woodbury = take_turns(*trials, 3, time.process_time)
    best = min(woodbury) < min(plain)
    seconds = take_turns(ours, peer(best, calls), rounds, time.process_time)
    played = slice(starts.start, starts.stop)
    return Comparison(
        f"OS-ELM, {HIDDEN} hidden: predict and learn {calls} calls of {size} EEG row(s)",
        f"pyoselm, use_woodbury={best} (the faster), learning every {peer_waits} call(s)",
        goal,
        *seconds,
        remark=_aucs(y[played], risks[:, played]),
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
    return Comparison(
        f"learn all {len(y):,} {name} rows as a stream, {STREAM_BATCH} a batch",
        "River's adaptive random forest, 10 trees",
        5,
        *seconds,
        remark=_aucs(y[FIRST_ROWS:], risks[:, FIRST_ROWS:]),
    )


def _aucs(y: Any, risks: Any) -> str:
    ours, theirs = (roc_auc_score(y, own) for own in risks)
    return f"AUC {ours:.3f} against {theirs:.3f}"
