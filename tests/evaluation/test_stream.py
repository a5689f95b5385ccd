import numpy as np
import pytest

from tests.models.samples import batch_of, patients
from wearwire.evaluation.cross_validation import MethodSpec
from wearwire.evaluation.metrics import measure
from wearwire.evaluation.stream import run_stream
from wearwire.models.dataset import Dataset
from wearwire.wire.errors import DataError


def episodes(rows=400, **roles):
    x = np.random.default_rng(0).normal(size=rows)
    return Dataset.of(batch_of(x=x, y=np.arange(rows) // 20 % 2, **roles))


def accuracy(comparison, method):
    return measure(comparison.results[method].predictions)["accuracy"]


def test_a_learner_learns_a_signal_and_never_sees_a_label_early():
    assert (
        run_stream(patients(600), [MethodSpec("os-elm")]).results["os-elm"].predictions.auc() > 0.85
    )
    noise = run_stream(patients(600, strength=0), [MethodSpec("os-elm")], batch_rows=4)
    assert noise.results["os-elm"].predictions.auc() == pytest.approx(0.5, abs=0.08)


def test_no_change_knows_only_the_labels_that_have_come():
    assert accuracy(run_stream(episodes(), []), "no-change") == pytest.approx(1 - 19 / 399)
    late = run_stream(episodes(), [], label_delay=2, rate=10)
    assert (len(late.rows), accuracy(late, "no-change")) == (380, 0)
    timed = run_stream(episodes(time=np.arange(400) / 10), [], label_delay=4)
    assert (len(timed.rows), accuracy(timed, "no-change")) == (360, 1)


def test_late_labels_reach_the_learner_late():
    comparison = run_stream(patients(300), [MethodSpec("os-elm")], label_delay=100, batch_rows=10)
    assert comparison.rows[0] == 100


def test_subjects_run_side_by_side_and_each_repeats_its_own_label():
    side = np.arange(200) // 100
    data = Dataset.of(batch_of(x=np.arange(200), y=side, subject=side, time=np.arange(200) % 100))
    comparison = run_stream(data, [])
    assert comparison.rows[:3].tolist() == [100, 1, 101]
    assert accuracy(comparison, "no-change") == pytest.approx(198 / 199)
    assert comparison.resampled == "subjects"


def test_runs_follow_each_other_when_time_restarts():
    comparison = run_stream(episodes(time=np.arange(400) % 200, run=np.arange(400) // 200), [])
    assert comparison.rows.tolist() == list(range(1, 400))


def test_a_batch_method_is_frozen_on_the_labels_that_had_come():
    data = patients(1200, strength=2)
    data.y[360:] = 1 - data.y[360:]
    comparison = run_stream(data, [MethodSpec("logistic")], label_delay=10, batch_rows=16)
    frozen, served = comparison.results["logistic"], comparison.results["logistic + os-elm"]
    assert comparison.rows[0] == 360
    assert "first 351 labels" in frozen.notes[0]
    assert frozen.predictions.auc() < 0.1
    assert served.predictions.take(slice(-200, None)).auc() > 0.8


def test_refusals():
    with pytest.raises(DataError, match="two classes have not come"):
        run_stream(episodes(), [MethodSpec("ensvm")], label_delay=110)
    with pytest.raises(DataError, match="lasts 399 s"):
        run_stream(episodes(), [], label_delay=1000)
