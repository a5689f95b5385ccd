"""No message, however odd, stops a worker or keeps it from scoring the next."""

from dataclasses import replace

import numpy as np
import pytest

from tests.worker.rig import SCHEMA, cut, save_model, vitals
from wearwire.store import frames
from wearwire.wire import frame, topics
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.labels import LABELS
from wearwire.wire.limits import MAX_CLASSES, MAX_NAME_BYTES
from wearwire.wire.readings import to_batch
from wearwire.wire.schema import Column, Kind, Role, Schema
from wearwire.worker.model_group import ModelGroup


def with_labels(names, **declared):
    schema = Schema((Column("pulse"), Column("state", Kind.TEXT, Role.LABEL)), **declared)
    return Batch(schema, (np.arange(float(len(names))), np.array(names, dtype=object)))


def up(stream, batch, seq=0, device="bed-1"):
    topic = topics.up(stream, device)
    return (topic, frame.encode_schema(batch.schema)), (topic, frame.encode(batch, 7, seq))


@pytest.mark.parametrize("window", [None, 4])
def test_extreme_numbers_empty_frames_and_missing_roles(start, window):
    rig, sent = start(window=window), vitals(40)
    huge = Batch(SCHEMA, (np.full(40, 2**63 - 1), np.full(40, -1e308), *sent.arrays[2:]))
    bare = Batch(Schema((Column("note", Kind.TEXT, Role.OTHER),)), (np.array(["a"], object),))
    odd = [vitals(0), huge, bare, bare.take(slice(0)), sent, with_labels(["a"] * 9, classes=("a",))]
    for seq, batch in enumerate(odd):
        assert rig.send([batch], first=seq, epoch=2**32 - 1).stored == [seq]
        rig.upkeep()
    assert rig.send([sent], first=2**56 - 1).stored == [2**56 - 1]
    rig.upkeep(after=31)
    rig.deliver()
    rig.label({"subject": "bed-1", "start": -np.inf, "end": 1e308, "label": "ill"})
    rig.crash()
    found = rig.status()
    assert (found["readings"], found["unscored"], found["quarantined"]) == (130, 1, 0)
    assert set(rig.table("readings")["state"]) == {"ill", None}


def test_a_schema_may_declare_any_classes(rig):
    names = ["a\0", "a\0", "b" * 100_000, *map(str, range(150))]
    rig.send([with_labels(names[:3] * 4, classes=tuple(names))])
    found = rig.status()
    assert (found["learned"], len(found["cohorts"][0]["classes"])) == (12, MAX_CLASSES)
    assert max(map(len, rig.table("predictions")["label"])) == MAX_NAME_BYTES
    rig.label({"device": "bed-1", "epoch": 7, "seq": 0, "row": 0, "label": "1"})
    assert rig.table("readings")["state"][:3].tolist() == ["1", *names[1:3]]


def test_a_stray_label_does_not_end_the_alerts(start):
    rig = start(alert_threshold=0.5)
    rig.send_json([{"pulse": 70, "label": "no"}, {"pulse": 110, "label": "yes"}] * 50)
    rig.send_json({"pulse": 70, "label": "n/a"})
    rig.send_json({"pulse": 110}, device="other")
    assert rig.table("alerts")["subject"][-1] == "other"


def test_numbered_classes_may_go_past_one(rig):
    rig.send_json([{"pulse": n, "label": n} for n in range(3)])
    (group,) = rig.status()["cohorts"]
    assert (group["classes"], group["positive"]) == (["0", "1", "2"], None)


def test_two_workers_share_the_limit_on_classes(start, monkeypatch):
    monkeypatch.setattr("wearwire.worker.stream_classes.MAX_CLASSES", 10)
    rigs = [start(), start()]
    rigs[0].upkeep()
    for bed in ("bed-1", "bed-4", "bed-2", "bed-5"):
        for rig in rigs:
            rig.send([with_labels([f"{bed}/{n}" for n in range(3)])], device=bed)
    rigs[0].upkeep()
    rigs[1].upkeep()
    assert rigs[0].status()["learned"] == len(rigs[0].status()["cohorts"][0]["classes"]) == 10


def test_labels_in_the_spool_of_the_readings_do_not_break_windows(start):
    rig, batches = start(window=8, stride=1), cut(vitals(12), 4)
    rig.send(batches[:1])
    labels = to_batch([{"subject": "bed-1", "end": 0, "label": "ill"}], LABELS)
    rig.deliver((topics.labels("default", "bed-1"), frame.encode(labels, 7, 1)))
    rig.send(batches[1:2], first=2)
    rig.crash()
    rig.send(batches[2:], first=3)
    assert rig.status()["predictions"] == 5


def test_labels_may_name_more_spools_than_a_statement_takes(rig):
    early = {"device": "bed-1", "seq": 0, "row": 0, "label": "ill"}
    assert rig.label(*(early | {"epoch": n} for n in range(rig.limit_parameters()))).stored == [0]
    rig.send([vitals(1, labelled=False)])
    assert rig.status()["learned"] == 1


def test_a_key_left_out_is_missing_after_a_label_for_another_epoch(rig):
    rig.send_json({"pulse": 70, "spo2": 97})
    rig.label({"device": "watch", "epoch": 5, "seq": 0, "row": 0, "label": "no"})
    rig.send_json({"pulse": 70})
    assert len(rig.status()["cohorts"]) == 1


def test_a_late_label_does_not_overwrite_a_feature_called_label(rig):
    rig.send([Batch(Schema((Column("label"),)), (np.arange(2.0),))])
    rig.label({"subject": "bed-1", "label": "yes"})
    stored = rig.table("readings")
    assert (stored["label"].tolist(), stored["_label"].tolist()) == ([0, 1], ["yes"] * 2)


@pytest.mark.parametrize("error", [ValueError, DataError])
def test_a_model_that_fails_leaves_only_its_own_readings_unscored(rig, monkeypatch, caplog, error):
    score, secret = ModelGroup.batch_proba, "pulse 123"

    def trip(group, X):
        if group.row.stream == "odd":
            raise error(secret)
        return score(group, X)

    monkeypatch.setattr(ModelGroup, "batch_proba", trip)
    *receipts, (topic, told) = rig.deliver(*up("default", vitals(30)), *up("odd", vitals(20)))
    assert (len(receipts), topic, b"model failed" in told) == (2, topics.risk("odd", "bed-1"), True)
    assert (rig.status()["predictions"], rig.status()["unscored"]) == (30, 20)
    assert error.__name__ in caplog.text
    assert secret not in caplog.text


def test_a_refit_that_fails_does_not_stop_the_upkeep(rig, monkeypatch):
    rig.send([vitals(2)])
    rig.send([vitals(50, start=2)], first=1)
    assert rig.worker.needs_upkeep
    with monkeypatch.context() as patch:
        patch.setattr(ModelGroup, "refit", lambda *_: 1 / 0)
        rig.upkeep()
    rig.assert_sums_match_the_store()


def test_a_message_that_cannot_be_stored_is_set_aside_with_no_receipt(rig, monkeypatch):
    add = frames.add
    monkeypatch.setattr(
        frames,
        "add",
        lambda db, rows: 1 / 0 if any(r.rows == 13 for r in rows) else add(db, rows),
    )
    sizes = {"bed-1": 10, "bed-2": 13, "bed-3": 10, "bed-4": 10}
    replies = rig.deliver(*(m for d, n in sizes.items() for m in up("default", vitals(n), 0, d)))
    assert [topic[-5:] for topic, _ in replies] == ["bed-1", "bed-3", "bed-4"]
    assert (rig.status()["predictions"], rig.status()["quarantined"]) == (30, 1)
    rig.assert_sums_match_the_store()


def test_devices_that_name_another_negative_class_do_not_go_unlearned(rig):
    state = replace(SCHEMA["state"], categories=("healthy", "ill"))
    other = replace(SCHEMA, columns=(*SCHEMA.columns[:3], state), classes=state.categories)
    rig.send([vitals(50)])
    rig.send([Batch(other, vitals(50).arrays)], device="bed-2")
    assert rig.status()["learned"] == 100


def test_an_input_of_the_model_is_never_learned_as_its_label(start, tmp_path, caplog):
    def rows(*roles):
        kinds = Kind.NUMBER, Kind.INTEGER, Kind.INTEGER
        columns = tuple(map(Column, ("pulse", "smoker", "ill"), kinds, roles))
        arrays = np.arange(40.0), np.arange(40) % 2, np.arange(40) // 20
        return Batch(Schema(columns, ("0", "1"), "1"), arrays[: len(roles)])

    save_model(model := tmp_path / "model", rows(Role.FEATURE, Role.FEATURE, Role.LABEL))
    rig = start(model=model)
    rig.send([rows(Role.FEATURE, Role.LABEL)])
    found = rig.status()
    assert (found["readings"], found["unscored"], found["learned"]) == (40, 40, 0)
    assert "--no-label" in caplog.text


def test_the_log_names_a_column_that_the_model_cannot_read_but_no_cell(start, model_path, caplog):
    rig = start(model=model_path)
    rig.send_json({"pulse": "123+", "spo2": 97})
    assert rig.status()["unscored"] == 1
    assert ("'pulse' as numbers" in caplog.text, "123+" in caplog.text) == (True, False)


def test_a_meter_that_says_low_is_scored_as_its_lowest_number(rig):
    rig.send_json([{"glucose": n, "label": "ill" if n < 70 else "well"} for n in range(40, 140)])

    def risk(glucose):
        return rig.send_json({"glucose": glucose})["risk"]["risks"][0]

    assert risk("Low") == risk(40) > 0.5 > risk(120)
    rig.send_json([{"glucose": 100}] * 400)
    rig.upkeep()
    assert risk("Low") == risk(40) > 0.5


def test_with_no_positive_class_a_device_gets_probabilities_and_no_risks(rig):
    rig.send_json([{"pulse": n % 3, "label": "abc"[n % 3]} for n in range(90)])
    reply = rig.send_json({"pulse": 2})["risk"]
    assert (reply["risks"], reply["classes"]) == ([None], ["c"])
    assert reply["probabilities"][0] > 0.5


def test_each_of_several_positive_classes_is_learned_as_positive(rig):
    names = ("N", "AF", "VF", "VT")
    rig.send([with_labels([*names, "VF"], classes=names, positive="VF | VT")])
    rig.upkeep()
    assert rig.sums() == [{"VF | VT": 3, "not VF | VT": 2}]
