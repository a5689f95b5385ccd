"""One HTML page that holds everything, and loads nothing."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from wearwire.evaluation.diagnostics import Diagnostics
from wearwire.evaluation.figures import Chart, Plotter
from wearwire.evaluation.metrics import Index
from wearwire.evaluation.result_tables import Cell, ResultTable
from wearwire.evaluation.results import Comparison
from wearwire.evaluation.summary import Summary
from wearwire.models.dataset import Dataset

# Past these, the commonest classes get curves, and confusion matrices are left to --json.
MOST_CURVES = 6
MOST_CONFUSED = 20
MOST_MISSING = 20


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

    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["source"] = _source
    return environment.get_template("report.html").render(
        comparison=comparison,
        data=data,
        provenance=provenance,
        notes=[*reading_notes, *summary.notes()],
        tables=summary.tables(),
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
    shares = np.isnan(data.X).mean(axis=tuple(range(data.X.ndim - 1)))
    worst = np.argsort(-shares, kind="stable")[:MOST_MISSING]
    rows: list[list[Cell]] = [
        [data.inputs.source_names[i], float(shares[i])] for i in worst if shares[i]
    ]
    note = f"{np.count_nonzero(shares):,} of {len(shares):,} inputs have missing cells. "
    note += "Each method deals with them inside its training fold."
    return ResultTable("missing", "Missing cells", ["input", "share missing"], rows, note)
