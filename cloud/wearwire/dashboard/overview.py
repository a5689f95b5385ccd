"""The overview: a store's traffic, and how its models have done."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from wearwire.dashboard.views import Asked, View
from wearwire.evaluation.live import MEASURED, group_reports
from wearwire.store import frames, listings, status
from wearwire.store.database import Store
from wearwire.wire.csv_size import csv_bytes

HISTORY_SECONDS, STEP_SECONDS = 120, 5
RATE_SECONDS = 60
# The models are measured again after this many times as long as that took.
_REST = 10
_PATIENCE_SECONDS = 0.5
_SAMPLED_FRAMES = 16
_SAMPLED_BYTES = 16_384


class Overview:
    """Measuring the models can take a second, so that is done aside and shared by all who look."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._thread = ThreadPoolExecutor(1)
        self._measuring: Future[list[View]] | None = None
        self._reports: list[View] | None = None
        self._due = 0.0

    def view(self, asked: Asked) -> View:
        # The present second's throughput may not have been written yet.
        now = time.time() - 1
        seconds = listings.throughput_since(asked.db, now - HISTORY_SECONDS - RATE_SECONDS)
        ages = list(range(-HISTORY_SECONDS, 1, STEP_SECONDS))
        rates = [readings_a_second(seconds, now + age) for age in ages]
        lags = [second.lag for second in seconds if second.ended_at > now - STEP_SECONDS]
        return status.counts(asked.db) | {
            "readings_per_second": rates[-1],
            "history": [ages, rates],
            "lag_seconds": max(lags, default=None),
            "compression_ratio": _compression_ratio(asked),
            "cohorts": self._latest_reports(),
        }

    def _latest_reports(self) -> list[View]:
        with self._lock:
            if self._measuring is None and time.monotonic() >= self._due:
                self._measuring = self._thread.submit(self._measure)
            patience = None if self._reports is None else _PATIENCE_SECONDS
            if (measuring := self._measuring) and wait([measuring], patience).done:
                self._measuring = None
                self._reports = measuring.result()
            return self._reports or []

    def _measure(self) -> list[View]:
        began = time.thread_time()
        with self._store.read() as db:
            reports = group_reports(db, None, MEASURED)
        self._due = time.monotonic() + _REST * (time.thread_time() - began)
        return reports


def readings_a_second(seconds: Sequence[Any], now: float) -> float:
    """The slope of the running total over `RATE_SECONDS`.

    Devices send in batches, so a count over a fixed window would jump by a whole batch.
    """
    recent = [second for second in seconds if now - RATE_SECONDS < second.ended_at <= now]
    times, counts = np.array([(s.ended_at - now, s.readings) for s in recent]).reshape(-1, 2).T
    if not recent or -times[-1] > max(STEP_SECONDS, 2 * np.diff(times).max(initial=0)):
        return 0.0
    if np.ptp(times) < 0.5:
        return float(counts.sum() / STEP_SECONDS)
    return float(np.polyfit(times, counts.cumsum(), 1)[0])


def _compression_ratio(asked: Asked) -> float | None:
    """The latest frames of readings as CSV, over their size as frames."""
    packed, plain = 0, 0
    for frame in listings.newest_frames(asked.db, _SAMPLED_FRAMES):
        if packed < _SAMPLED_BYTES:
            packed += len(frame.payload)
            plain += csv_bytes(frames.unpack(asked.db, asked.schemas, [frame]))
    return plain / packed if packed else None
