"""EEG rows through Mosquitto to committed predictions, beside the conventional stack.

Both sides run the same CNN-GRU and 256 hidden units, and commit to SQLite with synchronous=FULL.
wearwire's device also syncs frames to its spool, and its latency includes the receipt's way back.
"""

import asyncio
import statistics
import tempfile
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks import conventional
from benchmarks.harness import Comparison, cpu_seconds, data_file
from wearwire.models import model_file
from wearwire.models.dataset import Dataset
from wearwire.models.training import train
from wearwire.mqtt.broker import local_broker
from wearwire.mqtt.endpoint import Endpoint
from wearwire.processes.commands import child
from wearwire.replay.fleet import Plan, Tally, replay
from wearwire.tables import open_table
from wearwire.wire.batch import Batch

ROWS, ROUNDS = 64, 3
FLAT_OUT_MESSAGES, PACED_MESSAGES = 1872, 936
PEER = "JSON, xz, paho, torch, pyoselm, SQLAlchemy"


def run(data_dir: Path) -> Iterator[Comparison]:
    eeg = open_table(data_file(data_dir, "eeg_eye_state.arff")).read()
    eeg = eeg.take(slice(len(eeg) // ROWS * ROWS))
    data = Dataset.of(eeg)
    model = train(data.take(slice(len(data) // 2)), settings=conventional.SETTINGS)
    setup = conventional.Setup.of(model, data)
    cells = zip(data.X.tolist(), data.y.tolist(), strict=True)
    readings = [dict(zip(setup.names, x, strict=True), label=y) for x, y in cells]
    batches = [readings[start : start + ROWS] for start in range(0, len(readings), ROWS)]
    with tempfile.TemporaryDirectory() as name, local_broker(engine="mosquitto") as broker:
        model_file.save(model, path := Path(name, "model"))
        fresh = (Path(name, str(number)) for number in count())

        def ours(messages: int, rate: float | None = None) -> tuple[Tally, float]:
            """With the worker's CPU time."""
            options = ["--model", path, "--no-train", "--db", f"sqlite:///{next(fresh)}"]
            with child("worker", "--broker", broker.url, *options) as worker:
                worker.ready()
                _send(eeg.take(slice(conventional.FIRST_ROWS)), broker.url, Plan(batch_rows=ROWS))
                plan = Plan(
                    batch_rows=ROWS,
                    repeat=messages // len(batches),
                    rate=rate and rate * ROWS,
                    spool=next(fresh),
                )
                before = cpu_seconds(worker.process.pid)
                return _send(eeg, broker.url, plan), cpu_seconds(worker.process.pid) - before

        def theirs(
            messages: int, rate: float | None = None, grouped: bool = False
        ) -> conventional.Run:
            db = next(fresh)
            return conventional.run(setup, broker.port, db, batches, messages, rate, grouped)

        seconds, cpu = ([], [], []), ([], [], [])
        for _ in range(ROUNDS):
            tally, spent = ours(FLAT_OUT_MESSAGES)
            peers = (theirs(FLAT_OUT_MESSAGES, grouped=grouped)[:2] for grouped in (False, True))
            for side, (wall, own) in enumerate([(tally.seconds, spent), *peers]):
                seconds[side].append(wall)
                cpu[side].append(own)
        rates = [FLAT_OUT_MESSAGES * ROWS / statistics.median(side) for side in seconds]
        work = (
            f"{FLAT_OUT_MESSAGES * ROWS:,} EEG readings to committed predictions, {ROWS} a message"
        )
        for side, peer, goal in ((1, PEER, 15), (2, "the same, with grouped commits", 2)):
            remark = f"{rates[0]:,.0f} against {rates[side]:,.0f} readings/s"
            yield Comparison(work, peer, goal, seconds[0], seconds[side], remark)
            yield Comparison("the same, in the worker's CPU time", peer, goal, cpu[0], cpu[side])

        rate = rates[1] / ROWS / 2
        paced = [
            (ours(PACED_MESSAGES, rate)[0], theirs(PACED_MESSAGES, rate).latencies)
            for _ in range(ROUNDS)
        ]
        medians = [
            statistics.median(t.latency_p50 for t, _ in paced),
            np.median([p for _, p in paced]),
        ]
        yield Comparison(
            f"publish to commit, 99th percentile, at {rate * ROWS:,.0f} readings/s",
            PEER,
            1,
            [tally.latency_p99 for tally, _ in paced],
            [float(np.quantile(latencies, 0.99)) for _, latencies in paced],
            f"medians {medians[0] * 1000:.1f} and {medians[1] * 1000:.1f} ms",
        )


def _send(batch: Batch, url: str, plan: Plan) -> Tally:
    tally = asyncio.run(replay(batch, Endpoint.parse(url), plan))
    assert tally.receipted == len(batch) * plan.repeat
    return tally
