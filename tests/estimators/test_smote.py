import numpy as np
import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from sklearn.neighbors import KNeighborsClassifier

from wearwire.estimators import ValidSMOTE


def test_numbers_are_made_as_imbalanced_learn_makes_them():
    X, y = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 4 == 0
    ours, theirs = (make(random_state=0).fit_resample(X, y) for make in (ValidSMOTE, SMOTE))
    np.testing.assert_array_equal(ours[0], theirs[0])
    np.testing.assert_array_equal(ours[1], theirs[1])


def test_only_valid_categories_are_made():
    rng = np.random.default_rng(0)
    yes_no = rng.choice([-0.3, 1.7], (400, 1))
    coded = rng.choice([1, 2, 97], (400, 1))
    one_hot = np.eye(4)[rng.integers(4, size=400)]
    X = np.hstack([rng.normal(0, 500, (400, 1)), yes_no, coded, one_hot])
    y = np.repeat(["common", "rare", "rarer"], [340, 40, 20])
    resampled, labels = ValidSMOTE(random_state=0).fit_resample(X, y)
    made = resampled[400:]
    assert np.unique(labels, return_counts=True)[1].tolist() == [340] * 3
    np.testing.assert_array_equal(resampled[:400], X)
    assert not np.isin(made[:, 0], X[:, 0]).any()
    assert set(made[:, 1]) == {-0.3, 1.7}
    assert set(made[:, 2]) == {1, 2, 97}
    assert (np.sort(made[:, 3:], axis=1) == [0, 0, 0, 1]).all()


@pytest.mark.parametrize(
    ("minority", "made", "note"),
    [(1, 0, "no SMOTE"), (2, 28, "fewer"), (5, 25, "fewer"), (6, 24, None)],
)
def test_a_tiny_class_gets_fewer_neighbours_or_none_and_a_note(minority, made, note):
    X = np.random.default_rng(0).normal(size=(30 + minority, 2))
    smote = ValidSMOTE(random_state=0)
    _, y = smote.fit_resample(X, np.arange(len(X)) >= 30)
    assert y.sum() == minority + made
    assert [note in text for text in smote.notes_] == [True] * bool(note)


def test_as_a_pipeline_step_only_fit_reaches_it():
    X, y = np.random.default_rng(0).normal(size=(50, 2)), np.arange(50) < 10
    pipeline = make_pipeline(ValidSMOTE(), KNeighborsClassifier()).fit(X, y)
    assert pipeline[-1].n_samples_fit_ == 80
    assert len(pipeline.predict(X)) == 50
