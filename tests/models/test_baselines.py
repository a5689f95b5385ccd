import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from wearwire.models.baselines import trees
from wearwire.models.baselines.linear import Logistic, NaiveBayes, Perceptron, TunedLogistic
from wearwire.models.baselines.trees import DecisionTree, GradientBoosting, RandomForest
from wearwire.wire.errors import WearwireError


def table(rows, classes, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    X = (rng.normal(size=(rows, 5)) + y[:, None] * [1, 0.5, 0, 0, -1]).round(1)
    X[rng.random(X.shape) < missing * (1 + y[:, None]) * [1, 1, 1, 0, 0]] = np.nan
    return X, y


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "estimator",
    [
        Logistic(),
        NaiveBayes(),
        Perceptron({"max_iter": 10, "hidden_layer_sizes": (8, 4)}),
        Perceptron({"max_iter": 10, "activation": "tanh"}),
        DecisionTree(),
        RandomForest({"n_estimators": 10}),
        GradientBoosting({"max_iter": 15}),
        GradientBoosting({"max_iter": 3, "max_leaf_nodes": 70, "min_samples_leaf": 1}),
    ],
    ids=repr,
)
def test_copied_arrays_predict_as_scikit_learn_does(estimator, classes):
    grows = isinstance(estimator, trees.Trees)
    X, y = table(400, classes, 0.15 * grows)
    new, _ = table(5_000, classes, 0.1 * grows, seed=1)
    if grows:
        new[::7, 4] = np.nan
        X, new = X.astype(np.float32), new.astype(np.float32)
    oracle = estimator.learner(*X.shape, classes).set_params(**estimator.settings or {}).fit(X, y)
    expected = oracle.predict_proba(new)
    estimator.fit(X, y)
    for rows in (slice(None), slice(1), slice(7, 70)):
        np.testing.assert_allclose(estimator.predict_proba(new[rows]), expected[rows], atol=1e-6)


def test_a_setting_that_the_copy_cannot_follow_is_refused():
    X, y = table(400, 2)
    X[:, 0] = (np.arange(400) % 3 * 2 + y) % 6
    with pytest.raises(WearwireError, match="cannot be saved"):
        GradientBoosting({"categorical_features": [0], "max_iter": 5}).fit(X, y)


def test_logistic_takes_the_c_with_the_least_out_of_fold_loss():
    X, y = table(150, 2)
    folds = list(StratifiedKFold(3).split(X, y))
    tuned = TunedLogistic(Logistic(), folds).fit(X, y)
    losses = {}
    for trial in tuned.history_:
        C = trial["settings"]["C"]
        proba = cross_val_predict(LogisticRegression(C=C), X, y, cv=folds, method="predict_proba")
        losses[C] = log_loss(y, proba)
        assert trial["loss"] == pytest.approx(losses[C], abs=2e-3)
    assert tuned.best_estimator_.settings["C"] == min(losses, key=losses.get)
    assert len(TunedLogistic(Logistic(), folds, budget=2).fit(X, y).history_) == 2
