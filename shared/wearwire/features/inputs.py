"""What a model reads, and the one place where readings become its examples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wearwire.features.windows import stretch_lengths, usual_gap
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError, ModelMismatch
from wearwire.wire.limits import MAX_ROWS
from wearwire.wire.schema import Kind, Schema

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Codes = dict[str | float, int]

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

    `missing` holds each (column, number) that stands for a missing cell.
    """

    names: tuple[str, ...]
    categories: tuple[tuple[str, ...] | None, ...]
    window: int | None = None
    stride: int = 1
    max_gap: float | None = None
    missing: tuple[tuple[str, float], ...] = ()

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
        if window is None:
            if stride not in (None, 1):
                raise DataError("--stride needs --window")
            return cls(names, categories)
        stride = max(1, window // 4) if stride is None else stride
        return cls(names, categories, window, stride, usual_gap(batch))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one example."""
        return (len(self.names),) if self.window is None else (self.window, len(self.names))

    def check(self, schema: Schema) -> None:
        """Raise ModelMismatch unless readings of this schema can be scored."""
        self.check_names(schema)
        for name, known in zip(self.names, self.categories, strict=True):
            if known is None and schema[name].kind is Kind.TEXT:
                raise ModelMismatch(f"the model reads {name!r} as numbers, but it holds text")
            if known is None:
                _check_numbers(name, schema[name].categories)

    def check_values(self, batch: Batch) -> list[str]:
        """Like `check`, but by the cells, since a small file's columns may be typed another way.

        Returns a note for each column that holds categories which training did not meet.
        """
        self.check_names(batch.schema)
        notes = []
        for name, codes in zip(self.names, self._codes, strict=True):
            if codes is None:
                if batch.schema[name].kind in WORDS:
                    _check_numbers(name, batch.levels(name)[0])
                continue
            words = batch.levels(name)[0]
            unseen = [word for word in words if _code(codes, word) is None]
            only_numbers = words and all(_number(word) is not None for word in words)
            if codes and only_numbers and all(isinstance(key, str) for key in codes):
                raise ModelMismatch(
                    f"the model reads {name!r} as categories such as {next(iter(codes))!r}, "
                    "but it holds numbers"
                )
            if unseen:
                notes.append(f"{name!r}: unseen categories such as {unseen[0]!r} count as missing")
        return notes

    def check_names(self, schema: Schema) -> None:
        absent = [name for name in self.names if name not in schema.positions]
        if absent:
            more = f" and {len(absent) - 5} more" * (len(absent) > 5)
            listed = ", ".join(map(repr, absent[:5]))
            raise ModelMismatch(f"the data lacks columns that the model reads: {listed}{more}")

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
        with np.errstate(over="ignore"):
            for i, (name, codes) in enumerate(zip(self.names, self._codes, strict=True)):
                if codes is None and columns[positions[name]].kind not in WORDS:
                    cells[:, i] = numbers = batch.numbers(name)
                    for code in self._missing_codes.get(name, ()):
                        cells[numbers == code, i] = np.nan
                    continue
                words, index = batch.levels(name)
                values = [_number(word) if codes is None else _code(codes, word) for word in words]
                cells[:, i] = np.array([*values, None], dtype=float)[index]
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
    def _codes(self) -> list[Codes | None]:
        """Each category's index by its spelling, and by its meaning."""
        return [
            None
            if known is None
            else {_meaning(word): i for i, word in enumerate(known)}
            | {word: i for i, word in enumerate(known)}
            for known in self.categories
        ]


def _commonest(batch: Batch, name: str) -> tuple[str, ...]:
    words, index = batch.levels(name)
    counts = np.bincount(index[index >= 0], minlength=len(words))
    kept = np.sort(np.argsort(-counts, kind="stable")[:MAX_CATEGORIES])
    return tuple(words[i] for i in kept)


def _number(word: str) -> float | None:
    try:
        return float(word)
    except ValueError:
        return {"true": 1.0, "false": 0.0}.get(word.lower())


def _meaning(word: str) -> str | float:
    """`01` is the number 1, and `Yes` is `yes`."""
    number = _number(word)
    return word.casefold() if number is None else number


def _code(codes: Codes, word: str) -> int | None:
    return codes[word] if word in codes else codes.get(_meaning(word))


def _check_numbers(name: str, words: Sequence[str]) -> None:
    for word in words:
        if _number(word) is None:
            raise ModelMismatch(f"the model reads {name!r} as numbers, but it holds {word!r}")
