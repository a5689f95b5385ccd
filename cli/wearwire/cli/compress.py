"""`wearwire compress`: what each codec and batch size costs on a file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import wearwire.api as ww
from wearwire.cli.data_options import data_options, load
from wearwire.cli.options import json_option
from wearwire.cli.output import progress_bar, show

if TYPE_CHECKING:
    from wearwire.tables import DataOptions


@click.command("compress")
@data_options
@click.option(
    "--batch-rows",
    type=lambda text: int(text) if text.isdecimal() else text,
    multiple=True,
    metavar="N|all",
    help="A batch size to measure; repeatable.  [default: 1, 16, 64, 256, 4096, all]",
)
@click.option(
    "--codec",
    "codecs",
    multiple=True,
    metavar="NAME",
    help="A codec to measure, such as wearwire, binary or xz-csv; repeatable.  [default: all]",
)
@click.option("--batches", type=int, default=40, help="The most batches to sample of each size.")
@click.option(
    "--max-rows",
    type=int,
    help="The most rows to use, from the start.  [default: as many as hold 1,000,000 cells]",
)
@click.option(
    "--rate",
    type=float,
    help="One device's readings a second, for the wait.  [default: from --time, or else 1]",
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also draw the results in this file: .png, .svg or .pdf.",
)
@json_option
def command(data: str, options: "DataOptions", as_json: bool, **chosen: Any) -> None:
    """Measure the bytes, speed and waiting of each codec and batch size on DATA.

    Every figure comes from a checked round trip, and every codec is charged the same frame header.
    """
    with progress_bar("Measuring") as progress:
        result = ww.compress(load(data, options), progress=progress, **chosen)
    show(result, as_json)
