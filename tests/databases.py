"""Real databases. PostgreSQL runs on loopback, from a folder of its own."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from tests.support import free_port, need


class Postgres:
    def __init__(self, folder, password=None, fsync=False):
        """Without a password it trusts the local user; with one it is set up as compose sets it."""
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self.bin = Path(need(debian[-1] if debian else shutil.which("initdb"), "PostgreSQL")).parent
        self.folder, self.port, self._names = Path(folder), free_port(), itertools.count()
        # PostgreSQL refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        self._fsync = fsync
        self._environment = os.environ | {"PGPASSWORD": password or ""}
        login = ["--auth=trust"]
        if password:
            (self.folder / "password").write_text(password)
            login = ["--auth=scram-sha-256", f"--pwfile={self.folder / 'password'}"]
        self._run("initdb", "-U", "wearwire", "-E", "UTF8", "--no-sync", *login)
        self.start()

    def start(self):
        # With no fsync a commit still outlives the server, which is all that a test can kill.
        options = f"-c fsync={self._fsync} -h 127.0.0.1 -p {self.port} -k {self.folder}"
        self._run("pg_ctl", "start", "-w", "-l", self.folder / "log", "-o", options)

    def crash(self):
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def new_database(self, name=None):
        name = name or f"test{next(self._names)}"
        where = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "wearwire"]
        subprocess.run([self.bin / "createdb", *where, name], env=self._environment, check=True)
        return f"postgresql://wearwire@127.0.0.1:{self.port}/{name}"

    def new_schema(self):
        """As good as a database to a store, for a fraction of the files."""
        name, url = (
            f"test{next(self._names)}",
            f"postgresql://wearwire@127.0.0.1:{self.port}/postgres",
        )
        with psycopg.connect(url) as db:
            db.execute(f"CREATE SCHEMA {name}")
        return f"{url}?options=-csearch_path%3D{name}"

    def _run(self, program, *arguments):
        command = [self.bin / program, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)


@pytest.fixture(scope="session")
def postgres():
    with tempfile.TemporaryDirectory(prefix="wearwire-postgres-") as folder:
        server = Postgres(folder)
        yield server
        server.crash()


@pytest.fixture(params=["sqlite", "postgresql"])
def db_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'store.db'}"
    return request.getfixturevalue("postgres").new_schema()
