"""Nested cross-validation: each outer fold runs the whole of `train` on its training rows."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from joblib import cpu_count
from sklearn.utils.parallel import Parallel, delayed

from wearwire.evaluation.bootstrap import stretches
from wearwire.evaluation.importance import permutation_importance
from wearwire.evaluation.metrics import Floats, Index, Predictions
from wearwire.evaluation.results import Comparison, MethodResult, require_two_classes
from wearwire.evaluation.scores import Score
from wearwire.features.inputs import Inputs
from wearwire.inference.model import Model, decide
from wearwire.models.alert_choice import NOTE
from wearwire.models.dataset import Dataset
from wearwire.models.methods import BASELINES
from wearwire.models.splits import Fold, Split, choose_split, require_measurable, tests_two_classes
from wearwire.models.training import train
from wearwire.wire.errors import DataError

# Starting worker processes costs seconds, and each holds its own copy of the training rows.
WORTH_PROCESSES_SECONDS = 12
PROCESSES_BYTES = 1 << 29


@dataclass(frozen=True)
class MethodSpec:
    """One way to train. `sensitivity` moves the threshold to catch that share of positives.

    With a `score`, `method` is only a name: a logistic regression makes a risk of the score alone.
    """

    method: str
    budget: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    sensitivity: float | None = None
    score: Score | None = None
    false_alerts: float | None = None


class FoldResult(NamedTuple):
    """One fold's model on that fold's test rows."""

    proba: Floats
    threshold: float | None
    seconds: float
    notes: list[str]
    losses: list[float | None]
    importance: Floats | None
    model: Model


def with_baselines(specs: Sequence[MethodSpec], scores: Sequence[Score] = ()) -> list[MethodSpec]:
    """The methods, then each baseline that is not among them. Those keep their default budget."""
    named = {spec.method: spec for spec in specs}
    plain = replace(specs[0], budget=None, settings={}) if specs else MethodSpec("")
    added = [replace(plain, method=name) for name in BASELINES if name not in named]
    added += [replace(plain, method=own.name, score=own) for own in scores]
    return [*named.values(), *added]


def outer_split(
    data: Dataset, folds: int, seed: int, sample: int | None = None
) -> tuple[Dataset, Split]:
    """The examples to evaluate on, and their folds.

    The rule is chosen on the whole table: a sample can hide the signs that its rows depend on
    each other, and still leak.
    """
    require_two_classes(data)
    require_measurable(data)
    split = choose_split(data, folds, seed)
    if split.kind != "subject" and data.subjects is not None and np.ptp(data.subjects) > 0:
        cause = "no subject can be held out: two classes must each occur in two subjects or more."
        raise DataError(" ".join([cause, *data.notes]))
    return sampled(data, split, seed, sample)


def sampled(data: Dataset, split: Split, seed: int, sample: int | None) -> tuple[Dataset, Split]:
    """At most `sample` of the examples, each still on its side of each fold."""
    if sample is not None and sample < len(data):
        kept = np.zeros(len(data), dtype=bool)
        kept[np.random.default_rng(seed).choice(len(data), sample, replace=False)] = True
        position = np.cumsum(kept) - 1
        note = f"A random sample of {sample:,} of the {len(data):,} examples is used (seed {seed})."
        data = replace(data.take(kept), notes=(*data.notes, note))
        parts = [(position[a[kept[a]]], position[b[kept[b]]]) for a, b in split.folds]
        usable = [(a, b) for a, b in parts if len(b) and len(np.unique(data.y[a])) > 1]
        split = replace(split, folds=usable)
    if not tests_two_classes(data.y, split.folds):
        raise DataError("too few rows of a class can be held out: each needs two rows or more")
    return data, split


def cross_validate(
    data: Dataset,
    split: Split,
    specs: Sequence[MethodSpec],
    seed: int = 0,
    *,
    jobs: int | None = 1,
    explained: Sequence[str] = (),
    progress: Callable[[int, int], None] | None = None,
) -> Comparison:
    """Every method on the same folds. `explained` methods also get their permutation importance.

    `jobs` is how many folds run at once; with None, as many as there are cores, once a method's
    first fold has proved slow.
    """
    rows = np.concatenate([test for _, test in split.folds])
    order = np.argsort(rows)
    sizes = [len(test) for _, test in split.folds]
    rows, results = rows[order], dict[str, MethodResult]()
    fold_of = np.repeat(np.arange(len(sizes)), sizes)[order]
    report = progress or (lambda done, total: None)
    report(0, total := len(specs) * len(sizes))
    for spec in specs:
        folds: list[FoldResult] = []
        for tested in _each_fold(data, split, spec, seed, spec.method in explained, jobs):
            folds.append(tested)
            report(len(results) * len(sizes) + len(folds), total)
        thresholds = [fold.threshold for fold in folds if fold.threshold is not None]
        importance = [fold.importance for fold in folds if fold.importance is not None]
        proba = np.concatenate([fold.proba for fold in folds])[order]
        decided = decide(
            proba, data.positive, np.array(thresholds)[fold_of] if thresholds else None
        )
        results[spec.method] = MethodResult(
            Predictions(data.y[rows].astype(np.intp), proba, decided, data.positive, fold_of),
            sum(fold.seconds for fold in folds),
            thresholds,
            list(dict.fromkeys(note for fold in folds for note in fold.notes)),
            [fold.losses for fold in folds],
            np.array(importance) if importance else None,
            models=[fold.model for fold in folds],
            sensitivity=spec.sensitivity,
            score_values=spec.score and spec.score.values,
        )
    units, resampled = _units(data, split, rows)
    trained = [len(training) for training, _ in split.folds]
    return Comparison(
        data, split.kind, split.reason, rows, units, resampled, results, fold_of, trained
    )


def fit(data: Dataset, rows: Index, spec: MethodSpec, seed: int) -> Model:
    """The whole of `train` on some rows. The model's notes are its own, without the data's."""
    training = replace(data.take(rows), notes=())
    try:
        model = train(
            training,
            spec.method,
            spec.budget,
            seed,
            settings=spec.settings,
            false_alerts=spec.false_alerts,
        )
    except DataError as error:
        raise DataError(f"{spec.method}, on {len(training):,} training rows: {error}") from error
    return replace(model, notes=[n for n in model.notes if not n.startswith(("Inner folds", NOTE))])


def fit_and_test(
    data: Dataset, fold: Fold, spec: MethodSpec, seed: int, explain: bool = False
) -> FoldResult:
    """The one place where a model meets outer test rows, after it is finished."""
    start = time.perf_counter()
    if (score := spec.score) is None:
        model = fit(data, fold[0], spec, seed)
    else:
        data = replace(
            data,
            inputs=Inputs((score.name,), (None,), horizon=data.inputs.horizon),
            X=score.values[data.rows, None],
        )
        model = fit(data, fold[0], replace(spec, method="logistic", settings={"C": 1.0}), seed)
        model = replace(model, notes=list(score.notes))
    X = data.X[fold[1]]
    proba, seconds = model.predict_proba(X), time.perf_counter() - start
    return FoldResult(
        proba,
        model.threshold if spec.sensitivity is None else model.threshold_for(spec.sensitivity),
        seconds,
        model.notes,
        [entry["loss"] for entry in model.history],
        permutation_importance(model, X, data.y[fold[1]], seed) if explain else None,
        model,
    )


def _each_fold(
    data: Dataset, split: Split, spec: MethodSpec, seed: int, explain: bool, jobs: int | None
) -> Iterator[FoldResult]:
    folds = split.folds
    if jobs is None:
        first, folds = fit_and_test(data, folds[0], spec, seed, explain), folds[1:]
        yield first
        slow = first.seconds * len(folds) > WORTH_PROCESSES_SECONDS
        jobs = min(cpu_count(), PROCESSES_BYTES // data.X.nbytes) if slow else 1
    pool = Parallel(max(1, min(jobs, len(folds))), return_as="generator")
    yield from pool(delayed(fit_and_test)(data, fold, spec, seed, explain) for fold in folds)


def _units(data: Dataset, split: Split, rows: Index) -> tuple[Index, str]:
    """What the bootstrap resamples: whatever the split kept together."""
    kind = split.kind
    if kind == "test":
        # What a split of the test source would keep together.
        several = data.subjects is not None and np.ptp(data.subjects[rows]) > 0
        kind = "subject" if several else choose_split(data.take(rows), 2, 0).kind
    if kind == "subject" and data.subjects is not None:
        return data.subjects[rows].astype(np.intp) + 1, "subjects"
    if kind in ("time", "blocks"):
        return stretches(len(rows)), "stretches of rows"
    if kind == "copies" and (groups := data.copies()) is not None:
        return groups[rows], "groups of copies"
    return np.arange(len(rows)), "rows"
