"""`wearwire train`."""

import ast
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import wearwire.api as ww
from wearwire.cli.data_options import data_options, load
from wearwire.cli.options import json_option, seed_option
from wearwire.cli.output import progress_bar, show
from wearwire.models.methods import DEFAULT_METHOD, METHODS

if TYPE_CHECKING:
    from wearwire.tables import DataOptions


def _parse_settings(
    _: click.Context, __: click.Parameter, pairs: tuple[str, ...]
) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"it takes NAME=VALUE, as in C=10, not {pair!r}")
        try:
            spelled = {"true": "True", "false": "False", "null": "None"}.get(text, text)
            settings[name] = ast.literal_eval(spelled)
        except (ValueError, SyntaxError):
            settings[name] = text
    return settings


settings_option = click.option(
    "--set",
    "settings",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_parse_settings,
    help="Fix one of the method's settings, which is then not searched. Repeatable.",
)


@click.command()
@data_options
@click.option(
    "--out",
    metavar="MODEL",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The model file to write.",
)
@click.option("--method", type=click.Choice(list(METHODS)), default=DEFAULT_METHOD)
@click.option(
    "--budget",
    type=int,
    help="How many settings the search may try. Each method has its own default.",
)
@settings_option
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler to spread the work over.")
@click.option(
    "--require",
    metavar="RULE",
    multiple=True,
    help="Such as 'sensitivity>=0.9'. A quarter of the data is held out, and unless it meets "
    "every rule nothing is saved and the exit code is 1. Repeatable.",
)
@click.option("--tries", type=int, default=3, help="The most models that --require trains.")
@seed_option
@json_option
def command(data: str, options: "DataOptions", as_json: bool, **chosen: Any) -> None:
    """Tune a method on DATA, fit it, calibrate its risks and save the model."""
    try:
        with progress_bar(chosen["method"]) as progress:
            model = ww.train(load(data, options), progress=progress, **chosen)
    except ww.RequirementMissed as missed:
        show(missed.model, as_json)
        raise click.ClickException(str(missed)) from missed
    show(model, as_json)
