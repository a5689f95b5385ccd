"""Files that hold only annotations, joined to the recordings that they describe."""

import re
from collections.abc import Sequence
from dataclasses import replace
from os.path import commonprefix

from wearwire.tables.recordings.record import Record


def attach(notes: Record, records: Sequence[Record]) -> bool:
    """Give the annotations to the records that they are for, and say whether there are any.

    Those have the same first number in their name, and the same start or a name that the
    annotations' name extends. Of several, those whose name is most alike win.
    """
    alike = {
        record: len(commonprefix([record.name, notes.name]))  # noqa: RUF071 - names, not paths
        for record in records
        if len({*re.findall(r"\d+", record.name)[:1], *re.findall(r"\d+", notes.name)[:1]}) < 2
        and (record.start == notes.start or notes.name.startswith(record.name))
    }
    for record, likeness in alike.items():
        if likeness == max(alike.values()):
            annotate(record, notes)
    return bool(alike)


def annotate(record: Record, notes: Record) -> None:
    """They move by the difference in start, and the record's own annotations are renamed."""
    undated = record.start is None or notes.start is None
    shift = 0.0 if undated else ((notes.start or 0) - (record.start or 0)) / 1e6
    for name, own in notes.annotations.items():
        if name in record.annotations:
            record.annotations.setdefault(f"own_{name}", record.annotations[name])
        record.annotations[name] = replace(own, onsets=own.onsets + shift, ends=own.ends + shift)
