"""`wearwire credentials`."""

from pathlib import Path

import click

from wearwire.cli.data_options import Options, data_options, load
from wearwire.cli.options import NEW_FOLDER, json_option
from wearwire.cli.output import emit
from wearwire.mqtt import credentials
from wearwire.wire.errors import DataError

folder_option = click.option(
    "--dir",
    "folder",
    type=NEW_FOLDER,
    envvar="WEARWIRE_CREDENTIALS",
    default="credentials",
    show_envvar=True,
    help="The folder of credentials.",
)


@click.group()
def command() -> None:
    """Issue and revoke broker credentials."""


@command.command()
@folder_option
@click.option("--device", metavar="NAME", multiple=True, help="One device. Repeatable.")
@click.option("--devices", metavar="N", type=click.IntRange(1), help="device-1 to device-N.")
@click.option("--worker", metavar="NAME", multiple=True, help="Its name starts with worker.")
@click.option("--labeller", metavar="NAME", multiple=True, help="Its name starts with labeller.")
@click.option("--observer", metavar="NAME", multiple=True, help="Its name starts with observer.")
@click.option(
    "--secret", metavar="NAME", multiple=True, help="Also make NAME.secret, for another service."
)
@data_options(default="")
@json_option
def issue(
    folder: Path,
    devices: int | None,
    secret: tuple[str, ...],
    data: str,
    options: Options,
    as_json: bool,
    **named: tuple[str, ...],
) -> None:
    """Give a password to each name that has none; the others keep theirs.

    With DATA, the names include the devices that `replay` makes of it under the same options.
    A labeller may label any reading, and an observer may read alerts.
    """
    from wearwire.replay.assignment import device_names

    wanted = [(name, role) for role, names in named.items() for name in names]
    if data or devices:
        subjects = load(data, options).for_fleet(devices).table.subjects if data else ()
        wanted += [(name, "device") for name in device_names(subjects, devices)]
    if not wanted and not secret:
        raise DataError("name someone: DATA, --device, --devices, --worker, --labeller, --observer")
    new = credentials.issue(folder, wanted, secret)
    kept = len(dict(wanted)) - len(new)
    text = f"{len(new):,} issued and {kept:,} kept; each password is in {folder / 'clients'}"
    emit({"issued": new, "kept": kept, "dir": str(folder)}, as_json, text)


@command.command()
@click.argument("names", nargs=-1, required=True)
@folder_option
@json_option
def revoke(names: tuple[str, ...], folder: Path, as_json: bool) -> None:
    """Withdraw credentials. A running `wearwire broker` drops those clients at once."""
    credentials.revoke(folder, names)
    emit({"revoked": names}, as_json, f"{len(set(names)):,} revoked")
