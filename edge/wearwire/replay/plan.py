"""How a table is to be replayed."""

import math
from dataclasses import dataclass
from pathlib import Path

from wearwire.device.batcher import DEFAULT_AGE, DEFAULT_ROWS
from wearwire.device.selector import check_context
from wearwire.device.spool import DEFAULT_BYTES
from wearwire.wire.errors import DataError
from wearwire.wire.frame import Codec
from wearwire.wire.limits import MAX_ROWS
from wearwire.wire.reports import Send
from wearwire.wire.rounding import MaxError, parse_bounds
from wearwire.wire.schema import Schema
from wearwire.wire.topics import DEFAULT_STREAM, level


@dataclass(frozen=True)
class Plan:
    """Each field is the `replay` option of its name. With no `speed` and no `rate`, flat out."""

    devices: int | None = None
    batch_rows: int | None = None
    batch_age: float = DEFAULT_AGE
    codec: Codec = Codec.AUTO
    max_error: MaxError = None
    speed: float | None = None
    rate: float | None = None
    repeat: int = 1
    label_delay: float = 0.0
    unlabelled: float = 0.0
    loss: float = 0.0
    delay: float = 0.0
    outage: float = 0.0
    outage_every: float = 60.0
    stream: str = DEFAULT_STREAM
    spool: Path | None = None
    spool_bytes: int = DEFAULT_BYTES
    max_packet_bytes: int | None = None
    credentials: Path | None = None
    seed: int = 0
    model: Path | None = None
    send: Send = Send.ALL
    context: float | None = None

    def __post_init__(self) -> None:
        level(self.stream)
        Codec(self.codec)
        parse_bounds(self.max_error)
        check_context(Send(self.send), self.context)
        if self.model is None and self.send != Send.ALL:
            raise DataError(f"--send {self.send} needs --model, for devices to choose with")
        if self.speed is not None and self.rate is not None:
            raise DataError("--speed and --rate both set the pace; give one of them")
        for name in ("devices", "speed", "rate", "repeat", "outage_every", "spool_bytes"):
            value = getattr(self, name)
            self._require(name, value is None or 0 < value < math.inf, "above 0")
        for name in ("batch_age", "delay", "outage"):
            self._require(name, 0 <= getattr(self, name) < math.inf, "0 seconds or more")
        self._require("label_delay", self.label_delay >= 0, "0 seconds or more")
        rows = self.batch_rows
        self._require(
            "batch_rows", rows is None or 1 <= rows <= MAX_ROWS, f"from 1 to {MAX_ROWS:,}"
        )
        self._require("unlabelled", 0 <= self.unlabelled <= 1, "a share from 0 to 1")
        self._require("loss", 0 <= self.loss < 1, "a share from 0 to below 1")

    def rows_a_batch(self, schema: Schema) -> int:
        """By default a recording's batch holds a second of it, since 64 rows are mostly header."""
        if self.batch_rows is not None:
            return self.batch_rows
        second = round(1 / schema.period) if schema.holds_signals and schema.period else 0
        return min(max(second, DEFAULT_ROWS), MAX_ROWS)

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            raise DataError(f"--{name.replace('_', '-')} is {wanted}, not {getattr(self, name)}")
