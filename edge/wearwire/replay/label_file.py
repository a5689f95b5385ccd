"""Send a file of labels that came later, or of corrections."""

import tempfile
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.device.publisher import Publisher
from wearwire.device.spool import Spool
from wearwire.device.traffic import Traffic
from wearwire.mqtt.link import Endpoint
from wearwire.replay.late_labels import label_batch
from wearwire.tables import DataOptions, open_table
from wearwire.wire.batch import MISSING_INTEGER, Batch
from wearwire.wire.classes import names_no_class
from wearwire.wire.errors import DataError
from wearwire.wire.names import find_name
from wearwire.wire.schema import Kind

READING = ("device", "epoch", "seq", "row")
NAMES = ("device", "subject", "run")
FRAME_ROWS = 4096


@dataclass
class LabelFile:
    """Each row names a reading by `READING`, or else a `subject` with `start`, `end` and `run`.

    A row with no label is skipped, unless `withdraw`. Numeric times are in `time_unit` seconds.
    """

    path: str
    stream: str
    label: str = "label"
    time_unit: float = 1.0
    withdraw: bool = False

    def __post_init__(self) -> None:
        schema = open_table(self.path, DataOptions(no_label=True, header=True)).schema
        names = schema.names
        if (label := find_name(self.label, names)) is None:
            raise DataError(f"{self.path} has no column {self.label!r}; name one with --label")
        self.label = label
        wanted = (*NAMES, "start", "end", "stream", *READING)
        self._columns = {name: own for name in wanted if (own := find_name(name, names))}
        # Where the data has a column of the same name, `export` puts underscores before its own.
        for name in ("stream", *READING):
            if namesakes := [found for found in names if found.lstrip("_") == name]:
                self._columns[name] = namesakes[0]
        if "subject" not in self._columns and not self._columns.keys() >= set(READING):
            raise DataError(f"{self.path} needs the columns {', '.join(READING)}, or subject")
        if find_name("time", names) and self._columns.keys().isdisjoint(("start", "end", "seq")):
            raise DataError(f"{self.path} has the column time; a range is given by start and end")
        # Device 01 is not device 1, so names are read as they are spelled. `None` may be a class.
        spelled = tuple(self._columns[name] for name in ("stream", *NAMES) if name in self._columns)
        if schema[label].kind is Kind.CATEGORY:
            spelled += (label,)
        options = DataOptions(no_label=True, header=True, category=spelled)
        self._table = open_table(self.path, options)
        # Reading it through now means that a fault anywhere stops it before any label is sent.
        self.skipped = (self._table.rows or 0) - sum(map(len, self.batches()))

    def batches(self) -> Iterator[Batch]:
        for number, rows in enumerate(self._table.batches(FRAME_ROWS)):
            labels = self._labels(rows, first=number * FRAME_ROWS + 1)
            yield labels if self.withdraw else labels.take(~labels.missing("label"))

    def _labels(self, rows: Batch, first: int) -> Batch:
        def refuse(faulty: NDArray[np.bool_] | np.bool_, fault: str) -> None:
            if faulty.any():
                raise DataError(f"{self.path}, row {first + faulty.argmax()}: {fault}")

        words, index = rows.levels(self.label)
        classes = [None if names_no_class(word) else word for word in words]
        labelled = np.array([*map(bool, classes), False])[index]
        cells: dict[str, NDArray[Any]] = {"label": np.array([*classes, None], object)[index]}
        for name, column in self._columns.items():
            kind, present = rows.schema[column].kind, ~rows.missing(column)
            if name == "stream":
                sent = self.withdraw | labelled
                other = sent & present & (rows.texts(column) != self.stream)
                refuse(other, f"its stream is not {self.stream!r}; --stream names the one to label")
            elif name in NAMES:
                cells[name] = rows.texts(column)
            elif kind in (Kind.TEXT, Kind.CATEGORY):
                refuse(present, f"the column {name} holds text")
            elif name in READING:
                values = rows.numbers(column)
                whole = (values >= -1) & (values < 2**56) & (values == np.floor(values))
                refuse(present & ~whole, f"{name} is not a whole number of a reading's id")
                cells[name] = np.where(present, rows[column], MISSING_INTEGER)
            else:
                unit = 1 if kind is Kind.TIMESTAMP else self.time_unit
                cells[name] = rows.numbers(column) * unit

        given = label_batch(len(rows), **cells)
        parts = np.array([~given.missing(name) for name in READING])
        by_reading = parts.all(axis=0)
        # A device alone may stand beside a subject; half an id must not label the whole subject.
        refuse(~by_reading & parts[1:].any(axis=0), f"a reading needs all of {', '.join(READING)}")
        refuse(~by_reading & given.missing("subject"), "it names no reading and no subject")
        refuse(given["start"] > given["end"], "start is after end")
        given["device"][~by_reading] = None
        for name, missing in (("subject", None), ("run", None), ("start", np.nan), ("end", np.nan)):
            given[name][by_reading] = missing
        return given


async def send_labels(labels: LabelFile, endpoint: Endpoint, name: str) -> Traffic:
    """Until all is receipted. After an interruption, sending the file again does no harm."""
    with (
        tempfile.TemporaryDirectory(prefix="wearwire-spool-") as folder,
        closing(Spool(Path(folder), durable=False)) as spool,
    ):
        async with Publisher(spool) as publisher:
            outbox = spool.outbox(labels.stream, name, "labels")
            # One frame at a time, so that a correction cannot overtake what it corrects.
            publisher.connect([outbox], endpoint, window=1)
            for batch in filter(len, labels.batches()):
                publisher.post([(outbox, batch)])
                await publisher.wait_for_receipts()
            return publisher.traffic["labels"]
