"""Kill everything, at random and on either side of a commit. `make chaos` is the long run."""

import os
import random
import resource
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress

import numpy as np
import psutil
import pytest
from sqlalchemy import text

from tests.support import free_port, need, wait_for
from tests.system.faults import KILL_AFTER_COMMIT, KILL_BEFORE_COMMIT, Relay, spawn
from tests.worker.rig import Rig, exported, vitals
from wearwire.mqtt.broker import find_mosquitto, local_broker
from wearwire.store.database import Store, StoreUnavailable
from wearwire.store.status import counts
from wearwire.tables import write_table
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Column, Kind, Schema

KILLS = int(os.environ.get("WEARWIRE_CHAOS_KILLS", "7"))
SEED = int(os.environ.get("WEARWIRE_CHAOS_SEED", "0"))
BEDS, RATE = 6, 600
PAIRS = [
    ("mosquitto", "postgresql"),
    ("amqtt", "sqlite"),
    ("mosquitto", "sqlite"),
    ("amqtt", "postgresql"),
]
FULL_DISK = """
CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN RAISE disk_full; END $$;
CREATE TRIGGER full_disk BEFORE INSERT ON predictions EXECUTE FUNCTION full_disk()
"""


class Deployment:
    def __init__(self, stack, engine, url, postgres, data, late_labels):
        self.stack, self.engine, self.postgres = stack, engine, postgres
        self.port, self.store = free_port(), stack.enter_context(Store(url, create=True))
        self.relay = stack.enter_context(closing(Relay(self.port)))
        link = ["--broker", f"mqtt://127.0.0.1:{self.relay.port}"]
        worker = ["worker", *link, "--db", url, "--no-forget", "--method", "logistic"]
        worker += ["--retrain-every", 1, "--alert-threshold", 0.5]
        self.commands = {
            "worker": worker,
            **({"other worker": worker} if postgres else {}),
            "fleet": ["replay", data, *link, "--subject", "bed", "--time", "t", "--rate", RATE]
            + ["--batch-rows", 16, "--spool", data.parent / "spool"]
            + ["--label-delay", 0.3] * late_labels,
        }
        self.processes = {}
        self.broker = None
        stack.callback(lambda: [process.kill() for process in self.processes.values()])
        self.revive()

    def revive(self):
        if self.broker is None or self.broker.process.poll() is not None:
            self.broker = self.stack.enter_context(local_broker(self.port, self.engine))
        for name, command in self.commands.items():
            if name not in self.processes or self.processes[name].exitcode not in (None, 0):
                self.processes[name] = spawn(*command)

    def readings(self):
        with suppress(StoreUnavailable), self.store.read() as db:
            return counts(db)["readings"]
        return 0

    def kill(self, victim, how):
        """True if something died."""
        if victim == "broker":
            self.broker.process.kill()
            return self.broker.process.wait() < 0
        process = self.processes["worker" if victim == "trainer" else victim]
        with suppress(ProcessLookupError, psutil.NoSuchProcess):
            if victim == "trainer":
                return [child.kill() for child in psutil.Process(process.pid).children()] != []
            if process.is_alive():
                os.kill(process.pid, how)
                process.join(20)
                return process.exitcode == -9
        return False

    def fill_the_disk(self, name):
        if self.postgres and name != "fleet":
            self._sql(FULL_DISK)
            time.sleep(0.7)
            return self._sql("DROP FUNCTION full_disk CASCADE")
        with suppress(ProcessLookupError):
            pid, most = self.processes[name].pid, resource.RLIM_INFINITY
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, most))
            time.sleep(0.7)
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (most, most))
        return None

    def restart_the_database(self):
        if self.postgres:
            self.postgres.crash()
            self.postgres.start()
            self.store.engine.dispose()

    def _sql(self, statement):
        with self.store.write() as db:
            db.execute(text(statement))


@pytest.mark.parametrize(("engine", "database"), PAIRS if KILLS > 20 else PAIRS[:2])
def test_nothing_is_lost_doubled_or_learned_twice(engine, database, tmp_path, request):
    need(engine == "amqtt" or find_mosquitto(), "Mosquitto")
    postgres = request.getfixturevalue("postgres") if database == "postgresql" else None
    url = postgres.new_database() if postgres else f"sqlite:///{tmp_path / 'store.db'}"
    chance = random.Random(f"{SEED} {engine} {database}")
    rows = KILLS * RATE
    sent = vitals(rows, SEED, ill=np.arange(rows) // (40 * BEDS) % 3 == 1)
    beds = np.array([f"bed-{n % BEDS}" for n in range(rows)], dtype=object)
    schema = Schema((Column("bed", Kind.TEXT), *sent.schema.columns))
    write_table(data := tmp_path / "ward.csv", [Batch(schema, (beds, *sent.arrays))])

    with ExitStack() as stack:
        ward = Deployment(stack, engine, url, postgres, data, late_labels=engine == "amqtt")
        ways = (9, KILL_BEFORE_COMMIT, KILL_AFTER_COMMIT)
        kills = [(name, how) for name in ward.commands for how in ways] + [
            ("broker", 9),
            ("trainer", 9),
        ]
        others = [ward.relay.cut, ward.restart_the_database]
        others += [lambda name=name: ward.fill_the_disk(name) for name in ("worker", "fleet")]
        done, plan = Counter(), []
        while done.total() < KILLS and ward.processes["fleet"].exitcode != 0:
            plan = plan or chance.sample([*kills, *others], len(kills) + len(others))
            if chance.random() < 0.5:
                before = ward.readings()
                wait_for(
                    lambda before=before: (
                        ward.revive() or ward.readings() > before or before == rows
                    ),
                    120,
                )
            time.sleep(chance.uniform(0, 0.3))
            if callable(fault := plan.pop()):
                fault()
            else:
                done[fault[0]] += ward.kill(*fault)
            ward.revive()
        wait_for(lambda: ward.revive() or ward.processes["fleet"].exitcode == 0, 240)
        for process in ward.processes.values():
            process.kill()
            process.join()
        print(f"\n{engine}, {database}: {rows} readings, {done.total()} kills: {dict(done)}")
        assert done.total() >= KILLS * 0.8

        heir = Rig(url, forget=False)
        stack.enter_context(heir.store)
        heir.upkeep()
        heir.deliver()
        found = heir.status()
        assert [found[key] for key in ("readings", "predictions", "learned")] == [rows] * 3
        assert found["quarantined"] == 0
        stored = exported(heir.store, "readings")
        stored = stored.take(np.argsort(stored["t"]))
        assert stored["device"].tolist() == beds.tolist()
        assert all(
            stored.texts(name).tolist() == sent.texts(name).tolist() for name in sent.schema.names
        )
        assert_one_alert_for_each_episode(heir)
        heir.assert_sums_match_the_store()


def assert_one_alert_for_each_episode(rig):
    """Worked out again from the stored risks: up at 0.5, and over at 1/3 after ten below 0.5."""
    made, alerts, expected = rig.table("predictions"), rig.table("alerts"), []
    calm = {}
    for subject, at, risk in zip(made["subject"], made["time"], made["risk"], strict=True):
        if subject in calm:
            calm[subject] = calm[subject] + 1 if risk < 0.5 else 0
            if calm[subject] >= 10 and risk < 1 / 3:
                del calm[subject]
        elif risk >= 0.5:
            calm[subject] = 0
            expected.append(at)
    assert sorted(alerts["time"][alerts["kind"] == "risk"]) == sorted(expected) != []
