import json
from dataclasses import replace

import numpy as np
import pytest

from tests.models.samples import patients
from tests.online.streams import CLASSES, numbers, proba, stream
from wearwire.estimators import OSELMClassifier
from wearwire.features.inputs import Inputs
from wearwire.inference import serialization
from wearwire.inference.reasons import find_reasons
from wearwire.models.online import (
    KINDS,
    FeatureMap,
    LabelChanges,
    StreamLearner,
    Sums,
)
from wearwire.models.online.feature_map import stale
from wearwire.models.training import train

X, y = stream(3000)
MAP = FeatureMap.fit(numbers(6), X[:500])


def learner(sums=None, record=None, classes=CLASSES, positive=1, feature_map=MAP):
    made = StreamLearner(classes, positive)
    made.restore(feature_map, sums or Sums(), record, since=0)
    return made


def assert_same(a, b):
    assert a.counts == b.counts
    for name in a.counts:
        np.testing.assert_array_equal(a.matrix(name), b.matrix(name))


def in_one_go():
    whole = learner()
    whole.learn(X, y)
    return whole


def test_it_is_the_public_estimator():
    scaled = MAP.prepare(X)
    expected = OSELMClassifier(random_state=0).fit(scaled, y).predict_proba(scaled)
    np.testing.assert_allclose(in_one_go().predict(X).online, expected, atol=0.005)
    unrounded = learner(feature_map=replace(MAP, rounded=False))
    unrounded.learn(X, y)
    np.testing.assert_allclose(unrounded.predict(X).online, expected, atol=1e-10)


def test_rows_learned_under_a_map_of_full_precision_are_taken_back_in_full():
    saved = {key: getattr(MAP, key) for key in ("inputs", "kind", "prepare", "layers", "typical")}
    feature_map = FeatureMap.loads(serialization.dump(saved | {"rows": MAP.rows}))
    sums = Sums.of(CLASSES, OSELMClassifier(random_state=0).fit(MAP.prepare(X), y).sums_)
    later = learner(sums, feature_map=FeatureMap.loads(feature_map.dumps()))
    later.learn(X, np.full_like(y, -1), instead_of=y)
    assert np.abs(later.elm.sums).max() < 1e-9


def test_workers_add_up_whatever_the_chunks_and_order():
    random = np.random.default_rng(0)
    workers, stored = [learner(), learner(), learner()], Sums().dumps()
    for rows in np.split(random.permutation(len(y)), [1, 2, 5, *range(40, 1500, 97)]):
        worker = workers[random.integers(3)]
        worker.step(X[rows], y[rows])
        stored = worker.merge(Sums.loads(stored)).dumps()
        assert not worker.elm.unshared()
    assert_same(Sums.loads(stored), in_one_go().elm.unshared())
    assert sum(worker.elm.counts) == len(y)


def test_a_correction_leaves_no_residue_even_from_another_worker():
    first = learner()
    first.step(X, np.where(np.arange(len(y)) % 3, y, 1 - y))
    second = learner(first.elm.unshared())
    second.learn(X[::3], y[::3], instead_of=1 - y[::3])
    assert_same(first.elm.unshared() + second.elm.unshared(), in_one_go().elm.unshared())
    second.learn(X, np.full_like(y, -1), instead_of=y)
    assert sum(second.elm.counts) == 0
    assert np.isnan(second.predict(X[:3]).online).all()


@pytest.mark.parametrize("row", [0, 5, 700, 2000])
def test_no_score_has_seen_its_own_label_or_a_later_one(row):
    changed = np.concatenate([y[:row], 1 - y[row:]])
    batch = proba(X[:, 0])
    for a, b in zip(learner().step(X, y, batch), learner().step(X, changed, batch), strict=True):
        np.testing.assert_array_equal(a[: row + 1], b[: row + 1])
        assert not np.allclose(a[-50:], b[-50:])


def test_before_any_label_only_a_batch_model_gives_a_risk():
    batch = proba(X[:4, 0])
    batch[1] = np.nan
    online, served, _ = learner().step(X[:4], np.array([-1, -1, 1, -1]), batch)
    assert np.isnan(online[:, 1]).tolist() == [True, True, True, False]
    np.testing.assert_allclose(served[:3], batch[:3])
    assert learner().step(X[:0], y[:0]).served.shape == (0, 2)


def test_a_class_may_appear_late_or_at_another_worker():
    first = learner(classes=(), positive=None)
    assert first.step(X[:2], np.array([-1, -1])).served.shape == (2, 0)
    for name, shift in (("lying", -3), ("__metadata__", 0), ("walking", 3)):
        first.set_classes((*first.classes, name), None)
        first.step(X[:100] + shift, np.full(100, len(first.classes) - 1), np.ones((100, 1)))
    second = learner(Sums.loads(first.merge(Sums()).dumps()), None, first.classes[::-1], None)
    served = second.predict(np.array([[-3.0] * 6, [3.0] * 6])).served
    assert [second.classes[code] for code in served.argmax(axis=1)] == ["lying", "walking"]
    np.testing.assert_allclose(served.sum(axis=1), 1)


def test_labels_of_frames_that_were_forgotten_stay_out_of_the_sums():
    live, frames = learner(), np.arange(10)
    live.since = 6
    changes = LabelChanges(X[:10], np.full(10, -1), y[:10], frames, frames, None, None)
    assert live.relabel(changes).tolist() == [6, 7, 8, 9]
    assert sum(live.elm.counts) == 4


def test_without_a_batch_model_the_base_rate_decides():
    X, y = stream(3000, lambda X: X[:, 0] - 3)
    live = learner()
    live.step(X, y)
    _, served, decided = live.predict(X)
    np.testing.assert_array_equal(decided, served[:, 1] >= (y.sum() + 1) / (len(y) + 2))


def test_a_successor_serves_the_same_risks():
    first = learner()
    first.step(X, y, proba(3 * X[:, 0] + 1))
    second = learner(first.elm.unshared(), json.loads(json.dumps(first.record(), allow_nan=False)))
    batch = proba(3 * X[:50, 0] + 1)
    before = first.predict(X[:50], batch).served
    np.testing.assert_allclose(second.predict(X[:50], batch).served, before, atol=1e-3)
    second.set_model(train(patients(), "majority"))
    assert np.abs(second.predict(X[:50], batch).served - batch).max() < 0.1
    assert np.abs(before - batch).max() > 0.3


@pytest.mark.parametrize("positive", [0, 1])
def test_the_threshold_gives_the_sensitivity_on_later_rows(positive):
    X, y = stream(9000, seed=1)
    live = learner(positive=positive)
    live.step(X[:20], y[:20])
    assert live.alert_threshold(0.9) is None
    live.step(X[20:6000], y[20:6000])
    risks = live.predict(X[6000:]).served[y[6000:] == positive, positive]
    assert np.mean(risks >= live.alert_threshold(0.9)) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("kind", KINDS)
def test_a_feature_map_from_one_row_scores_anything_and_reloads(kind):
    inputs = Inputs(("pulse", "ward"), (None, ("a", "b")))
    rows = np.array([[np.nan, 0.0], [70.0, 1.0], [1e308, np.nan], [-np.inf, 0.0]])
    feature_map = FeatureMap.fit(inputs, rows[:1], kind)
    scores = [
        learner(feature_map=b).step(rows, np.array([0, 1, 0, 1])).served
        for b in (feature_map, FeatureMap.loads(feature_map.dumps()))
    ]
    assert np.isfinite(scores[0][1:]).all()
    np.testing.assert_array_equal(*scores)


def test_a_cold_feature_map_is_refitted_a_few_times_and_then_never():
    X = np.zeros((20_000, 1))
    feature_map, refits = FeatureMap.fit(numbers(1), X[:1]), 0
    for seen in range(1, len(X)):
        if stale(feature_map, seen):
            feature_map, refits = FeatureMap.fit(numbers(1), X[:seen]), refits + 1
    assert 3 <= refits <= 7
    assert not stale(feature_map, 10**9)


def test_reasons_name_what_raised_each_risk():
    model = in_one_go()
    examples = np.array([[0.7, 2, -2, 0, 0, 0], [-1, -1, 2, 0, 0, 0]])
    found = find_reasons(MAP.inputs, MAP.typical, examples, lambda X: model.predict(X).served[:, 1])
    first, second = ([reason.input for reason in reasons] for reasons in found)
    assert first[:2] == ["x1", "x0"]
    assert second[0] == "x2"
    assert "x2" not in first
