"""What a model group's models read, where no given model says so: found from its readings."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
from sqlalchemy import Connection

from wearwire.features.cutting import SLACK, Span, spread
from wearwire.features.inputs import MAX_CATEGORIES, Inputs
from wearwire.features.rows import RowWindows
from wearwire.store import frames
from wearwire.store.frames import StoredFrame
from wearwire.store.model_groups import GroupRow
from wearwire.store.schemas import Schemas
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Role, Schema
from wearwire.wire.spelling import beyond_range
from wearwire.worker.stored_readings import read


def first_inputs(batch: Batch, window: Span | None, stride: Span | None) -> Inputs:
    """For a cold start. A few readings do not show a rate, so only those of the schema count."""
    inputs, counted = Inputs.rows_of(batch), isinstance(window, int)
    sample = inputs.readings(batch if counted else batch.take(slice(0)))
    history = window is None and _subjects_over_time(batch.schema)
    return inputs.with_cutting(sample, batch.schema, window, stride, history)


def group_inputs(group: GroupRow, batch: Batch, window: Span | None, stride: Span | None) -> Inputs:
    """Like `first_inputs`, but a model group's windows of so many rows stay as they began."""
    if isinstance(window, str) or batch.schema.named(Role.EVENT) or group.window is None:
        return first_inputs(batch, window if group.window else None, group.window and stride)
    counted = {"window": group.window, "stride": group.stride, "max_gap": group.max_gap}
    return replace(Inputs.rows_of(batch), **counted, slack=SLACK)  # type: ignore[arg-type]


def stored_inputs(
    db: Connection,
    schemas: Schemas,
    stored: Sequence[StoredFrame],
    like: Inputs,
    *,
    given: bool = False,
) -> Inputs:
    """Inputs that cut as `like` does, with the categories and the pace that these frames show.

    Rows gain a history if they prove to follow subjects over time, unless `like` was `given`.
    """
    chunks = groupby(sorted(stored, key=lambda frame: frame.digest), lambda frame: frame.digest)
    batches = [frames.unpack(db, schemas, list(chunk)) for _, chunk in chunks]
    schema = batches[0].schema
    inputs = replace(_merged(batches), missing=like.missing, horizon=like.horizon)
    if isinstance(like.cutter, RowWindows):
        return replace(
            inputs, window=like.window, stride=like.stride, max_gap=like.max_gap, slack=like.slack
        )
    if not like.tail_rows and (given or not any(map(schema.named, (Role.SUBJECT, Role.TIME)))):
        return inputs
    readings, origins = read(db, schemas, inputs, stored)
    readings = readings._replace(who=readings.who ^ origins.spools)
    sample = readings.take(np.argsort(readings.who, kind="stable")[spread(len(readings.who))])
    if windows := like.events.windows if like.events else like.timed:
        spans = f"{windows.seconds:.9f}s", None if like.events else f"{windows.stride:.9f}s"
        return inputs.with_cutting(sample, schema, *spans, False)
    history = like.history is not None or _subjects_over_time(schema) or None
    return inputs.with_cutting(sample, schema, None, None, history)


def _subjects_over_time(schema: Schema) -> bool:
    named = schema.named
    return bool(named(Role.SUBJECT) and named(Role.TIME) and not named(Role.EVENT))


def _merged(batches: Sequence[Batch]) -> Inputs:
    """The first batch's features, with the categories and extremes of all."""
    found = [Inputs.rows_of(batch) for batch in batches]
    words: dict[str, dict[str, None]] = {}
    ranges: dict[str, list[float]] = {}
    for inputs in found:
        for name, *ends in inputs.extremes:
            ranges.setdefault(name, []).extend(ends)
    for inputs in found:
        for name, known in zip(inputs.names, inputs.categories, strict=True):
            # `Low` and `High` among numbers are readings, and not categories.
            if known is not None and not (name in ranges and all(map(beyond_range, known))):
                words.setdefault(name, {}).update(dict.fromkeys(known))
    merged = tuple(tuple(words[n])[:MAX_CATEGORIES] if n in words else None for n in found[0].names)
    extremes = tuple((name, min(ends), max(ends)) for name, ends in ranges.items())
    return replace(found[0], categories=merged, extremes=extremes)
