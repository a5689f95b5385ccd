"""--labels: intervals from a table of `subject`, `start`, `end` and `label`."""

from collections.abc import Mapping, Sequence

import numpy as np

from wearwire.tables.intervals import read_intervals
from wearwire.tables.options import DataOptions
from wearwire.tables.recordings.record import Annotations, Record

# A range includes its end, and an annotation stops just before its own.
TOLERANCE = 5e-7


def add_labels(
    records: Sequence[Record],
    subjects: Mapping[Record, str],
    options: DataOptions,
    warnings: list[str],
) -> str:
    """Give each record its annotations, and return their name. Times are the table's own."""
    labels = read_intervals(options)
    labels.check(set(subjects.values()), warnings)
    dated = all(record.start is not None for record in records)
    for record in records:
        own = labels.of(subjects[record], record.name)
        origin = (record.start or 0) / 1e6 if dated else 0.0
        starts, ends = labels.starts[own] - origin, labels.ends[own] - origin
        ends = np.where(labels.are_points, np.nan, ends + TOLERANCE)
        starts -= 0 if labels.are_points else TOLERANCE
        record.annotations[labels.name] = Annotations(starts, ends, labels.classes[own])
    return labels.name
