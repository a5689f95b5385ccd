"""`simulate`: a broker, a worker and a fleet of devices on this machine. `demo` runs it."""

import asyncio
import math
import tempfile
import time
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from wearwire.api.checks import check_one_aim, false_alerts_an_hour, listed, public
from wearwire.api.held_out import all_of, cross_validated, hold_out
from wearwire.api.loading import Source, load
from wearwire.api.model import Model, load_model
from wearwire.api.results import Library, Part, Progress, Result, Section, cell
from wearwire.api.status import describe
from wearwire.evaluation.live import status
from wearwire.inference.limits import Limit
from wearwire.inference.states import State
from wearwire.models.methods import DEFAULT_METHOD
from wearwire.models.splits import FOLDS
from wearwire.mqtt.broker import RunningBroker, local_broker
from wearwire.mqtt.endpoint import Endpoint
from wearwire.mqtt.listening import listen
from wearwire.processes.commands import Child, standby
from wearwire.replay.fleet import Plan, Tally, replay
from wearwire.store.database import Store
from wearwire.store.status import alert_count, counts, latest_prediction, states
from wearwire.tables import Table
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError, WearwireError
from wearwire.wire.names import find_name
from wearwire.wire.schema import Role

# A live replay is paced to last about this long, unless real time is quicker.
LIVE_SECONDS = 180
# What is replayed of an endless stream, when it is not live.
ENDLESS_ROWS = 14_400
MEASURED = 1_000_000
# A live stream that never ends gets its labels this much later, when an episode has passed.
ENDLESS_LABEL_SECONDS = 120
FINISHING_SECONDS = 2


@dataclass(repr=False, eq=False)
class Simulation(Result):
    """What was sent, stored and scored. `to_dict()` has the keys of `replay` and of `status`.

    Where the replay was one stretch or a few subjects, `auc` is `evaluate`'s over all of them, with
    `auc_interval`. `served_auc` is always the replay's own.

    `to_frame()` is one row of those that are single values. See `simulate` for an example.
    """

    _found: dict[str, Any]
    library: Library = "pandas"

    def _facts(self) -> dict[str, Any]:
        return self._found

    def _parts(self) -> list[Part]:
        found, share = self._found, self._found["lzma_share"]
        ratio, median, slow = (
            found[k] for k in ("compression_ratio", "latency_p50", "latency_p99")
        )
        rows = [
            ("readings sent", found["sent"]),
            ("receipted", found["receipted"]),
            ("stored", found["readings"]),
            ("predictions", found["predictions"]),
            ("alerts", found["alerts"]),
            ("bytes in frames", found["frame_bytes"]),
            ("bytes published, with schemas", found["wire_bytes"]),
            ("frames smaller than CSV by", ratio and f"{ratio:.1f}x"),
            ("frames through LZMA", share if share is None else f"{share:.0%}"),
            ("latency, median", median and f"{median * 1000:.1f} ms"),
            ("latency, 99th percentile", slow and f"{slow * 1000:.1f} ms"),
        ]
        parts: list[Part] = [Section((), rows), *(s for g in found["cohorts"] for s in describe(g))]
        if found["auc_interval"]:
            auc, low, high = map(cell, (found["auc"], *found["auc_interval"]))
            title = "Those figures are of one held-out part. With each part held out in turn:"
            parts.append(Section((), [("AUC, as in evaluate", f"{auc} ({low} to {high})")], title))
        return parts


@public
def simulate(
    data: Source = "breast-cancer",
    model: Model | str | Path | None = None,
    *,
    method: str = DEFAULT_METHOD,
    budget: int | None = None,
    false_alerts: str | float | None = None,
    sensitivity: float | None = None,
    limit: str | Sequence[str] = (),
    folder: str | Path | None = None,
    engine: str = "auto",
    live: bool = False,
    port: int | None = None,
    progress: Progress | None = None,
    on_note: Callable[[str], None] = lambda line: None,
    on_result: Callable[[Simulation], None] = lambda result: None,
    **options: Any,
) -> Simulation:
    """Replay data as devices, through a real broker and worker, and measure what is served.

    It blocks until every reading has its receipt, in any thread and beside a running event loop.
    The processes that it starts end with it. Unless the rows are independent and shuffled, labels
    are sent late, which keeps the served AUC as honest as `evaluate`'s.

    Args:
        data: What `load` takes or returns.
        model: A model or its file, to serve while all the data is replayed. Default: train one
            on part of the data, and replay the rest.
        method: What to train, without `model`.
        budget: How many settings that training may try.
        false_alerts: The most false alerts for a subject, such as "1/h".
        sensitivity: Set the alert threshold to catch this share of positives.
        limit: One rule or several, such as "spo2 < 85 for 30s", that alert whatever the model says.
        folder: Keep the model and the store here. Default: a temporary folder.
        engine: The broker: "mosquitto", "amqtt" or "auto".
        live: Also serve the dashboard and retrain, go at a pace that a person can watch, and
            stay up until interrupted.
        port: The dashboard's. Default: any.
        progress: Called with the training's steps done, and its steps in all.
        on_note: Called with a line of text at each stage, such as the dashboard's address.
        on_result: Called with the result as soon as the replay has ended or is interrupted.
        **options: Data options as for `load`, and the options of `wearwire replay` with `_` for
            `-`, such as `devices`, `batch_rows`, `speed`, `loss` and `seed`.

    >>> done = simulate("breast-cancer", method="naive-bayes").to_dict()
    >>> done["sent"], done["predictions"], done["auc"] > 0.9
    (170, 170, True)
    """
    check_one_aim(allowed := false_alerts_an_hour(false_alerts), sensitivity)
    chosen = {f.name: options.pop(f.name) for f in fields(Plan) if f.name in options}
    paced = "speed" in chosen or "rate" in chosen
    chosen |= {name: Path(chosen[name]) for name in ("spool", "credentials") if chosen.get(name)}
    if chosen.get("speed") == "max":
        del chosen["speed"]
    plan = Plan(**chosen)
    if port and live:
        # A port that is taken should not come to light only after the training.
        listen("127.0.0.1", port, None).close()
    data = load(data, **options).for_fleet(plan.devices, plan.seed)
    limits = [Limit.parse(rule) for rule in listed(limit) if rule]
    for rule in limits:
        if find_name(rule.channel, data.table.schema.positions) is None:
            raise DataError(f"--limit {str(rule)!r} names no column of the data")
    model = load_model(model) if isinstance(model, str | Path) else model
    with ExitStack() as stack:
        folder = Path(
            folder or stack.enter_context(tempfile.TemporaryDirectory(prefix="wearwire-"))
        )
        if (folder / "wearwire.db").exists():
            raise DataError(f"{folder} holds an earlier run's store: give a new --dir")
        db = f"sqlite:///{(folder / 'wearwire.db').resolve()}"
        broker = stack.enter_context(local_broker(engine=engine))
        folder.mkdir(parents=True, exist_ok=True)
        # Their imports take seconds, which another core can spend during the training.
        children = [stack.enter_context(standby("worker", "wearwire.worker.service"))]
        if live:
            children.append(stack.enter_context(standby("dashboard", "wearwire.dashboard.app")))
        part = hold_out(data, plan.seed) if model is None else all_of(data, model.fitted)
        rest = part.replayed
        for line in part.notes:
            on_note(cell(line))
        if part.training is not None:
            from wearwire.models.alert_choice import NOTE
            from wearwire.models.training import train

            on_note(f"Training {method} on {len(part.training):,} examples.")
            model = Model(
                train(part.training, method, budget, plan.seed, progress, false_alerts=allowed)
            )
            for line in (line for line in model.notes if line.startswith(NOTE)):
                on_note(line)
        arguments = ["--broker", broker.url, "--db", db, "--seed", plan.seed]
        arguments += ["--sensitivity", sensitivity] * (sensitivity is not None)
        arguments += ["--false-alerts", allowed] * (allowed is not None)
        arguments += [f"--limit={rule}" for rule in limits]
        if model is not None:
            Model(model.fitted).save(model_path := folder / "model.wearwire")
            arguments += ["--model", model_path, *["--no-train"] * (not live)]
        if not live and isinstance(rest, Table) and rest.rows is None:
            rest = next(rest.batches(ENDLESS_ROWS))
        store = stack.enter_context(Store(db, create=True))
        children[0].start(*arguments)
        if live:
            page = children[1].start("--db", db, "--port", port or 0).ready()
            on_note(f"The dashboard is at {page['url']}")
            plan = plan if paced else _watchable(plan, rest)
        repeated = plan.repeat > 1 and rest.schema.named(Role.LABEL) is not None
        if not part.measurable:
            plan = replace(plan, unlabelled=1.0)
        elif (part.dependent or repeated) and "label_delay" not in chosen:
            plan = _with_late_labels(plan, rest, on_note)
        children[0].ready()
        on_note(f"Replaying through {broker.engine}. Ctrl-C ends the demo.")
        monitor, finished = _Monitor(store, children, broker, on_note), False
        resumable, plan = bool(plan.spool), replace(plan, spool=plan.spool or folder / "spool")
        with suppress(KeyboardInterrupt):
            _run(replay(rest, Endpoint.parse(broker.url), plan, monitor, resumable=resumable))
            finished = True
            _wait_until_finished(store)
        with store.read() as view:
            found = monitor.tally.summary() | status(view, None, MEASURED)
        found |= {"served_auc": found["auc"], "auc_interval": None}
        # With labels sent sooner, the replay measures the online learner, as folds do not.
        if finished and part.whole and found["auc"] is not None and "label_delay" not in chosen:
            on_note(
                "One part says little of the whole, so each is now held out in turn. "
                f"That takes up to {FOLDS} more trainings."
            )
            with suppress(KeyboardInterrupt):
                finished = False
                found |= cross_validated(part.whole, method, budget, plan.seed, progress)
                finished = True
        result = Simulation(found | {"finished": finished, "broker": broker.engine}, data.library)
        on_result(result)
        if not (finished or live):
            raise KeyboardInterrupt
        if finished and live:
            with suppress(KeyboardInterrupt):
                on_note("The replay is over. The dashboard stays up until Ctrl-C.")
                children[1].process.wait()
    return result


def _wait_until_finished(store: Store) -> None:
    """A device's word that it has finished gets no receipt, and takes the worker a moment."""
    deadline = time.monotonic() + FINISHING_SECONDS
    while time.monotonic() < deadline:
        with store.read() as view:
            if (counted := states(view))[State.FINISHED] == sum(counted.values()):
                return
        time.sleep(0.01)


def _with_late_labels(plan: Plan, rest: Table | Batch, on_note: Callable[[str], None]) -> Plan:
    """Labels come too late for the online learner to pass them on as risks."""
    delay, when = math.inf, "after the last reading"
    if isinstance(rest, Table) and rest.rows is None:
        delay = ENDLESS_LABEL_SECONDS / (plan.speed or 1)
        when = f"{delay:g} s after their readings"
    on_note(
        f"Labels, and so the AUC, come {when}, since one would give the next away. "
        "--label-delay changes that."
    )
    return replace(plan, label_delay=delay)


def _watchable(plan: Plan, rest: Table | Batch) -> Plan:
    """The plan at a pace that a person can watch."""
    if isinstance(rest, Table):
        return replace(plan, speed=1.0) if rest.rows is None else replace(plan, rate=100.0)
    subject, seconds = rest.schema.named(Role.SUBJECT), rest.seconds()
    if seconds is None or rest.schema.period is None:
        return replace(plan, rate=max(10.0, len(rest) / LIVE_SECONDS))
    longest = np.bincount(rest.levels(subject)[1]).max() if subject else len(rest)
    recorded = max(longest * rest.schema.period, float(np.ptp(seconds)))
    return replace(plan, speed=max(1.0, recorded / LIVE_SECONDS))


def _run(work: Coroutine[Any, Any, object]) -> None:
    """Run on a thread of its own, since the caller's may have an event loop, as a notebook's has.

    An interrupt cancels the work, which winds up before the interrupt goes on.
    """

    async def until_cancelled() -> None:
        with suppress(asyncio.CancelledError):
            await task

    def run_and_close() -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(until_cancelled())

    # Windows' default loop cannot watch paho's socket.
    loop = asyncio.SelectorEventLoop()
    task = loop.create_task(work)
    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(run_and_close).result()
        finally:
            if not task.done():
                loop.call_soon_threadsafe(task.cancel)


@dataclass
class _Monitor:
    """Keeps the replay's latest tally, checks on the servers, and gives a line each second."""

    store: Store
    children: list[Child]
    broker: RunningBroker
    on_note: Callable[[str], None]
    tally: Tally = Tally()  # noqa: RUF009 - it is frozen
    next_line: float = 0.0

    def __call__(self, tally: Tally) -> None:
        moved, self.tally = tally.receipted > self.tally.receipted, tally
        for child in self.children:
            child.check()
        if self.broker.process.poll() is not None:
            raise WearwireError("the broker has stopped")
        if not moved or time.monotonic() < self.next_line:
            return
        self.next_line = time.monotonic() + 1
        with self.store.read() as view:
            made, raised = counts(view)["predictions"], alert_count(view)
            latest = latest_prediction(view)
        line = f"{tally.sent:,} sent, {made:,} predictions, {raised:,} alert{'s' * (raised != 1)}"
        if latest is not None and latest.risk is not None:
            line += f"; {cell(latest.name)}: risk {latest.risk:.2f}"
        elif latest is not None and (probability := latest.probability) is not None:
            line += (
                f"; {cell(latest.name)}: {cell(latest.predicted)}, probability {probability:.2f}"
            )
        self.on_note(line)
