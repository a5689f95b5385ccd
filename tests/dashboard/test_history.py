"""A subject's history is the same from summaries as from its frames."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.dashboard.sites import subject_id, track, view
from tests.system.test_golden import unpacked
from tests.worker.rig import SCHEMA, Rig, cut, vitals
from wearwire.dashboard.overview import readings_a_second
from wearwire.dashboard.summarizer import Summarizer
from wearwire.store import frames, retention
from wearwire.store.database import Store
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Column, Kind, Role


def summarise(rig):
    list(Summarizer(rig.store).steps())


def assert_bins_bound(timeline, drawn, seconds, values):
    """Each bin holds exactly the extremes of its readings, and no reading in view lacks a bin."""
    width, low, high = timeline["width"], [], []
    starts = seconds // width * width
    for start in timeline["time"]:
        low.append(values[starts == start].min())
        high.append(values[starts == start].max())
    inside = (timeline["time"] >= timeline["start"]) & (timeline["time"] + width <= timeline["end"])
    np.testing.assert_array_equal(drawn["low"][inside], np.float32(low)[inside])
    np.testing.assert_array_equal(drawn["high"][inside], np.float32(high)[inside])
    wanted = starts[(starts >= timeline["start"]) & (starts + width <= timeline["end"])]
    assert set(timeline["time"][inside]) == set(wanted)


def test_peaks_gaps_and_late_labels_survive_at_every_width_and_pruning(rig, monkeypatch):
    sent = Batch.concat([vitals(15_000, ill=False), vitals(15_000, 1, 60_000, ill=False)])
    sent["pulse"][[777, 20_001]] = 130, 40
    rig.send(cut(sent, 500), device="day")
    key, seconds = subject_id(rig, "day"), sent["t"].astype(float)
    assert view(rig.store, key)["summarising"]
    summarise(rig)
    assert rig.sql("SELECT max(level) FROM summaries") == [(1,)]
    for start, end in ((0, 75_000), (300, 19_000), (59_000, 66_000)):
        timeline = view(rig.store, key, start=start, end=end)
        assert (timeline["summarising"], len(timeline["time"]) < 1003) == (False, True)
        assert_bins_bound(timeline, track(timeline, "signal", "pulse"), seconds, sent["pulse"])
    exact = view(rig.store, key, start=770, end=780)
    assert exact["time"].tolist() == list(range(769, 782))
    assert track(exact, "signal", "pulse")["low"].tolist() == sent["pulse"][769:782].tolist()

    rig.label({"subject": "day", "start": 5000, "end": 5000, "label": "ill"})
    summarise(rig)
    unpack, decoded = frames.unpack, []
    monkeypatch.setattr(frames, "unpack", lambda *a: decoded.extend(a[2]) or unpack(*a))
    whole = view(rig.store, key, span=1e6)
    assert whole["time"][track(whole, "label", "ill")["high"] == 1].tolist() == [4992]
    assert 0 < len(decoded) <= 6

    rig.upkeep()
    first = rig.sql(f"SELECT min(frame_id) FROM spans WHERE subject_id = {key}")[0][0]
    rig.sql(f"UPDATE frames SET received_at = 0 WHERE id < {first + 6}")
    with rig.store.write() as db:
        retention.prune(db, 1)
    kept = view(rig.store, key, span=1e6)
    assert (kept["start"], kept["end"]) == (3000, 74_999)
    assert_bins_bound(kept, track(kept, "signal", "pulse"), seconds[3000:], sent["pulse"][3000:])


def test_a_clock_that_starts_again_begins_a_run_and_a_late_reading_does_not(rig):
    old, new = vitals(3000, ill=np.arange(3000) == 50), vitals(200, seed=1)
    rig.send([*cut(old, 500), vitals(1, start=2900), *cut(new, 20)], device="again")
    summarise(rig)
    latest = view(rig.store, key := subject_id(rig, "again"))
    assert [(run["start"], run["end"]) for run in latest["runs"]] == [(0, 2999), (0, 199)]
    assert track(latest, "signal", "pulse")["low"].tolist() == new["pulse"].tolist()
    [(alert,)] = rig.sql("SELECT min(id) FROM alerts WHERE subject = 'again' AND time = 50")
    linked = view(rig.store, key, alert=alert)
    assert (linked["run"], linked["moment"]) == (latest["runs"][0]["run"], 50)
    assert [s["start"] for s in linked["stretches"] if s["alert"] == alert] == [50]
    assert alert not in [stretch["alert"] for stretch in latest["stretches"]]


def test_a_gateway_s_subjects_are_parted(rig):
    who, sent = Column("who", Kind.CATEGORY, Role.SUBJECT, ("left", "right")), vitals(40)
    schema = replace(SCHEMA, columns=(*SCHEMA.columns, who))
    rig.bind("gateway", None, many=True)
    rig.send([Batch(schema, (*sent.arrays, np.arange(40, dtype=np.int32) % 2))], device="gateway")
    timeline = view(rig.store, subject_id(rig, "right"))
    assert track(timeline, "signal", "pulse")["low"].tolist() == sent["pulse"][1::2].tolist()


def test_the_threshold_is_the_one_that_applied(db_url, vitals_model):
    for first, threshold in enumerate((0.3, 0.8)):
        rig = Rig(db_url, vitals_model, alert_threshold=threshold)
        with rig.store:
            rig.send([vitals(10, start=10 * first)], first)
            rig.worker.leave()
            timeline = view(rig.store, 1)
    assert track(timeline, "threshold")["low"].tolist() == [0.3] * 10 + [0.8] * 10


def test_a_store_of_the_first_release_shows_its_whole_history(tmp_path):
    with Store(f"sqlite:///{unpacked('store-0001.db.xz', tmp_path / 'store.db')}") as store:
        list(Summarizer(store).steps())
        listed = view(store, "subjects")["subjects"]
        shown = {s["name"]: len(view(store, s["id"], span=1e9)["time"]) for s in listed}
        assert view(store, "alerts")["alerts"]
    assert shown == {subject["name"]: subject["readings"] for subject in listed} != {}


@pytest.mark.parametrize("seed", range(3))
def test_a_rate_is_steady_though_batches_come_unevenly_and_is_zero_once_they_stop(seed):
    arrivals = np.arange(0, 100, 1.0) + np.random.default_rng(seed).uniform(-0.2, 0.2, 100)
    ends, batches = np.unique(np.ceil(arrivals), return_counts=True)
    seconds = [
        SimpleNamespace(ended_at=t, readings=12 * n) for t, n in zip(ends, batches, strict=True)
    ]
    assert {round(readings_a_second(seconds, now)) for now in range(35, 100)} == {12}
    assert readings_a_second(seconds, 110) == 0
