import json

import numpy as np
import pytest

from tests.worker.rig import Rig
from wearwire.store import export
from wearwire.wire import envelope, topics
from wearwire.worker.grouping import (
    BURST_SECONDS,
    CROWD,
    GROUP_MESSAGES,
    GROUP_SECONDS,
    SEVERAL,
    Grouping,
)
from wearwire.worker.inbox import Inbox
from wearwire.worker.ingest import Message


def message(device, now, payload=b"{}"):
    return Message(topics.plain_json("default", f"bed-{device}"), payload, now)


def follow(devices, seconds=4):
    """Devices at 1 Hz, out of step. Returns the number of steps, and each message's wait."""
    grouping, inbox, steps, waits = Grouping(), Inbox(), 0, []
    for tick, now in enumerate(np.arange(devices * seconds) / devices):
        inbox.add(message(tick % devices, now))
        wait = grouping.seconds_to_wait(inbox, now)
        if wait < 1 / devices:
            taken = inbox.take()
            grouping.stepping({m.topic for m in taken}, now + wait)
            steps, waits = steps + 1, waits + [now + wait - m.received_at for m in taken]
    return steps, waits


def after_a_crowd():
    grouping = Grouping()
    grouping.stepping({message(device, 0).topic for device in range(300)}, 10.0)
    return grouping, Inbox()


def test_a_crowd_shares_commits_and_no_message_waits_long():
    steps, waits = follow(300)
    assert steps < CROWD + 10 + 4 / GROUP_SECONDS
    assert max(waits) < 0.25


def test_a_few_devices_never_wait_and_several_only_for_a_burst():
    assert set(follow(SEVERAL - 1)[1]) == {0}
    assert max(follow(CROWD - 1)[1]) == pytest.approx(BURST_SECONDS)


def test_a_burst_is_awaited_until_it_pauses_or_every_device_is_heard():
    for arrivals, waits in (([0, 1, 1], [1, 1, 0]), (range(SEVERAL), [1] * (SEVERAL - 1) + [0])):
        grouping, inbox = Grouping(), Inbox()
        grouping.stepping({message(device, 0).topic for device in range(SEVERAL)}, 10.0)
        for device, wait in zip(arrivals, waits, strict=True):
            inbox.add(message(device, 11.0))
            assert grouping.seconds_to_wait(inbox, 11.0) == wait * BURST_SECONDS


def test_a_message_to_an_idle_worker_does_not_wait():
    grouping, inbox = after_a_crowd()
    inbox.add(message(0, 10.01))
    assert grouping.seconds_to_wait(inbox, 10.01) > 0
    assert grouping.seconds_to_wait(inbox, 10.25) == 0


def test_after_a_silence_a_crowd_is_expected_back_for_one_second():
    grouping, inbox = after_a_crowd()
    inbox.add(message(0, 60))
    assert grouping.seconds_to_wait(inbox, 60.0) == 0
    for now, waits in ((60.0, True), (61.0, False)):
        grouping.stepping({message(0, now).topic}, now)
        assert (grouping.seconds_to_wait(inbox, now + 0.01) > 0) == waits


def test_a_backlog_does_not_wait():
    for payloads in ([b"{}"] * GROUP_MESSAGES, [bytes(100_000)]):
        grouping, inbox = after_a_crowd()
        for payload in payloads:
            inbox.add(message(0, 10.01, payload))
        assert grouping.seconds_to_wait(inbox, 10.01) == 0


def test_devices_that_each_await_a_receipt_do_not_wait():
    grouping, inbox = Grouping(), Inbox()
    for device in range(2 * CROWD):
        inbox.add(message(device, 10.0))
    grouping.stepping({message(device, 0).topic for device in range(2 * CROWD)}, 10.0)
    assert grouping.seconds_to_wait(inbox, 10.01) == 0


def test_json_in_one_step_is_stored_as_in_many_even_across_a_restart(tmp_path):
    bodies = [{"hr": 60.5}, {"hr": 61, "spo2": 97}, {"hr": 62}, {"note": "up"}, {"spo2": 96}]
    messages = [
        (topics.plain_json("default", f"bed-{device}"), json.dumps(body).encode())
        for body in bodies
        for device in range(3)
    ]
    stored = []
    for name in ("together", "singly", "restarting"):
        rig = Rig(f"sqlite:///{tmp_path / name}")
        with rig.store:
            for some in [messages] if name == "together" else [[one] for one in messages]:
                rig.deliver(*some)
                if name == "restarting":
                    rig.crash()
            with rig.store.read() as db:
                stored.append(sorted(export.all_frames(db, None)))
    assert len(stored[0]) == len(messages)
    assert stored[0] == stored[1] == stored[2]


def test_a_message_that_no_frame_can_hold_spares_the_others_of_its_step(rig, monkeypatch):
    monkeypatch.setattr(envelope, "MAX_FRAME_BYTES", 1000)
    noise = [{"hr": hr} for hr in np.random.default_rng(0).random(1000).tolist()]
    bodies = enumerate([{"hr": 60}, noise, {"hr": 61}])
    rig.deliver(*(message(device, 0, json.dumps(body).encode())[:2] for device, body in bodies))
    assert rig.status()["readings"] == 2
    ((reason,),) = rig.sql("SELECT reason FROM quarantine")
    assert "the limit is 1,000" in reason
