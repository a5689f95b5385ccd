"""`wearwire evaluate`: methods beside baselines, by nested cross-validation or as a stream."""

import shlex
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from wearwire.cli.data_options import data_options, load
from wearwire.cli.options import json_option, seed_option
from wearwire.cli.output import cell, emit, progress_bar
from wearwire.cli.result_options import (
    budget_option,
    folds_option,
    jobs_option,
    show,
    tables_option,
)
from wearwire.cli.train import check_out, settings_option
from wearwire.models.methods import DEFAULT_METHOD, METHODS
from wearwire.wire.errors import DataError

if TYPE_CHECKING:
    from wearwire.evaluation.diagnostics import Diagnostics
    from wearwire.evaluation.results import Comparison
    from wearwire.models.dataset import Dataset
    from wearwire.tables import DataOptions
    from wearwire.wire.batch import Batch

FOLDS_ONLY = ("folds", "sensitivity", "sample", "jobs")
STREAM_ONLY = ("label_delay", "rate", "batch_rows")


@click.command()
@data_options(default="breast-cancer")
@click.option(
    "--method",
    "methods",
    type=click.Choice([*METHODS, "no-change"]),
    metavar="NAME",
    multiple=True,
    help=f"Repeatable. Default: {DEFAULT_METHOD}, or os-elm on a stream. The baselines are always "
    f"added. One of {', '.join(METHODS)}.",
)
@folds_option
@budget_option
@settings_option
@click.option(
    "--sensitivity",
    type=click.FloatRange(0, 1, min_open=True),
    help="Set each threshold to catch this share of positive training rows. Default: the "
    "threshold with the best sum of sensitivity and specificity there.",
)
@click.option(
    "--sample", type=click.IntRange(min=10), metavar="N", help="Use N examples, drawn by the seed."
)
@click.option("--by", metavar="COL", multiple=True, help="Also measure each subgroup. Repeatable.")
@click.option("--stream", is_flag=True, help="Predict and then learn, in order, as a worker does.")
@click.option(
    "--label-delay",
    type=click.FloatRange(0, 1e12),
    metavar="SECONDS",
    default=0.0,
    help="On a stream: how long after its reading a label comes.",
)
@click.option(
    "--rate",
    type=click.FloatRange(1e-9, 1e9),
    metavar="HZ",
    default=1.0,
    help="On a stream: the readings a second, where the table has no time.",
)
@click.option(
    "--batch-rows",
    type=click.IntRange(min=1),
    metavar="N",
    default=64,
    help="On a stream: the examples that reach the learner at once.",
)
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write one self-contained HTML page.",
)
@tables_option
@jobs_option
@seed_option
@json_option
def command(
    data: str,
    options: "DataOptions",
    by: tuple[str, ...],
    stream: bool,
    report: Path | None,
    tables: Path | None,
    seed: int,
    as_json: bool,
    **choices: Any,
) -> None:
    """Measure methods beside the baselines, with nothing fitted on test rows.

    The split is by subject with --subject, and by time with --time. Otherwise it is stratified,
    unless the table shows that this would leak. The output says which, and why.
    """
    _refuse_idle_options(stream)
    if report:
        check_out(report, data, option="--report")
    if tables:
        tables.mkdir(parents=True, exist_ok=True)
    table = load(data, options, need_label=True)

    from wearwire.evaluation.provenance import data_hash, versions
    from wearwire.evaluation.result_tables import write_tables
    from wearwire.evaluation.subgroups import subgroups
    from wearwire.evaluation.summary import Summary
    from wearwire.models.dataset import Dataset, by_subject

    batch = by_subject(table.read())
    groups = {column: subgroups(batch, column) for column in by}
    examples = Dataset.of(batch, options.window, options.stride)
    if stream:
        comparison, diagnostics = _stream(examples, seed, choices), None
    else:
        comparison, diagnostics = _folds(examples, batch, seed, report is not None, choices)
    summary = Summary.of(comparison, seed, groups)
    provenance = {
        "data": Path(table.name).name + " (synthetic)" * table.schema.synthetic,
        "data_sha256": data_hash(comparison.data),
        "command": shlex.join(["wearwire", *sys.argv[1:]]),
        "seed": seed,
        "versions": versions(),
    }
    sheets = summary.tables()
    printed = [sheets[name] for name in ("results", "differences", "subgroups") if name in sheets]
    split = textwrap.fill(cell(f"Split: {comparison.split}. {comparison.reason}"), 100)
    parts = [split, *map(show, printed), "\n".join(map(cell, summary.notes()))]
    emit(summary.to_dict() | provenance, as_json, "\n\n".join(parts).rstrip())
    if tables:
        for name in sheets:
            check_out(tables / f"{name}.csv", data, option="--tables")
        write_tables(list(sheets.values()), tables)
    if report:
        from wearwire.evaluation.report import render

        page = render(summary, diagnostics, provenance, table.notes)
        report.write_text(page, encoding="utf-8", errors="replace")


def _refuse_idle_options(stream: bool) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        idle = option.name in (FOLDS_ONLY if stream else STREAM_ONLY)
        if idle and context.get_parameter_source(option.name or "") is ParameterSource.COMMANDLINE:
            raise DataError(f"{option.opts[0]} {'cannot go with' if stream else 'needs'} --stream")
    if "no-change" in context.params["methods"] and not stream:
        raise DataError("--method no-change needs --stream")


def _folds(
    examples: "Dataset", batch: "Batch", seed: int, reported: bool, choices: dict[str, Any]
) -> tuple["Comparison", "Diagnostics | None"]:
    from wearwire.evaluation.cross_validation import (
        MethodSpec,
        cross_validate,
        outer_split,
        with_baselines,
    )
    from wearwire.evaluation.diagnostics import diagnose

    if choices["sensitivity"] and examples.positive is None:
        raise DataError("--sensitivity needs a positive class: name one with --positive")
    named = choices["methods"] or (DEFAULT_METHOD,)
    tuning = choices["budget"], choices["settings"], choices["sensitivity"]
    specs = with_baselines([MethodSpec(method, *tuning) for method in named])
    examples, split = outer_split(examples, choices["folds"], seed, choices["sample"])
    explained = [method for method in named if reported and method != "majority"]
    with progress_bar("folds") as progress:
        comparison = cross_validate(
            examples,
            split,
            specs,
            seed,
            jobs=choices["jobs"],
            explained=explained,
            progress=progress,
        )
    if not reported:
        return comparison, None
    studied = [spec for spec in specs if spec.method in (*explained, "logistic")]
    with progress_bar("learning curves") as progress:
        return comparison, diagnose(comparison, split, studied, seed, progress)


def _stream(examples: "Dataset", seed: int, choices: dict[str, Any]) -> "Comparison":
    from wearwire.evaluation.cross_validation import MethodSpec
    from wearwire.evaluation.stream import run_stream

    named = choices["methods"] or ("os-elm",)
    specs = [MethodSpec(method, choices["budget"], choices["settings"]) for method in named]
    pacing = {name: choices[name] for name in STREAM_ONLY}
    with progress_bar("methods") as progress:
        return run_stream(examples, specs, **pacing, seed=seed, progress=progress)
