"""What `evaluate` and `reproduce` share: some options, and how a table is printed."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wearwire.cli.output import table

if TYPE_CHECKING:
    from wearwire.evaluation.result_tables import ResultTable

folds_option = click.option(
    "--folds",
    type=click.IntRange(2, 1000),
    metavar="K",
    default=5,
    help="Outer folds. Each is tuned on inner folds of its own.",
)
budget_option = click.option(
    "--budget",
    type=click.IntRange(min=1),
    metavar="N",
    help="The settings that each search may try. Default: each method's own.",
)
tables_option = click.option(
    "--tables",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write each table to this folder as Markdown, LaTeX and CSV.",
)
jobs_option = click.option(
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    envvar="WEARWIRE_JOBS",
    show_envvar=True,
    help="Folds to run at once. Default: one a core, for methods that are slow enough to gain.",
)


def show(sheet: "ResultTable") -> str:
    parts = [sheet.title, table(sheet.header, sheet.cells), textwrap.fill(sheet.note, 100)]
    return "\n".join(parts).rstrip()
