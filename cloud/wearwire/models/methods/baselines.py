"""The baselines and the papers' comparators that are not tuned, near scikit-learn's defaults."""

from typing import Any

import numpy as np
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from wearwire.estimators.mrmr_svc import MRMRSVC
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.steps import Constant, Step
from wearwire.models.conversion import fit_and_convert, tree_cells
from wearwire.models.inputs import fit_encoding, fit_scaling
from wearwire.models.methods import Fitted, TrainingTask
from wearwire.models.methods.fitting import check_settings, configure, fit_untuned
from wearwire.models.methods.tuning import Tuning, fit_tuned
from wearwire.wire.errors import DataError

MAX_LEAVES = 20_000


def fit(task: TrainingTask) -> Fitted:
    data, method = task.data, task.method
    if method == "majority":
        check_settings(task.settings, ())
        shares = Constant(np.bincount(data.y) / len(data))
        # Shares taken fold by fold would differ a little, and look like a signal.
        return Fitted(shares, shares(data.X))
    # A tree needs no scale, and learns for itself where a missing value belongs.
    trees = method == "decision-tree"
    prepare = (fit_encoding if trees else fit_scaling)(data.inputs, data.X)
    if method == "svm":
        svm, nothing = MRMRSVC("all", random_state=task.seed), Tuning({}, {}, 0, 0)
        return fit_tuned(task, dict(task.settings), prepare, svm, nothing)

    def learn(X: Floats, y: Indices) -> Step:
        if method == "naive-bayes" and not np.ptp(X, axis=0).any():
            raise DataError("naive-bayes needs a feature that is not the same in every row")
        learner = configure(_learner(method, len(X), task.seed), task.settings)
        return fit_and_convert(learner, tree_cells(X) if trees else X, y)

    return fit_untuned(task, prepare, learn)


def _learner(method: str, rows: int, seed: int) -> Any:
    # A long table's tree has larger leaves, which bounds the size of the file.
    leaf_rows = max(1, rows // MAX_LEAVES)
    # A large table needs few passes: about as many updates as 200 passes over 10,000 rows.
    passes = int(np.clip(2_000_000 // rows, 2, 200))
    return {
        "decision-tree": DecisionTreeClassifier(min_samples_leaf=leaf_rows, random_state=seed),
        "linear-svm": LinearSVC(random_state=seed),
        "naive-bayes": GaussianNB(),
        "mlp": MLPClassifier(max_iter=passes, random_state=seed),
    }[method]
