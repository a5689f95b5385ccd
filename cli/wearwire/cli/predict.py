"""`wearwire predict`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from wearwire.cli.data_options import data_options
from wearwire.cli.options import json_option
from wearwire.cli.output import cell, emit, note
from wearwire.cli.train import check_out

if TYPE_CHECKING:
    from wearwire.tables import DataOptions


@click.command()
@click.argument("model_path", metavar="MODEL")
@data_options
@click.option(
    "--out",
    metavar="FILE",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="Where the answers go: CSV, Parquet or ARFF, by extension.",
)
@json_option
def command(model_path: str, data: str, options: "DataOptions", out: Path, as_json: bool) -> None:
    """Score each row of DATA with MODEL, in the file's order.

    The model remembers its window and the --subject, --run, --time and --missing of training.
    """
    from wearwire.models import model_file
    from wearwire.models.scoring import answer, open_for
    from wearwire.tables import write_table

    check_out(out, data, model_path)
    model = model_file.load(model_path)
    table = open_for(model, data, options)
    batch, positions = table.read_with_positions()
    for line in (*table.notes, *model.inputs.check_values(batch)):
        note(cell(line))
    answers = answer(model, batch, positions)
    rows = write_table(out, [answers])
    scored = rows - int(answers.missing("risk").sum())
    emit({"rows": rows, "scored": scored, "threshold": model.threshold, "out": str(out)}, as_json)
