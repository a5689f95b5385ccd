"""`wearwire tradeoff`: what each way of sending costs, and what it catches."""

from pathlib import Path
from typing import Any

import click

import wearwire.api as ww
from wearwire.cli.data_options import Options, data_options, load
from wearwire.cli.options import FILE, NEW_FILE, api_options, json_option
from wearwire.cli.output import progress_bar, show

option = api_options(ww.tradeoff)


@click.command("tradeoff")
@data_options()
@click.option("--model", metavar="FILE", type=FILE, required=True, help="The model to score with.")
@option("--send", "WAY")
@option("--batch-seconds", "S", float)
@option("--max-error", "[COL=]E")
@option("--context", "S", float)
@option("--radio", "NAME=MJ,UJ,UW")
@option("--battery-mah", "N", float)
@option("--max-rows", "N", int)
@option("--rate", "HZ", float)
@option("--plot", "FILE", NEW_FILE, help="Also draw the results in this file: .png, .svg or .pdf.")
@json_option
def command(data: str, options: Options, model: Path, as_json: bool, **chosen: Any) -> None:
    """Measure what each way of sending DATA costs in bytes, battery and delay, and what it catches.

    Bytes are counted from real frames, with MQTT and receipts. Battery days are estimates.
    """
    with progress_bar("Measuring") as progress:
        result = ww.tradeoff(load(data, options), model, progress=progress, **chosen)
    show(result, as_json)
