import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, LeaveOneOut, cross_val_predict

from wearwire.estimators import KernelELM
from wearwire.estimators.margins import fit_link, signs_of
from wearwire.wire.errors import DataError

X, y = load_iris(return_X_y=True)
SIGNS = signs_of(y, 3)


@pytest.mark.parametrize(("kernel", "theirs"), [("rbf", "rbf"), ("polynomial", "poly")])
@pytest.mark.parametrize("classes", [2, 3])
def test_equals_kernel_ridge(kernel, theirs, classes):
    ours = KernelELM(C=8, kernel=kernel, gamma=0.2).fit(X[::2], y[::2] % classes)
    oracle = KernelRidge(alpha=1 / 8, kernel=theirs, gamma=0.2)
    oracle.fit(X[::2], signs_of(y[::2] % classes, classes).squeeze())
    np.testing.assert_allclose(ours.decision_function(X), oracle.predict(X), atol=1e-8)


def test_leave_one_out_equals_a_fit_without_each_row():
    oracle = KernelRidge(alpha=1 / 8, kernel="rbf", gamma=0.2)
    margins = cross_val_predict(oracle, X, SIGNS, cv=LeaveOneOut())
    [proba] = KernelELM(gamma=0.2).out_of_fold(X, y, [{"C": 8}], None)
    np.testing.assert_allclose(proba, fit_link(margins, SIGNS, False)(margins), atol=1e-8)


def test_the_reduced_kernel_is_ridge_on_nystroem_features():
    model = KernelELM(C=8, gamma=0.5, max_rows=100, n_centres=25, random_state=0).fit(X, y)
    assert len(model.centres_) == 25
    features = Nystroem(gamma=0.5, n_components=25).fit(model.centres_).transform(X)
    oracle = Ridge(alpha=1 / 8, fit_intercept=False)
    expected = oracle.fit(features, SIGNS).predict(features)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=1e-6)

    margins = cross_val_predict(oracle, features, SIGNS, cv=LeaveOneOut())
    [proba] = model.out_of_fold(X, y, [{}], None)
    np.testing.assert_allclose(proba, fit_link(margins, SIGNS, False)(margins), atol=1e-6)


def test_given_folds_equal_separate_fits_and_leave_other_rows_unscored():
    folds = list(GroupKFold(3).split(X, y, np.arange(len(y)) % 7))
    [proba] = KernelELM().out_of_fold(X, y, [{"C": 8}], folds[:2])
    for train, test in folds[:2]:
        alone = KernelELM(C=8).fit(X[train], y[train])
        np.testing.assert_allclose(proba[test], alone.predict_proba(X[test]))
    assert np.isnan(proba[folds[2][1]]).all()


def test_a_setting_that_cannot_be_solved_fails_alone():
    hopeless = {"kernel": "linear", "C": 1e30}
    failed, solved = KernelELM().out_of_fold(X, y, [hopeless, {}], None)
    assert failed is None
    assert np.isfinite(solved).all()
    with pytest.raises(DataError, match="lower C"):
        KernelELM(**hopeless).fit(X, y)
