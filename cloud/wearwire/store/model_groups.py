"""Model groups, and the online learner that each one's workers share.

The learner is a checkpoint of its sums, plus a journal of what workers have not yet added to it.
"""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, insert, select, update

from wearwire.store.driver import Prepared
from wearwire.store.tables import checkpoints, feature_maps, journal, model_groups, workers
from wearwire.wire.classes import class_code

# PostgreSQL takes longer than a step to compress the sums, unless it has LZ4 (from version 14).
_COMPRESS_QUICKLY = (
    "SELECT set_config(name, 'lz4', true) FROM pg_settings"
    " WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)"
)

# For each frame: None for the labels that it carried, or each [row, old label, new label].
Changes = list[tuple[int, list[tuple[int, str | None, str | None]] | None]]


@dataclass(frozen=True)
class GroupRow:
    """`fixed` says that a positive class was declared; otherwise classes are added as they come.

    `since_frame` is the first frame whose labels the sums cover. `strays` counts the labels that
    are of no class. `alert_policy` has the fields of the policy in use, less its threshold,
    and the model's `horizon` in seconds.
    """

    id: int
    stream: str
    digest: bytes
    features: str
    classes: list[str]
    positive: int | None
    fixed: bool
    window: int | None
    stride: int
    max_gap: float | None
    model_version: int | None
    given_model: str | None
    map_version: int
    since_frame: int
    sums_version: int
    alert_threshold: float | None
    drift: str | None
    drifted_at: float | None
    trained_at: float | None
    trained_rows: int
    strays: dict[str, int] | None
    alert_policy: dict[str, Any] | None

    @property
    def key(self) -> tuple[str, bytes]:
        """Unlike the id, the same when a new model group is rolled back and added again."""
        return self.stream, self.digest

    @property
    def positive_class(self) -> str | None:
        return None if self.positive is None else self.classes[self.positive]

    def code(self, label: str | None) -> int:
        """A label's class, or -1. An unknown label is a negative only in one against the rest."""
        return class_code(label, tuple(self.classes), self.positive)


_ONE = select(model_groups).where(model_groups.c.id == bindparam("group"))
_GET = Prepared(_ONE)
_ADD_ENTRY = Prepared(
    insert(journal).inline().values({c: bindparam(c.name) for c in journal.c if not c.primary_key})
)
_ADOPT = Prepared(
    update(journal)
    .where(journal.c.worker_id.not_in(select(workers.c.id)))
    .values(worker_id=bindparam("worker"))
    .returning(journal.c.group_id, journal.c.changes)
)


def get(db: Connection, group_id: int) -> GroupRow:
    return GroupRow(*_GET.run(db, group=group_id)[0])


def of_stream(db: Connection, stream: str | None, features: str | None = None) -> list[GroupRow]:
    """The newest first. None is every stream, or any features."""
    query = select(model_groups).order_by(model_groups.c.id.desc())
    query = query if features is None else query.where(model_groups.c.features == features)
    rows = db.execute(query if stream is None else query.where(model_groups.c.stream == stream))
    return [GroupRow(*row) for row in rows]


def add(db: Connection, **values: Any) -> GroupRow:
    return GroupRow(
        **db.execute(insert(model_groups).values(**values).returning(model_groups)).one()._asdict()
    )


def change(db: Connection, group_id: int, **values: Any) -> GroupRow:
    query = update(model_groups).where(model_groups.c.id == group_id).values(**values)
    return GroupRow(**db.execute(query.returning(model_groups)).one()._asdict())


def lock(db: Connection, group_id: int) -> GroupRow:
    """As `get`, and no other transaction changes the row until this one ends."""
    return GroupRow(*db.execute(_ONE.with_for_update(), {"group": group_id}).one())


def feature_map(db: Connection, group_id: int) -> bytes:
    query = select(feature_maps.c.body).where(feature_maps.c.group_id == group_id)
    found: bytes = db.execute(query).scalar_one()
    return found


def checkpoint(db: Connection, group_id: int) -> tuple[bytes, dict[str, Any] | None]:
    row = db.execute(select(checkpoints).where(checkpoints.c.group_id == group_id)).one()
    return row.sums, row.record


def save_checkpoint(
    db: Connection,
    group_id: int,
    worker_id: int,
    sums: bytes,
    record: dict[str, Any],
    alert_threshold: float | None,
) -> GroupRow:
    """Store sums that now hold all of this worker's journal entries."""
    if db.dialect.name == "postgresql":
        db.exec_driver_sql(_COMPRESS_QUICKLY)
    _replace(db, checkpoints, group_id, sums=sums, record=record)
    own = (journal.c.group_id == group_id, journal.c.worker_id == worker_id)
    db.execute(delete(journal).where(*own))
    version = model_groups.c.sums_version + 1
    return change(db, group_id, sums_version=version, alert_threshold=alert_threshold)


def save_feature_map(db: Connection, group_id: int, body: bytes, since_frame: int) -> None:
    """The journal is void under a new feature map; save a checkpoint with it."""
    _replace(db, feature_maps, group_id, body=body)
    db.execute(delete(journal).where(journal.c.group_id == group_id))
    change(db, group_id, map_version=model_groups.c.map_version + 1, since_frame=since_frame)


def add_to_journal(db: Connection, group_id: int, worker_id: int, changes: Changes) -> None:
    oldest = min(frame for frame, _ in changes)
    _ADD_ENTRY.run(db, group_id=group_id, worker_id=worker_id, oldest_frame=oldest, changes=changes)


def adopt_journal(db: Connection, worker_id: int) -> dict[int, Changes]:
    """Take over the journal entries of workers that are gone, by model group."""
    adopted: dict[int, Changes] = {}
    for group_id, changes in _ADOPT.run(db, worker=worker_id):
        adopted.setdefault(group_id, []).extend(changes)
    return adopted


def disown_journal(db: Connection, worker_id: int) -> None:
    """This worker has lost its memory, so its entries are to be adopted like a dead one's."""
    db.execute(update(journal).where(journal.c.worker_id == worker_id).values(worker_id=0))


def seize_journal(db: Connection, group_id: int, worker_id: int) -> Changes:
    """Take over all other workers' entries. They start again from the checkpoint, so save one."""
    others = update(journal).where(journal.c.group_id == group_id, journal.c.worker_id != worker_id)
    seized = db.scalars(others.values(worker_id=worker_id).returning(journal.c.changes)).all()
    if seized:
        change(db, group_id, map_version=model_groups.c.map_version + 1)
    return [each for changes in seized for each in changes]


def _replace(db: Connection, table: Table, group_id: int, **values: Any) -> None:
    if not db.execute(update(table).where(table.c.group_id == group_id).values(**values)).rowcount:
        db.execute(insert(table).values(group_id=group_id, **values))
