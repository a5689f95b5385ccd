import json
import random
import zlib
from dataclasses import replace

import numpy as np
import pytest

from tests.support import invoke
from tests.worker.rig import SCHEMA, cut, receipt_in, vitals
from wearwire.store import predictions, quarantine, schemas, spools
from wearwire.store.database import StoreUnavailable
from wearwire.wire import frame, topics
from wearwire.wire.batch import Batch
from wearwire.wire.limits import MAX_ROWS
from wearwire.wire.schema import Column, Kind, Role, Schema
from wearwire.worker.ingest import Message

UP = topics.up("default", "bed-1")


def test_readings_are_stored_scored_learned_and_receipted(rig):
    sent = vitals(400)
    assert rig.send(cut(sent, 50)).stored == list(range(8))
    found = rig.status()
    assert [found[key] for key in ("readings", "predictions", "learned", "devices")] == [
        400,
        400,
        400,
        1,
    ]
    assert found["auc"] > 0.95
    stored = rig.table("readings")
    assert all(np.array_equal(stored[name], sent[name]) for name in SCHEMA.names)
    assert np.isnan(rig.table("predictions")["risk"][0])
    rig.assert_sums_match_the_store()


def test_an_unknown_schema_is_asked_for_and_nothing_is_receipted(rig):
    receipt = receipt_in(rig.deliver((UP, frame.encode(vitals(5), 7, 0))))
    assert (receipt.stored, receipt.unknown_schemas) == ([], [SCHEMA.digest])
    assert rig.status()["readings"] == 0


@pytest.mark.parametrize("seed", range(3))
def test_any_order_with_repeats_and_crashes_stores_each_reading_once_in_order(rig, seed):
    sent, chance = vitals(600), random.Random(seed)
    frames = [frame.encode(batch, 7, seq) for seq, batch in enumerate(cut(sent, 20))]
    rig.deliver((UP, frame.encode_schema(SCHEMA)))
    queue, receipted = chance.sample(frames * 2, 60), set()
    while queue:
        some, queue = queue[: (count := chance.randint(1, 9))], queue[count:]
        receipted.update(receipt_in(rig.deliver(*((UP, payload) for payload in some))).stored)
        if chance.random() < 0.3:
            rig.crash()
    assert receipted == set(range(30))
    assert rig.table("predictions")["time"].tolist() == sent["t"].tolist()
    assert rig.status()["learned"] == 600
    rig.assert_sums_match_the_store()


def test_a_frame_ahead_of_a_gap_is_stored_and_waits_but_not_for_ever(rig):
    first, second = cut(vitals(20), 10)
    assert rig.send([second], first=1).stored == [1]
    assert (rig.status()["readings"], rig.status()["predictions"]) == (10, 0)
    assert rig.table("readings")["t"].tolist() == list(range(10, 20))
    rig.upkeep(after=31)
    rig.deliver()
    assert rig.status()["predictions"] == 10
    assert rig.send([first]).stored == [0]
    assert (rig.status()["predictions"], rig.status()["waiting_frames"]) == (20, 0)


def test_a_long_queue_behind_a_gap_is_released_whole(rig):
    head, *rest = cut(vitals(1200), 1)
    rig.send(rest, first=1)
    rig.send([head])
    assert rig.table("predictions")["time"].tolist() == list(range(1200))


def test_the_same_key_with_other_bytes_is_quarantined(rig):
    rig.send([vitals(10)])
    assert "other bytes" in rig.send([vitals(10, seed=1)]).rejected[0]
    assert (rig.status()["readings"], rig.status()["quarantined"]) == (10, 1)


def test_bad_messages_are_quarantined_and_the_next_is_processed(rig):
    good = frame.encode(vitals(10), 7, 1)
    shortened = frame.encode(vitals(10), 7, 0)[:-10]
    undecodable = shortened + zlib.crc32(shortened).to_bytes(4, "little")
    bad = [(UP, b""), (UP, b"garbage"), (UP, good[:30]), ("wearwire/default/up/99/bed-1", good)]
    receipt = receipt_in(
        rig.deliver((UP, frame.encode_schema(SCHEMA)), *bad, (UP, undecodable), (UP, good))
    )
    assert (receipt.stored, list(receipt.rejected)) == ([1], [0])
    found = rig.status()
    assert (found["quarantined"], found["predictions"]) == (5, 10)


def test_a_frame_that_the_link_damaged_is_not_rejected_until_it_repeats(rig):
    whole = frame.encode(vitals(10), 7, 0)
    damaged = whole[:-6] + bytes([whole[-6] ^ 1]) + whole[-5:]
    rig.deliver((UP, frame.encode_schema(SCHEMA)))
    assert rig.deliver((UP, damaged)) == []
    assert list(receipt_in(rig.deliver((UP, damaged))).rejected) == [0]
    assert receipt_in(rig.deliver((UP, whole))).stored == [0]
    assert rig.status()["predictions"] == 10


def test_a_failed_commit_receipts_nothing_and_learns_nothing(rig, monkeypatch):
    batches = cut(vitals(300), 100)
    rig.send(batches[:1])

    def full_disk(*_):
        raise StoreUnavailable("disk full")

    with monkeypatch.context() as patch:
        patch.setattr(predictions, "add", full_disk)
        with pytest.raises(StoreUnavailable):
            rig.send(batches[1:], first=1)
    assert rig.status()["readings"] == 100
    assert rig.send(batches[1:], first=1).stored == [1, 2]
    rig.assert_sums_match_the_store()


def test_small_frames_that_unpack_large_are_taken_a_few_at_a_time(rig):
    flat = Batch(Schema((Column("x", role=Role.OTHER),)), (np.zeros(MAX_ROWS),))
    rig.deliver((UP, frame.encode_schema(flat.schema)))
    messages = [Message(UP, frame.encode(flat, 7, seq), 0) for seq in range(100)]
    assert 50 < len(rig.worker.step(messages, 0).deferred) < 100


def test_quarantine_is_bounded_by_count_and_by_retention(start, monkeypatch):
    monkeypatch.setattr(quarantine, "MAX_MESSAGES", 3)
    rig = start(retention=100)
    rig.deliver(*((UP, b"garbage %d" % n) for n in range(5)))
    rig.upkeep(after=90)
    assert rig.status()["quarantined"] == 3
    rig.deliver((UP, b"newer"))
    rig.upkeep(after=20)
    assert rig.sql("SELECT payload FROM quarantine") == [(b"newer",)]


def of_its_own_schema(number):
    return Batch(Schema((Column(f"x{number}", role=Role.OTHER),)), (np.ones(1),))


def test_a_device_may_bring_many_schemas(rig):
    assert all(rig.send([of_its_own_schema(n)], first=n).stored == [n] for n in range(70))


def test_past_a_days_schemas_frames_are_rejected_and_hold_up_no_others(rig, monkeypatch):
    monkeypatch.setattr(schemas, "MAX_SCHEMAS_PER_DAY", 2)
    *_, refused = (rig.send([of_its_own_schema(n)], first=n) for n in range(3))
    assert ("new schemas in 24 hours" in refused.rejected[2], refused.unknown_schemas) == (True, [])
    assert rig.send([of_its_own_schema(0)], first=3).stored == [3]
    assert rig.status()["waiting_frames"] == 0
    rig.upkeep(after=86_401)
    assert rig.send([of_its_own_schema(2)], first=2).stored == [2]


def test_a_store_says_which_frames_it_lacks_until_they_come(rig, caplog):
    batches = cut(vitals(9), 1)
    rig.send(batches[:2])
    rig.send(batches[7:], first=7)
    rig.upkeep(after=31)
    rig.deliver()
    assert "lacks frames 2 to 6 of 'bed-1' (stream 'default', epoch 7)" in caplog.text
    rig.send(batches[3:4], first=3)
    found = rig.status()
    assert [(gap["first_seq"], gap["last_seq"]) for gap in found["gaps"]] == [(2, 2), (4, 6)]
    assert found["missing_frames"] == 4
    assert "frames 4 to 6 of 'bed-1'" in invoke("status", "--db", rig.url).stdout
    rig.send(batches)
    assert rig.status()["gaps"] == []


def test_a_pruned_frame_is_still_a_duplicate(start):
    rig, batches = start(retention=100), cut(vitals(300), 100)
    rig.send(batches[:2])
    rig.upkeep(after=90)
    rig.send(batches[2:], first=2)
    rig.upkeep(after=20)
    assert (rig.status()["readings"], rig.status()["pruned"]) == (100, 200)
    assert len(rig.table("predictions")) == 100
    assert rig.send(batches[:2]).stored == [0, 1]
    assert rig.status()["learned"] == 300


def test_a_frame_from_a_pruned_hole_is_stored_when_it_comes(start):
    rig, (first, second) = start(retention=100), cut(vitals(20), 10)
    rig.send([second], first=1)
    rig.upkeep(after=40)
    rig.deliver()
    rig.upkeep(after=200)
    assert rig.send([first]).stored == [0]
    assert rig.table("readings")["t"].tolist() == list(range(10))


def test_other_bytes_under_a_pruned_number_are_never_called_stored(start):
    rig, old = start(retention=100), cut(vitals(300), 1)
    rig.send(old)
    rig.upkeep()
    rig.upkeep(after=200)
    receipt = rig.send(cut(vitals(300, seed=1, start=300), 1))
    assert (receipt.stored, sorted(receipt.rejected)) == ([], list(range(300)))
    assert (receipt.expired, receipt.reused) == (list(range(44)), list(range(44, 300)))
    assert rig.send(old[44:], first=44).stored == list(range(44, 300))
    assert rig.sql("SELECT count(*) FROM pruned_frames") == [(256,)]


def test_a_json_device_that_reboots_to_seq_0_is_told_so(start):
    rig = start(retention=100)
    rig.send_json({"seq": 0, "pulse": 60})
    rig.upkeep(after=200)
    answer = rig.send_json({"seq": 0, "pulse": 61})["down"]
    assert (answer["stored"], answer["reused"], list(answer["rejected"])) == ([], [0], ["0"])


def test_of_two_frames_with_one_number_in_a_step_the_receipt_speaks_of_the_later(rig):
    first, second = (frame.encode(vitals(5, seed=seed), 7, 0) for seed in (0, 1))
    receipt = receipt_in(rig.deliver((UP, frame.encode_schema(SCHEMA)), (UP, first), (UP, second)))
    assert (receipt.stored, receipt.reused) == ([], [0])
    receipt = receipt_in(rig.deliver((UP, second), (UP, first)))
    assert (receipt.stored, receipt.rejected) == ([0], {})


def test_streams_and_schemas_share_a_store_without_mixing(rig):
    sent = vitals(300)
    flipped = Batch(SCHEMA, (*sent.arrays[:-1], 1 - sent["state"]))
    renamed = replace(SCHEMA, columns=(*SCHEMA.columns[:2], Column("glucose"), SCHEMA.columns[3]))
    rig.send(cut(sent, 50))
    rig.send(cut(flipped, 50), stream="other")
    rig.send(cut(Batch(renamed, flipped.arrays), 50), device="bed-2")
    assert [group["auc"] > 0.95 for group in rig.status()["cohorts"]] == [True] * 3
    assert rig.table("readings").missing("glucose").sum() == 600


def test_readings_that_the_model_does_not_fit_are_stored_unscored(start, model_path):
    rig = start(model=model_path)
    assert rig.send([Batch(Schema((Column("glucose"),)), (np.arange(5.0),))]).stored == [0]
    found = rig.status()
    assert [found[key] for key in ("readings", "unscored", "predictions")] == [5, 5, 0]


def test_a_payload_cannot_choose_its_subject_unless_an_operator_allows(rig):
    schema = Schema((Column("who", Kind.TEXT, Role.SUBJECT), Column("pulse")))
    claim = Batch(schema, (np.array(["ann", "bo", None], dtype=object), np.ones(3)))
    for seq, (subject, many) in enumerate([(None, False), ("cy", False), (None, True)]):
        with rig.store.write() as db:
            spools.bind(db, "default", "bed-1", subject, many)
        rig.send([claim], first=seq)
    assert rig.table("predictions")["subject"].tolist() == [
        *["bed-1"] * 3,
        *["cy"] * 3,
        "ann",
        "bo",
        "bed-1",
    ]


def test_plain_json_gets_risks_and_with_a_number_is_stored_once(start, model_path):
    rig = start(model=model_path)
    reply = rig.send_json({"pulse": 115, "spo2": 97})
    assert set(reply) == {"risk"}
    assert reply["risk"]["risks"][0] > 0.9
    assert (reply["risk"]["classes"], reply["risk"]["model"]) == (["ill"], 1)
    numbered = {"seq": 5, "readings": [{"pulse": 60, "spo2": 97}, {"pulse": 61}]}
    assert rig.send_json(numbered)["down"]["stored"] == [5]
    assert rig.send_json(numbered) == {"down": {"epoch": 0, "stored": [5], "rejected": {}}}
    assert rig.send_json({"pulse": 62})["risk"]["classes"] == ["well"]
    assert "6" in rig.send_json({"seq": 6, "readings": []})["down"]["rejected"]
    assert rig.status()["predictions"] == 4


def test_plain_json_teaches_a_cold_worker_with_conventional_labels(rig):
    sent = vitals(300)
    assert rig.send_json({"pulse": 70, "ward": "a\0"})["risk"]["risks"] == [None]
    rows = zip(sent["pulse"].tolist(), sent["state"].tolist(), strict=True)
    rig.send_json([{"pulse": pulse, "ward": "b", "label": ill} for pulse, ill in rows])
    rig.upkeep()
    rig.crash()
    low, high = rig.send_json([{"pulse": 65}, {"pulse": 105}])["risk"]["risks"]
    assert low < 0.2 < 0.8 < high
    assert json.dumps(rig.status()["cohorts"][0]["positive"]) == '"1"'
