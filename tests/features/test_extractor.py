"""What every kind of example promises: any framing, any restart, and no look at the future."""

from dataclasses import replace

import numpy as np
import pytest

from tests.features.streams import STREAMS, without
from wearwire.features.extractor import Extractor, extract, resume
from wearwire.features.readings import PACE_ROWS
from wearwire.inference.serialization import dump, restore
from wearwire.models.dataset import Dataset
from wearwire.models.training import train
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Role


@pytest.fixture(scope="module", params=STREAMS)
def case(request):
    batch = STREAMS[request.param]
    data = Dataset.of(batch)
    return batch, data, data.inputs.examples(batch)


def pieces(batch, rng, largest):
    cuts = np.cumsum(rng.integers(0, largest + 1, 3 * len(batch)))
    cuts = [0, *cuts[cuts < len(batch)], len(batch)]
    return [batch.take(slice(a, b)) for a, b in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007


def test_training_sees_the_examples_that_scoring_does(case):
    _, data, whole = case
    assert len(data) > 100
    np.testing.assert_array_equal(data.X, whole.X[whole.rows.searchsorted(data.rows)])


def test_so_does_training_a_subject_at_a_time(case):
    batch, data, _ = case
    parts = [batch.take(batch["subject"] == name) for name in np.unique(batch["subject"])]
    again = Dataset.of_subjects(lambda: parts, 3)
    assert (again.inputs, again.inputs.extremes) == (data.inputs, data.inputs.extremes)
    for name in ("X", "y", "rows", "subjects"):
        np.testing.assert_array_equal(getattr(again, name), getattr(data, name))


@pytest.mark.parametrize("largest", [3, 200])
def test_any_framing_and_any_restart_give_the_same_bits(case, largest):
    batch, data, whole = case
    batch, rng = batch.take(slice(400 * largest)), np.random.default_rng(0)
    inputs, found = restore(dump(data.inputs)), []
    stream = Extractor(inputs)
    for piece in pieces(batch, rng, largest):
        if inputs.tail_rows and stream.seen and rng.random() < 0.3:
            first = max(0, stream.seen - inputs.tail_rows)
            stored = inputs.readings(batch.take(slice(first, stream.seen)), first)
            stream.tail = resume(inputs, stored, int(stream.tail.readings.lengths[-1]))
        found.append(stream.push(piece))
        kept = len(stream.tail.readings.rows) if stream.tail else 0
        assert kept <= max(inputs.tail_rows, PACE_ROWS)
    for own, expected in zip(zip(*found, strict=True), whole, strict=True):
        np.testing.assert_array_equal(np.concatenate(own), expected[whole.ready < len(batch)])


def test_a_clock_that_stays_behind_gives_the_same_bits_in_any_framing():
    batch, inputs = STREAMS["duration"].take(slice(480)), Dataset.of(STREAMS["duration"]).inputs
    inputs, time = replace(inputs, timed=replace(inputs.timed, stride=0.0)), batch["time"].copy()
    time[100:] = time[99] - 0.45 + np.arange(380) / 800
    arrays = (time if name == "time" else batch[name] for name in batch.schema.names)
    batch, stream = Batch(batch.schema, tuple(arrays)), Extractor(inputs)
    found = [stream.push(piece).X for piece in pieces(batch, np.random.default_rng(0), 30)]
    np.testing.assert_array_equal(np.concatenate(found), inputs.examples(batch).X)


def test_streams_in_one_pass_do_not_touch_each_other(case):
    batch, data, _ = case
    nameless = without(batch, "subject")
    parts = [nameless.take(batch["subject"] == name) for name in np.unique(batch["subject"])]
    tails, found = [None] * 3, [[], [], []]
    for start in range(0, 160, 8):
        new = [data.inputs.readings(part.take(slice(start, start + 8))) for part in parts]
        examples, streams, _, tails = extract(data.inputs, tails, new)
        for stream, own in enumerate(found):
            own.extend(examples.X[streams == stream])
    for part, own in zip(parts, found, strict=True):
        np.testing.assert_array_equal(own, data.inputs.examples(part.take(slice(160))).X)


def test_another_future_and_other_labels_move_no_earlier_feature_or_risk(case):
    batch, data, whole = case
    model, rng = train(data, "logistic", budget=1), np.random.default_rng(1)
    risks = model.predict_proba(whole.X)
    for now in rng.integers(100, len(batch) - 100, 5):
        arrays = [array.copy() for array in batch.arrays]
        for column, array in zip(batch.schema.columns, arrays, strict=True):
            if column.role is not Role.SUBJECT:
                rng.shuffle(array if column.role is Role.LABEL else array[now:])
        changed = data.inputs.examples(Batch(batch.schema, tuple(arrays)))
        past, own = whole.ready < now, changed.ready < now
        np.testing.assert_array_equal(changed.rows[own], whole.rows[past])
        np.testing.assert_array_equal(changed.X[own], whole.X[past])
        np.testing.assert_allclose(model.predict_proba(changed.X)[own], risks[past], atol=1e-12)
        assert not np.array_equal(changed.X[~own], whole.X[~past], equal_nan=True)
    if not data.inputs.events:
        np.testing.assert_array_equal(whole.ready, whole.rows)


def test_the_layout_names_every_cell_once(case):
    inputs = case[1].inputs
    cells = np.arange(np.prod(inputs.shape))
    named = np.concatenate([cells[block.columns] for block in inputs.layout])
    assert sorted(named) == cells.tolist()
    assert inputs.sources.shape == inputs.shape[-1:]
