"""A step's many rows, written as plain tuples.

SQLAlchemy's work on each row's parameters would cost more than the database's on the row.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any, TypeVar

from sqlalchemy import JSON, Connection, Row, Table

Key = TypeVar("Key", bound=int | str | tuple[object, ...])
_AT_ONCE = 5000
_INSERTED_AT_ONCE = 256


def save(db: Connection, table: Table, rows: Iterable[object], fields: tuple[str, ...]) -> None:
    """Write these attributes of each object to the row that has its `id`."""
    if values := list(map(attrgetter(*fields, "id"), rows)):
        for at in _json_positions(table, fields):
            values = [
                row if row[at] is None else (*row[:at], json.dumps(row[at]), *row[at + 1 :])
                for row in values
            ]
        db.exec_driver_sql(f"{_update(table, fields, _mark(db))} = {_mark(db)}", values)


def change(db: Connection, table: Table, ids: Iterable[int], **values: float) -> None:
    """Give these rows all the same values."""
    for some in in_parts(ids):
        statement = _update(table, tuple(values), _mark(db))
        statement += f" IN ({','.join([_mark(db)] * len(some))})"
        db.exec_driver_sql(statement, (*values.values(), *some))


def add(
    db: Connection,
    table: Table,
    fields: tuple[str, ...],
    rows: Sequence[tuple[Any, ...]],
    returning: tuple[str, ...] = (),
) -> list[Row[*tuple[Any, ...]]]:
    """Insert rows that hold no JSON. Other columns are left null, whatever their defaults."""
    head = f"INSERT INTO {table.name} ({_quoted(fields)}) VALUES "
    marks = f"({','.join([_mark(db)] * len(fields))})"
    tail = f" RETURNING {_quoted(returning)}" if returning else ""
    returned: list[Row[*tuple[Any, ...]]] = []
    for start in range(0, len(rows), _INSERTED_AT_ONCE):
        some = rows[start : start + _INSERTED_AT_ONCE]
        statement = head + ",".join([marks] * len(some)) + tail
        result = db.exec_driver_sql(statement, tuple(chain.from_iterable(some)))
        returned += result.all() if returning else ()
    return returned


def in_parts(values: Iterable[Key], size: int = _AT_ONCE) -> Iterator[list[Key]]:
    """The values in order, as few at a time as any database takes in one statement."""
    ordered = sorted(values)
    return (ordered[start : start + size] for start in range(0, len(ordered), size))


def _mark(db: Connection) -> str:
    return "?" if db.dialect.name == "sqlite" else "%s"


def _quoted(names: tuple[str, ...]) -> str:
    return ", ".join(f'"{name}"' for name in names)


@cache
def _json_positions(table: Table, fields: tuple[str, ...]) -> list[int]:
    return [at for at, name in enumerate(fields) if isinstance(table.c[name].type, JSON)]


@cache
def _update(table: Table, fields: tuple[str, ...], mark: str) -> str:
    """The caller ends it with a test of the id."""
    changes = ", ".join(f'"{name}" = {mark}' for name in fields)
    return f"UPDATE {table.name} SET {changes} WHERE id"
