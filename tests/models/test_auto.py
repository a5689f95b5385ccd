import numpy as np
import pytest
from scipy.stats import kurtosis, skew
from sklearn.metrics import roc_auc_score

from tests.models.samples import batch_of, patients, tremors
from wearwire.features.moments import WithMoments
from wearwire.models import model_file
from wearwire.models.blend import fit_weights
from wearwire.models.dataset import Dataset
from wearwire.models.methods import BASELINES, PAPERS, auto
from wearwire.models.training import plan, run, train


def ring(seed):
    a, b = np.random.default_rng(seed).normal(size=(2, 300))
    return Dataset.of(batch_of(a=a, b=b, y=(a**2 + b**2 > 1.4).astype(int)))


def test_auto_drops_a_method_that_cannot_see_the_pattern():
    model, new = train(ring(0), "auto", budget=5), ring(1)
    assert roc_auc_score(new.y, model.predict_proba(new.X)[:, 1]) > 0.98
    losses = {trial["settings"]["method"]: trial["loss"] for trial in model.history}
    assert max(losses, key=losses.get) == "logistic"
    assert sum(trial["settings"]["budget"] for trial in model.history) == 5


@pytest.mark.parametrize("budget", [1, 2, 7, 20, 60, 500])
def test_the_budget_is_spent_exactly(budget):
    assert sum(auto.split_budget(budget, auto.CANDIDATES).values()) == budget


def test_a_large_budget_lets_every_method_in():
    entered = {auto.CANDIDATES[place].method for place in auto.split_budget(60, auto.CANDIDATES)}
    assert entered == {*PAPERS, *BASELINES} - {"majority"}


def test_weights_follow_much_evidence_and_not_little():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2_000)
    signal = 2 * (2 * y - 1 + rng.normal(size=len(y)))
    odds = np.array([signal, 0.5 * (signal + 2 * rng.normal(size=len(y)))])
    logs = -np.logaddexp(0, np.stack([odds, -odds], axis=2))
    assert fit_weights(logs, y, evidence=len(y)).tolist() == [1, 0]
    assert fit_weights(logs, y, evidence=5) == pytest.approx([0.5, 0.5], abs=0.05)


def test_a_large_table_is_sampled_and_its_rows_stay_aligned(monkeypatch):
    monkeypatch.setattr(auto, "FIT_LIMIT", (2_500, 10**9))
    monkeypatch.setattr(auto, "FOLD_LIMIT", (2_000, 10**9))
    model, proba, y, _ = run(plan(patients(120_000), "auto", budget=2))
    assert "a sample of" in model.notes[-1]
    assert len(y) < 10_000
    assert roc_auc_score(y, proba[:, 1]) > 0.9
    assert len(model_file.dumps(model)) < 100_000


def test_windows_get_the_quick_methods_unless_the_budget_is_larger():
    data = Dataset.of(tremors(3, 160), 16, 4)

    def entered(budget):
        return {
            trial["settings"]["method"].split()[0] for trial in train(data, "auto", budget).history
        }

    assert entered(None) == {"logistic", "gradient-boosting"}
    assert entered(11) == {"logistic", "gradient-boosting", "sos-kelm"}


def test_moments_are_scipys_of_the_samples_that_are_present():
    X = np.random.default_rng(0).exponential(size=(3, 50, 2)).astype(np.float32)
    X[0, 7], X[2] = np.nan, 36.6
    step = WithMoments(lambda X: X[:, 0, :0], np.array([[1, 100, 2]]))
    expected = [
        moment
        for part in (np.diff(X[:2, :, 1].astype(float)), X[:2, :, 1])
        for moment in (
            skew(part, 1, nan_policy="omit"),
            np.log(kurtosis(part, 1, fisher=False, nan_policy="omit")),
        )
    ]
    np.testing.assert_allclose(step(X)[:2].T, expected, atol=1e-4)
    assert np.isnan(step(X)[2]).all()
    assert step(X[:0]).shape == (0, 4)
