"""`mrmr-mcs-svm`: an SVM on mRMR's features, with their number and the SVM tuned by cuckoos."""

import numpy as np
from sklearn.pipeline import Pipeline

from wearwire.estimators.mrmr_svc import MRMRSVC
from wearwire.models.methods import Job
from wearwire.models.methods.tuning import Tuning, option, tuned
from wearwire.models.preprocess import Encode, Prepare
from wearwire.optimize import Choice, CuckooSearch, Linear, Log

BUDGET, SEARCH_ROWS, MOST_FEATURES = 40, 2_000, 200


def build(job: Job) -> Pipeline:
    settings, inputs = dict(job.settings), job.data.inputs
    axes: dict[str, Linear | Choice] = {
        "C": Log(2**-7, 2**7),
        "relative_gamma": Log(2**-6, 2**3),
        "kernel": Choice("polynomial", "quadratic", "rbf", "linear", "sigmoid"),
    }
    # Without balance, the hinge loss gives up on a rare class and its margins rank nothing.
    model = MRMRSVC(balanced=True, random_state=job.seed)
    if option(settings, "mrmr", {True: True, False: False}):
        width = min(len(Encode(inputs).fit(job.data.X).sources_), MOST_FEATURES)
        # One feature more matters among five, and not among fifty.
        counts = np.unique(np.geomspace(1, width, 24).round().astype(int))
        axes["n_features"] = Choice(*counts.tolist())
        model.set_params(n_features=-(-width // 2))
    optimizers = {"mcs": CuckooSearch(), "cs": CuckooSearch(modified=False)}
    tuning = Tuning(axes, optimizers, BUDGET, SEARCH_ROWS)
    return tuned(job, settings, Prepare(inputs), model, tuning)
