"""`inspect`: how data was read, and what looks wrong."""

from dataclasses import dataclass
from typing import Any

from wearwire.api.checks import public
from wearwire.api.loading import Source, load
from wearwire.api.results import Library, Part, Result, Section
from wearwire.models.dataset import by_subject, subject_notes
from wearwire.tables.findings import class_counts, findings
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Column, Kind, Role

SHOWN_CATEGORIES = 5


@dataclass(repr=False, eq=False)
class Inspection(Result):
    """What `inspect` found. `to_frame()` has a row for each column.

    >>> inspect("breast-cancer").to_frame().columns.tolist()
    ['column', 'type', 'role', 'missing', 'values']
    """

    _name: str
    _found: dict[str, Any]
    library: Library = "pandas"

    def _facts(self) -> dict[str, Any]:
        return self._found

    def _records(self) -> list[dict[str, Any]]:
        return [
            {"column": column["name"]}
            | {key: column[key] for key in ("type", "role", "missing")}
            | {"values": _values(column)}
            for column in self._found["columns"]
        ]

    def _parts(self) -> list[Part]:
        found, columns = self._found, self._records()
        title = f"{self._name}: {found['rows']:,} rows, {len(columns):,} columns"
        if found["subjects"]:
            title += f", {found['subjects']:,} subjects"
        if found["period"]:
            title += f", usually {found['period']:g} s apart"
        classes = Section(("class", "rows"), list(found["classes"].items()))
        return [
            [title],
            Section(list(columns[0]), [list(column.values()) for column in columns]),
            classes if classes.rows else [],
            [*found["notes"], *(f"warning: {warning}" for warning in found["warnings"])],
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
    batch, positions = data.table.read_with_positions()
    schema = by_subject(batch).schema
    subject = schema.named(Role.SUBJECT)
    found = {
        "rows": len(batch),
        "columns": [_describe(batch, column) for column in schema.columns],
        "label": schema.named(Role.LABEL),
        "classes": class_counts(batch),
        "positive": schema.positive,
        "subjects": len(data.table.subjects or (batch.levels(subject)[0] if subject else ())),
        "period": schema.period,
        "synthetic": schema.synthetic,
        "notes": [*data.table.choices, *subject_notes(schema)],
        "warnings": [*data.table.warnings, *findings(batch, positions)],
    }
    return Inspection(data.table.name, found, data.library)


def _describe(batch: Batch, column: Column) -> dict[str, Any]:
    missing = batch.missing(column.name)
    facts: dict[str, Any] = {"name": column.name, "type": column.kind, "role": column.role}
    facts["missing"] = int(missing.sum())
    if column.kind is Kind.CATEGORY:
        facts["categories"] = column.categories
    elif column.kind is not Kind.TEXT and not missing.all():
        values = batch[column.name][~missing]
        for key, end in (("min", values.min().item()), ("max", values.max().item())):
            facts[key] = str(end) if column.kind is Kind.TIMESTAMP else end
    return facts


def _values(column: dict[str, Any]) -> str:
    if "min" in column:
        ends = (column["min"], column["max"])
        return " to ".join(f"{end:g}" if isinstance(end, float) else str(end) for end in ends)
    names = column.get("categories", ())
    more = len(names) - SHOWN_CATEGORIES
    shown = ", ".join(name[:30] for name in names[:SHOWN_CATEGORIES])
    return shown + f" and {more:,} more" * (more > 0)
