import heapq
import random
from itertools import pairwise

import pytest

from wearwire.device.sender import LONGEST_BACKOFF, WINDOW_BYTES, Sender
from wearwire.device.spool import Spooled
from wearwire.wire.receipts import Receipt


def flying(count):
    """A sender whose frame 0 has its receipt, and whose frames 1 to `count` left at time 0."""
    sender = Sender(window=count + 1, rng=random.Random(0))
    for seq in range(count + 1):
        sender.add(Spooled(seq, 1, b"frame"))
    assert sender.room[0] == 0
    assert due(sender, 0) == [0]
    sender.on_receipt(Receipt(0, [0]), 0)
    assert due(sender, 0) == list(range(1, count + 1))
    return sender


def due(sender, now):
    return [spooled.seq for spooled, _ in sender.due(now)]


def test_a_later_receipt_shows_a_loss_and_the_frame_goes_again_at_once():
    sender = flying(5)
    assert [s.spooled.seq for s in sender.on_receipt(Receipt(0, [1, 4]), 0.1)] == [1, 4]
    assert [(s.seq, first) for s, first in sender.due(0.1)] == [(2, False), (3, False)]
    assert (sender.oldest, sender.room[0]) == (2, 3)


def test_silence_repeats_one_frame_with_jittered_and_bounded_backoff():
    sender, times = flying(50), [0]
    for _ in range(8):
        assert due(sender, sender.deadline - 0.001) == []
        times.append(sender.deadline)
        assert due(sender, times[-1]) == [50]
    waits = [b - a for a, b in pairwise(times)]
    assert waits[0] < waits[1] < waits[2] < waits[3]
    assert all(LONGEST_BACKOFF <= wait <= 1.5 * LONGEST_BACKOFF + 0.5 for wait in waits[3:])
    assert len(set(waits)) == 8
    sender.on_receipt(Receipt(0, [50]), times[-1])
    assert due(sender, times[-1]) == list(range(1, 50))


def test_a_slow_worker_causes_no_burst_of_resends():
    sender = flying(50)
    assert due(sender, 10) == [50]
    for seq in range(1, 51):
        sender.on_receipt(Receipt(0, [seq]), 10.1)
        assert due(sender, 10.1) == []


def test_a_frame_is_settled_once_and_a_stray_receipt_changes_nothing():
    sender = flying(2)
    assert sender.on_receipt(Receipt(0, [0, 99]), 0.1) == []
    assert due(sender, 0.1) == []
    settled = sender.on_receipt(Receipt(0, [1, 1], {2: "bad"}), 0.1)
    assert [(s.spooled.seq, s.reason) for s in settled] == [(1, None), (2, "bad")]
    assert (sender.room, due(sender, 1e9)) == ((3, WINDOW_BYTES), [])


@pytest.mark.parametrize("seed", range(10))
def test_everything_arrives_over_a_link_that_loses_doubles_and_reorders(seed):
    rng, now, added = random.Random(seed), 0, 0
    sender, receipts, received, settled = Sender(16, rng=rng), [], set(), []
    while len(settled) < 300:
        while sender.room[0] and added < 300:
            sender.add(Spooled(added, 1, b""))
            added += 1
        for seq in due(sender, now):
            if rng.random() > 0.3:
                received.add(seq)
                for _ in range(rng.randrange(3)):
                    heapq.heappush(receipts, (now + rng.random(), seq))
        now = min(sender.deadline, receipts[0][0] if receipts else 1e9)
        assert now < 1e4
        if receipts and receipts[0][0] == now:
            seq = heapq.heappop(receipts)[1]
            settled += [s.spooled.seq for s in sender.on_receipt(Receipt(0, [seq]), now)]
        if rng.random() < 0.01:
            sender.start_again()
    assert sorted(settled) == sorted(received) == list(range(300))
