"""A client's TLS settings, and what to tell the user when either side refuses a certificate."""

import functools
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any

from wearwire.wire.errors import DataError

# By OpenSSL's X509_V_ERR codes.
_ADVICE = {
    **dict.fromkeys(
        (9, 10), "check this machine's clock, and renew the certificate if it is right"
    ),
    **dict.fromkeys((62, 64), "the URL's host must be in the certificate's subjectAltName"),
    **dict.fromkeys(
        range(78, 95),
        "it or its authority breaks a rule of RFC 5280, which Python enforces from 3.13 on; make "
        'both again with the commands under "TLS" in docs/security.md',
    ),
}


class TlsSocket(ssl.SSLSocket):
    """Keeps the error that ended a read, which paho does not pass on.

    Under TLS 1.3 that is how a client learns that its certificate was refused.
    """

    failure: ssl.SSLError | None = None

    def read(self, *arguments: Any, **options: Any) -> bytes:
        try:
            return super().read(*arguments, **options)
        except ssl.SSLError as error:
            self.failure = error
            raise

    def send(self, *arguments: Any, **options: Any) -> int:
        try:
            return super().send(*arguments, **options)
        except (ConnectionError, ssl.SSLEOFError):
            # The broker has hung up already, and its reason may still be waiting to be read.
            with suppress(OSError):
                self.read()
            raise


# Loading the system's authorities is too slow to repeat for each device of a fleet.
@functools.cache
def client_context(
    ca_file: Path | None, cert_file: Path | None, key_file: Path | None
) -> ssl.SSLContext:
    """Verifies the certificate and the host name, by `ca_file` or else the system's CAs."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise DataError(f"{ca_file} cannot be read as a PEM certificate: {error}") from error
    context.sslsocket_class = TlsSocket
    if cert_file is not None:
        try:
            # Without a password OpenSSL would stop and ask for one at the terminal.
            context.load_cert_chain(cert_file, key_file, password="")
        except OSError as error:
            raise DataError(
                f"{cert_file} needs to be a PEM certificate, with its unencrypted key in "
                f"{key_file or 'the same file or in --key-file'}: {error}"
            ) from error
    return context


def refusal(error: OSError | None, broker: object) -> str | None:
    """Why a certificate was refused; None for any other failure, which waiting may cure."""
    if isinstance(error, ssl.SSLCertVerificationError):
        advice = _ADVICE.get(error.verify_code, "name its authority with --ca-file")
        return f"the certificate of {broker} is not trusted ({error.verify_message}); {advice}"
    _, _, alert = (getattr(error, "reason", None) or "").partition("_ALERT_")
    if "CERTIFICATE" in alert or alert == "UNKNOWN_CA":
        return (
            f"the broker at {broker} wants a client certificate that it trusts "
            f"({alert.lower().replace('_', ' ')}); give one with --cert-file and --key-file"
        )
    if alert == "HANDSHAKE_FAILURE":
        return (
            f"the broker at {broker} refused the TLS handshake: it wants a client certificate "
            "(--cert-file and --key-file), or has no cipher in common with this client"
        )
    return None
