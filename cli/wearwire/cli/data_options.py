"""DATA and the options that describe it, the same on every command."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

import click

import wearwire.api as ww
from wearwire.cli.output import cell, note

if TYPE_CHECKING:
    from wearwire.tables import DataOptions

Command = Callable[..., Any]

MANY: dict[str, Any] = {"multiple": True}
COUNT: dict[str, Any] = {"type": click.IntRange(min=1)}
OPTIONS: dict[str, tuple[str | None, str, dict[str, Any]]] = {
    "--label": ("COL", "The classes. Default: the last column, if it looks like classes.", {}),
    "--no-label": (None, "The table has no label.", {"is_flag": True, "default": None}),
    "--positive": ("VALUE", "The class whose probability is the risk.", {}),
    "--subject": ("COL", "Whose reading each row is.", {}),
    "--run": ("COL", "A recording of a subject; time is ordered within it.", {}),
    "--time": ("COL", "When each reading was taken: numbers, dates or times of day.", {}),
    "--time-unit": ("UNIT", "ns, us, ms, s, min, h or d. Default: from the column's name.", {}),
    "--drop": ("COL", "Remove a column. Repeatable.", MANY),
    "--keep": ("COL", "Use a column as a feature though it looks like an id. Repeatable.", MANY),
    "--category": ("COL", "Read a column as categories, just as spelled. Repeatable.", MANY),
    "--missing": ("COL=VALUE", "A code for a missing cell; * is every feature. Repeatable.", MANY),
    "--where": ("EXPR", "Keep the rows for which this SQL condition holds.", {}),
    "--window": ("N", "Models read windows of N consecutive rows.", COUNT),
    "--stride": ("N", "Rows from one window to the next.", COUNT),
    "--skip": ("N", "Lines above the header. Default: found from the file.", {"type": int}),
    "--header/--no-header": (None, "Whether the first row holds names.", {"default": None}),
    "--delimiter": ("CHAR", "The separator, or the word tab, if it is not found.", {}),
    "--decimal": ("CHAR", "The decimal mark, where 1,234 could be read two ways.", {}),
    "--date-format": ("FORM", "Such as %d/%m/%Y, where 01/02/2024 could be read two ways.", {}),
    "--encoding": ("NAME", "For text that is not UTF-8, UTF-16 or Windows-1252.", {}),
    "--sheet": ("NAME", "A workbook's sheet. Default: the largest.", {}),
    "--spec": ("FILE", "A TOML file of these options. The command line overrides it.", {}),
}


@overload
def data_options(command: Command, /) -> Command: ...
@overload
def data_options(*, default: str) -> Callable[[Command], Command]: ...
def data_options(command: Command | None = None, /, *, default: str | None = None) -> Any:
    """Passes `data` and `options`. Use it bare, or as `@data_options(default=NAME)`."""
    if command is None:
        return functools.partial(_decorate, default=default)
    return _decorate(command, None)


def load(data: str, options: "DataOptions") -> "ww.Data":
    """Open DATA, and tell the user how it was read."""
    loaded = ww.load(data, options)
    for line in loaded.table.notes:
        note(cell(line))
    return loaded


def _decorate(command: Command, default: str | None) -> Command:
    @functools.wraps(command)
    def with_options(*args: Any, **values: Any) -> Any:
        from wearwire.api.loading import merge_options

        names = (flag.partition("/")[0][2:].replace("-", "_") for flag in OPTIONS)
        given = {name: value for name in names if (value := values.pop(name)) not in (None, ())}
        return command(*args, options=merge_options(None, given), **values)

    for flag, (metavar, text, settings) in reversed(OPTIONS.items()):
        click.option(flag, metavar=metavar, help=text, **settings)(with_options)
    optional: dict[str, Any] = {} if default is None else {"default": default}
    return click.argument("data", **optional)(with_options)
