"""Values that mean nothing alone, settled by the sender's others, as a file's are by its column.

`false` is an answer where a key holds yes or no, and a failed sensor where it holds measurements.
`1,100` is thousands beside `36.6`, and a fraction beside `36,6`.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from wearwire.wire.classes import as_number
from wearwire.wire.limits import MAX_COLUMNS
from wearwire.wire.names import find_name, key_role
from wearwire.wire.schema import Kind, Role, Schema
from wearwire.wire.spelling import (
    GROUP,
    MAX_VALUE_CHARACTERS,
    SURELY_COMMA,
    SURELY_POINT,
    is_measurement,
    read_measurement,
    shape_of,
    split_unit,
)

UNSETTLED = "a comma that could mark a fraction or thousands; send the number without it"
_FRACTION_OR_THOUSANDS = re.compile(rf"({GROUP})([.,])(\d{{3}})([^\d.,]*)", re.ASCII)


class SenderValues:
    """What one sender's values have shown so far. `measured` names keys known beforehand."""

    def __init__(self, measured: Iterable[str] = ()) -> None:
        self._measured = {key.casefold() for key in measured}
        self._marks: dict[str, str] = {}
        # Under these keys, a further whole number or fraction would show nothing new.
        self._seen: dict[type, set[str]] = {int: set(), float: set()}

    def __contains__(self, key: object) -> bool:
        """Whether the key has held a measurement."""
        return isinstance(key, str) and key.casefold() in self._measured

    def __len__(self) -> int:
        """About how many keys' worth of memory this takes."""
        return 10 + len(self._measured) + len(self._marks) + sum(map(len, self._seen.values()))

    def settle(self, readings: Sequence[dict[str, Any]], schema: Schema | None) -> None:
        """Rewrite such values in these flat readings.

        One that nothing settles is stored as text, so that whatever reads it later is not given a
        made-up number. One under a key that holds categories in `schema` stays as it is.
        """
        doubtful, seen = [], self._seen
        for reading in readings:
            for key, value in reading.items():
                if key not in seen.get(type(value), ()) and self._learn_from(key, value):
                    doubtful.append((reading, key))
        for reading, key in doubtful:
            name = schema and find_name(key, schema.positions)
            kind = schema[name].kind if schema and name else None
            if kind is Kind.CATEGORY:
                continue
            if isinstance(reading[key], bool):
                reading[key] = str(reading[key]).lower()
            if kind is not Kind.TEXT or key in self:
                reading[key] = self._settled(key, reading[key])

    def _learn_from(self, key: str, value: Any) -> bool:
        """Note what the value shows of its key, and return whether it needs settling."""
        if value is None or key_role(key) is not Role.FEATURE:
            return False
        if isinstance(value, str):
            if len(value) > MAX_VALUE_CHARACTERS:
                return False
            number, mark, doubtful = _examine(value)
        else:
            number = value if isinstance(value, int | float) and value == value else None
            mark = "." if isinstance(number, float) else None
            doubtful = isinstance(value, bool)
        if len(self) < 4 * MAX_COLUMNS:
            if mark:
                self._marks.setdefault(key.casefold(), mark)
            if number is not None and is_measurement(number):
                self._measured.add(key.casefold())
                if type(value) in self._seen:
                    self._seen[type(value)].add(key)
        return doubtful

    def _settled(self, key: str, value: str) -> str | None:
        if not (parts := _FRACTION_OR_THOUSANDS.fullmatch(value)):
            return None if key in self else value
        whole, sign, digits, unit = parts.groups()
        own = self._marks.get(key.casefold())
        marks = {own} if own else set(self._marks.values())
        if len(marks) != 1:
            return value
        # The fourth decimal leaves no doubt.
        return f"{whole}.{digits}0{unit}" if sign in marks else f"{whole}{digits}{unit}"


def is_unsettled(text: str) -> bool:
    """Whether stored text is a number that could be a fraction or thousands."""
    return "," in text and bool(_FRACTION_OR_THOUSANDS.fullmatch(text)) and _examine(text)[2]


@lru_cache(4096)
def _examine(text: str) -> tuple[float | None, str | None, bool]:
    """The number and the decimal mark that the text shows, and whether it needs settling."""
    if parts := _FRACTION_OR_THOUSANDS.fullmatch(text):
        plain = parts[1] + parts[4]
        numeric = bool(split_unit(plain)) or read_measurement(plain) is not None
        return read_measurement(text), None, numeric
    measure = split_unit(text)
    number = measure[0] if measure else read_measurement(text)
    if number is None:
        return None, None, as_number(text) is not None
    if "." not in text and "," not in text:
        return number, None, False
    shape = shape_of(text.removesuffix(measure[1]).rstrip() if measure else text)
    return number, "," if shape in SURELY_COMMA else "." if shape in SURELY_POINT else None, False
