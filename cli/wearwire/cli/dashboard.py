"""`wearwire dashboard`."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from wearwire.cli.options import FILE, db_option, json_option
from wearwire.cli.output import emit, note
from wearwire.mqtt.listening import listen
from wearwire.wire.errors import DataError

if TYPE_CHECKING:
    from wearwire.store.database import Store

SHORTEST_TOKEN = 16
# A database server that was started at the same moment has this long to answer.
SERVER_SECONDS = 10


@click.command()
@db_option
@click.option("--port", type=click.IntRange(0, 65535), default=8050, help="0 picks a free port.")
@click.option("--host", default="127.0.0.1", help="Any but loopback needs a token.")
@click.option(
    "--token-file",
    type=FILE,
    envvar="WEARWIRE_TOKEN_FILE",
    show_envvar=True,
    help="A file that holds the token to ask for. WEARWIRE_TOKEN may hold it instead.",
)
@click.option("--allow-host", multiple=True, metavar="NAME", help="Another name to answer to.")
@json_option
def command(
    db: str,
    port: int,
    host: str,
    token_file: Path | None,
    allow_host: tuple[str, ...],
    as_json: bool,
) -> None:
    """Serve the live web page until Ctrl-C. It prints its URL once it accepts connections."""
    import uvicorn

    from wearwire.dashboard.app import Dashboard

    token = token_file.read_text("utf-8").strip() if token_file else os.getenv("WEARWIRE_TOKEN")
    if token is not None and len(token) < SHORTEST_TOKEN:
        raise DataError(f"the token needs at least {SHORTEST_TOKEN} characters")
    lacking = None if token else "the dashboard needs --token-file"
    with listen(host, port, lacking) as listener, await_store(db) as store:
        dashboard = Dashboard(store, lambda: server.should_exit)
        app = dashboard.app((host, *allow_host), token)
        config = uvicorn.Config(
            app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=3
        )
        server = uvicorn.Server(config)
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        with suppress(KeyboardInterrupt), dashboard.summarizer.running():
            emit({"url": url}, as_json, f"the dashboard is at {url}")
            server.run([listener])


def await_store(db: str) -> "Store":
    """The store, however long a worker takes to make it."""
    from wearwire.store.database import Store, StoreMissing, StoreUnavailable

    deadline, waiting = time.monotonic() + SERVER_SECONDS, False
    while True:
        try:
            return Store(db)
        except StoreMissing as missing:
            if not waiting:
                note(f"{missing}. Waiting for it; Ctrl-C ends the wait.")
            waiting = True
        except StoreUnavailable:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.2)
