"""`wearwire worker`."""

import gc
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from wearwire.api.checks import check_one_aim, false_alerts_an_hour, parameter_of
from wearwire.cli.link_options import link_options
from wearwire.cli.options import (
    FILE,
    Decorator,
    Duration,
    db_option,
    json_option,
    seed_option,
    variable_option,
)
from wearwire.cli.output import emit, log_to_stderr
from wearwire.cli.signals import run_until_signalled
from wearwire.inference.limits import Limit
from wearwire.models.methods import METHODS
from wearwire.mqtt.endpoint import Endpoint
from wearwire.wire import topics
from wearwire.wire.time_units import rows_or_duration
from wearwire.worker.settings import Settings

COUNT = click.IntRange(1)
SHARE = click.FloatRange(0, 1, min_open=True)


def _option(flag: str, text: str, **more: Any) -> Decorator:
    default = getattr(Settings, parameter_of(flag))
    return variable_option(flag, text, default=default, show_envvar=False, **more)


def _span(ctx: click.Context, param: click.Parameter, text: str | None) -> int | str | None:
    return rows_or_duration(str(param.name), text)


def _web_address(_context: click.Context, _option: click.Parameter, url: str | None) -> str | None:
    try:
        if url is None or (urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname):
            return url
    except ValueError:
        pass
    raise click.BadParameter("give an http:// or https:// address")


class _Rule(click.ParamType[str]):
    name = "rule"
    envvar_list_splitter = ";"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return value.strip() and str(Limit.parse(value))


limit_option = variable_option(
    "--limit",
    "Alert on a rule such as 'spo2 < 85 for 30s', whatever the model says. Repeatable.",
    type=_Rule(),
    multiple=True,
    show_envvar=False,
)
sensitivity_option = _option(
    "--sensitivity", "Alert at the risk that this share of positives reach.", type=SHARE
)


@click.command()
@variable_option("--model", "Serve this model file. Without one the worker starts cold.", type=FILE)
@link_options
@db_option
@_option("--stream", "Serve only this stream. Default: every stream.", metavar="NAME")
@_option("--positive", "The class whose probability is the risk, if devices do not say.")
@_option(
    "--window", "On a cold start, windows of N readings or a time.", metavar="SPAN", callback=_span
)
@_option("--stride", "Readings or a time between windows.", metavar="SPAN", callback=_span)
@_option("--online", "The online learner.", type=click.Choice(["os-elm", "deep-os-elm"]))
@_option("--forget/--no-forget", "After a drift, keep only recent labels in the online learner.")
@_option("--blend/--no-blend", "Mix in the online learner once it has beaten the batch model.")
@_option("--train/--no-train", "Train batch models in the background.")
@_option("--method", "What a cold start trains.", type=click.Choice(list(METHODS)))
@_option("--budget", "Settings that a search may try.", type=COUNT, metavar="N")
@_option("--train-after", "Labels to wait for before training.", type=COUNT, metavar="N")
@_option("--retrain-every", "Train again this often, besides on drift.", type=Duration())
@_option(
    "--false-alerts",
    "The most false alerts for a subject, such as 1/h. Default: as the model was trained.",
    metavar="RATE",
    callback=lambda _context, _option, rate: false_alerts_an_hour(rate),
)
@sensitivity_option
@_option("--alert-threshold", "Alert at this served risk instead.", type=SHARE, metavar="RISK")
@limit_option
@_option("--silence", "Alert when a device has sent nothing for this long.", type=Duration())
@_option("--webhook", "Also POST each alert here, as JSON.", metavar="URL", callback=_web_address)
@_option("--publish-risks", "Publish every device's risks, not only JSON devices'.", is_flag=True)
@_option("--retention", "Delete readings older than this. Default: never.", type=Duration())
@_option("--lease", "How long a stalled worker keeps its partitions.", type=Duration(least=2))
@seed_option
@json_option
def command(model: Path | None, endpoint: Endpoint, db: str, as_json: bool, **chosen: Any) -> None:
    """Store, score and learn from the readings that arrive, until Ctrl-C.

    Prints one line once it is listening. Each option but --seed and --json can also be a
    variable, such as WEARWIRE_RETRAIN_EVERY. A duration is seconds, or such as 5m, 12h or 30d.
    """
    from threadpoolctl import threadpool_limits

    from wearwire.store.database import Store
    from wearwire.worker.registry import GivenModel
    from wearwire.worker.service import Service
    from wearwire.worker.worker import Worker

    limits = tuple(map(Limit.parse, filter(None, chosen.pop("limit"))))
    settings = Settings(**chosen, limits=limits)
    check_one_aim(settings.false_alerts, settings.sensitivity or settings.alert_threshold)
    if settings.stride and not settings.window:
        raise click.UsageError("--stride needs --window")
    if model and (settings.window or settings.positive):
        raise click.UsageError("a --model brings its own --window, --stride and --positive")
    topics.inbound(settings.stream, [])
    log_to_stderr()
    given = GivenModel(model) if model else None
    # A step's matrices are too small for threads to pay; more workers use more cores.
    with threadpool_limits(1), Store(db, create=True, patience=settings.lease) as store:
        about = {"broker": str(endpoint), "db": store.name}
        line = f"the worker is listening at {endpoint} and storing in {store.name}"
        service = Service(Worker(store, settings, given), endpoint)
        # Every full collection would otherwise go through all that the libraries have loaded.
        gc.freeze()
        # Once glibc has seen a block this large freed, it keeps a step's arrays' memory for the
        # next step. Otherwise it gives the pages back, and each step faults them in again.
        bytes(30 << 20)
        run_until_signalled(service.run(on_ready=lambda: emit(about, as_json, line)))
