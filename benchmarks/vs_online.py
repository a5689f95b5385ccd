"""Predict and then learn, through `OSELMClassifier`: against pyoselm and River's forest."""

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
from wearwire.estimators import OSELMClassifier
from wearwire.features.inputs import Floats, Indices
from wearwire.models.dataset import Dataset
from wearwire.models.inputs import fit_encoding, fit_scaling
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
    X = fit_scaling(eeg.inputs, eeg.X[:FIRST_ROWS])(eeg.X)
    yield against_pyoselm(X, eeg.y, size=1, calls=400, goal=50)
    yield against_pyoselm(X, eeg.y, size=256, calls=50, goal=10)
    for name, (file, options) in STREAMS.items():
        data = Dataset.of(open_table(data_file(data_dir, file), options).read())
        yield against_river(name, data)


def against_pyoselm(X: Floats, y: Indices, size: int, calls: int, goal: float) -> Comparison:
    def player(model: Any, score: str, calls: int) -> Callable[[], None]:
        model.fit(X[:FIRST_ROWS], y[:FIRST_ROWS])

        def play() -> None:
            fresh = copy.deepcopy(model)
            for start in range(FIRST_ROWS, FIRST_ROWS + calls * size, size):
                getattr(fresh, score)(X[start : start + size])
                fresh.partial_fit(X[start : start + size], y[start : start + size])

        return play

    def peer(woodbury: bool, calls: int) -> Callable[[], None]:
        model = pyoselm.OSELMClassifier(HIDDEN, "tanh", use_woodbury=woodbury)
        return player(model, "decision_function", calls)

    plain, woodbury = take_turns(peer(False, 5), peer(True, 5), 3, time.process_time)
    best = min(woodbury) < min(plain)
    ours = player(OSELMClassifier(HIDDEN, random_state=0), "predict_proba", calls)
    return Comparison(
        f"OS-ELM, {HIDDEN} hidden: predict and learn {calls} calls of {size} EEG row(s)",
        f"pyoselm, use_woodbury={best} (the faster)",
        goal,
        *take_turns(ours, peer(best, calls), clock=time.process_time),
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
        prepare = fit_scaling(data.inputs, X[:FIRST_ROWS])
        model = OSELMClassifier(HIDDEN, random_state=0)
        model.fit(prepare(X[:FIRST_ROWS]), y[:FIRST_ROWS])
        for batch in batches:
            scaled = prepare(X[batch])
            risks[0, batch] = model.predict_proba(scaled)[:, 1]
            model.partial_fit(scaled, y[batch])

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
