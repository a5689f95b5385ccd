import numpy as np
import pytest
from imblearn.pipeline import make_pipeline
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_iris, make_classification
from sklearn.dummy import DummyClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    LeaveOneOut,
    StratifiedKFold,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_union
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.support import free_port
from wearwire.estimators import SearchCV, ValidSMOTE, cluster
from wearwire.optimize import Choice, Integer, Log, RandomSearch, Space, SymbioticOrganisms
from wearwire.wire.errors import DataError, WearwireError

NEIGHBOURS = Space({"n_neighbors": Integer(1, 30)})
X, y = make_classification(120, 6, flip_y=0.2, random_state=0)


@parametrize_with_checks([SearchCV(GaussianNB(), Space({"var_smoothing": Log(1e-9, 1)}), budget=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("data", [(X, y), load_iris(return_X_y=True)], ids=["two", "three"])
@pytest.mark.parametrize("scoring", [None, "neg_log_loss"])
def test_the_best_setting_is_judged_as_scikit_learn_would(data, scoring):
    X, y = data
    cv = StratifiedKFold(5, shuffle=True, random_state=0)
    search = SearchCV(KNeighborsClassifier(), NEIGHBOURS, SymbioticOrganisms(), 7, cv, scoring)
    search.set_params(random_state=0).fit(X, y)
    best = KNeighborsClassifier(**search.best_params_)
    proba = cross_val_predict(best, X, y, cv=cv, method="predict_proba")
    truth = np.eye(proba.shape[1])[y]
    auc = np.mean([roc_auc_score(truth[test], proba[test]) for _, test in cv.split(X, y)])
    np.testing.assert_allclose(search.oof_proba_, proba)
    assert search.best_score_ == pytest.approx(-log_loss(y, proba) if scoring else auc, abs=1e-4)
    assert len(search.history_) == 7
    assert min(search.history_, key=lambda trial: trial["loss"])["settings"] == search.best_params_
    np.testing.assert_array_equal(search.predict_proba(X), best.fit(X, y).predict_proba(X))


def test_folds_that_differ_in_prevalence_do_not_distort_the_score():
    order = np.argsort(y + np.random.default_rng(0).normal(size=120))
    prior = SearchCV(DummyClassifier(), Space({"strategy": Choice("prior")}), cv=KFold(3))
    prior.fit(X[order], y[order])
    assert roc_auc_score(y[order], prior.oof_proba_[:, 1]) < 0.35
    assert prior.best_score_ == 0.5


def test_folds_of_one_row_are_pooled():
    search = SearchCV(GaussianNB(), Space({}), cv=LeaveOneOut()).fit(X[:20], y[:20])
    assert search.best_score_ == pytest.approx(roc_auc_score(y[:20], search.oof_proba_[:, 1]))


def test_groups_reach_the_splitter():
    twice = np.tile(np.arange(120), 2)
    search = SearchCV(KNeighborsClassifier(), Space({"n_neighbors": Choice(1)}), cv=GroupKFold(3))
    assert search.fit(X[twice], y[twice], groups=twice).best_score_ < 0.8


def test_rows_in_no_test_fold_are_nan_and_a_fold_may_lack_a_class():
    labels = np.where(np.arange(120) == 100, -1, y)
    folds = [(np.arange(80), np.arange(80, 120))]
    proba = (
        SearchCV(KNeighborsClassifier(), NEIGHBOURS, budget=2, cv=folds).fit(X, labels).oof_proba_
    )
    assert np.isnan(proba[:80]).all()
    assert (proba[80:, 0] == 0).all()
    np.testing.assert_allclose(proba[80:].sum(axis=1), 1)


class Batched(ClassifierMixin, BaseEstimator):
    """Its fast path marks its answers, and gives up on a small C."""

    def __init__(self, C=1.0):
        self.C = C

    def fit(self, X, y):
        self.model_ = LogisticRegression(C=self.C).fit(X, y)
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(X)

    def out_of_fold(self, X, y, settings, folds):
        mark = 0.25 if folds is None else 0.5
        return [np.full((len(y), 2), mark) if own["C"] > 1 else None for own in settings]


@pytest.mark.parametrize(
    ("front", "cv", "mark"),
    [
        (StandardScaler(), 3, 0.5),
        ("passthrough", "independent", 0.25),
        (SelectKBest(k=2), 3, None),
        (ValidSMOTE(), 3, None),
        (make_union(SelectKBest(k=2)), 3, None),
    ],
)
def test_the_fast_path_is_taken_unless_labels_would_leak_across_folds(front, cv, mark):
    pipeline, space = make_pipeline(front, Batched()), Space({"batched__C": Choice(0.1, 10)})
    search = SearchCV(pipeline, space, cv=cv).fit(X, y)
    stopped = [trial["loss"] is None for trial in search.history_]
    assert (search.oof_proba_ == mark).all() if mark else search.oof_proba_.std() > 0
    assert sum(stopped) == bool(mark)


def test_a_failing_setting_is_passed_over_and_all_failing_is_an_error():
    def search(*neighbours):
        return SearchCV(KNeighborsClassifier(), Space({"n_neighbors": Choice(*neighbours)}))

    assert search(-1, 5, 500).fit(X, y).best_params_ == {"n_neighbors": 5}
    with pytest.raises(DataError, match=r"no setting could be scored.*n_neighbors"):
        search(100).fit(X, y)
    with pytest.raises(DataError, match="no setting n_neighbors"):
        SearchCV(GaussianNB(), NEIGHBOURS).fit(X, y)


def test_candidates_spread_over_dask_give_the_same_search():
    from distributed import LocalCluster

    search = SearchCV(KNeighborsClassifier(), NEIGHBOURS, RandomSearch(), 12, random_state=0)
    losses, proba = [t["loss"] for t in search.fit(X, y).history_], search.oof_proba_
    options = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **options) as workers:
        search.set_params(scheduler=workers.scheduler_address).fit(X, y)
        assert sum(worker.state.executed_count for worker in workers.workers.values()) > 2
    assert [trial["loss"] for trial in search.history_] == losses
    np.testing.assert_array_equal(search.oof_proba_, proba)


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr(cluster, "_CONNECT_SECONDS", 0.2)
    address = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(WearwireError, match=address):
        SearchCV(KNeighborsClassifier(), NEIGHBOURS, scheduler=address).fit(X, y)


class Screened(KNeighborsClassifier):
    """Its brief training sees only the first column."""

    screening_share = 0.1
    out_of_fold = None

    def fold_scorer(self, X, y, folds):
        def score(settings, share=1.0):
            rows = X if share == 1 else X[:, :1]
            models = [KNeighborsClassifier(**setting) for setting in settings]
            return [cross_val_predict(m, rows, y, cv=folds, method="predict_proba") for m in models]

        return score


def test_every_setting_is_screened_and_the_first_and_the_best_are_trained_in_full():
    search = SearchCV(Screened(), NEIGHBOURS, budget=8, random_state=0, finalists=3).fit(X, y)
    first, *others = search.history_
    others.sort(key=lambda trial: trial["screening_loss"])
    assert [t["loss"] is not None for t in (first, *others)] == [True] * 3 + [False] * 5
    best = min([first, *others[:2]], key=lambda trial: trial["loss"] + trial["standard_error"])
    assert (search.best_params_, search.best_score_) == (best["settings"], 1 - best["loss"])
    assert best["loss"] != best["screening_loss"]
    assert all(trial["loss"] for trial in search.set_params(finalists=8).fit(X, y).history_)


class Lucky(Screened):
    """Beside the first setting, the others rank the rows of `lucky` folds perfectly."""

    lucky = 0

    def fold_scorer(self, X, y, folds):
        usual = np.tile(1 / (1 + np.exp(-X[:, :1])), 2) * [-1, 1] + [1, 0]
        better = usual.copy()
        for _, test in folds[: self.lucky]:
            better[test] = np.eye(2)[y[test]]
        for _, test in folds[self.lucky :]:
            better[test[y[test] == 1][:2]] = [1, 0]
        return lambda batch, share=1.0: [usual if s["n_neighbors"] == 16 else better for s in batch]


@pytest.mark.parametrize(("lucky", "first_is_kept"), [(1, True), (4, False)])
def test_a_lead_that_rests_on_one_fold_does_not_oust_the_first_setting(
    lucky, first_is_kept, monkeypatch
):
    monkeypatch.setattr(Lucky, "lucky", lucky)
    search = SearchCV(Lucky(), NEIGHBOURS, budget=4, cv=5, random_state=0).fit(X, y)
    first, other = (trial for trial in search.history_ if trial["loss"] is not None)
    assert other["loss"] < first["loss"]
    assert search.best_params_ == (first if first_is_kept else other)["settings"]
