"""Which worker holds which partitions, and for how long."""

import os
import socket
from dataclasses import dataclass

import psutil
from sqlalchemy import Connection, Double, bindparam, delete, insert, select, update
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.expression import FunctionElement

from wearwire.store.tables import workers
from wearwire.wire.errors import DataError, WearwireError
from wearwire.wire.topics import PARTITIONS


class LeaseLost(WearwireError):
    """This worker stalled past its lease. Its work may be another's now, so it cannot commit."""


class Now(FunctionElement[float]):
    """The database's clock, which every worker reads alike."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(*_: object, **__: object) -> str:
    return "((julianday('now') - 2440587.5) * 86400)"


@compiles(Now, "postgresql")
def _postgresql_now(*_: object, **__: object) -> str:
    return "date_part('epoch', clock_timestamp())"


_RENEW = (
    update(workers)
    .where(workers.c.id == bindparam("worker"), workers.c.expires_at > Now())
    .values(expires_at=Now() + bindparam("seconds", type_=Double()))
    .returning(workers.c.partitions)
)


@dataclass(frozen=True)
class Lease:
    """A worker's place in the store. All but `renew` need a transaction that runs alone."""

    id: int
    seconds: float

    @classmethod
    def take(cls, db: Connection, stream: str | None, seconds: float) -> "Lease":
        _evict_the_dead(db)
        if any(
            (other is None) != (stream is None) for other in db.scalars(select(workers.c.stream))
        ):
            raise DataError("workers on one store must all name a --stream, or none of them may")
        row = insert(workers).values(
            host=socket.gethostname(),
            pid=os.getpid(),
            started_at=_started_at(os.getpid()),
            stream=stream,
            partitions=[],
            expires_at=Now() + seconds,
        )
        worker = db.execute(row.returning(workers.c.id)).scalar_one()
        share_out(db)
        return cls(worker, seconds)

    def renew(self, db: Connection) -> list[int]:
        """The first statement of every write. Returns the partitions that it may touch."""
        held: list[int] | None = db.scalar(_RENEW, {"worker": self.id, "seconds": self.seconds})
        if held is None:
            raise LeaseLost("this worker's lease ran out")
        return held

    def holds(self, db: Connection) -> bool:
        return db.scalar(_RENEW, {"worker": self.id, "seconds": self.seconds}) is not None

    def give_up(self, db: Connection) -> None:
        db.execute(delete(workers).where(workers.c.id == self.id))
        share_out(db)

    def claim_training(self, db: Connection) -> bool:
        """Only one worker trains at a time."""
        others = select(workers.c.id).where(workers.c.training, workers.c.id != self.id)
        if db.scalar(others) is not None:
            return False
        db.execute(update(workers).where(workers.c.id == self.id).values(training=True))
        return True

    def end_training(self, db: Connection) -> None:
        db.execute(update(workers).where(workers.c.id == self.id).values(training=False))


def share_out(db: Connection) -> None:
    """Deal each stream's partitions evenly among its living workers."""
    _evict_the_dead(db)
    living = db.execute(select(workers).order_by(workers.c.id)).all()
    for worker in living:
        peers = [peer.id for peer in living if peer.stream == worker.stream]
        held = list(range(peers.index(worker.id), PARTITIONS, len(peers)))
        if held != worker.partitions:
            db.execute(update(workers).where(workers.c.id == worker.id).values(partitions=held))


def _evict_the_dead(db: Connection) -> None:
    """Evicting is always safe, so a process known to be gone need not wait out its lease."""
    here = db.execute(select(workers).where(workers.c.host == socket.gethostname())).all()
    # A restarted container has the process id that it had, but not the same start.
    gone = [worker.id for worker in here if _started_at(worker.pid) != worker.started_at]
    db.execute(delete(workers).where((workers.c.expires_at <= Now()) | workers.c.id.in_(gone)))


def _started_at(pid: int) -> float | None:
    """None once the process has ended."""
    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
    except psutil.NoSuchProcess:
        return None
