"""`wearwire export`."""

from itertools import chain
from pathlib import Path

import click

from wearwire.api.results import cell
from wearwire.cli.options import any_stream_option, db_option, json_option
from wearwire.cli.output import emit
from wearwire.cli.status import note_if_unheard
from wearwire.wire.rounding import bounds_of


@click.command()
@click.argument("what", type=click.Choice(["readings", "predictions", "alerts"]))
@db_option
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="A .csv, .tsv, .parquet or .arff file.",
)
@any_stream_option
@json_option
def command(what: str, db: str, out: Path, stream: str | None, as_json: bool) -> None:
    """Write a store's readings, predictions or alerts to a file."""
    from wearwire.dashboard.export import EXPORTS
    from wearwire.store.database import Store
    from wearwire.tables import write_table

    with Store(db) as store, store.read() as view:
        note_if_unheard(view, stream)
        batches = EXPORTS[what](view, stream)
        columns = (empty := next(batches)).schema.columns
        rows = write_table(out, chain([empty], batches))
    lines = [f"wrote {rows:,} {what} to {out}"] + [
        cell(f"{c.name} was rounded on the device, by at most {c.max_error} {c.unit or ''}".strip())
        for c in columns
        if c.max_error
    ]
    found = {"rows": rows, "out": str(out), "max_error": bounds_of(columns)}
    emit(found, as_json, "\n".join(lines))
