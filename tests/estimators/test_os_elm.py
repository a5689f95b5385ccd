import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.utils.estimator_checks import parametrize_with_checks

from wearwire.estimators import DeepOSELMClassifier, OSELMClassifier
from wearwire.estimators.ridge_sums import MOST_UPDATES

both = pytest.mark.parametrize("kind", [OSELMClassifier, DeepOSELMClassifier])


def table(rows=120, seed=0):
    """Three classes, with a constant column and a duplicated one."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 3))
    y = np.digitize(X[:, 0] + X[:, 1] + 0.3 * random.normal(size=rows), [-0.5, 1.5])
    return np.column_stack([X, np.ones(rows), X[:, 0]]), y


def assert_is_ridge(model, X, y, weights=None):
    targets = (y[:, None] == model.classes_).astype(float)
    ridge = Ridge(alpha=model.alpha).fit(model.hidden(X), targets, weights)
    np.testing.assert_allclose(model.coef_, np.vstack([ridge.intercept_, ridge.coef_.T]), atol=1e-9)


@parametrize_with_checks([OSELMClassifier(), DeepOSELMClassifier()])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@both
@settings(max_examples=25)
@given(
    cuts=st.sets(st.integers(1, 119)),
    class_weight=st.sampled_from([None, "balanced", {0: 3.0, 2: 0.5}]),
    forgetting=st.sampled_from([1.0, 0.98]),
    by_class=st.booleans(),
)
def test_any_chunks_give_the_ridge_solution(kind, cuts, class_weight, forgetting, by_class):
    X, y = table()
    order = np.argsort(-y) if by_class else np.arange(len(y))
    X, y = X[order], y[order]
    given_weights = np.linspace(1, 2, len(y))
    model = kind(40, alpha=0.5, class_weight=class_weight, forgetting=forgetting, random_state=0)
    for rows in np.split(np.arange(len(y)), sorted(cuts)):
        model.partial_fit(X[rows], y[rows], sample_weight=given_weights[rows])

    weights = given_weights * forgetting ** np.arange(len(y))[::-1]
    if class_weight == "balanced":
        weights *= weights.sum() / (3 * np.bincount(y, weights))[y]
    elif class_weight:
        weights *= np.array([3.0, 1.0, 0.5])[y]
    assert_is_ridge(model, X, y, weights)


def test_single_rows_stay_exact_past_the_periodic_solve():
    X, y = table(MOST_UPDATES + 300)
    model = OSELMClassifier(random_state=0)
    for row in range(len(y)):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
    assert_is_ridge(model, X, y)


@both
def test_learns_from_the_first_row_and_a_late_class(kind):
    model = kind(random_state=0).partial_fit([[-1.0]], ["well"])
    assert model.predict([[2.0]]).tolist() == ["well"]
    model.partial_fit(np.array([[1.0]]), np.array(["ill"]))
    assert model.predict([[-2.0], [2.0]]).tolist() == ["well", "ill"]
    assert model.predict_proba([[2.0]]).max() < 0.9


def test_settings_may_change_between_rows():
    X, y = table()
    model = OSELMClassifier(30).fit(X[:-2], y[:-2]).partial_fit(X[-2:-1], y[-2:-1])
    model.set_params(alpha=3.0, class_weight={2: 4.0}).partial_fit(X[-1:], y[-1:])
    assert_is_ridge(model, X, y, np.where(y == 2, 4.0, 1.0))


def test_classes_named_ahead_have_a_column():
    model = OSELMClassifier().partial_fit([[0.0]], [5], classes=[1, 5, 9])
    assert model.predict_proba([[0.0]]).argmax() == 1
    assert model.classes_.tolist() == [1, 5, 9]


def test_a_wrong_label_is_taken_back():
    X, y = table()
    model = OSELMClassifier(random_state=0).fit(X[:100], y[:100])
    model.partial_fit(X[100:], (y[100:] + 1) % 3).unlearn(X[100:], (y[100:] + 1) % 3)
    for row in range(100, 120):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
    assert_is_ridge(model, X, y)


def test_taking_back_what_was_never_learned_is_refused_and_harmless():
    X, y = table()
    model = OSELMClassifier(random_state=0).fit(X[:10], y[:10])
    with pytest.raises(ValueError, match="not been learned"):
        model.unlearn(X, np.full(len(X), y[0]))
    with pytest.raises(ValueError, match="never learned"):
        model.unlearn(X[:1], [7])
    assert_is_ridge(model.partial_fit(X[10:], y[10:]), X, y)
    with pytest.raises(ValueError, match="forgetting"):
        OSELMClassifier(forgetting=0.9).fit(X, y).unlearn(X, y)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_forgetting_survives_a_million_rows_of_a_stuck_sensor(class_weight):
    X, y = table(600)
    model = OSELMClassifier(16, alpha=1, forgetting=0.99, class_weight=class_weight, random_state=0)
    model.fit(X, y)
    stuck, label = np.repeat(X[:1], 1000, axis=0), np.repeat(y[:1], 1000)
    for _ in range(1000):
        model.partial_fit(stuck, label)
    assert np.isfinite(model.coef_).all()
    assert model.partial_fit(X, y).score(*table(seed=1)) > 0.7


@both
@pytest.mark.parametrize("spike", [100.0, 1.7e308])
def test_a_spike_is_scored_and_does_not_poison(kind, spike):
    X, y = table(500)
    model = kind(random_state=0).fit(X, y)
    before = model.predict_proba(X)
    wild = spike * np.array([[1.0, -1, 1, -1, 1]])
    assert np.isfinite(model.predict_proba(wild)).all()
    assert np.abs(model.partial_fit(wild, y[:1]).predict_proba(X) - before).max() < 0.1


@pytest.mark.parametrize(
    ("cell", "label", "cause"),
    [(np.nan, 0, "NaN"), (np.inf, 0, "inf"), (0.0, 0.5, "label"), (0.0, "a", "label")],
)
def test_a_bad_row_is_refused_and_leaves_no_trace(cell, label, cause):
    X, y = table()
    model = OSELMClassifier(20, random_state=0).fit(X, y)
    with pytest.raises(ValueError, match=cause):
        model.partial_fit(np.full((1, 5), cell), np.array([label]))
    assert_is_ridge(model, X, y)


@pytest.mark.parametrize(
    "setting",
    [{"alpha": 0}, {"forgetting": 1.5}, {"n_hidden": 0}, {"class_weight": "even"}],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        OSELMClassifier(**setting).fit(*table())


def test_probabilities_are_near_the_true_ones():
    random = np.random.default_rng(0)
    X = random.normal(size=(12_000, 4))
    truth = 1 / (1 + np.exp(1.5 - X[:, 0] - X[:, 1] * X[:, 2]))
    model = OSELMClassifier(random_state=0).fit(X[2000:], (random.random(12_000) < truth)[2000:])
    assert np.abs(model.predict_proba(X[:2000])[:, 1] - truth[:2000]).mean() < 0.04


@both
def test_a_restored_model_learns_on_and_shares_nothing(kind):
    X, y = table()
    model = kind(random_state=0).fit(X[:99], y[:99]).partial_fit(X[99:100], y[99:100])
    copy = pickle.loads(pickle.dumps(model))
    assert_is_ridge(copy.partial_fit(X[100:101], y[100:101]).partial_fit(X[101:], y[101:]), X, y)
    assert_is_ridge(model, X[:100], y[:100])


def test_the_search_fast_path_equals_fitting_each_fold():
    X, y = table()
    folds = list(KFold(3).split(X))
    model = OSELMClassifier(30, random_state=0)
    tried = [{"alpha": 1.0}, {"alpha": 50.0}, {"alpha": 1.0, "class_weight": "balanced"}]
    for setting, proba in zip(tried, model.out_of_fold(X, y, tried, folds), strict=True):
        plain = clone(model).set_params(**setting)
        expected = cross_val_predict(plain, X, y, cv=folds, method="predict_proba")
        np.testing.assert_allclose(proba, expected, atol=1e-10)
