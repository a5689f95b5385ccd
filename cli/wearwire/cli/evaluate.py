"""`wearwire evaluate`: methods beside baselines, by nested cross-validation or as a stream."""

import shlex
import sys
from pathlib import Path
from typing import Any

import click

import wearwire.api as ww
from wearwire.api.checks import check_out
from wearwire.cli.data_options import Options, data_options, load
from wearwire.cli.options import NEW_FILE, NEW_FOLDER, api_options, json_option, seed_option
from wearwire.cli.output import progress_bar, show
from wearwire.cli.train import budget_option, settings_option
from wearwire.models.methods import DEFAULT_METHOD, METHODS

option = api_options(ww.evaluate)
folds_option = option("--folds", "K", int)
jobs_option = option("--jobs", "N", int, envvar="WEARWIRE_JOBS", show_envvar=True)
tables_option = click.option(
    "--tables", type=NEW_FOLDER, help="Write each table to this folder as Markdown, LaTeX and CSV."
)


@click.command()
@data_options(default="breast-cancer")
@option(
    "--method",
    "NAME",
    name="methods",
    help=f"Repeatable. Default: {DEFAULT_METHOD}, or os-elm on a stream. The baselines are always "
    f"added. One of {', '.join(METHODS)}.",
)
@folds_option
@option("--test", "DATA")
@option("--score", "COL")
@budget_option
@settings_option
@option("--false-alerts", "RATE")
@option("--sensitivity", "SHARE", float)
@option("--sample", "N", int)
@option("--by", "COL")
@option("--stream")
@option("--label-delay", "SECONDS", float)
@option("--rate", "HZ", float)
@option("--batch-rows", "N", int)
@click.option("--report", type=NEW_FILE, help="Write one self-contained HTML page.")
@tables_option
@jobs_option
@seed_option
@json_option
def command(
    data: str, options: Options, report: Path | None, tables: Path | None, **chosen: Any
) -> None:
    """Measure methods beside the baselines, with nothing fitted on test rows.

    The split is by subject with --subject, and by time with --time. Otherwise it is stratified,
    unless the table shows that this would leak. The output says which, and why.
    """
    as_json = chosen.pop("as_json")
    if report:
        check_out(report, data, chosen["test"], option="--report")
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
