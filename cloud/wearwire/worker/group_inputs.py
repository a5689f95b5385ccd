"""What a model group's models read, where no given model says so: found from its readings."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
from sqlalchemy import Connection

from wearwire.features.cutting import SLACK, Span, spread
from wearwire.features.inputs import MAX_CATEGORIES, Floats, Inputs
from wearwire.features.readings import Readings, longest_step, steps_of
from wearwire.features.rows import RowWindows
from wearwire.features.vitals import Medians, is_critical, is_pressure, vital_medians
from wearwire.models.online import FeatureMap
from wearwire.store import frames, model_groups
from wearwire.store.frames import StoredFrame
from wearwire.store.model_groups import GroupRow
from wearwire.store.schemas import Schemas
from wearwire.wire.batch import Batch
from wearwire.wire.limits import MAX_COLUMNS
from wearwire.wire.names import find_name
from wearwire.wire.schema import Role, Schema
from wearwire.wire.spelling import beyond_range
from wearwire.worker.stored_readings import Texts, read

# A feature that fewer of a stream's readings hold than this share is no input.
RARE = 0.01
# Whether labels are sparse is judged on this many readings, once they hold so many runs of labels.
SPARSE_SAMPLE, FEWEST_RUNS = 2048, 4
FEWEST_SUBJECTS = 4
# A stream usually has one model group. No more than these are asked for their keys.
MOST_GROUPS = 8


def first_inputs(batch: Batch, window: Span | None, stride: Span | None) -> Inputs:
    """For a cold start. A few readings do not show a rate, so only those of the schema count."""
    inputs, counted = _cold_row_inputs(batch), isinstance(window, int)
    sample = inputs.readings(batch if counted else batch.take(slice(0)))
    history = window is None and _subjects_over_time(batch.schema)
    return inputs.with_cutting(sample, batch.schema, window, stride, history)


def group_inputs(group: GroupRow, batch: Batch, window: Span | None, stride: Span | None) -> Inputs:
    """Like `first_inputs`, but a model group's windows of so many rows stay as they began."""
    if isinstance(window, str) or batch.schema.named(Role.EVENT) or group.window is None:
        return first_inputs(batch, window if group.window else None, group.window and stride)
    counted = {"window": group.window, "stride": group.stride, "max_gap": group.max_gap}
    return replace(_cold_row_inputs(batch), **counted, slack=SLACK)  # type: ignore[arg-type]


def plausible_medians(medians: Medians, shared: Container[str] = ()) -> Medians:
    """A stream's medians, but for any that is itself critical and not `shared` by many subjects.

    The first subject may have collapsed already. With a median of 20, its `pulse` would be taken
    for something other than a heart rate, and would have no critical values.
    """
    return tuple(
        (name, median)
        for name, median in medians
        if name in shared or not is_critical(name, np.array([median]))[0]
    )


def measured_keys(db: Connection, stream: str) -> frozenset[str]:
    """The keys in which the stream's online learners have met measurements."""
    saved = (saved_inputs(db, row) for row in model_groups.of_stream(db, stream)[:MOST_GROUPS])
    return frozenset(key for inputs in saved if inputs for key in inputs.measured)


def saved_inputs(db: Connection, row: GroupRow) -> Inputs | None:
    return (
        FeatureMap.loads(model_groups.feature_map(db, row.id)).inputs if row.map_version else None
    )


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
    That also keeps its range, medians and habits.
    """
    chunks = groupby(sorted(stored, key=lambda frame: frame.digest), lambda frame: frame.digest)
    batches = [frames.unpack(db, schemas, list(chunk)) for _, chunk in chunks]
    schema = max(batches, key=len).schema
    inputs = replace(_merged(batches, like, given), missing=like.missing, horizon=like.horizon)
    readings, origins = read(db, schemas, inputs, stored)
    # One faulty device must not teach a later model that a pulse of 0 is within range.
    extremes = (
        like.extremes if given else _shared_extremes(inputs, readings.cells, origins.subjects)
    )
    sound = ~origins.left_out
    found = _stored_medians(inputs, readings.cells[sound], origins.subjects[sound], like.medians)
    medians = tuple((dict(found) | dict(like.medians if given else ())).items())
    inputs = replace(inputs, extremes=extremes or inputs.extremes, medians=medians)
    if not like.tail_rows and (given or not any(map(schema.named, (Role.SUBJECT, Role.TIME)))):
        return inputs
    readings = readings._replace(who=readings.who ^ origins.spools)
    sample = readings.take(np.argsort(readings.who, kind="stable")[spread(len(readings.who))])
    cut = _cut_like(inputs, like, sample, schema, given)
    return replace(cut, habits=like.habits, floors=like.floors) if given and like.habits else cut


def _cold_row_inputs(batch: Batch) -> Inputs:
    inputs = Inputs.rows_of(batch)
    return replace(inputs, medians=plausible_medians(inputs.medians))


def _stored_medians(inputs: Inputs, cells: Floats, subjects: Texts, earlier: Medians) -> Medians:
    columns = dict(zip(inputs.names, cells.T, strict=True))
    medians = vital_medians(columns, columns.__getitem__, earlier)
    counts = {n: _mostly_critical(n, columns[n], subjects) for n, _ in medians if is_pressure(n)}
    return plausible_medians(
        medians, [name for name, count in counts.items() if count >= FEWEST_SUBJECTS]
    )


def _mostly_critical(name: str, values: Floats, subjects: Texts) -> int:
    """In how many subjects most values are critical. Any subject may have a loose probe once."""
    sent = Counter(subjects[~np.isnan(values)])
    critical = Counter(subjects[is_critical(name, values)])
    return sum(count > sent[subject] / 2 for subject, count in critical.items())


def _cut_like(
    inputs: Inputs, like: Inputs, sample: Readings, schema: Schema, given: bool
) -> Inputs:
    if isinstance(like.cutter, RowWindows):
        # A first frame of one reading showed no usual step in time.
        max_gap = like.max_gap if like.max_gap or given else longest_step(steps_of(sample))
        inputs = replace(inputs, max_gap=max_gap).with_habits(sample)
        return replace(inputs, window=like.window, stride=like.stride, slack=like.slack)
    if windows := like.timed_windows:
        spans = f"{windows.seconds:.9f}s", None if like.events else f"{windows.stride:.9f}s"
        return inputs.with_cutting(sample, schema, *spans, False)
    history = like.history is not None or _subjects_over_time(schema) or None
    return inputs.with_cutting(sample, schema, None, None, history)


def labels_are_sparse(db: Connection, schemas: Schemas, group_id: int, inputs: Inputs) -> bool:
    """Whether the latest labels mark moments, most of which windows at this stride step over."""
    if inputs.stride == 1 or inputs.events or inputs.horizon:
        return False
    if not (stored := frames.latest(db, group_id, SPARSE_SAMPLE, labelled=True)):
        return False
    origins = read(db, schemas, inputs, stored)[1]
    labelled = origins.take(np.not_equal(origins.labels, np.array(None)))
    steps = np.diff(labelled.offsets)[np.diff(labelled.spools) == 0]
    runs = np.count_nonzero(steps > 1)
    return bool(runs >= FEWEST_RUNS and steps.mean() >= 2 and len(steps) < runs * inputs.stride)


def _shared_extremes(
    inputs: Inputs, cells: Floats, subjects: Texts
) -> tuple[tuple[str, float, float], ...]:
    """The lowest and highest values that two subjects have reached. None among few subjects."""
    names, whose = np.unique(subjects.astype(str), return_inverse=True)
    if len(names) < FEWEST_SUBJECTS:
        return ()
    order = np.argsort(whose, kind="stable")
    starts = whose[order].searchsorted(np.arange(len(names)))
    lows = np.sort(np.fmin.reduceat(cells[order], starts), axis=0)[1]
    highs = -np.sort(-np.fmax.reduceat(cells[order], starts), axis=0)[1]
    shared = dict(zip(inputs.names, zip(lows.tolist(), highs.tolist(), strict=True), strict=True))
    return tuple(
        (name, *shared[name]) if shared[name][0] < shared[name][1] else (name, low, high)
        for name, low, high in inputs.extremes
    )


def _subjects_over_time(schema: Schema) -> bool:
    named = schema.named
    return bool(named(Role.SUBJECT) and named(Role.TIME) and not named(Role.EVENT))


def _merged(batches: Sequence[Batch], like: Inputs, given: bool) -> Inputs:
    """The inputs of `like`, and unless it was `given`, every other feature that is not rare.

    One is a category if most of its cells are words, since a meter may now and then say `error`.
    """
    found = [(batch, Inputs.rows_of(batch)) for batch in batches if batch.schema.features]
    cells = {name: Counter[bool]() for name in like.names}
    words: dict[str, dict[str, None]] = {}
    ranges: dict[str, list[float]] = {}
    units = dict(like.units)
    for batch, own in found:
        extremes, own_units = {name: ends for name, *ends in own.extremes}, dict(own.units)
        for spelled, known in zip(own.names, own.categories, strict=True):
            name = find_name(spelled, cells) or spelled
            # `Low` and `High` among numbers are readings, and not categories.
            worded = known is not None and not all(map(beyond_range, known))
            cells.setdefault(name, Counter())[worded] += int((~batch.missing(spelled)).sum())
            words.setdefault(name, {}).update(dict.fromkeys(known or ()))
            ranges.setdefault(name, []).extend(extremes.get(spelled, ()))
            units = {name: own_units[spelled]} | units if spelled in own_units else units
    fewest = np.inf if given else max(2, RARE * sum(map(len, batches)))
    names = tuple(n for n, own in cells.items() if n in like.names or own.total() >= fewest)
    categories = tuple(
        tuple(words[n])[:MAX_CATEGORIES]
        if cells[n][True] > cells[n][False] or (words.get(n) and not ranges[n])
        else None
        for n in names[:MAX_COLUMNS]
    )
    return Inputs(
        names[:MAX_COLUMNS],
        categories,
        extremes=tuple((n, min(ranges[n]), max(ranges[n])) for n in names if ranges.get(n)),
        units=tuple((n, units[n]) for n in names if n in units),
    )
