"""What a model reads, and the one place where readings become its examples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wearwire.features.windows import stretch_lengths, usual_gap
from wearwire.wire.batch import Batch
from wearwire.wire.classes import Categories, as_number, meanings
from wearwire.wire.errors import DataError, ModelMismatch
from wearwire.wire.limits import MAX_ROWS
from wearwire.wire.names import find_name
from wearwire.wire.schema import Kind, Schema
from wearwire.wire.spelling import beyond_range, hides_a_value, is_gap, read_number, unit_key

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]

MAX_CATEGORIES = 1_000
CHUNK_CELLS = 1 << 20
WORDS = (Kind.CATEGORY, Kind.TEXT)


class Examples(NamedTuple):
    """`X` is (n, columns), or (n, window, columns) in float32. A category is its index, and NaN
    stands for a missing cell, an infinity or an unseen category. `rows` holds the batch row that
    ends each example. `position` counts the rows of the last unbroken stretch (0 with no window).
    """

    X: Floats
    rows: Indices
    position: int


@dataclass(frozen=True)
class Inputs:
    """A model's columns, found by name in any schema, and how they are cut into windows.

    `missing` holds each (column, number) that stands for a missing cell. `extremes` holds each
    numeric column's lowest and highest value in training, which `Low` and `High` are read as.
    `units` holds each (column, unit) that training knew.
    """

    names: tuple[str, ...]
    categories: tuple[tuple[str, ...] | None, ...]
    window: int | None = None
    stride: int = 1
    max_gap: float | None = None
    missing: tuple[tuple[str, float], ...] = ()
    extremes: tuple[tuple[str, float, float], ...] = field(default=(), compare=False)
    units: tuple[tuple[str, str], ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        if not self.names:
            raise DataError("no column is left to learn from: `wearwire inspect` shows each role")
        if self.window is not None and not 1 <= self.window <= MAX_ROWS:
            raise DataError(f"--window is 1 to {MAX_ROWS:,} rows, not {self.window:,}")
        if (self.window or 1) * len(self.names) > CHUNK_CELLS:
            most = CHUNK_CELLS // len(self.names)
            raise DataError(f"--window is at most {most:,} rows with {len(self.names):,} columns")
        if self.stride < 1:
            raise DataError(f"--stride is at least 1, not {self.stride}")

    @classmethod
    def of(cls, batch: Batch, window: int | None = None, stride: int | None = None) -> Self:
        """The batch's features. Windows overlap by three quarters unless `stride` is given."""
        features = batch.schema.features
        names = tuple(column.name for column in features)
        categories = tuple(_commonest(batch, c.name) if c.kind in WORDS else None for c in features)
        numeric = (c.name for c in features if c.kind not in WORDS)
        extremes = tuple((name, *ends) for name in numeric if (ends := _extremes(batch, name)))
        units = tuple((column.name, column.unit) for column in features if column.unit)
        if window is None:
            if stride not in (None, 1):
                raise DataError("--stride needs --window")
            return cls(names, categories, extremes=extremes, units=units)
        stride = max(1, window // 4) if stride is None else stride
        return cls(names, categories, window, stride, usual_gap(batch), (), extremes, units)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one example."""
        return (len(self.names),) if self.window is None else (self.window, len(self.names))

    def check(self, batch: Batch) -> None:
        """Raise ModelMismatch unless readings like these can be scored.

        A word such as `error` in place of a number is a missing cell. `72 bpm` says more than that.
        The error quotes no cell, since a worker logs it.
        """
        for name, word in self._unread(batch):
            if hides_a_value(word):
                raise ModelMismatch(f"the model reads {name!r} as numbers, but it holds text")

    def check_values(self, batch: Batch) -> list[str]:
        """Like `check`, for a whole file, in which a column of words cannot be one of numbers.

        Returns a note for each column that holds categories which training did not meet.
        """
        for name, word in self._unread(batch):
            raise ModelMismatch(f"the model reads {name!r} as numbers, but it holds {word!r}")
        notes = []
        for name, known, codes in zip(
            self.found(batch.schema), self.categories, self._codes, strict=True
        ):
            words = batch.levels(name)[0] if codes or batch.schema[name].kind in WORDS else []
            # With no number beside them, `low` and `high` may be grades, and not off the scale.
            grades = [] if codes else [word for word in words if beyond_range(word)]
            if grades and all(read_number(word) is None for word in words):
                raise ModelMismatch(
                    f"the model reads {name!r} as numbers, but it holds {grades[0]!r}"
                )
            unseen = [w for w in words if codes and codes.find(w) is None and not is_gap(w)]
            if (
                known
                and unseen
                and _all_numbers(words)
                and not any(_all_numbers([k]) for k in known)
            ):
                raise ModelMismatch(
                    f"the model reads {name!r} as categories such as {known[0]!r}, "
                    "but it holds numbers"
                )
            if unseen:
                notes.append(f"{name!r}: unseen categories such as {unseen[0]!r} count as missing")
        return notes

    def found(self, schema: Schema) -> list[str]:
        """Each input's name in this schema, whatever its letter case. Raises ModelMismatch."""
        found = {name: find_name(name, schema.positions) for name in self.names}
        if absent := [name for name in self.names if found[name] is None]:
            more = f" and {len(absent) - 5} more" * (len(absent) > 5)
            listed = ", ".join(map(repr, absent[:5]))
            raise ModelMismatch(f"the data lacks columns that the model reads: {listed}{more}")
        for name, unit in self.units:
            given = schema[found[name] or name].unit
            if given and unit_key(given) != unit_key(unit):
                raise ModelMismatch(f"the model reads {name!r} in {unit}, but it is in {given}")
        return [name for name in found.values() if name is not None]

    def examples(self, batch: Batch, position: int = 0, skip: int = 0) -> Examples:
        """The examples that end at row `skip` or later.

        `position` is how many rows of its stretch came before the batch's first row. To go on
        from an earlier call, put its last min(position, window) rows before the new ones and skip
        them: the windows are then those of one call on the whole recording.
        """
        rows, position = self.ends(batch, position, skip)
        cells = self.cells(batch)
        return Examples(self.cut(cells, rows) if self.window else cells[skip:], rows, position)

    def chunks(self, batch: Batch) -> Iterator[tuple[Floats, Indices]]:
        """All of `examples(batch)` as (X, rows), a few megabytes at a time."""
        rows, cells = self.ends(batch)[0], self.cells(batch)
        size = max(1, CHUNK_CELLS // int(np.prod(self.shape)))
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            yield self.cut(cells, part), part

    def ends(self, batch: Batch, position: int = 0, skip: int = 0) -> tuple[Indices, int]:
        """The `rows` and `position` of `examples`, without making them."""
        if self.window is None:
            return np.arange(skip, len(batch)), 0
        lengths = stretch_lengths(batch, self.max_gap, position)
        rows = np.flatnonzero(
            (lengths >= self.window) & ((lengths - self.window) % self.stride == 0)
        )
        last = int(lengths[-1]) if len(lengths) else position
        return rows[rows >= max(skip, self.window - 1)], last

    def cells(self, batch: Batch) -> Floats:
        """The model's columns as one (rows, columns) matrix."""
        cells = np.empty((len(batch), len(self.names)), np.float32 if self.window else np.float64)
        columns, positions = batch.schema.columns, batch.schema.positions
        found = self.names if positions.keys() >= set(self.names) else self.found(batch.schema)
        with np.errstate(over="ignore"):
            for i, (name, codes) in enumerate(zip(self.names, self._codes, strict=True)):
                own = found[i]
                if codes is None and columns[positions[own]].kind not in WORDS:
                    numbers = batch.numbers(own)
                else:
                    words, index = batch.levels(own)
                    values = [codes.find(w) if codes else self._number(name, w) for w in words]
                    numbers = np.array([*values, None], dtype=float)[index]
                cells[:, i] = numbers
                for code in () if codes else self._missing_codes.get(name, ()):
                    cells[numbers == code, i] = np.nan
        cells[np.isinf(cells)] = np.nan
        return cells

    def cut(self, cells: Floats, rows: Indices) -> Floats:
        """The examples that end at these rows of `cells`."""
        if self.window is None:
            return cells[rows]
        if not len(rows):
            return np.empty((0, *self.shape), cells.dtype)
        windows = np.lib.stride_tricks.sliding_window_view(cells, self.shape)[:, 0]
        return windows[rows - (self.window - 1)]

    @cached_property
    def _missing_codes(self) -> dict[str, list[float]]:
        codes: dict[str, list[float]] = {}
        for name, code in self.missing:
            codes.setdefault(name, []).append(code)
        return codes

    @cached_property
    def _codes(self) -> list[Categories | None]:
        return [None if known is None else Categories(known) for known in self.categories]

    def _number(self, name: str, word: str) -> float | None:
        if side := beyond_range(word):
            return next((ends[side > 0] for own, *ends in self.extremes if own == name), None)
        return as_number(word)

    def _unread(self, batch: Batch) -> Iterator[tuple[str, str]]:
        """Each numeric input with a word in it that stands for no number and no gap."""
        for name, own, known in zip(
            self.names, self.found(batch.schema), self.categories, strict=True
        ):
            if known is None and batch.schema[own].kind in WORDS:
                for word in batch.levels(own)[0]:
                    if self._number(name, word) is None and not is_gap(word):
                        yield name, word


def _commonest(batch: Batch, name: str) -> tuple[str, ...]:
    words, index = batch.levels(name)
    counts = np.bincount(index[index >= 0], minlength=len(words))
    ranked = np.argsort(-counts, kind="stable").tolist()
    if batch.schema[name].kind is Kind.TEXT:
        # A file's reader has merged the spellings of a category; a device's text is as it came.
        keys = meanings(words)
        usual = {keys[words[i]]: i for i in reversed(ranked)}
        ranked = [i for i in ranked if usual[keys[words[i]]] == i]
    return tuple(words[i] for i in sorted(ranked[:MAX_CATEGORIES]))


def _extremes(batch: Batch, name: str) -> tuple[float, float] | None:
    numbers = batch.numbers(name)
    finite = numbers[np.isfinite(numbers)]
    return (float(finite.min()), float(finite.max())) if len(finite) else None


def _all_numbers(words: Sequence[str]) -> bool:
    return all(read_number(word) is not None for word in words)
