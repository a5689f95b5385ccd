"""--labels on a table: each row takes the label of the range that it falls in."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from wearwire.tables.files import natural
from wearwire.tables.intervals import read_intervals
from wearwire.tables.options import DataOptions
from wearwire.tables.roles import choose_positive
from wearwire.tables.table import Table
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.limits import MAX_CLASSES
from wearwire.wire.schema import Column, Kind, Role


class LabelledTable(Table):
    """`table` was read without a label. Where ranges overlap, the later line wins."""

    def __init__(self, table: Table, options: DataOptions) -> None:
        self._table, schema = table, table.schema
        self.name, self.rows, self.subjects = table.name, table.rows, table.subjects
        self.choices, self.warnings = table.choices, table.warnings
        self._labels = labels = read_intervals(options, schema.time_unit)
        if schema.named(Role.SUBJECT) is None:
            raise DataError("--labels are for subjects; name their column with --subject")
        if schema.named(Role.TIME) is None and np.isfinite([labels.starts, labels.ends]).any():
            raise DataError(f"{labels.path} gives ranges of time; name the data's with --time")
        if labels.name in schema.positions:
            raise DataError(f"--labels: {self.name} has its own {labels.name!r}; --drop it")
        labels.check(self.subjects, self.warnings)
        classes = tuple(sorted(set(labels.classes.tolist()), key=natural))
        if len(classes) > MAX_CLASSES:
            raise DataError(
                f"{labels.path} has {len(classes):,} classes; the most is {MAX_CLASSES}"
            )
        self._codes = [classes.index(text) for text in labels.classes.tolist()]
        role = Role.OTHER if options.no_label else Role.LABEL
        columns = (*schema.columns, Column(labels.name, Kind.CATEGORY, role, classes))
        self.schema = replace(schema, columns=columns)
        if not options.no_label:
            counts = Counter(labels.classes.tolist())
            found = {name: counts[name] for name in classes}
            positive, note = choose_positive(labels.name, found, options.positive)
            self.schema = replace(self.schema, classes=classes, positive=positive)
            self.choices.append(note)

    def batches(self, size: int = 8192) -> Iterator[Batch]:
        return map(self._labelled, self._table.batches(size))

    def read_with_positions(self) -> tuple[Batch, NDArray[np.int64]]:
        rows, positions = self._table.read_with_positions()
        return self._labelled(rows), positions

    def _labelled(self, rows: Batch) -> Batch:
        labels, codes = self._labels, np.full(len(rows), -1, np.int32)
        subjects, owners = rows.levels(rows.schema.named(Role.SUBJECT) or "")
        run, seconds = rows.schema.named(Role.RUN), rows.seconds()
        runs = np.full(len(rows), None) if run is None else rows.texts(run)
        seconds = np.zeros(len(rows)) if seconds is None else seconds
        order = np.argsort(owners, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
            times = seconds[own]
            for n in labels.lines.get(subjects[owners[own[0]]], ()):
                inside = (labels.starts[n] <= times) & (times <= labels.ends[n])
                if labels.runs[n] is not None:
                    inside &= runs[own] == labels.runs[n]
                codes[own[inside]] = self._codes[n]
        return Batch(self.schema, (*rows.arrays, codes))
