import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_auc_score

from tests.online.streams import CLASSES, numbers, proba, stream
from wearwire.models.online import KINDS, play
from wearwire.models.online.drift import DriftMonitor


def played(X, y, **options):
    return play(numbers(X.shape[1]), X, y, CLASSES, 1, **options)


def auc(y, proba, start):
    return roc_auc_score(y[start:], proba[start:, 1])


def concept(X):
    return X[:, :3].sum(axis=1)


@pytest.mark.parametrize(
    ("rows", "options"),
    [(1500, {}), (6000, {}), (6000, {"kind": "deep-os-elm"}), (8000, {"delay": 1000})],
    ids=str,
)
@pytest.mark.parametrize("after", [lambda X: -concept(X), lambda X: X[:, 3:].sum(axis=1)])
def test_after_a_shift_the_served_risk_recovers_and_beats_the_frozen_model(rows, options, after):
    X, y = stream(rows, lambda X: np.where(np.arange(rows) < rows // 2, concept(X), after(X)))
    frozen = proba(concept(X))
    result = played(X, y, batch_proba=frozen, **options)
    ((when, cause),) = result.drifts
    assert cause == "error"
    assert 0 < when - rows // 2 - options.get("delay", 0) < 500
    last = rows * 3 // 4
    assert auc(y, result.served, last) > auc(y, proba(after(X)), last) - 0.04
    assert auc(y, result.served, last) > auc(y, frozen, last) + 0.2


def test_recovery_needs_only_some_of_the_labels():
    X, y = stream(12_000, lambda X: concept(X) * np.repeat([1, -1], 6000))
    result = played(X, np.where(np.arange(len(y)) % 5, -1, y), batch_proba=proba(concept(X)))
    assert auc(y, result.served, 9000) > 0.8


@pytest.mark.parametrize(
    "batch_model",
    [
        lambda X: concept(X) + 2 * X[:, 3] * X[:, 4],
        lambda X: 3 * (concept(X) + 2 * X[:, 3] * X[:, 4]) + 3,
        lambda X: X[:, 0],
        lambda X: 2 * X[:, 5],
    ],
    ids=["right", "right order but too high", "weak", "noise"],
)
@pytest.mark.parametrize("delay", [0, 300])
def test_a_steady_stream_gets_the_better_part_and_no_drift(batch_model, delay):
    X, y = stream(12_000, lambda X: concept(X) + 2 * X[:, 3] * X[:, 4] - 1.5)
    batch = proba(batch_model(X) - 1.5)
    result = played(X, y, batch_proba=batch, delay=delay)
    assert result.drifts == []
    start = delay + 64
    assert auc(y, result.served, start) > auc(y, batch, start) - 0.002
    assert auc(y, result.served, 4000) > auc(y, result.online, 4000) - 0.01
    if auc(y, batch, start) > auc(y, result.online, start):
        assert (result.served == batch).all()
    else:
        happened, said = calibration_curve(y[6000:], result.served[6000:, 1], strategy="quantile")
        assert np.abs(happened - said).max() < 0.07


def patients(count, rows, seed=0):
    """Side by side, each with a signature that says nothing of health, and a weak sign."""
    rng = np.random.default_rng(seed)
    subjects, ill = np.tile(np.arange(count), rows), rng.random(count) < 0.4
    X = 3 * rng.normal(size=(count, 6))[subjects] + 0.1 * rng.normal(size=(len(subjects), 6))
    X[:, 0] = (ill + rng.normal(size=count))[subjects] + rng.normal(size=len(subjects))
    return X, ill[subjects].astype(np.intp), subjects


def test_remembering_who_is_ill_earns_no_weight():
    X, y, subjects = patients(60, 100)
    result = played(X, y, batch_proba=(batch := proba(X[:, 0] / 2)), subjects=subjects)
    assert auc(y, result.online, 64) > auc(y, batch, 64) + 0.15
    assert (result.served == batch).all()


def test_episodes_recover_from_a_reversed_concept_too():
    rng, subjects = np.random.default_rng(0), np.tile(np.arange(8), 2000)
    y = ((np.arange(16_000) // 8 + 23 * subjects) // 50 % 3 == 0).astype(np.intp)
    X = rng.normal(size=(16_000, 3))
    X[:, 0] += 2 * y * np.repeat([1, -1], 8000)
    result = played(X, y, batch_proba=proba(2 * X[:, 0] - 2), subjects=subjects)
    assert auc(y, result.served, 12_000) > 0.88


def test_a_reversal_is_seen_where_the_error_shows_no_drift(monkeypatch):
    monkeypatch.setattr(DriftMonitor, "update", lambda *_: False)
    rng, subjects = np.random.default_rng(0), np.arange(800) % 12
    y = (subjects < 6).astype(np.intp)
    X = rng.normal(size=(800, 3)) + 4 * y[:, None] * [1, 0, 0]
    y[400:] ^= 1
    result = played(X, y, batch_proba=proba(X[:, 0] / 8), subjects=subjects)
    assert auc(y, result.served, 600) > 0.9


def test_a_reversal_is_seen_in_patients_whose_state_never_changes():
    rng, subjects = np.random.default_rng(0), np.arange(800) % 8
    y = (subjects < 5).astype(np.intp)
    X = rng.normal(size=(800, 3)) + 3 * y[:, None] * [1, 0, 0]
    y[400:] ^= 1
    result = played(X, y, batch_proba=proba(3 * X[:, 0] - 4.5), subjects=subjects)
    assert auc(y, result.served, 600) > 0.9


@pytest.mark.parametrize(("beds", "frame"), [(3, 1), (12, 64)])
@pytest.mark.parametrize("fault", ["swapped labels", "junk"])
def test_one_bad_device_does_not_give_os_elm_the_served_risk(fault, beds, frame):
    (X, y), subjects = stream(4000), np.arange(4000) // frame % beds
    bad = (subjects == 0) & (np.arange(4000) > 2000)
    y[bad] ^= 1
    if fault == "junk":
        X[bad, :3] = -1 - y[bad, None]
    result = played(X, y, batch_proba=(batch := proba(concept(X))), subjects=subjects)
    assert (result.served == batch).all()


@pytest.mark.parametrize(
    ("rows", "log_odds", "beds"),
    [(280, lambda X: 9 * X[:, 0], 1), (3000, lambda X: X[:, 0] / 2 - 4, 100)],
    ids=["a short stream", "a rare outcome"],
)
def test_a_reversal_is_seen_with_little_evidence(rows, log_odds, beds):
    X, y = stream(rows, log_odds)
    y[rows // 2 :] ^= 1
    result = played(X, y, batch_proba=proba(log_odds(X)), subjects=np.arange(rows) % beds)
    assert (result.served.argmax(axis=1) == y)[rows * 7 // 10 :].mean() > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_noise_is_not_learned(kind):
    X, y = stream(4000, lambda X: 0.0)
    assert auc(y, played(X, y, kind=kind).served, 1) == pytest.approx(0.5, abs=0.03)


def test_a_late_label_is_not_used_before_it_arrives():
    X, y = stream(900)
    delay = np.where(np.arange(900) < 400, 500 - np.arange(900), 1000)
    unscored = np.isnan(played(X, y, delay=delay, batch_rows=10).online[:, 1])
    assert unscored[:501].all()
    assert not unscored[510:].any()


@pytest.mark.parametrize("change", [lambda x: x + 1.5, lambda x: x * 3], ids=["level", "spread"])
def test_one_input_that_moves_is_noticed_once_without_labels(change):
    X, y = stream(14_000)
    X[7000:, 4] = change(X[7000:, 4])
    ((when, cause),) = played(X, np.full_like(y, -1), batch_rows=250).drifts
    assert cause == "inputs"
    assert 7000 < when <= 7500


def test_spikes_and_rare_positives_are_no_drift():
    X, y = stream(40_000, lambda X: X[:, 0] - 4)
    X[3000::3000] *= 1e4
    assert played(X, y, batch_rows=500).drifts == []


@pytest.mark.parametrize("seed", range(3))
def test_a_slow_signal_with_long_runs_of_one_label_does_not_fire_again_and_again(seed):
    noise = np.random.default_rng(seed).normal(size=(60_000, 5))
    signal = lfilter([0.045], [1, -0.999], noise, axis=0)
    y = (lfilter([0.01], [1, -0.99], signal[:, 0] + signal[:, 4]) > 1).astype(np.intp)
    assert np.count_nonzero(np.diff(y)) < 300
    assert len(played(signal[:, :4], y, batch_rows=500).drifts) <= 2
