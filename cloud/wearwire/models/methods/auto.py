"""`auto`: try several methods on the same inner folds, and blend those that earn a share."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from wearwire.estimators.calibration import fit_calibration
from wearwire.estimators.kernels import stratified_sample
from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.features.windows import LEVELS, features_per_channel
from wearwire.inference.calibration import softmax
from wearwire.models import training
from wearwire.models.blend import Blend, Member, fit_weights
from wearwire.models.methods import Job
from wearwire.models.preprocess import Summarize
from wearwire.models.state import fitted_part
from wearwire.wire.errors import DataError

BUDGET = 18
# Rows that the members learn from, and rows on each side of an inner fold: (most rows, most cells).
FIT_LIMIT, FOLD_LIMIT = (200_000, 10_000_000), (20_000, 1_000_000)
# What one subject, or one stretch of a recording, is worth in independent rows.
GROUP_WORTH = 20


class Entrant(NamedTuple):
    """Its k-th setting is tried once the budget reaches about `first + k * step`, up to `most`.

    `suits` is asked whether it is worth its time on so many rows and columns.
    """

    method: str
    first: float
    step: float = 1
    most: int = 1
    settings: dict[str, Any] | None = None
    rhythm_only: bool = False
    suits: Callable[[int, int], bool] = lambda rows, columns: True


SMOOTH_FOREST = {"min_samples_leaf": 3}
SHALLOW_BOOSTING = {
    "max_leaf_nodes": 6,
    "learning_rate": 0.06,
    "l2_regularization": 1.0,
    "max_features": 0.5,
    "min_samples_leaf": 10,
    "max_bins": 63,
    "early_stopping": False,
}

# Unlike methods come first, as they gain most from each other; the slow ones come last.
ENTRANTS = (
    Entrant("logistic", 1, 2, 6),
    Entrant("gradient-boosting", 2, settings=SHALLOW_BOOSTING),
    Entrant("sos-kelm", 3, 1.6, 1_000),
    Entrant("random-forest", 4, settings=SMOOTH_FOREST, suits=lambda rows, _: rows <= 20_000),
    Entrant("gradient-boosting", 10, suits=lambda rows, columns: rows >= 50 * columns),
    Entrant("os-elm", 21, 2, 6),
    Entrant("ensvm", 23, 3, 1_000),
    Entrant("deep-os-elm", 27, 2, 6),
    Entrant("mrmr-mcs-svm", 31, 3, 1_000),
    Entrant("bfo-cnn-gru", 35, 4, 1_000),
    # A sensor's level may tell how it was worn and not how the wearer is, so some go without.
    Entrant("logistic", 2.5, 3, 4, rhythm_only=True),
    Entrant("gradient-boosting", 6, settings=SHALLOW_BOOSTING, rhythm_only=True),
)


def build(job: Job) -> Pipeline:
    if job.settings:
        raise DataError(f"--set {min(job.settings)}: auto has no settings; give it a --budget")
    return Pipeline([("summarize", Summarize(job.data.inputs)), ("contest", Contest(job))])


def share_out(budget: int, entrants: list[Entrant]) -> dict[int, int]:
    """How many settings each entrant may try, by its place in the list. They add up to `budget`."""
    slots = sorted(
        (entrant.first + k * entrant.step, place)
        for place, entrant in enumerate(entrants)
        for k in range(min(entrant.most, budget))
    )
    return Counter(place for _, place in slots[:budget])


class Contest(BaseEstimator):
    """Takes the job's examples as flat rows. `best_estimator_` is the `Blend`."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def fit(self, X: Floats, y: Indices) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        job, used = self._flat_job(X, codes)
        rhythm = _rhythm_columns(self.job.data.inputs)
        entrants = [e for e in ENTRANTS if e.suits(*X.shape) and (len(rhythm) or not e.rhythm_only)]
        shares = share_out(job.budget or BUDGET, entrants)
        members, held_out, spent = [], [], 0
        self.history_: list[dict[str, Any]] = []
        for place, budget in shares.items():
            entrant = entrants[place]
            columns = rhythm if entrant.rhythm_only else np.arange(X.shape[1])
            member, raw = self._enter(entrant, job, columns, budget)
            members.append(member)
            held_out.append(member.log_proba(raw))
            if self.job.progress:
                self.job.progress(spent := spent + budget, sum(shares.values()))

        logs = np.array(held_out)
        scored = np.flatnonzero(~np.isnan(logs).any(axis=(0, 2)))
        logs = logs[:, scored]
        weights = fit_weights(logs, job.data.y[scored], _evidence(self.job, len(scored)))
        kept = [member for member, weight in zip(members, weights, strict=True) if weight]
        self.best_estimator_ = Blend(kept, weights[weights > 0], self.classes_)
        self.oof_proba_ = np.full((len(X), len(self.classes_)), np.nan)
        self.oof_proba_[used[scored]] = softmax(np.tensordot(weights, logs, 1))
        parts = [f"{m.name} {w:.0%}" for m, w in zip(members, weights, strict=True) if w]
        self.notes_ = [f"auto blends {', '.join(parts)}."]
        if len(used) < len(X):
            self.notes_.append(f"auto learned from a sample of {len(used):,} of {len(X):,} rows.")
        return self

    def _flat_job(self, X: Floats, codes: Indices) -> tuple[Job, Indices]:
        """The job as a plain table of bounded size, and the rows that it keeps."""
        job, rng = self.job, np.random.default_rng(self.job.seed)

        def thinned(rows: Indices, limit: tuple[int, int]) -> Indices:
            most = max(2_000, min(limit[0], limit[1] // X.shape[1]))
            return rows[stratified_sample(codes[rows], most, rng)]

        folds = [
            (thinned(train, FOLD_LIMIT), thinned(test, FOLD_LIMIT))
            for train, test in training.folds_needed(job)
        ]
        in_folds = np.concatenate([side for fold in folds for side in fold])
        used = np.union1d(thinned(np.arange(len(X)), FIT_LIMIT), in_folds)
        sources = Summarize(job.data.inputs).fit(X).sources_
        categories = tuple(job.data.inputs.categories[source] for source in sources)
        data = replace(
            job.data,
            inputs=Inputs(tuple(map(str, range(len(sources)))), categories),
            X=X,
            y=codes,
            classes=tuple(job.data.classes[code] for code in self.classes_),
        )
        folds = [(used.searchsorted(train), used.searchsorted(test)) for train, test in folds]
        return replace(job, data=data.take(used), folds=folds, progress=None, notes=[]), used

    def _enter(
        self, entrant: Entrant, job: Job, columns: Indices, budget: int
    ) -> tuple[Member, Floats]:
        started, data = time.perf_counter(), job.data
        if entrant.rhythm_only:
            inputs = Inputs(data.inputs.names[: len(columns)], (None,) * len(columns))
            data = replace(data, inputs=inputs, X=data.X.take(columns, axis=1))
        settings = dict(entrant.settings or {})
        job = replace(job, data=data, method=entrant.method, budget=budget, settings=settings)
        estimator, raw = training.fit(job)
        estimator = fitted_part(estimator)
        if any(np.isnan(raw[test]).any() for _, test in training.folds_needed(job)):
            # It searched on a sample, and the weights need every member's word on the same rows.
            raw = training.out_of_fold(estimator, job)
        scored = np.flatnonzero(~np.isnan(raw).any(axis=1))
        calibration = fit_calibration(raw[scored], data.y[scored])
        name = entrant.method + " (regularized)" * bool(settings)
        name += " on rhythm" * entrant.rhythm_only
        member = Member(name, estimator, columns, calibration)
        loss = -member.log_proba(raw[scored])[np.arange(len(scored)), data.y[scored]].mean()
        self.history_.append(
            {
                "settings": {"method": name, "budget": budget},
                "loss": float(loss),
                "seconds": time.perf_counter() - started,
            }
        )
        return member, raw


def _rhythm_columns(inputs: Inputs) -> Indices:
    """Where summarized windows hold variances and band powers."""
    if inputs.window is None:
        return np.arange(0)
    each = features_per_channel(inputs.window)
    return np.flatnonzero(np.arange(each * inputs.categories.count(None)) % each >= len(LEVELS))


def _evidence(job: Job, rows: int) -> int:
    """How many independent rows these out-of-fold rows are worth."""
    subjects = job.data.subjects
    if subjects is None and job.data.inputs.window is None:
        return rows
    groups = max(len(job.folds), 0 if subjects is None else len(np.unique(subjects)))
    return min(rows, GROUP_WORTH * groups)
