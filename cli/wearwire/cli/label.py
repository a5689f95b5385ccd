"""`wearwire label`."""

import sys
from pathlib import Path

import click

from wearwire.cli.link_options import credentials_option, link_options
from wearwire.cli.main import INTERRUPTED
from wearwire.cli.options import json_option, stream_option
from wearwire.cli.output import emit, log_to_stderr, note
from wearwire.cli.signals import run_until_signalled
from wearwire.mqtt.credentials import role_of, sign_in
from wearwire.mqtt.endpoint import Endpoint
from wearwire.wire.errors import DataError
from wearwire.wire.time_units import TIME_UNITS


@click.command()
@click.argument("file")
@click.option("--label", metavar="COL", default="label", help="The column that holds the labels.")
@click.option(
    "--time-unit",
    type=click.Choice(list(TIME_UNITS)),
    default="s",
    help="The unit of start and end, where they are numbers.",
)
@click.option("--withdraw", is_flag=True, help="An empty label withdraws the one given before.")
@link_options
@credentials_option
@stream_option
@json_option
def command(
    file: str,
    label: str,
    time_unit: str,
    withdraw: bool,
    endpoint: Endpoint,
    credentials: Path | None,
    stream: str,
    as_json: bool,
) -> None:
    """Send labels that came later, or corrections, until a worker has receipted them.

    Each row of FILE has a label, and names one reading by device, epoch, seq and row, as
    `export` writes them; or a subject's readings by subject and, optionally, start, end and run.
    """
    from wearwire.replay.label_file import LabelFile, send_labels

    name = endpoint.username or "labeller"
    if role_of(name) != "labeller":
        raise DataError(f"{name!r} may not label; --username is a name that starts with labeller")
    log_to_stderr()
    labels = LabelFile(file, stream, label, TIME_UNITS[time_unit], withdraw)
    sending = send_labels(labels, sign_in(endpoint, name, credentials), name)
    if (traffic := run_until_signalled(sending)) is None:
        note("stopped before every label had its receipt; send the same file again")
        sys.exit(INTERRUPTED)
    counts = {"sent": traffic.sent, "receipted": traffic.receipted, "rejected": traffic.rejected}
    emit(counts | {"skipped": labels.skipped}, as_json)
