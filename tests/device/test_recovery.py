"""Restored spools, changing keys and packet limits, through a real broker and a real worker."""

import asyncio
import random
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

import numpy as np
import pytest

from tests.receipting import Receipter, numbered
from tests.support import free_port, need, wait_for
from tests.worker.rig import exported, save_model, vitals
from wearwire.device import DataError, Device, Endpoint, asynchronous, delivery, sender
from wearwire.device.spool import Spool
from wearwire.mqtt.broker import find_mosquitto
from wearwire.processes.commands import child
from wearwire.replay.fleet import Plan, replay
from wearwire.store.database import Store
from wearwire.store.status import counts
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Column, Role, Schema

PACKET_LIMIT = 128 << 10


class Service:
    def __init__(self, port, store):
        self.url, self.store = f"mqtt://127.0.0.1:{port}", store

    def counts(self, stream):
        with self.store.read() as db:
            return counts(db, stream)

    def stored(self, stream, column="n"):
        return sorted(exported(self.store, "readings", stream)[column].tolist())

    def replay(self, table, plan, until=None):
        """With `until`, it is stopped once that many readings have their receipts."""

        async def run():
            def watch(tally):
                if until and tally.receipted >= until:
                    task.cancel()

            task = asyncio.create_task(replay(table, Endpoint.parse(self.url), plan, watch))
            with suppress(asyncio.CancelledError):
                return await asyncio.wait_for(task, 120)

        return asyncio.run(run())


@contextmanager
def serving(folder, *options):
    port, url = free_port(), f"sqlite:///{folder / 'store.db'}"
    settings = f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n"
    (folder / "conf").write_text(f"{settings}max_packet_size {PACKET_LIMIT}\nlog_type none\n")
    with subprocess.Popen([need(find_mosquitto(), "Mosquitto"), "-c", folder / "conf"]) as broker:
        try:
            link = ["--broker", f"mqtt://127.0.0.1:{port}"]
            with child("worker", *link, "--db", url, "--no-train", *options) as worker:
                worker.ready()
                with Store(url) as store:
                    yield Service(port, store)
        finally:
            broker.kill()


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("service")) as running:
        yield running


@pytest.fixture
def stream(request):
    return request.node.name[-60:]


@pytest.fixture(params=["folder", "snapshot"])
def restore(request, monkeypatch):
    """A disk's snapshot also brings back the files' times, so only receipts can show it."""
    if request.param == "snapshot":
        monkeypatch.setattr(asynchronous, "was_restored", lambda _: False)
    return copy


def copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    shutil.copytree(source, target)


def nowhere():
    return f"mqtt://127.0.0.1:{free_port()}"


def boot(url, spool, stream, numbers, **options):
    with Device("ann", url, spool=spool, stream=stream, **{"batch_rows": 4} | options) as device:
        device.send_many({"n": n} for n in numbers)
        assert device.flush(timeout=60)
        return device.status()


def spool_offline(spool, stream, readings, **options):
    device = Device("ann", nowhere(), spool=spool, stream=stream, **options)
    device.send_many(readings)
    device.close(timeout=0)


def test_a_restored_spool_delivers_new_readings_and_doubles_no_old_one(
    service, stream, restore, tmp_path
):
    spool, backup = tmp_path / "spool", tmp_path / "backup"
    boot(service.url, spool, stream, range(8))
    spool_offline(spool, stream, [{"n": n} for n in range(8, 16)], batch_rows=4)
    copy(spool, backup)
    boot(service.url, spool, stream, range(16, 40))
    restore(backup, spool)
    spool_offline(spool, stream, [{"n": n} for n in range(100, 108)], batch_rows=4)
    status = boot(service.url, spool, stream, range(108, 140))
    assert (status.rejected, status.waiting) == (0, 0)
    boot(service.url, spool, stream, [140])
    assert service.stored(stream) == [*range(40), *range(100, 141)]


@pytest.mark.parametrize("then", ["grown", "closed", "lost"])
def test_a_scoring_devices_open_batch_in_the_backup_is_stored_once(service, stream, tmp_path, then):
    save_model(model := tmp_path / "model", vitals(300))
    spool, backup = tmp_path / "spool", tmp_path / "backup"

    def start(url, numbers):
        device = Device("ann", url, spool=spool, stream=stream, batch_age=600, model=model)
        send(device, numbers)
        return device

    def send(device, numbers):
        device.send_many({"n": n, "pulse": 70.5, "spo2": 97.5} for n in numbers)

    device = start(nowhere() if then == "lost" else service.url, [0, 1])
    copy(spool, backup)
    send(device, later := [2, 3] if then == "grown" else [])
    device.close(timeout=0 if then == "lost" else 60)
    copy(backup, spool)
    start(service.url, [100]).close(timeout=60)
    assert service.stored(stream) == [0, 1, *later, 100]


@pytest.mark.parametrize("then", ["grown", "closed", "lost"])
def test_a_batch_that_was_open_in_the_backup_is_stored_once(service, stream, tmp_path, then):
    spool, backup = tmp_path / "spool", tmp_path / "backup"
    url = nowhere() if then == "lost" else service.url
    device = Device("ann", url, spool=spool, stream=stream, batch_age=600)
    device.send_many([{"n": 0}, {"n": 1}])
    copy(spool, backup)
    later = [2, 3] if then == "grown" else []
    device.send_many({"n": n} for n in later)
    device.close(timeout=0 if then == "lost" else 60)
    copy(backup, spool)
    spool_offline(spool, stream, [{"n": 100}])
    boot(service.url, spool, stream, [101])
    assert service.stored(stream) == [0, 1, *later, 100, 101]


@pytest.mark.parametrize("whole_folder", [True, False])
def test_new_readings_that_equal_stored_ones_are_stored_too(
    service, stream, tmp_path, whole_folder
):
    spool, backup = tmp_path / "spool", tmp_path / "backup"
    boot(service.url, spool, stream, [1] * 4)
    copy(spool, backup)
    boot(service.url, spool, stream, [1] * 8)
    assert len(set(service.stored(stream, "epoch"))) == 1
    if whole_folder:
        copy(backup, spool)
    else:
        shutil.copy(backup / "spool.db", spool)
    boot(service.url, spool, stream, [1] * 40)
    assert service.stored(stream) == [1] * 52


def test_a_crash_on_either_side_of_a_renumbering_loses_and_doubles_nothing(
    service, stream, tmp_path, monkeypatch
):
    spool, backup, renumber = tmp_path / "spool", tmp_path / "backup", Spool.renumber
    monkeypatch.setattr(asynchronous, "was_restored", lambda _: False)
    boot(service.url, spool, stream, range(4))
    copy(spool, backup)
    boot(service.url, spool, stream, range(4, 24))
    copy(backup, spool)
    spool_offline(spool, stream, [{"n": n} for n in range(100, 140)], batch_rows=4)
    for step in (lambda *_: None, renumber):
        monkeypatch.setattr(Spool, "renumber", lambda *given, step=step: [step(*given), 1 / 0])
        with pytest.raises(ZeroDivisionError):
            boot(service.url, spool, stream, [])
    monkeypatch.setattr(Spool, "renumber", renumber)
    boot(service.url, spool, stream, [])
    assert service.stored(stream) == [*range(24), *range(100, 140)]


def test_a_spool_restored_after_its_frames_were_pruned_delivers_all(tmp_path, monkeypatch):
    """Past 256 pruned frames the store no longer knows their bytes."""
    with serving(tmp_path, "--retention", "0.5") as service:
        for stream, later in (("few", 20), ("many", 300)):
            boot(service.url, tmp_path / stream, stream, [0])
            copy(tmp_path / stream, tmp_path / f"{stream} backup")
            boot(service.url, tmp_path / stream, stream, range(later), batch_rows=1)
        wait_for(lambda: service.counts(None)["pruned"] == 322)
        total = {"few": 21, "many": 301}
        for noticed in (True, False):
            monkeypatch.setattr(asynchronous, "was_restored", lambda _, noticed=noticed: noticed)
            for stream in total:
                copy(tmp_path / f"{stream} backup", tmp_path / stream)
                boot(service.url, tmp_path / stream, stream, range(1000, 1040))
                total[stream] += 40
                found = service.counts(stream)
                assert found["readings"] + found["pruned"] == total[stream]


@pytest.mark.parametrize("pace", [{"rate": 3000, "batch_age": 0.01}, {"spool_bytes": 1}])
def test_a_replay_on_a_restored_spool_doubles_nothing(service, stream, tmp_path, pace):
    table = numbered(3000, subject=np.random.default_rng(0).integers(3, size=3000))
    plan = Plan(stream=stream, spool=tmp_path / "spool", batch_rows=12, label_delay=0.01, **pace)
    service.replay(table, plan, until=1)
    copy(plan.spool, tmp_path / "backup")
    service.replay(table, plan)
    copy(tmp_path / "backup", plan.spool)
    assert service.replay(table, plan).rejected == 0
    assert service.stored(stream) == list(range(3000))


def test_a_replay_restored_at_another_pace_loses_nothing_and_its_labels_follow(
    service, stream, tmp_path, caplog
):
    table = numbered(600)
    plan = Plan(stream=stream, spool=tmp_path / "spool", label_delay=0.01)
    service.replay(table, replace(plan, rate=100, batch_age=0.045), until=1)
    copy(plan.spool, tmp_path / "backup")
    service.replay(table, replace(plan, rate=200, batch_age=0.0325), until=50)
    copy(tmp_path / "backup", plan.spool)
    tally = service.replay(table, plan)
    assert (tally.rejected, tally.sent) == (0, tally.receipted)
    assert "restored from a backup" in caplog.text
    stored = exported(service.store, "readings", stream)
    assert set(stored["n"]) == set(range(600))
    labelled = stored.take(~stored.missing("label"))
    assert set(labelled["n"]) == set(range(600))
    assert labelled.texts("label").tolist() == [str(int(n) % 2) for n in labelled["n"]]


def test_eight_sensors_in_any_order_over_many_boots_make_eight_schemas(service, stream, tmp_path):
    chance, sensors, sent = random.Random(0), list("abcdefgh"), 0
    for _ in range(20):
        with Device("ann", service.url, spool=tmp_path, stream=stream) as device:
            for sensor in chance.sample(sensors, 8):
                device.send({sensor: (sent := sent + 1)})
            assert device.flush(timeout=60)
    stored = exported(service.store, "readings", stream)
    assert sorted(np.nansum([stored[sensor] for sensor in sensors], 0)) == list(range(1, 161))
    with closing(sqlite3.connect(tmp_path / "spool.db")) as db:
        assert db.execute("SELECT count(*) FROM schemas").fetchone() == (8,)


def test_a_later_boot_keeps_the_columns_and_may_change_a_kind(mosquitto, tmp_path):
    boots = [
        {"time": 1_800_000_000_000, "mode": 1, "label": "ill"},
        {"mode": "rest", "label": None},
        {f"k{n}": 0 for n in range(4095)},
    ]
    worker = Receipter()
    with worker.at(mosquitto):
        for reading in boots:
            with Device(
                "ann", mosquitto.url, spool=tmp_path, positive="ill", batch_rows=8
            ) as device:
                device.send(reading)
                assert device.flush(timeout=60)
    first, second, third = worker.batches()["ann"]
    assert (second.schema.names, second["mode"].tolist()) == (first.schema.names, ["rest"])
    assert second.schema["label"] == first.schema["label"]
    assert (second.schema.time_unit, second.schema.positive) == (0.001, "ill")
    assert len(third.schema.names) == 4095


def test_a_frame_whose_schema_is_never_taken_blocks_no_other(
    mosquitto, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(sender, "SHORTEST_TIMEOUT", 0.02)
    monkeypatch.setattr(sender, "LONGEST_BACKOFF", 0.1)
    monkeypatch.setattr(delivery, "SHORTEST_TIMEOUT", 0.02)

    class OnlyWide(dict):
        def __contains__(self, digest):
            return digest in self.keys() and len(self[digest].columns) > 1

    worker = Receipter()
    worker.schemas = OnlyWide()
    with worker.at(mosquitto), Device("ann", mosquitto.url, spool=tmp_path) as device:
        device.send({"a": 0})
        device.send({"a": 1, "b": 1})
        assert not device.flush(timeout=0)
        wait_for(lambda: device.status().receipted == 1 and "for its schema" in caplog.text)
        worker.schemas = dict(worker.schemas)
        assert device.flush(timeout=60)
    assert "is a worker running" not in caplog.text


def test_a_frame_damaged_on_disk_is_set_aside_and_flush_says_so(service, stream, tmp_path):
    spool_offline(tmp_path, stream, [{"n": n} for n in range(3)], batch_rows=1)
    with closing(sqlite3.connect(tmp_path / "spool.db")) as db, db:
        db.execute("UPDATE frames SET frame = ? WHERE key = 2", [b"\xff" * 30])
    with Device("ann", service.url, spool=tmp_path, stream=stream) as device:
        assert not device.flush(timeout=60)
        assert [(r.seq, r.reason[:20]) for r in device.rejected()] == [(2, "damaged in the spool")]
    assert service.stored(stream) == [0, 1]


def noise(rows, columns=400):
    """64 rows of it take some 190 kB."""
    names = ["n", *(f"c{n}" for n in range(columns))]
    cells = np.random.default_rng(0).random((columns, rows))
    schema = Schema(tuple(Column(name, role=Role.OTHER) for name in names))
    return Batch(schema, (np.arange(rows, dtype=float), *cells))


def test_spooled_frames_too_large_for_the_broker_arrive_and_the_log_names_the_size(
    service, stream, tmp_path, caplog
):
    table = noise(130)
    readings = [dict(zip(table.schema.names, row, strict=True)) for row in np.array(table.arrays).T]
    spool_offline(tmp_path, stream, readings, schema=table.schema)
    with closing(Spool(tmp_path)) as spool:
        sizes = [len(s.frame) for s in spool.read(spool.outboxes[0], range(3), 3, 1 << 30)]
    assert sizes[0] > PACKET_LIMIT > sizes[2]
    with Device("ann", service.url, spool=tmp_path, stream=stream) as device:
        assert device.flush(timeout=60)
    named = re.search(r"closing the connection on a packet of ([\d,]+) bytes", caplog.text)
    assert sizes[0] < int(named[1].replace(",", "")) < max(sizes) + 200
    stored = exported(service.store, "readings", stream)
    assert all(stored[name].tolist() == table[name].tolist() for name in table.schema.names)


@pytest.mark.parametrize("limit", [None, PACKET_LIMIT])
def test_a_replay_of_wide_frames_passes_the_limit(service, stream, caplog, limit):
    service.replay(noise(256), Plan(stream=stream, devices=2, max_packet_bytes=limit))
    assert service.stored(stream) == list(range(256))
    assert caplog.text.count("closing the connection") == (limit is None)
    assert ("waiting for the broker" in caplog.text) == (limit is None)


def test_a_packet_limit_too_small_for_a_topic_is_refused(tmp_path):
    with pytest.raises(DataError, match="at least 2,000"):
        Device("ann", nowhere(), spool=tmp_path, max_packet_bytes=128)
