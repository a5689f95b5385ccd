"""`wearwire predict`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

import wearwire.api as ww
from wearwire.cli.data_options import data_options
from wearwire.cli.options import json_option
from wearwire.cli.output import show

if TYPE_CHECKING:
    from wearwire.tables import DataOptions


@click.command()
@click.argument("model_path", metavar="MODEL")
@data_options
@click.option(
    "--out",
    metavar="FILE",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where the answers go: CSV, Parquet or ARFF, by extension.",
)
@json_option
def command(model_path: str, data: str, options: "DataOptions", out: Path, as_json: bool) -> None:
    """Score each row of DATA with MODEL, in the file's order.

    The model remembers its window and the --subject, --run, --time and --missing of training.
    """
    show(ww.load_model(model_path).score(data, options, out=out), as_json)
