"""`wearwire models`."""

from pathlib import Path

import click

from wearwire.cli.options import NEW_FILE, db_option, json_option
from wearwire.cli.output import emit, note, table

SHOWN = ("version", "stream", "method", "reason", "rows", "loss", "rival_loss")


@click.command()
@db_option
@click.option(
    "--serve", type=int, metavar="VERSION", help="Roll back, or forward, to this version."
)
@click.option(
    "--save",
    type=(int, NEW_FILE),
    metavar="VERSION FILE",
    help="Write a version as a model file.",
)
@json_option
def command(db: str, serve: int | None, save: tuple[int, Path] | None, as_json: bool) -> None:
    """List a store's model versions, or roll back to one. Workers follow within a second.

    `loss` is a new model's Brier score on recent rows, beside that of the model it had to beat.
    """
    from wearwire.api.checks import check_out
    from wearwire.store import versions
    from wearwire.store.database import Store

    with Store(db) as store:
        if save is not None:
            check_out(save[1], store.url.database or "", option="--save")
        if serve is not None:
            with store.write() as change:
                versions.serve(change, serve)
        with store.read() as view:
            if save is not None:
                save[1].write_bytes(versions.file(view, save[0]))
                note(f"wrote version {save[0]} to {save[1]}")
            found = versions.listing(view)
    states = [
        "serving" if m["serving"] else "kept" if m["promoted"] else "turned down" for m in found
    ]
    rows = [[*(m[key] for key in SHOWN), state] for m, state in zip(found, states, strict=True)]
    emit({"models": found}, as_json, table([*SHOWN, "state"], rows) if rows else "no model yet")
