import numpy as np
import pytest

from tests.models.samples import batch_of, patients
from wearwire.evaluation.metrics import auc, measure
from wearwire.evaluation.stream import run_stream
from wearwire.models.dataset import Dataset
from wearwire.wire.errors import DataError


def episodes(rows=400, **roles):
    x = np.random.default_rng(0).normal(size=rows)
    return Dataset.of(batch_of(x=x, y=np.arange(rows) // 20 % 2, **roles))


def accuracy(outcome, method):
    return measure(outcome.results[method].predictions)["accuracy"]


def test_a_learner_learns_a_signal_and_never_sees_a_label_early():
    assert auc(run_stream(patients(600), ["os-elm"]).results["os-elm"].predictions) > 0.85
    noise = run_stream(patients(600, strength=0), ["os-elm"], batch_rows=4)
    assert auc(noise.results["os-elm"].predictions) == pytest.approx(0.5, abs=0.08)


def test_no_change_knows_only_the_labels_that_have_come():
    assert accuracy(run_stream(episodes(), []), "no-change") == pytest.approx(1 - 19 / 399)
    late = run_stream(episodes(), [], label_delay=2, rate=10)
    assert (len(late.rows), accuracy(late, "no-change")) == (380, 0)
    timed = run_stream(episodes(time=np.arange(400) / 10), [], label_delay=4)
    assert (len(timed.rows), accuracy(timed, "no-change")) == (360, 1)


def test_late_labels_reach_the_learner_late():
    outcome = run_stream(patients(300), ["os-elm"], label_delay=100, batch_rows=10)
    assert outcome.rows[0] == 100


def test_subjects_run_side_by_side_and_each_repeats_its_own_label():
    side = np.arange(200) // 100
    data = Dataset.of(batch_of(x=np.arange(200), y=side, subject=side, time=np.arange(200) % 100))
    outcome = run_stream(data, [])
    assert outcome.rows[:3].tolist() == [100, 1, 101]
    assert accuracy(outcome, "no-change") == pytest.approx(198 / 199)
    assert outcome.resampled == "subjects"


def test_runs_follow_each_other_when_time_restarts():
    outcome = run_stream(episodes(time=np.arange(400) % 200, run=np.arange(400) // 200), [])
    assert outcome.rows.tolist() == list(range(1, 400))


def test_refusals():
    with pytest.raises(DataError, match="--model"):
        run_stream(episodes(), ["ensvm"])
    with pytest.raises(DataError, match="it lasts 399 s"):
        run_stream(episodes(), [], label_delay=1000)
