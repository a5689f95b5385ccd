import runpy
import sys

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.tree import DecisionTreeClassifier

from tests.models.samples import patients
from wearwire.models import methods
from wearwire.models.conversion import fit_and_convert, tree_cells
from wearwire.models.inputs import fit_scaling
from wearwire.models.methods import TrainingTask, boosting, fitting, logistic
from wearwire.models.training import plan, train
from wearwire.wire.errors import DataError, WearwireError


def table(rows, classes, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=rows)
    X = (rng.normal(size=(rows, 5)) + y[:, None] * [1, 0.5, 0, 0, -1]).round(1)
    X[rng.random(X.shape) < missing * (1 + y[:, None]) * [1, 1, 1, 0, 0]] = np.nan
    return X, y


def assert_same_in_any_batch(step, new, expected):
    for rows in (slice(None), slice(1), slice(7, 70), slice(0)):
        np.testing.assert_allclose(step(new[rows]), expected[rows], atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "learner",
    [
        LogisticRegression(),
        GaussianNB(),
        MLPClassifier((8, 4), max_iter=10),
        MLPClassifier(max_iter=10, activation="tanh"),
        MLPClassifier(max_iter=10, activation="logistic"),
        DecisionTreeClassifier(random_state=0),
        DecisionTreeClassifier(min_samples_leaf=400),
        RandomForestClassifier(20, random_state=0),
    ],
    ids=repr,
)
def test_steps_predict_as_scikit_learn_does(learner, classes):
    trees = hasattr(learner, "min_samples_leaf")
    X, y = table(400, classes, 0.15 * trees)
    new, _ = table(5_000, classes, 0.1 * trees, seed=1)
    if trees:
        new[::7, 4] = np.nan
    step = fit_and_convert(learner, X, y)
    assert_same_in_any_batch(step, new, learner.predict_proba(new))


@pytest.mark.parametrize("columns", [3, 60])
@pytest.mark.parametrize("leaves", [2, 8, 9, 64, 65, None])
def test_trees_of_any_size_and_width_send_cells_on_a_threshold_left(leaves, columns):
    rng = np.random.default_rng(0)
    X = rng.integers(-20, 20, (400, columns)).astype(float)
    X[rng.random(X.shape) < 0.1] = np.nan
    forest = RandomForestClassifier(5, max_leaf_nodes=leaves, random_state=0)
    step = fit_and_convert(forest, X, rng.integers(2, size=400))
    new = rng.choice([*np.arange(-21, 21, 0.5), -0.0, np.nan, -np.nan], (500, columns))
    assert_same_in_any_batch(step, new, forest.predict_proba(new))


def test_a_learner_that_the_steps_cannot_follow_is_refused(monkeypatch):
    monkeypatch.setattr(GaussianNB, "predict_proba", lambda _, X: np.full((len(X), 2), 0.5))
    with pytest.raises(WearwireError, match="cannot be saved"):
        fit_and_convert(GaussianNB(), *table(400, 2))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {"max_iter": 15},
        {"max_iter": 3, "max_leaf_nodes": 70, "min_samples_leaf": 1, "class_weight": "balanced"},
        {"min_samples_leaf": 400},
        {"early_stopping": True, "n_iter_no_change": 2, "random_state": 0},
    ],
)
def test_steps_predict_as_lightgbm_does(settings, classes):
    X, y = table(400, classes, 0.15)
    new = tree_cells(table(5_000, classes, 0.1, seed=1)[0])
    booster = boosting.BinnedRows(tree_cells(X), y, settings).train(np.arange(len(y)))
    assert booster.current_iteration() < 50
    expected = booster.predict(new)
    expected = expected if classes > 2 else np.column_stack([1 - expected, expected])
    assert_same_in_any_batch(boosting.convert(booster, np.zeros(classes)), new, expected)


def test_boosting_takes_a_gap_that_training_never_met_as_usual_and_not_as_zero():
    oxygen = np.linspace(80, 100, 400)[:, None]
    step = boosting.BinnedRows(oxygen, (oxygen[:, 0] < 85).astype(int), {}).boost(np.arange(400))
    missing, zero = step(np.array([[np.nan], [0.0]]))[:, 1]
    assert missing < 0.1 < 0.9 < zero


@pytest.mark.parametrize(
    ("columns", "settings", "bins"),
    [(128, {}, 255), (1_100, {}, 31), (600, {"max_bins": 100}, 100)],
)
def test_boosting_bins_a_wide_table_of_few_rows_coarsely(columns, settings, bins):
    X = np.random.default_rng(0).normal(size=(300, columns))
    rows = boosting.BinnedRows(X, np.arange(300) % 2, settings)
    assert bins / 2 < rows.table.construct().feature_num_bin(0) <= bins


@pytest.mark.parametrize("settings", [{"max_iter": "many"}, {"max_leaf_nodes": 1}, {"loss": "x"}])
def test_a_bad_setting_of_boosting_is_named(settings):
    with pytest.raises(DataError, match=f"--set {next(iter(settings))}"):
        train(patients(40), "gradient-boosting", settings=settings)


def test_logistic_takes_the_c_with_the_least_out_of_fold_loss():
    data = patients(150)
    X, y = fit_scaling(data.inputs, data.X)(data.X), data.y
    folds = list(StratifiedKFold(3).split(X, y))
    fitted, losses = logistic.fit(TrainingTask(data, folds)), {}
    for trial in fitted.history:
        C = trial["settings"]["C"]
        proba = cross_val_predict(LogisticRegression(C=C), X, y, cv=folds, method="predict_proba")
        losses[C] = log_loss(y, proba)
        assert trial["loss"] == pytest.approx(losses[C], abs=2e-3)
    best = LogisticRegression(C=min(losses, key=losses.get)).fit(X, y)
    np.testing.assert_allclose(fitted.predictor(data.X), best.predict_proba(X), atol=2e-3)
    assert len(logistic.fit(TrainingTask(data, folds, budget=2)).history) == 2


@pytest.mark.parametrize("method", ["logistic", "gradient-boosting"])
def test_thinning_the_commonest_class_keeps_the_odds(method, monkeypatch):
    monkeypatch.setattr(fitting, "MOST_OF_A_CLASS", 1_000)
    data = patients(12_000)
    data = data.take((data.y == 0) | (np.arange(12_000) % 20 == 0))
    task = plan(data, method, settings={"max_leaf_nodes": 3} if "boost" in method else {})
    predictor, held_out, _ = methods.fit(task)
    assert "6,000 rows" in task.notes[-1]
    for proba in (predictor(data.X), held_out):
        assert proba[:, 1].mean() == pytest.approx(data.y.mean(), rel=0.15)


def test_without_openmp_boosting_says_what_to_install(tmp_path, monkeypatch):
    (tmp_path / "lightgbm.py").write_text("raise OSError('libgomp.so.1: no such file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm")
    with pytest.raises(WearwireError, match=r"libgomp1.*libomp.*no such file"):
        runpy.run_path(boosting.__file__)
