import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.models.samples import batch_of, tremors
from wearwire.features import extractor
from wearwire.features.extractor import Extractor
from wearwire.features.inputs import Inputs
from wearwire.models import dataset
from wearwire.models.dataset import Dataset, label_codes
from wearwire.wire.errors import DataError, ModelMismatch

STEPS = {"on": 1, "subject": 1, "run": 1, "back": -5, "gap": 50}
events = st.lists(st.sampled_from(["on"] * 12 + list(STEPS)), min_size=1, max_size=60)


def recording(happenings):
    happened = np.array(happenings)
    return batch_of(
        x=np.arange(len(happened)),
        subject=np.cumsum(happened == "subject"),
        run=np.cumsum(happened == "run"),
        time=np.cumsum([STEPS[event] for event in happenings]),
    )


@given(events, st.integers(1, 6), st.integers(1, 8))
def test_windows_lie_within_unbroken_stretches(happenings, window, stride):
    expected, stretch = [], []
    for row, event in enumerate(happenings):
        stretch = [*stretch, row] if event == "on" else [row]
        if len(stretch) >= window and (len(stretch) - window) % stride == 0:
            expected.append(stretch[-window:])
    examples = Inputs(("x",), (None,), window, stride, 2.5).examples(recording(happenings))
    assert examples.X[..., 0].tolist() == expected
    assert examples.rows.tolist() == [rows[-1] for rows in expected]


@given(events, st.integers(1, 6), st.integers(1, 8), st.lists(st.integers(0, 60), max_size=30))
def test_any_cutting_into_frames_gives_the_same_windows(happenings, window, stride, cuts):
    whole, reader = recording(happenings), Inputs(("x",), (None,), window, stride, 2.5)
    stream, windows = Extractor(reader), []
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), len(whole)], strict=True):
        windows += stream.push(whole.take(slice(start, stop))).X.tolist()
    assert windows == reader.examples(whole).X.tolist()


def test_a_gap_is_judged_by_the_recordings_own_pace():
    time = np.r_[np.arange(20), 21 + np.arange(20), 100 + np.arange(20)] / 64
    batch = batch_of(x=np.arange(60), time=time)
    starts = Inputs.of(batch, 15, 15).examples(batch).X[:, 0, 0]
    assert starts.tolist() == [0, 15, 40]


def test_chunks_are_bounded_and_add_up_to_the_examples(monkeypatch):
    monkeypatch.setattr(extractor, "CHUNK_CELLS", 500)
    batch = tremors()
    reader = Inputs.of(batch, 16, 1)
    parts = [X for X, _, _ in Extractor(reader).chunks(batch)]
    assert max(X.size for X in parts) <= 500
    assert np.array_equal(np.concatenate(parts), reader.examples(batch).X)


def test_too_many_windows_are_thinned_with_a_note(monkeypatch):
    monkeypatch.setattr(dataset, "MAX_WINDOW_CELLS", 10_000)
    data = Dataset.of(tremors(), 16, 1)
    assert 5_000 < data.X.size <= 10_000
    assert len(set(data.subjects)) == 4
    assert "one in 6" in data.notes[0]


def test_columns_and_categories_are_found_by_name():
    reader = Inputs.of(batch_of(age=[1, 2, 3], sex=["f", "m", "f"]))
    other = batch_of(extra=[0, 0, 0], sex=["m", "x", None], age=[np.inf, 5, None])
    X = reader.examples(other).X
    np.testing.assert_array_equal(X, [[np.nan, 1], [5, np.nan], [np.nan, np.nan]])
    [note] = reader.check_values(other)
    assert "unseen categories such as 'x'" in note


def test_a_stray_word_is_a_missing_cell_and_a_number_with_a_unit_is_refused():
    reader = Inputs.of(batch_of(age=[1, 2], sex=["f", "m"]))
    stray = batch_of(AGE=["error", "7", "Low", "HI", ">90"], Sex=["Male"] * 5)
    reader.check(stray)
    np.testing.assert_array_equal(reader.cells(stray).T, [[np.nan, 7, 1, 2, 90], [1] * 5])
    with pytest.raises(ModelMismatch, match="'age' as numbers"):
        reader.check(batch_of(age=["7 years"], sex=["f"]))


def test_a_column_typed_another_way_keeps_its_meaning():
    reader = Inputs.of(
        batch_of(dose=[1, 2, 3], stage=["01", "2", "3b"], sex=["f", "m", "f"], on=["False"] * 3)
    )
    other = batch_of(dose=["7", "1.5"], stage=[2, 1], sex=[None, None], on=[0, 0])
    reader.check_values(other)
    expected = [[7, 1, np.nan, 0], [1.5, 0, np.nan, 0]]
    np.testing.assert_array_equal(reader.examples(other).X, expected)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"age": [1]}, "lacks columns that the model reads: 'sex'"),
        ({"age": ["old"], "sex": ["f"]}, "'age' as numbers, but it holds 'old'"),
        ({"age": [1], "sex": [2]}, "'sex' as categories such as 'f', but it holds numbers"),
    ],
)
def test_data_that_does_not_fit_is_refused(cells, message):
    reader = Inputs.of(batch_of(age=[1, 2], sex=["f", "m"]))
    with pytest.raises(ModelMismatch, match=message):
        reader.check_values(batch_of(**cells))


def test_a_positive_class_stands_against_the_rest_and_unlabelled_rows_are_left_out():
    data = Dataset.of(batch_of("sit", x=[0, 1, 2, 3], y=["lie", None, "sit", "walk"]))
    assert (data.classes, data.positive) == (("not sit", "sit"), 1)
    assert (data.y.tolist(), data.rows.tolist()) == ([0, 1, 0], [0, 2, 3])
    assert data.take(np.array([1])).X.tolist() == [[2]]
    assert label_codes(np.array(["b", "z", None]), ("a", "b", "c"), None).tolist() == [1, -1, -1]


@pytest.mark.parametrize(
    ("batch", "options", "message"),
    [
        (batch_of(x=[1, 2]), {}, "--label"),
        (batch_of(y=[0, 1]), {}, "no column is left"),
        (batch_of(x=[1, 2], y=[None, None]), {}, "no value to learn from"),
        (batch_of(x=[1, 2], y=[0, 1]), {"window": 3}, "smaller --window"),
        (batch_of(x=[1, 2], y=[0, 1]), {"window": 10**9}, "--window is 1 to"),
        (batch_of(x=[1, 2], y=[0, 1]), {"stride": 2}, "--stride needs --window"),
    ],
)
def test_a_table_with_nothing_to_learn_says_why(batch, options, message):
    with pytest.raises(DataError, match=message):
        Dataset.of(batch, **options)
