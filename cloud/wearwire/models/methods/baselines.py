"""The baselines and the papers' comparators, near scikit-learn's defaults."""

from typing import Any

from sklearn.pipeline import Pipeline

from wearwire.models.baselines.copied import Copied
from wearwire.models.baselines.linear import (
    LinearSVM,
    Logistic,
    Majority,
    NaiveBayes,
    Perceptron,
    TunedLogistic,
)
from wearwire.models.baselines.trees import DecisionTree, GradientBoosting, RandomForest, Trees
from wearwire.models.methods import Job, configure
from wearwire.models.preprocess import Encode, Prepare
from wearwire.models.training import folds_needed

LEARNERS: dict[str, type[Copied]] = {
    "logistic": Logistic,
    "random-forest": RandomForest,
    "gradient-boosting": GradientBoosting,
    "linear-svm": LinearSVM,
    "naive-bayes": NaiveBayes,
    "decision-tree": DecisionTree,
    "mlp": Perceptron,
}


def build(job: Job) -> Any:
    if job.method == "majority":
        return configure(Majority(), job.settings)
    if job.method == "svm":
        from wearwire.estimators.mrmr_svc import MRMRSVC

        svm = configure(MRMRSVC(n_features=None, random_state=job.seed), job.settings)
        return Pipeline([("prepare", Prepare(job.data.inputs)), ("learn", svm)])
    learner = LEARNERS[job.method](job.settings, job.seed)
    configure(learner.learner(1, 1, 2), job.settings)
    # Trees need no scale, and learn for themselves where a missing value belongs.
    prepare = (Encode if isinstance(learner, Trees) else Prepare)(job.data.inputs)
    if isinstance(learner, Logistic) and "C" not in job.settings:
        learner = TunedLogistic(learner, folds_needed(job), job.budget, job.progress)
    return Pipeline([("prepare", prepare), ("learn", learner)])
