"""Values that many rows repeat. Each is stored once, and the rows hold its id.

Such a table has an `id`, a `checksum` to look a value up by, and then the value's columns. Two
workers may each add the same value, which is harmless and keeps neither waiting.

To learn whether a row is still used would take a scan of all frames. So retention retires all rows
at once, and later frames bring their own. In place of its checksum, a retired row has minus the id
of the last frame that may use it, and it is deleted with that frame.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Engine, Select, Table, bindparam, delete, func, select, update

from wearwire.store import rows
from wearwire.store.driver import Prepared
from wearwire.store.tables import block_kinds, frame_heads, frames, last_labels

Value = tuple[Any, ...]

_MOST_KEPT = 50_000
_TABLES = frame_heads, last_labels, block_kinds


@dataclass
class _Known:
    """The ids of committed rows. `witness` is one's table, id and checksum: all retire with it."""

    ids: dict[Table, dict[Value, int]] = field(default_factory=dict)
    witness: tuple[Table, int, int] | None = None


_KNOWN: WeakKeyDictionary[Engine, _Known] = WeakKeyDictionary()


def ids(db: Connection, table: Table, values: Sequence[Value]) -> list[int]:
    """Each value's id. Those that are new are added."""
    kept = _still_known(db)
    known = kept.ids.setdefault(table, {})
    if not (missing := {v: zlib.crc32(ascii(v).encode()) for v in values if v not in known}):
        return [known[value] for value in values]
    found: dict[Value, int] = {}
    for some in rows.in_parts(set(missing.values())):
        stored = db.execute(_by_checksum(table), {"checksums": some})
        found |= {row[2:]: row.id for row in stored}
    # Once this transaction has added rows, what it finds may yet be rolled back.
    if (own := found.keys() & missing) and db.info.get(table) is not db.get_transaction():
        known |= found
        kept.witness = table, found[value := own.pop()], missing[value]
    if new := [(checksum, *value) for value, checksum in missing.items() if value not in found]:
        db.info[table] = db.get_transaction()
        key, *fields = table.c.keys()
        found |= {r[2:]: r[0] for r in rows.add(db, table, tuple(fields), new, (key, *fields))}
    if len(known) > _MOST_KEPT:
        forget(db.engine)
    return [found.get(value) or known[value] for value in values]


def forget(engine: Engine) -> None:
    _KNOWN.pop(engine, None)


def prune(db: Connection, last: int) -> None:
    """Delete the rows retired with the frames up to `last`. Once none is left, retire the rest.

    It takes an exclusive transaction.
    """
    if all(db.scalar(select(t.c.id).where(t.c.checksum < -last).limit(1)) is None for t in _TABLES):
        newest = db.scalar(select(func.max(frames.c.id))) or last
        for table in _TABLES:
            db.execute(update(table).where(table.c.checksum >= 0).values(checksum=-newest))
            db.execute(delete(table).where(table.c.checksum.between(-last, -1)))
        forget(db.engine)


def _still_known(db: Connection) -> _Known:
    """Asks once in each transaction, since another worker may have retired the rows."""
    known = _KNOWN.get(db.engine)
    if known and known.witness and db.info.get(_Known) is not db.get_transaction():
        table, key, checksum = known.witness
        known = known if _checksum_of(table).run(db, id=key) == [(checksum,)] else None
    db.info[_Known] = db.get_transaction()
    _KNOWN[db.engine] = known = known or _Known()
    return known


@cache
def _checksum_of(table: Table) -> Prepared:
    return Prepared(select(table.c.checksum).where(table.c.id == bindparam("id")))


@cache
def _by_checksum(table: Table) -> Select[*tuple[Any, ...]]:
    return select(table).where(table.c.checksum.in_(bindparam("checksums", expanding=True)))
