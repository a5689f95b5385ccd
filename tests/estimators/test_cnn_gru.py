import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from wearwire.estimators import CNNGRUClassifier, SearchCV, ValidSMOTE
from wearwire.estimators.trials import make_folds
from wearwire.optimize import Integer, RandomSearch, Space
from wearwire.wire.errors import DataError


def quick(**settings):
    return CNNGRUClassifier(
        **{"filters": 2, "hidden": 4, "epochs": 2, "random_state": 0} | settings
    )


def table(rows=240, columns=4, cut=0.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, (X[:, -1] + 0.5 * rng.normal(size=rows) > cut).astype(int)


@parametrize_with_checks([quick(smote=True, random_state=None)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("C", [1.0, None])
def test_learns_what_no_linear_model_can(C):
    X, _ = table(1000)
    y = X[:, 0] * X[:, 3] > 0
    model = CNNGRUClassifier(C=C, random_state=0).fit(X[:700], y[:700])
    assert model.score(X[700:], y[700:]) > 0.85


def test_a_sequence_is_read_in_order():
    """Two pulses, each at any time and of either sign; the class is which came first."""
    rng = np.random.default_rng(0)
    X = 0.1 * rng.normal(size=(900, 10, 2))
    times = 2 * rng.permuted(np.tile(np.arange(5), (900, 1)), axis=1)[:, :2]
    X[np.arange(900)[:, None], times, [0, 1]] += rng.choice([-1, 1], (900, 2))
    y = times[:, 0] < times[:, 1]
    model = CNNGRUClassifier(8, random_state=0).fit(X[:700], y[:700])
    assert model.score(X[700:], y[700:]) > 0.9
    assert model.score(X[700:, :, ::-1], y[700:]) < 0.2
    with pytest.raises(DataError, match=r"\(10, 2\)"):
        model.predict(X[:, :, :1])


def test_a_row_scores_the_same_in_any_batch():
    X, y = table(1200)
    model = quick().fit(X, y)
    pieces = [model.predict_proba(piece) for piece in np.split(X, [1, 2, 66, 700])]
    np.testing.assert_allclose(np.vstack(pieces), model.predict_proba(X), rtol=1e-12)


@pytest.mark.parametrize("settings", [{"smote": True}, {"max_rows": 400}])
def test_balancing_does_not_inflate_the_risk(settings):
    X, y = table(3000, cut=1.5)
    assert quick(**settings).fit(X, y).predict_proba(X)[:, 1].mean() == pytest.approx(
        y.mean(), abs=0.02
    )


def test_a_large_table_is_sampled_and_says_so():
    X, y = table(5000, columns=200, cut=2.5)
    model = quick(max_rows=400).fit(X, y)
    assert f"fitted on {200 + y.sum()} of the 5,000 rows" in model.notes_[-1]
    assert len(model.network_.network_input.columns) == 64
    assert 199 in model.network_.network_input.columns


def test_a_stacked_fold_gives_what_a_fit_on_its_rows_gives():
    X, y = table(cut=0.7)
    folds = make_folds(2, X, y, None, seed=0)
    settings = [{"filters": f, "hidden": h, "dropout": h / 20} for f in (1, 3) for h in (2, 7)]
    model = quick(smote=True, batch_size=32, epochs=99, max_steps=20)
    results = model.out_of_fold(X, y, settings, folds)
    for own, proba in zip(settings, results, strict=True):
        for train, test in folds:
            alone = clone(model).set_params(**own).fit(X[train], y[train])
            np.testing.assert_allclose(proba[test], alone.predict_proba(X[test]), atol=1e-4)


def test_a_share_of_the_steps_is_a_shorter_training():
    X, y = table()
    (short,) = quick(max_steps=5).out_of_fold(X, y, [{}], None)
    (screened,) = quick(max_steps=10).fold_scorer(X, y, None)([{}], 0.5)
    np.testing.assert_array_equal(short, screened)


def test_smote_sees_each_folds_training_rows_once_and_nothing_else(monkeypatch):
    X, y = table(cut=0.7)
    folds, seen, resample = make_folds(3, X, y, None, seed=0), [], ValidSMOTE.fit_resample

    def spy(self, rows, labels):
        seen.append(sorted(rows[:, 0]))
        return resample(self, rows, labels)

    monkeypatch.setattr(ValidSMOTE, "fit_resample", spy)
    space, in_pairs = Space({"hidden": Integer(2, 9)}), RandomSearch(population=2)
    SearchCV(quick(smote=True), space, in_pairs, budget=4, cv=folds).fit(X, y)
    assert seen[:-1] == [sorted(X[train, 0]) for train, _ in folds]


def test_noise_scores_as_chance_despite_smote():
    X, _ = table(600, columns=20)
    y = np.arange(600) % 6 == 0
    (proba,) = quick(smote=True, epochs=10).out_of_fold(X, y, [{}], None)
    assert roc_auc_score(y, proba[:, 1]) == pytest.approx(0.5, abs=0.1)


def test_settings_that_cannot_share_a_stack_are_all_scored():
    X, y = table()
    first, second = quick().out_of_fold(X, y, [{"batch_size": 16}, {"batch_size": 64}], None)
    assert not np.allclose(first, second)


def test_a_class_that_a_fold_lacks_gets_no_probability_there():
    X, y = table()
    y[:2] = 2
    test = np.arange(60)
    (proba,) = quick(smote=True).out_of_fold(X, y, [{}], [(np.arange(60, 240), test)])
    assert proba[test, 2].max() < 1e-6
    assert np.isnan(proba[60:]).all()


@pytest.mark.parametrize(
    "settings",
    [
        {"filters": 0},
        {"hidden": 2.5},
        {"dropout": 1},
        {"C": 0},
        {"smote": "no"},
        {"signals": (8, 1)},
        {"device": "abacus"},
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(DataError, match=next(iter(settings))):
        quick(**settings).fit(*table())
