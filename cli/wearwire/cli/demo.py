"""`wearwire demo`."""

import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from wearwire.cli.broker import engine_option
from wearwire.cli.data_options import data_options
from wearwire.cli.main import INTERRUPTED
from wearwire.cli.options import json_option
from wearwire.cli.output import cell, emit, log_to_stderr, note, progress_bar, table
from wearwire.cli.replay import load_for_fleet, pace_was_chosen, plan_options
from wearwire.cli.signals import run_until_signalled
from wearwire.cli.status import describe
from wearwire.cli.worker import sensitivity_option
from wearwire.models.methods import DEFAULT_METHOD, METHODS
from wearwire.mqtt.listening import listen
from wearwire.processes.commands import Child, standby
from wearwire.replay.plan import Plan
from wearwire.replay.tally import Tally
from wearwire.tables import DataOptions, Table
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Role

if TYPE_CHECKING:
    from wearwire.store.database import Store

HELD_OUT = 0.3
# Subjects are few, and a page with only one shows little.
SUBJECTS_HELD_OUT = 0.4
# A live replay is paced to last about this long, unless real time is quicker.
LIVE_SECONDS = 180
# What --once replays of an endless stream.
ENDLESS_ROWS = 14_400
MEASURED = 1_000_000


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
@click.option("--budget", type=click.IntRange(1), help="Settings that the search may try.")
@click.option("--port", type=click.IntRange(0, 65535), help="The dashboard's. Default: any.")
@sensitivity_option
@engine_option
@plan_options
@json_option
def command(
    data: str,
    options: DataOptions,
    once: bool,
    folder: Path | None,
    method: str,
    budget: int | None,
    port: int | None,
    sensitivity: float,
    engine: str,
    plan: Plan,
    as_json: bool,
) -> None:
    """Train on one part of DATA, start a broker, a worker and the dashboard, and replay the rest.

    DATA is a file, or `breast-cancer` (the default), or `ward`, a synthetic stream without end.
    Without --once the dashboard stays up until Ctrl-C.
    """
    from wearwire.mqtt.broker import local_broker
    from wearwire.mqtt.endpoint import Endpoint
    from wearwire.replay.fleet import replay
    from wearwire.store.database import Store
    from wearwire.store.status import status

    log_to_stderr()
    if port and not once:
        # A port that is taken should not come to light only after the training.
        listen("127.0.0.1", port, None).close()
    source = load_for_fleet(data, options, plan.devices, plan.seed, not options.no_label)
    with ExitStack() as stack:
        folder = folder or Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="wearwire-"))
        )
        if (folder / "wearwire.db").exists():
            raise DataError(f"{folder} holds an earlier run's store: give a new --dir")
        db, model = f"sqlite:///{(folder / 'wearwire.db').resolve()}", folder / "model.wearwire"
        broker = stack.enter_context(local_broker(engine=engine))
        folder.mkdir(parents=True, exist_ok=True)
        # Their imports take seconds, which another core can spend during the training.
        worker = stack.enter_context(
            standby("worker", "wearwire.worker.service", "sklearn.pipeline")
        )
        children = [worker]
        if not once:
            children.append(stack.enter_context(standby("dashboard", "wearwire.dashboard.app")))
        arguments = ["--broker", broker.url, "--db", db, "--sensitivity", sensitivity]
        if options.no_label:
            rest: Table | Batch = source
        else:
            rest = _train(source, options, method, budget, plan.seed, model)
            arguments += ["--model", model, "--seed", plan.seed, *["--no-train"] * once]
        if once and isinstance(rest, Table) and rest.rows is None:
            rest = next(rest.batches(ENDLESS_ROWS))
        store = stack.enter_context(Store(db, create=True))
        worker.start(*arguments)
        if not once:
            page = children[1].start("--db", db, "--port", port or 0).ready()
            note(f"The dashboard is at {page['url']}")
            plan = _live(plan, rest)
        worker.ready()
        note(f"Replaying through {broker.engine}. Ctrl-C ends the demo.")
        progress = Progress(store, children, broker.process.poll)
        plan = replace(plan, spool=plan.spool or folder / "spool")
        finished = bool(
            run_until_signalled(replay(rest, Endpoint.parse(broker.url), plan, progress))
        )
        with store.read() as view:
            found = status(view, None, MEASURED)
        about = {"finished": finished, "broker": broker.engine}
        emit(progress.tally.summary() | found | about, as_json, _summary(progress.tally, found))
        if once and not finished:
            sys.exit(INTERRUPTED)
        if finished and not once:
            note("The replay is over. The dashboard stays up until Ctrl-C.")
            with suppress(KeyboardInterrupt):
                children[1].process.wait()


def _train(
    source: Table, options: DataOptions, method: str, budget: int | None, seed: int, out: Path
) -> Table | Batch:
    """Save a model of one part, and return the rest."""
    import numpy as np

    from wearwire.models import model_file
    from wearwire.models.dataset import Dataset, by_subject
    from wearwire.models.splits import holdout
    from wearwire.models.training import train

    whole = by_subject(source.read())
    examples = Dataset.of(whole, options.window, options.stride)
    for line in examples.notes:
        note(cell(line))
    rest: Table | Batch = source
    # An endless stream gives an earlier stretch to train on.
    if source.rows is not None:
        split = holdout(examples, SUBJECTS_HELD_OUT if source.subjects else HELD_OUT, seed)
        note(cell(split.reason))
        learn, test = split.folds[0]
        ends, length = examples.rows[test] + 1, options.window or 1
        edges = [np.bincount(at, minlength=len(whole) + 1) for at in (ends - length, ends)]
        held_out = np.cumsum(edges[0] - edges[1])[:-1] > 0
        examples, rest = examples.take(learn), whole.take(held_out)
    with progress_bar(f"Training {method} on {len(examples):,} examples") as progress:
        model = train(examples, method, budget, seed, progress)
    model_file.save(model, out)
    return rest


def _live(plan: Plan, rest: Table | Batch) -> Plan:
    """A pace that a person can watch."""
    if pace_was_chosen():
        return plan
    if isinstance(rest, Table):
        return replace(plan, speed=1.0) if rest.rows is None else replace(plan, rate=100.0)
    subject, seconds = rest.schema.named(Role.SUBJECT), rest.seconds()
    if seconds is None or rest.schema.period is None:
        return replace(plan, rate=max(10.0, len(rest) / LIVE_SECONDS))
    import numpy as np

    longest = np.bincount(rest.levels(subject)[1]).max() if subject else len(rest)
    recorded = max(longest * rest.schema.period, float(np.ptp(seconds)))
    return replace(plan, speed=max(1.0, recorded / LIVE_SECONDS))


class Progress:
    """Keeps the replay's latest tally, and prints a line now and then."""

    def __init__(
        self, store: "Store", children: list[Child], broker_status: Callable[[], int | None]
    ) -> None:
        self._store, self._children, self._broker_status = store, children, broker_status
        self._next = 0.0
        self.tally = Tally()

    def __call__(self, tally: Tally) -> None:
        from wearwire.store.status import alert_count, counts, latest_prediction

        moved, self.tally = tally.receipted > self.tally.receipted, tally
        for running in self._children:
            running.check()
        if self._broker_status() is not None:
            raise DataError("the broker has stopped")
        if not moved or time.monotonic() < self._next:
            return
        self._next = time.monotonic() + 1
        with self._store.read() as view:
            made, raised = counts(view)["predictions"], alert_count(view)
            latest = latest_prediction(view)
        line = f"{tally.sent:,} sent, {made:,} predictions, {raised:,} alert{'s' * (raised != 1)}"
        if latest is not None and latest.risk is not None:
            line += f"; {cell(latest.name)}: risk {latest.risk:.2f}, {cell(latest.predicted)}"
        note(line)


def _summary(tally: Tally, found: dict[str, Any]) -> str:
    ratio = tally.summary()["compression_ratio"]
    rows = [
        ("readings sent", tally.sent),
        ("receipted", tally.receipted),
        ("stored", found["readings"]),
        ("predictions", found["predictions"]),
        ("alerts", found["alerts"]),
        ("bytes in frames", tally.frame_bytes),
        ("bytes published, with schemas", tally.wire_bytes),
        ("frames smaller than CSV by", ratio and f"{ratio:.1f}x"),
        ("latency, median", tally.latency_p50 and f"{tally.latency_p50 * 1000:.1f} ms"),
        ("latency, 99th percentile", tally.latency_p99 and f"{tally.latency_p99 * 1000:.1f} ms"),
    ]
    return "\n\n".join([table((), rows), *map(describe, found["cohorts"])])
