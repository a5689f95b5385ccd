"""The record: every frame as it was received."""

import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import (
    Connection,
    Row,
    Select,
    bindparam,
    case,
    null,
    select,
    true,
    union_all,
    update,
)

from wearwire.store import heads, interning
from wearwire.store.driver import Prepared
from wearwire.store.rows import add as add_rows
from wearwire.store.rows import in_parts, where_among
from wearwire.store.schemas import Schemas
from wearwire.store.tables import (
    frame_heads,
    frames,
    last_labels,
    pruned_frames,
    spans,
    waiting,
)
from wearwire.wire.attribution import Binding
from wearwire.wire.batch import Batch


class StoredFrame(NamedTuple):
    """A stored frame. `late_labels`, once any has come, is every row's current label."""

    id: int
    spool_id: int
    seq: int
    digest: bytes
    received_at: float
    rows: int
    offset: int
    position: int
    subject: str
    many_subjects: bool
    group_id: int | None
    scored: bool
    late_labels: list[str | None] | None
    left_out: bytes | None
    payload: bytes

    @classmethod
    def of(cls, row: Row[*tuple[Any, ...]]) -> "StoredFrame":
        """From a row of `SELECT`."""
        *fields, before, after, body = row
        return cls._make((*fields, heads.join(fields[_SEQ], fields[_ROWS], before, after, body)))

    @property
    def binding(self) -> Binding:
        return Binding(self.subject, self.many_subjects)


class NewFrame(NamedTuple):
    """A frame to store. A frame of labels has no model group, and a `late` one fills a gap."""

    spool_id: int
    seq: int
    digest: bytes
    fingerprint: bytes
    received_at: float
    rows: int
    payload: bytes
    offset: int
    position: int
    subject: str
    many_subjects: bool
    last_label: str | None
    group_id: int | None
    scored: bool
    labelled: bool
    model_version: int | None
    late: bool


class Span(NamedTuple):
    """The seconds that a subject's readings in one frame cover."""

    subject_id: int
    frame_id: int
    start: float
    end: float


_SEQ, _ROWS = map(StoredFrame._fields.index, ("seq", "rows"))
_COLUMNS = {**frame_heads.c, **frames.c}
SELECT = select(*(_COLUMNS[name] for name in StoredFrame._fields[:-1]), *heads.PARTS).select_from(
    heads.WITH_HEADS
)
# A body is read only if it is needed, and is then a small one.
FINGERPRINT = select(
    *frames.c["fingerprint", "seq", "rows"],
    *heads.PARTS[:-1],
    case((frames.c.fingerprint == b"", frames.c.body)),
).select_from(heads.WITH_HEADS)
_SEQS = bindparam("seqs", type_=frames.c.seq.type, expanding=True)
_FINGERPRINTS = union_all(
    FINGERPRINT.where(frames.c.spool_id == bindparam("spool"), frames.c.seq.in_(_SEQS)),
    *(
        select(table.c.fingerprint, table.c.seq, *(null() for _ in range(4))).where(
            table.c.spool_id == bindparam("spool"),
            table.c.seq.in_(_SEQS),
            waiting.c.digest.is_not(None) if table is waiting else true(),
        )
        for table in (waiting, pruned_frames)
    ),
)
_WRITTEN = (
    *("spool_id", "seq", "received_at", "rows", "offset", "position"),
    *("group_id", "scored", "labelled", "model_version"),
    *("head_id", "body", "last_label_id", "fingerprint", "late"),
)
# Of the frames that come in turn, about one in so many is indexed by its offset.
_INDEXED_EVERY = 32
_PAGE = 4096
_LATE_LABELS = Prepared(
    where_among(select(*frames.c["spool_id", "seq", "late_labels"]), frames.c.id, "ids")
)
_RELABEL = update(frames).where(frames.c.id == bindparam("frame"))


def add(db: Connection, new: Sequence[NewFrame]) -> list[int]:
    """Insert frames, and return their ids in the same order."""
    parts = [heads.split(frame.payload, frame.seq, frame.rows) for frame in new]
    shared = [
        (f.digest, f.subject, f.many_subjects, before, after)
        for f, (before, after, _) in zip(new, parts, strict=True)
    ]
    labels = list({frame.last_label for frame in new} - {None})
    label_ids = dict(zip(labels, interning.ids(db, last_labels, list(zip(labels))), strict=True))
    rows = [
        (
            *(f.spool_id, f.seq, f.received_at, f.rows, f.offset, f.position),
            *(f.group_id, f.scored, f.labelled, f.model_version),
            *(
                head_id,
                own.body,
                label_ids.get(f.last_label),
                _fingerprint_to_store(f),
                _late_to_store(f),
            ),
        )
        for f, own, head_id in zip(new, parts, interning.ids(db, frame_heads, shared), strict=True)
    ]
    inserted = add_rows(db, frames, _WRITTEN, rows, ("spool_id", "seq", "id"))
    ids = {(spool, seq): frame for spool, seq, frame in inserted}
    return [ids[frame.spool_id, frame.seq] for frame in new]


def fingerprint(payload: bytes) -> bytes:
    return hashlib.sha256(payload).digest()[:8]


def fingerprint_of(row: Sequence[Any]) -> bytes:
    """From a row of `FINGERPRINT`."""
    return row[0] or fingerprint(heads.join(*row[1:]))


def add_spans(db: Connection, rows: Collection[Span]) -> None:
    add_rows(db, spans, Span._fields, list(rows))


def fingerprints(db: Connection, spool_id: int, seqs: list[int]) -> dict[int, bytes]:
    """Those of the given frames that are stored, waiting, or pruned but not yet forgotten."""
    wanted = {"spool": spool_id, "seqs": seqs}
    return {row.seq: fingerprint_of(row) for row in db.execute(_FINGERPRINTS, wanted)}


def set_late_labels(db: Connection, labels: Mapping[int, list[str | None]]) -> None:
    if labels:
        flags = {"labelled": True, "relabelled": True}
        rows = [{"frame": frame, "late_labels": texts, **flags} for frame, texts in labels.items()]
        db.execute(_RELABEL, rows)


def leave_out(db: Connection, frame_ids: NDArray[Any], rows: NDArray[Any]) -> None:
    """Mark the examples of these readings as not to be learned from, now or in any rebuild."""
    marks: dict[int, int] = {}
    for some in in_parts(set(frame_ids.tolist())):
        known = db.execute(select(frames.c.id, frames.c.left_out).where(frames.c.id.in_(some)))
        marks |= {frame: int.from_bytes(bits or b"", "little") for frame, bits in known}
    for frame, row in zip(frame_ids.tolist(), rows.tolist(), strict=True):
        marks[frame] |= 1 << row
    packed = (
        (f, bits.to_bytes((bits.bit_length() + 7) // 8, "little")) for f, bits in marks.items()
    )
    db.execute(_RELABEL, [{"frame": frame, "left_out": bits} for frame, bits in packed])


def left_out(stored: Sequence[StoredFrame]) -> NDArray[np.bool_]:
    """For these frames' readings end to end, what `leave_out` has marked."""
    marked, start = np.zeros(sum(frame.rows for frame in stored), bool), 0
    for frame in stored:
        if frame.left_out:
            bits = np.unpackbits(np.frombuffer(frame.left_out, np.uint8), bitorder="little")
            marked[start + np.flatnonzero(bits)] = True
        start += frame.rows
    return marked


def with_ids(db: Connection, ids: Collection[int]) -> list[StoredFrame]:
    queries = (SELECT.where(frames.c.id.in_(some)) for some in in_parts(ids))
    return sorted(frame for query in queries for frame in _fetch(db, query))


def late_labels(
    db: Connection, ids: Collection[int]
) -> dict[tuple[int, int], list[str | None] | None]:
    """Of those of these frames that are here, by their spool and seq."""
    found = (_LATE_LABELS.run(db, ids=some) for some in in_parts(ids))
    return {(spool, seq): labels for rows in found for spool, seq, labels in rows}


def ids_of(db: Connection, spool_id: int, seqs: Collection[int]) -> dict[int, int]:
    """The ids of those of a spool's frames that are here, by their seq."""
    own = select(frames.c.seq, frames.c.id).where(frames.c.spool_id == spool_id)
    queries = (own.where(frames.c.seq.in_(some)) for some in in_parts(seqs))
    return {row.seq: row.id for query in queries for row in db.execute(query)}


def latest(
    db: Connection, group_id: int, rows: int | None, *, labelled: bool, since: int = 0
) -> list[StoredFrame]:
    """A model group's newest scored frames, oldest first: enough for `rows` readings, or all."""
    found: list[StoredFrame] = []
    for has_labels in (True,) if labelled else (True, False):
        query = _scored(group_id, has_labels, since)
        found += newest_first(db, query.order_by(frames.c.id.desc()), rows)
    return list(_enough(iter(sorted(found, reverse=True)), rows))[::-1]


def labelled_since(db: Connection, group_id: int, since: int) -> Iterator[list[StoredFrame]]:
    """A model group's scored frames that have a label, from this id on, a page at a time."""
    while page := _fetch(db, _scored(group_id, True, since).order_by(frames.c.id).limit(_PAGE)):
        yield page
        since = page[-1].id + 1


def newest_first(
    db: Connection, query: Select[*tuple[Any, ...]], rows: int | None
) -> list[StoredFrame]:
    """The first frames of an ordered query, fetched only until they hold `rows` readings."""
    with db.execute(query.execution_options(yield_per=64)) as found:
        return list(_enough(map(StoredFrame.of, found), rows))


def unpack(db: Connection, schemas: Schemas, stored: Sequence[StoredFrame]) -> Batch:
    """One or more frames of the same `digest`, end to end."""
    return schemas.decode(db, stored[0].digest, [frame.payload for frame in stored])[0]


def _fingerprint_to_store(frame: NewFrame) -> bytes:
    """Plain JSON's is that of its text, which is not kept."""
    small = len(frame.payload) <= heads.SMALL_BYTES
    return b"" if small and fingerprint(frame.payload) == frame.fingerprint else frame.fingerprint


def _late_to_store(frame: NewFrame) -> bool | None:
    """None leaves the frame out of the index by offset."""
    if frame.group_id is None or not frame.rows:
        return frame.late or None
    indexed = frame.late or frame.offset // frame.rows % _INDEXED_EVERY == 0
    return frame.late if indexed else None


def _enough(newest_first: Iterator[StoredFrame], rows: int | None) -> Iterator[StoredFrame]:
    total = 0
    for frame in newest_first:
        yield frame
        total += frame.rows
        if rows is not None and total >= rows:
            return


def _scored(group_id: int, labelled: bool, since: int) -> Select[*tuple[Any, ...]]:
    return SELECT.where(
        frames.c.group_id == group_id,
        frames.c.labelled == labelled,
        frames.c.id >= since,
        frames.c.scored == true(),
    )


def _fetch(db: Connection, query: Select[*tuple[Any, ...]]) -> list[StoredFrame]:
    return list(map(StoredFrame.of, db.execute(query)))
