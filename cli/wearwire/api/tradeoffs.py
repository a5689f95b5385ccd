"""`tradeoff`: what each way of sending costs, and what it catches."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wearwire.api.catches import Catches
from wearwire.api.checks import check_plot, listed, public
from wearwire.api.loading import Source, load
from wearwire.api.results import Library, Part, PlottedResult, Progress, Section
from wearwire.device.scorer import device_model
from wearwire.device.selector import check_context
from wearwire.inference.threads import one_thread
from wearwire.replay import choices
from wearwire.replay.choices import CLOUD, WAYS, Choice, Cost
from wearwire.replay.plan import Plan
from wearwire.replay.radios import with_own
from wearwire.replay.source import ChunkSource
from wearwire.tables import Table
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.frame import most_rows
from wearwire.wire.reports import Send
from wearwire.wire.rounding import bounded, parse_bounds, rounded
from wearwire.wire.schema import Role

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from wearwire.api.model import Model

# The default batches, in seconds, or in readings where those come more slowly.
BATCH_STEPS = (1, 10, 60)
# By default, subjects are added until the shortest batch has made this many frames.
FRAMES = 3_000
# A subject who alone has more than this many times enough is measured in part.
LONGEST = 2
COLUMNS = {
    "send": "send",
    "max error": "max_error",
    "batch s": "batch_seconds",
    "bytes/h": "bytes_per_hour",
    "wake-ups/h": "wakeups_per_hour",
    "share sent": "share_sent",
    "delay s": "delay_seconds",
    "caught": "caught",
    "with signal": "caught_with_signal",
    "false alerts": "false_alerts",
}
ESTIMATE = (
    "* marks the choices that nothing beats, over bytes, wake-ups, error, delay, caught, "
    "caught with signal and false alerts. Days are estimates from published radio figures, for a "
    "battery of {battery_mah:g} mAh that feeds the radio alone."
)


@dataclass(repr=False, eq=False)
class Tradeoff(PlottedResult):
    """What `tradeoff` measured. `to_frame()` has a row for each choice.

    `plot` draws each choice's bytes against its delay.

    Attributes:
        results: Those rows.
        notes: What was left out or assumed.
    """

    results: list[dict[str, Any]]
    _title: str
    _about: dict[str, Any]
    notes: Sequence[str] = ()
    library: Library = "pandas"

    _CAPTION = "Bytes against delay"

    def _draw(self) -> "Figure":
        from wearwire.replay.choices_plot import draw

        return draw(self.results, self._title)

    def _facts(self) -> dict[str, Any]:
        return self._about | {"results": self.results, "notes": self.notes}

    def _records(self) -> list[dict[str, Any]]:
        return [
            {key: value for key, value in result.items() if key != "estimated_battery_days"}
            | {f"estimated_days_{n}": d for n, d in result["estimated_battery_days"].items()}
            for result in self.results
        ]

    def _parts(self) -> list[Part]:
        about = self._about
        rows = [
            [
                "*" * r["unbeaten"],
                *map(r.get, COLUMNS.values()),
                *(
                    round(d) if 10 <= d < math.inf else d
                    for d in r["estimated_battery_days"].values()
                ),
            ]
            for r in self.results
        ]
        header = ["", *COLUMNS, *(f"{name} days" for name in about["radios"])]
        title = f"{about['subject_hours']:.3g} subject-hours"
        if about["events"] is not None:
            title += f", {about['events']:,} episodes, beats or cases to catch"
        return [Section(header, rows, title, ESTIMATE.format(**about))]


@dataclass
class _Totals:
    cost: Cost = field(default_factory=Cost)
    included: int = 0
    caught: int = 0
    with_signal: int = 0
    false_alerts: int = 0
    delays: list[float] = field(default_factory=list)


@public
@one_thread
def tradeoff(
    data: Source,
    model: "Model | str | Path",
    *,
    send: str | Iterable[str] = (),
    batch_seconds: float | Iterable[float] = (),
    max_error: float | str | Iterable[float | str] = (),
    context: float | None = None,
    radio: str | Iterable[str] = (),
    battery_mah: float = 200.0,
    max_rows: int | None = None,
    rate: float | None = None,
    plot: str | Path | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Tradeoff:
    """Measure what each way of sending costs in bytes, battery and delay, and what it catches.

    Bytes are counted from the frames that a device makes, with MQTT's headers and the receipts.

    Args:
        data: What `load` takes or returns. Use subjects that the model was not trained on.
        model: A model or its file.
        send: "cloud" (no model on the device), "all", "events" or "risks". Default: each.
        batch_seconds: A batch's length. Default: 1, 10 and 60 seconds, or so many slower readings.
        max_error: A bound to try beside lossless: E in the features' unit, or "COLUMN=E".
        context: Seconds sent on each side of an event's window. Default: half a window.
        radio: A radio of your own, as "NAME=MJ,UJ,UW": millijoules a wake-up, microjoules a byte
            and microwatts when idle.
        battery_mah: The battery's charge, at 3.7 V.
        max_rows: The most rows to use. Default: whole subjects, until the shortest batch has made
            3,000 frames, and of any one subject at most twice that.
        rate: One device's readings a second. Default: from the time, or else 1.
        plot: Also draw the results in this file, which is checked before the measuring.
        progress: Called with the steps done and the steps in all.
        **options: Data options, as for `load`.

    >>> import wearwire.api as ww
    >>> model = ww.train("breast-cancer", "naive-bayes")
    >>> result = tradeoff("breast-cancer", model, send=["all", "risks"], batch_seconds=60)
    >>> whole, risks = result.results
    >>> risks["bytes_per_hour"] < whole["bytes_per_hour"] / 5, risks["caught"] == whole["caught"]
    (True, True)
    """
    ways, errors = listed(send) or WAYS, [None, *dict.fromkeys(filter(None, listed(max_error)))]
    for way in set(ways) - set(WAYS):
        raise DataError(f"--send is one of {', '.join(WAYS)}, not {way!r}")
    for seconds in listed(batch_seconds):
        if not 0 < seconds < math.inf:
            raise DataError(f"--batch-seconds is above 0, not {seconds}")
    check_context(Send.EVENTS, context)
    if plot:
        check_plot(Path(plot))
    radios, fitted = with_own(listed(radio)), device_model(model)
    data, notes = load(data, **options), []
    table = data.table
    for error in errors:
        bounded(table.schema, error)
    period = 1 / rate if rate else table.schema.period
    if period is None:
        period = 1.0
        notes.append("One reading a second is assumed; --rate or --time changes that.")
    lengths = listed(batch_seconds) or [step * max(period, 1) for step in BATCH_STEPS]
    sizes = sorted({min(max(round(s / period), 1), most_rows(table.schema)) for s in lengths})
    tried = [
        Choice(way, error, size)
        for way, error, size in product(dict.fromkeys(ways), errors, sizes)
        if not (way == Send.RISKS and error)
    ]
    # Unrelated rows may be sorted, so that the first are unlike the rest.
    unrelated = not fitted.inputs.tail_rows and not table.schema.named(Role.TIME)
    stretch = min(sizes[-1], FRAMES * sizes[0]) if unrelated and not max_rows else None
    subjects = _subjects(table, max_rows, FRAMES * sizes[0], stretch)
    if not (rows := sum(map(len, subjects.values()))):
        raise DataError(f"{table.name} has no rows to measure")
    if rows != table.rows:
        which = f"{rows:,} of the {table.rows:,}" if stretch else f"The first {rows:,}"
        notes.append(f"{which} rows were measured; --max-rows changes that.")

    totals, events, labelled = {choice: _Totals() for choice in tried}, 0, False
    for done, (name, readings) in enumerate(subjects.items()):
        # A device scores the exact values, and the cloud those that it gets.
        scored = {None: Catches(fitted, readings)} | {
            error: Catches(fitted, rounded(readings, bounded(readings.schema, error)))
            for error in (errors[1:] if CLOUD in ways else ())
        }
        events, labelled = events + scored[None].events, labelled or scored[None].labelled
        for step, (choice, total) in enumerate(totals.items(), done * len(tried) + 1):
            catches = scored[choice.max_error if choice.send == CLOUD else None]
            sent = choices.send(choice, fitted, readings, catches.scores, context)
            total.cost.add(name, sent.batches)
            total.included += int(sent.included.sum())
            total.caught += catches.caught
            total.with_signal += catches.with_signal(sent)
            total.false_alerts += catches.false_alerts
            total.delays += catches.delays(sent, period).tolist()
            if progress:
                progress(step, len(subjects) * len(tried))
    if not labelled:
        notes.append("No example has a label, so nothing is known of what is caught; see --label.")

    hours = rows * period / 3600
    results = [
        _result(*pair, rows, period, events if labelled else None) for pair in totals.items()
    ]
    costs = np.array([_costs(result) for result in results])
    for result, own in zip(results, costs, strict=True):
        result["unbeaten"] = not ((costs <= own).all(axis=1) & (costs < own).any(axis=1)).any()
        result["estimated_battery_days"] = {
            name: each.days(battery_mah, result["wakeups_per_hour"], result["bytes_per_hour"])
            for name, each in radios.items()
        }
    about = {"data": table.name, "synthetic": table.schema.synthetic, "rows": rows}
    about |= {"subjects": len(subjects), "subject_hours": hours, "battery_mah": battery_mah}
    about |= {"events": events if labelled else None}
    about |= {"radios": {name: each._asdict() for name, each in radios.items()}}
    measured = Tradeoff(results, data.title, about, notes, data.library)
    if plot:
        measured.plot(plot)
    return measured


def _subjects(
    table: Table, max_rows: int | None, enough: int, stretch: int | None
) -> dict[str, Batch]:
    """The first subjects' readings by their devices' names, as `replay` would send them."""
    schema, found, rows = ChunkSource(table, Plan()).schema, {}, 0
    subject = schema.named(Role.SUBJECT)
    for readings in table.subject_batches():
        own = _part(readings, max_rows - rows if max_rows else LONGEST * enough, stretch)
        if len(own):
            name = str(own.take(slice(1)).texts(subject)[0]) if subject else "device-1"
            found[name], rows = replace(own, schema=schema), rows + len(own)
        if rows >= (max_rows or enough):
            break
    return found


def _part(readings: Batch, most: int, stretch: int | None) -> Batch:
    """The first `most` readings, or about as many in stretches from start to end."""
    if stretch is None or len(readings) <= most:
        return readings.take(slice(most))
    starts = np.linspace(0, len(readings) - stretch, most // stretch, dtype=np.intp)
    return readings.take(np.add.outer(starts, np.arange(stretch)).ravel())


def _result(
    choice: Choice, total: _Totals, rows: int, period: float, events: int | None
) -> dict[str, Any]:
    hours = rows * period / 3600
    catching = {
        "caught": total.caught,
        "share_caught": total.caught / events if events else None,
        "caught_with_signal": total.with_signal,
        "false_alerts": total.false_alerts,
        "false_alerts_per_subject_hour": total.false_alerts / hours,
    }
    bounds = parse_bounds(choice.max_error)
    return {
        "send": choice.send,
        "max_error": bounds.get(None, choice.max_error),
        "batch_seconds": round(choice.batch_rows * period, 6),
        "batch_rows": choice.batch_rows,
        "bytes_per_hour": total.cost.bytes / hours,
        "wakeups_per_hour": total.cost.frames / hours,
        "bytes": total.cost.bytes,
        "wire_bytes": total.cost.payload_bytes,
        "share_sent": total.included / rows,
        "delay_seconds": float(np.median(total.delays)) if total.delays else None,
        **(dict.fromkeys(catching) if events is None else catching),
    }


def _costs(result: dict[str, Any]) -> list[float]:
    """The less of each, the better. With no labels, the signal itself is all there is to gain."""
    error = max(parse_bounds(result["max_error"]).values(), default=0)
    delay = result["batch_seconds"] if result["delay_seconds"] is None else result["delay_seconds"]
    signal = result["share_sent"] if result["caught"] is None else result["caught_with_signal"]
    # A frame more or less at the ends of a stream is no reason to prefer a choice.
    wakeups = 1 / result["batch_seconds"]
    missed = -(result["caught"] or 0)
    return [result["bytes"], wakeups, error, delay, missed, -signal, result["false_alerts"] or 0]
