"""Predict, then learn, in the order of a replay, through the worker's own learner."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from wearwire.evaluation.bootstrap import stretches
from wearwire.evaluation.metrics import Floats, Index, Predictions
from wearwire.evaluation.outcome import Outcome, Result, require_two_classes
from wearwire.models.dataset import Dataset
from wearwire.models.online import KINDS, play
from wearwire.wire.errors import DataError

STREAM_BASELINES = ("no-change", "majority")


def run_stream(
    data: Dataset,
    methods: Sequence[str],
    *,
    label_delay: float = 0.0,
    rate: float = 1.0,
    batch_rows: int = 64,
    batch_model: tuple[str, Floats] | None = None,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Outcome:
    """Each online method beside the stream's baselines, on the examples that all could score.

    A label comes `label_delay` seconds after its reading. `rate` is the readings a second of a
    table with no time. `batch_model` is a frozen model's name and its probabilities for `data`:
    it is scored too, and each method is then the blend that a worker would serve.
    """
    require_two_classes(data, data.y)
    for method in methods:
        if method not in (*KINDS, *STREAM_BASELINES):
            raise DataError(
                f"--stream runs {' and '.join(KINDS)}, which learn as they go. To stream "
                f"{method}, train it on other data and give the file as --model"
            )
    subjects = np.zeros(len(data), np.intp) if data.subjects is None else data.subjects + 1
    clock = elapsed(data, subjects.astype(np.intp), rate)
    order = np.argsort(clock, kind="stable")
    X, y = data.X[order], data.y[order].astype(np.intp)
    clock, subjects, position = clock[order], subjects[order].astype(np.intp), np.arange(len(y))
    # The first example that is scored with each label in hand.
    known_from = np.maximum(clock.searchsorted(clock + label_delay * (1 - 1e-6)), position + 1)

    answers: dict[str, tuple[Floats, float, list[str]]] = {}
    learners = [method for method in dict.fromkeys(methods) if method in KINDS]
    frozen = None if batch_model is None else batch_model[1][order]
    for done, method in enumerate(learners, 1):
        start = time.perf_counter()
        played = play(
            data.inputs,
            X,
            y,
            data.classes,
            data.positive,
            batch_proba=frozen,
            delay=known_from - position - 1,
            kind=method,
            batch_rows=batch_rows,
            seed=seed,
        )
        notes = [f"Drift was detected {len(played.drifts):,} times."] * bool(played.drifts)
        answers[method] = played.served, time.perf_counter() - start, notes
        if progress:
            progress(done, len(learners))
    if batch_model is not None and frozen is not None:
        answers[f"{batch_model[0]} (frozen)"] = frozen, 0.0, []
    shares = class_shares(y, known_from, len(data.classes))
    answers["no-change"] = no_change(y, known_from, subjects, shares), 0.0, []
    answers["majority"] = shares, 0.0, []

    scored = np.all([~np.isnan(proba[:, 0]) for proba, _, _ in answers.values()], axis=0)
    if len(np.unique(y[scored])) < 2:
        raise DataError(
            f"too little of the stream comes after its first label: it lasts {clock[-1]:g} s, "
            f"and --label-delay is {label_delay:g} s"
        )
    results = {
        name: Result(Predictions.at(y[scored], proba[scored], data.positive, None), took, [], notes)
        for name, (proba, took, notes) in answers.items()
    }
    late = f"{label_delay:g} s later" if label_delay else "at once"
    paced = f", at {rate:g} readings a second" if label_delay and data.seconds is None else ""
    reason = (
        f"Each example is scored, {batch_rows} at a time, and its label comes {late}{paced}. "
        f"The first {np.count_nonzero(~scored):,} came before any label and are left out."
    )
    units = (subjects[scored], "subjects") if np.ptp(subjects) else None
    units = units or (stretches(int(scored.sum())), "stretches of rows")
    return Outcome(data, "stream", reason, order[scored], *units, results)


def elapsed(data: Dataset, subjects: Index, rate: float) -> Floats:
    """Each example's seconds into a replay: subjects side by side, and runs one after another."""
    seconds = data.rows / rate if data.seconds is None else data.seconds
    step = np.diff(seconds, prepend=seconds[0])
    ordinary = step >= 0
    if data.runs is not None:
        ordinary[1:] &= data.runs[1:] == data.runs[:-1]
    forward = step[ordinary & (step > 0)]
    step[~ordinary] = np.median(forward) if len(forward) else 0
    first = np.r_[True, subjects[1:] != subjects[:-1]]
    step[first] = 0
    total = np.cumsum(step)
    starts = np.flatnonzero(first)
    began = (
        np.zeros(len(starts)) if data.seconds is None else seconds[starts] - seconds[starts].min()
    )
    return np.asarray(total + np.repeat(began - total[starts], np.diff(starts, append=len(step))))


def class_shares(y: Index, known_from: Index, classes: int) -> Floats:
    """For each example, the class mix of the labels that had arrived; NaN before the first."""
    cells = np.bincount(known_from * classes + y, minlength=(len(y) + 1) * classes)
    counts = cells.reshape(-1, classes)[: len(y)].cumsum(axis=0)
    with np.errstate(invalid="ignore"):
        return np.asarray(counts / counts.sum(axis=1, keepdims=True))


def no_change(y: Index, known_from: Index, subjects: Index, fallback: Floats) -> Floats:
    """The subject's latest label that had arrived, or `fallback` while it has none."""
    span = len(y) + 1
    order = np.argsort(subjects, kind="stable")
    arrivals = (subjects * span + known_from)[order]
    found = arrivals.searchsorted(subjects * span + np.arange(len(y)), "right") - 1
    own = (found >= 0) & (subjects[order[found]] == subjects)
    return np.where(own[:, None], np.eye(fallback.shape[1])[y[order[found]]], fallback)
