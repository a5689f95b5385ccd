"""`--max-error`: the bound holds for every value, and nothing else moves."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.wire.recordings import ecg, everything
from tests.wire.samples import batches
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.frame import decode, encode
from wearwire.wire.rounding import bounded, bounds_of, rounded
from wearwire.wire.schema import Kind, Role, Schema

BOUNDS = st.floats(0, allow_infinity=False) | st.sampled_from([0.025, 0.05, 0.5, 1, 2.5, 1e-9])


def assert_within(exact, back, bound):
    """In exact arithmetic. A missing or infinite cell must stay as it was."""
    for column in exact.schema.columns:
        before, after = exact[column.name], back[column.name]
        if column.kind not in (Kind.NUMBER, Kind.INTEGER) or column.role is not Role.FEATURE:
            assert before.astype(str).tolist() == after.astype(str).tolist()
            continue
        finite = np.isfinite(exact.numbers(column.name))
        assert before[~finite].tobytes() == after[~finite].tobytes()
        for a, b in zip(before[finite].tolist(), after[finite].tolist(), strict=True):
            assert abs(Fraction(a) - Fraction(b)) <= Fraction(bound)


@settings(max_examples=100)
@given(batches(), BOUNDS)
def test_the_bound_holds_on_any_input(batch, bound):
    schema = bounded(batch.schema, bound)
    assert_within(batch, decode(encode(rounded(batch, schema), 0, 0), schema), bound)


@pytest.mark.parametrize("bound", [0.005, 0.01, 0.025, 0.05])
def test_values_midway_between_steps_keep_the_bound_and_frames_shrink(bound):
    exact = ecg(3600)
    schema = bounded(exact.schema, bound)
    frame = encode(rounded(exact, schema), 0, 0)
    assert_within(exact, decode(frame, schema), bound)
    assert len(frame) < 0.8 * len(encode(exact, 0, 0))


def test_only_numeric_features_are_bounded_and_a_named_bound_wins():
    batch = everything(1)
    label = replace(batch.schema["steps"], role=Role.SUBJECT)
    schema = Schema(tuple(label if c.name == "steps" else c for c in batch.schema.columns))
    recorded = bounded(schema, ["5", "edf=0.1", "c0=0"])
    bounds = bounds_of(recorded.columns)
    assert (bounds["edf"], bounds["c1"]) == (0.1, 5)
    assert not {"time", "steps", "beat", "note", "c0"} & bounds.keys()
    assert_within(Batch(schema, batch.arrays), rounded(batch, recorded), 5)
    assert bounded(schema, None) is schema


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("-1", "from 0"),
        ("nan", "from 0"),
        ("25uV", "column's unit"),
        (["1", "2"], "two bounds"),
        ("time=1", "only to features"),
        ({"III": 1}, "numbers: I, II"),
    ],
)
def test_a_bad_bound_is_named(given, cause):
    with pytest.raises(DataError, match=cause):
        bounded(ecg(1).schema, given)
