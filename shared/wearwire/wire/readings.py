"""Readings as Python values, turned into batches."""

import re
import reprlib
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from wearwire.wire import nesting
from wearwire.wire.batch import DTYPES, MISSING_INTEGER, Batch, as_text
from wearwire.wire.batch import MISSING as MISSING_CELLS
from wearwire.wire.classes import as_number, categories, names_no_class
from wearwire.wire.errors import DataError
from wearwire.wire.names import key_role, names_duration
from wearwire.wire.schema import Column, Kind, Role, Schema
from wearwire.wire.spelling import (
    BLANKS,
    MAX_VALUE_CHARACTERS,
    MISSING,
    MISSING_NAMES,
    PAIR,
    Shape,
    is_gap,
    read_number,
    shape_of,
    split_unit,
    unit_key,
)
from wearwire.wire.times import DURATION, is_compact, read_clock, read_moment

Reading = Mapping[str, Any]

_YEAR_1970 = datetime(1970, 1, 1, tzinfo=UTC)
_MISSING = frozenset(MISSING)
_ABSENT = {**MISSING_CELLS, Kind.TIMESTAMP: MISSING_INTEGER}


def flatten(reading: object) -> dict[str, Any]:
    """A reading's values under plain keys, with text trimmed, and None for text such as `NA`.

    >>> flatten({"acc": {"x": 1}, "bp": "120/80", "spo2": " N/A"})
    {'acc.x': 1, 'bp.0': 120, 'bp.1': 80, 'spo2': None}
    """
    flat, paired = nesting.flatten(reading), False
    for key, value in flat.items():
        if not isinstance(value, str):
            continue
        text, role = value.strip(BLANKS), key_role(key)
        if role is Role.LABEL:
            missing = names_no_class(text)
        else:
            missing = text in (MISSING_NAMES if role in (Role.SUBJECT, Role.RUN) else _MISSING)
        flat[key] = None if missing else text
        if ":" in text and names_duration(key) and re.fullmatch(DURATION, text, re.ASCII):
            flat[key] = read_clock(text)
        if "/" in text and role is Role.FEATURE and (pair := re.fullmatch(PAIR, text)):
            flat[key], paired = [int(part) for part in pair.groups()], True
    return nesting.flatten(flat) if paired else flat


def to_batch(readings: Sequence[Reading], schema: Schema, *, strict: bool = True) -> Batch:
    """Flat readings as columns. An absent key, None, NaN and text such as `--` are missing cells.

    Any other word among numbers or dates is refused if `strict`, and is otherwise missing too.
    """
    readings, keys = respell(readings, schema.positions.keys())
    if unknown := keys - schema.positions.keys():
        raise DataError(f"the key {reprlib.repr(min(unknown))} is not a column of the schema")
    arrays = []
    for column in schema.columns:
        cells = [reading.get(column.name) for reading in readings]
        if column.kind is Kind.NUMBER:
            cells = [c if type(c) is float else _convert(c, column, strict) for c in cells]
        else:
            cells = [_convert(cell, column, strict) for cell in cells]
        arrays.append(np.array(cells, DTYPES[column.kind]))
    return Batch(schema, tuple(arrays))


def respell(
    readings: Sequence[Reading], names: Collection[str]
) -> tuple[Sequence[Reading], set[str]]:
    """Readings in which `HR` and `hr` are one key, unless one reading holds both; and the keys."""
    keys: set[str] = set().union(*readings)
    if not (new := keys.difference(names)):
        return readings, keys
    usual = {name.casefold(): name for name in (*sorted(new), *names)}
    renamed = {key: usual[key.casefold()] for key in new if usual[key.casefold()] != key}
    if renamed:
        tidy = [{renamed.get(key, key): cell for key, cell in one.items()} for one in readings]
        if sum(map(len, tidy)) == sum(map(len, readings)):
            return tidy, {renamed.get(key, key) for key in keys}
    return readings, keys


def read_seconds(text: str) -> float | None:
    """A time that is no date: a number, or a clock's seconds."""
    number = read_number(text)
    return read_clock(text) if number is None and shape_of(text) is Shape.CLOCK else number


def _convert(cell: Any, column: Column, strict: bool) -> Any:
    """One cell as its column's array holds it."""
    kind, given = column.kind, cell
    if kind is Kind.TIMESTAMP and type(cell) is int and is_compact(cell):
        cell = str(cell)
    if isinstance(cell, str) and kind not in (Kind.TEXT, Kind.CATEGORY):
        if kind is Kind.TIMESTAMP:
            cell = read_moment(cell) if len(cell) <= MAX_VALUE_CHARACTERS else None
        elif column.unit and (measure := split_unit(cell)):
            cell = measure[0] if unit_key(measure[1]) == unit_key(column.unit) else None
        else:
            cell = read_seconds(cell) if column.role is Role.TIME else as_number(cell)
        if cell is None and (strict or column.role is Role.TIME) and not is_gap(given):
            cell = given
    if cell is None or cell != cell:
        return _ABSENT[kind]
    number = isinstance(cell, int | float)
    match kind:
        case Kind.NUMBER:
            if isinstance(cell, float) or (number and abs(cell) < 2**64 and float(cell) == cell):
                return cell
            wanted = "a number that a 64-bit float holds exactly" if number else "a number"
        case Kind.INTEGER:
            if number and abs(cell) < 2**63 and int(cell) == cell:
                return int(cell)
            wanted = "a whole number of 64 bits"
        case Kind.TEXT:
            if isinstance(cell, str) and is_text(cell):
                return str(cell)
            if number:
                return as_text(+cell)
            wanted = "text"
        case Kind.CATEGORY:
            text = as_text(+cell if number else cell)
            if (code := categories(column.categories).find(text)) is not None or is_gap(text):
                return -1 if code is None else code
            wanted = f"one of {reprlib.repr(column.categories)}"
        case Kind.TIMESTAMP:
            if isinstance(cell, datetime):
                moment = cell if cell.tzinfo else cell.replace(tzinfo=UTC)
                return (moment - _YEAR_1970) // timedelta(microseconds=1)
            wanted = "a time such as 2026-01-31T08:00:00Z"
    raise DataError(f"{column.name!r} holds {reprlib.repr(given)}, which is not {wanted}")


def is_text(text: str) -> bool:
    """JSON can spell half a surrogate pair, which no store or file can hold."""
    return text.isascii() or text.encode(errors="replace").decode() == text
