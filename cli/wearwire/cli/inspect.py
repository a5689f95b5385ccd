"""`wearwire inspect`: how a file was read, and what looks wrong."""

import click

import wearwire.api as ww
from wearwire.cli.data_options import Options, data_options
from wearwire.cli.options import json_option
from wearwire.cli.output import show


@click.command("inspect")
@data_options()
@json_option
def command(data: str, options: Options, as_json: bool) -> None:
    """Show how DATA was read, and what looks wrong.

    DATA is a file, a folder, a pattern, or one of breast-cancer, ward, debrecen, eeg-eye-state
    and ckd.
    """
    show(ww.inspect(data, **options), as_json)
