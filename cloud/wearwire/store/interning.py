"""Values that many rows repeat. Each is stored once, and the rows hold its id.

Such a table has an `id`, a `checksum` to look a value up by, and then the value's columns. Its rows
never change. Two workers may each add the same value, which is harmless and keeps neither waiting.
"""

import zlib
from collections.abc import Sequence
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Engine, Select, Table, bindparam, select

from wearwire.store import rows

Value = tuple[Any, ...]

_MOST_KEPT = 50_000
# The ids of committed rows.
_KNOWN: WeakKeyDictionary[Engine, dict[Table, dict[Value, int]]] = WeakKeyDictionary()


def ids(db: Connection, table: Table, values: Sequence[Value]) -> list[int]:
    """Each value's id. Those that are new are added."""
    known = _KNOWN.setdefault(db.engine, {}).setdefault(table, {})
    if not (missing := {v: zlib.crc32(ascii(v).encode()) for v in values if v not in known}):
        return [known[value] for value in values]
    found: dict[Value, int] = {}
    for some in rows.in_parts(set(missing.values())):
        stored = db.execute(_by_checksum(table), {"checksums": some})
        found |= {row[2:]: row.id for row in stored}
    # Once this transaction has added rows, what it finds may yet be rolled back.
    if db.info.get(table) is not db.get_transaction():
        known |= found
    if new := [(checksum, *value) for value, checksum in missing.items() if value not in found]:
        db.info[table] = db.get_transaction()
        key, *fields = table.c.keys()
        found |= {r[2:]: r.id for r in rows.add(db, table, tuple(fields), new, (key, *fields))}
    if len(known) > _MOST_KEPT:
        forget(db.engine)
    return [found.get(value) or known[value] for value in values]


def forget(engine: Engine) -> None:
    _KNOWN.pop(engine, None)


@cache
def _by_checksum(table: Table) -> Select[*tuple[Any, ...]]:
    return select(table).where(table.c.checksum.in_(bindparam("checksums", expanding=True)))
