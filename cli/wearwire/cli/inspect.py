"""`wearwire inspect`: how a file was read, and what looks wrong."""

from typing import TYPE_CHECKING, Any

import click

from wearwire.cli.data_options import data_options
from wearwire.cli.options import json_option
from wearwire.cli.output import cell, emit, table

if TYPE_CHECKING:
    from wearwire.tables import DataOptions
    from wearwire.wire.batch import Batch
    from wearwire.wire.schema import Column

SHOWN_CATEGORIES = 5


@click.command("inspect")
@data_options
@json_option
def command(data: str, options: "DataOptions", as_json: bool) -> None:
    """Show how DATA was read, and what looks wrong.

    DATA is a file, a folder, a pattern, or one of breast-cancer, ward, debrecen, eeg-eye-state
    and ckd.
    """
    from wearwire.tables import open_table
    from wearwire.tables.findings import class_counts, findings
    from wearwire.wire.schema import Role

    source = open_table(data, options)
    batch, positions = source.read_with_positions()
    schema = source.schema
    result = {
        "rows": len(batch),
        "columns": [_describe(batch, column) for column in schema.columns],
        "label": schema.named(Role.LABEL),
        "classes": class_counts(batch),
        "positive": schema.positive,
        "subjects": len(source.subjects),
        "period": schema.period,
        "synthetic": schema.synthetic,
        "notes": source.choices,
        "warnings": [*source.warnings, *findings(batch, positions)],
    }
    emit(result, as_json, _report(data, result))


def _describe(batch: "Batch", column: "Column") -> dict[str, Any]:
    missing = batch.missing(column.name)
    facts = {"name": column.name, "type": column.kind, "role": column.role}
    facts_of_kind: dict[str, Any] = {}
    if column.kind == "category":
        facts_of_kind = {"categories": column.categories}
    elif column.kind != "text" and not missing.all():
        values = batch[column.name][~missing]
        spell = (lambda v: str(v.item())) if column.kind == "timestamp" else (lambda v: v.item())
        facts_of_kind = {"min": spell(values.min()), "max": spell(values.max())}
    return facts | {"missing": int(missing.sum())} | facts_of_kind


def _values(column: dict[str, Any]) -> str:
    if "min" in column:
        ends = (column["min"], column["max"])
        return " to ".join(f"{end:g}" if isinstance(end, float) else str(end) for end in ends)
    names = column.get("categories", ())
    more = len(names) - SHOWN_CATEGORIES
    shown = ", ".join(name[:30] for name in names[:SHOWN_CATEGORIES])
    return shown + f" and {more:,} more" * (more > 0)


def _report(data: str, result: dict[str, Any]) -> str:
    title = f"{cell(data)}: {result['rows']:,} rows, {len(result['columns']):,} columns"
    if result["subjects"]:
        title += f", {result['subjects']:,} subjects"
    if result["period"]:
        title += f", usually {result['period']:g} s apart"
    columns = [
        (c["name"], c["type"], c["role"], c["missing"], _values(c)) for c in result["columns"]
    ]
    parts = [title, table(("column", "type", "role", "missing", "values"), columns)]
    if result["classes"]:
        parts.append(table(("class", "rows"), result["classes"].items()))
    lines = [*result["notes"], *(f"warning: {warning}" for warning in result["warnings"])]
    return "\n\n".join(filter(None, [*parts, "\n".join(map(cell, lines))]))
