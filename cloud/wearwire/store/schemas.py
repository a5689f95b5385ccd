"""The schemas that devices have announced."""

from sqlalchemy import Connection, func, insert, select

from wearwire.store.tables import schemas
from wearwire.wire.errors import BadFrame
from wearwire.wire.limits import MAX_SCHEMAS_PER_DEVICE
from wearwire.wire.schema import Schema
from wearwire.wire.topics import Origin


class Schemas(dict[bytes, Schema]):
    """The committed schemas that this process has met, by digest."""

    def find(self, db: Connection, digest: bytes) -> Schema | None:
        if digest not in self:
            body = db.scalar(select(schemas.c.body).where(schemas.c.digest == digest))
            if body is None:
                return None
            self[digest] = Schema.from_json(body)
        return self[digest]

    def of(self, db: Connection, digest: bytes) -> Schema:
        """The schema of a stored frame."""
        self.find(db, digest)
        return self[digest]


def register(db: Connection, schema: Schema, origin: Origin) -> None:
    if db.scalar(select(schemas.c.digest).where(schemas.c.digest == schema.digest)):
        return
    own = (schemas.c.stream == origin.stream, schemas.c.device == origin.device)
    if db.execute(select(func.count()).where(*own)).scalar_one() >= MAX_SCHEMAS_PER_DEVICE:
        raise BadFrame(f"a device may bring at most {MAX_SCHEMAS_PER_DEVICE} schemas")
    row = {"digest": schema.digest, "body": schema.to_json()}
    db.execute(insert(schemas).values(**row, stream=origin.stream, device=origin.device))
