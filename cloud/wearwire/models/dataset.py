"""Labelled examples, with what a split needs to know about each."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Role, Schema

# Overlapping windows repeat each reading many times. Past 512 MB they are thinned.
MAX_WINDOW_CELLS = 1 << 27


@dataclass(frozen=True, eq=False)
class Dataset:
    """`y` indexes `classes`, and `rows` holds the batch row that ends each example.

    `subjects` and `runs` are whole-number codes, -1 where the cell is missing.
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

    @classmethod
    def of(cls, batch: Batch, window: int | None = None, stride: int | None = None) -> Self:
        """The batch's labelled rows, or the windows that end at one."""
        schema = batch.schema
        label = schema.named(Role.LABEL)
        if label is None:
            raise DataError("the data has no label column: name one with --label")
        values, index = batch.levels(label)
        if not schema.classes:
            schema = replace(schema, classes=tuple(values))
        classes, positive = target_classes(schema)
        y = label_codes(np.array([*values, None], dtype=object), classes, positive)[index]

        inputs = Inputs.of(batch, window, stride)
        rows = inputs.ends(batch)[0]
        if window and not len(rows):
            raise DataError(f"no unbroken stretch has {window:,} rows: give a smaller --window")
        rows, notes = rows[y[rows] >= 0], []
        if not len(rows):
            raise DataError(f"the label column {label!r} has no value to learn from")
        every = -(-len(rows) * int(np.prod(inputs.shape)) // MAX_WINDOW_CELLS)
        if window and every > 1:
            notes.append(f"To bound memory, one in {every} of the {len(rows):,} windows is used.")
            rows = rows[::every]

        def codes(role: Role) -> Indices | None:
            name = schema.named(role)
            return None if name is None else batch.levels(name)[1][rows]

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
        )

    def __len__(self) -> int:
        return len(self.y)

    def take(self, index: slice | NDArray[Any]) -> Self:
        """The examples that a slice, a mask or an array of positions selects."""
        names = ("X", "y", "rows", "subjects", "seconds", "runs")
        arrays = {name: getattr(self, name) for name in names}
        return replace(self, **{name: a[index] for name, a in arrays.items() if a is not None})


def target_classes(schema: Schema) -> tuple[tuple[str, ...], int | None]:
    """A model's classes and its positive one: ((negative, positive), 1), or (all, None)."""
    if schema.positive is None:
        return schema.classes, None
    others = [name for name in schema.classes if name != schema.positive]
    return (others[0] if len(others) == 1 else f"not {schema.positive}", schema.positive), 1


def label_codes(
    texts: NDArray[np.object_], classes: tuple[str, ...], positive: int | None
) -> NDArray[np.int64]:
    """Each label's class, or -1 where it is missing or, with no positive class, unknown."""
    codes: dict[str | None, int] = {name: code for code, name in enumerate(classes)}
    codes[None] = -1
    unknown = -1 if positive is None else 1 - positive
    return np.array([codes.get(text, unknown) for text in texts.tolist()], dtype=np.int64)
