"""Servers listen only on loopback unless they authenticate their clients."""

import ipaddress
import socket

from wearwire.wire.errors import DataError


def listen(host: str, port: int, lacking: str | None) -> socket.socket:
    """`lacking` says what this server would need to listen anywhere but on loopback."""
    try:
        family, *_, where = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        address = str(where[0])
        if lacking is not None and not ipaddress.ip_address(address).is_loopback:
            raise DataError(f"to listen on {host} {lacking}")
        return socket.create_server((address, port), family=family)
    except (OSError, UnicodeError) as error:
        raise DataError(
            f"cannot listen on port {port} of {host!r}; choose another --port or --host: {error}"
        ) from error
