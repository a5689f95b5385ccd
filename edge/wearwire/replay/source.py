"""The table as a stream of chunks, and the proof that a spool was made from the same one."""

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from wearwire.replay import on_device
from wearwire.replay.plan import Plan
from wearwire.tables import Table
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.frame import Codec
from wearwire.wire.rounding import bounded, rounded
from wearwire.wire.schema import Role

# The options that decide which device sends which row with which label.
_PINNED = ("stream", "repeat", "unlabelled", "seed")


class ChunkSource:
    """Keeps a running checksum of the chunks read, for the spool to save with each commit."""

    def __init__(self, table: Table | Batch, plan: Plan) -> None:
        self.schema = bounded(table.schema, plan.max_error)
        # A device that scores does so on the exact values, and rounds only what it sends.
        self._rounds = bool(plan.max_error) and plan.model is None
        self._bounds = self.schema.digest.hex() if plan.max_error else None
        if not self._rounds:
            self.schema = table.schema
        if not (self.schema.classes or self.schema.named(Role.TIME)):
            self.schema = replace(self.schema, table=True)
        self._table, self._plan = table, plan
        rows = len(table) if isinstance(table, Batch) else table.rows
        self.rows = None if rows is None else rows * plan.repeat
        self.subjects: tuple[str, ...] = ()
        if not isinstance(table, Batch):
            self.subjects = table.subjects
        elif (subject := self.schema.named(Role.SUBJECT)) is not None:
            names, codes = table.levels(subject)
            self.subjects = tuple(names[code] for code in np.unique(codes[codes >= 0]))
        # How many chunks have been read, by this run or an earlier one, and their checksum.
        self.position = (0, 0)

    def chunks(self) -> Iterator[Batch]:
        read = checksum = 0
        table, plan = self._table, self._plan
        # Among many subjects, a chunk should still hold several rows of each.
        size = min(max(8192, 16 * len(self.subjects)), 65_536)
        for _ in range(plan.repeat):
            for chunk in [table] if isinstance(table, Batch) else table.batches(size):
                for array in chunk.arrays:
                    cells = json.dumps(array.tolist()).encode() if array.dtype == object else None
                    checksum = zlib.crc32(cells or array.tobytes(), checksum)
                read += 1
                self.position = max(self.position, (read, checksum))
                sent = rounded(chunk, self.schema) if self._rounds else chunk
                yield Batch(self.schema, sent.arrays) if self.schema.table else sent

    def once(self) -> Iterable[Batch]:
        """The table's rows, apart from the replay's own reading of them."""
        return [self._table] if isinstance(self._table, Batch) else self._table.batches()

    def identity(self, names: tuple[str, ...]) -> dict[str, Any]:
        return {
            "data or data options": [self._table.schema.digest.hex(), self.rows],
            "--batch-rows": self._plan.rows_a_batch(self.schema),
            "--codec": None if self._plan.codec == Codec.AUTO else self._plan.codec,
            "--max-error": self._bounds,
            "--model, --send or --context": on_device.identity(self._plan),
            "devices": zlib.crc32(json.dumps(names).encode()),
            "--label-delay": self._plan.label_delay > 0,
            **{f"--{name.replace('_', '-')}": getattr(self._plan, name) for name in _PINNED},
        }

    def check(self, notes: Mapping[str, str], names: tuple[str, ...]) -> None:
        """Refuse a spool of anything else, before a single frame of it is published."""
        saved = json.loads(notes.get("replay", "{}"))
        differing = [key for key, value in self.identity(names).items() if saved.get(key) != value]
        if "--repeat" in differing and "data or data options" in differing:
            differing.remove("data or data options")
        if not differing:
            position = tuple(json.loads(notes["position"]))
            for _ in islice(self.chunks(), position[0]):
                pass
            differing = [] if self.position == position else ["data"]
        if differing:
            raise DataError(
                f"the spool in {self._plan.spool} was made with other {', '.join(differing)}; "
                "resume with what it was made with, or use a new --spool"
            )
