"""`wearwire compress`: what each codec and batch size costs on a file."""

from typing import Any

import click

import wearwire.api as ww
from wearwire.cli.data_options import Options, data_options, load
from wearwire.cli.options import FILE, NEW_FILE, api_options, json_option
from wearwire.cli.output import progress_bar, show

option = api_options(ww.compress)


@click.command("compress")
@data_options()
@option("--batch-rows", "N|all", lambda text: int(text) if text.isdecimal() else text)
@option("--codec", "NAME")
@option("--max-error", "[COL=]E", multiple=True)
@option("--model", "FILE", FILE)
@option("--batches", "N", int)
@option("--max-rows", "N", int)
@option("--rate", "HZ", float)
@option("--plot", "FILE", NEW_FILE, help="Also draw the results in this file: .png, .svg or .pdf.")
@json_option
def command(data: str, options: Options, as_json: bool, **chosen: Any) -> None:
    """Measure the bytes, speed and waiting of each codec and batch size on DATA.

    Every figure comes from a checked round trip, and every codec is charged the same frame header.
    """
    with progress_bar("Measuring") as progress:
        result = ww.compress(load(data, options), progress=progress, **chosen)
    show(result, as_json)
