"""`wearwire broker`."""

from contextlib import suppress
from typing import Any

import click

from wearwire.cli.link_options import credentials_option
from wearwire.cli.options import FILE, json_option, variable_option
from wearwire.cli.output import emit
from wearwire.mqtt.broker import ENGINES, local_broker
from wearwire.wire.errors import WearwireError

engine_option = variable_option(
    "--engine",
    "Which broker to run; auto is Mosquitto where it is installed, otherwise amqtt.",
    type=click.Choice(ENGINES),
    envvar="WEARWIRE_BROKER_ENGINE",
    default="auto",
)


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=1883, help="0 picks a free port.")
@click.option("--host", default="127.0.0.1", help="Any but loopback needs --credentials.")
@engine_option
@credentials_option
@click.option("--cert-file", "certificate", type=FILE, help="Serve TLS with this PEM chain.")
@click.option("--key-file", "key", type=FILE, help="The certificate's private key.")
@click.option("--client-ca-file", "client_ca", type=FILE, help="Require this CA's certificates.")
@json_option
def command(as_json: bool, **chosen: Any) -> None:
    """Run an MQTT broker until Ctrl-C. It prints its URL once it accepts connections."""
    with suppress(KeyboardInterrupt), local_broker(**chosen) as broker:
        found = {"url": broker.url, "engine": broker.engine, "port": broker.port, "pid": broker.pid}
        emit(found, as_json, f"{broker.engine} is listening at {broker.url}")
        raise WearwireError(f"{broker.engine} stopped with status {broker.process.wait()}")
