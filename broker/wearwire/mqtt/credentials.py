"""A folder of broker credentials.

`broker/passwords` (hashes) and `broker/acl` are what Mosquitto reads. `clients/USER.password`
is what one client needs. A user name is the client's name as it is spelled in a topic, and a
name that starts with one of `ROLES` has that role's rights; any other is a device.
"""

import base64
import hashlib
import secrets
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from wearwire.mqtt.endpoint import Endpoint
from wearwire.wire.errors import DataError
from wearwire.wire.topics import level

ROLES = ("worker", "labeller", "observer")
# Mosquitto's default rounds. The passwords are 192 random bits, so more rounds would add nothing.
_ROUNDS = 101
_SECRET_BYTES = 24


def password_file(folder: Path) -> Path:
    return folder / "broker" / "passwords"


def client_file(folder: Path, name: str) -> Path:
    return folder / "clients" / f"{level(name)}.password"


def read_password(path: Path) -> str:
    try:
        password = path.read_text("utf-8").strip("\r\n")
    except UnicodeError:
        password = ""
    if not password:
        raise DataError(f"{path} does not hold a password")
    return password


def sign_in(endpoint: Endpoint, name: str, folder: Path | None = None) -> Endpoint:
    """The endpoint as `name` uses it: with its password from `folder`, or the one given."""
    user = level(name)
    if folder is not None:
        if not client_file(folder, name).exists():
            raise DataError(f"{name!r} has no password in {folder}; run wearwire credentials issue")
        return replace(endpoint, username=user, password=read_password(client_file(folder, name)))
    if endpoint.password is not None and endpoint.username is None:
        return replace(endpoint, username=user)
    return endpoint


def role_of(name: str) -> str:
    return next((role for role in ROLES if name.startswith(role)), "device")


def issue(
    folder: Path, wanted: Sequence[tuple[str, str]], other_secrets: Iterable[str] = ()
) -> list[str]:
    """Give a password to each name that has none, and return those names.

    Each name comes with the role it is meant for, so that no device gets other rights by its name.
    Each of `other_secrets` that is absent is made too, as `NAME.secret`, for other services.
    """
    for name, role in wanted:
        level(name)
        if role_of(name) != role:
            rule = f"starts with {role!r}"
            if role == "device":
                rule = f"starts with none of {', '.join(ROLES)}"
            raise DataError(f"{name!r} cannot have the role {role}: such a name {rule}")
    secret_files = [folder / f"{level(name)}.secret" for name in other_secrets]
    for part in (folder, folder / "broker", folder / "clients"):
        part.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _editing(folder) as hashes:
        names = dict(wanted)
        new = [n for n in names if level(n) not in hashes or not client_file(folder, n).exists()]
        for name in new:
            password = secrets.token_hex(_SECRET_BYTES)
            _write_privately(client_file(folder, name), f"{password}\n")
            hashes[level(name)] = _hash(password)
        for path in secret_files:
            if not path.exists():
                _write_privately(path, f"{secrets.token_hex(_SECRET_BYTES)}\n")
    return new


def revoke(folder: Path, names: Iterable[str]) -> None:
    """Withdraw these names' passwords: all of them, or none if one is unknown."""
    if not password_file(folder).exists():
        raise DataError(f"{folder} holds no credentials")
    names = set(names)
    with _editing(folder) as hashes:
        for name in names:
            if hashes.pop(level(name), None) is None:
                raise DataError(f"{name!r} has no credentials in {folder}; nothing was revoked")
    for name in names:
        client_file(folder, name).unlink(missing_ok=True)


@contextmanager
def _editing(folder: Path) -> Iterator[dict[str, str]]:
    """The hashes by user, written back with the access rules afterwards."""
    path = password_file(folder)
    # A lock that works on every system, so that `issue` cannot undo a concurrent `revoke`.
    with closing(sqlite3.connect(folder / "lock", timeout=600)) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        lines = path.read_text("utf-8").splitlines() if path.exists() else []
        hashes = dict(line.split(":", 1) for line in lines if ":" in line)
        yield hashes
        _write_privately(path.with_name("acl"), _access_rules(hashes))
        # Last, because a running broker reloads both files when this one changes.
        _write_privately(path, "".join(f"{user}:{hashed}\n" for user, hashed in hashes.items()))


def _access_rules(users: Iterable[str]) -> str:
    packaged = files("wearwire.mqtt").joinpath("acl").read_text("utf-8")
    devices, *sections = packaged.split("\nuser ")
    rules = dict(section.split("\n", 1) for section in sections)
    return devices + "".join(
        f"\nuser {user}\n{rules[role_of(user)]}" for user in users if role_of(user) in rules
    )


def _hash(password: str) -> str:
    """As `mosquitto_passwd` writes it."""
    salt = secrets.token_bytes(12)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _ROUNDS)
    return f"$7${_ROUNDS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"


def _write_privately(path: Path, text: str) -> None:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as file:
        file.write(text)
    Path(file.name).replace(path)
