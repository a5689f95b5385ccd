"""When to train a batch model, and the process that does it. Scoring never waits for it."""

import json
import logging
import os
import subprocess
import sys
from contextlib import ExitStack

from wearwire.processes.lifetime import child_process
from wearwire.store import trainings
from wearwire.worker.model_group import ModelGroup
from wearwire.worker.settings import Settings
from wearwire.worker.worker import Worker

log = logging.getLogger(__name__)

MOST_EXAMPLES = 50_000
FEWEST_OF_A_CLASS = 10
# A model that a worker trained is trained again whenever there are this many times the labels.
GROWTH = 4
REST_SECONDS = 5


def reason_to_train(group: ModelGroup, settings: Settings, now: float) -> str | None:
    row, counts = group.row, group.counts.values()
    labels = sum(counts)
    if labels < settings.train_after or sum(n >= FEWEST_OF_A_CLASS for n in counts) < 2:
        return None
    if row.model_version is None:
        return "cold start"
    if row.drift is not None:
        return f"drift in the {row.drift}"
    if 0 < GROWTH * row.trained_rows <= min(labels, MOST_EXAMPLES):
        return "more labels"
    if settings.retrain_every and now - (row.trained_at or 0) >= settings.retrain_every:
        return "schedule"
    return None


def reason_to_wait(group: ModelGroup, settings: Settings) -> str | None:
    """Why a model group with no batch model is not being given one."""
    if group.row.model_version is not None:
        return None
    if not settings.train:
        return "its worker runs with --no-train"
    counts = group.counts.values()
    if (labels := sum(counts)) < settings.train_after:
        return f"it has {labels:,} of the {settings.train_after:,} labels that it needs"
    if sum(n >= FEWEST_OF_A_CLASS for n in counts) < 2:
        return f"it needs {FEWEST_OF_A_CLASS} labels in each of two classes"
    return None


class Schedule:
    """Runs at most one trainer among all the workers of a store."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._process: subprocess.Popen[bytes] | None = None
        self._running = ExitStack()
        self._lease = self._failures = 0
        self._started_at = self._rest_until = 0.0
        self._tried_at: dict[int, float] = {}
        self._waiting: dict[int, str | None] = {}

    def poll(self, now: float) -> None:
        worker = self._worker
        self._note_waiting(now)
        if self._process is not None:
            # With its lease a worker loses the right to train.
            if self._process.poll() is None and self._lease == worker.lease.id:
                return
            self._failures = 0 if self.stop() == 0 else min(self._failures + 1, 6)
            self._rest_until = now + max(REST_SECONDS * 2**self._failures, now - self._started_at)
        if self._lease:
            with worker.transaction(exclusive=True) as db:
                worker.lease.end_training(db)
            self._lease = 0
        if not worker.settings.train or now < self._rest_until:
            return
        for group in sorted(worker.registry, key=lambda g: self._tried_at.get(g.row.id, 0)):
            if reason := reason_to_train(group, worker.settings, now):
                method = model.method if (model := group.learner.model) else worker.settings.method
                with worker.transaction(exclusive=True) as db:
                    if claimed := worker.lease.claim_training(db):
                        trainings.note(db, group.row.id, "training", reason, now, method)
                if claimed:
                    self._start(group, method, reason, now)
                return

    def stop(self) -> int | None:
        process, self._process = self._process, None
        self._running.close()
        return process.returncode if process else None

    def _note_waiting(self, now: float) -> None:
        worker = self._worker
        reasons = {
            group.row.id: reason_to_wait(group, worker.settings) for group in worker.registry
        }
        if news := {key: why for key, why in reasons.items() if why != self._waiting.get(key)}:
            with worker.transaction(exclusive=True) as db:
                for group_id, why in news.items():
                    if why is None:
                        trainings.clear(db, group_id, "waiting")
                    else:
                        trainings.note(db, group_id, "waiting", why, now)
        self._waiting = reasons

    def _start(self, group: ModelGroup, method: str, reason: str, now: float) -> None:
        settings = self._worker.settings
        log.info("training %s for stream %r: %s", method, group.row.stream, reason)
        job = {
            "url": self._worker.store.address,
            "group_id": group.row.id,
            "reason": reason,
            "method": method,
            "budget": settings.budget,
            "seed": settings.seed,
        }
        self._lease = self._worker.lease.id
        self._started_at = self._tried_at[group.row.id] = now
        spare_cores = str(max(1, (os.cpu_count() or 1) - 1))
        trainer = child_process(
            [sys.executable, "-m", "wearwire.worker.trainer"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            bufsize=0,
            env={"OMP_NUM_THREADS": spare_cores, **os.environ},
        )
        self._process = self._running.enter_context(trainer)
        assert self._process.stdin is not None
        self._process.stdin.write(json.dumps(job).encode() + b"\n")
