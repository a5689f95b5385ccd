"""What each page of the dashboard shows, but for a subject's own, which is in `timeline`."""

import time
from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection

from wearwire.evaluation.live import group_reports
from wearwire.store import frames, listings, model_groups, quarantine, status, versions
from wearwire.store.schemas import Schemas
from wearwire.wire.csv_size import csv_bytes

View = dict[str, Any]

MEASURED = 5_000
HISTORY_SECONDS = 120
RATE_SECONDS = 5
_SAMPLED_FRAMES = 16
_SAMPLED_BYTES = 16_384


def overview(db: Connection) -> View:
    # The present second's throughput may not have been written yet.
    now = time.time() - 1
    history, lags = [0.0] * (HISTORY_SECONDS // RATE_SECONDS), []
    for second in listings.throughput_between(db, now - HISTORY_SECONDS, now):
        age = int((now - second.ended_at) // RATE_SECONDS)
        history[-1 - min(age, len(history) - 1)] += second.readings / RATE_SECONDS
        lags += [second.lag] * (age == 0)
    return status.counts(db) | {
        "readings_per_second": history[-1],
        "history": [list(range(RATE_SECONDS - HISTORY_SECONDS, 1, RATE_SECONDS)), history],
        "lag_seconds": max(lags, default=None),
        "compression_ratio": _compression_ratio(db),
        "unacknowledged": listings.unacknowledged(db),
        "cohorts": group_reports(db, None, MEASURED),
    }


def header(db: Connection) -> View:
    """What every page shows."""
    schemas, groups = Schemas(), model_groups.of_stream(db, None)
    synthetic = any(schemas.of(db, group.digest).synthetic for group in groups)
    waiting = listings.unacknowledged(db)
    return {"unacknowledged": waiting, "synthetic": synthetic, "now": time.time()}


def _compression_ratio(db: Connection) -> float | None:
    """The latest frames of readings as CSV, over their size as frames."""
    schemas, packed, plain = Schemas(), 0, 0
    for frame in listings.newest_frames(db, _SAMPLED_FRAMES):
        if frame.group_id and packed < _SAMPLED_BYTES:
            packed += len(frame.payload)
            plain += csv_bytes(frames.unpack(db, schemas, [frame]))
    return plain / packed if packed else None


VIEWS: dict[str, Callable[[Connection], View]] = {
    "overview": overview,
    "alerts": lambda db: {"alerts": listings.alert_list(db)},
    "models": lambda db: {"models": versions.listing(db, page=slice(20))},
    "quarantine": lambda db: {"messages": quarantine.latest(db, listings.LISTED)},
}
