"""Nested and wrapped JSON as flat readings, by the same rules in a file and in a message."""

import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from wearwire.wire.errors import DataError
from wearwire.wire.limits import MAX_COLUMNS, MAX_JSON_DEPTH, MAX_NAME_BYTES
from wearwire.wire.names import key_role, names_date, names_time
from wearwire.wire.schema import Role

# Keys under which a list of objects is surely a list of readings.
LISTS = {"readings", "data", "dataset", "records", "rows", "items", "results", "samples", "values"}
# So many entries under one key of a file's only reading are a table's rows.
_FEWEST_ROWS = 10
_PLAIN = {float, int, bool, str, type(None)}


class Wrapped(NamedTuple):
    """Readings, and the flat values that stood beside them and so belong to each."""

    readings: list[Any]
    beside: dict[str, Any]


def flatten(reading: object) -> dict[str, Any]:
    """A reading as plain values under plain keys: `{"acc": {"x": 1}}` gives `acc.x`."""
    if type(reading) is not dict and not isinstance(reading, Mapping):
        raise DataError(f"a reading maps names to values; this is {reprlib.repr(reading)}")
    flat: dict[str, Any] = {}
    _add(flat, "", reading.items(), 1)
    return flat


def _add(flat: dict[str, Any], prefix: str, items: Iterable[tuple[Any, Any]], depth: int) -> None:
    for name, value in items:
        key = f"{prefix}{name}"
        if len(key) > MAX_NAME_BYTES:
            raise DataError(f"the key {reprlib.repr(key)} is over {MAX_NAME_BYTES} characters long")
        if type(value) not in _PLAIN:
            if isinstance(value, np.generic | np.ndarray):
                value = (value.astype("M8[us]") if value.dtype.kind == "M" else value).tolist()
            elif isinstance(value, Decimal | date | time) and not isinstance(value, datetime):
                value = str(value)
            if isinstance(value, Mapping | list | tuple):
                if depth == MAX_JSON_DEPTH:
                    raise DataError(f"{key!r} is nested more than {MAX_JSON_DEPTH} deep")
                inner = value.items() if isinstance(value, Mapping) else enumerate(value)
                _add(flat, f"{key}.", inner, depth + 1)
                continue
        if key in flat:
            raise DataError(f"a reading has the key {key!r} twice")
        if len(flat) == MAX_COLUMNS:
            raise DataError(f"a reading has more than {MAX_COLUMNS} values")
        flat[key] = value


def unwrap(body: Any, depth: int = 1) -> Iterator[Wrapped]:
    """The readings in parsed JSON: one object, a list, or objects that hold lists of them.

    >>> list(unwrap({"bed": 7, "data": [{"hr": 70}, {"hr": 71}]}))
    [Wrapped(readings=[{'hr': 70}, {'hr': 71}], beside={'bed': 7})]
    """
    if depth > MAX_JSON_DEPTH:
        raise DataError(f"readings are nested more than {MAX_JSON_DEPTH} deep")
    plain: list[Any] = []
    for item in body if type(body) is list else [body]:
        found = None
        if type(item) is list and all(type(inner) is dict for inner in item):
            found = Wrapped(item, {})
        elif type(item) is dict and not are_plain(item.values()):
            found = _columns(item) or _listed(item)
        if found is None:
            plain.append(item)
            continue
        if plain:
            yield Wrapped(plain, {})
            plain = []
        for readings, beside in unwrap(found.readings, depth + 1):
            yield Wrapped(readings, found.beside | beside)
    if plain:
        yield Wrapped(plain, {})


def unwrap_table(document: Any) -> Any:
    """A file's one JSON value as a list of rows, if it is a table by columns or by rows' names.

    Such a value could also be one reading, so a message is never read in this way.
    """
    table = _as_table(document)
    if type(document) is dict and document:
        longest = max(document.values(), key=lambda v: len(v) if type(v) in (list, dict) else 0)
        alone = table is document and not (_columns(document) or _listed(document))
        if alone and type(longest) in (list, dict) and len(longest) >= _FEWEST_ROWS:
            inner = _as_table(longest)
            return document if inner is longest else inner
    return table


def _as_table(document: Any) -> Any:
    if type(document) is list and document and all(map(_is_row, document)):
        kinds = [set(map(type, row)) for row in document[:2]]
        if kinds[0] == {str} != kinds[-1]:
            return _rows(document[0], document[1:])
        return [{f"c{n}": cell for n, cell in enumerate(row, 1)} for row in document]
    if type(document) is not dict or not document:
        return document
    inner = list(document.values())
    if all(map(_is_row, inner)) and len(set(map(len, inner))) == 1:
        return _rows(document, zip(*inner, strict=True))
    if not all(type(part) is dict and are_plain(part.values()) for part in inner):
        return document
    outer, within = list(document), list(dict.fromkeys(key for part in inner for key in part))
    # Rows are numbered or dated where columns are named. Failing that, there are more of them.
    by_column = (_is_index(within), len(within)) >= (_is_index(outer), len(outer))
    names = within if by_column else outer
    if not _is_index(names) and any(part.keys() != inner[0].keys() for part in inner):
        return document
    rows = inner
    if by_column:
        rows = _rows(document, ([part.get(name) for part in inner] for name in names))
    return _indexed(rows, names)


def _listed(body: dict[str, Any]) -> Wrapped | None:
    """The readings in an object's longest list of objects, unless they are parts of one reading."""
    lists = list(_lists(body, ()))
    if not lists:
        return None
    path, rows = max(lists, key=lambda found: (found[0][-1].lower() in LISTS, len(found[1])))
    beside = flatten(_without(body, path))
    beside = {key: value for key, value in beside.items() if value is not None}
    whole = any(_is_clock(key) or key_role(key) is Role.LABEL for row in rows[:1] for key in row)
    measured = any(
        key_role(key) is Role.FEATURE and not isinstance(value, str)
        for key, value in beside.items()
    )
    return Wrapped(rows, beside) if whole or path[-1].lower() in LISTS or not measured else None


def _lists(body: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in body.items():
        if type(value) is dict and len(path) < MAX_JSON_DEPTH:
            yield from _lists(value, (*path, key))
        elif type(value) is list and _lists_objects(key, value):
            yield (*path, key), value


def _lists_objects(key: str, items: list[Any]) -> bool:
    return all(type(item) is dict for item in items) and (bool(items) or key.lower() in LISTS)


def _without(body: dict[str, Any], path: tuple[str, ...]) -> dict[str, Any]:
    return body | {path[0]: _without(body[path[0]], path[1:]) if path[1:] else None}


def _columns(body: dict[str, Any]) -> Wrapped | None:
    """Readings given as `columns` and rows of `data`, or as lists that run beside one of times."""
    names, rows = body.get("columns"), body.get("data")
    if _is_row(names) and type(rows) is list and all(type(row) is list for row in rows):
        if any(len(row) != len(names) for row in rows):
            raise DataError(f'each row of "data" needs a value for the {len(names)} "columns"')
        rest = {key: body[key] for key in body if key not in ("columns", "data", "index")}
        return Wrapped(_indexed(_rows(map(str, names), rows), body.get("index")), flatten(rest))
    times = next((value for key, value in body.items() if _is_row(value) and _is_clock(key)), None)
    if times is None:
        return None
    lists = {key: v for key, v in body.items() if type(v) is list and len(v) == len(times)}
    rest = {key: value for key, value in body.items() if key not in lists}
    return Wrapped(_rows(lists, zip(*lists.values(), strict=True)), flatten(rest))


def _rows(names: Iterable[str], rows: Iterable[Iterable[Any]]) -> list[dict[str, Any]]:
    keys = list(names)
    return [dict(zip(keys, row, strict=True)) for row in rows]


def _indexed(rows: list[dict[str, Any]], index: Any) -> list[dict[str, Any]]:
    """Rows with their names under `index`, unless those only count them."""
    named = _is_row(index) and len(index) == len(rows)
    if not named or list(map(str, index)) == list(map(str, range(len(rows)))):
        return rows
    return [{"index": name, **row} for name, row in zip(index, rows, strict=True)]


def _is_row(value: Any) -> TypeGuard[list[Any]]:
    return type(value) is list and bool(value) and are_plain(value)


def are_plain(values: Iterable[Any]) -> bool:
    return _PLAIN.issuperset(map(type, values))


def _is_index(keys: list[str]) -> bool:
    return all(re.match(r"-?\d[-\d:./TZ+ ]*$", key) for key in keys)


def _is_clock(key: str) -> bool:
    return names_date(key) or (names_time(key) and key.lower() != "t")
