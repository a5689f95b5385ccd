import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from wearwire.estimators import RegressionImputer


def related(rows=4000, seed=0):
    """Three columns that share one cause, each with a noise of deviation 0.5."""
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, 1)) + 0.5 * rng.normal(size=(rows, 3)) + [0, 10, 100]


@pytest.mark.parametrize("gaps_in_training", [True, False])
def test_one_gap_is_filled_by_least_squares(gaps_in_training):
    X = related()
    holed = X.copy()
    holed[:1000, 2] = np.nan
    known = X[1000:]
    imputer = RegressionImputer().fit(holed if gaps_in_training else known)
    expected = LinearRegression().fit(known[:, :2], known[:, 2]).predict(X[:1000, :2])
    expected = expected.clip(known[:, 2].min(), known[:, 2].max())
    np.testing.assert_allclose(imputer.transform(holed)[:1000, 2], expected, atol=0.01)
    assert np.isnan(holed[:1000, 2]).all()


def test_training_rows_keep_their_variance_and_their_observed_cells():
    X = related()
    gaps = np.random.default_rng(1).random(X.shape) < 0.3
    holed = np.where(gaps, np.nan, X)
    imputer = RegressionImputer(random_state=0)
    drawn, predicted = imputer.fit_transform(holed), imputer.transform(holed)
    np.testing.assert_array_equal(drawn[~gaps], X[~gaps])
    np.testing.assert_allclose(np.cov(drawn.T), np.cov(X.T), atol=0.06)
    assert (predicted.var(axis=0) < X.var(axis=0) - 0.1).all()
    assert np.std((predicted - X)[gaps]) < 0.7 * X[:, 0].std()
    np.testing.assert_array_equal(RegressionImputer(random_state=0).fit_transform(holed), drawn)


def test_a_row_is_filled_the_same_in_any_batch():
    holed = np.where(np.random.default_rng(1).random((60, 3)) < 0.4, np.nan, related(60))
    holed[0] = np.nan
    imputer = RegressionImputer().fit(holed)
    for size in (1, 2, 7):
        parts = [imputer.transform(holed[start : start + size]) for start in range(0, 60, size)]
        np.testing.assert_allclose(np.vstack(parts), imputer.transform(holed))


def test_copies_constants_empty_columns_and_spikes_stay_in_range():
    X = related(50)
    X = np.column_stack([X, X[:, 0], np.full(50, 7.0), np.full(50, np.nan)])
    X[::3, [0, 4]] = np.nan
    imputer = RegressionImputer(random_state=0).fit(X)
    filled = imputer.transform([[np.nan, 1e12, 1e12, 1e12, np.nan, np.nan]])
    assert filled[0, [0, 4, 5]].tolist() == [np.nanmax(X[:, 0]), 7.0, 0.0]
