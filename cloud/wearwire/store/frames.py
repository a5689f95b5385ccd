"""The record: every frame as it was received."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, bindparam, func, insert, select, true, union_all, update

from wearwire.store.rows import in_parts
from wearwire.store.tables import frames, spans, waiting
from wearwire.wire.batch import Batch
from wearwire.wire.frame import decode_many
from wearwire.wire.schema import Schema


class Stored(NamedTuple):
    """A stored frame. `late_labels`, once any has come, is every row's current label."""

    id: int
    source_id: int
    seq: int
    digest: bytes
    received_at: float
    rows: int
    offset: int
    position: int
    cohort_id: int | None
    scored: bool
    late_labels: list[str | None] | None
    payload: bytes


SELECT = select(*(frames.c[name] for name in Stored._fields))
_INSERT = insert(frames).returning(frames.c.source_id, frames.c.seq, frames.c.id)
_INSERT_SPANS = insert(spans)
_FINGERPRINTS = union_all(
    *(
        select(table.c.seq, table.c.fingerprint).where(
            table.c.source_id == bindparam("source"),
            table.c.seq.in_(bindparam(f"{table.name}_seqs", expanding=True)),
            table.c.digest.is_not(None),
        )
        for table in (frames, waiting)
    )
)
_RELABEL = update(frames).where(frames.c.id == bindparam("frame"))


def add(db: Connection, rows: Sequence[Mapping[str, Any]]) -> list[int]:
    """Insert frames, and return their ids in the same order."""
    ids = {(source, seq): frame for source, seq, frame in db.execute(_INSERT, rows)}
    return [ids[row["source_id"], row["seq"]] for row in rows]


def add_spans(db: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        db.execute(_INSERT_SPANS, rows)


def fingerprints(db: Connection, source_id: int, seqs: list[int]) -> dict[int, bytes]:
    """Those of the given frames that are stored, waiting or not."""
    wanted = {"source": source_id, "frames_seqs": seqs, "waiting_seqs": seqs}
    return {row.seq: row.fingerprint for row in db.execute(_FINGERPRINTS, wanted)}


def set_late_labels(db: Connection, labels: Mapping[int, list[str | None]]) -> None:
    if labels:
        rows = [{"frame": f, "late_labels": texts, "labelled": True} for f, texts in labels.items()]
        db.execute(_RELABEL, rows)


def with_ids(db: Connection, ids: Collection[int]) -> list[Stored]:
    return _among(db, SELECT, frames.c.id, ids)


def with_seqs(db: Connection, source_id: int, seqs: Collection[int]) -> list[Stored]:
    return _among(db, SELECT.where(frames.c.source_id == source_id), frames.c.seq, seqs)


def before(db: Connection, source_id: int, offset: int, rows: int) -> list[Stored]:
    """The frames that hold a source's last `rows` readings before `offset`."""
    own = frames.c.source_id == source_id
    first = db.scalar(
        select(func.max(frames.c.offset)).where(own, frames.c.offset <= offset - rows)
    )
    query = SELECT.where(own, frames.c.offset >= (first or 0), frames.c.offset < offset)
    return _fetch(db, query.order_by(frames.c.offset, frames.c.id))


def latest(
    db: Connection, cohort_id: int, rows: int | None, *, labelled: bool, since: int = 0
) -> list[Stored]:
    """A cohort's newest scored frames, oldest first: enough for `rows` readings, or all."""
    found: list[Stored] = []
    for has_labels in (True,) if labelled else (True, False):
        query = SELECT.where(
            frames.c.cohort_id == cohort_id,
            frames.c.labelled == has_labels,
            frames.c.id >= since,
            frames.c.scored == true(),
        )
        found += newest_first(db, query.order_by(frames.c.id.desc()), rows)
    return list(_enough(iter(sorted(found, reverse=True)), rows))[::-1]


def newest_first(db: Connection, query: Select[*tuple[Any, ...]], rows: int | None) -> list[Stored]:
    """The first frames of an ordered query, fetched only until they hold `rows` readings."""
    with db.execute(query.execution_options(yield_per=64)) as found:
        return list(_enough((Stored(*row) for row in found), rows))


def unpack(stored: Sequence[Stored], schema: Schema) -> Batch:
    return decode_many([frame.payload for frame in stored], schema)[0]


def _enough(newest_first: Iterator[Stored], rows: int | None) -> Iterator[Stored]:
    total = 0
    for frame in newest_first:
        yield frame
        total += frame.rows
        if rows is not None and total >= rows:
            return


def _among(
    db: Connection, query: Select[*tuple[Any, ...]], column: Any, values: Collection[int]
) -> list[Stored]:
    return sorted(f for some in in_parts(values) for f in _fetch(db, query.where(column.in_(some))))


def _fetch(db: Connection, query: Select[*tuple[Any, ...]]) -> list[Stored]:
    return [Stored(*row) for row in db.execute(query)]
