import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.metrics import mutual_info_score, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

from wearwire.estimators import MRMR, MRMRSVC
from wearwire.estimators.mrmr import LEAST_REDUNDANCY


@pytest.mark.parametrize("criterion", ["difference", "quotient"])
def test_order_equals_a_plain_greedy_search(criterion):
    X, y = make_classification(400, 12, n_informative=4, n_redundant=4, n_classes=3, random_state=0)
    bins = X.argsort(axis=0).argsort(axis=0).T // 100
    relevance = [mutual_info_score(column, y) for column in bins]
    order = [int(np.argmax(relevance))]

    def merit(column):
        overlap = np.mean([mutual_info_score(bins[column], bins[other]) for other in order])
        if criterion == "difference":
            return relevance[column] - overlap
        return relevance[column] / max(overlap, LEAST_REDUNDANCY)

    while len(order) < 6:
        order.append(max(set(range(12)) - set(order), key=merit))
    selector = MRMR(criterion=criterion).fit(X, y)
    np.testing.assert_allclose(selector.relevance_, relevance, atol=1e-12)
    assert selector.order_.tolist() == order
    np.testing.assert_array_equal(selector.transform(X), X[:, sorted(order)])


def test_a_copy_loses_to_a_weaker_feature_and_a_constant_comes_last():
    rng = np.random.default_rng(0)
    strong, weak = rng.normal(size=(2, 1000))
    X = np.column_stack([np.ones(1000), strong, strong, weak])
    assert MRMR(n_features=9).fit(X, 2 * strong + weak > 0).order_.tolist() == [1, 3, 2, 0]


@pytest.mark.parametrize("share", [0.02, 0.5, 0.98])
def test_a_yes_no_column_keeps_its_information_however_rare(share):
    y = np.random.default_rng(0).random(1000) < share
    assert MRMR().fit(y[:, None], y).relevance_[0] == pytest.approx(mutual_info_score(y, y))


def test_noise_is_ranked_and_tells_nothing_out_of_fold():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 300)), np.arange(300) % 2
    assert len(set(MRMR(n_features=20).fit(X, y).order_)) == 20
    folds = list(StratifiedKFold(5).split(X, y))
    [proba] = MRMRSVC().out_of_fold(X, y, [{"n_features": 20}], folds)
    assert roc_auc_score(y, proba[:, 1]) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("kernel", "theirs"),
    [
        ("rbf", {}),
        ("linear", {"kernel": "linear"}),
        ("quadratic", {"kernel": "poly", "degree": 2}),
        ("polynomial", {"kernel": "poly"}),
        ("sigmoid", {"kernel": "sigmoid"}),
    ],
)
def test_the_saved_arrays_give_svcs_margins(kernel, theirs):
    X, y = make_classification(200, 8, weights=[0.7], random_state=0)
    ours = MRMRSVC(n_features=4, C=2, kernel=kernel, gamma=0.05, balanced=True).fit(X, y)
    chosen = X[:, MRMR(n_features=4).fit(X, y).order_]
    oracle = SVC(C=2, gamma=0.05, coef0=1, class_weight="balanced", **theirs).fit(chosen, y)
    np.testing.assert_allclose(ours.margins(X)[:, 0], oracle.decision_function(chosen), atol=0.01)
    assert ours.notes_ == []


def test_settings_that_share_a_ranking_score_as_they_do_alone():
    X, y = make_classification(150, 10, random_state=0)
    folds = list(StratifiedKFold(3).split(X, y))
    settings = [{"n_features": 2}, {"n_features": 6}, {"n_features": 3, "criterion": "quotient"}]
    for setting, proba in zip(settings, MRMRSVC().out_of_fold(X, y, settings, folds), strict=True):
        np.testing.assert_array_equal(proba, MRMRSVC().out_of_fold(X, y, [setting], folds)[0])


def test_a_hard_polynomial_on_many_rows_is_cut_short_and_says_so():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50_000, 3)), rng.integers(2, size=50_000)
    model = MRMRSVC(C=2**15, kernel="polynomial", gamma=8, max_rows=300).fit(X, y)
    stopped, sampled = model.notes_
    assert "stopped" in stopped
    assert "300 of 50,000 rows" in sampled


def test_the_svm_selects_as_mrmr_does_unless_all_columns_are_asked_for():
    X = np.random.default_rng(0).normal(size=(80, 6))
    y = X[:, 4] > 0
    assert MRMRSVC().fit(X, y).columns_.tolist() == MRMR().fit(X, y).order_.tolist()
    assert MRMRSVC("all").fit(X, y).columns_.tolist() == list(range(6))
