import asyncio

import numpy as np

import wearwire.api as ww
from tests.receipting import Receipter, client, numbered
from tests.support import wait_for
from wearwire.mqtt.endpoint import Endpoint
from wearwire.replay import endings
from wearwire.replay.fleet import Plan, replay
from wearwire.wire.json_message import says_finished


def test_a_subject_with_a_short_record_finishes_early_and_one_with_a_gap_does_not(
    mosquitto, monkeypatch
):
    monkeypatch.setattr(endings, "IDLE_SECONDS", 0.1)
    subjects = np.concatenate([[1, 2], np.full(97, 3), [2]])
    worker, told = Receipter(), []

    def hear(_client, _, message):
        told.append((message.topic[-1], says_finished(message.payload), len(worker.frames)))

    plan = Plan(rate=50, batch_rows=1)
    with worker.at(mosquitto), client(mosquitto, "wearwire/+/json/+", on_message=hear):
        asyncio.run(replay(numbered(100, subject=subjects), Endpoint.parse(mosquitto.url), plan))
        wait_for(lambda: len(told) == 3)
    assert [(name, said, frames == 100) for name, said, frames in sorted(told)] == [
        ("1", True, False),
        ("2", True, True),
        ("3", True, True),
    ]


def test_a_demo_ends_with_every_subject_finished_and_keeps_its_limits():
    rule = "mean_radius > 20"
    found = ww.simulate("breast-cancer", method="naive-bayes", limit=rule).to_dict()
    assert found["states"]["finished"] == sum(found["states"].values()) > 0
    assert found["alerts_by_kind"]["limit"] > 0 == found["alerts_by_kind"]["offline"]
