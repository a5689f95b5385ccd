from dataclasses import replace

import numpy as np
import pytest

from tests.features.streams import stays, without
from tests.models.samples import batch_of
from wearwire.features.inputs import Inputs
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError


def described(inputs, example, name):
    own = (block for block in inputs.layout if inputs.source_names[block.source] == name)
    return {block.kind: example[block.columns][0] for block in own}


def test_each_feature_is_what_its_name_says():
    batch = stays()
    inputs = Inputs.of(batch)
    X = inputs.examples(batch).X
    for row in range(161, 320, 7):
        rows = np.arange(max(160, row - inputs.history.reach + 1), row + 1)
        seen = rows[~np.isnan(batch["pulse"][rows])]
        pulse = batch["pulse"][seen]
        expected = {
            "last value": pulse[-1],
            "change": pulse[-1] - pulse[-2:][0],
            "distance from the usual level": pulse[-1] - pulse[-96:].mean(),
            "trend": pulse[-6:].mean() - pulse[-24:].mean(),
            "age": row - seen[-1],
            "how often it is measured": len(seen) / len(rows),
        }
        for what, of in (("mean", np.mean), ("minimum", np.min), ("maximum", np.max)):
            expected |= {f"{what} of the last {n}": of(pulse[-n:]) for n in (6, 24)}
        assert described(inputs, X[row], "pulse") == pytest.approx(expected, abs=1e-4)
    assert list(described(inputs, X[0], "age")) == list(described(inputs, X[0], "ward"))
    assert list(described(inputs, X[0], "age")) == ["last value"]
    assert len(described(inputs, X[0], "lactate")) == 5


def test_a_value_is_carried_for_a_bounded_time_and_never_to_another_subject():
    inputs = Inputs.of(stays())
    reach = inputs.history.reach
    lab = [3.0, *[None] * (reach + 1), 5.0, None]
    batch = batch_of(lactate=lab, subject=["a"] * (reach + 3) + ["b"], time=range(reach + 4))
    latest = inputs.latest(inputs.examples(batch).X)[:, inputs.names.index("lactate")]
    np.testing.assert_array_equal(latest, [*[3] * reach, np.nan, np.nan, 5, np.nan])


def with_time(batch, scale=1, unit=1.0):
    arrays = (batch[n] * scale if n == "time" else batch[n] for n in batch.schema.names)
    return Batch(replace(batch.schema, time_unit=unit), tuple(arrays))


@pytest.mark.parametrize("other", [{"scale": 3600}, {"scale": 0.25}, {"unit": 3600.0}])
def test_the_unit_of_time_changes_nothing(other):
    hours, same = stays(), with_time(stays(), **other)
    expected = Inputs.of(hours).examples(hours).X
    np.testing.assert_array_equal(Inputs.of(same).examples(same).X, expected)


def test_a_model_of_bare_hours_reads_a_real_clock_or_none():
    hours = stays()
    inputs = Inputs.of(hours)
    for live in (with_time(hours, unit=3600.0), without(hours, "time")):
        np.testing.assert_array_equal(inputs.examples(live).X, inputs.examples(hours).X)


def test_history_is_on_where_there_are_subjects_over_time():
    rng = np.random.default_rng(0)
    noise, who = rng.normal(size=600), np.repeat(np.arange(20), 30)

    def has_history(history=None, **cells):
        return Inputs.of(batch_of(**cells), history=history).history is not None

    assert has_history(x=noise, subject=who, time=np.arange(600) % 30)
    assert has_history(x=noise.cumsum(), subject=who)
    assert has_history(x=noise.cumsum(), time=np.arange(600))
    assert has_history(True, x=noise)
    assert not has_history(False, x=noise, subject=who, time=np.arange(600) % 30)
    assert not has_history(x=noise.cumsum())
    assert not has_history(x=noise + who, subject=who), "repeated trials"
    assert not has_history(x=noise, time=np.arange(600)), "dated admissions"
    assert not has_history(x=noise.cumsum(), time=who), "many people a day"
    assert not has_history(x=noise, subject=np.arange(600) // 2, time=np.arange(600)), "two visits"
    with pytest.raises(DataError, match="cannot go with windows"):
        Inputs.of(stays(), window=4, history=True)


def test_huge_values_give_no_infinity():
    batch = batch_of(x=[3e38, -3e38, 1e300, 3e38] * 2, subject=[1] * 8, time=range(8))
    assert not np.isinf(Inputs.of(batch).examples(batch).X).any()
