"""Rows come oldest first, with runs apart and subjects side by side."""

import pytest

from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError


def clock(times, name="t"):
    return f"{name},x\n" + "".join(f"{time},0.5\n" for time in times)


def replayed(found, size=3):
    return Batch.concat(list(found.batches(size)))


@pytest.mark.parametrize(
    ("times", "positions"),
    [
        ([0, 1, 1, 2], [0, 1, 2, 3]),
        ([3, 2, 2, 1], [3, 2, 1, 0]),
        ([4, 0, 5, 2, 3, 1], [1, 5, 3, 4, 0, 2]),
        ([0, 1, 2, 3, 5, 4, 6], [0, 1, 2, 3, 5, 4, 6]),
        ([5, 6, 7, 8, 0, 1, 2, 3], [4, 5, 6, 7, 0, 1, 2, 3]),
        ([0, 1, 2, 0, 1, 2], [0, 1, 2, 3, 4, 5]),
        ([3, 2, 1, 0, 2, 1, 0], [6, 5, 4, 3, 2, 1, 0]),
        ([0, 1, 2, 3, 4, 5, 4, 5, 6], list(range(9))),
        ([8, 7, 6, 5, 7, 6, 5, 4, 3, 2, 1], list(range(10, -1, -1))),
        ([20, 21, 22, 23, *range(24)], list(range(28))),
        ([0, 1, 2, 3, 7, 8, 4, 5, 6, 9], [0, 1, 2, 3, 6, 7, 8, 4, 5, 9]),
    ],
    ids=[
        "rising",
        "newest first",
        "shuffled",
        "late",
        "blocks",
        "restart",
        "both",
        "set back",
        "set back, newest first",
        "counter wraps",
        "late block",
    ],
)
def test_order_of_one_recording(table, times, positions):
    found = table(clock(times), time="t")
    batch, places = found.read_with_positions()
    assert places.tolist() == positions
    assert replayed(found) == batch
    assert found.schema.period == 1


def test_runs_follow_one_another_while_subjects_go_side_by_side(table):
    rows = ["b,r2,1", "a,r1,0", "b,r1,0", "b,r2,0", "a,r1,1", "b,r1,1", "a,r1,2", "a,r1,3"]
    found = table("who,take,t\n" + "\n".join(rows), subject="who", run="take", time="t")

    def spelled(batch):
        return list(map("".join, zip(*map(batch.texts, batch.schema.names), strict=True)))

    b, a = ["br20", "br21", "br10", "br11"], ["ar10", "ar11", "ar12", "ar13"]
    assert spelled(found.read()) == b + a
    assert spelled(replayed(found)) == [row for pair in zip(b, a, strict=True) for row in pair]


def test_runs_on_one_calendar_come_in_its_order(table):
    text = "take,t\nx,2024-05-02\nx,2024-05-03\ny,2024-01-01\ny,2024-01-02\n"
    found = table(text, run="take", time="t")
    assert found.read().texts("take").tolist() == list("yyxx")
    assert found.schema.period == 86400


def test_without_time_subjects_take_turns(table):
    found = table("who,x\na,1\na,2\na,3\nb,4\nb,5\n", subject="who")
    assert replayed(found)["x"].tolist() == [1, 4, 2, 5, 3]


@pytest.mark.parametrize(
    ("name", "start", "option", "seconds", "said"),
    [
        ("time_ms", 0, None, 1e-3, "ms (from its name)"),
        ("Time [s]", 0, None, 1, "s (from its name)"),
        ("time_ms", 0, "min", 60, "min (from --time-unit)"),
        ("t", 1_700_000_000_000, None, 1e-3, "since 1970"),
        ("date", 45_000, None, 86400, "spreadsheet"),
        ("t", 0, None, 1, "assumed"),
    ],
)
def test_time_units(table, name, start, option, seconds, said):
    found = table(clock([start, start + 2, start + 4], name), time=name, time_unit=option)
    assert (found.schema.time_unit, found.schema.period) == (seconds, 2 * seconds)
    assert any(said in note for note in found.notes)


def test_batches_keep_their_size_across_fetches(table, monkeypatch):
    monkeypatch.setattr("wearwire.tables.table.CELLS_PER_FETCH", 50)
    found = table(clock(range(103, 0, -1)), time="t")
    assert [len(batch) for batch in found.batches(10)] == [10] * 10 + [3]
    assert replayed(found, 10)["t"].tolist() == found.read()["t"].tolist() == list(range(1, 104))


def test_times_of_day_do_not_mix_the_days(table):
    text = "date,clock,x\n" + "".join(
        f"2024-03-0{day},{hour}:30,{day * 100 + hour}\n"
        for day, hours in enumerate([(8, 14), (10, 16), (12, 20)], 1)
        for hour in hours
    )
    dated = table(text, time="clock").read()
    assert dated["x"].tolist() == [108, 114, 210, 216, 312, 320]
    assert str(dated["clock"][2]) == "2024-03-02T10:30:00.000000"
    with pytest.raises(DataError, match="--run"):
        table(text.replace("2024-03-0", "d"), time="clock")
    found = table(text, time="clock", run="date").read()["x"].tolist()
    assert found == [108, 114, 210, 216, 312, 320]


def test_a_night_that_is_newest_first_or_whose_clock_is_set_back(table):
    minutes = [*range(22 * 60, 27 * 60, 10), *range(26 * 60, 30 * 60, 10)]
    rows = [f"{m // 60 % 24:02}:{m % 60:02}:00,{n}\n" for n, m in enumerate(minutes)]
    for lines in (rows, rows[::-1]):
        found = table("clock,x\n" + "".join(lines), time="clock")
        assert found.read()["x"].tolist() == list(range(len(rows)))


def test_packets_of_two_sensors_are_merged_by_time(table):
    times = [10 * (n // 2) + 2 * k + n % 2 for n in range(2, 40) for k in range(5)]
    assert table(clock([-500, *times]), time="t").read()["t"].tolist() == [-500, *sorted(times)]


def test_a_kept_time_is_a_feature_too(table):
    found = table("hour,x,ill\n2,5,no\n1,6,yes\n", time="hour", keep=("hour",))
    assert [column.name for column in found.schema.features] == ["hour", "x"]
    assert found.read().seconds().tolist() == [3600, 7200]
    assert found.read()["hour"].tolist() == [1, 2]


def test_a_recording_goes_on_past_midnight(table):
    rows = (f"{who},{hour % 24:02}:00:00,{hour}\n" for hour in range(22, 27) for who in "ab")
    found = table("who,clock,hour\n" + "".join(rows), time="clock", subject="who").read()
    assert found["hour"].tolist() == 2 * [22, 23, 24, 25, 26]
    assert found.seconds().tolist() == (3600 * found["hour"]).tolist()
