from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.models.samples import patients, tremors
from wearwire.estimators import KernelELM, SearchCV
from wearwire.models.dataset import Dataset
from wearwire.models.inputs import fit_encoding, fit_scaling
from wearwire.models.methods import mrmr_mcs_svm, sos_kelm, tuning
from wearwire.models.model_file import dumps, loads
from wearwire.models.training import fit, plan, train
from wearwire.wire.errors import DataError

each_method = pytest.mark.parametrize("method", ["sos-kelm", "mrmr-mcs-svm", "ensvm"])


def auc(model, data):
    return roc_auc_score(data.y, model.predict_proba(data.X)[:, 1])


@each_method
def test_spikes_and_gaps_poison_nothing_and_the_file_agrees(method):
    data, other = patients(), patients(seed=1)
    data.X[:2, :3] = [[7000, 100, 100], [np.nan, np.nan, 1e300]]
    model = train(data, method, budget=6)
    assert len(model.history) == 6
    assert auc(model, other) > 0.9
    odd = np.array([[np.nan] * 4, [1e300, -1e300, 0, np.nan]])
    assert np.isfinite(model.predict_proba(odd)).all()
    for same in (loads(dumps(model)), train(data, method, budget=6)):
        np.testing.assert_array_equal(same.predict_proba(other.X), model.predict_proba(other.X))


@each_method
@pytest.mark.parametrize("minority", [1, 3])
def test_a_tiny_minority_trains(method, minority):
    data = patients(80, strength=3)
    rows = np.sort(np.r_[np.flatnonzero(data.y == 0), np.flatnonzero(data.y)[:minority]])
    assert auc(train(data.take(rows), method, budget=4), patients(seed=1, strength=3)) > 0.8


@each_method
def test_three_classes(method):
    model, other = train(patients(classes=3), method, budget=4), patients(classes=3, seed=1)
    assert (model.predict_proba(other.X).argmax(axis=1) == other.y).mean() > 0.7


@each_method
def test_noise_gives_risks_near_the_prevalence(method):
    data = patients(300, strength=0)
    model = train(replace(data, y=(np.arange(300) % 10 == 0).astype(int)), method, budget=8)
    risks = model.predict_proba(patients(500, seed=1, strength=0).X)[:, 1]
    assert np.abs(risks - 0.1).mean() < 0.06


def test_rows_are_left_out_singly_only_where_they_are_independent(monkeypatch):
    seen, real = [], KernelELM.out_of_fold
    monkeypatch.setattr(KernelELM, "out_of_fold", lambda *a: seen.append(a[-1]) or real(*a))
    train(patients(), "sos-kelm", budget=1)
    windows = Dataset.of(tremors(), window=32)
    model = train(windows, "sos-kelm", budget=1)
    independent, by_subject = seen
    assert independent is None
    assert all(not {*windows.subjects[a]} & {*windows.subjects[b]} for a, b in by_subject)
    assert auc(model, Dataset.of(tremors(seed=1), window=32)) > 0.8


@pytest.mark.parametrize(("enough", "all_scored"), [(10, False), (500, True)])
def test_a_large_table_is_searched_on_a_sample_within_the_folds(monkeypatch, enough, all_scored):
    monkeypatch.setattr(tuning, "ENOUGH_OF_A_CLASS", enough)
    monkeypatch.setattr(mrmr_mcs_svm, "SEARCH_ROWS", 100)
    data = Dataset.of(tremors(), window=32)
    task, searches, real = plan(data, "mrmr-mcs-svm", budget=2), [], SearchCV.fit
    monkeypatch.setattr(SearchCV, "fit", lambda *given: searches.append(given) or real(*given))
    task.score_every_row = False
    proba = fit(task).held_out
    [(search, X, _)] = searches
    assert np.isfinite(proba[:, 0]).sum() == (len(data) if all_scored else 100)
    assert any("compared on 100 of" in note for note in task.notes)
    prepared = fit_scaling(data.inputs, data.X)(data.X)
    subjects = data.subjects[(X[:, None] == prepared).all(axis=2).argmax(axis=1)]
    assert all(not {*subjects[a]} & {*subjects[b]} for a, b in search.cv)


def test_the_svm_papers_three_steps():
    steps = [{"optimizer": "none", "mrmr": False}, {"optimizer": "none"}, {}]
    plain, selected, tuned = (train(patients(), "mrmr-mcs-svm", 4, settings=s) for s in steps)
    machines = [model.predictor.steps[-1].steps[0] for model in (plain, selected)]
    assert [len(machine.steps[0].columns) for machine in machines] == [6, 3]
    assert plain.history == selected.history == []
    assert tuned.history[0]["settings"].keys() == {"C", "relative_gamma", "kernel", "n_features"}


@pytest.mark.parametrize(
    ("method", "settings", "searched"),
    [
        ("sos-kelm", {"gamma": 0.1, "scaling": "mean"}, {"C"}),
        ("sos-kelm", {"kernel": "polynomial", "C": 1}, {"relative_gamma", "degree"}),
        ("sos-kelm", {"kernel": "linear", "optimizer": "random"}, {"C"}),
        ("mrmr-mcs-svm", {"optimizer": "cs", "kernel": "rbf", "C": 1, "gamma": 1}, {"n_features"}),
        ("ensvm", {"fusion": "product", "fence": None, "nu": 10}, {"relative_gamma"}),
    ],
)
def test_what_is_set_is_not_searched(method, settings, searched):
    model = loads(dumps(train(patients(), method, budget=2, settings=settings)))
    assert model.history[0]["settings"].keys() == searched
    assert auc(model, patients(seed=1)) > 0.85


@each_method
@pytest.mark.parametrize("settings", [{"optimizer": "best"}, {"colour": 1}, {"kernel": "gauss"}])
def test_a_bad_setting_is_named(method, settings):
    with pytest.raises(DataError, match=next(iter(settings))):
        train(patients(40), method, budget=2, settings=settings)


def test_the_papers_own_preparation():
    data = patients()
    scores = sos_kelm.fit_mean_scaling(data.inputs, data.X)(data.X)[:, 1:]
    np.testing.assert_allclose([scores.mean(axis=0), scores.std(axis=0) - 1], 0, atol=1e-9)
    encode = fit_encoding(data.inputs, data.X, keep_missing=True)
    assert np.isnan(encode(np.full((1, 4), np.nan))).all()
