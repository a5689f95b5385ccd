"""A subject's stored frames and predictions, read as tracks."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from wearwire.dashboard.tracks import Floats, Key, Tracks
from wearwire.store import frames, listings, thresholds
from wearwire.store.frames import StoredFrame
from wearwire.store.model_groups import GroupRow
from wearwire.store.schemas import Schemas
from wearwire.store.summaries import Outline
from wearwire.wire.attribution import current_labels, reading_times, sent_labels, subject_names
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Column, Kind, Role, Schema

MOST_SIGNALS = 48
MOST_CLASSES = 16
# A browser's dates end here.
LAST_SECOND = 8.64e12


@dataclass
class History:
    db: Connection
    schemas: Schemas
    group: GroupRow
    subject_id: int
    name: str

    @cached_property
    def schema(self) -> Schema:
        return self.schemas.of(self.db, self.group.digest)

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The signals of the model group's first schema, and of each frame read so far."""
        return {column.name: column for column in signals_of(self.schema)}

    @cached_property
    def axis(self) -> str:
        """`clock`, `seconds` since some start, or `readings` where their arrival says nothing."""
        schema = self.schema
        if (time := schema.named(Role.TIME)) is not None:
            return "clock" if schema[time].kind is Kind.TIMESTAMP else "seconds"
        batched = schema.table or schema.classes or schema.period or schema.holds_signals
        return "readings" if batched else "clock"

    def extent(self, frame: Outline) -> tuple[float, float]:
        """Where a frame's readings begin and end on the axis."""
        if self.axis == "readings":
            return frame.offset + 1, frame.offset + frame.rows
        return _on_axis(frame.start), _on_axis(frame.end)

    def read(
        self, first: int, last: int, start: float = -math.inf, end: float = math.inf
    ) -> Tracks:
        """Every reading of the frames `first` to `last`, less frames outside `start` to `end`."""
        if self.axis == "readings" or max(-start, end) >= LAST_SECOND:
            start, end = -math.inf, math.inf
        stored = listings.frames_within(self.db, self.subject_id, first, last, start, end)
        alike = groupby(stored, lambda frame: frame.digest)
        return Tracks.joined([self._tracks(list(own)) for _, own in alike])

    def _tracks(self, stored: Sequence[StoredFrame]) -> Tracks:
        batch = frames.unpack(self.db, self.schemas, stored)
        ids, sizes, offsets = np.array([(f.id, f.rows, f.offset) for f in stored]).T
        starts, owner = sizes.cumsum() - sizes, np.repeat(np.arange(len(stored)), sizes)
        if self.axis == "readings":
            time = np.arange(len(batch)) + (offsets - starts + 1.0)[owner]
        else:
            time = reading_times(batch, np.array([frame.received_at for frame in stored])[owner])
        signals = signals_of(batch.schema)
        self.columns.update((column.name, column) for column in signals)
        tracks = {("signal", column.name): batch.numbers(column.name) for column in signals}
        tracks |= self._withheld(batch, time)
        tracks |= self._predictions(ids, starts, len(batch))
        labels = current_labels(sent_labels(batch), ((f.rows, f.late_labels) for f in stored))
        tracks |= _classes("label", labels)
        if ("risk", "") in tracks:
            tracks["threshold", ""] = self._thresholds(ids)[owner]
        values = np.array(list(tracks.values())).reshape(len(tracks), len(batch))
        whole = Tracks(list(tracks), time.clip(-LAST_SECOND, LAST_SECOND), values, values)
        if not any(frame.many_subjects for frame in stored):
            return whole
        names, who = subject_names(batch, [frame.binding for frame in stored], owner)
        return whole.take(np.flatnonzero(np.array(names)[who] == self.name))

    def _withheld(self, batch: Batch, time: Floats) -> dict[Key, Floats]:
        """At each row that stands for readings which its device kept back, how far back they go."""
        if (name := batch.schema.named(Role.WITHHELD)) is None:
            return {}
        counts, period = batch.numbers(name), batch.schema.period
        if period and self.axis != "readings":
            return {("withheld", ""): counts * period}
        return {("withheld", ""): np.where(counts > 0, np.diff(time, prepend=time[:1]), np.nan)}

    def _predictions(self, ids: NDArray[Any], starts: NDArray[Any], rows: int) -> dict[Key, Floats]:
        made = listings.predictions_of(self.db, self.subject_id, int(ids[0]), int(ids[-1]))
        if not made:
            return {}
        frame_ids, own_rows, risks, probabilities, classes = zip(*made, strict=True)
        read = np.isin(frame_ids, ids)
        places = (starts[ids.searchsorted(frame_ids)] + own_rows)[read]
        tracks = {}
        for kind, values in (("risk", risks), ("probability", probabilities)):
            if values.count(None) < len(values):
                tracks[kind, ""] = np.full(rows, np.nan)
                tracks[kind, ""][places] = np.array(values, float)[read]
        if ("probability", "") in tracks:
            predicted = np.full(rows, None)
            predicted[places] = np.array(classes, object)[read]
            tracks |= _classes("predicted", predicted)
        return tracks

    def _thresholds(self, ids: NDArray[Any]) -> Floats:
        """The one that applied to each frame."""
        changes = thresholds.between(self.db, self.group.id, int(ids[0]), int(ids[-1]))
        since, values = np.array([(0, np.nan), *changes]).T
        applied: Floats = values[since.searchsorted(ids, "right") - 1]
        return applied


def signals_of(schema: Schema) -> list[Column]:
    return [c for c in schema.features if c.kind in (Kind.NUMBER, Kind.INTEGER)][:MOST_SIGNALS]


def _classes(kind: str, names: NDArray[np.object_]) -> Iterator[tuple[Key, Floats]]:
    """A track for each class: 1 where it is the one, and 0 where another is."""
    others = np.where(np.equal(names, np.array(None)), np.nan, 0)
    for name in sorted(set(names.tolist()) - {None})[:MOST_CLASSES]:
        yield (kind, name), others + (names == name)


def _on_axis(seconds: float) -> float:
    return min(max(seconds, -LAST_SECOND), LAST_SECOND)
