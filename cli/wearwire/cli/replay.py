"""`wearwire replay`."""

import functools
import sys
import time
from dataclasses import fields, replace
from typing import Any

import click
from click.core import ParameterSource

from wearwire.api.checks import parameter_of
from wearwire.cli.data_options import Options, data_options, load
from wearwire.cli.link_options import credentials_option, link_options
from wearwire.cli.main import INTERRUPTED
from wearwire.cli.options import (
    FILE,
    NEW_FOLDER,
    Command,
    Decorator,
    json_option,
    max_error_option,
    seed_option,
    stream_option,
)
from wearwire.cli.output import emit, log_to_stderr, note
from wearwire.cli.signals import run_until_signalled
from wearwire.mqtt.endpoint import Endpoint
from wearwire.replay.plan import Plan
from wearwire.replay.tally import Tally
from wearwire.wire.frame import Codec
from wearwire.wire.reports import Send
from wearwire.wire.schema import Role

PROGRESS_SECONDS = 2.0
LIVE_RATE = 50


def _speed(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    try:
        return None if text in (None, "max") else float(str(text))
    except ValueError:
        raise click.BadParameter(f"{text!r} is neither a number nor max") from None


def _option(name: str, metavar: str, kind: Any, text: str, **more: Any) -> Decorator:
    default = getattr(Plan, parameter_of(name))
    return click.option(name, metavar=metavar, type=kind, default=default, help=text, **more)


_PLAN_OPTIONS = (
    _option("--devices", "N", int, "Devices to deal rows to. Default: one, or one a subject."),
    _option(
        "--batch-rows",
        "N",
        int,
        "Readings in a full batch. Default: 64, or a second of a recording.",
    ),
    _option("--batch-age", "S", float, "Seconds after which a batch goes even if it is not full."),
    click.option(
        "--codec",
        type=click.Choice([codec.value for codec in Codec]),
        default=Codec.AUTO.value,
        envvar="WEARWIRE_CODEC",
        show_envvar=True,
        help="Send every frame through LZMA, or none; auto takes whichever coding is smallest.",
    ),
    max_error_option,
    _option("--speed", "X|max", str, "A multiple of recorded time, or flat out.", callback=_speed),
    _option("--rate", "N", float, "Readings a second, over the whole fleet."),
    _option("--repeat", "N", int, "Go through the data this many times."),
    _option("--label-delay", "S", float, "Seconds from readings to their labels; inf is the end."),
    _option("--unlabelled", "SHARE", float, "The share of readings that never get a label."),
    _option("--loss", "SHARE", float, "Lose this share of messages, in each direction."),
    _option("--delay", "S", float, "Delay messages by this many seconds, in each direction."),
    _option("--outage", "S", float, "Now and then, cut each device's link for this many seconds."),
    _option("--outage-every", "S", float, "The mean seconds between a device's outages."),
    _option(
        "--spool",
        "DIR",
        NEW_FOLDER,
        "Keep frames here until their receipts; the same command then resumes.",
        envvar="WEARWIRE_SPOOL",
        show_envvar=True,
    ),
    _option("--spool-bytes", "N", int, "The replay waits while the spool holds this much."),
    _option("--max-packet-bytes", "N", int, "The broker's limit; larger frames go in fragments."),
    credentials_option,
    stream_option,
    seed_option,
)


def plan_options(command: Command) -> Command:
    """Adds an option for each field of `Plan`, and passes only those that were given."""

    @functools.wraps(command)
    def with_chosen(**given: Any) -> None:
        source = click.get_current_context().get_parameter_source
        unset = {f.name for f in fields(Plan) if source(f.name) is ParameterSource.DEFAULT}
        command(**{name: value for name, value in given.items() if name not in unset})

    for option in reversed(_PLAN_OPTIONS):
        option(with_chosen)
    return with_chosen


@click.command()
@data_options()
@link_options
@plan_options
@click.option(
    "--live",
    is_flag=True,
    help=f"A pace to watch: a recording in real time, or else {LIVE_RATE} readings a second.",
)
@_option("--model", "FILE", FILE, "Each device scores its readings with this model, and alerts.")
@click.option(
    "--send",
    type=click.Choice([send.value for send in Send]),
    default=Send.ALL.value,
    help="With --model: every reading, the signal around what is suspicious, or only risks.",
)
@_option("--context", "S", float, "Seconds sent on each side of an event. Default: half a window.")
@json_option
def command(
    data: str, options: Options, endpoint: Endpoint, live: bool, as_json: bool, **chosen: Any
) -> None:
    """Replay DATA as a fleet of devices, until every batch has its receipt.

    A file goes flat out and `ward` in real time, unless --speed or --rate says otherwise.
    """
    from wearwire.replay.fleet import replay

    log_to_stderr()
    plan, loaded = Plan(**chosen), load(data, options)
    table = loaded.for_fleet(plan.devices, plan.seed).table
    if (live or table.rows is None) and not {"speed", "rate"} & chosen.keys():
        real_time = not live or any(column.rate for column in table.schema.columns)
        plan = replace(plan, speed=1.0) if real_time else replace(plan, rate=LIVE_RATE)
    named = table.schema.named
    is_recording = loaded.options.window or named(Role.TIME)
    if (plan.devices or 1) > 1 and is_recording and not (table.subjects or named(Role.RUN)):
        note("--devices cuts this recording into batches; without it, one device sends it whole")
    latest = shown = Tally()
    shown_at = time.monotonic()

    def show(tally: Tally) -> None:
        nonlocal latest, shown, shown_at
        latest = tally
        if tally.receipted > shown.receipted and time.monotonic() - shown_at >= PROGRESS_SECONDS:
            shown, shown_at = tally, time.monotonic()
            note(
                f"{tally.sent:,} readings sent, {tally.receipted:,} receipted, "
                f"{tally.connected:,} of {tally.devices:,} devices connected"
            )

    finished = run_until_signalled(replay(table, endpoint, plan, show)) is not None
    emit(latest.summary() | {"finished": finished}, as_json)
    if not finished:
        sys.exit(INTERRUPTED)
