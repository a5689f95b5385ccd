"""What a replay has done so far."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from wearwire.wire.batch import Batch
from wearwire.wire.csv_size import csv_bytes

EXACT_ROWS = 8192


@dataclass(frozen=True)
class Tally:
    """This run's readings; `earlier` are those that earlier runs on the same spool settled.

    `waiting` are in the spool with no receipt. `wire_bytes` is every payload published: frames,
    resends, schemas and late labels. `frame_bytes` counts each frame once, and
    `csv_bytes` is the same readings as CSV, from a sample if `csv_sampled`. Latency is seconds
    from a frame's first publish to its receipt.

    With a model, `on_device` counts readings scored, risks, alerts and readings withheld, and the
    other counts are of the rows in frames, where a summary is one.
    """

    sent: int = 0
    receipted: int = 0
    rejected: int = 0
    waiting: int = 0
    earlier: int = 0
    labels_sent: int = 0
    labels_receipted: int = 0
    resent_frames: int = 0
    devices: int = 0
    connected: int = 0
    wire_bytes: int = 0
    frame_bytes: int = 0
    lzma_share: float | None = None
    csv_bytes: int = 0
    csv_sampled: bool = False
    seconds: float = 0.0
    latency_p50: float | None = None
    latency_p99: float | None = None
    on_device: dict[str, int] | None = None

    def summary(self) -> dict[str, Any]:
        counts = asdict(self)
        del counts["connected"]
        counts |= {f"device_{key}": n for key, n in (counts.pop("on_device") or {}).items()}
        return counts | {
            "compression_ratio": self.csv_bytes / self.frame_bytes if self.frame_bytes else None,
            "readings_per_second": self.receipted / self.seconds if self.seconds else None,
        }


class CsvMeter:
    """The size of rows as CSV: exact up to `EXACT_ROWS`, and past that from one row in 64."""

    def __init__(self) -> None:
        self.sampled = False
        self._rows, self._bytes = 0, 0.0
        self._rng = np.random.default_rng(0)

    def measure(self, chunk: Batch) -> None:
        sample = chunk
        if self._rows + len(chunk) > EXACT_ROWS:
            self.sampled = True
            sample = chunk.take(self._rng.integers(len(chunk), size=len(chunk) // 64 + 1))
        self._rows += len(chunk)
        self._bytes += csv_bytes(sample) * len(chunk) / len(sample)

    def bytes_of(self, rows: int) -> int:
        return round(self._bytes * rows / self._rows) if self._rows else 0
