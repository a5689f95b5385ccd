"""Where a broker is, and how to prove who we are to it."""

import functools
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from wearwire.wire.errors import DataError

DEFAULT_URL = "mqtt://127.0.0.1:1883"
_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True)
class Endpoint:
    """A broker's address and a client's credentials. Its text never shows the password."""

    host: str
    port: int
    tls: bool = False
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    ca_file: Path | None = None

    @classmethod
    def parse(
        cls,
        url: str,
        *,
        username: str | None = None,
        password: str | None = None,
        ca_file: str | Path | None = None,
    ) -> Self:
        """Read `mqtt[s]://[USER[:PASSWORD]@]HOST[:PORT]`. The arguments win over the URL."""
        # The URL may hold a password, so neither this message nor a chained one quotes it.
        malformed = DataError(f"a broker's URL looks like {DEFAULT_URL} or mqtts://HOST:8883")
        try:
            parts = urlsplit(url)
            host, port = parts.hostname or "", parts.port
            host.encode("idna")
        except ValueError:
            raise malformed from None
        if parts.scheme not in _PORTS or not host or port == 0 or parts.path.strip("/"):
            raise malformed
        if ca_file is not None and parts.scheme != "mqtts":
            raise DataError(
                "a CA file was given, but the broker's URL does not start with mqtts://"
            )
        return cls(
            host,
            port or _PORTS[parts.scheme],
            parts.scheme == "mqtts",
            username or unquote(parts.username or "") or None,
            password or unquote(parts.password or "") or None,
            None if ca_file is None else Path(ca_file),
        )

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"

    def tls_context(self) -> ssl.SSLContext | None:
        """Verifies the certificate and the host name, by `ca_file` or else the system's CAs."""
        return _verifying_context(self.ca_file) if self.tls else None


# Loading the system's authorities is too slow to repeat for each device of a fleet.
@functools.cache
def _verifying_context(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise DataError(f"{ca_file} cannot be read as a PEM certificate: {error}") from error
