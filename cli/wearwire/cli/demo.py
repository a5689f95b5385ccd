"""`wearwire demo`."""

import signal
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

import wearwire.api as ww
from wearwire.cli.broker import engine_option
from wearwire.cli.data_options import data_options, load
from wearwire.cli.options import json_option
from wearwire.cli.output import log_to_stderr, note, progress_bar, show
from wearwire.cli.replay import plan_options
from wearwire.cli.worker import sensitivity_option
from wearwire.models.methods import DEFAULT_METHOD, METHODS
from wearwire.replay.plan import Plan

if TYPE_CHECKING:
    from wearwire.tables import DataOptions


@click.command()
@data_options(default="breast-cancer")
@click.option("--once", is_flag=True, help="Replay at full speed, with no dashboard, and exit.")
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the model and the store here. Default: a temporary folder.",
)
@click.option("--method", type=click.Choice(list(METHODS)), default=DEFAULT_METHOD)
@click.option("--budget", type=int, help="Settings that the search may try.")
@click.option("--port", type=int, help="The dashboard's. Default: any.")
@sensitivity_option
@engine_option
@plan_options
@json_option
def command(
    data: str, options: "DataOptions", once: bool, plan: Plan, as_json: bool, **chosen: Any
) -> None:
    """Train on one part of DATA, start a broker, a worker and the dashboard, and replay the rest.

    DATA is a file, or `breast-cancer` (the default), or `ward`, a synthetic stream without end.
    Without --once the dashboard stays up until Ctrl-C.
    """
    log_to_stderr()
    # A shell starts a background job with SIGINT ignored, and a script may still stop it that way.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The demo has defaults of its own for the pace and the labels' delay.
    source = click.get_current_context().get_parameter_source
    chosen |= {k: v for k, v in vars(plan).items() if source(k) is not ParameterSource.DEFAULT}
    loaded = load(data, options)
    with progress_bar("Training") as progress:
        report = partial(show, as_json=as_json)
        ww.simulate(
            loaded, live=not once, progress=progress, on_note=note, on_result=report, **chosen
        )
