"""The options of every command that connects to a broker."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from wearwire.mqtt.credentials import read_password
from wearwire.mqtt.endpoint import DEFAULT_URL, Endpoint

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

credentials_option = click.option(
    "--credentials",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="WEARWIRE_CREDENTIALS",
    show_envvar=True,
    help="The folder that `wearwire credentials issue` made.",
)


def link_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the broker's options, and passes them as `endpoint`."""
    option = functools.partial(click.option, show_envvar=True)

    @option(
        "--broker",
        metavar="URL",
        envvar="WEARWIRE_BROKER",
        default=DEFAULT_URL,
        help="mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS.",
    )
    @option("--username", metavar="NAME", envvar="WEARWIRE_USERNAME", help="The broker's user.")
    @option(
        "--password-file",
        type=FILE,
        envvar="WEARWIRE_PASSWORD_FILE",
        help="A file that holds the password. WEARWIRE_PASSWORD may hold it instead.",
    )
    @option(
        "--ca-file",
        type=FILE,
        envvar="WEARWIRE_CA_FILE",
        help="The authority that signed the broker's certificate, if the system does not know it.",
    )
    @option(
        "--cert-file",
        type=FILE,
        envvar="WEARWIRE_CERT_FILE",
        help="This client's PEM certificate, for a broker that requires one.",
    )
    @option(
        "--key-file",
        type=FILE,
        envvar="WEARWIRE_KEY_FILE",
        help="That certificate's private key, if it is in a file of its own.",
    )
    @functools.wraps(command)
    def with_endpoint(
        broker: str,
        username: str | None,
        password_file: Path | None,
        **others: Any,
    ) -> None:
        password = read_password(password_file) if password_file else os.getenv("WEARWIRE_PASSWORD")
        files = {name: others.pop(name) for name in ("ca_file", "cert_file", "key_file")}
        endpoint = Endpoint.parse(broker, username=username, password=password, **files)
        command(endpoint=endpoint, **others)

    return with_endpoint
