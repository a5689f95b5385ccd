import numpy as np

from tests.models.samples import patients
from wearwire.evaluation.acceptance import Requirement, accept
from wearwire.inference.model import Model
from wearwire.models.training import plan, run


def logistic(rows, seed):
    return run(plan(rows, "logistic", budget=1, seed=seed))


def test_held_out_rows_are_scored_once_however_many_tries_fail(monkeypatch):
    data, trained_on, scored = patients(strength=0), [], []

    def attempt(rows, seed):
        trained_on.append(set(rows.X[:, 2]))
        return logistic(rows, seed)

    original = Model.predict_proba
    monkeypatch.setattr(
        Model, "predict_proba", lambda self, X: scored.append(set(X[:, 2])) or original(self, X)
    )
    verdict = accept(data, [Requirement.parse("auc >= 0.8")], attempt, tries=4)
    assert (verdict.tries, len(trained_on), len(scored)) == (4, 4, 1)
    assert not scored[0] & set.union(*trained_on)
    assert [str(rule) for rule in verdict.missed] == ["auc>=0.8"]


def test_the_threshold_is_aimed_so_that_a_reachable_requirement_usually_passes():
    rules = [Requirement.parse("false-alarm<=0.1")]
    verdicts = [accept(patients(800, seed=n, strength=0.8), rules, logistic) for n in range(10)]
    assert sum(not verdict.missed for verdict in verdicts) >= 7
    assert np.mean([verdict.measures["sensitivity"] for verdict in verdicts]) > 0.25


def test_three_classes_are_judged_without_a_threshold():
    verdict = accept(patients(classes=3), [Requirement.parse("accuracy>=0.6")], logistic)
    assert (verdict.missed, verdict.model.threshold) == ([], None)
