"""`wearwire train`."""

import ast
from typing import Any

import click

import wearwire.api as ww
from wearwire.cli.data_options import Options, data_options, load
from wearwire.cli.options import NEW_FILE, api_options, json_option, seed_option
from wearwire.cli.output import progress_bar, show
from wearwire.models.methods import METHODS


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


option = api_options(ww.train)
method_option = option("--method", kind=click.Choice(list(METHODS)), help="What to train.")
budget_option = option("--budget", "N", int)
false_alerts_option = option("--false-alerts", "RATE")
settings_option = option(
    "--set",
    "NAME=VALUE",
    multiple=True,
    callback=_parse_settings,
    help="Fix a setting, which is then not searched. Repeatable.",
)


@click.command()
@data_options()
@click.option("--out", metavar="MODEL", type=NEW_FILE, required=True, help="The file to write.")
@method_option
@budget_option
@settings_option
@false_alerts_option
@option("--scheduler", "ADDRESS")
@option(
    "--require",
    "RULE",
    help="Such as 'sensitivity>=0.9', or on alerts 'share_caught>=0.9'. A quarter of the data is "
    "held out, and unless it meets every rule nothing is saved and the exit code is 1. "
    "Repeatable.",
)
@option("--tries", "N", int)
@seed_option
@json_option
def command(data: str, options: Options, as_json: bool, **chosen: Any) -> None:
    """Tune a method on DATA, fit it, calibrate its risks and save the model."""
    try:
        with progress_bar(chosen["method"]) as progress:
            model = ww.train(load(data, options), progress=progress, **chosen)
    except ww.RequirementMissed as missed:
        show(missed.model, as_json)
        raise click.ClickException(str(missed)) from missed
    show(model, as_json)
