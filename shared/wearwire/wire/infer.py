"""The schema of readings that come without one.

A file's column is judged whole. Readings come a few at a time, so a column is judged by the cells
at hand, and by the sender's last schema where they say nothing. A word that may be a category is
stored as it came; a model that expects a number there reads a missing cell.
"""

import reprlib
from collections.abc import Collection, Container, Sequence
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import Any

from wearwire.wire.errors import DataError
from wearwire.wire.limits import MAX_COLUMNS, MAX_ROWS, MAX_UNPACKED_BYTES
from wearwire.wire.names import key_role
from wearwire.wire.readings import Reading, is_text, read_seconds, respell
from wearwire.wire.schema import Column, Kind, Role, Schema
from wearwire.wire.spelling import (
    NAMED_GAPS,
    Shape,
    hides_a_value,
    is_gap,
    read_number,
    shape_of,
    split_unit,
    stands_for_a_number,
    unit_key,
)
from wearwire.wire.time_units import TIME_UNITS, unit_since_1970
from wearwire.wire.times import is_compact, read_moment

# A float holds every integer below this.
_EXACT = 2**53
_NUMERIC = (Kind.NUMBER, Kind.INTEGER)
_DATED = (Shape.ISO_DATE, Shape.DATE)
_SHARED_ROLES = (Role.FEATURE, Role.OTHER)


def infer_schema(
    readings: Sequence[Reading],
    before: Schema | None = None,
    *,
    positive: str | None = None,
    measured: Container[str] = (),
    grow: bool = False,
) -> Schema:
    """The columns of flat readings, in sorted order, each with the role that its key gives.

    The keys of `before` that they leave out stay columns, unless they bring a new feature and
    `grow` is false. The keys in `measured` are known to hold numbers.
    """
    known = {} if before is None else _columns_by_name(before)
    readings, keys = respell(readings, known.keys())
    if not keys or len(keys) > MAX_COLUMNS:
        raise DataError(f"the readings have {len(keys)} keys; a schema holds 1 to {MAX_COLUMNS}")
    _check_size(readings, keys)
    columns = {
        key: _infer_column(key, [one.get(key) for one in readings], known.get(key), key in measured)
        for key in keys
    }
    if new := keys - known.keys():
        # A sensor that fails may send one word, or null, in place of all its values.
        parents = {name[:n] for name in (*keys, *known) for n, c in enumerate(name) if c == "."}
        columns |= {key: replace(columns[key], role=Role.OTHER) for key in new & parents}
    if grow or not any(columns[key].role is Role.FEATURE for key in new):
        columns = known | columns if len(known) + len(new) <= MAX_COLUMNS else columns
        _check_size(readings, columns)
    unit = 1.0 if before is None else before.time_unit
    for key in keys:
        if columns[key].role is Role.TIME and columns[key].kind in _NUMERIC:
            unit = time_unit_of([reading.get(key) for reading in readings]) or unit
    if positive is not None and not any(c.role is Role.LABEL for c in columns.values()):
        positive = None
    if (
        before is not None
        and columns == known
        and (unit, positive) == (before.time_unit, before.positive)
    ):
        return before
    return _schema(columns, positive, unit)


@lru_cache(1024)
def _columns_by_name(schema: Schema) -> dict[str, Column]:
    """Those of a schema that readings could have brought. One sent in frames may hold others."""
    inferred = all(
        c.kind is not Kind.CATEGORY and c.role in (key_role(c.name), Role.OTHER)
        for c in schema.columns
    )
    return {column.name: column for column in schema.columns} if inferred else {}


def _check_size(readings: Sequence[Reading], keys: Collection[str]) -> None:
    if len(readings) > MAX_ROWS or 8 * len(readings) * len(keys) > MAX_UNPACKED_BYTES:
        raise DataError(f"{len(readings)} readings of {len(keys)} keys are too many for one batch")


def _schema(columns: dict[str, Column], positive: str | None, time_unit: float) -> Schema:
    """Where `time` and `Time` are both keys, the one in lower case has the role."""
    holders = {columns[key].role: key for key in sorted(columns)}
    settled = [
        c if c.role in _SHARED_ROLES or holders[c.role] == key else replace(c, role=Role.OTHER)
        for key, c in sorted(columns.items())
    ]
    return Schema(tuple(settled), positive=positive, time_unit=time_unit)


def time_unit_of(cells: list[Any]) -> float | None:
    """Many devices' clocks count milliseconds, which as seconds would lie 50,000 years ahead."""
    for cell in cells:
        time = read_seconds(cell) if isinstance(cell, str) else cell
        if isinstance(time, int | float) and abs(time) < 2**63:
            return TIME_UNITS[unit_since_1970(time) or "s"]
    return None


def _infer_column(key: str, cells: list[Any], before: Column | None, measured: bool) -> Column:
    if before is not None and before.kind is Kind.NUMBER and all(map(is_plain_number, cells)):
        return before
    if before is None and not is_text(key):
        raise DataError(f"the key {reprlib.repr(key)} is not valid text")
    present = [cell for cell in cells if cell is not None and cell == cell]
    role, was = key_role(key), before.kind if before else None
    if not present:
        return before or Column(key, Kind.NUMBER, role)
    if role is Role.FEATURE and (unit := _unit(present)):
        same = before and before.unit and unit_key(before.unit) == unit_key(unit)
        return before if before and same else Column(key, Kind.NUMBER, role, unit=unit)
    kind, dated = _infer_kind(present, role, was, measured)
    # As in a file, dates are stored but are no features.
    if (dated and role is Role.FEATURE) or (role is Role.TIME and kind is Kind.TEXT):
        role = Role.OTHER
    elif before is not None and kind is was and role is not Role.TIME:
        return before
    return before if before and kind is was and role is before.role else Column(key, kind, role)


def _unit(cells: list[Any]) -> str | None:
    """The one unit that these cells carry, if they hold nothing but numbers and gaps."""
    units = {}
    for text in cells:
        if not isinstance(text, str):
            continue
        if measure := split_unit(text):
            units[unit_key(measure[1])] = measure[1]
        elif not is_gap(text) and read_number(text) is None:
            return None
    return units.popitem()[1] if len(units) == 1 else None


def _infer_kind(
    cells: list[Any], role: Role, was: Kind | None, measured: bool
) -> tuple[Kind, bool]:
    """The kind of a column with these cells, none of them None, and whether they are dates."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    values = [cell for cell in cells if not isinstance(cell, str)] if texts else cells
    if values and isinstance(values[0], datetime):
        return Kind.TIMESTAMP, True
    if role is Role.TIME and was not in _NUMERIC and all(map(is_compact, cells)):
        return Kind.TIMESTAMP, True
    if role in (Role.LABEL, Role.SUBJECT, Role.RUN) and (texts or was is Kind.TEXT):
        return Kind.TEXT, False
    if was is Kind.TIMESTAMP and not values and all(map(_is_iso_time, texts)):
        return Kind.TIMESTAMP, True
    words = []
    for text in texts:
        number = read_seconds(text) if role is Role.TIME else read_number(text)
        # The identifier 01 is not 1.
        if number is not None and not (role is Role.OTHER and str(number) != text):
            values.append(number)
        elif not is_gap(text):
            words.append(text)
    if measured and was is Kind.NUMBER and not any(map(hides_a_value, words)):
        words = []
    elif was is Kind.NUMBER and role is Role.FEATURE:
        words = [word for word in words if not stands_for_a_number(word)]
    if len(words) > len(values):
        dated = 2 * sum(shape_of(word) in _DATED for word in words) > len(words)
        if dated and all(shape_of(word) in _DATED and read_moment(word) for word in words):
            return Kind.TIMESTAMP, True
        # A time that is no date at all is refused when it is converted.
        return (Kind.TIMESTAMP if role is Role.TIME and not dated else Kind.TEXT), dated
    if not values:
        named = was is None and role is not Role.TIME and texts[0].lower() in NAMED_GAPS
        return was or (Kind.TEXT if named else Kind.NUMBER), False
    if _need_text(values, words, role, was):
        return Kind.TEXT, False
    whole = was is Kind.INTEGER and all(type(value) is int for value in values)
    large = any(type(value) is int and abs(value) > _EXACT for value in values)
    return (Kind.INTEGER if whole or large else Kind.NUMBER), False


def _need_text(numbers: list[Any], words: list[str], role: Role, was: Kind | None) -> bool:
    """Whether cells that are mostly numbers say something that only text can hold."""
    if role is Role.TIME or not (words or was is Kind.TEXT):
        return False
    # Digits among words are levels, as in 0, 1, 2, 3+.
    if role is Role.OTHER or all(number in range(10) for number in numbers):
        return True
    return any(map(hides_a_value, words))


def _is_iso_time(text: str) -> bool:
    """A shortcut for the usual form, which spares trying all the others."""
    try:
        return ":" in text and bool(datetime.fromisoformat(text))
    except ValueError:
        return False


def is_plain_number(cell: Any) -> bool:
    return type(cell) is float or cell is None or (type(cell) is int and abs(cell) <= _EXACT)
