import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from tests.support import real_data
from wearwire.estimators import SmoothSVM
from wearwire.estimators.smooth_svm import loss


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("smoothing", "within"), [(np.inf, 1e-5), (100.0, 5e-3)])
def test_the_linear_machine_agrees_with_linear_svc(classes, smoothing, within):
    X, y = make_classification(300, 6, n_informative=4, n_classes=classes, random_state=0)
    ours = SmoothSVM(nu=10, kernel="linear", smoothing=smoothing).fit(X, y)
    oracle = LinearSVC(C=5, tol=1e-10, dual=False).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), oracle.decision_function(X), atol=within)


def test_newton_reaches_the_minimum_of_the_published_objective():
    X, y = make_classification(200, 5, random_state=0)
    model = SmoothSVM(nu=3, gamma=0.2, n_centres=10, random_state=0).fit(X, y)
    K = rbf_kernel(X, model.centres_, gamma=0.2)

    def objective(z):
        p = np.logaddexp(0, 5 * (1 - (2 * y - 1) * (K @ z[:-1] - z[-1]))) / 5
        return 3 / 2 * p @ p + z @ z / 2

    np.testing.assert_allclose(model.weights_[:, 0], minimize(objective, np.zeros(11)).x, atol=1e-4)


@pytest.mark.parametrize("r", [-3.0, -0.1, 0.0, 0.4, 900.0])
def test_the_loss_gives_its_own_derivatives(r):
    below, at, above = (loss(np.array([r + step]), 5.0) for step in (-1e-5, 0, 1e-5))
    assert at[1][0] == pytest.approx((above[0] - below[0]) / 2e-5, rel=1e-4)
    assert at[2][0] == pytest.approx((above[1][0] - below[1][0]) / 2e-5, rel=1e-4)


def test_pima_is_near_the_authors_ten_fold_accuracy():
    table = np.loadtxt(real_data("diabetes.csv"), delimiter=",", skiprows=1)
    model = make_pipeline(StandardScaler(), SmoothSVM(kernel="linear"))
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    accuracy = cross_val_score(model, table[:, :-1], table[:, -1], cv=folds).mean()
    assert accuracy == pytest.approx(0.7812, abs=0.015)
