"""What every kernel classifier promises, and the kernels and the link that they share."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils.estimator_checks import parametrize_with_checks

from wearwire.estimators import ENSVM, MRMR, MRMRSVC, KernelELM, RegressionImputer, SmoothSVM
from wearwire.estimators.folds import stratified_sample
from wearwire.estimators.kernels import pick_centres
from wearwire.estimators.margins import fit_link, signs_of
from wearwire.inference.kernels import Kernel, KernelExpansion
from wearwire.inference.serialization import dump, restore
from wearwire.wire.errors import DataError

CLASSIFIERS = [
    KernelELM(random_state=0),
    KernelELM(max_rows=20, n_centres=60, random_state=0),
    MRMRSVC(n_features=3, random_state=0),
    SmoothSVM(random_state=0),
    ENSVM(random_state=0),
    ENSVM(fusion="product", n_partitions=3, random_state=0),
]
each_classifier = pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)


def table(rows=400, classes=2, seed=0):
    return make_classification(
        rows,
        4,
        n_informative=3,
        n_redundant=0,
        n_classes=classes,
        n_clusters_per_class=1,
        class_sep=1.5,
        random_state=seed,
    )


@parametrize_with_checks([*CLASSIFIERS, SmoothSVM(kernel="linear"), MRMR(), RegressionImputer()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("name", "theirs", "options"),
    [
        ("rbf", "rbf", {"gamma": 0.3}),
        ("linear", "poly", {"gamma": 1, "degree": 1, "coef0": 0.5}),
        ("quadratic", "poly", {"gamma": 0.3, "degree": 2, "coef0": 0.5}),
        ("polynomial", "poly", {"gamma": 0.3, "degree": 4, "coef0": 0.5}),
        ("sigmoid", "sigmoid", {"gamma": 0.3, "coef0": 0.5}),
    ],
)
def test_kernels_equal_scikit_learns(name, theirs, options):
    X, _ = table(900)
    kernel, expected = Kernel(name, 0.3, 4, 0.5), pairwise_kernels(X, X[:300], theirs, **options)
    np.testing.assert_allclose(kernel(X, X[:300]), expected, atol=1e-9)
    np.testing.assert_allclose(
        KernelExpansion(kernel, X[:300], X[:300])(X), expected @ X[:300], atol=1e-7
    )


def test_the_rbf_keeps_its_digits_far_from_the_origin():
    X, _ = table(20)
    kernel = Kernel("rbf", 0.3)
    np.testing.assert_allclose(kernel(X + 1e9, X + 1e9), kernel(X, X), atol=1e-5)


def test_samples_keep_a_rare_class_and_centres_skip_repeats():
    codes, rng = np.r_[np.zeros(5000, int), np.ones(3, int)], np.random.default_rng(0)
    assert np.bincount(codes[stratified_sample(codes, 100, rng)]).tolist() == [100, 3]
    assert len(pick_centres(np.arange(5003.0)[:, None] % 4, codes, 50, rng)) == 4


def test_the_link_finds_the_true_odds_and_never_reverses_an_order():
    rng = np.random.default_rng(0)
    margins = rng.normal(size=(20_000, 1))
    signs = signs_of((rng.random(20_000) < expit(3 * (margins[:, 0] - 0.5))).astype(int), 2)
    link = fit_link(margins, signs)
    assert (link.slope, link.offsets[0]) == pytest.approx((3, -1.5), rel=0.05)
    backwards = fit_link(-margins, signs)
    assert backwards.slope > 0
    assert backwards(-margins)[:, 1].mean() == pytest.approx((signs > 0).mean(), abs=0.01)


@each_classifier
@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_are_true_to_held_out_rows(model, classes):
    X, y = table(1600, classes)
    proba = clone(model).fit(X[:600], y[:600]).predict_proba(X[600:])
    right = proba.argmax(axis=1) == y[600:]
    assert right.mean() > 0.85
    assert proba.max(axis=1).mean() == pytest.approx(right.mean(), abs=0.05)


@each_classifier
def test_a_seed_repeats_and_a_saved_model_agrees(model):
    X, y = table()
    first = clone(model).fit(X, y)
    expected = first.predict_proba(X)
    clone(model).fit(*table(seed=1))
    saved = restore(dump(first.predictor()))
    for same in (first.predict_proba, clone(model).fit(X, y).predict_proba, saved):
        np.testing.assert_array_equal(same(X), expected)


@each_classifier
@pytest.mark.parametrize("minority", [1, 2, 5])
def test_a_tiny_minority_is_ranked_first(model, minority):
    X = np.random.default_rng(0).normal(size=(100, 3))
    y = np.arange(100) < minority
    X[y] += 3
    assert roc_auc_score(y, clone(model).fit(X, y).predict_proba(X)[:, 1]) > 0.95


@each_classifier
def test_constant_and_copied_columns_and_sorted_classes(model):
    X, y = table()
    X, y = np.column_stack([X, X[:, 0], np.full(len(X), 7.0)])[y.argsort()], np.sort(y)
    assert clone(model).fit(X, y).score(X, y) > 0.9
    nothing = clone(model).fit(np.ones((60, 2)), np.arange(60) % 2).predict_proba([[1, 1], [5, 0]])
    np.testing.assert_allclose(nothing, 0.5, atol=0.1)


@each_classifier
@pytest.mark.parametrize("setting", [{"kernel": "gauss"}, {"gamma": "scale"}, {"gamma": -1}])
def test_a_bad_setting_is_named(model, setting):
    with pytest.raises(DataError, match=next(iter(setting))):
        clone(model).set_params(**setting).fit(*table(40))
