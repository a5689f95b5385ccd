import threading
import time
from types import SimpleNamespace

import psutil
import pytest
from sqlalchemy import text

from tests.worker.rig import Rig, cut, vitals
from wearwire.store import leases, subjects
from wearwire.store.database import StoreUnavailable
from wearwire.store.leases import LeaseLost
from wearwire.store.spools import Spools
from wearwire.wire.errors import DataError
from wearwire.wire.topics import PARTITIONS

BEDS = [f"bed-{n}" for n in range(8)]


def broadcast(rigs, seq):
    """Every worker hears every frame; returns how many receipts each device got."""
    return [
        sum(
            rig.send(cut(vitals(60, n + seq), 60), first=seq, device=bed) is not None
            for rig in rigs
        )
        for n, bed in enumerate(BEDS)
    ]


def test_workers_share_partitions_and_their_sums_add_up(start):
    rigs = [start(forget=False), start(forget=False)]
    rigs[0].upkeep()
    assert sorted(rigs[0].worker.partitions + rigs[1].worker.partitions) == list(range(PARTITIONS))
    for seq in range(4):
        assert broadcast(rigs, seq) == [1] * len(BEDS)
        rigs[seq % 2].upkeep()
    for rig in rigs * 2:
        rig.upkeep()
    learners = [group.learner for rig in rigs for group in rig.worker.registry]
    assert [sum(learner.elm.counts) for learner in learners] == [1920] * 2
    rigs[0].assert_sums_match_the_store()


def test_a_stalled_worker_cannot_commit_and_its_work_is_taken_over(start):
    stalled, other = start(forget=False), start(forget=False)
    stalled.upkeep()
    broadcast([stalled, other], 0)
    stalled.sql(f"UPDATE workers SET expires_at = 0 WHERE id = {stalled.worker.lease.id}")
    other.upkeep()
    assert other.worker.partitions == list(range(PARTITIONS))
    with pytest.raises(LeaseLost):
        broadcast([stalled], 1)
    assert other.status()["readings"] == 480
    assert broadcast([other], 1) == [1] * len(BEDS)
    other.assert_sums_match_the_store()
    stalled.upkeep()
    assert len(stalled.worker.partitions) == PARTITIONS // 2


def test_a_worker_that_stalls_inside_a_transaction_is_cut_off(postgres):
    rig = Rig(postgres.new_database(), lease=0.5)

    def stall():
        with rig.worker.transaction(exclusive=True):
            time.sleep(0.8)

    with rig.store, pytest.raises(StoreUnavailable):
        stall()


def test_only_one_worker_trains_at_a_time(start):
    first, second = start(), start()
    with first.store.write() as db:
        assert first.worker.lease.claim_training(db)
        assert not second.worker.lease.claim_training(db)
        first.worker.lease.give_up(db)
        assert second.worker.lease.claim_training(db)


def test_workers_of_different_streams_each_hold_every_partition(start):
    rigs = [start(stream="a"), start(stream="b")]
    rigs[0].upkeep()
    assert [len(rig.worker.partitions) for rig in rigs] == [PARTITIONS] * 2
    with pytest.raises(DataError, match="--stream"):
        start()


def test_a_worker_takes_back_labels_that_another_has_not_yet_saved(start):
    first, second = start(forget=False), start(forget=False)
    first.upkeep()
    first.send([vitals(100, ill=False)], device="bed-1")
    first.upkeep()
    second.send([vitals(90, 1, ill=True)], device="bed-4")
    first.label({"subject": "bed-4"}, source="labeller-2")
    first.send([vitals(5, labelled=False)], first=1, device="bed-1")
    assert (first.status()["unscored"], first.status()["learned"]) == (0, 100)
    second.upkeep()
    first.assert_sums_match_the_store()


def test_a_failed_transaction_moves_no_partitions(start):
    first, second = start(), start()
    first.upkeep()
    held = first.worker.partitions
    with pytest.raises(StoreUnavailable), first.worker.transaction(exclusive=False):
        raise StoreUnavailable("deadlock detected")
    first.upkeep()
    second.upkeep()
    assert first.worker.partitions == held


def test_two_workers_may_meet_a_new_subject_at_once(postgres):
    rig, inserted = Rig(postgres.new_database()), threading.Event()
    rig.send([vitals(5)])

    def rival():
        with rig.store.write(exclusive=False) as db:
            subjects.load(db, "default", 1, ["bed-2"])
            inserted.set()
            while not db.scalar(text("SELECT count(*) FROM pg_locks WHERE NOT granted")):
                time.sleep(0.01)

    with rig.store:
        threading.Thread(target=rival, daemon=True).start()
        inserted.wait(10)
        rig.send([vitals(5)], device="bed-2")
        assert rig.status()["predictions"] == 10


def test_a_worker_leaves_the_cursor_of_a_partition_that_it_has_lost(postgres, monkeypatch):
    first, batches, save = Rig(postgres.new_database()), cut(vitals(40), 10), Spools.save
    first.send(batches[:1], device="bed-4")
    first.send(batches[2:3], first=2, device="bed-4")
    first.upkeep(after=31)
    second = Rig(first.url)
    second.send(batches[:1], device="bed-5")

    def overtaken(cursors):
        monkeypatch.undo()
        second.send(batches, device="bed-4")
        save(cursors)

    monkeypatch.setattr(Spools, "save", overtaken)
    with first.store, second.store:
        first.deliver()
        assert (first.status()["readings"], first.status()["waiting_frames"]) == (50, 0)


def test_a_dead_workers_devices_are_not_silent_before_anyone_has_listened(start):
    first, second = start(silence=5), start(silence=5)
    first.upkeep()
    second.send([vitals(1)], device="bed-4")
    second.sql(f"UPDATE workers SET expires_at = 0 WHERE id = {second.worker.lease.id}")
    first.upkeep(after=20, listening_since=0)
    assert first.status()["alerts"] == 0


def step_the_clock(monkeypatch, rig, seconds):
    """As the workers see it: the boot time moves, and so does the distance to every expiry."""
    booted, monotonic = psutil.boot_time() + seconds, time.monotonic
    monkeypatch.setattr(psutil._psplatform, "boot_time", lambda: booted)
    monkeypatch.setattr(leases, "time", SimpleNamespace(monotonic=lambda: monotonic() - seconds))
    rig.sql(f"UPDATE workers SET expires_at = expires_at - ({seconds})")


@pytest.mark.parametrize("seconds", [2, 3600, -3600])
def test_a_step_of_the_clock_costs_no_worker_its_lease(start, monkeypatch, seconds):
    rigs = [start(), start()]
    held = [rig.worker.lease.id for rig in rigs]
    rigs[0].upkeep()
    step_the_clock(monkeypatch, rigs[0], seconds)
    assert broadcast(rigs[:1], 0).count(1) > 0
    for rig in rigs:
        rig.upkeep()
    assert [rig.worker.lease.id for rig in rigs] == held


def test_a_step_back_does_not_lengthen_a_dead_workers_lease(start, monkeypatch):
    living, _ = start(), start()
    step_the_clock(monkeypatch, living, -3600)
    living.upkeep()
    assert max(living.sql("SELECT expires_at FROM workers"))[0] < time.time() + 60
