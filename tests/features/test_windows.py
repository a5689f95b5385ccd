import numpy as np
import pytest

from tests.features.streams import heartbeats, unsteady, without, wristband
from tests.features.test_history import described
from tests.models.samples import batch_of
from wearwire.features.extractor import Extractor
from wearwire.features.inputs import Inputs
from wearwire.models.dataset import Dataset
from wearwire.wire.errors import DataError, ModelMismatch


def test_each_channel_gives_its_own_last_samples():
    batch = wristband(subjects=1)
    inputs = Inputs.of(batch, "4s", "500ms")
    X, rows, _ = inputs.examples(batch)
    assert inputs.timed.counts == [64, 16, 2]
    # None begins before the recording does, or crosses its gap from 31.25 s to 35 s.
    expected = [*np.arange(4, 31.25, 0.5), *np.arange(39, 60, 0.5)]
    assert (batch["time"][rows] - 1.7e9).tolist() == expected
    for example, row in zip(X, rows, strict=True):
        for block, count in zip(inputs.layout, inputs.timed.counts, strict=True):
            samples = batch[inputs.names[block.source]][: row + 1]
            last = samples[~np.isnan(samples)][-count:].astype(np.float32)
            np.testing.assert_array_equal(example[block.columns], last)


def test_another_rate_fills_the_same_window_and_a_silent_channel_is_missing():
    time = np.arange(200) / 10
    inputs = Inputs.of(batch_of(ramp=time, other=time, time=time), "2s", "1s")
    for step in (0.04, 0.25):
        time = np.arange(0, 20, step)
        X, rows, _ = inputs.examples(batch_of(ramp=time, other=time * np.nan, time=time))
        assert len(X) >= 18
        expected = time[rows, None] + np.arange(-19, 1) / 10
        np.testing.assert_allclose(X[:, :20], expected, atol=step / 2 + 1e-5)
        assert np.isnan(X[:, 20:]).all()


@pytest.mark.parametrize(("window", "stride"), [(24, 8), ("3s", "500ms")])
def test_a_slow_device_and_a_clock_that_steps_back_get_windows(window, stride):
    steady = wristband()
    inputs, batch = Inputs.of(steady, window, stride), unsteady(steady)
    expected = len(inputs.examples(steady).X) / 3
    first, _, slow = np.bincount(batch["subject"][inputs.examples(batch).rows], minlength=3)
    assert first >= 0.95 * expected
    assert slow >= (0.14 if window == 24 else 0.9) * expected


def test_counts_and_durations_mix():
    batch = wristband()
    assert Inputs.of(batch, 32, "500ms").stride == 8
    assert Inputs.of(batch, "2s", 8).timed.stride == 0.5


def test_sparse_labels_each_end_a_window_of_a_duration():
    time = np.arange(400)
    batch = batch_of(x=np.sin(time), time=time / 10, y=np.where(time % 37 == 36, time % 2, None))
    assert Dataset.of(batch, "2s").rows.tolist() == list(range(36, 400, 37))


def test_an_event_is_in_the_middle_of_its_window_with_its_intervals():
    batch = heartbeats(subjects=1)
    inputs = Inputs.of(batch, "0.7s")
    X, rows, ready = inputs.examples(batch)
    events = np.flatnonzero(~batch.missing("event"))
    steps, (samples, difference) = np.diff(events) / 20, (b.columns for b in inputs.layout[:2])
    assert rows.tolist() == events[:-1].tolist()
    # Each waits for the next, or for about three usual intervals.
    assert inputs.events.wait == pytest.approx(2.4, abs=0.2)
    np.testing.assert_allclose(
        (ready - rows) / 20, np.minimum(steps, inputs.events.wait), atol=0.051
    )
    windows = batch["lead"][rows[:, None] + np.arange(-7, 7)].astype(np.float32)
    np.testing.assert_array_equal(X[:, samples], windows)
    centred = windows - np.sort(windows, axis=1)[:, 6:7]
    for at in range(40, len(rows)):
        usual = np.sort(centred[at - 32 : at], axis=0)[15]
        if rows[at] - rows[at - 32] <= inputs.events.memory:
            np.testing.assert_allclose(X[at, difference], centred[at] - usual, atol=1e-6)
        timing, shape = (described(inputs, X[at], name) for name in ("timing of events", "lead"))
        assert timing["interval before"] == pytest.approx(steps[at - 1])
        assert timing["interval after"] == pytest.approx(steps[at])
        assert timing["usual interval"] == pytest.approx(0.8, abs=0.051)
        assert (shape["likeness to the usual shape"] < 0) == batch["y"][rows[at]]


def test_a_stream_of_events_keeps_their_windows_and_few_readings():
    batch = heartbeats(subjects=1)
    stream = Extractor(Inputs.of(batch, "0.7s"))
    stream.push(batch)
    readings, past = stream.tail
    assert past.signals.shape == (32, 14)
    assert np.ptp(readings.seconds) < 2


def test_events_need_no_window_but_a_model_of_them_needs_marks():
    inputs = Inputs.of(heartbeats())
    assert inputs.events.windows.seconds == pytest.approx(0.8)
    assert Inputs.of(heartbeats(), "1s", "1s").timed
    assert Inputs.of(heartbeats(), history=True).history
    with pytest.raises(ModelMismatch, match="marks none"):
        inputs.check(without(heartbeats(), "event"))


@pytest.mark.parametrize(
    ("batch", "options", "message"),
    [
        (batch_of(x=[1, 2, 3]), {"window": "2s"}, "needs each reading's time"),
        (batch_of(x=[1, 2, 3]), {"window": 2, "stride": "1s"}, "needs each reading's time"),
        (batch_of(x=[1, 2, 3], time=[1, 2, 3]), {"window": "500ms"}, "fewer than two"),
        (batch_of(x=[1, 2, 3], time=[1, 2, 3]), {"window": "300d"}, "too many"),
    ],
)
def test_a_window_that_cannot_be_cut_says_why(batch, options, message):
    with pytest.raises(DataError, match=message):
        Inputs.of(batch, **options)
