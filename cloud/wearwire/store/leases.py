"""Which worker holds which partitions, and for how long.

A worker may commit for as long as its row exists. Once its lease has expired, any other worker may
delete that row and take its partitions.
"""

import os
import socket
import time
from dataclasses import dataclass

import psutil
from sqlalchemy import Connection, Double, bindparam, delete, insert, select, update
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.expression import FunctionElement

from wearwire.store.driver import Prepared
from wearwire.store.tables import workers
from wearwire.wire.errors import DataError, WearwireError
from wearwire.wire.topics import PARTITIONS

# A larger change of the database's clock, against this machine's steady one, is a step.
_STEP_SECONDS = 1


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


_RENEW = Prepared(
    update(workers)
    .where(workers.c.id == bindparam("worker"))
    .values(expires_at=Now() + bindparam("seconds", type_=Double()))
    .returning(workers.c.partitions)
)
_NOW = Prepared(select(Now()))
_EXPIRE = Prepared(delete(workers).where(workers.c.expires_at <= Now()))
_ASSIGNED = Prepared(select(*workers.c["id", "stream", "partitions"]).order_by(workers.c.id))
_PROCESSES = Prepared(
    select(*workers.c["id", "pid", "started_at"]).where(workers.c.host == bindparam("host"))
)


@dataclass
class Lease:
    """A worker's place in the store. All but `renew` need an exclusive transaction."""

    id: int
    seconds: float
    _clock_offset: float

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
        _assign_partitions(db)
        return cls(worker, seconds, _clock_offset(db))

    def renew(self, db: Connection) -> list[int]:
        """The first statement of every write. Returns the partitions that it may touch."""
        if not (renewed := _RENEW.run(db, worker=self.id, seconds=self.seconds)):
            raise LeaseLost("this worker's lease ran out")
        return list(renewed[0][0])

    def holds(self, db: Connection) -> bool:
        return bool(_RENEW.run(db, worker=self.id, seconds=self.seconds))

    def give_up(self, db: Connection) -> None:
        db.execute(delete(workers).where(workers.c.id == self.id))
        self.rebalance(db)

    def rebalance(self, db: Connection) -> None:
        """Evict the dead workers, and share their partitions among the living."""
        before, self._clock_offset = self._clock_offset, _clock_offset(db)
        if abs(self._clock_offset - before) > _STEP_SECONDS:
            # After a step of the clock no expiry time means anything, so all leases start again.
            db.execute(update(workers).values(expires_at=Now() + self.seconds))
        _evict_the_dead(db)
        _assign_partitions(db)

    def claim_training(self, db: Connection) -> bool:
        """Only one worker trains at a time."""
        others = select(workers.c.id).where(workers.c.training, workers.c.id != self.id)
        if db.scalar(others) is not None:
            return False
        db.execute(update(workers).where(workers.c.id == self.id).values(training=True))
        return True

    def note_link(self, db: Connection, *, cut_off: bool) -> None:
        db.execute(update(workers).where(workers.c.id == self.id).values(cut_off=cut_off))

    def end_training(self, db: Connection) -> None:
        db.execute(update(workers).where(workers.c.id == self.id).values(training=False))


def _clock_offset(db: Connection) -> float:
    return float(_NOW.run(db)[0][0]) - time.monotonic()


def _assign_partitions(db: Connection) -> None:
    """Share each stream's partitions evenly among its workers."""
    living = _ASSIGNED.run(db)
    for worker, stream, before in living:
        peers = [peer for peer, its_stream, _ in living if its_stream == stream]
        held = list(range(peers.index(worker), PARTITIONS, len(peers)))
        if held != before:
            db.execute(update(workers).where(workers.c.id == worker).values(partitions=held))


def _evict_the_dead(db: Connection) -> None:
    """Evicting is always safe, so a process known to be gone need not wait out its lease."""
    for worker, pid, started_at in _PROCESSES.run(db, host=socket.gethostname()):
        # A restarted container has the process id that it had, but not the same start.
        if _started_at(pid) != started_at:
            db.execute(delete(workers).where(workers.c.id == worker))
    _EXPIRE.run(db)


def _started_at(pid: int) -> float | None:
    """Seconds from boot, which a step of the clock leaves alone. None once the process has ended.

    Only Linux keeps that. Elsewhere it is 0, and a reused process id waits out the old lease.
    """
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return round(process.create_time() - psutil.boot_time(), 2) if psutil.LINUX else 0.0
    except psutil.NoSuchProcess:
        return None
