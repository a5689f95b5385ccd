"""Labelled examples, with what a split needs to know about each."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.models.subjects import implied_subject
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.positive import positive_classes
from wearwire.wire.schema import Role, Schema

# Overlapping windows repeat each reading many times. Past 512 MB they are thinned.
MAX_WINDOW_CELLS = 1 << 27
# The key of `Schema.read_as` under which `by_subject` leaves its finding: a column's name, or None.
IMPLIED = "implied_subject"
NAMED_ROLES = (Role.LABEL, Role.SUBJECT, Role.RUN, Role.TIME)


@dataclass(frozen=True, eq=False)
class Dataset:
    """`y` indexes `classes`, and `rows` holds each example's last row in `by_subject(batch)`.

    `subjects` and `runs` are whole-number codes. `read_as` is what a model of these examples
    remembers of how they were read.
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

    @classmethod
    def of(cls, batch: Batch, window: int | None = None, stride: int | None = None) -> Self:
        """The batch's labelled rows, or the windows that end at one.

        This is the only route from rows to examples. `window` and `stride` default to the data
        options that the rows were read with.
        """
        batch = by_subject(batch)
        schema, options = batch.schema, batch.schema.read_as
        y, classes, positive = _labels(batch)
        if window is None:
            window, stride = options.get("window"), stride or options.get("stride")
        inputs = Inputs.of(batch, window, stride)
        rules, missing = _missing_codes(inputs.names, options.get("missing", ()))
        inputs = replace(inputs, missing=missing)
        rows, notes = inputs.ends(batch)[0], subject_notes(schema)
        if window and not len(rows):
            raise DataError(f"no unbroken stretch has {window:,} rows: give a smaller --window")
        if window and _sparse(y >= 0, inputs.stride):
            # A label may fall on any row, so by default a model scores the window of every row.
            rows = replace(inputs, stride=1).ends(batch)[0]
            inputs = replace(inputs, stride=stride or 1)
            notes.append(_sparse_note(y, rows, inputs))
        rows = rows[y[rows] >= 0]
        if not len(rows):
            early = f" after a stretch's first {window - 1:,} rows" if window else ""
            raise DataError(
                f"the label column {schema.named(Role.LABEL)!r} has no value to learn from{early}"
            )
        every = -(-len(rows) * int(np.prod(inputs.shape)) // MAX_WINDOW_CELLS)
        if window and every > 1:
            notes.append(f"To bound memory, one in {every} of the {len(rows):,} windows is used.")
            rows = rows[::every]

        def codes(role: Role) -> Indices | None:
            if (name := schema.named(role)) is None:
                return None
            found = batch.levels(name)[1][rows]
            # Rows that name nobody are not known to belong together.
            found[found < 0] = found.max() + 1 + np.arange(np.count_nonzero(found < 0))
            return found

        roles = {role.value: schema.named(role) for role in NAMED_ROLES}
        cells, seconds = inputs.cells(batch), batch.seconds()
        return cls(
            inputs,
            inputs.cut(cells, rows) if window or len(rows) < len(cells) else cells,
            y[rows],
            classes,
            positive,
            rows,
            codes(Role.SUBJECT),
            None if seconds is None else seconds[rows],
            codes(Role.RUN),
            tuple(notes),
            {**roles, "time_unit": options.get("time_unit"), "missing": rules},
        )

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: slice | NDArray[Any]) -> Self:
        """The examples that a slice, a mask or an array of positions selects."""
        names = ("X", "y", "rows", "subjects", "seconds", "runs")
        arrays = {name: getattr(self, name) for name in names}
        return replace(self, **{name: a[index] for name, a in arrays.items() if a is not None})


def by_subject(batch: Batch) -> Batch:
    """The rows as if an option had named the subject that they imply, if there is one."""
    schema = batch.schema
    if schema.named(Role.SUBJECT) or not schema.named(Role.LABEL) or IMPLIED in schema.read_as:
        return batch
    name = implied_subject(batch, _labels(batch)[0])
    columns = tuple(replace(c, role=Role.SUBJECT) if c.name == name else c for c in schema.columns)
    schema = replace(schema, columns=columns, read_as={**schema.read_as, IMPLIED: name})
    batch = Batch(schema, batch.arrays)
    return batch.take(np.argsort(batch.levels(name)[1], kind="stable")) if name else batch


def subject_notes(schema: Schema) -> list[str]:
    """What users should know if `by_subject` has chosen a subject for them."""
    name = schema.read_as.get(IMPLIED)
    return [f"{name!r} repeats, so it is the subject; --keep it if it is an input."] if name else []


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


def _labels(batch: Batch) -> tuple[Indices, tuple[str, ...], int | None]:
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


def _sparse_note(y: Indices, ends: Indices, inputs: Inputs) -> str:
    labelled, used = np.count_nonzero(y >= 0), np.count_nonzero(y[ends] >= 0)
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
