"""Options that several commands share. Those that describe DATA are in `data_options`."""

import math
import os
from pathlib import Path
from typing import Any

import click

from wearwire.wire.topics import DEFAULT_STREAM

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object on standard output."
)
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, help="Seeds every random choice."
)


def _store_url(_context: click.Context, _option: click.Parameter, url: str) -> str:
    if path := os.environ.get("WEARWIRE_DB_PASSWORD_FILE"):
        os.environ["PGPASSWORD"] = Path(path).read_text("utf-8").strip()
    return url


db_option = click.option(
    "--db",
    metavar="URL",
    envvar="WEARWIRE_DB",
    default="sqlite:///wearwire.db",
    show_envvar=True,
    callback=_store_url,
    help="The store: FILE.db, sqlite:///FILE or postgresql://USER@HOST/NAME. "
    "WEARWIRE_DB_PASSWORD_FILE may name a file that holds the password.",
)
stream_option = click.option(
    "--stream",
    metavar="NAME",
    envvar="WEARWIRE_STREAM",
    default=DEFAULT_STREAM,
    show_envvar=True,
    help="The stream that the readings belong to.",
)
any_stream_option = click.option(
    "--stream", metavar="NAME", help="Only this stream. Default: every stream."
)


class Duration(click.ParamType[float]):
    """Seconds, or a number and a unit."""

    name = "duration"

    def __init__(self, least: float = 0.001) -> None:
        self._least = least

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        text, units = str(value), {"s": 1, "m": 60, "h": 3600, "d": 86_400}
        unit = text[-1:] if text[-1:] in units else ""
        try:
            seconds = float(text.removesuffix(unit)) * units.get(unit, 1)
        except ValueError:
            self.fail(f"{text!r} is not a duration such as 90, 5m, 12h or 30d", param, ctx)
        if not self._least <= seconds < math.inf:
            self.fail(f"give at least {self._least:g} seconds", param, ctx)
        return seconds
