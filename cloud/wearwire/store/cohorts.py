"""Cohorts, and the online learner that each one's workers share.

The learner is a checkpoint of its sums, plus the lessons that workers have not yet added to it.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, insert, select, update

from wearwire.store.tables import bases, checkpoints, cohorts, lessons, workers
from wearwire.wire.classes import conventional_pair
from wearwire.wire.limits import MAX_CLASSES

# For each frame: None for the labels that it carried, or each [row, old label, new label].
Changes = list[tuple[int, list[tuple[int, str | None, str | None]] | None]]


@dataclass(frozen=True)
class CohortRow:
    """`fixed` says that a positive class was declared; otherwise classes are added as they come.

    `since_frame` is the first frame whose labels the sums cover.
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
    basis_version: int
    since_frame: int
    sums_version: int
    alert_threshold: float | None
    drift: str | None
    drifted_at: float | None
    trained_at: float | None
    trained_rows: int

    @property
    def key(self) -> tuple[str, bytes]:
        """Unlike the id, the same when a new cohort is rolled back and added again."""
        return self.stream, self.digest

    @property
    def positive_class(self) -> str | None:
        return None if self.positive is None else self.classes[self.positive]

    def code(self, label: str | None) -> int:
        """A label's class, or -1. An unknown label is a negative only in one against the rest."""
        if label in self.classes:
            return self.classes.index(label)
        rest = f"not {self.positive_class}"
        return self.classes.index(rest) if label is not None and rest in self.classes else -1

    def classes_with(self, labels: Iterable[str]) -> list[str]:
        """The classes once these labels have been met."""
        classes = list(self.classes)
        for label in () if self.fixed else labels:
            classes = classes or list(conventional_pair(label) or ())
            # A third class would end the alerts, so a pair takes one only as 2 follows 0 and 1.
            stray = positive_of(classes) is not None and not (label + classes[0]).isdecimal()
            if not stray and label not in classes and len(classes) < MAX_CLASSES:
                classes.append(label)
        return classes


def positive_of(classes: list[str]) -> int | None:
    """The positive class, if these are a conventional pair such as 0 and 1."""
    pair = conventional_pair(classes[0]) if len(classes) == 2 else None
    return classes.index(pair[1]) if pair and set(pair) == set(classes) else None


_ONE = select(cohorts).where(cohorts.c.id == bindparam("cohort"))
_ADD_LESSON = insert(lessons)


def get(db: Connection, cohort_id: int) -> CohortRow:
    return CohortRow(*db.execute(_ONE, {"cohort": cohort_id}).one())


def of_stream(db: Connection, stream: str | None, features: str | None = None) -> list[CohortRow]:
    """The newest first. None is every stream, or any features."""
    query = select(cohorts).order_by(cohorts.c.id.desc())
    query = query if features is None else query.where(cohorts.c.features == features)
    rows = db.execute(query if stream is None else query.where(cohorts.c.stream == stream))
    return [CohortRow(*row) for row in rows]


def add(db: Connection, **values: Any) -> CohortRow:
    return CohortRow(
        **db.execute(insert(cohorts).values(**values).returning(cohorts)).one()._asdict()
    )


def change(db: Connection, cohort_id: int, **values: Any) -> CohortRow:
    query = update(cohorts).where(cohorts.c.id == cohort_id).values(**values)
    return CohortRow(**db.execute(query.returning(cohorts)).one()._asdict())


def add_classes(db: Connection, cohort_id: int, labels: Collection[str]) -> CohortRow:
    """Under the row's lock, so that all workers have the same classes in the same order."""
    row = CohortRow(*db.execute(_ONE.with_for_update(), {"cohort": cohort_id}).one())
    classes = row.classes_with(labels)
    return change(db, cohort_id, classes=classes, positive=positive_of(classes))


def basis(db: Connection, cohort_id: int) -> bytes:
    query = select(bases.c.basis).where(bases.c.cohort_id == cohort_id)
    found: bytes = db.execute(query).scalar_one()
    return found


def checkpoint(db: Connection, cohort_id: int) -> tuple[bytes, dict[str, Any] | None]:
    row = db.execute(select(checkpoints).where(checkpoints.c.cohort_id == cohort_id)).one()
    return row.sums, row.record


def save_checkpoint(
    db: Connection, cohort_id: int, worker_id: int, sums: bytes, record: dict[str, Any]
) -> CohortRow:
    """Store sums that now hold all of this worker's lessons."""
    _replace(db, checkpoints, cohort_id, sums=sums, record=record)
    own = (lessons.c.cohort_id == cohort_id, lessons.c.worker_id == worker_id)
    db.execute(delete(lessons).where(*own))
    return change(db, cohort_id, sums_version=cohorts.c.sums_version + 1)


def save_basis(db: Connection, cohort_id: int, basis: bytes, since_frame: int) -> None:
    """Every worker's lessons are void under a new basis; save a checkpoint with it."""
    _replace(db, bases, cohort_id, basis=basis)
    db.execute(delete(lessons).where(lessons.c.cohort_id == cohort_id))
    change(db, cohort_id, basis_version=cohorts.c.basis_version + 1, since_frame=since_frame)


def add_lesson(db: Connection, cohort_id: int, worker_id: int, changes: Changes) -> None:
    oldest = min(frame for frame, _ in changes)
    row = {"cohort_id": cohort_id, "worker_id": worker_id, "oldest_frame": oldest}
    db.execute(_ADD_LESSON, {**row, "changes": changes})


def adopt_lessons(db: Connection, worker_id: int) -> dict[int, Changes]:
    """Take over the lessons of workers that are gone, by cohort."""
    orphans = update(lessons).where(lessons.c.worker_id.not_in(select(workers.c.id)))
    adopted: dict[int, Changes] = {}
    for row in db.execute(orphans.values(worker_id=worker_id).returning(lessons)):
        adopted.setdefault(row.cohort_id, []).extend(row.changes)
    return adopted


def disown_lessons(db: Connection, worker_id: int) -> None:
    """This worker has lost its memory, so its lessons are to be adopted like a dead one's."""
    db.execute(update(lessons).where(lessons.c.worker_id == worker_id).values(worker_id=0))


def seize_lessons(db: Connection, cohort_id: int, worker_id: int) -> Changes:
    """Take over all other workers' lessons. They start again from the checkpoint, so save one."""
    others = update(lessons).where(
        lessons.c.cohort_id == cohort_id, lessons.c.worker_id != worker_id
    )
    seized = db.scalars(others.values(worker_id=worker_id).returning(lessons.c.changes)).all()
    if seized:
        change(db, cohort_id, basis_version=cohorts.c.basis_version + 1)
    return [each for changes in seized for each in changes]


def _replace(db: Connection, table: Table, cohort_id: int, **values: Any) -> None:
    if not db.execute(
        update(table).where(table.c.cohort_id == cohort_id).values(**values)
    ).rowcount:
        db.execute(insert(table).values(cohort_id=cohort_id, **values))
