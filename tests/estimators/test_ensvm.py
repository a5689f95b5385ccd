import copy
import os
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.datasets import make_classification
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from tests.models.samples import patients
from wearwire.estimators import ENSVM, partitions
from wearwire.estimators.fusion import fuse
from wearwire.estimators.margins import fit_link, signs_of
from wearwire.models.training import train
from wearwire.wire.errors import DataError


def table(classes=2, gaps=0.05):
    X, y = make_classification(1400, 6, n_informative=4, n_classes=classes, random_state=0)
    X[np.random.default_rng(0).random(X.shape) < gaps] = np.nan
    return X, y


def ensemble(X, y, **settings):
    defaults = {"n_partitions": 5, "n_centres": 30, "random_state": 0}
    return ENSVM(**defaults | settings).fit(X[:1000], y[:1000])


@pytest.mark.parametrize(("fusion", "classes"), [("svm", 2), ("product", 2), ("svm", 3)])
def test_updates_equal_fitting_every_partition_again(fusion, classes):
    X, y = table(classes)
    model = ensemble(X, y, fusion=fusion)
    first, second = (np.flatnonzero(model.partition_ == part)[:40] for part in (3, 4))
    for update in (
        lambda: model.add(X[1000:1100], y[1000:1100]),
        lambda: model.change(first, X[1100:1140], y[1100:1140]),
        lambda: model.remove(second),
    ):
        before = copy.deepcopy(model)
        [touched] = update().refitted_
        same = [np.array_equal(*pair) for pair in zip(before.weights_, model.weights_, strict=True)]
        assert same == [part != touched for part in range(5)]
        np.testing.assert_array_equal(model.centres_, before.centres_)
        cold = copy.deepcopy(model).refit_partitions()
        np.testing.assert_allclose(model.predict_proba(X), cold.predict_proba(X), atol=1e-5)
        assert np.abs(model.predict_proba(X) - before.predict_proba(X)).max() > 1e-3


def test_a_pickled_ensemble_is_updated_as_the_original_is():
    X, y = table()
    model = ensemble(X, y).add(X[1000:1300], y[1000:1300])
    loaded = pickle.loads(pickle.dumps(model))
    for each in (model, loaded):
        each.remove([5, 1001]).change([7, 5, 1200], X[1300:1303], y[1300:1303])
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-9)


def test_rounds_go_on_to_the_same_point_and_a_warm_start_needs_fewer(monkeypatch):
    X, y = table()
    expected = ensemble(X, y).predict_proba(X)
    monkeypatch.setattr(partitions, "STEPS_PER_ROUND", 1)
    model = ensemble(X, y)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-5)
    assert model.rounds_ > model.remove([0]).rounds_


def test_patience_waits_until_enough_of_a_partition_has_changed():
    model = ensemble(*table(), patience=0.1)
    members = np.flatnonzero(model.partition_ == 2)
    assert model.remove(members[:12]).refitted_ == []
    assert model.remove(members[12:24]).refitted_ == [2]
    assert model.remove(members[24:36]).refitted_ == []


def test_a_partition_may_be_emptied_and_filled_again():
    X, y = table()
    model = ensemble(X, y)
    assert model.remove(np.flatnonzero(model.partition_ == 1)).score(X[1000:], y[1000:]) > 0.8
    assert model.add(X[1000:1100], y[1000:1100]).refitted_ == [1]


def test_a_refused_update_changes_nothing():
    X, y = table()
    model = ensemble(X, y)
    saved = pickle.dumps(model)
    for update, cause in (
        (lambda: model.add(X[:1], [9]), "class 9 is new"),
        (lambda: model.remove([1000]), "0 to 999"),
        (lambda: model.remove([1, 1]), "twice"),
        (lambda: model.remove(np.flatnonzero(y[:1000])), "one class"),
        (lambda: model.change([1, 2], X[:1], y[:1]), "2 ids"),
    ):
        with pytest.raises(DataError, match=cause):
            update()
    assert pickle.dumps(model) == saved


def test_empty_records_are_dropped_but_still_scored():
    X, y = table()
    padded = np.vstack([X[:500], np.full((300, 6), np.nan)])
    with_empty = ENSVM(random_state=0).fit(padded, np.r_[y[:500], np.ones(300, int)])
    without = ENSVM(random_state=0).fit(X[:500], y[:500])
    np.testing.assert_array_equal(with_empty.predict_proba(padded), without.predict_proba(padded))
    assert np.isfinite(with_empty.predict_proba(padded)).all()


def test_the_fence_keeps_spikes_from_flattening_the_columns():
    X, y = table()
    X[np.arange(6), np.arange(6)] = 1e4
    fenced, plain = (ensemble(X, y, fence=f).decision_function(X[1000:]) for f in (1.5, None))
    assert roc_auc_score(y[1000:], fenced) > 0.9 > roc_auc_score(y[1000:], plain)


@pytest.mark.parametrize("fusion", ["svm", "product"])
def test_an_expert_that_only_remembers_its_own_rows_gets_no_weight(fusion):
    rng = np.random.default_rng(0)
    signs, homes = signs_of(rng.integers(2, size=3000), 2), np.arange(3000) % 3
    scores = signs + rng.normal(size=(3, 3000, 1))
    scores[0] = np.where(homes[:, None] == 0, 50 * signs, rng.normal(size=(3000, 1)))
    weights, _ = fuse(scores, homes, signs, fusion)
    assert abs(weights[0, 0]) < 0.3 * weights[1:].min()


def test_the_product_rule_orders_rows_as_the_product_of_probabilities_does():
    rng = np.random.default_rng(0)
    signs, homes = signs_of(rng.integers(2, size=600), 2), np.arange(600) % 3
    scores = signs + rng.normal(size=(3, 600, 1)) * np.array([1, 2, 3])[:, None, None]
    weights, _ = fuse(scores.copy(), homes, signs, "product")
    links = [fit_link(scores[e][homes != e], signs[homes != e]) for e in range(3)]
    product = np.prod([link(scores[e]) for e, link in enumerate(links)], axis=0)
    gap = logit(product[:, 1] / product.sum(axis=1)) - weights[:, 0] @ scores[:, :, 0]
    assert expit(gap).std() < 1e-6


@pytest.mark.parametrize("settings", [[{"nu": 1}, {"gamma": 2}], [{"n_centres": 9}, {"fence": 3}]])
def test_the_fast_path_equals_separate_fits(settings):
    X, y = (part[:200] for part in table())
    folds = list(StratifiedKFold(2).split(X, y))
    results = ENSVM(random_state=0).out_of_fold(X, y, settings, folds)
    for setting, proba in zip(settings, results, strict=True):
        for train_rows, test in folds:
            alone = ENSVM(random_state=0, **setting).fit(X[train_rows], y[train_rows])
            np.testing.assert_allclose(proba[test], alone.predict_proba(X[test]))


def test_memory_follows_the_table_and_not_the_kernel():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 4))
    y = X[:, 0] + rng.normal(size=len(X)) > 0
    ENSVM().fit(X[:50], y[:50])
    tracemalloc.start()
    ENSVM(n_jobs=2).fit(X, y).predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) * 100 * 8 / 2


def test_a_cluster_of_two_processes_survives_the_loss_of_one():
    from distributed import Client, LocalCluster, WorkerPlugin

    class DieAtWork(WorkerPlugin):
        def setup(self, worker):
            self.doomed = worker.name == "doomed"

        def transition(self, key, start, finish, **kwargs):
            if self.doomed and finish == "executing":
                os._exit(9)

    X, y = table()
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **local) as cluster:
        address = cluster.scheduler_address
        command = [sys.executable, "-m", "dask", "worker", address, "--host", "127.0.0.1"]
        command += ["--no-nanny", "--no-dashboard", "--nthreads", "1", "--name"]
        workers = [subprocess.Popen([*command, name]) for name in ("doomed", "survivor")]
        try:
            with Client(address) as client:
                client.wait_for_workers(2, timeout=120)
                client.register_plugin(DieAtWork())
            remote = ensemble(X, y, scheduler=address).add(X[1000:], y[1000:])
            assert (workers[0].wait(30), workers[1].poll()) == (9, None)
            trained = train(patients(), "ensvm", budget=3, scheduler=address)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    expected = ensemble(X, y).add(X[1000:], y[1000:])
    np.testing.assert_allclose(remote.predict_proba(X), expected.predict_proba(X), atol=1e-9)
    at_home, rows = train(patients(), "ensvm", budget=3), patients(seed=1).X
    np.testing.assert_allclose(trained.predict_proba(rows), at_home.predict_proba(rows), atol=1e-6)
