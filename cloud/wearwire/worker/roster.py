"""Which cohort a schema's readings join. Streams that differ in shape never share a model."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sqlalchemy import Connection

from wearwire.models import model_file
from wearwire.models.dataset import target_classes
from wearwire.models.inputs import WORDS, Inputs
from wearwire.models.model import Model
from wearwire.store import cohorts, versions
from wearwire.store.cohorts import CohortRow
from wearwire.store.schemas import Schemas
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Role, Schema
from wearwire.worker.cohort import Cohort
from wearwire.worker.settings import Settings

log = logging.getLogger(__name__)


class NeedsAlone(Exception):
    """This step changes what all workers share, so it must be run again in a transaction alone."""


class GivenModel:
    """The model file that the operator named."""

    def __init__(self, path: Path) -> None:
        self.model: Model = model_file.load(path)
        self.file = path.read_bytes()
        self.digest = hashlib.sha256(self.file).hexdigest()


class Roster:
    """The cohorts that a worker has met under its present lease."""

    def __init__(
        self, schemas: Schemas, settings: Settings, given: GivenModel | None, worker: int
    ) -> None:
        self._schemas, self._settings, self._given, self._worker = schemas, settings, given, worker
        self._cohorts: dict[int, Cohort] = {}
        self._joined: dict[tuple[str, bytes], tuple[int, bool]] = {}

    def __iter__(self) -> Iterator[Cohort]:
        return iter(self._cohorts.values())

    def get(self, db: Connection, cohort_id: int) -> Cohort:
        """A cohort, up to date with the store."""
        if cohort_id not in self._cohorts:
            row = cohorts.get(db, cohort_id)
            self._cohorts[cohort_id] = Cohort(row, self._schemas, self._settings, self._worker)
        self._cohorts[cohort_id].sync(db)
        return self._cohorts[cohort_id]

    def place(self, db: Connection, stream: str, batch: Batch, alone: bool) -> tuple[int, bool]:
        """The id of these readings' cohort, and whether they can be scored."""
        key = (stream, batch.schema.digest)
        if key not in self._joined:
            if not alone:
                raise NeedsAlone
            self._joined[key] = self._join(db, stream, batch)
        return self._joined[key]

    def _join(self, db: Connection, stream: str, batch: Batch) -> tuple[int, bool]:
        schema, settings, given = batch.schema, self._settings, self._given
        if settings.positive is not None:
            schema = replace(schema, positive=settings.positive)
        classes, positive = target_classes(schema)
        inputs = None
        try:
            if given is None:
                inputs = Inputs.of(batch, settings.window, settings.stride)
            else:
                given.model.inputs.check(schema)
                inputs, classes, positive = (
                    given.model.inputs,
                    given.model.classes,
                    given.model.positive,
                )
        except DataError as error:
            log.warning(
                "stream %r is stored unscored: %s", stream, str(error).partition(", but")[0]
            )
        wanted = {
            "stream": stream,
            "digest": batch.schema.digest,
            "features": _features(schema),
            "classes": list(classes),
            "positive": positive,
            "fixed": positive is not None,
            "window": inputs and inputs.window,
            "stride": inputs.stride if inputs else 1,
            "max_gap": inputs and inputs.max_gap,
        }

        def matches(row: CohortRow) -> bool:
            same = ["features"]
            if given is not None:
                same += ["window", "stride", "max_gap"]
            elif settings.window is not None:
                same += ["window", "stride"]
            if classes:
                labels = {s.named(Role.LABEL) for s in (schema, self._schemas.of(db, row.digest))}
                declared = row.positive_class if row.fixed else None
                if len(labels - {None}) > 1 or declared != (
                    None if positive is None else classes[positive]
                ):
                    return False
            return all(vars(row)[name] == wanted[name] for name in same)

        row = next(filter(matches, cohorts.of_stream(db, stream)), None) or cohorts.add(
            db, **wanted
        )
        if strange := [name for name in schema.classes if row.fixed and row.code(name) < 0]:
            log.warning(
                "stream %r: %d classes are not the model's; they are not learned",
                stream,
                len(strange),
            )
        if given is not None and inputs is not None and row.given_model != given.digest:
            versions.add(db, row.id, given.model, given.file, reason="given", promoted=True)
            cohorts.change(db, row.id, given_model=given.digest, trained_rows=0)
        return row.id, inputs is not None


def _features(schema: Schema) -> str:
    """The same for schemas that any one model reads alike, whatever their order of columns."""
    features = sorted((column.name, column.kind in WORDS) for column in schema.features)
    return hashlib.sha256(ascii(features).encode()).hexdigest()
