"""Kill everything, at random and on either side of a commit, and restore backups meanwhile.

`make chaos` is the long run.
"""

import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import cycle, pairwise

import numpy as np
import psutil
import pytest
from sqlalchemy import text

import wearwire.api as ww
from tests.alerts import changes_one_by_one
from tests.states import states_one_by_one
from tests.support import free_port, need, wait_for
from tests.system.faults import (
    KILL_AFTER_COMMIT,
    KILL_BEFORE_COMMIT,
    Relay,
    refusing_webhook,
    spawn,
)
from tests.worker.rig import Rig, assert_sums_match, exported, vitals
from wearwire.inference.alerts import AlertPolicy, untuned_policy
from wearwire.inference.signal_quality import training_range
from wearwire.models import model_file
from wearwire.mqtt.broker import find_mosquitto, local_broker
from wearwire.store.database import Store, StoreUnavailable
from wearwire.store.status import counts
from wearwire.tables import write_table
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Column, Kind, Schema

KILLS = int(os.environ.get("WEARWIRE_CHAOS_KILLS", "7"))
SEED = int(os.environ.get("WEARWIRE_CHAOS_SEED", "0"))
BEDS, RATE = 6, 600
REFUSED = "bed-0"
# The last bed's SpO2, which a limit reads, stops for good after this many readings.
PROBE_OFF, LAST_SPO2 = f"bed-{BEDS - 1}", 20
PAIRS = [
    ("mosquitto", "postgresql"),
    ("amqtt", "sqlite"),
    ("mosquitto", "sqlite"),
    ("amqtt", "postgresql"),
]
FULL_DISK = """
CREATE FUNCTION full_disk() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN RAISE disk_full; END $$;
CREATE TRIGGER full_disk BEFORE INSERT ON prediction_blocks EXECUTE FUNCTION full_disk()
"""


class Deployment:
    def __init__(self, stack, engine, url, postgres, data, late_labels, model=None, rate=RATE):
        self.stack, self.engine, self.postgres = stack, engine, postgres
        self.port, self.store = free_port(), stack.enter_context(Store(url, create=True))
        self.relay = stack.enter_context(closing(Relay(self.port)))
        self.url, self.spool, self.backup = url, data.parent / "spool", data.parent / "backup"
        hook, self.posted, self.accepted = stack.enter_context(refusing_webhook(REFUSED))
        link = ["--broker", f"mqtt://127.0.0.1:{self.relay.port}"]
        worker = ["worker", *link, "--db", url, "--no-forget", "--method", "logistic"]
        worker += ["--retrain-every", 1, "--webhook", hook, "--silence", "1h"]
        worker += ["--limit", "spo2 < 95.5 for 6s"]
        worker += ["--model", model] if model else ["--alert-threshold", 0.5]
        self.commands = {
            "worker": worker,
            **({"other worker": worker} if postgres else {}),
            "fleet": ["replay", data, *link, "--subject", "bed", "--time", "t", "--rate", rate]
            + ["--batch-rows", 16, "--spool", self.spool]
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

    def wait_for_readings(self, rows):
        """Until the store has more than now, or all."""
        before = self.readings()
        wait_for(lambda: self.revive() or self.readings() > before or before == rows, 120)

    def wait_for_the_end(self):
        wait_for(lambda: self.revive() or self.processes["fleet"].exitcode == 0, 240)

    def stop(self, names):
        for name in list(names):
            process = self.processes.pop(name)
            process.kill()
            process.join()

    def back_up(self):
        """The spool first, so that all that has left it is in the store's backup."""
        shutil.rmtree(self.backup, ignore_errors=True)
        with suppress(psutil.NoSuchProcess):
            fleet = psutil.Process(self.processes["fleet"].pid)
            fleet.suspend()
            wait_for(lambda: fleet.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE))
        shutil.copytree(self.spool, self.backup / "spool")
        with suppress(ProcessLookupError):
            os.kill(self.processes["fleet"].pid, signal.SIGCONT)
        if self.postgres:
            self._postgres("pg_dump", "-Fc", "-f", self.backup / "store")
        else:
            _copy_sqlite(self.store.engine.url.database, self.backup / "store")

    def restore_the_spool(self):
        self.stop(["fleet"])
        shutil.rmtree(self.spool)
        shutil.copytree(self.backup / "spool", self.spool)

    def restore_the_store(self):
        self.stop(self.processes)
        self.store.engine.dispose()
        if self.postgres:
            self._postgres("pg_restore", "--clean", "--single-transaction", self.backup / "store")
        else:
            _copy_sqlite(self.backup / "store", self.store.engine.url.database)

    def restore_both(self):
        self.restore_the_spool()
        self.restore_the_store()

    def _postgres(self, program, *arguments):
        subprocess.run([self.postgres.bin / program, "-d", self.url, *arguments], check=True)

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


def _copy_sqlite(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)


def write_ward(path, rows, seed=SEED, faults=()):
    sent = vitals(rows, seed, ill=np.arange(rows) // (40 * BEDS) % 3 == 1)
    for bed, fault in enumerate(faults, 1):
        own = np.arange(bed, rows, BEDS)
        own = own[np.arange(len(own)) // 70 % 3 == 1]
        sent["pulse"][own], sent["spo2"][own] = fault
    if faults:
        sent["spo2"][BEDS * LAST_SPO2 + BEDS - 1 :: BEDS] = np.nan
    beds = np.array([f"bed-{n % BEDS}" for n in range(rows)], dtype=object)
    schema = Schema((Column("bed", Kind.TEXT), *sent.schema.columns))
    write_table(path, [Batch(schema, (beds, *sent.arrays))])
    return sent, beds


@pytest.mark.parametrize(("engine", "database"), PAIRS if KILLS > 20 else PAIRS[:2])
def test_nothing_is_lost_doubled_or_learned_twice(engine, database, tmp_path, request):
    need(engine == "amqtt" or find_mosquitto(), "Mosquitto")
    postgres = request.getfixturevalue("postgres") if database == "postgresql" else None
    url = postgres.new_database() if postgres else f"sqlite:///{tmp_path / 'store.db'}"
    chance = random.Random(f"{SEED} {engine} {database}")
    rows = KILLS * RATE
    # Late labels may all come after the last reading, and a cold worker would then raise no alert.
    model = tmp_path / "model" if engine == "amqtt" else None
    # Blank and frozen sensors. Only a given model has a range that is known beforehand.
    faults = [(np.nan, np.nan), (72, 97), *[(0, 97)] * bool(model)]
    sent, beds = write_ward(data := tmp_path / "ward.csv", rows, faults=faults)
    ranges = [(-1e9, 1e9, np.nan)] * 2
    if model:
        write_ward(past := tmp_path / "past.csv", 4000, SEED + 1)
        trained = ww.train(past, "logistic", subject="bed", time="t", budget=1).fitted
        ranges = np.column_stack(training_range(trained.inputs)[:3]).tolist()
        # These episodes are too plain to need smoothing or an onset, whose state must survive too.
        policy = AlertPolicy(0.5, 15, 20, 40, usual_risk=0.02, settling=30)
        model_file.save(replace(trained, alerts=policy), model)

    with ExitStack() as stack:
        # A short run goes slowly until its kills are done, so that they come amid readings.
        rate = RATE if KILLS > 20 else RATE / 5
        ward = Deployment(stack, engine, url, postgres, data, engine == "amqtt", model, rate)
        ways = (9, KILL_BEFORE_COMMIT, KILL_AFTER_COMMIT)
        kills = [(name, how) for name in ward.commands for how in ways] + [
            ("broker", 9),
            ("trainer", 9),
        ]
        others = [ward.relay.cut, ward.restart_the_database]
        others += [lambda name=name: ward.fill_the_disk(name) for name in ("worker", "fleet")]
        done, plan, restored = Counter(), [], []
        # Each backup is taken after one kill, and restored after the next.
        restores = cycle([ward.restore_the_spool, ward.restore_both])
        backed_up = False
        while done.total() < KILLS:
            plan = plan or chance.sample([*kills, *others], len(kills) + len(others))
            if chance.random() < 0.5:
                ward.wait_for_readings(rows)
            time.sleep(chance.uniform(0, 0.3))
            if callable(fault := plan.pop()):
                fault()
            else:
                done[fault[0]] += ward.kill(*fault)
            if done.total() > 3 * len(restored) + backed_up:
                ward.wait_for_readings(rows)
                if backed_up:
                    restored.append(next(restores))
                    restored[-1]()
                else:
                    ward.back_up()
                backed_up = not backed_up
            ward.revive()
        ward.stop(["fleet"])
        ward.commands["fleet"] += ["--rate", 4 * RATE]
        ward.revive()
        ward.wait_for_the_end()
        wait_for(lambda: ward.revive() or is_every_alert_posted(ward), 120)
        ward.stop(ward.processes)
        print(f"\n{engine}, {database}: {rows} readings, {len(restored)} restores,", end=" ")
        print(f"{done.total()} kills: {dict(done)}")
        assert ward.restore_both in restored
        assert_a_key_means_one_alert(ward, store_restores=restored.count(ward.restore_both))

        heir = Rig(url, forget=False)
        stack.enter_context(heir.store)
        heir.upkeep()
        heir.deliver()
        found = heir.status()
        left_out = assert_states_follow_the_readings(heir, sent, beds, ranges)
        assert [found[key] for key in ("readings", "predictions")] == [rows] * 2
        assert found["learned"] == rows - len(left_out)
        assert (found["quarantined"], found["gaps"]) == (0, [])
        stored = exported(heir.store, "readings")
        stored = stored.take(np.argsort(stored["t"]))
        assert stored["device"].tolist() == beds.tolist()
        assert all(
            stored.texts(name).tolist() == sent.texts(name).tolist() for name in sent.schema.names
        )
        assert_one_alert_for_each_episode(heir, tuned=bool(model))
        heir.upkeep()
        assert_sums_match(heir.store, but_for=left_out)
        assert_only_the_unfinished_go_offline(heir)


def test_a_store_that_is_restored_alone_names_exactly_the_frames_that_it_lacks(tmp_path):
    """Those frames had their receipts, so no spool holds them any more."""
    need(find_mosquitto(), "Mosquitto")
    url, rows = f"sqlite:///{tmp_path / 'store.db'}", 15 * RATE
    write_ward(data := tmp_path / "ward.csv", rows)
    with ExitStack() as stack:
        ward = Deployment(stack, "mosquitto", url, None, data, late_labels=False)
        ward.wait_for_readings(rows)
        ward.back_up()
        backed_up = ward.readings()
        # By then the spool has committed its first deletions.
        wait_for(lambda: ward.readings() > backed_up + RATE)
        ward.stop(ward.processes)
        before = exported(ward.store, "readings")
        ward.restore_the_store()
        ward.commands["fleet"] += ["--rate", 100 * RATE]
        ward.revive()
        ward.wait_for_the_end()
        ward.stop(ward.processes)

        heir = Rig(url, forget=False)
        stack.enter_context(heir.store)
        heir.now = time.time() + heir.settings.gap_wait
        heir.upkeep(listening_since=0)
        heir.deliver()
        stored = exported(heir.store, "readings")
        lost = before.take(~np.isin(before["t"], stored["t"]))
        assert sorted([*stored["t"], *lost["t"]]) == list(range(rows))
        named = {
            (gap["device"], seq)
            for gap in heir.status()["gaps"]
            for seq in range(gap["first_seq"], gap["last_seq"] + 1)
        }
        assert named == set(zip(lost["device"], lost["seq"], strict=True)) != set()


def is_every_alert_posted(ward):
    """Those that the webhook refuses for ever have been tried, and it has taken all others."""
    alerts, tried = exported(ward.store, "alerts"), dict(ward.posted)
    return all(
        f"alert-{number}" in (tried if subject == REFUSED else ward.accepted)
        for number, subject in zip(alerts["id"], alerts["subject"], strict=True)
    )


def assert_a_key_means_one_alert(ward, store_restores):
    """An alert is raised again, under a new key, only by a store that has forgotten it."""
    risks = {(key, a["subject"], a["time"]) for key, a in ward.posted if a["kind"] == "risk"}
    assert len({key for key, *_ in risks}) == len(risks)
    assert max(Counter(risk[1:] for risk in risks).values()) <= 1 + store_restores
    assert REFUSED in {subject for _, subject, _ in risks}


def assert_one_alert_for_each_episode(rig, tuned):
    """Worked out again from the stored risks, each under the policy of the model that gave it."""
    made, alerts = rig.table("predictions"), rig.table("alerts")
    policies = untuned_policy(0.5, BEDS)
    if tuned:
        files = rig.sql("SELECT id, file FROM models")
        by_version = {version: model_file.loads(bytes(file)).alerts for version, file in files}
        policies = [by_version[version] for version in made["model_version"]]
        assert any(policy.smoothing for policy in policies)
    changes = changes_one_by_one(policies, made["time"], made["risk"], made["subject"])
    on_risk = alerts["kind"] == "risk"
    raised = [made["time"][row] for row, begins in changes if begins]
    assert sorted(alerts["time"][on_risk]) == sorted(raised) != []
    assert len(changes_stored(rig, "risk")) == len(changes)


def assert_only_the_unfinished_go_offline(rig):
    """No fault made a bed offline or unscored. One whose last word was lost is missed, once."""
    found = rig.status()
    assert [found["alerts_by_kind"][kind] for kind in ("offline", "unscored")] == [0, 0]
    assert found["states"]["unscored"] == 0
    unfinished = BEDS - found["states"]["finished"]
    rig.now = time.time()
    for _ in range(3):
        rig.upkeep(after=100, listening_since=0)
    found = rig.status()
    assert found["alerts_by_kind"]["offline"] == found["states"]["offline"] == unfinished


def changes_stored(rig, kind):
    """The time of each reading that raised or ended such an alert, and which it did."""
    query = """SELECT p.time, {0} FROM alerts a JOIN predictions p
        ON (p.frame_id, p."row") = ({1}) WHERE kind = '{2}' AND {3}"""
    # The alert on a key that has stopped is no change of state.
    own = f"subject != '{PROBE_OFF}'" if kind == "no signal" else "true"
    places = {1: 'a.frame_id, a."row"', 0: "a.end_frame_id, a.end_row"}
    return sorted(tuple(r) for at in places.items() for r in rig.sql(query.format(*at, kind, own)))


def assert_states_follow_the_readings(rig, sent, beds, ranges):
    """Worked out again from what was sent. Returns the times that are not to be learned from."""
    changes, left_out, silent = {"no signal": [], "out of range": []}, [], []
    for bed in set(beds):
        own = sent.take(beds == bed)
        times = own["t"].tolist()
        cells = np.column_stack([own["pulse"], own["spo2"]]).tolist()
        states, stale = zip(*states_one_by_one(cells, times, ranges), strict=True)
        left_out += own["t"][list(stale)].tolist()
        silent += own["t"][np.array(states) == "no signal"].tolist()
        kind, last = "no signal", None
        for time_, (before, state) in zip(times, pairwise(("ok", *states)), strict=True):
            changes[kind] += [(time_, state == kind)] * ((before == kind) != (state == kind))
            # Only the pulse goes out of range, and five minutes are more than ten readings.
            if state == "out of range":
                changes[state] += [(time_, True)] * (last is None)
                last = time_
            elif last is not None and time_ - last >= 300:
                changes["out of range"].append((time_, False))
                last = None
    assert changes["no signal"]
    for kind, found in changes.items():
        assert changes_stored(rig, kind) == sorted(found)
    made = rig.table("predictions")
    assert np.isnan(made["risk"][np.isin(made["time"], silent)]).all()
    low = np.where(np.isnan(sent["spo2"]), np.nan, sent["spo2"] < 95.5)
    breaches = changes_one_by_one(AlertPolicy(0.5, onset=6, hold=10), sent["t"], low, beds)
    assert changes_stored(rig, "limit") == [(sent["t"][row], up) for row, up in breaches] != []
    # Its key is overdue after ten readings, which the worker notices at the end of a chunk.
    ((raised, end, reasons),) = rig.sql(
        "SELECT time, end_frame_id, reasons FROM alerts"
        f" WHERE kind = 'no signal' AND subject = '{PROBE_OFF}'"
    )
    assert raised in sent["t"][beds == PROBE_OFF][LAST_SPO2 + 10 :]
    assert (end, "stopped: spo2" in str(reasons)) == (None, True)
    return left_out
