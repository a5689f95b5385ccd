"""What a stream's readings look like: named, typed columns, each with a role."""

import hashlib
import json
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

from wearwire.wire.errors import BadFrame, DataError
from wearwire.wire.limits import MAX_COLUMNS

DIGEST_BYTES = 6
# Named fields that this release does not know. Keeping them keeps the spelling, and so the digest.
UnknownFields = tuple[tuple[str, str | float | bool], ...]


class Kind(StrEnum):
    """How a column is held in memory. `Batch` gives each kind's dtype and missing value."""

    NUMBER = "number"
    INTEGER = "integer"
    CATEGORY = "category"
    TEXT = "text"
    TIMESTAMP = "timestamp"


class Role(StrEnum):
    """What a column is for. Only features reach a model.

    An `EVENT` column has a value only in the rows that a device has marked, such as heartbeats.
    `RISK`, `STATE` and `WITHHELD` are added by a device that scores for itself (reports.py).
    """

    FEATURE = "feature"
    LABEL = "label"
    SUBJECT = "subject"
    RUN = "run"
    TIME = "time"
    EVENT = "event"
    RISK = "risk"
    STATE = "state"
    WITHHELD = "withheld"
    OTHER = "other"


_REPORT_KINDS = {Role.RISK: Kind.NUMBER, Role.STATE: Kind.CATEGORY, Role.WITHHELD: Kind.INTEGER}


@dataclass(frozen=True)
class Column:
    """One column. A category column lists its values; a text column may hold any.

    Where they are known, `unit` is the values' physical unit, `rate` the samples a second, and
    `max_error` the most that compression has moved any value, in that unit.
    """

    name: str
    kind: Kind = Kind.NUMBER
    role: Role = Role.FEATURE
    categories: tuple[str, ...] = ()
    unit: str | None = None
    rate: float | None = None
    max_error: float | None = None
    unknown: UnknownFields = ()

    def __post_init__(self) -> None:
        for number in (self.rate, self.max_error):
            if number is not None and not 0 < number < math.inf:
                raise DataError(f"the rate and max_error of {self.name!r} are above 0: {number}")
        if (kind := _REPORT_KINDS.get(self.role, self.kind)) != self.kind:
            raise DataError(f"{self.name!r} has the role {self.role}, so its kind is {kind}")


@dataclass(frozen=True)
class Schema:
    """The columns of a table or a stream.

    `classes` are the label's known values as text, and `positive` is the one whose probability
    is the risk. With more than two classes, `positive` means that class against the rest.
    `time_unit` is the seconds in one unit of a numeric time column, and `period` the usual
    seconds between readings, where they are known.

    `table` marks a replayed table's rows that have neither classes nor a time to tell them from
    one wearer's readings.

    `codebook` is what the signal codec has learned about one device's readings. Only frames name
    such a schema: the readings that they decode to have the same one `without_codebook`.

    `read_as` holds the data options that a table was opened with, so that training on its rows
    honours them. It stays in this process: it is neither compared, hashed, sent nor stored.
    """

    columns: tuple[Column, ...]
    classes: tuple[str, ...] = ()
    positive: str | None = None
    time_unit: float = 1.0
    period: float | None = None
    synthetic: bool = False
    unknown: UnknownFields = ()
    codebook: str = field(default="", repr=False)
    table: bool = False
    read_as: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not 0 < len(self.columns) <= MAX_COLUMNS:
            raise DataError(f"{len(self.columns)} columns; a schema holds 1 to {MAX_COLUMNS}")
        for name, count in Counter(self.names).items():
            if count > 1:
                raise DataError(f"{count} columns are named {name!r}")
        for role in (Role.LABEL, Role.SUBJECT, Role.RUN, Role.TIME, Role.EVENT, *_REPORT_KINDS):
            if sum(column.role is role for column in self.columns) > 1:
                raise DataError(f"more than one column has the role {role}")
        time = self.named(Role.TIME)
        if time is not None and self[time].kind in (Kind.CATEGORY, Kind.TEXT):
            raise DataError(f"the time column {time!r} holds text, not numbers or timestamps")
        for seconds in (self.time_unit, self.period):
            if seconds is not None and not 0 < seconds < math.inf:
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

    @cached_property
    def outline(self) -> bytes:
        """The same for schemas that differ only in which categories and classes they list."""
        columns = tuple(replace(column, categories=()) for column in self.columns)
        return replace(self, columns=columns, classes=("",) if self.classes else ()).digest

    @cached_property
    def holds_signals(self) -> bool:
        """Whether a column states its rate, or a codebook has been learned."""
        return bool(self.codebook) or any(column.rate for column in self.columns)

    @property
    def without_codebook(self) -> Self:
        return self._without_codebook if self.codebook else self

    @cached_property
    def _without_codebook(self) -> Self:
        return replace(self, codebook="")

    def __hash__(self) -> int:
        """The digest is cached, where the default would visit every column on every call."""
        return hash(self.digest)

    def __getitem__(self, name: str) -> Column:
        return self.columns[self.positions[name]]

    def named(self, role: Role) -> str | None:
        """The name of the column that has this role, if there is one."""
        return self._holders.get(role)

    def with_role(self, name: str | None, role: Role) -> Self:
        """With this role for the column of this name, if there is one."""
        columns = (replace(c, role=role) if c.name == name else c for c in self.columns)
        return replace(self, columns=tuple(columns))

    @property
    def tabular(self) -> bool:
        """Whether its rows pass for a table's: it declares classes, or is marked as `table`."""
        return bool(self.classes or self.table)

    @cached_property
    def _holders(self) -> dict[Role, str]:
        return {column.role: column.name for column in reversed(self.columns)}

    def to_json(self) -> str:
        """The one spelling of this schema that is hashed, sent and stored."""
        period = self.period and float(self.period)
        rest = [self.classes, self.positive, float(self.time_unit), period, self.synthetic]
        named = dict(self.unknown) | ({"codebook": self.codebook} if self.codebook else {})
        named |= {"table": True} if self.table else {}
        items = [list(map(_column_to_json, self.columns)), *rest, *([named] if named else [])]
        return json.dumps(items, separators=(",", ":"), sort_keys=True)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            columns, classes, positive, time_unit, period, synthetic, *named = json.loads(text)
            fields = dict(*named)
            codebook = fields.pop("codebook", "")
            table = fields.get("table") is True and fields.pop("table")
            _check_text(*classes, codebook, "" if positive is None else positive)
            return cls(
                tuple(map(_column_from_json, columns)),
                tuple(classes),
                positive,
                float(time_unit),
                None if period is None else float(period),
                bool(synthetic),
                _unknown(fields),
                codebook,
                table,
            )
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            raise BadFrame(f"not a valid schema: {error}") from error


def _column_to_json(column: Column) -> list[str] | dict[str, Any]:
    """An array, which is shorter, unless the column says more than an array can."""
    numbers = {"rate": column.rate, "max_error": column.max_error}
    named = {name: float(number) for name, number in numbers.items() if number}
    more = dict(column.unknown) | named | ({"unit": column.unit} if column.unit else {})
    if not more:
        return [column.name, column.kind, column.role, *column.categories]
    categories = {"categories": column.categories} if column.categories else {}
    return {"name": column.name, "kind": column.kind, "role": column.role, **categories, **more}


def _column_from_json(item: Any) -> Column:
    if isinstance(item, dict):
        fields = item
        name, kind, role = (fields.pop(key) for key in ("name", "kind", "role"))
        categories = fields.pop("categories", ())
    else:
        fields, (name, kind, role, *categories) = {}, item
    unit, rate, max_error = (fields.pop(key, None) for key in ("unit", "rate", "max_error"))
    _check_text(name, *categories, unit or "")
    rate, max_error = (None if number is None else float(number) for number in (rate, max_error))
    return Column(
        name, Kind(kind), Role(role), tuple(categories), unit, rate, max_error, _unknown(fields)
    )


def _unknown(fields: dict[str, Any]) -> UnknownFields:
    for name, value in fields.items():
        _check_text(name)
        if not isinstance(value, str) and not math.isfinite(value):
            raise ValueError(f"the field {name!r} is not a finite number")
    return tuple(sorted(fields.items()))


def _check_text(*words: str) -> None:
    """Joining refuses anything but text, and encoding refuses half a surrogate pair."""
    "".join(words).encode()
