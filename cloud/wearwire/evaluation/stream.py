"""Predict, then learn, in the order of a replay, through the worker's own learner."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from wearwire.evaluation.bootstrap import stretches
from wearwire.evaluation.cross_validation import MethodSpec, fit
from wearwire.evaluation.metrics import Floats, Index, Predictions
from wearwire.evaluation.results import Comparison, MethodResult, require_two_classes
from wearwire.inference.model import Model, decide
from wearwire.models.dataset import Dataset
from wearwire.models.online import KINDS, play
from wearwire.models.splits import require_measurable
from wearwire.wire.errors import DataError

STREAM_BASELINES = ("no-change", "majority")
WARM_UP = 0.3


def run_stream(
    data: Dataset,
    specs: Sequence[MethodSpec],
    *,
    label_delay: float = 0.0,
    rate: float = 1.0,
    batch_rows: int = 64,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Comparison:
    """Each method beside the stream's baselines, on the examples that all of them could score.

    A label comes `label_delay` seconds after its reading. `rate` is the readings a second of a
    table with no time. A method that cannot learn as it goes is trained on the stream's start,
    and is then scored both frozen and in the blend with OS-ELM that a worker would serve.
    """
    require_two_classes(data)
    if any(spec.settings for spec in specs if spec.method in KINDS):
        raise DataError("--set does not reach the online learner: it runs as a worker's does")
    require_measurable(data)
    subjects = np.zeros(len(data), np.intp) if data.subjects is None else data.subjects + 1
    clock = elapsed(data, subjects.astype(np.intp), rate)
    order = np.argsort(clock, kind="stable")
    clock, subjects, position = clock[order], subjects[order].astype(np.intp), np.arange(len(data))
    if shuffled := not label_delay and rate == 1 and _sorted_by_label(data):
        order = np.random.default_rng(seed).permutation(order)
    X, y = data.X[order], data.y[order].astype(np.intp)
    # The first example that is scored with each label in hand.
    waits = np.full(len(data), float(label_delay))
    if data.known is not None and data.known_after is not None:
        # A target that looks ahead exists only once the label that settles it has come.
        ahead = np.where(
            np.isnan(data.known_after), (data.known - data.rows) / rate, data.known_after
        )
        waits += ahead[order]
    known_from = np.maximum(clock.searchsorted(clock + waits * (1 - 1e-6)), position + 1)

    def result(proba: Floats, decided: Index, seconds: float = 0, *notes: str) -> MethodResult:
        return MethodResult(
            Predictions(y, proba, decided, data.positive), seconds, notes=list(notes)
        )

    def online(kind: str, model: Model | None = None, frozen: Floats | None = None) -> MethodResult:
        start = time.perf_counter()
        played = play(
            *(data.inputs, X, y, data.classes, data.positive),
            batch_proba=frozen,
            model=model,
            subjects=subjects,
            delay=known_from - position - 1,
            kind=kind,
            batch_rows=batch_rows,
            seed=seed,
        )
        notes = [f"Drifts detected: {len(played.drifts):,}."] * bool(played.drifts)
        return result(played.served, played.decided, time.perf_counter() - start, *notes)

    results: dict[str, MethodResult] = {}
    learners = {r.method: r for r in specs if r.method not in STREAM_BASELINES}
    for done, (method, spec) in enumerate(learners.items(), 1):
        if method in KINDS:
            results[method] = online(method)
        else:
            start, cut = time.perf_counter(), int(WARM_UP * len(y))
            model = _warm_up(data, np.sort(order[known_from <= cut]), spec, seed)
            proba = np.full((len(y), len(data.classes)), np.nan)
            proba[cut:] = model.predict_proba(X[cut:])
            notes = f"Trained on the first {model.rows:,} labels, and then frozen.", *model.notes
            seconds = time.perf_counter() - start
            results[method] = result(proba, model.decide(proba), seconds, *notes)
            results[f"{method} + os-elm"] = online("os-elm", model, proba)
        if progress:
            progress(done, len(learners))
    shares = class_shares(y, known_from, len(data.classes))
    repeated = no_change(y, known_from, subjects, shares)
    results["no-change"] = result(repeated, decide(repeated, None, None))

    scored = np.flatnonzero(np.all([r.predictions.decided >= 0 for r in results.values()], axis=0))
    waited = len(y) - len(scored)
    if not data.inputs.overlap and (copies := data.copies()) is not None:
        scored = np.intersect1d(scored, np.unique(copies[order], return_index=True)[1])
    if len(np.unique(y[scored])) < 2:
        raise DataError(
            "fewer than two classes are left to score once labels have come: the stream lasts "
            f"{clock[-1]:g} s, and --label-delay is {label_delay:g} s"
        )
    # Stretches take the place of folds, and `majority` is fitted again at the start of each.
    stretch = stretches(len(scored))
    shares[scored] = shares[scored[stretch.searchsorted(stretch)]]
    results["majority"] = result(shares, decide(shares, None, None))
    for name, own in results.items():
        results[name] = replace(
            own, predictions=replace(own.predictions.take(scored), folds=stretch)
        )
    late = f"{label_delay:g} s later" if label_delay else "at once"
    paced = f", at {rate:g} readings a second" if label_delay and data.seconds is None else ""
    reason = (
        f"Examples are scored in order, {batch_rows} at a time, and each label comes "
        f"{late}{paced}. {waited:,} came before every method could answer, "
        "and are left out."
    )
    if copied := len(y) - waited - len(scored):
        reason += f" So are {copied:,} copies of earlier examples."
    if shuffled:
        reason += " The table is sorted by its label and has no time, so its rows are shuffled."
    units = (subjects[scored], "subjects") if np.ptp(subjects) else (stretch, "stretches of rows")
    return Comparison(data, "stream", reason, order[scored], *units, results)


def _sorted_by_label(data: Dataset) -> bool:
    """Whether unrelated rows come a class at a time, so that their order gives the label away."""
    if (
        data.subjects is not None
        or data.seconds is not None
        or data.inputs.overlap
        or data.inputs.horizon
    ):
        return False
    changes = np.count_nonzero(np.diff(data.y))
    few = changes <= max(stretches(len(data))[-1], len(data.classes))
    return bool(few and not data.likeness())


def _warm_up(data: Dataset, rows: Index, spec: MethodSpec, seed: int) -> Model:
    """A batch model, from the rows whose labels had come by the end of the warm-up."""
    if len(np.unique(data.y[rows])) < 2:
        raise DataError(
            f"{spec.method} is trained on the first {WARM_UP:.0%} of the stream, by which time "
            f"two classes have not come; {' and '.join(KINDS)} learn as they go"
        )
    return fit(data, rows, spec, seed)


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
    """For each example, the class mix of the labels that had arrived; NaN before the first.

    Each class has one more than its count, so that the first few labels rule none out.
    """
    cells = np.bincount(known_from * classes + y, minlength=(len(y) + 1) * classes)
    counts = cells.reshape(-1, classes)[: len(y)].cumsum(axis=0)
    total = counts.sum(axis=1, keepdims=True)
    return np.where(total > 0, (counts + 1) / (total + classes), np.nan)


def no_change(y: Index, known_from: Index, subjects: Index, fallback: Floats) -> Floats:
    """The subject's latest label that had arrived, or `fallback` while it has none."""
    span = len(y) + 1
    order = np.argsort(subjects, kind="stable")
    arrivals = (subjects * span + known_from)[order]
    found = arrivals.searchsorted(subjects * span + np.arange(len(y)), "right") - 1
    own = (found >= 0) & (subjects[order[found]] == subjects)
    return np.where(own[:, None], np.eye(fallback.shape[1])[y[order[found]]], fallback)
