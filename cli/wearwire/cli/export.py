"""`wearwire export`."""

from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wearwire.api.results import cell
from wearwire.cli.options import NEW_FILE, any_stream_option, db_option, json_option
from wearwire.cli.output import emit, note
from wearwire.cli.status import note_if_unheard
from wearwire.wire.rounding import bounds_of

if TYPE_CHECKING:
    from sqlalchemy import Connection


@click.command()
@click.argument("what", type=click.Choice(["readings", "predictions", "alerts"]))
@db_option
@click.option(
    "--out",
    type=NEW_FILE,
    required=True,
    help="A .csv, .tsv, .parquet or .arff file. Readings also as .edf, .bdf or .hea (WFDB).",
)
@any_stream_option
@json_option
def command(what: str, db: str, out: Path, stream: str | None, as_json: bool) -> None:
    """Write a store's readings, predictions or alerts to a file."""
    from wearwire.dashboard.export import EXPORTS
    from wearwire.store.database import Store
    from wearwire.tables import write_table

    if out.suffix.lower() in (".edf", ".bdf") or out.suffix == ".hea":
        if what != "readings":
            raise click.UsageError(f"only readings can be written as {out.suffix}")
        return _export_records(db, out, stream, as_json)
    with Store(db) as store, store.read() as view:
        note_if_unheard(view, stream)
        if what == "readings":
            _note_withheld(view, stream)
        batches = EXPORTS[what](view, stream)
        columns = (empty := next(batches)).schema.columns
        rows = write_table(out, chain([empty], batches))
    lines = [f"wrote {rows:,} {what} to {out}"] + [
        cell(f"{c.name} was rounded on the device, by at most {c.max_error} {c.unit or ''}".strip())
        for c in columns
        if c.max_error
    ]
    channels = {c.name: {"unit": c.unit, "rate": c.rate} for c in columns if c.unit or c.rate}
    found = {"rows": rows, "out": str(out), "max_error": bounds_of(columns), "channels": channels}
    described = ", ".join(
        c.name + f" in {c.unit}" * bool(c.unit) + (f" at {c.rate:g} Hz" if c.rate else "")
        for c in columns
        if c.name in channels
    )
    return emit(found, as_json, "\n".join([*lines, *[cell(described)] * bool(channels)]))


def _note_withheld(view: "Connection", stream: str | None) -> None:
    from wearwire.store.status import counts

    if withheld := counts(view, stream)["withheld"]:
        note(f"devices withheld {withheld:,} readings, so the rest is no fair sample to train on")


def _export_records(db: str, out: Path, stream: str | None, as_json: bool) -> None:
    from wearwire.dashboard.export import readings_by_subject
    from wearwire.store.database import Store
    from wearwire.tables.recordings.writing.records import write_records

    with Store(db) as store, store.read() as view:
        note_if_unheard(view, stream)
        _note_withheld(view, stream)
        written = write_records(out, readings_by_subject(view, stream))
    files = list(map(str, written.files))
    more = f" and {len(files) - 1:,} more" * (len(files) > 1)
    lines = [f"wrote {written.rows:,} readings to {files[0]}{more}", *written.notes]
    lines += [f"{c} was rounded on the device, by at most {e}" for c, e in written.bounds.items()]
    lines += [
        f"{name} moved by up to {by:.3g} to fit the format" for name, by in written.moved.items()
    ]
    found = {"rows": written.rows, "out": str(out), "files": files}
    found |= {"max_error": written.bounds, "moved": written.moved, "notes": written.notes}
    emit(found, as_json, "\n".join(map(cell, lines)))
