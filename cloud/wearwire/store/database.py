"""Opening a store, and its transactions."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from sqlalchemy import URL, Connection, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import (
    ArgumentError,
    DBAPIError,
    InterfaceError,
    InternalError,
    OperationalError,
)

from wearwire.store import driver, interning
from wearwire.store.tables import metadata, predictions
from wearwire.wire.errors import DataError, WearwireError

VERSION_TABLE = "wearwire_version"
# Each has a script in migrations/versions. The last is the current format.
REVISIONS = ("0001", "0002", "0003")
_LOCK = 0x7765617277697265
_SQLITE = "sqlite:///"
# PostgreSQL's insufficient_privilege, and invalid_schema_name for an empty search path.
_NOT_GRANTED = ("42501", "3F000")
# Its dependent_objects_still_exist, as when a migration drops a column that a user's view reads.
_DEPENDED_ON = "2BP01"


class StoreUnavailable(WearwireError):
    """The database cannot be reached or written to just now. Nothing was committed."""


class StoreMissing(DataError):
    """No worker has made the store yet."""


class Store:
    """A SQLite or PostgreSQL database in the current format."""

    def __init__(self, url: str, *, create: bool = False, patience: float = 20) -> None:
        """`patience` is how many seconds a stalled writer may keep the others waiting."""
        self.address, self.url = url, _parse(url)
        self._sqlite = self.url.get_backend_name() == "sqlite"
        public = self.url.set(drivername="postgresql", query={}).render_as_string()
        self.name = url if self._sqlite else public
        self._patience = patience
        if self._sqlite:
            _check_sqlite()
            self._find_file(create)
            options: dict[str, Any] = {"isolation_level": None, "timeout": patience}
        else:
            # Without a client encoding, a SQL_ASCII database returns its text as bytes.
            options = {"connect_timeout": 10, "client_encoding": "utf8"}
        # SQLAlchemy would otherwise quote the readings of a failed statement in its error.
        self.engine = create_engine(self.url, connect_args=options, hide_parameters=True)
        if self._sqlite:
            event.listen(self.engine, "connect", _set_up_sqlite)
        try:
            self._migrate(create)
        except DBAPIError as error:
            raise DataError(f"{self.name} is damaged or is not a store: {error.orig}") from error
        except WearwireError:
            self.engine.dispose()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.engine.dispose()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent view, which holds up no writer."""
        with self._transaction() as db:
            isolate = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            driver.execute(db, "BEGIN" if self._sqlite else isolate)
            yield db

    @contextmanager
    def write(self, *, exclusive: bool = True) -> Iterator[Connection]:
        """One transaction. Those not `exclusive` may run together, each on its own partitions."""
        try:
            with self._transaction() as db:
                self._lock(db, exclusive)
                yield db
        except BaseException:
            # The store may come back from a backup, with other ids.
            interning.forget(self.engine)
            raise

    def _lock(self, db: Connection, exclusive: bool) -> None:
        if self._sqlite:
            # SQLite would go on committing to a deleted file, and devices would drop their copies.
            if not self._file_is_there():
                raise StoreUnavailable(
                    f"{self.name} was moved, replaced or deleted while in use:"
                    " put it back, or start this command again"
                )
            driver.execute(db, "BEGIN IMMEDIATE")
        else:
            # On a large store the planner overrates small statements, and would compile them.
            driver.execute(
                db,
                "SELECT set_config('jit', 'off', true),"
                " set_config('idle_in_transaction_session_timeout',"
                f" '{int(self._patience * 1000)}', true),"
                f" pg_advisory_xact_lock{'' if exclusive else '_shared'}({_LOCK})",
            )

    @contextmanager
    def _transaction(self) -> Iterator[Connection]:
        try:
            with self.engine.begin() as db:
                yield db
        except DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            if getattr(error.orig, "sqlstate", "") == _DEPENDED_ON:
                detail = error.orig.diag.message_detail  # type: ignore[union-attr]
                raise DataError(
                    f"{self.name} cannot be upgraded: {'; '.join(detail.splitlines())}. Drop what"
                    " depends on it, start again, and then make that anew"
                ) from error
            if isinstance(error, OperationalError | InterfaceError | InternalError):
                raise StoreUnavailable(f"{self.name}: {cause}") from error
            if getattr(error.orig, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                raise DataError(f"{self.name} is damaged or is not a store: {cause}") from error
            if getattr(error.orig, "sqlstate", "") in _NOT_GRANTED:
                raise DataError(
                    f"{self.name}: {cause}. This user needs CREATE on the database or on a schema"
                    " in its search_path, and rights to any store that is there"
                ) from error
            raise

    def _find_file(self, create: bool) -> None:
        path = Path(self.url.database or "")
        if not path.exists():
            if not create:
                raise StoreMissing(f"there is no store at {path}: check --db, or start a worker")
            path.parent.mkdir(parents=True, exist_ok=True)
            # SQLite gives its journal the permissions of the database.
            path.touch(mode=0o600)
        self._path, self._opened = path.absolute(), path.stat()

    def _file_is_there(self) -> bool:
        try:
            return os.path.samestat(self._path.stat(), self._opened)
        except OSError:
            return False

    def _migrate(self, create: bool) -> None:
        with self.read() as db:
            revision = self._revision(db)
        if revision == REVISIONS[-1]:
            return
        if revision is None and not create:
            raise StoreMissing(f"{self.name} holds no store: check --db, or start a worker")
        from alembic import command
        from alembic.config import Config

        if self._sqlite:
            with self._transaction() as db:
                db.exec_driver_sql("PRAGMA journal_mode=WAL")
        with self.write() as db:
            if revision is None and not self._sqlite:
                self._prepare_postgresql(db)
            config = Config(attributes={"connection": db})
            config.set_main_option("script_location", "wearwire.store:migrations")
            command.upgrade(config, "head")

    def _prepare_postgresql(self, db: Connection) -> None:
        if (encoding := db.scalar(text("SHOW server_encoding"))) not in ("UTF8", "SQL_ASCII"):
            raise DataError(
                f"{self.name} is in {encoding}, which cannot hold every name and label:"
                " make the database with ENCODING 'UTF8'"
            )
        # From version 15, rights to a database do not cover its schema `public`. A schema with the
        # user's own name comes first in the default search path.
        if not db.scalar(text("SELECT has_schema_privilege(current_schema(), 'CREATE')")):
            db.execute(text("CREATE SCHEMA IF NOT EXISTS AUTHORIZATION CURRENT_USER"))

    def _revision(self, db: Connection) -> str | None:
        present = set(inspect(db).get_table_names())
        if VERSION_TABLE not in present:
            if clashes := sorted(present & {*metadata.tables, predictions.name}):
                raise DataError(f"{self.name} has another program's table {clashes[0]!r}")
            return None
        revision: str = db.scalar(text(f"SELECT version_num FROM {VERSION_TABLE}"))
        if revision not in REVISIONS:
            raise DataError(
                f"{self.name} is from a newer wearwire (format {revision}): upgrade to open it"
            )
        return revision


def _parse(url: str) -> URL:
    """A file's path is taken as it is written, so `%` and `?` are parts of its name."""
    is_path = url.endswith((".db", ".sqlite", ".sqlite3")) and "://" not in url
    if is_path or (url.startswith(_SQLITE) and url.removeprefix(_SQLITE) not in ("", ":memory:")):
        return URL.create("sqlite", database=url.removeprefix(_SQLITE))
    with suppress(ArgumentError, ValueError):
        if (parsed := make_url(url)).drivername in ("postgres", "postgresql", "postgresql+psycopg"):
            return parsed.set(drivername="postgresql+psycopg")
    raise DataError("--db takes sqlite:///FILE or postgresql://USER@HOST/NAME")


def _check_sqlite() -> None:
    """The store needs RETURNING, from 3.35, and the JSON functions, optional before 3.38."""
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(":memory:")) as probe:
        probe.execute("SELECT value FROM json_each('[]')")
        if sqlite3.sqlite_version_info >= (3, 35):
            return
    raise DataError(
        "a store needs SQLite 3.35 or later with its JSON functions, and this Python has"
        f" {sqlite3.sqlite_version}: use a newer build of Python, or --db postgresql://..."
    )


def _set_up_sqlite(connection: Any, _: object) -> None:
    connection.execute("PRAGMA synchronous=FULL")
    # Each device has a last page in several indexes, and a step changes them all. With room for
    # those, they are not read again, and go from the journal to the file once in many steps.
    connection.execute("PRAGMA cache_size=-32768")
    connection.execute("PRAGMA wal_autocheckpoint=4000")
