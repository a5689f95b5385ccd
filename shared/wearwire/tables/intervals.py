"""A file of labels for subjects over ranges of time, in the form that `wearwire label` takes."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wearwire.tables.options import DataOptions
from wearwire.wire.batch import Batch
from wearwire.wire.classes import names_no_class
from wearwire.wire.errors import DataError
from wearwire.wire.names import find_name
from wearwire.wire.schema import Kind
from wearwire.wire.time_units import TIME_UNITS


@dataclass(frozen=True, eq=False)
class Intervals:
    """Each labels its subject from `starts` to `ends`, in seconds and both included."""

    path: str
    name: str
    subjects: NDArray[np.object_]
    runs: NDArray[np.object_]
    starts: NDArray[np.float64]
    ends: NDArray[np.float64]
    classes: NDArray[np.object_]

    @cached_property
    def are_points(self) -> bool:
        return bool((self.starts == self.ends).all())

    @cached_property
    def lines(self) -> dict[str, list[int]]:
        lines = defaultdict(list)
        for n, subject in enumerate(self.subjects.tolist()):
            lines[subject].append(n)
        return dict(lines)

    def of(self, subject: str, run: str | None) -> list[int]:
        """Which intervals are for this run of this subject."""
        return [n for n in self.lines.get(subject, ()) if self.runs[n] in (None, run)]

    def check(self, subjects: Collection[str], warnings: list[str]) -> None:
        """Refuse a file about other people, and warn of subjects that it leaves out."""
        without = sorted(subject for subject in subjects if subject not in self.lines)
        if len(without) == len(subjects):
            raise DataError(
                f"--labels: {self.path} has subjects such as {self.subjects[0]!r}, and the data "
                f"has none of them; it has such as {without[0]!r}"
            )
        if without:
            warnings.append(
                f"{self.path} has no label for {len(without):,} subject(s), such as {without[0]!r}"
            )


def read_intervals(options: DataOptions, time_unit: float = 1.0) -> Intervals:
    """The file that --labels names. Its numeric times are in `time_unit` seconds."""
    from wearwire.tables.opening import open_table

    path = str(options.labels)
    schema = open_table(path, DataOptions(no_label=True, header=True)).schema
    wanted = ("subject", "run", "start", "end", options.label or "label")
    subject, run, start, end, label = (find_name(name, schema.names) for name in wanted)
    if subject is None or label is None:
        raise DataError(f"--labels: {path} needs the columns subject, start, end and {wanted[-1]}")
    if find_name("time", schema.names) and not (start or end):
        raise DataError(f"{path} has the column time; a range is given by start and end")
    # Subject 01 is not subject 1, so names are read as they are spelled. `None` may be a class.
    spelled = (subject, run, label if schema[label].kind is Kind.CATEGORY else None)
    as_spelled = DataOptions(no_label=True, header=True, category=tuple(filter(None, spelled)))
    rows = open_table(path, as_spelled).read()
    unit = TIME_UNITS[options.time_unit] if options.time_unit else time_unit
    starts, ends = (
        _seconds(rows, start, unit, -np.inf, path),
        _seconds(rows, end, unit, np.inf, path),
    )
    for faulty, fault in (
        (starts > ends, "start is after end"),
        (rows.missing(subject), "it names no subject"),
    ):
        if faulty.any():
            raise DataError(f"{path}, row {faulty.argmax() + 1}: {fault}")
    classes = rows.texts(label)
    given = np.array([text is not None and not names_no_class(text) for text in classes.tolist()])
    if not given.any():
        raise DataError(f"--labels: the column {label!r} of {path} is empty")
    runs = rows.texts(run) if run else np.full(len(rows), None)
    columns = (rows.texts(subject), runs, starts, ends, classes)
    return Intervals(path, label, *(column[given] for column in columns))


def _seconds(
    rows: Batch, name: str | None, unit: float, absent: float, path: str
) -> NDArray[np.float64]:
    if name is None or rows.missing(name).all():
        return np.full(len(rows), absent)
    kind = rows.schema[name].kind
    if kind in (Kind.TEXT, Kind.CATEGORY):
        raise DataError(f"{path}: the column {name} holds text, not times")
    seconds = rows.numbers(name) * (1 if kind is Kind.TIMESTAMP else unit)
    return np.where(np.isnan(seconds), absent, seconds)
