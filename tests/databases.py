"""Real databases. PostgreSQL runs on loopback, from a folder of its own."""

import itertools
import os
import re
import shutil
import subprocess
import tempfile
from functools import cached_property
from pathlib import Path

import psycopg
import pytest

from tests.support import free_port, need
from wearwire.store.database import Store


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

    def fill(self, url):
        """Copy an empty store into the new schema at `url`."""
        model, sql = self._empty_store
        with psycopg.connect(url) as db:
            db.execute(re.sub(rf"\b{model}\b", url.rpartition("%3D")[2], sql))

    @cached_property
    def _empty_store(self):
        url = self.new_schema()
        Store(url, create=True).engine.dispose()
        name = url.rpartition("%3D")[2]
        dump = [self.bin / "pg_dump", "--inserts", "--schema", name, url]
        sql = subprocess.run(dump, check=True, capture_output=True, text=True).stdout
        return name, re.sub(r"^(\\|CREATE SCHEMA).*", "", sql, flags=re.M)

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


@pytest.fixture(scope="session")
def empty_sqlite(tmp_path_factory):
    path = tmp_path_factory.mktemp("empty") / "store.db"
    Store(f"sqlite:///{path}", create=True).engine.dispose()
    return path


@pytest.fixture
def store_url(db_url, request):
    """An empty store. It is a copy, since the migrations take longer than most tests do."""
    if db_url.startswith("sqlite"):
        shutil.copy(request.getfixturevalue("empty_sqlite"), db_url.removeprefix("sqlite:///"))
    else:
        request.getfixturevalue("postgres").fill(db_url)
    return db_url
