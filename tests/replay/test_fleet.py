import asyncio
from dataclasses import replace

import numpy as np
import pytest

from tests.receipting import Receipter, numbered
from tests.support import free_port
from wearwire.device import publisher, sender
from wearwire.device.spool import Spool
from wearwire.mqtt.broker import local_broker
from wearwire.mqtt.link import Endpoint
from wearwire.replay.fleet import Plan, replay
from wearwire.wire.batch import Batch
from wearwire.wire.csv_size import to_csv
from wearwire.wire.errors import DataError


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(sender, "SHORTEST_TIMEOUT", 0.1)
    monkeypatch.setattr(sender, "LONGEST_BACKOFF", 0.2)
    monkeypatch.setattr(publisher, "NOTICE_SECONDS", 0.25)


def play(table, broker, plan):
    return asyncio.run(asyncio.wait_for(replay(table, Endpoint.parse(broker.url), plan), 120))


def play_until(condition, table, broker, plan):
    """Cancel the replay once a tally meets the condition, and return the last tally."""
    tallies = []

    async def run():
        task = asyncio.create_task(replay(table, Endpoint.parse(broker.url), plan, tallies.append))
        while not (tallies and condition(tallies[-1])):
            assert not task.done(), task.result()
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(asyncio.wait_for(run(), 120))
    return tallies[-1]


def in_order(worker):
    whole = Batch.concat(list(worker.readings().values()))
    return whole.take(np.argsort(whole["n"]))


def test_every_reading_arrives_exactly_and_the_tally_is_true(any_broker):
    table, worker = numbered(1000), Receipter()
    with worker.at(any_broker):
        tally = play(table, any_broker, Plan(devices=3))
    assert in_order(worker) == table
    assert (tally.sent, tally.receipted, tally.rejected, tally.devices) == (1000, 1000, 0, 3)
    assert tally.frame_bytes == sum(map(len, worker.frames.values())) < tally.wire_bytes
    assert (tally.csv_bytes, tally.csv_sampled) == (len(to_csv(table)), False)
    assert 0 < tally.latency_p50 <= tally.latency_p99 <= tally.seconds * 1.01


def test_a_poor_link_loses_nothing(mosquitto):
    table, worker = numbered(2000), Receipter()
    plan = Plan(devices=2, batch_rows=8, loss=0.2, delay=0.01, outage=0.05, outage_every=0.3)
    with worker.at(mosquitto):
        tally = play(table, mosquitto, plan)
    assert in_order(worker) == table
    assert tally.sent == tally.receipted == 2000
    assert tally.resent_frames > 50
    assert tally.latency_p50 >= 0.02 * 0.99


def test_devices_wait_for_the_broker_and_then_the_worker_and_say_so_once(caplog, mosquitto):
    table, worker, port = numbered(100_000), Receipter(), free_port()

    async def said(words):
        while words not in caplog.text:
            await asyncio.sleep(0.01)

    async def run():
        plan = Plan(devices=3, batch_rows=256)
        task = asyncio.create_task(replay(table, Endpoint("127.0.0.1", port), plan))
        await said("waiting for the broker")
        with local_broker(port) as broker:
            await said("waiting for a worker")
            with worker.at(broker):
                return await task

    assert asyncio.run(asyncio.wait_for(run(), 120)).receipted == 100_000
    assert in_order(worker) == table
    assert caplog.text.count("waiting for") == 2


def test_a_full_spool_holds_the_replay_back(mosquitto):
    table, worker = numbered(50_000), Receipter()
    plan = Plan(spool_bytes=100)
    assert play_until(lambda t: t.seconds > 0.3, table, mosquitto, plan).waiting == 64 * 64
    with worker.at(mosquitto):
        assert play(table, mosquitto, plan).receipted == 50_000


@pytest.mark.parametrize("label_delay", [0, 0.01])
def test_a_stopped_replay_resumes_with_no_gap_and_no_double(mosquitto, tmp_path, label_delay):
    table = numbered(3000, subject=np.arange(3000) % 7)
    worker = Receipter(limit=20)
    plan = Plan(batch_rows=10, spool=tmp_path, spool_bytes=100, label_delay=label_delay)
    with worker.at(mosquitto):
        first = play_until(lambda _: len(worker.frames) == 20, table, mosquitto, plan)
        worker.limit, worker.schemas = float("inf"), {}
        second = play(table, mosquitto, plan)
        third = play(table, mosquitto, plan)
    assert 0 < first.receipted == second.earlier < first.receipted + first.waiting < 3000
    assert second.sent == second.receipted == 3000 - first.receipted
    assert (third.sent, third.earlier, third.wire_bytes) == (0, 3000, 0)
    assert in_order(worker)["n"].tolist() == table["n"].tolist()
    assert sum(map(len, worker.readings("labels").values())) == (3000 if label_delay else 0)


def test_a_spool_refuses_other_data_and_other_options(mosquitto, tmp_path):
    table, plan = numbered(100), Plan(spool=tmp_path)
    with Receipter().at(mosquitto):
        play(table, mosquitto, plan)
        assert play(table, mosquitto, replace(plan, rate=5)).earlier == 100
    for other, changes, cause in [
        (table.take(slice(None, None, -1)), {}, "other data;"),
        (numbered(101), {}, "other data or data options"),
        (table, {"devices": 2}, "other devices"),
        (table, {"repeat": 2}, "other --repeat"),
        (table, {"stream": "night"}, "other --stream"),
        (table, {"label_delay": 1}, "other --label-delay"),
    ]:
        with pytest.raises(DataError, match=cause):
            play(other, mosquitto, replace(plan, **changes))


def test_a_temporary_spool_is_kept_and_named_only_when_it_is_needed(mosquitto, caplog, temporary):
    table, worker = numbered(1000), Receipter(limit=3)
    with worker.at(mosquitto):
        play_until(lambda tally: tally.receipted == 3 * 64, table, mosquitto, Plan())
        [kept] = temporary.iterdir()
        assert "808 readings spooled that have no receipt" in caplog.text
        assert f"--spool {kept}" in caplog.text
        worker.limit = float("inf")
        assert play(table, mosquitto, Plan(spool=kept)).receipted == 808
        assert in_order(worker) == table
        play(table, mosquitto, Plan())
    assert list(temporary.iterdir()) == [kept]


def test_rejected_frames_are_counted_and_kept_aside(mosquitto, tmp_path):
    with Receipter(refuse=[1]).at(mosquitto):
        tally = play(numbered(200), mosquitto, Plan(spool=tmp_path))
    assert (tally.sent, tally.receipted, tally.rejected) == (200, 136, 64)
    [kept] = Spool(tmp_path).rejected()
    assert kept[:3] == ("device-1", 1, "not wanted")


def test_late_labels_name_their_readings_and_come_after_them(mosquitto):
    table, worker = numbered(600), Receipter()
    plan = Plan(devices=2, label_delay=0.5, unlabelled=0.25)
    with worker.at(mosquitto):
        tally = play(table, mosquitto, plan)
    assert tally.seconds > 0.5
    assert in_order(worker).missing("label").all()
    readings, labels = worker.batches(), Batch.concat(list(worker.readings("labels").values()))
    assert 400 < len(labels) == tally.labels_receipted < 500
    columns = (labels[name].tolist() for name in ("device", "epoch", "seq", "row", "label"))
    arrivals = list(worker.frames)
    for device, epoch, seq, row, label in zip(*columns, strict=True):
        assert label == str(int(readings[device][seq]["n"][row]) % 2)
        [late] = [key for key in arrivals if key[:2] == ("labels", device) and key[3] == seq]
        assert arrivals.index(("up", device, epoch, seq)) < arrivals.index(late)


def test_two_thousand_devices_each_with_its_own_connection(mosquitto):
    table, worker, tallies = numbered(4000), Receipter(), []
    with worker.at(mosquitto):
        work = replay(table, Endpoint.parse(mosquitto.url), Plan(devices=2000), tallies.append)
        asyncio.run(asyncio.wait_for(work, 200))
    assert (tallies[-1].connected, tallies[-1].receipted) == (2000, 4000)
    assert len({device for _, device, _, _ in worker.frames}) == 2000
    assert worker.schemas_heard < 1000


def test_two_fleets_with_the_same_names_do_not_evict_each_other(mosquitto, caplog):
    async def both():
        endpoint, plan = Endpoint.parse(mosquitto.url), Plan(rate=2000)
        return await asyncio.gather(*(replay(numbered(500), endpoint, plan) for _ in "ab"))

    with Receipter().at(mosquitto):
        assert [tally.receipted for tally in asyncio.run(both())] == [500, 500]
    assert "waiting for the broker" not in caplog.text


@pytest.fixture(autouse=True)
def temporary(mosquitto, tmp_path_factory, monkeypatch):
    """Where temporary spools go."""
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    return folder
