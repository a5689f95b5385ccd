"""What the methods share: their settings, and a search whose cost is bounded."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from wearwire.estimators.kernels import Ints, stratified_sample
from wearwire.estimators.sampled_search import SampledSearch
from wearwire.estimators.search import SearchCV
from wearwire.estimators.trials import Folds
from wearwire.models.methods import Job, configure
from wearwire.optimize import Choice, Linear, Optimizer, RandomSearch, Space
from wearwire.wire.errors import DataError

ENOUGH_OF_A_CLASS, CALIBRATION_ROWS = 500, 200_000


@dataclass(frozen=True)
class Tuning:
    """A method's search. The first of `optimizers` is its default, and it sees `rows` at most."""

    axes: Mapping[str, Linear | Choice]
    optimizers: Mapping[str, Optimizer]
    budget: int
    rows: int
    leave_one_out: bool = False


def option(settings: dict[str, Any], name: str, choices: Mapping[Any, Any]) -> Any:
    """Take a setting that picks one of `choices` out of `settings`. The first is the default."""
    chosen = settings.pop(name, next(iter(choices)))
    if chosen not in list(choices):
        raise DataError(f"--set {name}={chosen}: choose from {', '.join(map(str, choices))}")
    return choices[chosen]


def tuned(job: Job, settings: dict[str, Any], front: Any, model: Any, tuning: Tuning) -> Pipeline:
    """`front`, which sees no labels, and then `model`. What `settings` fix is not searched."""
    optimizers = {**tuning.optimizers, "random": RandomSearch(), "none": None}
    optimizer = option(settings, "optimizer", optimizers)
    model = configure(model, settings)
    fixed = {*settings, *["relative_gamma"] * ("gamma" in settings)}
    axes = {name: axis for name, axis in tuning.axes.items() if name not in fixed}
    if optimizer is None or not axes:
        return Pipeline([("prepare", front), ("model", model)])

    sample, folds = _sample(job, tuning.rows)
    if len(sample) < len(job.data):
        job.notes.append(f"Settings were compared on {len(sample):,} of {len(job.data):,} rows.")
    # A search's candidates already run on the cluster's workers, so each of them fits locally.
    candidate = clone(model).set_params(**dict.fromkeys({"scheduler"} & model.get_params().keys()))
    search = SearchCV(
        candidate,
        Space(axes),
        optimizer,
        job.budget or tuning.budget,
        cv="independent" if job.independent and tuning.leave_one_out else folds,
        scheduler=job.scheduler,
        progress=job.progress,
        random_state=job.seed,
    )
    sampled = SampledSearch(search, sample, model, _calibration_folds(job, sample))
    return Pipeline([("prepare", front), ("model", sampled)])


def _calibration_folds(job: Job, sample: Ints) -> Folds | None:
    """Folds of many more rows, if the search's sample left out too much of a class."""
    y = job.data.y
    if (np.bincount(y[sample]) >= np.minimum(np.bincount(y), ENOUGH_OF_A_CLASS)).all():
        return None
    rows, folds = _sample(job, CALIBRATION_ROWS)
    return [(rows[train], rows[test]) for train, test in folds]


def _sample(job: Job, most: int) -> tuple[Ints, Folds]:
    """A stratified sample of the rows, and the job's folds as positions among them."""
    y = job.data.y
    sample = stratified_sample(y, most, np.random.default_rng(job.seed))
    if len(sample) == len(y):
        return sample, job.folds
    place = np.full(len(y), -1)
    place[sample] = np.arange(len(sample))
    placed = ((place[train], place[test]) for train, test in job.folds)
    folds = [(train[train >= 0], test[test >= 0]) for train, test in placed]
    return sample, [(train, test) for train, test in folds if len(train) and len(test)]
