"""Run a broker on this machine: Mosquitto where it is installed, otherwise amqtt."""

import ctypes
import importlib.util
import ipaddress
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

from wearwire.mqtt.credentials import password_file
from wearwire.mqtt.endpoint import Endpoint
from wearwire.mqtt.listening import listen
from wearwire.mqtt.open_files import allow_connections
from wearwire.processes.lifetime import child_process
from wearwire.wire.errors import DataError, WearwireError

log = logging.getLogger(__name__)

ENGINES = ("auto", "mosquitto", "amqtt")
START_SECONDS = 60
RELOAD_SECONDS = 0.2
APPARMOR_PROFILES = Path("/etc/apparmor.d")


@dataclass(frozen=True)
class RunningBroker:
    """A broker that is accepting connections."""

    url: str
    engine: str
    port: int
    process: subprocess.Popen[bytes] = field(repr=False)

    @property
    def pid(self) -> int:
        return self.process.pid


def find_mosquitto() -> str | None:
    # Debian and Homebrew install it in sbin, which is not on an ordinary user's PATH.
    folders = [os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin", "/opt/homebrew/sbin"]
    return shutil.which("mosquitto", path=os.pathsep.join(folders))


@contextmanager
def local_broker(
    port: int = 0,
    engine: str = "auto",
    host: str = "127.0.0.1",
    credentials: Path | None = None,
    certificate: Path | None = None,
    key: Path | None = None,
    client_ca: Path | None = None,
) -> Iterator[RunningBroker]:
    """A broker in a child process that ends with this one. Port 0 picks a free port.

    `credentials` is a folder that `wearwire.mqtt.credentials` made; changes to it take effect
    while the broker runs. With `certificate` and `key` the broker speaks only TLS, and with
    `client_ca` it also requires of each client a certificate that this authority signed.
    """
    if (certificate is None) != (key is None) or (client_ca and not certificate):
        raise DataError("TLS needs both --cert-file and --key-file")
    if credentials is not None and not password_file(credentials).exists():
        raise DataError(f"{credentials} holds no credentials; run wearwire credentials issue")
    engines = _engines(engine, secured=credentials is not None or certificate is not None)
    needs = (
        "the broker needs Mosquitto and --credentials; make them with wearwire credentials issue"
    )
    with listen(host, port, None if credentials else needs) as probe:
        address, port = probe.getsockname()[:2]
    allow_connections(1)

    reachable = address
    if ipaddress.ip_address(address).is_unspecified:
        host = reachable = "::1" if ":" in address else "127.0.0.1"

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wearwire-broker-")))
        settings = folder / "mosquitto.conf"
        output = stack.enter_context((folder / "log").open("wb"))
        tls = {"certfile": certificate, "keyfile": key, "cafile": client_ca}
        settings.write_text(_settings(address, port, credentials, tls), "utf-8")
        commands = {
            "mosquitto": [str(find_mosquitto()), "-c", str(settings)],
            "amqtt": [sys.executable, "-m", "wearwire.mqtt.embedded", address, str(port)],
        }
        if credentials is not None:
            loaded = password_file(credentials).stat()
        for engine in engines:
            started = child_process(
                commands[engine], temporary=folder, stdout=output, stderr=output, cwd=folder
            )
            with ExitStack() as attempt:
                if _listens(process := attempt.enter_context(started), reachable, port):
                    stack.push(attempt.pop_all())
                    break
            if engine == engines[-1]:
                raise WearwireError(_why_not(engine, folder))
            log.warning("%s. Going on with amqtt", _why_not(engine, folder))
        if credentials is not None:
            stack.enter_context(_reloading(process, password_file(credentials), loaded))
        yield RunningBroker(
            str(Endpoint(host, port, tls=certificate is not None)), engine, port, process
        )


def _engines(engine: str, secured: bool) -> list[str]:
    """The broker programs to try, in order."""
    if engine not in ENGINES:
        raise DataError(f"the broker's engine is one of {', '.join(ENGINES)}, not {engine!r}")
    usable = {
        "mosquitto": find_mosquitto(),
        "amqtt": not secured and importlib.util.find_spec("amqtt"),
    }
    if found := [name for name in usable if usable[name] and engine in (name, "auto")]:
        return found
    if engine == "mosquitto":
        raise DataError("Mosquitto is not installed; install it, or use --engine amqtt")
    if secured:
        raise DataError("credentials and TLS need Mosquitto; amqtt serves only loopback, openly")
    raise DataError('a broker needs Mosquitto, or the cloud extra: pip install ".[cloud]"')


def _settings(
    address: str, port: int, credentials: Path | None, tls: dict[str, Path | None]
) -> str:
    """The packaged settings, with this broker's listener and files."""
    passwords = credentials and password_file(credentials).resolve()
    ours = {
        "listener": f"{port} {address}",
        **{name: file and file.resolve() for name, file in tls.items()},
        "require_certificate": tls["cafile"] and "true",
        "password_file": passwords,
        "acl_file": passwords and passwords.with_name("acl"),
        "allow_anonymous": "false" if passwords else "true",
        "use_username_as_clientid": "true" if passwords else "false",
        # Run as root, Mosquitto would switch to a user who cannot read its private files.
        "user": "root",
    }
    packaged = files("wearwire.mqtt").joinpath("mosquitto.conf").read_text("utf-8").splitlines()
    lines = [f"{name} {value}" for name, value in ours.items() if value]
    return "\n".join([*lines, *(line for line in packaged if line.split(" ")[0] not in ours), ""])


def _listens(process: subprocess.Popen[bytes], address: str, port: int) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((address, port), timeout=1):
            return True
        time.sleep(0.01)
    return False


def _why_not(engine: str, folder: Path) -> str:
    said = " ".join((folder / "log").read_text(errors="replace").split()).rstrip(".")
    reason = f"the broker, {engine}, did not start: {said or 'it gave no reason'}"
    if engine == "mosquitto" and (profile := next(APPARMOR_PROFILES.glob("*mosquitto"), None)):
        reason += (
            f". AppArmor confines it: in {profile.parent / 'local' / profile.name}, let it read"
            f" {folder.parent}/wearwire-broker-*/* and any credentials and certificates"
        )
    return reason


@contextmanager
def _reloading(
    process: subprocess.Popen[bytes], passwords: Path, loaded: os.stat_result
) -> Iterator[None]:
    """Have Mosquitto reload whenever the password file changes."""
    stopped = threading.Event()

    def watch(loaded: os.stat_result) -> None:
        while not stopped.wait(RELOAD_SECONDS):
            with suppress(FileNotFoundError):
                found = passwords.stat()
                if (found.st_ino, found.st_mtime_ns) != (loaded.st_ino, loaded.st_mtime_ns):
                    loaded = found
                    _reload(process)

    threading.Thread(target=watch, args=[loaded], daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def _reload(mosquitto: subprocess.Popen[bytes]) -> None:
    """Mosquitto reads its files again, and drops the clients whose passwords no longer match."""
    if sys.platform == "win32":
        # Windows has no SIGHUP, so Mosquitto waits on a named event there.
        kernel, modify_state = ctypes.windll.kernel32, 2
        event = kernel.OpenEventW(modify_state, False, f"mosq{mosquitto.pid}_reload")
        kernel.SetEvent(event)
        kernel.CloseHandle(event)
    else:
        mosquitto.send_signal(signal.SIGHUP)
