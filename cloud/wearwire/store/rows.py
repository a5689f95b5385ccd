"""A step's many rows, written as plain tuples.

SQLAlchemy's work on each row's parameters would cost more than the database's on the row. So would
psycopg's, and PostgreSQL therefore gets all the rows as one JSON document.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any, TypeVar

from sqlalchemy import (
    ARRAY,
    JSON,
    ColumnElement,
    Connection,
    Select,
    Table,
    Update,
    any_,
    bindparam,
    func,
    select,
)

from wearwire.store import driver
from wearwire.store.driver import Rows

Key = TypeVar("Key", bound=int | str | tuple[object, ...])
Filtered = TypeVar("Filtered", Select[*tuple[Any, ...]], Update)
_AT_ONCE = 5000
_INSERTED_AT_ONCE = (256, 64, 32, 16, 8, 4, 2, 1)
# Bytes are spelled as a bytea. A SQL_ASCII database would refuse an escaped character.
_as_json = json.JSONEncoder(
    ensure_ascii=False,
    check_circular=False,
    separators=(",", ":"),
    default=lambda data: "\\x" + bytes.hex(data),
).encode


def save(db: Connection, table: Table, rows: Iterable[object], fields: tuple[str, ...]) -> None:
    """Write these attributes of each object to the row that has its `id`."""
    if not (values := list(map(attrgetter(*fields, "id"), rows))):
        return
    if db.dialect.name == "postgresql":
        changes = ", ".join(f'"{name}" = given."{name}"' for name in fields)
        statement = f"UPDATE {table.name} SET {changes} FROM {_given(table)}"
        where = f"WHERE {table.name}.id = given.id"
        for document in _documents((*fields, "id"), values):
            driver.execute(db, f"{statement} {where}", (document,))
        return
    for at in _json_positions(table, fields):
        values = [
            row if row[at] is None else (*row[:at], json.dumps(row[at]), *row[at + 1 :])
            for row in values
        ]
    driver.execute_many(db, _update(table, fields), values)


def change(db: Connection, table: Table, ids: Iterable[int], **values: float | None) -> None:
    """Give these rows all the same values."""
    for some in in_parts(ids):
        _change(table, tuple(values)).run(db, ids=some, **values)


def where_among(query: Filtered, column: ColumnElement[Any], parameter: str) -> dict[str, Filtered]:
    """By dialect, the statement for the rows whose `column` is in a list.

    The list goes as one value, or the database would plan the statement anew for each length.
    """
    items = func.json_each(bindparam(parameter, type_=JSON)).table_valued("value")
    return {
        "sqlite": query.where(column.in_(select(items.c.value))),
        "postgresql": query.where(column == any_(bindparam(parameter, type_=ARRAY(column.type)))),
    }


def add(
    db: Connection,
    table: Table,
    fields: tuple[str, ...],
    rows: Sequence[tuple[Any, ...]],
    returning: tuple[str, ...] = (),
) -> Rows:
    """Insert rows that hold no JSON. Other columns are left null, whatever their defaults."""
    # A failure undoes the whole transaction, so SQLite need copy no pages to undo one statement.
    verb = "INSERT OR FAIL" if db.dialect.name == "sqlite" else "INSERT"
    head = f"{verb} INTO {table.name} ({_quoted(fields)}) "
    tail = f" RETURNING {_quoted(returning)}" if returning else ""
    returned: Rows = []
    for source, values in _sources(db, table, fields, rows):
        returned += driver.execute(db, head + source + tail, values)
    return returned


def in_parts(values: Iterable[Key], size: int = _AT_ONCE) -> Iterator[list[Key]]:
    """The values in order, as few at a time as any database takes in one statement."""
    ordered = sorted(values)
    return (ordered[start : start + size] for start in range(0, len(ordered), size))


def _sources(
    db: Connection, table: Table, fields: tuple[str, ...], rows: Sequence[tuple[Any, ...]]
) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """For each of some INSERTs, the SQL that gives its rows, and the parameters."""
    if db.dialect.name == "postgresql":
        for document in _documents(fields, rows):
            yield f"SELECT {_quoted(fields)} FROM {_given(table)}", (document,)
        return
    marks, start = f"({','.join('?' * len(fields))})", 0
    # Few sizes, so that the driver's cache keeps every statement compiled.
    for size in _INSERTED_AT_ONCE:
        while len(some := rows[start : start + size]) == size:
            yield "VALUES " + ",".join([marks] * size), tuple(chain.from_iterable(some))
            start += size


def _given(table: Table) -> str:
    return f"json_populate_recordset(NULL::{table.name}, %s::json) AS given"


def _documents(fields: tuple[str, ...], rows: Sequence[tuple[Any, ...]]) -> Iterator[str]:
    for start in range(0, len(rows), _AT_ONCE):
        some = rows[start : start + _AT_ONCE]
        yield _as_json([dict(zip(fields, row, strict=True)) for row in some])


@cache
def _quoted(names: tuple[str, ...]) -> str:
    return ", ".join(f'"{name}"' for name in names)


@cache
def _json_positions(table: Table, fields: tuple[str, ...]) -> list[int]:
    return [at for at, name in enumerate(fields) if isinstance(table.c[name].type, JSON)]


@cache
def _update(table: Table, fields: tuple[str, ...]) -> str:
    changes = ", ".join(f'"{name}" = ?' for name in fields)
    return f"UPDATE {table.name} SET {changes} WHERE id = ?"


@cache
def _change(table: Table, fields: tuple[str, ...]) -> driver.Prepared:
    changes = table.update().values({name: bindparam(name) for name in fields})
    return driver.Prepared(where_among(changes, table.c.id, "ids"))
