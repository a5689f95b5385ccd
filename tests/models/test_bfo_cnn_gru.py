import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.models.samples import patients
from wearwire.estimators import ValidSMOTE
from wearwire.features.inputs import Inputs
from wearwire.features.signal_sequence import SAMPLES, centred
from wearwire.models import model_file
from wearwire.models.blend import supported_share
from wearwire.models.dataset import Dataset
from wearwire.models.methods import bfo_cnn_gru
from wearwire.models.network_inputs import fit_signal_sequence
from wearwire.models.training import plan, run, train
from wearwire.wire.errors import DataError


def dataset(X, y, categories=None):
    window = X.shape[1] if X.ndim == 3 else None
    names = tuple(f"c{i}" for i in range(X.shape[-1]))
    inputs = Inputs(names, categories or (None,) * len(names), window, window or 1, None)
    return Dataset(inputs, X, y.astype(int), ("no", "yes"), 1, np.arange(len(y)) * (window or 1))


def table(positives=30):
    y = np.arange(150) < positives
    return dataset(np.random.default_rng(0).normal(size=(150, 3)) + y[:, None], y)


def tremors(rows=240, window=64):
    """One window in four trembles; phase, gain and offset tell nothing."""
    rng, y = np.random.default_rng(0), np.arange(rows) % 4 == 0
    phase = np.where(y, 1.5, 0.5)[:, None] * np.arange(window) + rng.uniform(0, 7, (rows, 1))
    signal = np.sin(phase) * rng.uniform(1, 2, (rows, 1)) + 0.1 * rng.normal(size=phase.shape)
    posture = rng.integers(2, size=phase.shape)
    X = np.stack([signal + rng.normal(size=(rows, 1)), posture], axis=2).astype(np.float32)
    return dataset(X, y, (None, ("sitting", "standing")))


@pytest.mark.parametrize("smote", [True, False])
@pytest.mark.parametrize(("optimizer", "tried"), [("bfo", 5), ("none", 0)])
def test_the_four_arms_of_the_ablation(smote, optimizer, tried):
    settings = {"smote": smote, "optimizer": optimizer, "epochs": 1, "hidden": 3}
    model = train(table(positives=5), budget=5, settings=settings)
    assert len(model.history) == tried
    assert all("hidden" not in trial["settings"] for trial in model.history)
    assert any("SMOTE" in note for note in model.notes) == smote


def test_the_search_begins_at_the_untuned_settings():
    tuned = train(table(), budget=1, settings={"epochs": 1, "network_share": 1})
    untuned = train(table(), settings={"epochs": 1, "network_share": 1, "optimizer": "none"})
    X = table().X
    np.testing.assert_allclose(tuned.predictor(X), untuned.predictor(X), atol=1e-6)


@pytest.mark.parametrize(
    "settings", [{"depth": 3}, {"optimizer": "adam"}, {"hidden": "wide"}, {"network_share": 2}]
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(DataError, match=next(iter(settings))):
        train(table(), budget=2, settings=settings)


def test_windows_are_learned_by_the_network_itself_despite_gaps_and_a_spike():
    data = tremors()
    data.X[::7, 5:9, 0] = np.nan
    data.X[3, :, 0] = np.nan
    data.X[[10, 200], 20, 0] = 1e6
    model = train(data.take(slice(180)), settings={"optimizer": "none", "C": None, "epochs": 5})
    risks = model.predict_proba(data.X[180:])
    assert roc_auc_score(data.y[180:], risks[:, 1]) > 0.95
    loaded = model_file.loads(model_file.dumps(model))
    alone = [loaded.predict_proba(window[None])[0] for window in data.X[180:]]
    np.testing.assert_allclose(alone, risks, atol=1e-9)


def test_a_network_that_the_folds_do_not_support_leaves_logistic_regression():
    data = table()
    model = train(data, settings={"optimizer": "none", "epochs": 4})
    assert any("that path alone" in note for note in model.notes)
    linear = train(data, "logistic").predict_proba(data.X)
    np.testing.assert_allclose(model.predict_proba(data.X), linear)
    assert b"readout" not in model_file.dumps(model)


def test_a_network_that_sees_more_than_the_linear_path_takes_over():
    X = np.random.default_rng(0).normal(size=(600, 4))
    data = dataset(X, X[:, 0] * X[:, 3] > 0)
    model = train(data.take(slice(450)), settings={"optimizer": "none", "epochs": 12})
    assert roc_auc_score(data.y[450:], model.predict_proba(X[450:])[:, 1]) > 0.85


def test_a_gain_on_one_subject_of_many_is_not_support():
    subjects, y = np.arange(1_000) // 100, np.ones(1_000, dtype=int)
    logs = np.log(np.full((2, 1_000, 2), 0.5))
    logs[1, :100] = np.log([0.1, 0.9])
    assert supported_share(logs, y) == 1
    assert supported_share(logs, y, subjects) == 0


def test_a_shape_that_band_powers_cannot_see_is_learned_from_the_samples(monkeypatch):
    """Sawtooth waves that rise slowly or fall slowly: each is the other backwards in time."""
    monkeypatch.delattr(ValidSMOTE, "fit_resample")
    rng, y = np.random.default_rng(0), np.arange(400) % 4 == 0
    waves = (np.arange(64) / rng.uniform(5, 9, (400, 1)) + rng.random((400, 1))) % 1
    waves += 0.2 * rng.normal(size=waves.shape)
    data = dataset(np.where(y[:, None], waves, waves[:, ::-1])[..., None].astype(np.float32), y)
    known, new = data.take(slice(300)), data.take(slice(300, None))
    model = train(known, settings={"optimizer": "none", "max_steps": 60})
    assert roc_auc_score(new.y, model.predict_proba(new.X)[:, 1]) > 0.98
    assert roc_auc_score(new.y, train(known, "logistic").predict_proba(new.X)[:, 1]) < 0.85
    assert any("in place of SMOTE" in note for note in model.notes)


def test_a_sampled_table_keeps_its_odds_and_every_test_row_is_scored(monkeypatch):
    monkeypatch.setattr(bfo_cnn_gru, "TUNING_ROWS", 500)
    data = patients(3_000)
    data = data.take((data.y == 0) | (np.arange(3_000) % 10 == 0))
    settings = {"max_rows": 400, "epochs": 3, "C": None}
    model, _, y, _ = run(plan(data, "bfo-cnn-gru", budget=2, settings=settings))
    assert len(y) == len(data)
    assert model.predict_proba(data.X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.03)


@pytest.mark.parametrize("window", [1, 2, 7, 8, 33, 200])
def test_any_window_becomes_a_sequence_and_samples_that_end_with_its_last_reading(window):
    data = tremors(20, window)
    features, shapes = fit_signal_sequence(data.inputs, data.X)
    (steps, channels), changed = shapes["sequence"], data.X.copy()
    changed[:, -1, 0] += 1
    moved = features(changed) - features(data.X)
    assert shapes["signals"] == (SAMPLES, 1)
    assert moved.shape[1] == steps * channels + SAMPLES
    assert moved[:, (steps - 1) * channels].all()
    assert window == 1 or (moved[:, -1] > 0).all()
    assert window == 1 or not moved[:, 0].any()
    assert features(data.X[:0]).shape == (0, moved.shape[1])


def test_a_slow_channel_is_held_between_its_readings():
    signal = np.full((2, 2 * SAMPLES), np.nan)
    signal[0, [10, SAMPLES]] = 36, 38
    assert centred(signal).tolist() == [[-1] * (SAMPLES // 2) + [1] * (SAMPLES // 2), [0] * SAMPLES]
