"""The options that `evaluate` and `reproduce` share."""

from pathlib import Path

import click

folds_option = click.option(
    "--folds",
    type=int,
    metavar="K",
    default=5,
    help="Outer folds. Each is tuned on inner folds of its own.",
)
budget_option = click.option(
    "--budget",
    type=int,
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
    type=int,
    metavar="N",
    envvar="WEARWIRE_JOBS",
    show_envvar=True,
    help="Folds to run at once. Default: one a core, for methods that are slow enough to gain.",
)
