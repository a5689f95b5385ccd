"""The store leaves out what small frames repeat, and indexes few of them. Every answer is whole."""

import numpy as np

from tests.worker.rig import cut, receipt_in, unlabelled, vitals
from wearwire.store import export, frames, interning, label_rules, neighbours, zones
from wearwire.store.label_rules import RangeLabel
from wearwire.store.neighbours import Place
from wearwire.store.tables import last_labels
from wearwire.wire import frame, topics

TOPIC = topics.up("default", "bed-1")


def test_each_frame_comes_back_byte_for_byte_and_is_known_again_once_pruned(start):
    rig = start(retention=100, gap_wait=1)
    sizes = {0: 1, 1: 0, 2: 2, 127: 130, 128: 2, 129: 600, 130: 3}
    sent = [frame.encode(vitals(rows, seed=seq), 7, seq) for seq, rows in sizes.items()]
    rig.deliver((TOPIC, frame.encode_schema(vitals(1).schema)), *((TOPIC, f) for f in sent))
    rig.upkeep()
    rig.deliver()
    for pulse in (70, 71):
        rig.send_json({"pulse": pulse, "spo2": 97})
    with rig.store.read() as db:
        stored = [each.payload for each in frames.with_ids(db, range(20))]
        assert [each.payload for each in export.all_frames(db, None)] == stored
    assert stored[:-2] == sent
    assert rig.table("readings")["pulse"][-2:].tolist() == [70, 71]
    assert rig.sql("SELECT length(body) FROM frames WHERE seq = 2") == [(len(sent[2]) - 13,)]
    for left in (len(stored), 0):
        assert rig.sql("SELECT count(*) FROM frames") == [(left,)]
        assert receipt_in(rig.deliver(*((TOPIC, f) for f in sent))).stored == list(sizes)
        assert rig.send([vitals(2, seed=99)], first=2).reused == [2]
        rig.upkeep()
        rig.upkeep(after=200)


def test_frames_near_an_offset_are_found_in_order_whichever_came_late(rig):
    rng = np.random.default_rng(0)
    order = np.argsort(np.arange(150) + 20 * (rng.random(150) < 0.1)).tolist()
    for seqs in np.array_split([*order[1:], order[0]], 30):
        bodies = (
            f'{{"seq": {seq}, "pulse": {60 + seq}, "spo2": 97}}'.encode() for seq in seqs.tolist()
        )
        rig.deliver(*((topics.plain_json("default", "bed-1"), body) for body in bodies))
    assert 10 < rig.sql("SELECT count(late) FROM frames")[0][0] < 30
    with rig.store.read() as db:
        stored = frames.with_ids(db, range(200))
        spool = stored[0].spool_id, stored[0].group_id, stored[0].binding
        for offset in range(len(stored) + 1):
            place = Place(*spool, offset, None if offset % 4 else "bed-1")
            assert neighbours.near(db, place, 40, later=True) == stored[offset:][:40]
            assert neighbours.near(db, place, 40, later=False) == stored[:offset][::-1][:40]


def test_a_range_finds_its_frames_in_and_after_zones_on_a_clock_that_went_back(start):
    rig, count = start(retention=1000), zones.FEWEST_SPANS
    for at, (first, size) in enumerate(((0, count), (100, count), (10, count), (40, 5))):
        rig.send(cut(unlabelled(vitals(2 * size, start=first)), 2), first=at * count)
        rig.upkeep()
    for after, left in ((0, 3), (965, 2)):
        rig.upkeep(after)
        assert rig.sql("SELECT count(*) FROM zones") == [(left,)]
        spans = rig.sql('SELECT frame_id, start, "end" FROM spans ORDER BY 1')
        with rig.store.read() as db:
            for low, high in ((0, 0), (41, 42), (63, 100), (80, 90), (163, 500), (-np.inf, np.inf)):
                rule = RangeLabel("ill", "default", "bed-1", None, low, high)
                expected = [key for key, first, last in spans if last >= low and first <= high]
                assert label_rules.frames_in_range(db, rule) == expected


def test_an_id_from_a_transaction_that_was_rolled_back_is_never_used(rig):
    with rig.store.write() as db:
        for _ in range(2):
            interning.ids(db, last_labels, [("ill",)])
        db.rollback()
    for _ in range(3):
        with rig.store.write() as db:
            ids = interning.ids(db, last_labels, [("well",), ("ill",)])
        assert rig.sql("SELECT id FROM last_labels ORDER BY label DESC") == list(zip(ids))


def test_shared_rows_go_with_their_frames_and_never_before_whichever_worker_prunes(start):
    writer, pruner = start(stream="default", lease=999), start(stream="other", retention=25)
    for turn in range(12):
        for label in ("well", "ill", f"note {turn}"):
            writer.send_json({"pulse": 60 + turn, "label": label})
        writer.upkeep()
        pruner.upkeep()
        readings = writer.table("readings")
        assert readings.texts("label")[-3:].tolist() == ["well", "ill", f"note {turn}"]
        assert writer.table("predictions")["label"].tolist() == readings.texts("label").tolist()
    for table in ("last_labels", "block_kinds"):
        assert not writer.sql(f"SELECT * FROM {table} WHERE label = 'note 5'")
    pruner.upkeep(after=100)
    for table in ("frame_heads", "last_labels", "block_kinds"):
        assert not writer.sql(f"SELECT * FROM {table}")
