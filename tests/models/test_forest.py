import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from tests.models.samples import batch_of, patients, read_as
from wearwire.models import methods
from wearwire.models.conversion import tree_cells
from wearwire.models.dataset import Dataset
from wearwire.models.methods import TrainingTask, fitting
from wearwire.models.training import plan


def fitted(data, **settings):
    return methods.fit(plan(data, "random-forest", settings=settings))


def people(strength, count=600, visits=3):
    """Each person's rows are alike and share a diagnosis, which `strength` writes into them."""
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(count), visits)
    y = subject % 2
    X = rng.normal(size=(count, 3))[subject] + 0.01 * rng.normal(size=(len(y), 3))
    batch = batch_of(a=X[:, 0] + strength * y, b=X[:, 1], c=X[:, 2], subject=subject, y=y)
    return Dataset.of(read_as(batch, history=False))


def test_on_independent_rows_it_is_scikit_learns_forest_with_its_out_of_bag_risks():
    data = patients()
    ours = fitted(data)
    X = tree_cells(ours.predictor.steps[0](data.X))
    theirs = RandomForestClassifier(oob_score=True, random_state=0).fit(X, data.y)
    np.testing.assert_allclose(ours.predictor(data.X), theirs.predict_proba(X), atol=1e-5)
    np.testing.assert_allclose(ours.held_out, theirs.oob_decision_function_)


@pytest.mark.parametrize(("strength", "low", "high"), [(0, 0.4, 0.6), (3, 0.9, 1)])
def test_no_tree_scores_a_subject_that_it_learned_from(strength, low, high):
    data = people(strength)
    forest = fitted(data, n_estimators=53)
    assert len(forest.predictor.steps[1].roots) == 53
    assert low < roc_auc_score(data.y, forest.held_out[:, 1]) <= high
    assert roc_auc_score(data.y, forest.predictor(data.X)[:, 1]) > 0.95


def test_with_three_folds_the_forest_is_whole_and_small_ones_score_the_folds():
    data = people(0, count=300)
    fold = data.subjects // 6 % 3
    folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(3)]
    ours = methods.fit(TrainingTask(data, folds, False, method="random-forest"))
    X = tree_cells(ours.predictor.steps[0](data.X))
    whole = RandomForestClassifier(random_state=0).fit(X, data.y)
    np.testing.assert_allclose(ours.predictor(data.X), whole.predict_proba(X), atol=1e-5)
    small = cross_val_predict(
        whole.set_params(n_estimators=40), X, data.y, cv=folds, method="predict_proba"
    )
    np.testing.assert_allclose(ours.held_out, small, atol=1e-5)


def test_a_long_table_scores_one_fold_with_trees_that_never_saw_it(monkeypatch):
    monkeypatch.setattr(fitting, "ENOUGH_ROWS", 100)
    monkeypatch.setattr(fitting, "ENOUGH_OF_A_CLASS", 10)
    monkeypatch.setattr("wearwire.models.methods.forest.MAX_TREE_ROWS", 250)
    X = np.random.default_rng(0).normal(size=(3, 2_000))
    data = Dataset.of(read_as(batch_of(a=X[0], b=X[1], y=(X[2] > 0).astype(int))))
    forest = fitted(data, n_estimators=50)
    scored = ~np.isnan(forest.held_out[:, 1])
    assert scored.sum() == 400
    assert 0.4 < roc_auc_score(data.y[scored], forest.held_out[scored, 1]) < 0.6
    assert roc_auc_score(data.y, forest.predictor(data.X)[:, 1]) > 0.65


def test_the_latest_rows_are_learned_from_although_no_fold_trains_on_them():
    rng = np.random.default_rng(0)
    time = np.arange(300)
    y = rng.integers(2, size=300)
    late_sign = np.where(time >= 270, 1 + y, 0)
    batch = batch_of(a=late_sign, time=time, y=y)
    data = Dataset.of(read_as(batch, history=False))
    risks = fitted(data, n_estimators=50).predictor(data.X)[270:, 1]
    assert roc_auc_score(y[270:], risks) == 1
