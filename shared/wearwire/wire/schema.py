"""What a stream's readings look like: named, typed columns, each with a role."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

from wearwire.wire.errors import BadFrame, DataError
from wearwire.wire.limits import MAX_COLUMNS

DIGEST_BYTES = 6


class Kind(StrEnum):
    """How a column is held in memory. `Batch` gives each kind's dtype and missing value."""

    NUMBER = "number"
    INTEGER = "integer"
    CATEGORY = "category"
    TEXT = "text"
    TIMESTAMP = "timestamp"


class Role(StrEnum):
    """What a column is for. Only features reach a model."""

    FEATURE = "feature"
    LABEL = "label"
    SUBJECT = "subject"
    RUN = "run"
    TIME = "time"
    OTHER = "other"


@dataclass(frozen=True)
class Column:
    """One column. A category column lists its values; a text column may hold any."""

    name: str
    kind: Kind = Kind.NUMBER
    role: Role = Role.FEATURE
    categories: tuple[str, ...] = ()


@dataclass(frozen=True)
class Schema:
    """The columns of a table or a stream.

    `classes` are the label's known values as text, and `positive` is the one whose probability
    is the risk. With more than two classes, `positive` means that class against the rest.
    `time_unit` is the seconds in one unit of a numeric time column, and `period` the usual
    seconds between readings, where they are known.

    `read_as` holds the data options that a table was opened with, so that training on its rows
    honours them. It stays in this process: it is neither compared, hashed, sent nor stored.
    """

    columns: tuple[Column, ...]
    classes: tuple[str, ...] = ()
    positive: str | None = None
    time_unit: float = 1.0
    period: float | None = None
    synthetic: bool = False
    read_as: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not 0 < len(self.columns) <= MAX_COLUMNS:
            raise DataError(f"{len(self.columns)} columns; a schema holds 1 to {MAX_COLUMNS}")
        for name, count in Counter(self.names).items():
            if count > 1:
                raise DataError(f"{count} columns are named {name!r}")
        for role in (Role.LABEL, Role.SUBJECT, Role.RUN, Role.TIME):
            if sum(column.role is role for column in self.columns) > 1:
                raise DataError(f"more than one column has the role {role}")
        time = self.named(Role.TIME)
        if time is not None and self[time].kind in (Kind.CATEGORY, Kind.TEXT):
            raise DataError(f"the time column {time!r} holds text, not numbers or timestamps")
        for seconds in (self.time_unit, self.period):
            if seconds is not None and not 0 < seconds < float("inf"):
                raise DataError(f"time_unit and period are positive seconds, not {seconds}")

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def features(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.role is Role.FEATURE)

    @cached_property
    def digest(self) -> bytes:
        """The short hash by which a frame names this schema."""
        return hashlib.sha256(self.to_json().encode()).digest()[:DIGEST_BYTES]

    def __hash__(self) -> int:
        """The digest is cached, where the default would visit every column on every call."""
        return hash(self.digest)

    def __getitem__(self, name: str) -> Column:
        return self.columns[self.positions[name]]

    def named(self, role: Role) -> str | None:
        """The name of the column that has this role, if there is one."""
        return next((column.name for column in self.columns if column.role is role), None)

    def to_json(self) -> str:
        """The one spelling of this schema that is hashed, sent and stored."""
        columns = [[c.name, c.kind, c.role, *c.categories] for c in self.columns]
        period = self.period and float(self.period)
        rest = [self.classes, self.positive, float(self.time_unit), period, self.synthetic]
        return json.dumps([columns, *rest], separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            columns, classes, positive, time_unit, period, synthetic = json.loads(text)
            words = [word for column in columns for word in column] + classes
            # Joining refuses anything but text, and encoding refuses half a surrogate pair.
            "".join([*words, "" if positive is None else positive]).encode()
            return cls(
                tuple(Column(c[0], Kind(c[1]), Role(c[2]), tuple(c[3:])) for c in columns),
                tuple(classes),
                positive,
                float(time_unit),
                None if period is None else float(period),
                bool(synthetic),
            )
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            raise BadFrame(f"not a valid schema: {error}") from error
