import time

import pytest

from tests.worker.rig import Rig, cut, vitals
from wearwire.store.database import StoreUnavailable
from wearwire.store.leases import LeaseLost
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
    assert [cohort.learner.learned for rig in rigs for cohort in rig.worker.roster] == [1920] * 2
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
        with rig.worker.transaction(alone=True):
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
