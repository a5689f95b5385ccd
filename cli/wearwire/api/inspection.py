"""`inspect`: how data was read, and what looks wrong."""

import re
from collections import Counter
from collections.abc import Iterable, Sized
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from wearwire.api.checks import parameter_of, public
from wearwire.api.loading import Source, load
from wearwire.api.results import Library, Part, Result, Section
from wearwire.models.dataset import by_subject, subject_notes
from wearwire.tables import DataOptions
from wearwire.tables.findings import class_counts, findings
from wearwire.tables.recordings.table import RecordingTable
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Column, Kind, Role

SHOWN_CATEGORIES = 5
# An option in a piece of advice, and its value if one is given.
_OPTION = re.compile(r"(?<![\w'-])(--[a-z][a-z-]*)(?: ('[^']*'|[.,](?= )))?")


@dataclass(repr=False, eq=False)
class Inspection(Result):
    """What `inspect` found. `to_frame()` has a row for each column.

    >>> inspect("breast-cancer").to_frame().columns.tolist()
    ['column', 'type', 'role', 'missing', 'values']
    """

    _name: str
    _found: dict[str, Any]
    library: Library = "pandas"
    _for_python: bool = True

    def to_text(self) -> str:
        """What the command prints, whose advice names options where `print` names arguments."""
        return Result.to_text(replace(self, _for_python=False))

    def _facts(self) -> dict[str, Any]:
        return self._found

    def _records(self) -> list[dict[str, Any]]:
        columns, keys = self._found["columns"], ["type", "role"]
        keys += [key for key in ("unit", "rate") if any(column[key] for column in columns)]
        # A slow channel is not missing from the rows between its samples.
        keys.append("samples" if "rate" in keys else "missing")
        return [
            {"column": column["name"]}
            | {key: column[key] for key in keys}
            | {"values": _values(column)}
            for column in columns
        ]

    def _parts(self) -> list[Part]:
        found, columns = self._found, self._records()
        title = f"{self._name}: {found['rows']:,} rows, {len(columns):,} columns"
        if found["subjects"]:
            title += f", {found['subjects']:,} subject{'s' * (found['subjects'] > 1)}"
        if found["period"]:
            title += f", usually {found['period']:g} s apart"
        classes = Section(("class", "rows"), list(found["classes"].items()))
        advice = [*found["notes"], *(f"warning: {warning}" for warning in found["warnings"])]
        return [
            [title],
            Section(list(columns[0]), [list(column.values()) for column in columns]),
            classes if classes.rows else [],
            [_OPTION.sub(_as_argument, line) for line in advice] if self._for_python else advice,
        ]


@public
def inspect(data: Source, **options: Any) -> Inspection:
    """Each column's type, role and values, the classes, and what would mislead a model.

    Args:
        data: What `load` takes or returns.
        **options: Data options, as for `load`.

    >>> found = inspect("breast-cancer").to_dict()
    >>> found["rows"], found["positive"]
    (569, 'malignant')
    """
    data = load(data, **options)
    table = data.table
    parts: Iterable[Batch]
    warnings: list[str]
    if isinstance(table, RecordingTable):
        # Its millions of rows are counted in passing, and what misleads in a table is usual here.
        schema, parts, warnings = table.schema, table.batches(1 << 18), []
        subjects: Sized = table.subjects
    else:
        batch, positions = table.read_with_positions()
        schema, parts, warnings = by_subject(batch).schema, [batch], [*findings(batch, positions)]
        subject = schema.named(Role.SUBJECT)
        subjects = table.subjects or (batch.levels(subject)[0] if subject else ())
    rows, classes = 0, Counter[str]()
    columns = [_Summary(column) for column in schema.columns]
    for part in parts:
        rows += len(part)
        classes.update(class_counts(part))
        for column in columns:
            column.add(part)
    if isinstance(table, RecordingTable):
        classes = Counter({name: classes[name] for name in schema.classes})
        if flat := [repr(c.column.name) for c in columns if c.is_flat]:
            warnings.append(f"empty, or the same throughout: {', '.join(flat)}")
    found = {
        "rows": rows,
        "columns": [column.facts(rows) for column in columns],
        "label": schema.named(Role.LABEL),
        "classes": dict(classes),
        "positive": schema.positive,
        "subjects": len(subjects),
        "period": schema.period,
        "synthetic": schema.synthetic,
        "notes": [*table.choices, *subject_notes(schema)],
        "warnings": [*table.warnings, *warnings],
    }
    return Inspection(table.name, found, data.library)


class _Summary:
    """How many cells a column has, and its extremes, over the batches so far."""

    def __init__(self, column: Column) -> None:
        self.column, self._samples = column, 0
        self._ends: list[Any] = []

    def add(self, batch: Batch) -> None:
        missing, values = batch.missing(self.column.name), batch[self.column.name]
        self._samples += len(values) - int(np.count_nonzero(missing))
        if self.column.kind not in (Kind.CATEGORY, Kind.TEXT) and not missing.all():
            values = values[~missing] if missing.any() else values
            ends = [*self._ends, values.min().item(), values.max().item()]
            self._ends = [min(ends), max(ends)]

    @property
    def is_flat(self) -> bool:
        return self.column.role is Role.FEATURE and len(set(self._ends)) < 2

    def facts(self, rows: int) -> dict[str, Any]:
        column = self.column
        facts: dict[str, Any] = {"name": column.name, "type": column.kind, "role": column.role}
        facts |= {"unit": column.unit, "rate": column.rate, "samples": self._samples}
        facts["missing"] = rows - self._samples
        if column.kind is Kind.CATEGORY:
            facts["categories"] = column.categories
        for key, end in zip(("min", "max"), self._ends, strict=False):
            facts[key] = str(end) if column.kind is Kind.TIMESTAMP else end
        return facts


def _as_argument(option: re.Match[str]) -> str:
    name, value = parameter_of(option[1]), option[2] or ""
    if name not in {field.name for field in fields(DataOptions)}:
        return option[0]
    return f"{name}={value!r}" if len(value) == 1 else f"{name}={value}"


def _values(column: dict[str, Any]) -> str:
    if "min" in column:
        ends = (column["min"], column["max"])
        return " to ".join(f"{end:g}" if isinstance(end, float) else str(end) for end in ends)
    names = column.get("categories", ())
    more = len(names) - SHOWN_CATEGORIES
    shown = ", ".join(name[:30] for name in names[:SHOWN_CATEGORIES])
    return shown + f" and {more:,} more" * (more > 0)
