import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from wearwire.estimators import ValidSMOTE
from wearwire.features.inputs import Inputs
from wearwire.models import model_file
from wearwire.models.dataset import Dataset
from wearwire.models.inputs import fit_subwindows
from wearwire.models.training import train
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
    tuned = train(table(), budget=1, settings={"epochs": 1})
    untuned = train(table(), settings={"epochs": 1, "optimizer": "none"})
    X = table().X
    np.testing.assert_allclose(tuned.predictor(X), untuned.predictor(X), atol=1e-6)


@pytest.mark.parametrize("settings", [{"depth": 3}, {"optimizer": "adam"}, {"hidden": "wide"}])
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


def test_oversampled_windows_keep_the_power_that_mixed_signals_would_lose():
    data = tremors()
    real, made = np.flatnonzero(data.y), slice(len(data), None)
    features, _ = fit_subwindows(data.inputs, data.X)
    rows, _ = ValidSMOTE(random_state=0).fit_resample(features(data.X), data.y)
    assert (rows[made] >= rows[real].min(axis=0) - 1e-9).all()
    assert (rows[made] <= rows[real].max(axis=0) + 1e-9).all()
    cancelled = features((data.X[real] + data.X[real[::-1]]) / 2)
    assert (cancelled[:, 1] < rows[real, 1].min() - 1).any()


@pytest.mark.parametrize("window", [1, 2, 7, 8, 33])
def test_any_window_becomes_a_sequence_that_ends_with_its_last_reading(window):
    data = tremors(20, window)
    features, (steps, channels) = fit_subwindows(data.inputs, data.X)
    changed = data.X.copy()
    changed[:, -1, 0] += 1
    moved = features(changed) != features(data.X)
    levels = moved[:, : steps * channels : channels]
    assert levels[:, -1].all()
    assert not levels[:, :-1].any()
    assert features(data.X[:0]).shape == (0, moved.shape[1])
