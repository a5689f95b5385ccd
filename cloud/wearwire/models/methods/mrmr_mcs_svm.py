"""`mrmr-mcs-svm`: an SVM on mRMR's features, with their number and the SVM tuned together."""

import numpy as np

from wearwire.estimators.mrmr_svc import MRMRSVC
from wearwire.models.inputs import fit_scaling
from wearwire.models.methods import Fitted, TrainingTask
from wearwire.models.methods.fitting import option
from wearwire.models.methods.tuning import Tuning, fit_tuned
from wearwire.optimize import Choice, CuckooSearch, Linear, Log

BUDGET, SEARCH_ROWS, MOST_FEATURES = 40, 2_000, 200


def fit(task: TrainingTask) -> Fitted:
    settings, prepare = dict(task.settings), fit_scaling(task.data.inputs, task.data.X)
    axes: dict[str, Linear | Choice] = {
        "C": Log(2**-7, 2**7),
        "relative_gamma": Log(2**-6, 2**3),
        "kernel": Choice("polynomial", "quadratic", "rbf", "linear", "sigmoid"),
    }
    # Without balance, the hinge loss gives up on a rare class and its margins rank nothing.
    model = MRMRSVC("all", balanced=True, random_state=task.seed)
    if option(settings, "mrmr", {True: True, False: False}):
        width = min(prepare(task.data.X[:1]).shape[1], MOST_FEATURES)
        # One feature more matters among five, and not among fifty.
        counts = np.unique(np.geomspace(1, width, 24).round().astype(int))
        axes["n_features"] = Choice(*counts.tolist())
        model.set_params(n_features=-(-width // 2))
    optimizers = {"mcs": CuckooSearch(), "cs": CuckooSearch(modified=False)}
    tuning = Tuning(axes, optimizers, BUDGET, SEARCH_ROWS)
    return fit_tuned(task, settings, prepare, model, tuning)
