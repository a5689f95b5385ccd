"""Readings as Python values or plain JSON, turned into batches."""

import json
import math
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

import numpy as np

from wearwire.wire.batch import DTYPES, MISSING_INTEGER, Batch, as_text
from wearwire.wire.errors import BadFrame, DataError
from wearwire.wire.frame import EPOCH_BITS, SEQ_BITS
from wearwire.wire.limits import (
    MAX_COLUMNS,
    MAX_FRAME_BYTES,
    MAX_JSON_DEPTH,
    MAX_NAME_BYTES,
    MAX_ROWS,
    MAX_UNPACKED_BYTES,
)
from wearwire.wire.names import names_date, names_identifier
from wearwire.wire.schema import Column, Kind, Role, Schema
from wearwire.wire.time_units import TIME_UNITS, unit_since_1970

Reading = Mapping[str, Any]

ROLES = {
    **{str(role): role for role in (Role.LABEL, Role.SUBJECT, Role.RUN, Role.TIME)},
    **dict.fromkeys(("epoch", "seq", "ts"), Role.OTHER),
}
MAX_JSON_VALUES = 1 << 18
_YEAR_1970 = datetime(1970, 1, 1, tzinfo=UTC)
_PLAIN = {float, int, bool, str, type(None)}
# A float holds every integer below this.
_EXACT = 2**53


@dataclass(frozen=True)
class JsonMessage:
    """Readings from a plain JSON device. Without `seq` they cannot be told from a resend."""

    batch: Batch
    epoch: int
    seq: int | None


class BadJson(BadFrame):
    """Valid JSON that is not readings. With a `seq`, the worker can tell the device why."""

    def __init__(self, reason: str, epoch: int, seq: int | None) -> None:
        super().__init__(reason)
        self.epoch, self.seq = epoch, seq


def flatten(reading: object) -> dict[str, Any]:
    """A reading as plain values under plain keys: `{"acc": {"x": 1}}` gives `acc.x`."""
    if not isinstance(reading, Mapping):
        raise DataError(f"a reading maps names to values; this is {reprlib.repr(reading)}")
    flat: dict[str, Any] = {}

    def add(prefix: str, items: Iterable[tuple[Any, Any]], depth: int) -> None:
        for name, value in items:
            key = f"{prefix}{name}"
            if len(key) > MAX_NAME_BYTES:
                raise DataError(
                    f"the key {reprlib.repr(key)} is over {MAX_NAME_BYTES} characters long"
                )
            if isinstance(value, np.generic | np.ndarray):
                value = (value.astype("M8[us]") if value.dtype.kind == "M" else value).tolist()
            if type(value) in _PLAIN or not isinstance(value, Mapping | list | tuple):
                if key in flat:
                    raise DataError(f"a reading has the key {key!r} twice")
                if len(flat) == MAX_COLUMNS:
                    raise DataError(f"a reading has more than {MAX_COLUMNS} values")
                flat[key] = value
            elif depth == MAX_JSON_DEPTH:
                raise DataError(f"{key!r} is nested more than {MAX_JSON_DEPTH} deep")
            else:
                inner = value.items() if isinstance(value, Mapping) else enumerate(value)
                add(f"{key}.", inner, depth + 1)

    add("", reading.items(), 1)
    return flat


def infer_schema(readings: Sequence[Reading], positive: str | None = None) -> Schema:
    """The columns of flat readings, in sorted order. The keys in `ROLES` take those roles."""
    keys = sorted(set().union(*readings))
    if not 0 < len(keys) <= MAX_COLUMNS:
        raise DataError(f"the readings have {len(keys)} keys; a schema holds 1 to {MAX_COLUMNS}")
    if len(readings) > MAX_ROWS or 8 * len(readings) * len(keys) > MAX_UNPACKED_BYTES:
        raise DataError(f"{len(readings)} readings of {len(keys)} keys are too many for one batch")
    columns = [_infer_column(key, [reading.get(key) for reading in readings]) for key in keys]
    time = next((r["time"] for r in readings if not is_missing(r.get("time"))), None)
    # Many devices' clocks count milliseconds, which as seconds would lie 50,000 years ahead.
    unit = unit_since_1970(time) if isinstance(time, int | float) and abs(time) < 2**63 else None
    positive = positive if "label" in keys else None
    return Schema(tuple(columns), positive=positive, time_unit=TIME_UNITS[unit or "s"])


def to_batch(readings: Sequence[Reading], schema: Schema) -> Batch:
    """Flat readings as columns. An absent key, None and NaN are missing cells."""
    if unknown := set().union(*readings) - schema.positions.keys():
        raise DataError(f"the key {reprlib.repr(min(unknown))} is not a column of the schema")
    arrays = []
    for column in schema.columns:
        cells = [reading.get(column.name) for reading in readings]
        if column.kind is Kind.NUMBER:
            cells = [cell if type(cell) is float else _convert(cell, column) for cell in cells]
        else:
            cells = [_convert(cell, column) for cell in cells]
        arrays.append(np.array(cells, DTYPES[column.kind]))
    return Batch(schema, tuple(arrays))


def parse_json(payload: bytes) -> JsonMessage:
    """One reading, a list of them, or `{"seq": 7, "epoch": 1, "readings": [...]}`.

    A single reading may hold `seq` and `epoch` too. Raises only `BadFrame`.
    """
    if len(payload) > MAX_FRAME_BYTES:
        raise BadFrame(f"a message of {len(payload)} bytes; the limit is {MAX_FRAME_BYTES}")
    # Counted before parsing, since a two-byte value can grow into a key of hundreds.
    if payload.count(b",") >= MAX_JSON_VALUES:
        raise BadFrame(f"a message holds at most {MAX_JSON_VALUES} values, counted by its commas")
    try:
        body = json.loads(payload.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise BadFrame(f"not valid JSON: {error}") from error
    epoch = seq = None
    try:
        if isinstance(body, dict):
            epoch, seq = _counter(body, "epoch", EPOCH_BITS), _counter(body, "seq", SEQ_BITS)
            body = _unwrap(body)
        if not isinstance(body, list) or not 0 < len(body) <= MAX_ROWS:
            raise DataError(f"a message holds one reading, or a list of 1 to {MAX_ROWS}")
        readings = [flatten(reading) for reading in body]
        return JsonMessage(to_batch(readings, infer_schema(readings)), epoch or 0, seq)
    except DataError as error:
        raise BadJson(str(error), epoch or 0, seq) from error


def _unwrap(body: dict[str, Any]) -> Any:
    if "readings" not in body:
        return [body]
    readings = body.pop("readings")
    if body:
        raise DataError(f'the key {reprlib.repr(min(body))} belongs inside "readings"')
    return readings


def _counter(body: dict[str, Any], key: str, bits: int) -> int | None:
    value = body.pop(key, None)
    if value is not None and (type(value) is not int or not 0 <= value < 1 << bits):
        raise DataError(
            f"{key} is a whole number from 0 to 2**{bits} - 1, not {reprlib.repr(value)}"
        )
    return value


@lru_cache(MAX_COLUMNS)
def _role(key: str) -> Role:
    """As in a file, identifiers and dates are stored but are no features. `t` may be a fever."""
    aside = names_identifier(key) or names_date(key)
    return ROLES.get(key, Role.OTHER if aside else Role.FEATURE)


def _infer_column(key: str, cells: list[Any]) -> Column:
    if not _is_text(key):
        raise DataError(f"the key {reprlib.repr(key)} is not valid text")
    role = _role(key)
    first = next((cell for cell in cells if not is_missing(cell)), None)
    if isinstance(first, datetime) or (isinstance(first, str) and role is Role.TIME):
        return Column(key, Kind.TIMESTAMP, Role.OTHER if role is Role.FEATURE else role)
    if isinstance(first, str):
        return Column(key, Kind.TEXT, role)
    large = any(type(cell) is int and abs(cell) > _EXACT for cell in cells)
    return Column(key, Kind.INTEGER if large else Kind.NUMBER, role)


def is_missing(cell: object) -> bool:
    return cell is None or cell != cell


def _convert(cell: Any, column: Column) -> Any:
    """One cell as its column's array holds it."""
    number = isinstance(cell, int | float)
    match column.kind:
        case Kind.NUMBER:
            if cell is None:
                return math.nan
            if isinstance(cell, float) or (number and abs(cell) < 2**64 and float(cell) == cell):
                return cell
            wanted = "a number that a 64-bit float holds exactly" if number else "a number"
        case Kind.INTEGER:
            if is_missing(cell):
                return MISSING_INTEGER
            if number and abs(cell) < 2**63 and int(cell) == cell:
                return int(cell)
            wanted = "a whole number of 64 bits"
        case Kind.TEXT:
            if is_missing(cell):
                return None
            if isinstance(cell, str) and _is_text(cell):
                return str(cell)
            if number and column.role is not Role.FEATURE:
                return as_text(+cell)
            wanted = "text"
        case Kind.CATEGORY:
            if is_missing(cell):
                return -1
            if (text := as_text(+cell if number else cell)) in column.categories:
                return column.categories.index(text)
            wanted = f"one of {reprlib.repr(column.categories)}"
        case Kind.TIMESTAMP:
            if is_missing(cell):
                return MISSING_INTEGER
            if (moment := _moment(cell)) is not None:
                return (moment - _YEAR_1970) // timedelta(microseconds=1)
            wanted = "a time such as 2026-01-31T08:00:00Z"
    raise DataError(f"{column.name!r} holds {reprlib.repr(cell)}, which is not {wanted}")


def _moment(cell: object) -> datetime | None:
    """A time with no zone is UTC."""
    if isinstance(cell, str):
        with suppress(ValueError):
            cell = datetime.fromisoformat(cell)
    if not isinstance(cell, datetime):
        return None
    return cell if cell.tzinfo else cell.replace(tzinfo=UTC)


def _is_text(text: str) -> bool:
    """JSON can spell half a surrogate pair, which no store or file can hold."""
    return text.isascii() or text.encode(errors="replace").decode() == text
