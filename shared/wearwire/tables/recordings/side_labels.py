"""--labels: a table of `subject`, `start`, `end` and `label`, or an EDF+ file of annotations."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from wearwire.tables.intervals import read_intervals
from wearwire.tables.options import DataOptions
from wearwire.tables.recordings.finding import EDF
from wearwire.tables.recordings.hypnograms import annotate, attach
from wearwire.tables.recordings.record import Annotations, Record
from wearwire.wire.errors import DataError

# A range includes its end, and an annotation stops just before its own.
TOLERANCE = 5e-7


def add_labels(
    records: Sequence[Record],
    subjects: Mapping[Record, str],
    options: DataOptions,
    warnings: list[str],
) -> str:
    """Give each record its annotations, and return their name. Times are the table's own."""
    path = Path(str(options.labels)).expanduser()
    if path.suffix.lower() in EDF:
        return _add_hypnogram(records, path)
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


def _add_hypnogram(records: Sequence[Record], path: Path) -> str:
    from wearwire.tables.recordings.edf import read_edf

    notes = read_edf(path)
    if not notes.annotations:
        raise DataError(f"--labels: {path} holds no annotations")
    if len(records) == 1:
        annotate(records[0], notes)
    elif not attach(notes, records):
        raise DataError(f"--labels: {path} fits none of the recordings, by its start and its name")
    return next(iter(notes.annotations))
