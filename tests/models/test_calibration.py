import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from wearwire.estimators.calibration import fit_calibration, fit_logistic
from wearwire.inference.calibration import f_score_threshold, youden_threshold

pytestmark = pytest.mark.filterwarnings("error")


def both(risks):
    return np.column_stack([1 - np.asarray(risks), risks])


def test_the_fitter_equals_scikit_learns_logistic_regression_from_any_start():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2)) * [1, 30]
    y = rng.random(500) < expit(X @ [1, -0.05] + 1)
    oracle = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10).fit(X, y)
    for start in (0.0, 5.0):
        fit = fit_logistic(X.T[:, None], np.array([~y, y], dtype=float), start=start)
        assert fit.weights == pytest.approx([*oracle.coef_[0], *oracle.intercept_], abs=1e-6)


def test_inflated_and_overconfident_risks_are_brought_back():
    rng = np.random.default_rng(0)
    odds = rng.normal(-3, 1.2, 200_000)
    y = (rng.random(len(odds)) < expit(odds)).astype(int)
    raw = both(expit(2.5 * (odds + 3)))
    assert np.abs(fit_calibration(raw, y)(raw)[:, 1] - expit(odds)).mean() < 0.003


def test_three_classes_are_calibrated():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5_000, 3))
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    raw = softmax(0.2 * scores + [1, 0, 0], axis=1)
    assert np.abs(fit_calibration(raw, y)(raw) - softmax(scores, axis=1)).mean() < 0.02


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 1)), max_size=12))
def test_a_ranking_is_never_reversed(rows):
    risks, y = np.array(rows).reshape(-1, 2).T
    calibrated = fit_calibration(both(risks), y.astype(int))(both(np.linspace(0.2, 0.8, 50)))
    assert (np.diff(calibrated[:, 1]) >= 0).all()
    assert calibrated[-1, 1] > calibrated[0, 1]
    assert calibrated.sum(axis=1) == pytest.approx(1)


def test_a_few_separable_rows_do_not_give_certainty():
    raw = both([0, 0, 0, 1, 1, 1])
    risks = fit_calibration(raw, np.array([0, 0, 0, 1, 1, 1]))(raw)[:, 1]
    assert 0.05 < risks[0] < 0.3
    assert 0.7 < risks[-1] < 0.95


def test_scores_that_run_the_wrong_way_give_risks_near_the_prevalence():
    y = (np.arange(1000) >= 800).astype(int)
    raw = both(np.linspace(0.9, 0.1, 1000))
    assert fit_calibration(raw, y)(raw)[:, 1] == pytest.approx(0.2, abs=0.02)


def test_the_threshold_lies_midway_between_the_classes():
    truth = np.array([False, False, True, True])
    assert youden_threshold(np.array([0.0, 0.1, 0.3, 0.9]), truth) == pytest.approx(0.2)
    assert youden_threshold(np.full(4, 0.2), truth) == 0.5


def test_the_threshold_for_events_gives_nearly_the_best_f_score_on_new_rows():
    rng = np.random.default_rng(0)
    risks = rng.beta(0.05, 0.9, (2, 50_000))
    truth = rng.random(risks.shape) < risks

    def f_score(threshold):
        called = risks[1] >= threshold
        return 2 * (called & truth[1]).sum() / (called.sum() + truth[1].sum())

    chosen = f_score(f_score_threshold(risks[0], truth[0]))
    assert chosen > max(map(f_score, np.linspace(0.05, 0.95, 19))) - 0.005
    assert chosen > f_score(youden_threshold(risks[0], truth[0])) + 0.1
