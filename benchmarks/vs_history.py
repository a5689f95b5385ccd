"""A long view of a subject's history beside a view of ten seconds, fetched from a dashboard.

A ratio of 1 means that the cost is flat, and the goal is 0.5. Each view is asked for in turn at
several places in the history. The time includes HTTP and parsing the JSON.
"""

import json
import tempfile
import time
import urllib.request
from collections.abc import Iterable, Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

from sqlalchemy import text

from benchmarks.harness import Comparison, data_file, take_turns
from wearwire.dashboard.summarizer import Summarizer
from wearwire.models import model_file
from wearwire.models.dataset import Dataset
from wearwire.models.training import train
from wearwire.processes.commands import child
from wearwire.store.database import Store
from wearwire.tables import DataOptions, open_table
from wearwire.tables.ward import Ward
from wearwire.wire import frame, topics
from wearwire.wire.batch import Batch
from wearwire.worker.ingest import Message
from wearwire.worker.registry import GivenModel
from wearwire.worker.settings import Settings
from wearwire.worker.worker import Worker

DAY = 86_400
ROUNDS = 25


def run(data_dir: Path) -> Iterator[Comparison]:
    with tempfile.TemporaryDirectory() as name:
        taught = Ward(DataOptions(history=False)).read()
        for days, rows in ((2, 64), (7, 64), (1, 1)):
            hours = islice(Ward(DataOptions(), beds=1).batches(3600), 24 * days + 1)
            work = f"24 hours at 1 Hz, of {days * 24 + 1} hours stored in frames of {rows}"
            yield _compare(work, Path(name, f"{days}"), taught, hours, rows, DAY)
        record = data_file(data_dir, "recordings/mitdb/106.hea")
        ecg = open_table(record, DataOptions(label="beat", positive="V")).read()
        work = "30 minutes of two-lead ECG, in frames of 1 s"
        yield _compare(work, Path(name, "ecg"), ecg.take(slice(130_000)), [ecg], 360, 1800)


def _compare(
    work: str, folder: Path, taught: Batch, sent: Iterable[Batch], rows: int, span: float
) -> Comparison:
    url = f"sqlite:///{folder / 'store.db'}"
    with Store(url, create=True) as store:
        model_file.save(train(Dataset.of(taught), "logistic", 1), folder / "model")
        readings = _store(store, folder / "model", sent, rows)
        began = time.process_time()
        list(Summarizer(store).steps())
        seconds = time.process_time() - began
        with store.read() as db:
            size = db.scalar(text("SELECT sum(length(body)) FROM summaries"))
    remark = f"summaries: {seconds / readings * 1e6:.2g} µs and {size / readings:.2g} B a reading"
    with child("dashboard", "--db", url, "--port", 0) as dashboard:
        address = f"{dashboard.ready()['url']}/api/subjects/1"
        (whole,) = _fetch(address)["runs"]

        def view(length: float) -> Any:
            room = whole["end"] - whole["start"] - length
            starts = cycle([whole["start"] + room * place / 4 for place in range(5)])
            return lambda: _fetch(f"{address}?start={(at := next(starts))}&end={at + length}")

        take_turns(view(span), view(10), rounds=5)
        return Comparison(work, "10 s", 0.5, *take_turns(view(span), view(10), ROUNDS), remark)


def _store(store: Store, model: Path, batches: Iterable[Batch], rows: int) -> int:
    """Through a worker, with no broker. Returns the number of readings."""
    worker = Worker(store, Settings(lease=3600, train=False), GivenModel(model))
    topic, seq, readings = topics.up("default", "bed"), 0, 0
    for batch in batches:
        parts = [batch.take(slice(start, start + rows)) for start in range(0, len(batch), rows)]
        payloads = [frame.encode_schema(batch.schema)]
        payloads += [frame.encode(part, 1, n) for n, part in enumerate(parts, seq)]
        queue = [Message(topic, payload, time.time()) for payload in payloads]
        while queue or worker.backlog:
            queue = [*worker.step(queue[:256], time.time()).deferred, *queue[256:]]
        seq, readings = seq + len(parts), readings + len(batch)
    return readings


def _fetch(url: str) -> Any:
    with urllib.request.urlopen(url) as page:
        return json.load(page)
