"""`wearwire bind`."""

import click

from wearwire.cli.options import db_option, json_option, stream_option
from wearwire.cli.output import emit
from wearwire.cli.status import note_if_unheard
from wearwire.wire.topics import level


@click.command()
@click.argument("device")
@click.argument("subject", required=False)
@click.option("--many", is_flag=True, help="Trust each reading's own subject, as for a gateway.")
@db_option
@stream_option
@json_option
def command(
    device: str, subject: str | None, many: bool, db: str, stream: str, as_json: bool
) -> None:
    """From now on, count DEVICE's readings as SUBJECT's. With no SUBJECT, as its own name's."""
    from wearwire.store import spools
    from wearwire.store.database import Store

    for name in (stream, device, device if subject is None else subject):
        level(name)
    with Store(db) as store, store.write() as change:
        note_if_unheard(change, stream, device)
        spools.bind(change, stream, device, subject, many)
    emit({"stream": stream, "device": device, "subject": subject or device, "many": many}, as_json)
