"""`wearwire demo`."""

import signal
from functools import partial
from typing import Any

import click

import wearwire.api as ww
from wearwire.cli.broker import engine_option
from wearwire.cli.data_options import Options, data_options, load
from wearwire.cli.options import NEW_FOLDER, json_option
from wearwire.cli.output import log_to_stderr, note, progress_bar, show
from wearwire.cli.replay import plan_options
from wearwire.cli.train import budget_option, false_alerts_option, method_option
from wearwire.cli.worker import limit_option, sensitivity_option


@click.command()
@data_options(default="breast-cancer")
@click.option("--once", is_flag=True, help="Replay at full speed, with no dashboard, and exit.")
@click.option("--dir", "folder", type=NEW_FOLDER, help="Keep the model and the store here.")
@method_option
@budget_option
@click.option("--port", type=int, help="The dashboard's. Default: any.")
@false_alerts_option
@sensitivity_option
@limit_option
@engine_option
@plan_options
@json_option
def command(data: str, options: Options, once: bool, as_json: bool, **chosen: Any) -> None:
    """Train on one part of DATA, start a broker, a worker and the dashboard, and replay the rest.

    DATA is a file, or `breast-cancer` (the default), or `ward`, a synthetic stream without end.
    Without --once the dashboard stays up until Ctrl-C.
    """
    log_to_stderr()
    # A shell starts a background job with SIGINT ignored, and a script may still stop it that way.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    loaded = load(data, options)
    with progress_bar("Training") as progress:
        report = partial(show, as_json=as_json)
        ww.simulate(
            loaded, live=not once, progress=progress, on_note=note, on_result=report, **chosen
        )
