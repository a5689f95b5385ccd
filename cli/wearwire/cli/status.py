"""`wearwire status`."""

import sys
from collections.abc import Mapping
from typing import Any

import click

from wearwire.cli.options import any_stream_option, db_option, json_option
from wearwire.cli.output import cell, emit, table

COUNTS = ("readings", "predictions", "learned", "quarantined", "devices", "alerts", "workers")
MODELS = {
    "auc": "served risk",
    "batch_auc": "batch model",
    "online_auc": "online learner",
    "no_change_auc": "last label again",
}


@click.command()
@db_option
@any_stream_option
@click.option(
    "--latest",
    type=click.IntRange(1),
    default=100_000,
    metavar="N",
    help="Measure the models on this many of the latest predictions.",
)
@click.option("--check", is_flag=True, help="Only count the workers, and exit 1 if none is alive.")
@json_option
def command(db: str, stream: str | None, latest: int, check: bool, as_json: bool) -> None:
    """Show a store's counts and live metrics."""
    from wearwire.store.database import Store
    from wearwire.store.status import living_workers, status

    with Store(db) as store, store.read() as view:
        if check:
            emit({"workers": (workers := living_workers(view))}, as_json)
            sys.exit(0 if workers else 1)
        found = status(view, stream, latest)
    lines = [table((), [(name, found[name]) for name in COUNTS])]
    if found["unscored"]:
        lines.append(f"{found['unscored']:,} readings are stored unscored: no model fits them.")
    if found["waiting_frames"]:
        lines.append(f"{found['waiting_frames']:,} frames are stored and wait for an earlier one.")
    emit(found, as_json, "\n\n".join([*lines, *map(describe, found["cohorts"])]))


def describe(cohort: Mapping[str, Any]) -> str:
    """One cohort's metrics, for people."""
    version = cohort["model_version"]
    lines = [
        f"stream {cell(cohort['stream'])}{' (synthetic)' * cohort['synthetic']}, "
        f"{f'model version {version}' if version else 'no batch model'}: "
        f"{cohort['judged']:,} predictions, each made before its label was learned"
    ]
    rows = [(f"AUC, {title}", cohort[key]) for key, title in MODELS.items()]
    rows += [(name, cohort[name]) for name in ("sensitivity", "specificity", "accuracy")]
    if episodes := cohort["episodes"]:
        rows += [
            ("episodes caught", f"{episodes['caught']:,} of {episodes['episodes']:,}"),
            ("median delay, s", episodes["median_delay_seconds"]),
            ("false alerts a subject-hour", episodes["false_alerts_per_subject_hour"]),
            ("share under alert", episodes["share_under_alert"]),
        ]
    if shown := [row for row in rows if row[1] is not None]:
        lines.append(table((), shown))
    return "\n".join(lines)
