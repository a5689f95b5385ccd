"""The options of every command that connects to a broker."""

import functools
import os
from pathlib import Path
from typing import Any

from wearwire.cli.options import FILE, FOLDER, Command, variable_option
from wearwire.mqtt.credentials import read_password
from wearwire.mqtt.endpoint import DEFAULT_URL, Endpoint

credentials_option = variable_option(
    "--credentials", "The folder that `wearwire credentials issue` made.", type=FOLDER
)
_FILES = {
    "--password-file": "A file that holds the password. WEARWIRE_PASSWORD may hold it instead.",
    "--ca-file": "The authority behind the broker's certificate, if the system does not know it.",
    "--cert-file": "This client's PEM certificate, for a broker that requires one.",
    "--key-file": "That certificate's private key, if it is in a file of its own.",
}


def link_options(command: Command) -> Command:
    """Adds the broker's options, and passes them as `endpoint`."""

    @functools.wraps(command)
    def with_endpoint(broker: str, password_file: Path | None, **others: Any) -> None:
        password = read_password(password_file) if password_file else os.getenv("WEARWIRE_PASSWORD")
        own = {name: others.pop(name) for name in ("username", "ca_file", "cert_file", "key_file")}
        command(endpoint=Endpoint.parse(broker, password=password, **own), **others)

    for flag, text in reversed(_FILES.items()):
        variable_option(flag, text, type=FILE)(with_endpoint)
    variable_option("--username", "The broker's user.", metavar="NAME")(with_endpoint)
    text = "mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS."
    return variable_option("--broker", text, metavar="URL", default=DEFAULT_URL)(with_endpoint)
