"""The schemas that devices have announced."""

from collections.abc import Sequence
from functools import partial

from sqlalchemy import Connection, func, insert, select

from wearwire.store.tables import schemas
from wearwire.wire.batch import Batch
from wearwire.wire.frame import decode_many
from wearwire.wire.limits import MAX_SCHEMAS_PER_DAY
from wearwire.wire.schema import Schema
from wearwire.wire.topics import Origin

# Counted as JSON text. As objects they take about ten times that.
MAX_CACHED_BYTES = 4 << 20
_DAY = 86_400


class Schemas(dict[bytes, Schema]):
    """The committed schemas that this process has met, by digest."""

    size = 0

    def find(self, db: Connection, digest: bytes) -> Schema | None:
        if digest not in self:
            body = db.scalar(select(schemas.c.body).where(schemas.c.digest == digest))
            if body is None:
                return None
            self.keep(Schema.from_json(body))
        return self[digest]

    def of(self, db: Connection, digest: bytes) -> Schema:
        """The schema of a stored frame."""
        self.find(db, digest)
        return self[digest]

    def decode(
        self, db: Connection, digest: bytes, frames: Sequence[bytes]
    ) -> tuple[Batch, list[int]]:
        """Stored frames of one schema, whatever their codebooks, and each one's rows."""
        return decode_many(frames, self.of(db, digest), find=partial(self.find, db))

    def keep(self, schema: Schema) -> None:
        self[schema.digest] = schema
        self.size += len(schema.to_json())

    def trim(self) -> None:
        """Forget them all once they are too many. Those still in use are soon read again."""
        if self.size > MAX_CACHED_BYTES:
            self.forget()

    def forget(self) -> None:
        self.clear()
        self.size = 0


def register(db: Connection, schema: Schema, origin: Origin, now: float) -> bool:
    """False if the schema is new, and its device may bring no more for now."""
    if db.scalar(select(schemas.c.digest).where(schemas.c.digest == schema.digest)):
        return True
    if at_limit(db, origin, now):
        return False
    row = {"digest": schema.digest, "body": schema.to_json(), "received_at": now}
    db.execute(insert(schemas).values(**row, stream=origin.stream, device=origin.device))
    return True


def at_limit(db: Connection, origin: Origin, now: float) -> bool:
    own = (schemas.c.stream == origin.stream, schemas.c.device == origin.device)
    recent = select(func.count()).where(*own, schemas.c.received_at > now - _DAY)
    return db.execute(recent).scalar_one() >= MAX_SCHEMAS_PER_DAY
