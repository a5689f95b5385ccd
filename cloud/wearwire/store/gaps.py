"""Frames that the store lacks: a spool's cursor has passed them, and they have never come.

A device deletes a frame on its receipt, so these are what a restore from a backup has lost.
"""

from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from wearwire.store.tables import devices, gaps, spools

MAX_GAPS = 100_000


class Gap(NamedTuple):
    """Both ends are included."""

    stream: str
    device: str
    epoch: int
    first_seq: int
    last_seq: int

    def __str__(self) -> str:
        first, last = self.first_seq, self.last_seq
        seqs = f"frame {first}" if first == last else f"frames {first} to {last}"
        return f"{seqs} of {self.device!r} (stream {self.stream!r}, epoch {self.epoch})"


def add(db: Connection, spool_id: int, first_seq: int, last_seq: int, now: float) -> None:
    """Past the limit, the oldest gap is dropped."""
    row = {"spool_id": spool_id, "first_seq": first_seq, "last_seq": last_seq, "noticed_at": now}
    newest = db.execute(insert(gaps).returning(gaps.c.id), row).scalar_one()
    db.execute(delete(gaps).where(gaps.c.id <= newest - MAX_GAPS))


def fill(db: Connection, spool_id: int, seq: int) -> None:
    """This frame has come after all."""
    around = (gaps.c.spool_id == spool_id, gaps.c.first_seq <= seq, gaps.c.last_seq >= seq)
    for gap in db.execute(delete(gaps).where(*around).returning(gaps)).all():
        for first, last in ((gap.first_seq, seq - 1), (seq + 1, gap.last_seq)):
            if first <= last:
                add(db, spool_id, first, last, gap.noticed_at)


def of_stream(db: Connection, stream: str | None) -> list[Gap]:
    """None is every stream."""
    query = (
        select(devices.c.stream, devices.c.name, spools.c.epoch, gaps.c.first_seq, gaps.c.last_seq)
        .select_from(gaps)
        .join(spools, spools.c.id == gaps.c.spool_id)
        .join(devices, devices.c.id == spools.c.device_id)
    )
    rows = db.execute(query if stream is None else query.where(devices.c.stream == stream))
    return sorted(Gap(*row) for row in rows)
