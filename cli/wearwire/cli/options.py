"""Options that several commands share. Those that describe DATA are in `data_options`."""

import click

from wearwire.wire.topics import DEFAULT_STREAM

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object on standard output."
)
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Seeds every random choice."
)
db_option = click.option(
    "--db",
    metavar="URL",
    envvar="WEARWIRE_DB",
    default="sqlite:///wearwire.db",
    show_envvar=True,
    help="The store: sqlite:///FILE or postgresql://USER@HOST/NAME.",
)
stream_option = click.option(
    "--stream",
    metavar="NAME",
    envvar="WEARWIRE_STREAM",
    default=DEFAULT_STREAM,
    show_envvar=True,
    help="The stream that the readings belong to.",
)
