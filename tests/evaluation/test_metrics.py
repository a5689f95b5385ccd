import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from wearwire.evaluation.bootstrap import Bootstrap
from wearwire.evaluation.figures import net_benefit
from wearwire.evaluation.metrics import TITLES, Predictions, measure


def binary(rows, seed=0, sharpen=1.0):
    """Risks that are exactly right, unless their log odds are sharpened."""
    rng = np.random.default_rng(seed)
    odds = rng.normal(-1, 1.5, rows)
    y, risk = (rng.random(rows) < expit(odds)).astype(int), expit(sharpen * odds)
    return Predictions.at(y, np.column_stack([1 - risk, risk]), 1, 0.3)


def three_classes(rows):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=rows)
    return Predictions.at(y, softmax(rng.normal(size=(rows, 3)) + np.eye(3)[y], axis=1), None, None)


def test_binary_measures_are_scikit_learns():
    p = binary(300)
    y, said, risk = p.y, p.decided, p.proba[:, 1]
    assert np.array_equal(said, risk >= 0.3)
    expected = {
        "auc": metrics.roc_auc_score(y, risk),
        "average_precision": metrics.average_precision_score(y, risk),
        "accuracy": metrics.accuracy_score(y, said),
        "sensitivity": metrics.recall_score(y, said),
        "specificity": metrics.recall_score(y, said, pos_label=0),
        "precision": metrics.precision_score(y, said),
        "f_score": metrics.f1_score(y, said),
        "kappa": metrics.cohen_kappa_score(y, said),
        "mcc": metrics.matthews_corrcoef(y, said),
        "miss_rate": metrics.zero_one_loss(y, said),
        "false_omission": 1 - metrics.precision_score(y, said, pos_label=0),
        "false_alarm": 1 - metrics.recall_score(y, said, pos_label=0),
        "false_discovery": 1 - metrics.precision_score(y, said),
        "brier": metrics.brier_score_loss(y, risk),
    }
    assert {name: measure(p)[name] for name in expected} == pytest.approx(expected)


def test_more_classes_are_averaged_as_scikit_learn_does():
    p = three_classes(300)
    expected = {
        "auc": metrics.roc_auc_score(p.y, p.proba, multi_class="ovr"),
        "f_score": metrics.f1_score(p.y, p.decided, average="macro"),
        "kappa": metrics.cohen_kappa_score(p.y, p.decided),
        "mcc": metrics.matthews_corrcoef(p.y, p.decided),
        "brier": np.square(p.proba - np.eye(3)[p.y]).sum(axis=1).mean(),
    }
    assert {name: measure(p)[name] for name in expected} == pytest.approx(expected)
    only_one = Predictions(p.y, p.proba, 0 * p.y, None)
    assert measure(only_one)["precision"] == pytest.approx(np.mean(p.y == 0) / 3)


@pytest.mark.parametrize("sharpen", [0.5, 1, 2])
def test_the_calibration_slope_undoes_overconfidence(sharpen):
    slope = measure(binary(20_000, sharpen=sharpen))["calibration_slope"]
    assert slope == pytest.approx(1 / sharpen, rel=0.05)


@pytest.mark.filterwarnings("error")
def test_what_is_undefined_is_nan():
    p = binary(50)
    healthy = p.take(np.flatnonzero(p.y == 0))
    scores = Bootstrap(np.arange(len(healthy.y)), 0).score(healthy)
    assert np.isnan([*scores["auc"], *scores["sensitivity"]]).all()
    assert 0 < scores["specificity"].low < scores["specificity"].high <= 1
    perfect = Predictions.at(p.y, np.eye(2)[p.y] * 0.8 + 0.1, 1, 0.5)
    assert np.isnan(measure(perfect)["calibration_slope"])
    assert np.isnan(Bootstrap(np.zeros(50, int), 0).score(p)["auc"].low)


@pytest.mark.parametrize("predictions", [binary(150), binary(4000), three_classes(400)])
def test_a_fast_resample_equals_measuring_the_resampled_rows(predictions):
    rows = np.arange(len(predictions.y))
    bootstrap = Bootstrap(rows // 3, seed=0)
    scores = bootstrap.score(predictions)
    for draw in range(3):
        times = bootstrap.weights[draw + 1, bootstrap.units].astype(int)
        slow = measure(predictions.take(np.repeat(rows, times)))
        for name in TITLES:
            near = {
                "calibration_slope": 30 / len(rows),
                "average_precision": 2e-3,
                "auc": 2e-4,
            }.get(name, 1e-9)
            assert scores.values[name] + scores.shifts[name][draw] == pytest.approx(
                slow[name], abs=near
            )


def test_an_interval_is_as_wide_as_fresh_samples_spread():
    fresh = [
        metrics.roc_auc_score((p := binary(5000, seed)).y, p.proba[:, 1]) for seed in range(100)
    ]
    _, low, high = Bootstrap(np.arange(5000), 0).score(binary(5000))["auc"]
    assert high - low == pytest.approx(2 * 1.96 * np.std(fresh), rel=0.2)


def test_more_rows_of_the_same_subjects_narrow_nothing():
    p, subjects = binary(60), np.repeat(np.arange(60), 50)
    once = Bootstrap(np.arange(60), 0).score(p)["accuracy"]
    assert Bootstrap(subjects, 0).score(p.take(subjects))["accuracy"] == pytest.approx(once)


def test_differences_are_paired():
    bootstrap = Bootstrap(np.arange(300), 0)
    same_ranks = bootstrap.score(binary(300)).auc_minus(bootstrap.score(binary(300, sharpen=2)))
    assert same_ranks == pytest.approx((0, 0, 0))


def test_net_benefit():
    truth, risk = np.array([True, True, False, False]), np.array([0.9, 0.3, 0.6, 0.1])
    assert net_benefit(truth, risk, np.array([0.2, 0.5])) == pytest.approx([(2 - 0.25) / 4, 0])


def test_the_calibration_slope_has_an_intercept_for_each_fold():
    rng, folds = np.random.default_rng(0), np.repeat([0, 1, 2], 2000)
    odds, shift = rng.normal(size=6000), np.array([-2.0, 0.0, 2.0])[folds]
    y = (rng.logistic(size=6000) < odds + shift).astype(np.intp)

    def slope(said):
        risk = 1 / (1 + np.exp(-said))
        return measure(Predictions(y, np.c_[1 - risk, risk], y, 1, folds))["calibration_slope"]

    said = 2 * odds - shift
    oracle = LogisticRegression(C=np.inf, solver="newton-cholesky", fit_intercept=False, tol=1e-8)
    assert slope(said) == pytest.approx(
        oracle.fit(np.c_[said, np.eye(3)[folds]], y).coef_[0, 0], 1e-3
    )
    assert slope(said) == pytest.approx(0.5, abs=0.05)
    # A constant that was learned from the other folds is lowest where positives are commonest.
    assert np.isnan(slope(-shift / 2))
