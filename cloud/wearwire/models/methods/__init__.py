"""The methods that `train` and `evaluate` know. Each module has `build(job)` and loads lazily."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from wearwire.wire.errors import DataError

if TYPE_CHECKING:
    from wearwire.models.dataset import Dataset

DEFAULT_METHOD = "bfo-cnn-gru"
PAPERS = (DEFAULT_METHOD, "os-elm", "deep-os-elm", "sos-kelm", "mrmr-mcs-svm", "ensvm")
BASELINES = ("majority", "logistic", "random-forest", "gradient-boosting")
COMPARATORS = ("svm", "linear-svm", "naive-bayes", "decision-tree", "mlp")

# Each method's module in this package.
METHODS = {name: name.replace("-", "_") for name in (*PAPERS, "auto")} | dict.fromkeys(
    (*BASELINES, *COMPARATORS), "baselines"
)


@dataclass
class Job:
    """What a method is built for.

    `folds` are the inner (train, test) folds; `independent` says that they are plain stratified
    rows. `budget` counts the settings that a search may try, and None is the method's own default.
    `settings` come from `train --set`. What a method adds to `notes` is shown to the user.
    """

    data: "Dataset"
    folds: list[tuple[Any, Any]]
    independent: bool = True
    budget: int | None = None
    seed: int = 0
    progress: Callable[[int, int], None] | None = None
    scheduler: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    method: str = DEFAULT_METHOD
    notes: list[str] = field(default_factory=list)


def build(job: Job) -> Any:
    """The unfitted estimator of `job.method`. It is fitted on, and predicts from, `Examples.X`."""
    if job.method not in METHODS:
        raise DataError(f"no method is named {job.method!r}; there are {', '.join(METHODS)}")
    return importlib.import_module(f"{__name__}.{METHODS[job.method]}").build(job)


def configure(estimator: Any, settings: dict[str, Any]) -> Any:
    """Apply `--set` to an estimator's parameters, and refuse a name that it lacks."""
    known = estimator.get_params(deep=False)
    for name in settings:
        if name not in known:
            raise DataError(
                f"--set {name}: this method's settings are {', '.join(known) or 'none'}"
            )
    return estimator.set_params(**settings)
