"""DATA and the options that describe it, the same on every command."""

import functools
from typing import Any

import click

import wearwire.api as ww
from wearwire.api.checks import parameter_of
from wearwire.cli.options import Command, Decorator
from wearwire.cli.output import cell, note

Options = dict[str, Any]

MANY: dict[str, Any] = {"multiple": True}
OPTIONS: dict[str, tuple[str | None, str, dict[str, Any]]] = {
    "--label": ("COL", "The classes. Default: the last column, if it looks like classes.", {}),
    "--no-label": (None, "The table has no label.", {"is_flag": True, "default": None}),
    "--positive": (
        "VALUE",
        "The class whose probability is the risk. Repeat for any of several.",
        MANY,
    ),
    "--labels": ("FILE", "Labels from a file with subject, start, end and label.", {}),
    "--channel": ("NAME", "Read only this signal. Repeatable.", MANY),
    "--detect": ("qrs", "Find heartbeats in the ECG, in place of the annotated ones.", {}),
    "--subject": (
        "COL",
        "Whose reading each row is. For recordings, a pattern in their names.",
        {},
    ),
    "--run": ("COL", "A recording of a subject; time is ordered within it.", {}),
    "--time": ("COL", "When each reading was taken: numbers, dates or times of day.", {}),
    "--time-unit": ("UNIT", "ns, us, ms, s, min, h or d. Default: from the column's name.", {}),
    "--drop": ("COL", "Remove a column. Repeatable.", MANY),
    "--keep": ("COL", "Use a column as a feature though it looks like an id. Repeatable.", MANY),
    "--category": ("COL", "Read a column as categories, just as spelled. Repeatable.", MANY),
    "--missing": ("COL=VALUE", "A code for a missing cell; * is every feature. Repeatable.", MANY),
    "--where": ("EXPR", "Keep the rows for which this SQL condition holds.", {}),
    "--window": ("SPAN", "Models read windows of so many rows, or of a time such as 4s.", {}),
    "--stride": ("SPAN", "Rows, or a time such as 500ms, from one window to the next.", {}),
    "--horizon": ("SPAN", "Predict an episode that begins within this time, such as 6h.", {}),
    "--history/--no-history": (
        None,
        "Whether models read a subject's earlier rows. Default: if there are subjects over time.",
        {"default": None},
    ),
    "--independent": (
        None,
        "Each row is a real, separate case, whatever their order or likeness suggests.",
        {"is_flag": True, "default": None},
    ),
    "--skip": ("N", "Lines above the header. Default: found from the file.", {"type": int}),
    "--header/--no-header": (None, "Whether the first row holds names.", {"default": None}),
    "--delimiter": ("CHAR", "The separator, or the word tab, if it is not found.", {}),
    "--decimal": ("CHAR", "The decimal mark, where 1,234 could be read two ways.", {}),
    "--date-format": ("FORM", "Such as %d/%m/%Y, where 01/02/2024 could be read two ways.", {}),
    "--encoding": ("NAME", "For text that is not UTF-8, UTF-16 or Windows-1252.", {}),
    "--sheet": ("NAME", "A workbook's sheet. Default: the largest.", {}),
    "--spec": ("FILE", "A TOML file of these options. The command line overrides it.", {}),
}


def data_options(**argument: Any) -> Decorator:
    """Passes `data`, which may have a `default`, and the `options` that were given."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_options(**values: Any) -> Any:
            names = map(parameter_of, OPTIONS)
            given = {name: value for name in names if (value := values.pop(name)) not in (None, ())}
            return command(options=given, **values)

        for flag, (metavar, text, settings) in reversed(OPTIONS.items()):
            click.option(flag, metavar=metavar, help=text, **settings)(with_options)
        return click.argument("data", **argument)(with_options)

    return decorate


def load(data: str, options: Options) -> "ww.Data":
    """Open DATA, and tell the user how it was read."""
    loaded = ww.load(data, **options)
    for line in loaded.table.notes:
        note(cell(line))
    return loaded
