"""`wearwire broker`."""

from contextlib import suppress
from pathlib import Path

import click

from wearwire.cli.link_options import FILE, credentials_option
from wearwire.cli.options import json_option
from wearwire.cli.output import emit
from wearwire.mqtt.broker import ENGINES, local_broker
from wearwire.wire.errors import WearwireError

engine_option = click.option(
    "--engine",
    type=click.Choice(ENGINES),
    envvar="WEARWIRE_BROKER_ENGINE",
    default="auto",
    show_envvar=True,
    help="Which broker to run; auto is Mosquitto where it is installed, otherwise amqtt.",
)


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=1883, help="0 picks a free port.")
@click.option("--host", default="127.0.0.1", help="Any but loopback needs --credentials.")
@engine_option
@credentials_option
@click.option("--cert-file", type=FILE, help="Serve TLS with this PEM certificate chain.")
@click.option("--key-file", type=FILE, help="The certificate's private key.")
@click.option("--client-ca-file", type=FILE, help="Require client certificates from this CA.")
@json_option
def command(
    port: int,
    host: str,
    engine: str,
    credentials: Path | None,
    cert_file: Path | None,
    key_file: Path | None,
    client_ca_file: Path | None,
    as_json: bool,
) -> None:
    """Run an MQTT broker until Ctrl-C. It prints its URL once it accepts connections."""
    with (
        suppress(KeyboardInterrupt),
        local_broker(
            port, engine, host, credentials, cert_file, key_file, client_ca_file
        ) as broker,
    ):
        found = {"url": broker.url, "engine": broker.engine, "port": broker.port, "pid": broker.pid}
        emit(found, as_json, f"{broker.engine} is listening at {broker.url}")
        raise WearwireError(f"{broker.engine} stopped with status {broker.process.wait()}")
