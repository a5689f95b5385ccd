from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.models.samples import QUICK, batch_of, patients, tremors
from wearwire.models import model_file
from wearwire.models.dataset import Dataset
from wearwire.models.methods import METHODS
from wearwire.models.training import train
from wearwire.wire.errors import DataError


def quickly(data, method, seed=0):
    return train(data, method, budget=2, seed=seed, settings=QUICK.get(method))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", ["two classes", "three classes", "windows"])
def test_every_method_is_trained_saved_and_loaded(method, shape):
    if shape == "windows":
        data, new = (Dataset.of(tremors(3, 320, seed), 16, 8) for seed in (0, 1))
    else:
        data, new = (patients(150, 2 + (shape == "three classes"), seed, 2) for seed in (0, 1))
    model = quickly(data, method)
    loaded = model_file.loads(model_file.dumps(model))
    proba = loaded.predict_proba(new.X)

    np.testing.assert_allclose(proba, model.predict_proba(new.X), atol=1e-12)
    np.testing.assert_allclose(loaded.predict_proba(new.X[5:6]), proba[5:6], atol=1e-5)
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    assert (loaded.method, loaded.inputs, loaded.threshold) == (
        method,
        data.inputs,
        model.threshold,
    )
    auc = roc_auc_score(new.y == 1, proba[:, 1])
    assert auc == 0.5 if method == "majority" else auc > 0.75


@pytest.mark.parametrize("method", METHODS)
def test_a_handful_of_awkward_rows_gives_a_sane_model(method):
    data = Dataset.of(
        batch_of(
            x=[1, 2, 3, 1e300, None, 9],
            same=[4] * 6,
            empty=[None] * 6,
            word=["a", "b", None, "a", "b", "c"],
            y=[0, 0, 0, 0, 0, 1],
        )
    )
    model = model_file.loads(model_file.dumps(quickly(data, method)))
    proba = model.predict_proba(np.vstack([data.X, np.full(4, np.nan), [-1e300, 0, 5, np.nan]]))
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    assert 0 <= model.threshold <= 1


@pytest.mark.parametrize("method", ["logistic", "random-forest", "auto"])
def test_a_class_with_no_training_rows_keeps_its_column(method):
    data = patients(classes=3)
    model = quickly(data.take(data.y != 1), method)
    decided = model.decide(model.predict_proba(data.X))
    assert set(decided) == {0, 2}
    assert (decided == data.y)[data.y != 1].mean() > 0.8
    with pytest.raises(DataError, match="--positive"):
        model.threshold_for(0.9)


def test_the_threshold_for_a_sensitivity_holds_on_new_rows():
    model, new = train(patients(3_000), "logistic"), patients(6_000, seed=1)
    risks = model.predict_proba(new.X)[new.y == 1, 1]
    for wanted in (0.5, 0.95):
        assert (risks >= model.threshold_for(wanted)).mean() == pytest.approx(wanted, abs=0.03)


def test_a_tree_that_memorizes_noise_is_not_trusted():
    data = patients(600, strength=0)
    risks = train(data, "decision-tree").predict_proba(data.X)[:, 1]
    assert np.abs(risks - 0.5).max() < 0.1


def test_majority_answers_with_the_commoner_class():
    data = patients()
    data = replace(data, y=(np.arange(len(data)) % 7 == 0).astype(int))
    model = train(data, "majority")
    assert not model.decide(model.predict_proba(data.X)).any()


def test_a_seed_repeats_and_progress_reaches_its_end():
    data, calls = patients(), []
    first, again, other = (quickly(data, "random-forest", seed) for seed in (1, 1, 2))
    assert model_file.dumps(first) == model_file.dumps(again) != model_file.dumps(other)
    train(data, "logistic", progress=lambda *call: calls.append(call))
    assert calls[-1] == (5, 5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "no method is named 'magic'"),
        ({"method": "logistic", "budget": 0}, "--budget"),
        ({"method": "logistic", "settings": {"depth": 3}}, "--set depth: .* C,"),
        ({"method": "logistic", "settings": {"C": "high"}}, "--set C: "),
        ({"method": "auto", "settings": {"C": 1}}, "auto has no settings"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(DataError, match=message):
        train(patients(), **options)


def test_one_class_is_refused():
    data = patients()
    with pytest.raises(DataError, match="every labelled example is '1'"):
        train(data.take(data.y == 1), "logistic")
