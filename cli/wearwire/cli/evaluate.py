"""`wearwire evaluate`: methods beside baselines, by nested cross-validation or as a stream."""

import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import wearwire.api as ww
from wearwire.api.checks import check_out
from wearwire.cli.data_options import data_options, load
from wearwire.cli.options import json_option, seed_option
from wearwire.cli.output import progress_bar, show
from wearwire.cli.result_options import budget_option, folds_option, jobs_option, tables_option
from wearwire.cli.train import settings_option
from wearwire.models.methods import DEFAULT_METHOD, METHODS

if TYPE_CHECKING:
    from wearwire.tables import DataOptions


@click.command()
@data_options(default="breast-cancer")
@click.option(
    "--method",
    "methods",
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
    type=float,
    help="Set each threshold to catch this share of positive training rows. Default: the "
    "threshold with the best sum of sensitivity and specificity there.",
)
@click.option("--sample", type=int, metavar="N", help="Use N examples, drawn by the seed.")
@click.option("--by", metavar="COL", multiple=True, help="Also measure each subgroup. Repeatable.")
@click.option("--stream", is_flag=True, help="Predict and then learn, in order, as a worker does.")
@click.option(
    "--label-delay",
    type=float,
    metavar="SECONDS",
    default=0.0,
    help="On a stream: how long after its reading a label comes.",
)
@click.option(
    "--rate",
    type=float,
    metavar="HZ",
    default=1.0,
    help="On a stream: the readings a second, where the table has no time.",
)
@click.option(
    "--batch-rows",
    type=int,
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
    report: Path | None,
    tables: Path | None,
    as_json: bool,
    **chosen: Any,
) -> None:
    """Measure methods beside the baselines, with nothing fitted on test rows.

    The split is by subject with --subject, and by time with --time. Otherwise it is stratified,
    unless the table shows that this would leak. The output says which, and why.
    """
    if report:
        check_out(report, data, option="--report")
    if tables:
        tables.mkdir(parents=True, exist_ok=True)
    loaded = load(data, options)
    with progress_bar("Fitting") as progress:
        result = ww.evaluate(loaded, importance=bool(report), progress=progress, **chosen)
        result.provenance["command"] = shlex.join(["wearwire", *sys.argv[1:]])
        show(result, as_json)
        if tables:
            result.save_tables(tables)
        if report:
            result.report(report)
