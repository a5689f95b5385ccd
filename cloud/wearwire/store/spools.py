"""Devices, and the cursor of each of their spools."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, insert, select, update

from wearwire.store.driver import Prepared
from wearwire.store.rows import change, in_parts, save, where_among
from wearwire.store.tables import devices, spools
from wearwire.wire import topics
from wearwire.wire.attribution import Binding


class SpoolKey(NamedTuple):
    stream: str
    device: str
    epoch: int

    @property
    def lookup(self) -> str:
        """Two keys may be spelled alike, since a name may hold a slash."""
        return f"{self.epoch}/{self.stream}/{self.device}"


@dataclass(eq=False)
class SpoolRow:
    """One spool of one device.

    `next_seq` is the cursor. Retention has taken frames below `pruned_below`, and their
    fingerprints too below `forgotten_below`. `offset` counts the readings taken in turn, and
    `position` those of the unbroken stretch that the last of them belongs to.
    """

    id: int
    device_id: int
    epoch: int
    next_seq: int
    forgotten_below: int
    pruned_below: int
    waiting: int
    digest: bytes | None
    group_id: int | None
    offset: int
    position: int
    last_label: str | None
    has_rules: bool
    readings: int
    predictions: int
    unscored: int
    withheld: int
    learned: int
    pruned: int
    bytes: int
    stream: str
    device: str
    subject: str | None
    many_subjects: bool

    @property
    def binding(self) -> Binding:
        return Binding(self.subject or self.device, self.many_subjects)


_COLUMNS = [column for column in spools.c if column is not spools.c.lookup]
_CHANGING = tuple(c.name for c in _COLUMNS if c.name not in ("id", "device_id", "epoch"))
_SELECT = select(
    *_COLUMNS,
    devices.c.stream,
    devices.c.name,
    devices.c.subject,
    devices.c.many_subjects,
).join(devices, devices.c.id == spools.c.device_id)
_BY_KEY = Prepared(where_among(_SELECT, spools.c.lookup, "lookups"))
# By position, which is several times quicker than by name.
_KEY_OF = itemgetter(*map(_SELECT.selected_columns.keys().index, ("stream", "name", "epoch")))
_DEVICE = select(devices.c.id).where(
    devices.c.stream == bindparam("stream"), devices.c.name == bindparam("name")
)
_LATEST_DIGEST = (
    select(spools.c.digest)
    .where(spools.c.device_id == devices.c.id, spools.c.digest.is_not(None))
    .order_by(spools.c.id.desc())
    .limit(1)
)
_LATEST_DIGESTS = select(devices.c.name, _LATEST_DIGEST.scalar_subquery()).where(
    devices.c.stream == bindparam("stream"), devices.c.name.in_(bindparam("names", expanding=True))
)


class Spools:
    """The spools that one transaction works on, each loaded once."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._by_key: dict[SpoolKey, SpoolRow] = {}

    def __getitem__(self, key: SpoolKey) -> SpoolRow:
        if key not in self._by_key:
            self.load({key})
        return self._by_key[key]

    def load(self, keys: set[SpoolKey]) -> None:
        """Fetch these at once, and start a cursor for each that is new."""
        self._fetch(keys)
        if new := sorted(keys - self._by_key.keys()):
            names = sorted({(key.stream, key.device) for key in new})
            ids = {name: _device(self._db, *name) for name in names}
            rows = [
                {"device_id": ids[key.stream, key.device], "epoch": key.epoch, "lookup": key.lookup}
                for key in new
            ]
            self._db.execute(insert(spools), rows)
            self._fetch(set(new))

    def with_ids(
        self, ids: Collection[int], partitions: Collection[int] = range(topics.PARTITIONS)
    ) -> dict[int, SpoolRow]:
        """Only those in these partitions: `save` would write over another worker's cursor."""
        own = _SELECT.where(devices.c.partition.in_(partitions))
        queries = (own.where(spools.c.id.in_(some)) for some in in_parts(ids))
        return {s.id: s for query in queries for s in self._keep(self._db.execute(query))}

    def save(self) -> None:
        save(self._db, spools, self._by_key.values(), _CHANGING)

    def _fetch(self, keys: set[SpoolKey]) -> None:
        for some in in_parts({key.lookup for key in keys}):
            rows = _BY_KEY.run(self._db, lookups=some)
            self._keep(row for row in rows if _KEY_OF(row) in keys)

    def _keep(self, rows: Iterable[Iterable[object]]) -> list[SpoolRow]:
        found = [SpoolRow(*row) for row in rows]  # type: ignore[arg-type]
        return [self._by_key.setdefault(SpoolKey(s.stream, s.device, s.epoch), s) for s in found]


def mark_seen(db: Connection, device_ids: Collection[int], now: float) -> None:
    change(db, devices, device_ids, seen_at=now, silent=False)


def mark_finished(db: Connection, finished: Iterable[tuple[str, str]]) -> None:
    """These devices, as (stream, name), have said goodbye, and no longer count as online."""
    if keys := [{"own_stream": stream, "own_name": name} for stream, name in finished]:
        own = devices.c.stream == bindparam("own_stream"), devices.c.name == bindparam("own_name")
        db.execute(update(devices).where(*own).values(silent=True), keys)


def mark_silent(
    db: Connection, stream: str | None, partitions: list[int], since: float, now: float
) -> None:
    """Devices that have not been heard since then no longer count as online."""
    _mark_silent(stream).run(db, partitions=partitions, since=since, now=now)


@cache
def _mark_silent(stream: str | None) -> Prepared:
    # A device that was last seen after `now` has sent nothing since the clock was set back.
    unheard = ~devices.c.seen_at.between(bindparam("since"), bindparam("now"))
    quiet = update(devices).where(unheard, ~devices.c.silent).values(silent=True)
    quiet = quiet if stream is None else quiet.where(devices.c.stream == stream)
    return Prepared(where_among(quiet, devices.c.partition, "partitions"))


def add_learned(db: Connection, more: Mapping[int, int]) -> None:
    """Correct these spools' counts of learned labels, in an exclusive transaction."""
    for key, count in more.items():
        db.execute(
            update(spools).where(spools.c.id == key).values(learned=spools.c.learned + count)
        )


def latest_digests(db: Connection, stream: str, names: Collection[str]) -> dict[str, bytes]:
    """The schema of the last readings from each of these devices that has sent any."""
    asked = ({"stream": stream, "names": some} for some in in_parts(names))
    found = (row for some in asked for row in db.execute(_LATEST_DIGESTS, some).all())
    return {name: digest for name, digest in found if digest is not None}


def bind(db: Connection, stream: str, device: str, subject: str | None, many: bool) -> None:
    """Say whose a device's readings are from now on: one subject's, or as its readings state."""
    device_id = _device(db, stream, device)
    other = devices.c.subject.is_distinct_from(subject) | (devices.c.many_subjects != many)
    row = update(devices).where(devices.c.id == device_id, other)
    if db.execute(row.values(subject=subject, many_subjects=many)).rowcount:
        # No window may hold two subjects' readings.
        db.execute(update(spools).where(spools.c.device_id == device_id).values(position=0))


def _device(db: Connection, stream: str, name: str) -> int:
    known = db.scalar(_DEVICE, {"stream": stream, "name": name})
    new = insert(devices).values(stream=stream, name=name, partition=topics.partition(name))
    device: int = known or db.execute(new.returning(devices.c.id)).scalar_one()
    return device
