"""Labelled examples, with what a split needs to know about each."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wearwire.features.cutting import SAMPLE_ROWS, Span, spread
from wearwire.features.extractor import Extractor
from wearwire.features.inputs import Floats, Indices, Inputs, extremes_of
from wearwire.features.readings import who_of
from wearwire.models.leaks import copy_groups, neighbour_correlation
from wearwire.models.oversampling import interpolated
from wearwire.models.subjects import implied_subject
from wearwire.models.twins import find_twins
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.positive import positive_classes
from wearwire.wire.reports import check_fair_sample
from wearwire.wire.schema import Role, Schema

# Overlapping windows repeat each reading many times. Past 512 MB they are thinned.
MAX_WINDOW_CELLS = 1 << 27
# Rows with a history are thinned past 1 GB.
MAX_HISTORY_CELLS = 1 << 28
# The key of `Schema.read_as` under which `by_subject` leaves its finding: a column's name, or None.
IMPLIED = "implied_subject"
NAMED_ROLES = (Role.LABEL, Role.SUBJECT, Role.RUN, Role.TIME)


@dataclass(frozen=True, eq=False)
class Dataset:
    """`y` indexes `classes`, and `rows` holds each example's labelled row in `by_subject(batch)`.

    `subjects` and `runs` are whole-number codes. `read_as` is what a model of these examples
    remembers of how they were read. With a horizon, `known` holds the row whose label settled each
    target, and `known_after` the seconds until then: for a positive one, until its episode began.
    `left_out` counts the examples that a worker would score too, but that are not among these.
    `twins` is a code shared by rows that are one case, for the reason that `twins_cause` gives.
    `independent` is the user's word that each row is a real case, unrelated to the others.
    """

    inputs: Inputs
    X: Floats
    y: Indices
    classes: tuple[str, ...]
    positive: int | None
    rows: Indices
    subjects: Indices | None = None
    seconds: Floats | None = None
    runs: Indices | None = None
    notes: tuple[str, ...] = ()
    read_as: dict[str, Any] = field(default_factory=dict)
    known: Indices | None = None
    known_after: Floats | None = None
    left_out: int = 0
    twins: Indices | None = None
    twins_cause: str = ""
    independent: bool = False

    @classmethod
    def of(
        cls,
        batch: Batch,
        window: Span | None = None,
        stride: Span | None = None,
        inputs: Inputs | None = None,
    ) -> Self:
        """The examples of the batch's labelled rows.

        This and `of_subjects` are the only routes from rows to examples. `window` and `stride`
        default to the data options that the rows were read with. `inputs` overrule both.
        """
        batch = by_subject(batch)
        return cls._of(
            lambda: [batch], batch, inputs or _inputs(batch, window, stride), bool(stride or inputs)
        )

    @classmethod
    def of_subjects(
        cls, read: Callable[[], Iterable[Batch]], subjects: int, inputs: Inputs | None = None
    ) -> Self:
        """Like `of`, for recordings too long to hold at once. `read` gives a subject at a time."""
        samples = []
        extremes: dict[str, tuple[float, float]] = {}
        for batch in read():
            rows = spread(len(batch), max(SAMPLE_ROWS // subjects, 4096), parts=2)
            samples.append(batch.take(np.arange(len(batch))[rows]))
            for name, *ends in extremes_of(batch):
                extremes[name] = min(ends := [*ends, *extremes.get(name, ())]), max(ends)
        sample = Batch.concat(samples)
        ranges = tuple((name, *ends) for name, ends in extremes.items())
        own = inputs or replace(_inputs(sample, None, None), extremes=ranges)
        return cls._of(read, sample, own, inputs is not None)

    @classmethod
    def _of(
        cls, read: Callable[[], Iterable[Batch]], sample: Batch, inputs: Inputs, keep_stride: bool
    ) -> Self:
        schema, options = sample.schema, sample.schema.read_as
        (y, classes, positive), notes, trained = labels_of(sample), subject_notes(schema), inputs
        if inputs.horizon and positive is None:
            raise DataError("--horizon needs episodes: name their class with --positive")
        if sparse := inputs.window and not inputs.events and _sparse(y >= 0, inputs.stride):
            # A label may fall on any row, so by default a model scores the window of every row.
            timed = inputs.timed and replace(inputs.timed, stride=0.0)
            trained = replace(inputs, stride=1, timed=timed)
            inputs = inputs if keep_stride or options.get("stride") else trained
        found, counts = _labelled_examples(read(), trained)
        _check_some(schema, inputs, found["y"], counts)
        if sparse:
            notes.append(_sparse_note(counts["labelled"], len(found["y"]), inputs))
        if inputs.history and not keep_stride and options.get("history") is None:
            notes.append("Models read each subject's history; --no-history reads single rows.")
        most = MAX_WINDOW_CELLS if inputs.window else MAX_HISTORY_CELLS
        every = -(-len(found["y"]) * int(np.prod(inputs.shape)) // most)
        if inputs.overlap and every > 1:
            what = f"{len(found['y']):,} {'windows' if inputs.window else 'rows'}"
            notes.append(f"To bound memory, one in {every} of the {what} is used.")
            found = {name: array[::every] for name, array in found.items()}
        for codes in (found[name] for name in ("subjects", "runs") if name in found):
            # Rows that name nobody are not known to belong together.
            codes[codes < 0] = codes.max() + 1 + np.arange(np.count_nonzero(codes < 0))

        X, done, extractor = inputs.empty(len(found["y"])), 0, Extractor(trained)
        for batch in read():
            for part, _, _ in extractor.chunks(batch, only=found["rows"]):
                X[done : (done := done + len(part))] = part
        roles = {role.value: schema.named(role) for role in NAMED_ROLES}
        rules = _missing_codes(inputs.names, options.get("missing", ()))[0]
        read_as = {**roles, "time_unit": options.get("time_unit"), "missing": rules}
        read_as |= {"detect": options["detect"]} if options.get("detect") else {}
        rest: dict[str, Any] = {"notes": tuple(notes), "read_as": read_as, **found}
        rest["left_out"] = counts["examples"] - len(X)
        rest["independent"] = bool(options.get("independent"))
        data = cls(inputs, X, classes=classes, positive=positive, **rest)
        if data.is_serial and data.independent:
            raise DataError("--independent is for single rows, not windows, history or --horizon")
        if data.is_serial or data.independent:
            return data
        return data._without_interpolated().with_twins()

    def _without_interpolated(self) -> Self:
        numbers = [n for n, known in enumerate(self.inputs.categories) if known is None]
        if (made := interpolated(self.X, self.y, numbers)) is None:
            return self
        count = int(made.sum())
        note = (
            f"{count:,} of {len(self):,} rows lie on a line between two others of their class, as "
            "oversampling by SMOTE makes them, and are left out; --independent keeps them."
        )
        return replace(self.take(~made), notes=(*self.notes, note), left_out=self.left_out + count)

    def with_twins(self) -> Self:
        """With `twins` found afresh, unless subjects or the rows' order will decide the split."""
        found = None
        if self.subjects is None and not (self.is_serial or self.independent or self.likeness()):
            found = find_twins(self.X, self.y, self.inputs)
        groups, cause = found or (None, "")
        return replace(self, twins=groups, twins_cause=cause)

    def likeness(self) -> float | None:
        """How alike neighbouring rows of one class are, or None where their order means nothing."""
        return None if self.independent else neighbour_correlation(self.X, self.y)

    @property
    def is_serial(self) -> bool:
        """Whether an example reads, or its target depends on, rows beside its own."""
        return bool(self.inputs.overlap) or self.known is not None

    def copies(self) -> NDArray[np.intp] | None:
        """A group for each example, numbered from 0, shared by those that must stay together."""
        if self.twins is None:
            return copy_groups(self.X.reshape(len(self), -1))
        return np.asarray(np.cumsum(np.bincount(self.twins) > 0) - 1)[self.twins]

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: slice | NDArray[Any]) -> Self:
        """The examples that a slice, a mask or an array of positions selects."""
        names = ("X", "y", "rows", "subjects", "seconds", "runs", "known", "known_after", "twins")
        arrays = {name: getattr(self, name) for name in names}
        return replace(self, **{name: a[index] for name, a in arrays.items() if a is not None})


def by_subject(batch: Batch) -> Batch:
    """The rows as if an option had named the subject that they imply, if there is one."""
    schema = batch.schema
    if schema.named(Role.SUBJECT) or not schema.named(Role.LABEL) or IMPLIED in schema.read_as:
        return batch
    name = implied_subject(batch, labels_of(batch)[0])
    schema = replace(
        schema.with_role(name, Role.SUBJECT), read_as={**schema.read_as, IMPLIED: name}
    )
    batch = Batch(schema, batch.arrays)
    return batch.take(np.argsort(batch.levels(name)[1], kind="stable")) if name else batch


def subject_notes(schema: Schema) -> list[str]:
    """What users should know if `by_subject` has chosen a subject for them."""
    name = schema.read_as.get(IMPLIED)
    return [f"{name!r} repeats, so it is the subject; --keep makes it an input."] if name else []


def target_classes(schema: Schema) -> tuple[tuple[str, ...], int | None]:
    """A model's classes and its positive one: ((negative, positive), 1), or (all, None)."""
    if schema.positive is None:
        return schema.classes, None
    others = [name for name in schema.classes if name not in positive_classes(schema.positive)]
    return (others[0] if len(others) == 1 else f"not {schema.positive}", schema.positive), 1


def label_codes(
    texts: NDArray[np.object_], classes: tuple[str, ...], positive: int | None
) -> NDArray[np.int64]:
    """Each label's class, or -1 where it is missing or, with no positive class, unknown."""
    codes: dict[str | None, int] = {name: code for code, name in enumerate(classes)}
    if positive is not None:
        codes = dict.fromkeys(positive_classes(classes[positive]), positive) | codes
    codes[None] = -1
    unknown = -1 if positive is None else 1 - positive
    return np.array([codes.get(text, unknown) for text in texts.tolist()], dtype=np.int64)


def _inputs(batch: Batch, window: Span | None, stride: Span | None) -> Inputs:
    schema, options = batch.schema, batch.schema.read_as
    if window is None:
        window, stride = options.get("window"), stride or options.get("stride")
    history = options.get("history")
    if history is None and options.get(IMPLIED) and not schema.named(Role.TIME):
        # Nothing says that these visits are in order, and a replay does not keep them together.
        history = False
    history = bool(history) if options.get("independent") else history
    missing = _missing_codes([c.name for c in schema.features], options.get("missing", ()))[1]
    return Inputs.of(batch, window, stride, history, options.get("horizon"), missing)


def _labelled_examples(
    batches: Iterable[Batch], inputs: Inputs
) -> tuple[dict[str, Any], Counter[str]]:
    """A `Dataset`'s arrays other than `X`, and how many labelled rows and examples there are."""
    extractor, parts, counts = Extractor(inputs), [], Counter[str]()
    for batch in batches:
        check_fair_sample(batch)
        (y, _, positive), first, seconds = labels_of(batch), extractor.seen, batch.seconds()
        rows, found = extractor.skip(batch) - first, {}
        counts.update(labelled=int((y >= 0).sum()), examples=len(rows))
        if inputs.horizon:
            clock = np.full(len(y), np.nan) if seconds is None else seconds
            y, known = inputs.horizon.targets(
                np.where(y < 0, y, y == positive), clock, who_of(batch)
            )
            y = np.where(y < 0, y, y == positive)
            found = {"known": known + first, "known_after": clock[known] - clock}
        found |= {"y": y} if seconds is None else {"y": y, "seconds": seconds}
        for key, role in (("subjects", Role.SUBJECT), ("runs", Role.RUN)):
            if (name := batch.schema.named(role)) is not None:
                found[key] = batch.levels(name)[1]
        rows = rows[y[rows] >= 0]
        parts.append({name: array[rows] for name, array in found.items()} | {"rows": rows + first})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, counts


def _check_some(schema: Schema, inputs: Inputs, y: Indices, counts: Counter[str]) -> None:
    if inputs.window and not counts["examples"]:
        if inputs.events:
            raise DataError("no event has a whole window after it: give a smaller --window")
        raise DataError(f"no unbroken stretch has {inputs.window:,} rows: give a smaller --window")
    if inputs.horizon and counts["labelled"] and len(np.unique(y)) < 2:
        raise DataError(
            f"--horizon is about {inputs.horizon.rows:,} rows, and there must be labelled rows "
            "both with and without an episode that soon; a time in hours needs --time-unit h"
        )
    if not len(y):
        early = f" after a stretch's first {inputs.window - 1:,} rows" if inputs.window else ""
        raise DataError(
            f"the label column {schema.named(Role.LABEL)!r} has no value to learn from{early}"
        )


def labels_of(batch: Batch) -> tuple[Indices, tuple[str, ...], int | None]:
    """Each row's class (-1 without a label), the classes, and the positive one."""
    schema = batch.schema
    if (label := schema.named(Role.LABEL)) is None:
        raise DataError("the data has no label column: name one with --label")
    values, index = batch.levels(label)
    classes, positive = target_classes(replace(schema, classes=schema.classes or tuple(values)))
    y = label_codes(np.array([*values, None], dtype=object), classes, positive)[index]
    return y, classes, positive


def _sparse(labelled: NDArray[np.bool_], stride: int) -> bool:
    """Whether labels mark moments rather than stretches, so that a stride would step over most."""
    runs = np.count_nonzero(np.diff(labelled, prepend=False) & labelled)
    return bool(labelled.mean() <= 0.5 and labelled.sum() < runs * max(stride, 2))


def _sparse_note(labelled: int, used: int, inputs: Inputs) -> str:
    note = f"Labels are sparse, so each of {used:,} labelled rows ends a window"
    note += f", and the model scores {'every row' if inputs.stride == 1 else 'at --stride'}."
    early = f" {labelled - used:,} more come too early in a stretch to end one, and are left out."
    return note + early if labelled > used else note


def _missing_codes(
    inputs: Sequence[str], rules: Sequence[str]
) -> tuple[list[str], tuple[tuple[str, float], ...]]:
    """The `COL=VALUE` rules that reach an input, and each (input, number) that they name.

    Devices send such numbers as they are, so the model itself must know them.
    """
    used, codes = [], []
    for rule in rules:
        column, _, value = (part.strip() for part in rule.rpartition("="))
        names = [name for name in inputs if column.casefold() in ("*", name.casefold())]
        used += [rule] * bool(names)
        with suppress(ValueError):
            codes += [(name, float(value.replace(",", "."))) for name in names]
    return used, tuple(code for code in codes if np.isfinite(code[1]))
