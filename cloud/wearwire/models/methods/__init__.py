"""The methods that `train` and `evaluate` know.

To add a method, write a module here with `fit(task) -> Fitted`, and name it in `METHODS`.
`os_elm.py` is the shortest example. Its predictor is made of the steps of `wearwire.inference`;
a new kind of step also needs a tag in `wearwire.inference.serialization.TYPES`.
"""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from wearwire.wire.errors import DataError

if TYPE_CHECKING:
    from wearwire.features.inputs import Floats, Indices
    from wearwire.inference.steps import Step
    from wearwire.models.dataset import Dataset

DEFAULT_METHOD = "bfo-cnn-gru"
PAPERS = (DEFAULT_METHOD, "os-elm", "deep-os-elm", "sos-kelm", "mrmr-mcs-svm", "ensvm")
BASELINES = ("majority", "logistic", "random-forest", "gradient-boosting")

# Each method's module in this package, which is imported only when the method is trained.
METHODS = {
    "bfo-cnn-gru": "bfo_cnn_gru",
    "os-elm": "os_elm",
    "deep-os-elm": "os_elm",
    "sos-kelm": "sos_kelm",
    "mrmr-mcs-svm": "mrmr_mcs_svm",
    "ensvm": "ensvm",
    "auto": "auto",
    "majority": "baselines",
    "logistic": "logistic",
    "random-forest": "forest",
    "gradient-boosting": "boosting",
    "svm": "baselines",
    "linear-svm": "baselines",
    "naive-bayes": "baselines",
    "decision-tree": "baselines",
    "mlp": "baselines",
}


@dataclass
class TrainingTask:
    """What a method is fitted to.

    `folds` are the inner (train, test) folds; `independent` says that they are plain stratified
    rows. `budget` counts the settings that a search may try, and None is the method's own default.
    `settings` come from `train --set`. What a method adds to `notes` is shown to the user. With
    `score_every_row`, a method that searched on a sample still scores all of the folds' test rows.
    Alerts are tuned by replaying those in order, so a random sample of them will not do.
    `false_alerts` is the alerts' budget, for a subject in an hour.
    """

    data: "Dataset"
    folds: list[tuple["Indices", "Indices"]]
    independent: bool = True
    budget: int | None = None
    seed: int = 0
    progress: Callable[[int, int], None] | None = None
    scheduler: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    method: str = DEFAULT_METHOD
    notes: list[str] = field(default_factory=list)
    score_every_row: bool = False
    false_alerts: float | None = None


class Fitted(NamedTuple):
    """`predictor` takes `Examples.X` to uncalibrated probabilities. `held_out` holds those of the
    training rows, out of fold, and NaN for a row that no fold tested. `history` lists the trials.
    """

    predictor: "Step"
    held_out: "Floats"
    history: Sequence[dict[str, Any]] = ()


def fit(task: TrainingTask) -> Fitted:
    """Tune and fit `task.method`. Every class of the data must have a row."""
    if task.method not in METHODS:
        raise DataError(f"no method is named {task.method!r}; there are {', '.join(METHODS)}")
    fitted: Fitted = importlib.import_module(f"{__name__}.{METHODS[task.method]}").fit(task)
    return fitted
