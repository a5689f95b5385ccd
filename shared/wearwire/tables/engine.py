"""One DuckDB database for one table: bounded in memory, spilling to a private folder."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from wearwire.wire.errors import WearwireError

BASE_MEGABYTES = 128
# DuckDB holds a few 256 kB blocks of every column that a query touches, in each thread.
MEGABYTES_PER_COLUMN = 2
MAX_THREADS = 2


class Engine:
    """In its SQL columns are numbered (`v0`, `v1`...), and users' text is only ever a `literal`."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="wearwire-"))
        self.connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": str(self.folder / "spill"),
                "threads": min(MAX_THREADS, os.cpu_count() or 1),
            }
        )
        self.close = weakref.finalize(self, _close, self.connection, self.folder, os.getpid())
        self.run("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        self.allow(columns=0)
        self._numbers = count()

    def allow(self, columns: int) -> None:
        """Bound memory by the table's width; its length does not count."""
        self._limit(BASE_MEGABYTES + MEGABYTES_PER_COLUMN * MAX_THREADS * columns)

    def _limit(self, megabytes: int) -> None:
        self._megabytes = megabytes
        self.connection.execute(f"SET memory_limit = '{megabytes}MB'")

    def seal(self) -> None:
        """From now on no query can open a file or an address."""
        self.run("SET enable_external_access = false")

    def scratch(self) -> Path:
        return self.folder / f"scratch-{next(self._numbers)}"

    def enum(self, values: Iterable[str]) -> str:
        """The name of a new ENUM type. A cast to one is a quick way to look text up."""
        name = f"enum{next(self._numbers)}"
        self.run(f"CREATE TYPE {name} AS ENUM (SELECT unnest([{literals(values)}]))")
        return name

    def run(self, sql: str, retries: int = 3) -> list[tuple[Any, ...]]:
        try:
            return self.connection.execute(sql).fetchall()
        except duckdb.OutOfMemoryException as error:
            if not retries:
                room = f"is there room in {self.folder.parent}? TMPDIR names another folder"
                raise WearwireError(f"the table does not fit ({cause(error)}); {room}") from error
        # Not every step can spill all that it holds, and the bound is tight on purpose.
        self._limit(2 * self._megabytes)
        return self.run(sql, retries - 1)

    def arrays(self, sql: str) -> list[NDArray[Any]]:
        """A result by column, masked where null. Safe from any thread."""
        with self.connection.cursor() as cursor:
            return [np.asanyarray(array) for array in cursor.execute(sql).fetchnumpy().values()]


def literal(text: str | Path) -> str:
    return "'" + str(text).replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def literals(texts: Iterable[str]) -> str:
    return ", ".join(map(literal, texts))


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def cause(error: duckdb.Error) -> str:
    """DuckDB's message, without the lines that quote our SQL."""
    return str(error).splitlines()[0]


def _close(connection: duckdb.DuckDBPyConnection, folder: Path, owner: int) -> None:
    # A forked child has neither the database's threads nor the right to its folder.
    if os.getpid() == owner:
        connection.close()
        shutil.rmtree(folder, ignore_errors=True)
