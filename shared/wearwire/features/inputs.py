"""What a model reads, and the one place where readings become its examples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from wearwire.features.cutting import Span, choose_cutting, choose_horizon, spread
from wearwire.features.events import Events
from wearwire.features.extractor import Examples, Extractor
from wearwire.features.habits import Habit, floors_of, habits_of
from wearwire.features.history import LONGER, History
from wearwire.features.layout import LAST, SAMPLES, Block
from wearwire.features.readings import (
    CHUNK_CELLS,
    PACE_ROWS,
    Floats,
    Indices,
    Readings,
    has_bare_time,
)
from wearwire.features.rows import Rows, RowWindows
from wearwire.features.targets import Horizon
from wearwire.features.timed import TimedWindows
from wearwire.features.vitals import Medians, vital_medians
from wearwire.wire.batch import Batch
from wearwire.wire.classes import Categories, as_number, meanings
from wearwire.wire.errors import DataError, ModelMismatch
from wearwire.wire.limits import MAX_ROWS
from wearwire.wire.names import find_name
from wearwire.wire.schema import Kind, Role, Schema
from wearwire.wire.sender_values import UNSETTLED, is_unsettled
from wearwire.wire.spelling import (
    beyond_range,
    hides_a_value,
    is_gap,
    is_measurement,
    read_measurement,
    read_number,
    unit_key,
)

__all__ = ["CHUNK_CELLS", "Examples", "Floats", "Indices", "Inputs"]

MAX_CATEGORIES = 1_000
WORDS = (Kind.CATEGORY, Kind.TEXT)
# What reasons call the source of the intervals between events.
EVENT_TIMING = "timing of events"


@dataclass(frozen=True)
class Inputs:
    """A model's columns, found by name in any schema, and how they are cut into examples.

    An example is a row, a row's `history`, a window of `window` rows, a `timed` window, or a window
    around one of the `events`. For the last two, `window` and `stride` are the usual rows in a
    window and between two. `max_gap` and `slack` say where a stream breaks, as for `join`. With a
    `horizon`, the target is an episode to come.

    `missing` holds each (column, number) that stands for a missing cell. `extremes` holds each
    numeric column's lowest and highest value in training, which `Low` and `High` are read as.
    `units` holds each (column, unit) that training knew, and `habits` how inputs changed over time.
    `floors` holds each (column, value) that training's readings over time seldom fell below.
    A floor of 0 means that the column has none, so a worker estimates none.
    `medians` holds each (column, median in training) where the name is a vital sign's.
    """

    names: tuple[str, ...]
    categories: tuple[tuple[str, ...] | None, ...]
    window: int | None = None
    stride: int = 1
    max_gap: float | None = None
    missing: tuple[tuple[str, float], ...] = ()
    extremes: tuple[tuple[str, float, float], ...] = field(default=(), compare=False)
    units: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    slack: float | None = None
    history: History | None = None
    timed: TimedWindows | None = None
    events: Events | None = None
    horizon: Horizon | None = None
    habits: tuple[Habit, ...] = field(default=(), compare=False)
    floors: tuple[tuple[str, float], ...] = field(default=(), compare=False)
    # Not in the repr, which a device hashes to recognise its checkpoint.
    medians: Medians = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        if not self.names:
            raise DataError("no column is left to learn from: `wearwire inspect` shows each role")
        if self.window is not None and not 1 <= self.window <= MAX_ROWS:
            raise DataError(f"--window is 1 to {MAX_ROWS:,} rows, not {self.window:,}")
        if np.prod(self.shape) > CHUNK_CELLS and isinstance(self.cutter, RowWindows):
            most = CHUNK_CELLS // len(self.names)
            raise DataError(f"--window is at most {most:,} rows with {len(self.names):,} columns")
        if self.stride < 1:
            raise DataError(f"--stride is at least 1, not {self.stride}")

    @classmethod
    def of(
        cls,
        batch: Batch,
        window: Span | None = None,
        stride: Span | None = None,
        history: bool | None = None,
        horizon: Span | None = None,
        missing: tuple[tuple[str, float], ...] = (),
    ) -> Self:
        """The features of a batch that has each subject's rows together, cut as the options say.

        Windows overlap by three quarters unless `stride` is given. With no window, `history` is on
        by default where there are subjects over time.
        """
        rows = replace(cls.rows_of(batch), missing=missing)
        ordered = any(map(batch.schema.named, (Role.SUBJECT, Role.TIME, Role.EVENT)))
        if window is None and stride is None and not (ordered or history or horizon):
            return rows
        sample = rows.readings(batch.take(spread(len(batch))))
        inputs = rows.with_cutting(sample, batch.schema, window, stride, history)
        return replace(inputs, horizon=choose_horizon(sample, horizon)) if horizon else inputs

    @classmethod
    def rows_of(cls, batch: Batch) -> Self:
        """The batch's features, with each row an example by itself."""
        features = batch.schema.features
        names = tuple(column.name for column in features)
        categories = tuple(_commonest(batch, c.name) if c.kind in WORDS else None for c in features)
        units = tuple((column.name, column.unit) for column in features if column.unit)
        medians = vital_medians((c.name for c in features if c.kind not in WORDS), batch.numbers)
        return cls(names, categories, extremes=extremes_of(batch), units=units, medians=medians)

    def with_cutting(
        self,
        sample: Readings,
        schema: Schema,
        window: Span | None,
        stride: Span | None,
        history: bool | None,
    ) -> Self:
        """These plain rows, cut as the options say at the pace that their `sample` shows."""
        cutting = choose_cutting(sample, schema, self.numeric, window, stride, history)
        return replace(self, **cutting).with_habits(sample)

    def with_habits(self, sample: Readings) -> Self:
        names = self.names
        return replace(self, habits=habits_of(names, sample), floors=floors_of(names, sample))

    @cached_property
    def cutter(self) -> Rows | RowWindows | History | TimedWindows | Events:
        counted = Rows() if self.window is None else RowWindows(self.window, self.stride)
        return self.events or self.timed or self.history or counted

    @cached_property
    def layout(self) -> list[Block]:
        """What each part of an example holds. With `history`, the row's own columns come first."""
        return self.cutter.layout(len(self.names))

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """The shape of one example, which is flat unless it is a window of so many rows."""
        if isinstance(self.cutter, RowWindows):
            return self.cutter.reach, len(self.names)
        return (self.layout[-1].columns.stop,)

    @cached_property
    def sources(self) -> Indices:
        """For each place on an example's last axis, the index of its source."""
        if len(self.shape) > 1:
            return np.arange(len(self.names))
        sizes = [block.columns.stop - block.columns.start for block in self.layout]
        return np.repeat([block.source for block in self.layout], sizes)

    @property
    def source_names(self) -> tuple[str, ...]:
        return (*self.names, EVENT_TIMING) if self.events else self.names

    @property
    def numeric(self) -> list[int]:
        return [at for at, known in enumerate(self.categories) if known is None]

    @property
    def timed_windows(self) -> TimedWindows | None:
        """The windows that last a duration, whether they are centred on events or not."""
        return self.events.windows if self.events else self.timed

    @property
    def tail_rows(self) -> int:
        """The most earlier readings that a new one's examples depend on."""
        return self.cutter.reach and self.cutter.reach + PACE_ROWS

    @property
    def overlap(self) -> int:
        """Examples that are fewer rows apart than this share much of what they read."""
        return self.window or (LONGER if self.history else 0)

    def latest(self, X: Floats) -> Floats:
        """(n, inputs): each input's last value in these examples, as it was measured."""
        flat = X.reshape(len(X), int(np.prod(self.shape)))
        own = (block for block in self.layout if block.kind in (LAST, SAMPLES))
        return np.column_stack([flat[:, block.columns][:, -1] for block in own])

    def check(self, batch: Batch) -> None:
        """Raise ModelMismatch unless readings like these, with any of the inputs, can be scored.

        A word such as `error` in place of a number is a missing cell. `72 bpm` says more than that.
        The error quotes no cell, since a worker logs it.
        """
        for name, word in self._unread(batch):
            if hides_a_value(word):
                held = UNSETTLED if is_unsettled(word) else "text"
                raise ModelMismatch(f"the model reads {name!r} as numbers, but it holds {held}")

    def check_values(self, batch: Batch) -> list[str]:
        """Like `check`, for a whole file, in which a column of words cannot be one of numbers.

        Returns a note for each column that holds categories which training did not meet.
        """
        found = self.found(batch.schema)
        for name, word in self._unread(batch):
            raise ModelMismatch(f"the model reads {name!r} as numbers, but it holds {word!r}")
        notes = []
        for name, known, codes in zip(found, self.categories, self._codes, strict=True):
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
        if absent := [name for name in self.names if find_name(name, schema.positions) is None]:
            more = f" and {len(absent) - 5} more" * (len(absent) > 5)
            listed = ", ".join(map(repr, absent[:5]))
            raise ModelMismatch(f"the data lacks columns that the model reads: {listed}{more}")
        return list(self.present(schema).values())

    def present(self, schema: Schema) -> dict[str, str]:
        """As `found`, by input, for those that the schema has. Raises ModelMismatch."""
        found = {n: own for n in self.names if (own := find_name(n, schema.positions)) is not None}
        if found and self.events and schema.named(Role.EVENT) is None:
            raise ModelMismatch(
                "the model scores events, and the data marks none; try --detect qrs"
            )
        for name, unit in self.units:
            given = name in found and schema[found[name]].unit
            if given and unit_key(given) != unit_key(unit):
                raise ModelMismatch(f"the model reads {name!r} in {unit}, but it is in {given}")
        return found

    def examples(self, batch: Batch) -> Examples:
        """The examples of a whole table. An `Extractor` gives the same from any chunks of it."""
        if not self.tail_rows:
            return Examples(self.cells(batch), np.arange(len(batch)), np.arange(len(batch)))
        return Extractor(self).push(batch)

    def readings(self, batch: Batch, first_row: int = 0) -> Readings:
        readings = Readings.of(batch, self.cells(batch), first_row)
        if self.history and self.history.bare_time != has_bare_time(batch.schema):
            return readings._replace(seconds=np.full(len(batch), np.nan))
        return readings

    def empty(self, examples: int) -> Floats:
        """Room for so many examples. Only plain rows keep float64."""
        return np.empty((examples, *self.shape), np.float32 if self.tail_rows else np.float64)

    def cells(self, batch: Batch) -> Floats:
        """The model's columns as one (rows, columns) matrix. One that the batch lacks is NaN."""
        cells = np.empty(
            (len(batch), len(self.names)), np.float32 if self.tail_rows else np.float64
        )
        columns, positions = batch.schema.columns, batch.schema.positions
        with np.errstate(over="ignore"):
            for i, (name, codes) in enumerate(zip(self.names, self._codes, strict=True)):
                if (own := name if name in positions else find_name(name, positions)) is None:
                    cells[:, i] = np.nan
                    continue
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

    @cached_property
    def measured(self) -> frozenset[str]:
        """The inputs that training showed to be measurements, so that `no` is not 0 there."""
        return frozenset(name for name, *ends in self.extremes if any(map(is_measurement, ends)))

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
        return read_measurement(word.strip()) if name in self.measured else as_number(word)

    def _unread(self, batch: Batch) -> Iterator[tuple[str, str]]:
        """Each numeric input with a word in it that stands for no number and no gap."""
        present = self.present(batch.schema)
        for name, known in zip(self.names, self.categories, strict=True):
            if known is None and (own := present.get(name)) and batch.schema[own].kind in WORDS:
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


def extremes_of(batch: Batch) -> tuple[tuple[str, float, float], ...]:
    """Each numeric feature that has a value, with its lowest and highest."""
    found = []
    for name in (column.name for column in batch.schema.features if column.kind not in WORDS):
        numbers = batch.numbers(name)
        if len(finite := numbers[np.isfinite(numbers)]):
            found.append((name, float(finite.min()), float(finite.max())))
    return tuple(found)


def _all_numbers(words: Sequence[str]) -> bool:
    return all(read_number(word) is not None for word in words)
