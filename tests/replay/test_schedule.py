from collections import defaultdict

import numpy as np
import pytest

from tests.receipting import numbered
from wearwire.replay.plan import Plan
from wearwire.replay.schedule import ReplaySchedule
from wearwire.replay.source import ChunkSource
from wearwire.replay.tally import CsvMeter
from wearwire.tables import open_table
from wearwire.wire.csv_size import csv_bytes
from wearwire.wire.errors import DataError


def frames(table, until=np.inf, **options):
    """Each device's frames as (seconds, batch), on a clock that sleeps for nothing."""
    plan, now, found = Plan(**options), 0, defaultdict(list)
    schedule = ReplaySchedule(ChunkSource(table, plan), plan, {})
    schedule.start([0] * len(schedule.names))
    while not schedule.finished and now <= until:
        for device, batch in schedule.step(now):
            found[schedule.names[device]].append((now, batch))
        now += schedule.pause(now)
    return found


def rows(sent):
    return [batch["n"].astype(int).tolist() for _, batch in sent]


def times(sent):
    return pytest.approx([now for now, _ in sent], abs=0.01)


def test_devices_take_whole_consecutive_batches_in_turn():
    sent = frames(numbered(11), devices=2, batch_rows=3)
    assert rows(sent["device-1"]) == [[0, 1, 2], [6, 7, 8]]
    assert rows(sent["device-2"]) == [[3, 4, 5], [9, 10]]


def test_a_small_table_still_reaches_every_device():
    assert len(frames(numbered(100), devices=30)) == 30


def test_a_recording_is_not_cut_by_default_and_a_run_never():
    assert list(frames(numbered(500, time=range(500)))) == ["device-1"]
    sent = frames(numbered(6, run=[1, 1, 1, 2, 2, 3]), devices=2, batch_rows=1)
    assert rows(sent["device-2"]) == [[3], [4]]


def test_a_rate_is_shared_by_the_fleet_and_no_device_falls_silent():
    sent = frames(numbered(200), devices=10, rate=20)
    for device in sent.values():
        moments = [now for now, _ in device]
        assert max(np.diff([0, *moments])) <= 2.01
    assert max(now for device in sent.values() for now, _ in device) == pytest.approx(
        9.95, abs=0.01
    )


def test_subjects_keep_their_own_recorded_time_side_by_side():
    table = numbered(
        7,
        subject=[1] * 4 + [2] * 3,
        run=[1, 1, 2, 2, 1, 1, 1],
        time=[50, 60, 70, 74, 0, 30, np.nan],
    )
    sent = frames(table, speed=2, batch_rows=1)
    assert times(sent["1"]) == [0, 5, 5.5, 7.5]
    assert times(sent["2"]) == [0, 15, 15.5]


def test_a_batch_closes_by_age_between_two_distant_readings():
    sent = frames(numbered(3, time=[0, 1, 100]), speed=1, batch_age=5)["device-1"]
    assert (rows(sent), times(sent)) == ([[0, 1], [2]], [5, 100])


def test_a_repeat_goes_on_from_the_end_with_no_burst():
    table = numbered(4, subject=[1, 1, 2, 2], time=[0, 10, 0, 2])
    assert times(frames(table, speed=1, batch_rows=1, repeat=2)["2"]) == [0, 2, 10, 12]


def test_without_a_time_column_speed_is_readings_a_second_for_each_device():
    sent = frames(numbered(40), speed=5, devices=2, batch_rows=1)
    assert sent["device-2"][-1][0] == pytest.approx(3.9, abs=0.01)


def test_the_endless_ward_runs_in_real_time():
    sent = frames(open_table("ward"), until=10.5, speed=1, batch_age=0.5)
    assert {sum(len(batch) for _, batch in bed) for bed in sent.values()} == {11}


def test_the_sampled_csv_size_is_close_to_the_true_one():
    meter, table = CsvMeter(), numbered(100_000)
    for start in range(0, len(table), 8192):
        meter.measure(table.take(slice(start, start + 8192)))
    assert meter.sampled
    assert meter.bytes_of(len(table)) == pytest.approx(csv_bytes(table), rel=0.01)


@pytest.mark.parametrize(
    "options",
    [{"speed": 0}, {"rate": np.nan}, {"loss": 1}, {"batch_rows": 10**6}, {"speed": 1, "rate": 1}],
)
def test_an_impossible_plan_names_its_option(options):
    with pytest.raises(DataError, match=f"--{next(iter(options)).replace('_', '-')}"):
        Plan(**options)
