import numpy as np
import pytest

from tests.worker.rig import cut, unlabelled, vitals
from wearwire.wire.batch import Batch


def reading(seq, row, label, device="bed-1"):
    return {"device": device, "epoch": 7, "seq": seq, "row": row, "label": label}


def labels(rig):
    stored = rig.table("readings").texts("state").tolist()
    assert stored == rig.table("predictions")["label"].tolist()
    return stored


def test_a_late_label_is_learned_and_the_first_prediction_stands(rig):
    sent = vitals(200)
    rig.send(cut(sent.take(slice(100)), 100))
    rig.send([unlabelled(sent.take(slice(100, None)))], first=1)
    risks = rig.table("predictions")["risk"]
    assert rig.status()["learned"] == 100
    truth = sent.texts("state").tolist()
    assert rig.label(*(reading(1, row, name) for row, name in enumerate(truth[100:]))).stored == [0]
    assert labels(rig) == truth
    np.testing.assert_array_equal(rig.table("predictions")["risk"], risks)
    assert rig.status()["learned"] == 200
    rig.assert_sums_match_the_store()


@pytest.mark.parametrize("crash", [False, True])
def test_a_label_twice_corrected_or_withdrawn_counts_once(rig, crash):
    rig.send([vitals(50, ill=False)])
    rig.upkeep()
    rig.label(reading(0, 0, "ill"), reading(0, 1, "ill"))
    rig.label(reading(0, 0, "ill"), reading(0, 1, "well"), reading(0, 2, None))
    if crash:
        rig.crash()
    assert labels(rig)[:4] == ["ill", "well", None, "well"]
    assert rig.status()["learned"] == 49
    rig.assert_sums_match_the_store()


def test_a_label_before_its_reading_waits_for_it(rig):
    rig.label(reading(1, 2, "ill"), reading(1, 500, "ill"))
    rig.crash()
    rig.send(cut(vitals(10, labelled=False), 5))
    assert labels(rig) == [None] * 7 + ["ill", None, None]
    assert rig.sql("SELECT count(*) FROM label_rules") == [(0,)]
    rig.assert_sums_match_the_store()


def test_a_range_labels_a_subjects_past_and_future_readings(rig):
    batches = cut(vitals(20, labelled=False), 5)
    rig.send(batches[:2])
    rig.send(batches, device="bed-2")
    rig.label(
        {"subject": "bed-1", "label": "well"},
        {"subject": "bed-1", "start": 8, "end": 12, "label": "ill"},
    )
    rig.label({"subject": "bed-3", "end": 0, "label": "ill"})
    rig.send(batches[2:], first=2)
    rig.send(batches, device="bed-3")
    devices, found = rig.table("readings")["device"], np.array(labels(rig))
    assert found[devices == "bed-1"].tolist() == ["well"] * 8 + ["ill"] * 5 + ["well"] * 7
    assert found[devices == "bed-2"].tolist() == [None] * 20
    assert found[devices == "bed-3"].tolist() == ["ill"] + [None] * 19
    rig.assert_sums_match_the_store()


def test_a_device_may_label_only_its_own_readings(rig):
    rig.send([vitals(3, labelled=False)])
    assert "labeller" in rig.label(reading(0, 0, "ill"), source="bed-2").rejected[0]
    assert rig.label({"subject": "bed-1", "label": "ill"}, source="bed-2").rejected
    assert labels(rig) == [None] * 3
    rig._label_seq = 0
    assert rig.label(reading(0, 1, "ill"), source="bed-1").stored == [0]
    assert labels(rig) == [None, "ill", None]


def test_a_label_that_is_no_class_is_kept_but_not_learned_as_a_negative(rig):
    rig.send([vitals(3, labelled=False)])
    rig.label(reading(0, 0, "pending"))
    assert (labels(rig)[0], rig.status()["learned"]) == ("pending", 0)


def test_late_labels_on_windows(start):
    rig = start(window=8, stride=4, forget=False)
    rig.send(cut(vitals(100, labelled=False), 7))
    rig.label({"subject": "bed-1", "label": "well"})
    rig.label({"subject": "bed-1", "start": 40, "end": 59, "label": "ill"})
    rig.crash()
    assert rig.table("predictions")["label"].tolist().count("ill") == 5
    assert rig.status()["learned"] == 24
    rig.assert_sums_match_the_store()


def test_a_range_follows_the_subject_that_a_device_had_then(rig):
    for seq, subject in enumerate(["ann", "bo"]):
        rig.bind("bed-1", subject)
        rig.send([vitals(2, start=2 * seq, labelled=False)], first=seq)
    rig.label({"subject": "ann", "label": "ill"}, {"subject": "bo", "label": "well"})
    assert labels(rig) == ["ill", "ill", "well", "well"]


def test_a_window_does_not_span_a_change_of_subject(start):
    rig = start(window=8, stride=1)
    for seq, subject in enumerate(["ann", "ann", "bo"]):
        rig.bind("bed-1", subject)
        rig.send([vitals(10, start=10 * seq)], first=seq)
    assert rig.table("predictions")["subject"].tolist() == ["ann"] * 13 + ["bo"] * 3


def test_late_labels_on_windows_whose_start_was_pruned(start):
    rig, batches = start(window=8, stride=4, retention=100), cut(vitals(70, labelled=False), 7)
    rig.send(batches[:3])
    rig.upkeep(after=90)
    rig.send(batches[3:], first=3)
    rig.upkeep(after=20)
    rig.label({"subject": "bed-1", "start": 27, "label": "ill"}, reading(0, 0, "ill"))
    made = rig.table("predictions")
    assert (made["label"] == "ill").tolist() == (made["time"] >= 31).tolist()
    assert rig.status()["learned"] == 10
    assert rig.sql("SELECT count(*) FROM label_rules WHERE seq IS NOT NULL") == [(0,)]


def test_late_labels_enter_the_record_of_a_stream_with_no_positive_class(rig):
    rig.send_json([{"pulse": n, "label": "abc"[n % 3]} for n in range(30)])
    rig.send_json({"seq": 0, "epoch": 7, "readings": [{"pulse": n} for n in range(9)]})
    (group,) = rig.worker.registry
    before = group.learner.record()
    rig.label(*(reading(0, row, "a", device="watch") for row in range(9)))
    assert group.learner.record() != before


@pytest.mark.parametrize("frame_rows", [1, 7, 40])
@pytest.mark.parametrize("label_first", [False, True])
@pytest.mark.parametrize(("start_", "end"), [(8, 12), (8, 8), (15, 25), (15, None)])
def test_a_range_ends_when_the_devices_clock_is_reset(rig, frame_rows, label_first, start_, end):
    before, after = vitals(20, labelled=False), vitals(30, 1, labelled=False)
    rule = {"subject": "bed-1", "start": start_, "end": end, "label": "ill"}
    if label_first:
        rig.label(rule)
        rig.send(cut(Batch.concat([before, after]), frame_rows))
    else:
        rig.send(cut(before, frame_rows))
        rig.label(rule)
        rig.crash()
        rig.send(cut(after, frame_rows), epoch=8)
    expected = ["ill" if start_ <= t <= (end or 99) else None for t in range(20)]
    assert labels(rig) == expected + [None] * 30


def test_a_range_that_still_awaits_its_readings_outlives_a_reset(rig):
    rig.send([vitals(5, start=100, labelled=False)])
    rig.label({"subject": "bed-1", "start": 2, "end": 3, "label": "ill"})
    rig.send([vitals(5, labelled=False)], first=1)
    assert labels(rig)[5:] == [None, None, "ill", "ill", None]


def test_a_late_frame_or_a_second_device_is_no_reset(rig):
    rig.bind("patch", "bed-1")
    rig.label({"subject": "bed-1", "start": 0, "label": "ill"})
    batches = cut(vitals(30, labelled=False), 10)
    rig.send(batches[1:2], first=1)
    rig.upkeep(after=31)
    rig.deliver()
    rig.send(batches)
    rig.send(batches, device="patch")
    assert labels(rig) == ["ill"] * 60


def test_retention_takes_a_range_with_its_readings_unless_it_needs_no_clock(start):
    rig = start(retention=100)
    rig.send([vitals(5, labelled=False)])
    rig.label({"subject": "bed-1", "label": "well"}, {"subject": "bed-1", "end": 2, "label": "ill"})
    rig.upkeep()
    rig.upkeep(after=200)
    rig.send([vitals(5, labelled=False)], first=1)
    assert labels(rig) == ["well"] * 5
