"""One HTML page that holds everything, and loads nothing."""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from wearwire.evaluation.bootstrap import Estimate
from wearwire.evaluation.diagnostics import Diagnostics
from wearwire.evaluation.figures import Chart, Plotter
from wearwire.evaluation.metrics import Index
from wearwire.evaluation.result_tables import Cell, ResultTable
from wearwire.evaluation.results import Comparison
from wearwire.evaluation.summary import Summary
from wearwire.features.inputs import Inputs
from wearwire.features.layout import LAST, SAMPLES
from wearwire.models.dataset import Dataset

# Past these, the commonest classes get curves, and confusion matrices are left to --json.
MOST_CURVES = 6
MOST_CONFUSED = 20
MOST_MISSING = 20
# In print, a longer word may break anywhere, and a column of text is counted as this wide.
LONGEST_WORD = 14
# Widths on A4, in pixels: the page, a column's padding, and a character of each kind of text.
PAGE, PADDING, HEADING, TEXT, INTERVAL = 688, 11, 7.2, 6.6, 5.2
ALERT_TABLES = ("alerts", "alert_curve")
FIRST_TABLES = ("results", "differences", "by_class")


def render(
    summary: Summary,
    diagnostics: Diagnostics | None,
    provenance: Mapping[str, Any],
    reading_notes: Sequence[str] = (),
) -> str:
    """`provenance` has the data's name and hash, the command, the seed and the versions."""
    comparison, data = summary.comparison, summary.comparison.data
    counts = np.bincount(data.y[comparison.rows], minlength=len(data.classes))
    insight = Plotter(comparison)
    if diagnostics is None:
        insight.along_stream()
    else:
        insight.learning(diagnostics)
        insight.searches(diagnostics)
    for name, result in comparison.results.items():
        if result.importance is not None:
            insight.importance(name, result.importance)

    alerts = Plotter(comparison)
    if any(report.figures["episodes"] for report in summary.alerts.values()):
        alerts.alerts(summary.alerts)
    tables = summary.tables()

    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {"source": _source, "file_name": _file_name, "panels": panels}
    environment.tests["unbroken"] = re.compile(rf"[^\s-]{{{LONGEST_WORD + 1}}}").search
    environment.tests["estimate"] = lambda cell: isinstance(cell, Estimate)
    return environment.get_template("report.html").render(
        comparison=comparison,
        inputs=_described(data.inputs),
        provenance=provenance,
        notes=[*reading_notes, *summary.notes()],
        conclusion=summary.conclusion(),
        first_tables=[tables.pop(name) for name in FIRST_TABLES if name in tables],
        alert_tables=[tables.pop(name) for name in ALERT_TABLES if name in tables],
        other_tables=list(tables.values()),
        alert_charts=alerts.charts,
        curves=curves(comparison),
        insight=insight.charts,
        confusions=_confusions(summary) if len(data.classes) <= MOST_CONFUSED else [],
        about_data=[table for table in (_classes(data, counts), _missing(data)) if table.rows],
    )


def curves(comparison: Comparison) -> list[Chart]:
    """The curves of the positive class, or else of the commonest classes."""
    data, plotter = comparison.data, Plotter(comparison)
    counts = np.bincount(data.y[comparison.rows])
    commonest = [int(c) for c in np.argsort(-counts, kind="stable")[:MOST_CURVES] if counts[c]]
    for label in commonest if data.positive is None else [data.positive]:
        plotter.curves(label)
    return plotter.charts


def panels(table: ResultTable) -> list[ResultTable]:
    """A table in parts that each fit across a page, and repeat the columns that name a row."""
    numeric, cells = table.numeric, table.cells
    keys = max((i for i, number in enumerate(numeric) if not number), default=0) + 1

    def width(column: int) -> float:
        word = min(max(map(len, table.header[column].split()), default=0), LONGEST_WORD)
        if numeric[column]:
            # An interval is printed on a line of its own.
            parts = (row[column].partition(" ") for row in cells)
            body = max(max(TEXT * len(value), INTERVAL * len(ends)) for value, _, ends in parts)
        else:
            body = TEXT * min(max(len(row[column]) for row in cells), LONGEST_WORD)
        return PADDING + max(HEADING * word, body)

    room, used = PAGE - sum(map(width, range(keys))), 0.0
    groups: list[list[int]] = [[]]
    for column in range(keys, len(numeric)):
        if groups[-1] and used + width(column) > room:
            groups.append([])
            used = 0.0
        groups[-1].append(column)
        used += width(column)
    return [
        replace(
            table,
            title=table.title + ", continued" * (group is not groups[0]),
            header=[table.header[i] for i in (*range(keys), *group)],
            rows=[[row[i] for i in (*range(keys), *group)] for row in table.rows],
            note=table.note * (group is groups[-1]),
        )
        for group in groups
    ]


def _described(inputs: Inputs) -> str:
    counted = f"{len(inputs.names):,} input{'s' * (len(inputs.names) != 1)}"
    if inputs.events:
        return f"{counted}, a window of {inputs.events.windows.seconds:g} s around each event"
    if timed := inputs.timed:
        every = f"every {timed.stride:g} s" if timed.stride else "at every reading"
        return f"{counted}, windows of {timed.seconds:g} s {every}"
    if inputs.window:
        return f"{counted}, windows of {inputs.window:,} rows every {inputs.stride:,}"
    return counted


def _file_name(chart: Chart) -> str:
    return re.sub(r"\W+", "-", chart.title.lower()).strip("-")[:80] + ".svg"


def _source(chart: Chart) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(chart.svg).decode()


def _confusions(summary: Summary) -> list[ResultTable]:
    classes, tables = summary.comparison.data.classes, []
    header = ["", *(f"said {name}" for name in classes)]
    for method, result in summary.comparison.results.items():
        counts = result.predictions.confusion().tolist()
        rows = [[f"is {name}", *row] for name, row in zip(classes, counts, strict=True)]
        note = ""
        if result.thresholds:
            note = f"Thresholds: {min(result.thresholds):.3f} to {max(result.thresholds):.3f}."
        tables.append(ResultTable("confusion", method, header, rows, note))
    return tables


def _classes(data: Dataset, tested: Index) -> ResultTable:
    counts = np.bincount(data.y, minlength=len(data.classes))
    rows: list[list[Cell]] = [
        [name + " (positive)" * (code == data.positive), int(counts[code]), int(tested[code])]
        for code, name in enumerate(data.classes)
    ]
    return ResultTable("classes", "Classes", ["class", "examples", "tested"], rows)


def _missing(data: Dataset) -> ResultTable:
    """Of the values as they were measured, and not of what is computed from them."""
    flat, names = data.X.reshape(len(data), -1), data.inputs.source_names
    shares = {
        names[block.source]: float(np.isnan(flat[:, block.columns]).mean())
        for block in data.inputs.layout
        if block.kind in (LAST, SAMPLES)
    }
    worst = sorted(filter(shares.get, shares), key=lambda name: -shares[name])
    rows: list[list[Cell]] = [[name, shares[name]] for name in worst[:MOST_MISSING]]
    note = f"{len(worst):,} of {len(shares):,} inputs have missing cells. "
    note += "A value that is carried forward counts as present. " * bool(data.inputs.history)
    note += "Each method deals with them inside its training fold."
    return ResultTable("missing", "Missing cells", ["input", "share missing"], rows, note)
