"""Which model group readings join. A model belongs to a stream, whatever keys a message has.

A stream has more than one only for another label, other windows, or a table of other columns.
"""

import hashlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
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
from wearwire.wire.reports import withholds
from wearwire.wire.schema import Role, Schema
from wearwire.worker.admission import AdmittedFrame
from wearwire.worker.group_inputs import first_inputs, saved_inputs
from wearwire.worker.model_group import ModelGroup
from wearwire.worker.recent_examples import RecentExamples
from wearwire.worker.settings import Settings

log = logging.getLogger(__name__)

MAX_IN_MEMORY = 64
_MAX_JOINED = 10_000


class Chunk(NamedTuple):
    """Frames of one model group and outline of schema, in the order of scoring.

    Where they are not `scorable`, `fault` says why, unless they merely hold no input or
    have been scored by their device.
    """

    group: ModelGroup
    scorable: bool
    fault: str | None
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
        self._joined: dict[tuple[str, bytes], int] = {}
        self.recent = RecentExamples()

    def __iter__(self) -> Iterator[ModelGroup]:
        return iter(self._groups.values())

    def get(self, db: Connection, group_id: int) -> ModelGroup:
        """A model group, up to date with the store."""
        group = self._groups.pop(group_id, None)
        if group is None:
            row = model_groups.get(db, group_id)
            group = ModelGroup(row, self._schemas, self._settings, self._worker, self.recent)
        self._groups[group_id] = group
        group.sync(db)
        return group

    def in_memory(self, stream: str, digest: bytes) -> bool:
        return self._joined.get((stream, digest)) in self._groups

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
        open_chunk: dict[tuple[object, ...], int] = {}
        groups: dict[int, ModelGroup] = {}
        last_chunk: dict[int, int] = {}
        if len(self._joined) >= _MAX_JOINED:
            self._joined.clear()
        for frame in frames:
            spool = frame.spool
            key = spool.stream, frame.batch.schema.digest
            if key not in self._joined:
                if not exclusive:
                    return None
                self._joined[key] = self._join(db, spool.stream, frame.batch)
            if (group_id := self._joined[key]) not in groups:
                groups[group_id] = self.get(db, group_id)
            on_device = withholds(frame.batch.schema)
            fit = (False, None) if on_device else groups[group_id].check_inputs(frame.batch)
            kind = group_id, frame.batch.schema.outline, *fit
            if open_chunk.get(kind, -1) < last_chunk.get(spool.id, 0):
                open_chunk[kind] = len(chunks)
                chunks.append(Chunk(groups[group_id], *fit, []))
            chunks[open_chunk[kind]].frames.append(frame)
            last_chunk[spool.id] = open_chunk[kind]
        return chunks

    def _join(self, db: Connection, stream: str, batch: Batch) -> int:
        """The id of these readings' model group."""
        schema, given, settings = self._with_target(batch.schema), self._given, self._settings
        model = given and given.model
        inputs = model.inputs if model else None
        with suppress(DataError):
            inputs = inputs or first_inputs(batch, settings.window, settings.stride)
        classes, positive = (model.classes, model.positive) if model else target_classes(schema)
        names = list(map(as_name, classes))
        windows = (
            (inputs.window, inputs.stride, inputs.max_gap)
            if inputs and inputs.window
            else (None, 1, None)
        )
        # Only the first `chosen` of (window, stride, max_gap) have to match: those that the
        # operator chose, which with a given model is all three.
        window = settings.window
        chosen = (
            3 if given else 0 if window is None or inputs is None else 1 + bool(settings.stride)
        )

        def suits(row: GroupRow) -> bool:
            if isinstance(window, str) and inputs and (own := saved_inputs(db, row)):
                return _seconds(own) == _seconds(inputs) and shares_target(row)
            same_windows = (row.window, row.stride, row.max_gap)[:chosen] == windows[:chosen]
            return same_windows and shares_target(row)

        def shares_target(row: GroupRow) -> bool:
            columns = {s.named(Role.LABEL) for s in (schema, self._schemas.of(db, row.digest))}
            declared = row.positive if row.fixed else None
            # Only a model group with no positive class can take in classes that it does not know.
            needed = names if model else () if row.positive is None else schema.classes
            return not names or (
                (bool(model) or len({column.casefold() for column in columns if column}) <= 1)
                and declared == (None if positive is None else row.code(names[positive]))
                and all(row.code(name) >= 0 for name in needed)
            )

        exact = model_groups.of_stream(db, stream, _features(schema))
        known = filter(suits, (*exact, *model_groups.of_stream(db, stream)[:MAX_IN_MEMORY]))
        row = self._closest(db, list(known), schema) or model_groups.add(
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
        for limit in settings.limits if row.digest == batch.schema.digest else ():
            if limit.values(batch) is None:
                log.warning(
                    "stream %r: its first readings lack the channel of %r", stream, str(limit)
                )
        if given and row.given_model != given.digest:
            versions.add(db, row.id, given.model, given.file, reason="given", promoted=True)
            model_groups.change(db, row.id, given_model=given.digest, trained_rows=0)
        return row.id

    def _closest(self, db: Connection, rows: list[GroupRow], schema: Schema) -> GroupRow | None:
        """Of the groups that read these features, or the given model's: one with a model first."""
        given = self._given
        wanted = _folded(given.model.inputs.names if given else _feature_names(schema))
        ranked = []
        for row in rows:
            if given and row.given_model == given.digest:
                return row
            own = _folded(_feature_names(self._schemas.of(db, row.digest)))
            if not wanted <= own and (saved := saved_inputs(db, row)):
                own |= _folded(saved.names)
            shared = len(own & wanted)
            if given or schema.tabular:
                # A table has all its columns in every frame, so other columns mean another table.
                fits = 0 < shared == min(len(own), len(wanted))
            else:
                # A device may begin with a message that is no reading, such as its battery's level.
                fits = shared > 0 or not own or schema.named(Role.LABEL) is None
            if fits:
                likeness = shared / max(len(own | wanted), 1)
                ranked.append(((shared > 0, row.model_version is not None, likeness, -row.id), row))
        return max(ranked, key=lambda pair: pair[0])[1] if ranked else None

    def _with_target(self, schema: Schema) -> Schema:
        """The schema with the operator's positive class, and classes that a group can hold."""
        positive = schema.positive if self._settings.positive is None else self._settings.positive
        classes = tuple(dict.fromkeys(map(as_name, schema.classes)))[:MAX_CLASSES]
        return replace(schema, classes=classes, positive=positive and as_name(positive))


def _seconds(inputs: Inputs) -> float | None:
    windows = inputs.timed_windows
    return round(windows.seconds, 6) if windows else None


def _feature_names(schema: Schema) -> Iterator[str]:
    return (column.name for column in schema.features)


def _folded(names: Iterable[str]) -> set[str]:
    return {name.casefold() for name in names}


def _features(schema: Schema) -> str:
    """The same for schemas that any one model reads alike, whatever their order of columns."""
    features = sorted((column.name, column.kind in WORDS) for column in schema.features)
    return hashlib.sha256(ascii(features).encode()).hexdigest()
