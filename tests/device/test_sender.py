import heapq
import math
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
    return [spooled.serial for spooled, _ in sender.due(now)]


def test_a_later_receipt_shows_a_loss_and_the_frame_goes_again_at_once():
    sender = flying(5)
    assert [s.spooled.serial for s in sender.on_receipt(Receipt(0, [1, 4]), 0.1)] == [1, 4]
    assert [(s.serial, first) for s, first in sender.due(0.1)] == [(2, False), (3, False)]
    assert (sender.oldest, sender.room[0]) == (2, 3)


def test_silence_repeats_one_frame_with_jittered_and_bounded_backoff():
    sender, times = flying(50), [0]
    for probe in (50, 50, 2, 3, 4, 5, 6, 7):
        assert due(sender, sender.deadline - 0.001) == []
        times.append(sender.deadline)
        assert due(sender, times[-1]) == [probe]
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


@pytest.mark.parametrize("blocked", [{0}, {99}, {0, 1, 2}, set(range(3, 100, 4))])
def test_frames_that_never_arrive_hold_up_no_other_and_go_once_they_can(blocked):
    sender, now, added, settled = Sender(4, rng=random.Random(0)), 0, 0, set()
    for lost in (blocked, set()):
        while len(settled) < 100 - len(lost):
            while sender.room[0] > 0 and added < 100:
                sender.add(Spooled(added, 1, b"frame"))
                added += 1
            arrived = [serial for serial in due(sender, now) if serial not in lost]
            settled |= {s.spooled.serial for s in sender.on_receipt(Receipt(0, arrived), now)}
            now = now if arrived else sender.deadline
            assert now < 120
    assert (sender.room, sender.deadline) == ((4, WINDOW_BYTES), math.inf)


def test_a_frame_is_settled_once_and_a_stray_receipt_changes_nothing():
    sender = flying(2)
    assert sender.on_receipt(Receipt(0, [0, 99]), 0.1) == []
    assert due(sender, 0.1) == []
    settled = sender.on_receipt(Receipt(0, [1, 1], {2: "bad"}), 0.1)
    assert [(s.spooled.serial, s.reason) for s in settled] == [(1, None), (2, "bad")]
    assert (sender.room, due(sender, 1e9)) == ((3, WINDOW_BYTES), [])


@pytest.mark.parametrize("seed", range(10))
def test_everything_arrives_over_a_link_that_loses_doubles_and_reorders(seed):
    rng, now, added = random.Random(seed), 0, 0
    sender, receipts, received, settled = Sender(16, rng=rng), [], set(), []
    while len(settled) < 300:
        while sender.room[0] > 0 and added < 300:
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
            settled += [s.spooled.serial for s in sender.on_receipt(Receipt(0, [seq]), now)]
        if rng.random() < 0.01:
            sender.start_again()
    assert sorted(settled) == sorted(received) == list(range(300))
