"""Table rows as objects that a transaction reads, changes and writes back."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import TypeVar

from sqlalchemy import Connection, Table, Update, bindparam, update

Key = TypeVar("Key", bound=int | str | tuple[object, ...])
_AT_ONCE = 5000


def save(db: Connection, table: Table, rows: Iterable[object], fields: tuple[str, ...]) -> None:
    """Write these attributes of each object to the row that has its `id`."""
    values = [
        {"row_id": vars(row)["id"], **{name: vars(row)[name] for name in fields}} for row in rows
    ]
    if values:
        db.execute(_update(table), values)


def in_parts(values: Iterable[Key], size: int = _AT_ONCE) -> Iterator[list[Key]]:
    """The values in order, as few at a time as any database takes in one statement."""
    ordered = sorted(values)
    return (ordered[start : start + size] for start in range(0, len(ordered), size))


@cache
def _update(table: Table) -> Update:
    return update(table).where(table.c.id == bindparam("row_id"))
