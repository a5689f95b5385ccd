import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from imblearn.over_sampling import SMOTE
from scipy.signal import lfilter
from sklearn.datasets import load_iris, make_blobs, make_moons

import wearwire.api as ww
from tests.models.samples import batch_of, patients, tremors
from tests.support import real_data
from wearwire.models.dataset import Dataset
from wearwire.models.splits import choose_split, holdout, why_unmeasurable
from wearwire.tables import DataOptions, open_table
from wearwire.wire.errors import DataError


def dataset(X, y, window=None, stride=None, **roles):
    features = {f"x{i}": column for i, column in enumerate(np.asarray(X).T)}
    return Dataset.of(batch_of(None, **features, y=y, **roles), window, stride)


def noise(rows, columns=4):
    return np.random.default_rng(0).normal(size=(rows, columns))


def held_out(split):
    return np.sort(np.concatenate([test for _, test in split.folds]))


def test_independent_rows_are_stratified_and_repeat_by_seed():
    data = dataset(noise(200), np.arange(200) % 10 == 0)
    split = choose_split(data, 5, seed=1)
    assert split.kind == "stratified"
    assert held_out(split).tolist() == list(range(200))
    assert [(len(test), data.y[test].sum()) for _, test in split.folds] == [(40, 4)] * 5
    assert np.array_equal(split.folds[0][1], choose_split(data, 5, seed=1).folds[0][1])
    assert not np.array_equal(split.folds[0][1], choose_split(data, 5, seed=2).folds[0][1])


def test_subjects_stay_whole_and_those_with_the_rare_class_are_spread():
    subject = np.repeat(np.arange(12), 20)
    data = dataset(noise(240), (subject % 4 == 0) & (np.arange(240) % 2 == 0), subject=subject)
    split = choose_split(data, 3, 0)
    assert split.kind == "subject"
    for train, test in split.folds:
        assert not set(subject[train]) & set(subject[test])
        assert data.y[test].sum() == 10
    assert len(choose_split(data, 50, 0).folds) == 12


def test_where_a_subject_has_one_class_every_part_tests_both():
    subject = np.repeat(np.arange(9), 5)
    data = dataset(noise(45), subject < 3, subject=subject)
    assert [data.y[test].sum() for _, test in choose_split(data, 5, 0).folds] == [5, 5, 5]


def test_a_class_that_one_subject_holds_is_never_held_out():
    subject = np.repeat(np.arange(4), 30)
    y = np.where((subject == 2) & (np.arange(120) % 3 == 0), 2, np.arange(120) % 2)
    split = choose_split(dataset(noise(120), y, subject=subject), 4, 0)
    assert (split.kind, set(subject[held_out(split)])) == ("subject", {0, 1, 3})
    assert "No row of class '2' could be held out" in split.reason


def test_time_trains_on_the_past_and_keeps_a_moment_together():
    day = np.repeat(np.arange(7), [50, 3, 90, 10, 40, 7, 100])
    split = choose_split(dataset(noise(300), np.arange(300) % 2, time=day), 5, 0)
    assert split.kind == "time"
    assert len(split.folds) >= 3
    assert all(day[train].max() < day[test].min() for train, test in split.folds)


def test_a_recording_with_no_time_is_cut_in_blocks_despite_spikes():
    X = lfilter([1], [1, -0.95], noise(1000), axis=0)
    X[[100, 700]] = 1e6
    split = choose_split(dataset(X, np.arange(1000) // 70 % 2), 5, 0)
    assert split.kind == "blocks"
    assert all((np.diff(test) == 1).all() for _, test in split.folds)


def test_a_recording_sorted_by_class_is_cut_within_each_class():
    data = dataset(lfilter([1], [1, -0.95], noise(600), axis=0), np.arange(600) >= 500)
    split = choose_split(data, 5, 0)
    assert split.kind == "blocks"
    assert [data.y[test].sum() for _, test in split.folds] == [20] * 5


@pytest.mark.parametrize("key", ["class", "feature"])
def test_a_table_that_is_merely_sorted_is_stratified(key):
    data = patients(400, strength=3)
    order = np.argsort(data.y if key == "class" else data.X[:, 2], kind="stable")
    assert choose_split(data.take(order), 5, 0).kind == "stratified"


def test_copies_stay_together_but_a_few_yes_no_columns_are_no_copies():
    rng = np.random.default_rng(0)
    origin = rng.permutation(np.r_[np.arange(300), np.arange(30), np.arange(30)])
    split = choose_split(dataset(noise(300)[origin], origin < 30), 5, 0)
    assert split.kind == "copies"
    assert all(not set(origin[train]) & set(origin[test]) for train, test in split.folds)
    symptoms = rng.random((3000, 1)) * rng.random((3000, 6)) > 0.4
    assert choose_split(dataset(symptoms, rng.random(3000) < 0.1), 5, 0).kind == "stratified"


def ordinary(kind):
    rng = np.random.default_rng(0)
    age, height, weight = (rng.normal([50, 170, 75], [15, 9, 12], (1500, 3))).round().T
    symptoms = rng.random((1500, 1)) * rng.random((1500, 6)) > 0.3
    bmi, ill = (weight / height**2 * 1e4).round(1), rng.random(1500) < 0.5
    heat, body = rng.normal(37 + ill, 0.3 + 0.6 * ill), rng.normal(100, 15, (1500, 3)).round()
    return {
        "iris": lambda: load_iris(return_X_y=True),
        "moons": lambda: make_moons(600, noise=0.05, random_state=0),
        "squares": lambda: (body[:, :2], (body[:, :2] // 8).sum(axis=1) % 2 > 0),
        "clusters": lambda: make_blobs(600, 5, centers=20, random_state=0),
        "a rule on codes": lambda: (np.c_[age, symptoms], symptoms[:, :3].sum(axis=1) > 1),
        "derived": lambda: (np.c_[age, 2020 - age, height, weight, bmi], (bmi > 27) & (age > 40)),
        "a rare cluster": lambda: (noise(1500) * np.where(age > 78, 0.1, 1)[:, None], age > 78),
        "a tight class": lambda: ((noise(1500) * np.where(ill, 2, 20)[:, None]).round(), ill),
        "two units": lambda: (np.c_[heat, heat * 1.8 + 32, heat + 273.15][:300], ill[:300]),
        "two roundings": lambda: (np.where(ill[:, None], body.round(-1), body)[:300], ill[:300]),
    }[kind]()


@pytest.mark.parametrize(
    "kind",
    [
        *("iris", "moons", "clusters", "a rule on codes", "derived", "a rare cluster"),
        *("a tight class", "two units", "two roundings", "squares"),
    ],
)
def test_an_ordinary_table_keeps_its_rows_and_none_are_twins(kind):
    X, y = ordinary(kind)
    for order in (np.random.default_rng(0).permutation(len(y)), np.lexsort((X[:, 0], y))):
        data = dataset(X[order], y[order])
        assert (len(data), data.twins, why_unmeasurable(data)) == (len(y), None, None)


def test_twins_and_oversampled_rows_are_found_in_a_table_that_is_searched_in_parts():
    rng, origin = np.random.default_rng(1), np.arange(6000) % 3000
    data = dataset(noise(3000, 8)[origin] + rng.normal(0, 0.02, (6000, 8)), origin % 7 < 3)
    assert np.mean(data.twins[:3000] == data.twins[3000:]) > 0.99
    assert len(set(data.twins)) > 2900
    X, y = SMOTE(random_state=0).fit_resample(noise(5000, 8), np.arange(5000) % 10 == 0)
    rows = dataset(X, y).rows
    assert np.count_nonzero(rows < 5000) > 4980
    assert np.count_nonzero(rows >= 5000) < 20


@pytest.mark.parametrize("decimals", [0, 9])
def test_rows_that_were_oversampled_in_two_inputs_are_left_out(decimals):
    X = (100 + 15 * noise(700, 2)).round(decimals)
    rows = dataset(*SMOTE(random_state=0).fit_resample(X, np.arange(700) % 7 == 0)).rows
    assert np.count_nonzero(rows < 700) > 690
    assert np.count_nonzero(rows >= 700) < 20


def test_two_inputs_that_were_oversampled_and_then_rounded_are_refused():
    X, y = SMOTE(random_state=0).fit_resample(noise(700, 2), np.arange(700) % 7 == 0)
    with pytest.raises(DataError, match="oversampled"):
        dataset(X.round(3), y)


def test_an_effect_far_beyond_the_drift_is_measured():
    X, y = lfilter([1], [1, -0.98], noise(1000), axis=0), np.arange(1000) >= 500
    assert "'x" in why_unmeasurable(dataset(X, y))
    assert why_unmeasurable(dataset(X + 50 * y[:, None], y)) is None


@pytest.mark.parametrize("stretches", [4, 6, 10])
def test_a_class_that_comes_back_must_step_beyond_the_drift(stretches):
    walk, y = noise(1200).cumsum(axis=0), np.arange(1200) * stretches // 1200 % 2
    assert "slow drift" in why_unmeasurable(dataset(walk, y))
    assert "slow drift" in why_unmeasurable(dataset(walk, y, window=8))
    shaking = 3 * np.random.default_rng(1).normal(size=1200) * y
    for effect in (15 * y, shaking):
        for window in (None, 8):
            X = np.c_[walk[:, 0] + effect, walk[:, 1:]]
            assert why_unmeasurable(dataset(X, y, window)) is None


def test_brief_episodes_of_one_real_walk_are_measured():
    one_run = "annotation > 0 AND subject = 'S01' AND run = 'R02'"
    data = ww.load(real_data("daphnet.csv.gz"), label="annotation", where=one_run, window=256)
    assert why_unmeasurable(data.examples()) is None


def test_brief_episodes_under_a_drift_have_no_figure():
    y = np.arange(6000) % 2000 // 200 == 4
    assert "slow drift" in why_unmeasurable(dataset(noise(6000).cumsum(axis=0), y, window=16))


def test_the_episodes_of_one_bed_are_measured_in_windows_that_blur_their_start():
    one_bed = ww.load("ward", window=30).for_fleet(1, 2).labelled()
    assert why_unmeasurable(Dataset.of(one_bed)) is None


def test_a_timer_that_starts_again_with_each_stretch_is_no_step():
    lengths = [500, 200, 500]
    timer, y = np.concatenate(list(map(np.arange, lengths))), np.repeat([0, 1, 0], lengths)
    assert why_unmeasurable(dataset(np.c_[noise(1200).cumsum(axis=0), timer], y))


@pytest.mark.parametrize("beside", ["battery", "timer", "steps"])
def test_an_input_that_only_rises_or_falls_does_not_excuse_a_drift(beside):
    counted = np.random.default_rng(1).exponential(size=(2, 500))
    extra = {
        "battery": -counted.cumsum(),
        "timer": np.arange(1000) % 500 / 4,
        "steps": counted.cumsum(axis=1).ravel(),
    }[beside]
    assert why_unmeasurable(
        dataset(np.c_[noise(1000).cumsum(axis=0), extra], np.arange(1000) > 499)
    )


def test_a_course_that_each_class_repeats_is_no_drift():
    hidden, y = np.tile(np.linspace(0, 3, 200), 2), np.arange(400) >= 200
    assert why_unmeasurable(dataset(noise(400) + (hidden + y)[:, None], y)) is None


def test_two_files_of_which_one_is_sorted_are_measured():
    X, y = noise(400), np.arange(400) >= 200
    X[:200, 0].sort()
    assert why_unmeasurable(dataset(X + 0.5 * y[:, None], y)) is None


def test_independent_settles_a_table_that_is_sorted_by_what_decides_its_label():
    hidden = np.linspace(0, 6, 400)
    y = hidden > 3
    frame = pl.DataFrame(noise(400) + hidden[:, None]).with_columns(label=y)
    assert "--independent" in why_unmeasurable(ww.load(frame).examples())
    data = ww.load(frame, independent=True).examples()
    assert (why_unmeasurable(data), choose_split(data, 5, 0).kind) == (None, "stratified")
    with pytest.raises(DataError, match="single rows"):
        ww.load(frame, independent=True, window=8).examples()


@pytest.mark.parametrize("folds", [5, 10])
def test_where_stretches_are_few_none_is_both_trained_on_and_tested(folds):
    stretch = np.arange(1200) // 200
    split = choose_split(dataset(noise(1200).cumsum(axis=0), stretch % 2), folds, 0)
    assert len(split.folds) == 5
    assert all(not set(stretch[train]) & set(stretch[test]) for train, test in split.folds)


def test_a_recording_that_was_pasted_twice_never_trains_on_a_test_row():
    X = np.tile(lfilter([1], [1, -0.95], noise(500), axis=0), (2, 1))
    split = choose_split(dataset(X, np.tile(np.arange(500) // 40 % 2, 2)), 5, 0)
    assert all(not set(train % 500) & set(test % 500) for train, test in split.folds)


@pytest.mark.parametrize("timed", [True, False])
def test_windows_never_straddle_train_and_test(timed):
    roles = {"time": np.arange(900)} if timed else {}
    data = dataset(noise(900), np.arange(900) // 50 % 2, window=32, stride=4, **roles)
    for train, test in choose_split(data, 4, 0).folds + holdout(data, 0.3, 0).folds:
        assert np.abs(data.rows[train][:, None] - data.rows[test]).min() == 32


def test_holdout_takes_its_share_by_the_same_rules():
    [(_, test)] = holdout(patients(200), 0.3, 0).folds
    assert len(test) == 60
    recording = Dataset.of(tremors(subjects=1))
    [(_, test)] = holdout(recording, 0.25, 0).folds
    assert test.tolist() == list(range(360, 480))
    ward = Dataset.of(tremors(subjects=2))
    [(train, test)] = holdout(ward, 0.1, 0).folds
    assert len(set(ward.subjects[test])) == len(set(ward.subjects[train])) == 1


def test_two_rows_are_too_few():
    with pytest.raises(DataError, match="too few"):
        choose_split(dataset(noise(2), [0, 1]), 5, 0)


@given(
    st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=4, max_size=30),
    st.sets(st.sampled_from(["subject", "time"])),
    st.integers(2, 6),
    st.floats(0.05, 0.95),
)
def test_every_training_part_holds_every_class(rows, roles, folds, share):
    y, *steps = np.array(rows).T
    columns = dict(zip(["subject", "time"], np.cumsum(np.equal(steps, 0), axis=1), strict=True))
    data = dataset(noise(len(y)), y, **{role: columns[role] for role in roles})
    for split in (choose_split(data, folds, 0), holdout(data, share, 0)):
        assert 1 <= len(split.folds) <= folds
        assert len(set(held_out(split))) == len(held_out(split))
        for train, test in split.folds:
            assert len(test)
            assert not set(train) & set(test)
            assert set(data.y[train]) == set(data.y)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("eeg_eye_state.arff", "blocks"), ("chronic_kidney_disease_full.arff", "stratified")],
)
def test_public_tables(name, kind):
    data = Dataset.of(open_table(real_data(name), DataOptions()).read())
    assert choose_split(data, 5, 0).kind == kind
