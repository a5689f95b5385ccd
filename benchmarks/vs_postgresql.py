"""The CPU that a reading costs on PostgreSQL, server included, beside SQLite; and a large fleet.

The data is the synthetic ward, so no file is needed. Both databases sync every commit.
"""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path

import psutil
from sqlalchemy import text

from benchmarks import conventional, traffic, vs_devices
from benchmarks.harness import Comparison
from tests.databases import Postgres
from wearwire.models import model_file
from wearwire.models.training import train
from wearwire.mqtt.broker import local_broker
from wearwire.processes.commands import child
from wearwire.store.database import Store
from wearwire.tables import DataOptions, write_table
from wearwire.tables.ward import Ward

BEDS, ROUNDS = 100, vs_devices.ROUNDS
# For each size of frame, the frames that each bed sends in a round.
FRAMES = {64: 10, 2: 30}
FLEET, FLEET_SECONDS = 10_000, 6


@contextmanager
def server() -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory() as folder:
        postgres = Postgres(folder, fsync=True)
        try:
            yield postgres
        finally:
            postgres.crash()


def run(_data_dir: Path) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as name, server() as postgres:
        model = train(vs_devices.examples(history=False), settings=conventional.SETTINGS)
        model_file.save(model, path := Path(name, "model"))
        yield from beside_sqlite(postgres, path, Path(name))
        print(large_fleet(postgres, path, Path(name)), file=sys.stderr)


def beside_sqlite(postgres: Postgres, model: Path, folder: Path) -> Iterator[Comparison]:
    """Each load has a stream of its own on each database, so that the sides can take turns."""
    postmaster = psutil.Process(
        int((postgres.folder / "data/postmaster.pid").read_text().split()[0])
    )
    for rows in (*FRAMES, None):
        with ExitStack() as stack:
            broker = stack.enter_context(local_broker(engine="mosquitto"))
            fleet, sides, cpu = vs_devices.Fleet(broker.port), {}, defaultdict(list)
            stack.callback(fleet.client.disconnect)
            for side, db in (
                ("postgresql", postgres.new_database()),
                ("sqlite", folder / f"{rows}.db"),
            ):
                options = "--stream", side, "--model", model, "--no-train", "--db", db
                worker = stack.enter_context(child("worker", "--broker", broker.url, *options))
                worker.ready()
                rounds = _frames(fleet, side, rows) if rows else _json(fleet, side)
                own = [psutil.Process(worker.process.pid), *[postmaster] * (side == "postgresql")]
                sides[side] = rounds, own
            for number in range(ROUNDS):
                for side, (rounds, processes) in sides.items():
                    before = _cpu(processes)
                    rounds[number]()
                    readings = BEDS * rows * FRAMES[rows] if rows else vs_devices.READINGS_A_ROUND
                    cpu[side].append((_cpu(processes) - before) / readings)
        load = f"frames of {rows}, flat out" if rows else "300 JSON devices at 1 Hz"
        work = f"CPU a reading on PostgreSQL, server included: {load}"
        yield Comparison(work, "wearwire on SQLite", 1 / 1.5, cpu["postgresql"], cpu["sqlite"])


def large_fleet(postgres: Postgres, model: Path, folder: Path) -> str:
    """`wearwire replay`, with a connection and a spool for each device, to two workers."""
    data, url, rows = folder / "fleet.parquet", postgres.new_database(), FLEET * FLEET_SECONDS
    write_table(data, islice(Ward(DataOptions(), beds=FLEET).batches(FLEET), FLEET_SECONDS))
    with ExitStack() as stack:
        broker = stack.enter_context(local_broker(engine="mosquitto"))
        for _ in range(2):
            options = "--broker", broker.url, "--model", model, "--no-train", "--db", url
            stack.enter_context(child("worker", *options)).ready()
        command = [sys.executable, "-m", "wearwire.cli", "replay", data, "--broker", broker.url]
        command += ["--subject", "subject", "--time", "time", "--batch-rows", "2", "--json"]
        tally = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    with Store(url) as store, store.read() as db:
        counted = "SELECT count(*), count(DISTINCT (subject_id, time)) FROM predictions"
        found = *db.execute(text(counted)).one(), db.scalar(text("SELECT sum(rows) FROM frames"))
    assert (tally["devices"], tally["receipted"], *found) == (FLEET, rows, rows, rows, rows)
    return f"{FLEET:,} devices and two workers: {rows:,} readings, each stored and scored once"


def _frames(fleet: vs_devices.Fleet, stream: str, rows: int) -> list[partial]:
    """After a first round that is not timed."""
    beds = traffic.ward(BEDS, rows * FRAMES[rows] * (ROUNDS + 1))
    (schema, *messages), size = traffic.frames(beds, rows, stream), BEDS * FRAMES[rows]
    fleet.flat_out([schema, *messages[:size]])
    return [partial(fleet.flat_out, messages[n * size :][:size]) for n in range(1, ROUNDS + 1)]


def _json(fleet: vs_devices.Fleet, stream: str) -> list[partial]:
    fleet.warm(stream)

    def one_round(number: int) -> None:
        fleet.receipted(len(fleet.send(stream, number)))

    return [partial(one_round, number) for number in range(ROUNDS)]


def _cpu(processes: list[psutil.Process]) -> float:
    """With their children, living or ended."""
    family = [each for parent in processes for each in (parent, *parent.children())]
    return sum(sum(process.cpu_times()[:4]) for process in family)
