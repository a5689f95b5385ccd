"""`wearwire status`."""

import sys
from typing import TYPE_CHECKING, Any

import click

from wearwire.api.status import describe
from wearwire.cli.options import any_stream_option, db_option, json_option
from wearwire.cli.output import cell, emit, note, table

if TYPE_CHECKING:
    from sqlalchemy import Connection

GAPS_SHOWN = SUBJECTS_SHOWN = 10
COUNTS = ("readings", "predictions", "learned", "quarantined", "devices", "alerts", "workers")


@click.command()
@db_option
@any_stream_option
@click.option(
    "--latest",
    type=click.IntRange(1),
    metavar="N",
    help="Measure the models on this many of the latest predictions.  [default: 100000]",
)
@click.option("--check", is_flag=True, help="Only count the workers, and exit 1 if none is alive.")
@json_option
def command(db: str, stream: str | None, latest: int | None, check: bool, as_json: bool) -> None:
    """Show a store's counts and live metrics."""
    from wearwire.evaluation.live import MEASURED, status
    from wearwire.store import quarantine
    from wearwire.store.database import Store
    from wearwire.store.gaps import Gap
    from wearwire.store.status import living_workers

    with Store(db) as store, store.read() as view:
        if check:
            emit({"workers": (workers := living_workers(view))}, as_json)
            sys.exit(0 if workers else 1)
        note_if_unheard(view, stream)
        found = status(view, stream, latest or MEASURED)
        refused = quarantine.latest(view, 1)
    lines = [table((), [(name, found[name]) for name in COUNTS])]
    lines += _subjects(found)
    if found["unscored"]:
        lines.append(
            f"{found['unscored']:,} readings are stored unscored: no model fits them, "
            "they hold none of its inputs, or they form no window."
        )
    if found["withheld"]:
        lines.append(
            f"{found['withheld']:,} more readings were scored on their devices, and withheld. "
            "The summaries that stand for them count as readings above."
        )
    if strays := sum(group["stray_labels"] for group in found["cohorts"]):
        lines.append(f"Labels of no class, which are stored and not learned: {strays:,}.")
    if found["waiting_frames"]:
        lines.append(f"{found['waiting_frames']:,} frames are stored and wait for an earlier one.")
    if gaps := found["gaps"]:
        shown = [f"  {Gap(**gap)}" for gap in gaps[:GAPS_SHOWN]]
        shown += ["  and more, which --json lists"] * (len(gaps) > GAPS_SHOWN)
        lines.append("\n".join([f"The store lacks {found['missing_frames']:,} frames:", *shown]))
    if any((backlog := found["alert_backlog"]).values()):
        lines.append(
            "Alerts still to be sent: {unpublished:,} to the broker, and {unposted:,} to the "
            "webhook, which has refused {refused:,} of them.".format(**backlog)
        )
    lines += [f"Last quarantined, from {cell(m['topic'])}: {cell(m['reason'])}" for m in refused]
    lines += [str(section) for group in found["cohorts"] for section in describe(group)]
    emit(found, as_json, "\n\n".join(lines))


def _subjects(found: dict[str, Any]) -> list[str]:
    lines = []
    if streams := found["unmonitored_streams"]:
        names = ", ".join(map(cell, streams[:SUBJECTS_SHOWN]))
        lines.append(
            "No worker is running with a link to the broker, so nobody is being monitored, "
            f"on the stream {names}."
        )
    for title, key in (("Subjects", "states"), ("Alerts", "alerts_by_kind")):
        if counts := [f"{count:,} {name}" for name, count in found[key].items() if count]:
            lines.append(f"{title}: {', '.join(counts)}.")
    if needy := found["attention"]:
        rows = [(own["subject"], own["state"], own["reason"] or "") for own in needy]
        more = "\nand more, which --json lists" * (len(rows) > SUBJECTS_SHOWN)
        lines.append(table(("subject", "state", "why"), rows[:SUBJECTS_SHOWN]) + more)
    return lines


def note_if_unheard(view: "Connection", stream: str | None, device: str | None = None) -> None:
    """A misspelt name would otherwise look like one with nothing to report."""
    from wearwire.store.status import streams_heard

    if stream is None:
        return
    if stream not in (streams := streams_heard(view)):
        others = f"; the store has {', '.join(map(repr, streams[:10]))}" * bool(streams)
        note(f"no reading has come on the stream {stream!r}{others}")
    elif device and stream not in streams_heard(view, device):
        note(f"no reading has come from {device!r} yet")
