"""Which model group a schema's readings join. Streams that differ in shape never share a model."""

import hashlib
import logging
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Connection

from wearwire.features.inputs import WORDS, Inputs
from wearwire.inference.model import Model
from wearwire.models import model_file
from wearwire.models.dataset import target_classes
from wearwire.store import model_groups, versions
from wearwire.store.model_groups import GroupRow
from wearwire.store.schemas import Schemas
from wearwire.wire.attribution import as_name
from wearwire.wire.batch import Batch
from wearwire.wire.classes import affirmed
from wearwire.wire.errors import DataError
from wearwire.wire.limits import MAX_CLASSES
from wearwire.wire.schema import Kind, Role, Schema
from wearwire.wire.spelling import beyond_range, hides_a_value
from wearwire.worker.admission import AdmittedFrame
from wearwire.worker.group_inputs import first_inputs
from wearwire.worker.model_group import ModelGroup
from wearwire.worker.settings import Settings

log = logging.getLogger(__name__)

MAX_IN_MEMORY = 64
_MAX_JOINED = 10_000


class Chunk(NamedTuple):
    """Frames of one stream and schema, in the order of scoring, and their model group."""

    group: ModelGroup
    scorable: bool
    frames: list[AdmittedFrame]


class GivenModel:
    """The model file that the operator named."""

    def __init__(self, path: Path) -> None:
        self.model: Model = model_file.load(path)
        self.file = path.read_bytes()
        self.digest = hashlib.sha256(self.file).hexdigest()


class Registry:
    """The model groups that a worker has met under its present lease."""

    def __init__(
        self, schemas: Schemas, settings: Settings, given: GivenModel | None, worker: int
    ) -> None:
        self._schemas, self._settings, self._given, self._worker = schemas, settings, given, worker
        self._groups: dict[int, ModelGroup] = {}
        self._joined: dict[tuple[str, bytes, Hashable], tuple[int, bool]] = {}
        self._last_joined: dict[tuple[str, bytes], int] = {}

    def __iter__(self) -> Iterator[ModelGroup]:
        return iter(self._groups.values())

    def get(self, db: Connection, group_id: int) -> ModelGroup:
        """A model group, up to date with the store."""
        group = self._groups.pop(group_id, None)
        if group is None:
            group = ModelGroup(
                model_groups.get(db, group_id), self._schemas, self._settings, self._worker
            )
        self._groups[group_id] = group
        group.sync(db)
        return group

    def in_memory(self, stream: str, digest: bytes) -> bool:
        return self._last_joined.get((stream, digest)) in self._groups

    @property
    def overfull(self) -> bool:
        return len(self._groups) > MAX_IN_MEMORY

    def trim(self, db: Connection) -> None:
        """Save and drop the groups that were used longest ago, in an exclusive transaction."""
        while self.overfull:
            group = self._groups.pop(next(iter(self._groups)))
            group.sync(db)
            group.checkpoint(db)

    def route(
        self, db: Connection, frames: Sequence[AdmittedFrame], exclusive: bool
    ) -> list[Chunk] | None:
        """Frames as chunks, with each spool's still in order.

        None if a schema is new to this worker, which takes an exclusive transaction.
        """
        chunks: list[Chunk] = []
        open_chunk: dict[Hashable, int] = {}
        last_chunk: dict[int, int] = {}
        if len(self._joined) >= _MAX_JOINED:
            self._joined.clear()
            self._last_joined.clear()
        for frame in frames:
            spool = frame.spool
            schema = spool.stream, frame.batch.schema.digest
            if (sort := (*schema, _sorts_of_word(frame.batch))) not in self._joined:
                if not exclusive:
                    return None
                self._joined[sort] = self._join(db, spool.stream, frame.batch)
            group_id, scorable = self._joined[sort]
            self._last_joined[schema], key = group_id, (schema, group_id, scorable)
            if open_chunk.get(key, -1) < last_chunk.get(spool.id, 0):
                open_chunk[key] = len(chunks)
                chunks.append(Chunk(self.get(db, group_id), scorable, []))
            chunks[open_chunk[key]].frames.append(frame)
            last_chunk[spool.id] = open_chunk[key]
        return chunks

    def _join(self, db: Connection, stream: str, batch: Batch) -> tuple[int, bool]:
        """The id of these readings' model group, and whether they can be scored."""
        schema, given = self._with_target(batch.schema), self._given
        inputs = self._inputs(stream, batch)
        model = given.model if given and inputs else None
        classes, positive = (model.classes, model.positive) if model else target_classes(schema)
        names = list(map(as_name, classes))
        windows = (
            (inputs.window, inputs.stride, inputs.max_gap)
            if inputs and inputs.window
            else (None, 1, None)
        )
        # Windows have to match only as far as the operator chose them.
        window = self._settings.window
        chosen = 3 if given or isinstance(window, str) else 0 if window is None else 2

        def shares_target(row: GroupRow) -> bool:
            columns = {s.named(Role.LABEL) for s in (schema, self._schemas.of(db, row.digest))}
            declared = row.positive if row.fixed else None
            # Only a model group with no positive class can take in classes that it does not know.
            needed = names if model else () if row.positive is None else schema.classes
            return (
                len({column.casefold() for column in columns if column}) <= 1
                and declared == (None if positive is None else row.code(names[positive]))
                and all(row.code(name) >= 0 for name in needed)
            )

        alike = (
            row
            for row in self._with_features(db, stream, batch, by_kind=model is None)
            if (row.window, row.stride, row.max_gap)[:chosen] == windows[:chosen]
        )
        row = next(filter(shares_target, alike) if names else alike, None) or model_groups.add(
            db,
            stream=stream,
            digest=batch.schema.digest,
            classes=names,
            positive=affirmed(names) if positive is None else positive,
            fixed=positive is not None,
            features=_features(schema),
            window=windows[0],
            stride=windows[1],
            max_gap=windows[2],
        )
        if strange := sum(row.fixed and row.code(name) < 0 for name in schema.classes):
            log.warning("stream %r: %d classes that the model lacks go unlearned", stream, strange)
        if given and model and row.given_model != given.digest:
            versions.add(db, row.id, model, given.file, reason="given", promoted=True)
            model_groups.change(db, row.id, given_model=given.digest, trained_rows=0)
        return row.id, inputs is not None

    def _with_features(
        self, db: Connection, stream: str, batch: Batch, *, by_kind: bool
    ) -> Iterator[GroupRow]:
        """Model groups with these features, and then those in which only letter case differs.

        A given model says itself which inputs are numbers, so then kinds may differ too.
        """

        def folded(schema: Schema) -> set[tuple[str, bool]]:
            return {(c.name.casefold(), by_kind and c.kind in WORDS) for c in schema.features}

        schema = batch.schema
        words = {c.name: batch.levels(c.name)[0] for c in schema.features if c.kind in WORDS}
        # A meter that says `Low` or `High` in place of a number stays with its numbers.
        if numeric := {
            name for name, some in words.items() if some and all(map(beyond_range, some))
        }:
            yield from model_groups.of_stream(db, stream, _features(schema, numeric))
        yield from model_groups.of_stream(db, stream, _features(schema))
        wanted = folded(schema)
        for row in model_groups.of_stream(db, stream)[:MAX_IN_MEMORY]:
            if folded(self._schemas.of(db, row.digest)) == wanted:
                yield row

    def _with_target(self, schema: Schema) -> Schema:
        """The schema with the operator's positive class, and classes that a group can hold."""
        positive = schema.positive if self._settings.positive is None else self._settings.positive
        classes = tuple(dict.fromkeys(map(as_name, schema.classes)))[:MAX_CLASSES]
        return replace(schema, classes=classes, positive=positive and as_name(positive))

    def _inputs(self, stream: str, batch: Batch) -> Inputs | None:
        """What a model reads of these readings, or None if none can."""
        try:
            if self._given is None:
                return first_inputs(batch, self._settings.window, self._settings.stride)
            self._given.model.inputs.check(batch)
            # In a file with no label the last column passes for one, and must not be learned.
            if (label := batch.schema.named(Role.LABEL)) in self._given.model.inputs.names:
                raise DataError(
                    f"its label {label!r} is an input of the model; send with --no-label"
                )
        except DataError as error:
            log.warning("stream %r is stored unscored: %s", stream, error)
            return None
        return self._given.model.inputs


def _sorts_of_word(batch: Batch) -> Hashable:
    """What decides a frame's group besides its schema: `Low`, `38.5C` and `error` are all text."""
    texts = (batch[c.name] for c in batch.schema.features if c.kind is Kind.TEXT)
    return tuple(frozenset(map(_sort_of_word, set(cells) - {None})) for cells in texts)


def _sort_of_word(word: str) -> tuple[bool, bool]:
    hides = hides_a_value(word)
    return hides, hides and bool(beyond_range(word))


def _features(schema: Schema, numeric: Collection[str] = ()) -> str:
    """The same for schemas that any one model reads alike, whatever their order of columns."""
    features = sorted((c.name, c.kind in WORDS and c.name not in numeric) for c in schema.features)
    return hashlib.sha256(ascii(features).encode()).hexdigest()
