"""Where a broker is, and how to prove who we are to it."""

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
    cert_file: Path | None = None
    key_file: Path | None = None

    @classmethod
    def parse(
        cls,
        url: str,
        *,
        username: str | None = None,
        password: str | None = None,
        ca_file: str | Path | None = None,
        cert_file: str | Path | None = None,
        key_file: str | Path | None = None,
    ) -> Self:
        """Read `mqtt[s]://[USER[:PASSWORD]@]HOST[:PORT]`. The arguments win over the URL.

        `ca_file` is the authority that signed the broker's certificate. `cert_file` is this
        client's own certificate, and `key_file` its key if that file does not hold it.
        """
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
        if (ca_file or cert_file) and parts.scheme != "mqtts":
            raise DataError("a certificate was given, but the broker's URL is not mqtts://")
        if key_file and not cert_file:
            raise DataError("a key was given without its certificate; add --cert-file")
        return cls(
            host,
            port or _PORTS[parts.scheme],
            parts.scheme == "mqtts",
            username or unquote(parts.username or "") or None,
            password or unquote(parts.password or "") or None,
            *(Path(file) if file else None for file in (ca_file, cert_file, key_file)),
        )

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.tls else 'mqtt'}://{host}:{self.port}"
