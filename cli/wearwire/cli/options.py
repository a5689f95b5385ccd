"""Options that several commands share. Those that describe DATA are in `data_options`."""

import inspect
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from wearwire.api.checks import parameter_of
from wearwire.wire.topics import DEFAULT_STREAM

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)
NEW_FOLDER = click.Path(file_okay=False, path_type=Path)


def api_options(function: Command) -> Callable[..., Decorator]:
    """Makes options that take their default and help from the function's parameters."""

    def option(flag: str, metavar: str | None = None, kind: Any = None, **more: Any) -> Decorator:
        name = more.pop("name", parameter_of(flag))
        default = inspect.signature(function).parameters[name].default
        found = re.search(rf"^    {name}: (.*(\n {{8}}.*)*)", inspect.getdoc(function) or "", re.M)
        text = " ".join(found[1].split()) if found else ""
        derived = {"default": default, "help": text, "is_flag": default is False or None}
        if default == ():
            derived = {"multiple": True, "help": f"{text} Repeatable."}
        return click.option(flag, name, metavar=metavar, type=kind, **derived | more)

    return option


def variable_option(flag: str, text: str, **more: Any) -> Decorator:
    """An option that the variable WEARWIRE_NAME can set too."""
    more.setdefault("envvar", f"WEARWIRE_{parameter_of(flag).upper()}")
    more.setdefault("show_envvar", True)
    return click.option(flag, help=text, **more)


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


db_option = variable_option(
    "--db",
    "The store: FILE.db, sqlite:///FILE or postgresql://USER@HOST/NAME. "
    "WEARWIRE_DB_PASSWORD_FILE may name a file that holds the password.",
    metavar="URL",
    default="sqlite:///wearwire.db",
    callback=_store_url,
)
stream_option = variable_option(
    "--stream", "The stream that the readings belong to.", metavar="NAME", default=DEFAULT_STREAM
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


max_error_option = click.option(
    "--max-error",
    metavar="[COL=]E",
    multiple=True,
    envvar="WEARWIRE_MAX_ERROR",
    show_envvar=True,
    help="Round the features, or this one, so that no value moves by more than E in its own unit; "
    "repeatable.  [default: lossless]",
)
