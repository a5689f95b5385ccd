"""scikit-learn's fitted learners as steps of `wearwire.inference`, by their public attributes."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from wearwire.features.inputs import Floats, Indices
from wearwire.inference.steps import Chain, Dense, GaussianDensity, Softmax, Step
from wearwire.inference.trees import LARGEST, Trees, as_cells
from wearwire.wire.errors import WearwireError

CHECKED_ROWS = 16


def fit_and_convert(learner: Any, X: Floats, y: Indices) -> Step:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        step = convert(learner.fit(X, y))
    # A setting, or a new scikit-learn, could change what the copied arrays mean.
    sample = X[:: max(1, len(X) // CHECKED_ROWS)]
    if hasattr(learner, "predict_proba") and not np.allclose(
        step(sample), learner.predict_proba(sample), atol=1e-5
    ):
        raise WearwireError(
            f"{type(learner).__name__} cannot be saved with these settings "
            "and this version of scikit-learn"
        )
    return step


def convert(learner: Any) -> Step:
    """A linear SVM's margins stand in for log odds until they are calibrated."""
    match type(learner).__name__:
        case "LogisticRegression" | "LinearSVC":
            return Chain([Dense(learner.coef_.T, np.asarray(learner.intercept_)), Softmax()])
        case "MLPClassifier":
            activations = [learner.activation] * (len(learner.coefs_) - 1) + ["identity"]
            return Chain([*map(Dense, learner.coefs_, learner.intercepts_, activations), Softmax()])
        case "GaussianNB":
            offsets = np.log(learner.class_prior_) - np.log(learner.var_).sum(axis=1) / 2
            return Chain([GaussianDensity(learner.theta_, learner.var_), Softmax(1.0, offsets)])
        case "DecisionTreeClassifier" | "RandomForestClassifier":
            return joined_trees(getattr(learner, "estimators_", [learner]))
    raise TypeError(f"{type(learner).__name__} has no conversion to steps")


def tree_cells(X: Floats) -> Floats:
    """Rows as trees will read them. A column that is wholly missing would stop a learner."""
    cells = as_cells(X)
    cells[:, np.isnan(cells).all(axis=0)] = 0
    return cells


def float32_thresholds(thresholds: Floats) -> Floats:
    """Rounded down, a threshold parts float32 cells just as it did before."""
    exact = np.clip(thresholds, -2 * LARGEST, 2 * LARGEST)
    rounded = exact.astype(np.float32)
    return np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded)


def joined_trees(learners: list[Any]) -> Trees:
    """The mean of scikit-learn's decision trees."""
    trees = [learner.tree_ for learner in learners]

    def joined(name: str) -> Any:
        return np.concatenate([getattr(tree, name) for tree in trees])

    sizes = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    children = np.column_stack([joined("children_left"), joined("children_right")])
    leaf = children[:, 0] < 0
    children += np.repeat(roots, sizes)[:, None]
    children[leaf] = np.flatnonzero(leaf)[:, None]
    return Trees(
        roots,
        children.astype(np.int32),
        np.where(leaf, 0, joined("feature")).astype(np.int32),
        float32_thresholds(joined("threshold")),
        joined("missing_go_to_left") == 0,
        (joined("value")[:, 0] / len(trees)).astype(np.float32),
    )
