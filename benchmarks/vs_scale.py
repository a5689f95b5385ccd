"""wearwire beside itself at another size: a longer run, a fuller store, a larger fleet.

A ratio of 1 means that the cost is flat. The data is the synthetic ward, so no file is needed.
"""

import json
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.harness import Comparison, take_turns
from wearwire.models import model_file
from wearwire.models.dataset import Dataset
from wearwire.models.training import train
from wearwire.mqtt.broker import local_broker
from wearwire.processes.commands import child
from wearwire.tables import DataOptions, write_table
from wearwire.tables.ward import Ward

PAGES = ("overview", "subjects", "subjects/1", "alerts", "models", "quarantine")
CHUNK = 10_000


class Cost(NamedTuple):
    """CPU seconds and peak megabytes by process, and what was stored."""

    db: Path
    rows: int
    seconds: float
    cpu: dict[str, float]
    memory: dict[str, float]
    wire_bytes: int

    def remark(self) -> str:
        each = (
            f"{name} {self.cpu[name] / self.rows * 1e6:.1f} µs and {self.memory[name]:.0f} MB"
            for name in self.cpu
        )
        sent, stored = self.wire_bytes / self.rows, self.db.stat().st_size / self.rows
        return f"{', '.join(each)}, {sent:.1f} B sent, {stored:.0f} B stored"


def run(_data_dir: Path) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = train(Dataset.of(Ward(DataOptions()).read()), settings={"optimizer": "none"})
        model_file.save(model, folder / "model")
        small, usual, long = (_replay(folder, rows, 12) for rows in (50_000, 500_000, 5_000_000))
        yield _beside("time a reading, in a run of 5,000,000", "a run of 500,000", long, usual)
        wide, narrow = _replay(folder, 1_280_000, 2000), _replay(folder, 1_280_000, 1)
        yield _beside("time a reading, from 2,000 devices", "one device", wide, narrow)
        with (
            child("dashboard", "--db", f"sqlite:///{long.db}", "--port", 0) as full,
            child("dashboard", "--db", f"sqlite:///{small.db}", "--port", 0) as light,
        ):
            sites = full.ready()["url"], light.ready()["url"]
            for page in PAGES:
                fetches = [lambda url=f"{site}/api/{page}": _fetch(url) for site in sites]
                take_turns(*fetches, rounds=2)
                work = f"the page {page}, with 5,000,000 readings stored"
                yield Comparison(work, "50,000 stored", 0.5, *take_turns(*fetches, rounds=9))


def _beside(work: str, peer: str, large: Cost, small: Cost) -> Comparison:
    seconds = [large.seconds / large.rows], [small.seconds / small.rows]
    return Comparison(work, peer, 1, *seconds, f"{large.remark()}; against {small.remark()}")


def _fetch(url: str) -> None:
    with urllib.request.urlopen(url) as page:
        page.read()


def _replay(folder: Path, rows: int, beds: int) -> Cost:
    """Through the command line, one connection a bed, 64 readings a frame."""
    data, db = folder / f"{rows}-{beds}.parquet", folder / f"{rows}-{beds}.db"
    write_table(data, islice(Ward(DataOptions(), beds=beds).batches(CHUNK), rows // CHUNK))
    options = ["--model", folder / "model", "--no-train", "--db", f"sqlite:///{db}"]
    with (
        local_broker(engine="mosquitto") as broker,
        child("worker", "--broker", broker.url, *options) as worker,
    ):
        worker.ready()
        command = [sys.executable, "-m", "wearwire.cli", "replay", data, "--broker", broker.url]
        command += ["--subject", "subject", "--time", "time", "--spool", f"{db}.spool", "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as fleet:
            pids = {"worker": worker.process.pid, "fleet": fleet.pid, "broker": broker.pid}
            processes = {name: psutil.Process(pid) for name, pid in pids.items()}
            idle = {name: sum(process.cpu_times()[:2]) for name, process in processes.items()}
            cpu, memory = dict.fromkeys(pids, 0.0), dict.fromkeys(pids, 0.0)
            while fleet.poll() is None:
                for name, process in processes.items():
                    with suppress(psutil.Error):
                        cpu[name] = sum(process.cpu_times()[:2]) - idle[name]
                        memory[name] = max(memory[name], process.memory_info().rss / 1e6)
                time.sleep(0.1)
            tally = json.load(fleet.stdout)
    assert (tally["receipted"], tally["devices"]) == (rows, beds)
    return Cost(db, rows, tally["seconds"], cpu, memory, tally["wire_bytes"])
