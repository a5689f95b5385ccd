"""`wearwire predict`."""

from pathlib import Path

import click

import wearwire.api as ww
from wearwire.cli.data_options import Options, data_options
from wearwire.cli.options import NEW_FILE, json_option
from wearwire.cli.output import show


@click.command()
@click.argument("model_path", metavar="MODEL")
@data_options()
@click.option("--out", type=NEW_FILE, required=True, help="The CSV, Parquet or ARFF file to write.")
@click.option("--reasons", is_flag=True, help="Add the inputs that did most for each answer.")
@json_option
def command(
    model_path: str, data: str, options: Options, out: Path, reasons: bool, as_json: bool
) -> None:
    """Score each row of DATA with MODEL, in the file's order.

    The model remembers its window and the --subject, --run, --time and --missing of training.
    """
    show(ww.load_model(model_path).score(data, out=out, reasons=reasons, **options), as_json)
