import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.features.streams import stays, without
from tests.models.samples import read_as
from wearwire.features.targets import Horizon
from wearwire.models.dataset import Dataset
from wearwire.models.splits import choose_split
from wearwire.wire.errors import DataError

row = st.tuples(
    st.sampled_from([0, 0, 0, 1, -1]), st.integers(0, 3), st.sampled_from([0] * 9 + [1])
)


@given(st.lists(row, min_size=1, max_size=40), st.integers(1, 6))
def test_a_target_is_settled_by_the_first_label_that_can(rows, span):
    ill, steps, changes = np.array(rows).T
    time, who = steps.cumsum().astype(float), changes.cumsum()
    ahead, known = Horizon(span, 1).targets(ill, time, who)
    for at in range(len(ill)):
        later = (k for k in range(at, len(ill)) if who[k] == who[at] and ill[k] >= 0)
        first = next((k for k in later if ill[k] or time[k] >= time[at] + span), None)
        if ill[at] or first is None:
            assert ahead[at] == -1
        else:
            assert ahead[at] == (ill[first] and time[first] <= time[at] + span)
            assert known[at] == first


@pytest.mark.parametrize("horizon", ["4s", 4])
def test_examples_are_the_rows_before_an_episode(horizon):
    data = Dataset.of(read_as(stays(subjects=1, rows=90), horizon=horizon))
    # Episodes run from 32 to 39 and from 72 to 79, and the last four rows cannot be followed up.
    assert data.rows.tolist() == [*range(32), *range(40, 72), *range(80, 86)]
    assert data.rows[data.y == 1].tolist() == [28, 29, 30, 31, 68, 69, 70, 71]
    assert data.known_after[data.y == 1].tolist() == [4, 3, 2, 1] * 2


@pytest.mark.parametrize(("dropped", "kind"), [((), "time"), (("time",), "blocks")])
def test_no_training_target_reaches_into_a_test_part_or_the_reverse(dropped, kind):
    batch = without(stays(subjects=1, rows=600), "subject", *dropped)
    data = Dataset.of(read_as(batch, horizon=9))
    split = choose_split(data, 5, 0)
    assert (split.kind, len(split.folds)) == (kind, 5)
    for train, test in split.folds:
        reached = [
            {row for at in side for row in range(data.rows[at], data.known[at] + 1)}
            for side in (train, test)
        ]
        assert not reached[0] & reached[1]


def test_held_out_subjects_cost_their_neighbours_nothing():
    data = Dataset.of(read_as(stays(), horizon=9, window=8))
    assert all(len(a) + len(b) == len(data) for a, b in choose_split(data, 3, 0).folds)


def test_hours_that_pass_for_seconds_are_explained():
    with pytest.raises(DataError, match="--time-unit h"):
        Dataset.of(read_as(stays(), horizon="6h"))
