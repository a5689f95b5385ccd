"""The statements that a worker runs many times a second, given straight to the database's driver.

SQLAlchemy still writes their SQL and converts their values. Its work on each execution, which is
left out here, would cost several times the database's.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import ColumnElement, Connection, Dialect, Select, UpdateBase
from sqlalchemy.engine.interfaces import DBAPICursor
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.compiler import SQLCompiler

Rows = list[tuple[Any, ...]]
Statement = Select[*tuple[Any, ...]] | UpdateBase


class Prepared:
    """A statement, or one for each dialect by its name, that is compiled on first use.

    Columns' defaults do not apply, and a list takes `rows.where_among` in place of `in_`.
    """

    def __init__(self, statement: Statement | Mapping[str, Statement]) -> None:
        self._statement = statement
        self._compiled: dict[str, _Compiled] = {}

    def run(self, db: Connection, **values: object) -> Rows:
        """The rows that it selects or returns, if any."""
        if (compiled := self._compiled.get(name := db.dialect.name)) is None:
            own = self._statement[name] if isinstance(self._statement, Mapping) else self._statement
            compiled = self._compiled[name] = _Compiled(own, db.dialect)
        with _cursor(db, compiled.sql) as cursor:
            cursor.execute(compiled.sql, compiled.parameters(values))
            return compiled.fetch(cursor, db.dialect)


def execute(db: Connection, sql: str, values: Sequence[object] = ()) -> Rows:
    """SQL and values as the driver takes them, and any rows as it gives them."""
    with _cursor(db, sql) as cursor:
        cursor.execute(sql, values)
        return list(cursor.fetchall()) if cursor.description else []


def execute_many(db: Connection, sql: str, rows: Rows) -> None:
    with _cursor(db, sql) as cursor:
        cursor.executemany(sql, rows)


class _Compiled:
    def __init__(self, statement: Statement, dialect: Dialect) -> None:
        compiled = statement.compile(dialect=dialect)
        assert isinstance(compiled, SQLCompiler)
        self.sql, self._order = compiled.string, compiled.positiontup
        binds = {name: bind for bind, name in compiled.bind_names.items()}
        self._constants = {name: bind.value for name, bind in binds.items() if not bind.required}
        writers = {
            n: b.type.dialect_impl(dialect).bind_processor(dialect) for n, b in binds.items()
        }
        self._writers = {name: write for name, write in writers.items() if write}
        self._columns: list[ColumnElement[Any]] = list(statement.exported_columns)
        self._readers: dict[int, Callable[[Any], Any]] | None = None

    def parameters(self, given: dict[str, Any]) -> Sequence[Any] | dict[str, Any]:
        values = self._constants | given
        for name, write in self._writers.items():
            values[name] = write(values[name])
        return values if self._order is None else [values[name] for name in self._order]

    def fetch(self, cursor: DBAPICursor, dialect: Dialect) -> Rows:
        if not self._columns:
            return []
        # How a column is converted may depend on the type that the database reports for it.
        if self._readers is None:
            described = enumerate(zip(self._columns, cursor.description, strict=True))
            self._readers = {
                at: read
                for at, (column, about) in described
                if (read := column.type.dialect_impl(dialect).result_processor(dialect, about[1]))
            }
        rows = list(cursor.fetchall())
        if not (rows and self._readers):
            return rows
        columns: list[Any] = list(zip(*rows, strict=True))
        for at, convert in self._readers.items():
            columns[at] = map(convert, columns[at])
        return list(zip(*columns, strict=True))


@contextmanager
def _cursor(db: Connection, sql: str) -> Iterator[DBAPICursor]:
    """In the connection's transaction. A failure raises what SQLAlchemy would, less the values."""
    failure = db.dialect.loaded_dbapi.Error
    try:
        cursor = db.connection.cursor()
        try:
            yield cursor
        finally:
            cursor.close()
    except failure as error:
        if db.dialect.is_disconnect(error, db.connection, None):
            # A rollback would fail and hide the cause. The idle connections are likely dead too.
            db.invalidate(error)
            db.engine.dispose()
        raise DBAPIError.instance(sql, None, error, failure, dialect=db.dialect) from error
