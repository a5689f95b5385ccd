"""JSON records. DuckDB reads them, after `wire.nesting` has taken off any wrapping."""

import json
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import duckdb

from wearwire.tables.engine import Engine, literal, literals
from wearwire.tables.formats.part import Declared, InputFile, Part, merged_order, tidy_names
from wearwire.tables.options import DataOptions
from wearwire.wire.errors import DataError
from wearwire.wire.limits import MAX_COLUMNS
from wearwire.wire.names import key_role
from wearwire.wire.nesting import Wrapped, unwrap, unwrap_table
from wearwire.wire.schema import Kind, Role

Keys = tuple[str, ...]


def read_json(file: InputFile, engine: Engine, options: DataOptions) -> Part:
    """Objects a line or in a list, wrapped or not, or a table in one of pandas' layouts."""
    copy = engine.scratch()
    with file.text(options.encoding) as text, copy.open("w", encoding="utf-8") as out:
        shutil.copyfileobj(text, out)
    notes: list[str] = []
    try:
        records = Records(engine, copy)
        texts = records.texts() if records.may_be_wrapped() else None
    except duckdb.InvalidInputException as error:
        whole = copy.read_text(encoding="utf-8")
        if "maximum_object_size" not in str(error):
            _check_syntax(file, whole)
            raise
        texts = iter([whole])
    if texts is not None:
        records = Records(engine, _unwrapped(file, texts, engine.scratch(), notes))
    if not records.shape or not isinstance(records.shape, dict):
        raise DataError(f"{file.name} must hold JSON objects, one a line or in one list")
    leaves = records.leaves(notes)
    columns = records.merge_cases(list(leaves))
    names = tidy_names([".".join(paths[0]) for paths in columns], notes)
    positions = {path: n for n, path in enumerate(leaves, 1)}
    cells = (", ".join(f"cells[{positions[path]}]" for path in paths) for paths in columns)
    values = ", ".join(f"coalesce({cell}) AS v{n}" for n, cell in enumerate(cells))
    query = f"SELECT {values} FROM ({records.picked(leaves, 'json_extract_string')})"
    # JSON's own numbers have a decimal point, whatever its text has.
    declared = {
        name: Declared(Kind.NUMBER)
        for name, paths in zip(names, columns, strict=True)
        if all(leaves[path] == "DOUBLE" for path in paths)
    }
    return Part(file, names, query, lambda row: f"record {row + 1}", declared, notes)


class Records:
    """A file of JSON values. `shape` is what DuckDB finds them to have in common.

    A shape is a dict for objects, a list of one shape for arrays, or else a type's name, which is
    `JSON` where values differ in type.
    """

    def __init__(self, engine: Engine, path: Path) -> None:
        self._engine = engine
        self._scan = f"read_json_objects({literal(path)}, format = 'auto', compression = 'none')"
        query = f"SELECT json_group_structure(json), count(*) FROM {self._scan}"
        [(shape, self._count)] = engine.run(query)
        self.shape = json.loads(shape or "null")

    def may_be_wrapped(self) -> bool:
        """The shape has the keys and lists of every record, so it can stand in for them."""
        if self._count == 1 or not isinstance(self.shape, dict):
            return True
        return list(unwrap(self.shape)) != [Wrapped([self.shape], {})]

    def texts(self) -> Iterator[str]:
        with self._engine.connection.cursor() as cursor:
            cursor.execute(f"SELECT json FROM {self._scan}")
            while rows := cursor.fetchmany(256):
                yield from (text for (text,) in rows)

    def picked(self, paths: Iterable[Keys], extract: str = "json_extract") -> str:
        """A query whose one column, `cells`, lists each record's values at these paths."""
        escaped = ((key.replace("~", "~0").replace("/", "~1") for key in path) for path in paths)
        pointers = literals("".join(f"/{key}" for key in path) for path in escaped)
        return f"SELECT {extract}(json, [{pointers}]) AS cells FROM {self._scan}"

    def leaves(self, notes: list[str]) -> dict[Keys, Any]:
        """The path and type of each plain value, as `wire.nesting.flatten` would name them."""
        found = dict(_opened((), {key: self.shape[key] for key in self._ordered_keys()}))
        while closed := [p for p, shape in found.items() if shape == "JSON" or type(shape) is list]:
            inside = dict(zip(closed, self._survey(closed), strict=True))
            room = MAX_COLUMNS - len(found)
            shapes, found = found, {}
            for path, shape in shapes.items():
                if path not in inside:
                    found[path] = shape
                    continue
                objects, arrays, length, nested, plain = inside[path]
                if plain >= nested or length > room:
                    found[path] = "VARCHAR"
                elif plain:
                    what = f"{plain:,} record(s) with a single value in {'.'.join(path)!r}"
                    notes.append(f"{what} have the values inside it missing")
                # DuckDB gives the shape of empty objects as `JSON`.
                if isinstance(keys := json.loads(objects), dict):
                    found.update(_opened(path, keys))
                for n in range(length if length <= room else 0):
                    found.update(_opened((*path, str(n)), json.loads(arrays)[0]))
            if len(found) > MAX_COLUMNS:
                raise DataError(f"its records hold more than {MAX_COLUMNS} different values")
        return found

    def merge_cases(self, paths: list[Keys]) -> list[list[Keys]]:
        """Each column's paths: `HR` and `hr` are one, unless a record holds both."""
        alike = defaultdict(list)
        for path in paths:
            alike[".".join(path).casefold()].append(path)
        columns = []
        for group in alike.values():
            most = f"SELECT max(list_count(cells)) FROM ({self.picked(group)})"
            apart = len(group) > 1 and self._engine.run(most)[0][0] > 1
            columns += [[path] for path in group] if apart else [group]
        return columns

    def _ordered_keys(self) -> list[str]:
        """A key that the first record lacks goes where others have it: the last may be a label."""
        keys = f"SELECT json_keys(json) AS keys FROM {self._scan}"
        [(order,)] = self._engine.run(f"{keys} WHERE json_type(json) = 'OBJECT' LIMIT 1")
        if len(order) < len(self.shape):
            fullest = f"SELECT DISTINCT keys FROM ({keys}) ORDER BY len(keys) DESC, keys LIMIT 100"
            others = (own for (own,) in self._engine.run(fullest))
            order = merged_order([list(dict.fromkeys(order)), *others])
        return list(dict.fromkeys([*order, *self.shape]))

    def _survey(self, paths: list[Keys]) -> list[tuple[Any, ...]]:
        """At each path: the objects' shape, the arrays', their greatest length, and two counts."""
        return self._engine.run(f"""
            SELECT json_group_structure(if(type = 'OBJECT', value, '{{}}')),
                json_group_structure(if(type = 'ARRAY', value, '[]')),
                coalesce(max(json_array_length(value)) FILTER (type = 'ARRAY'), 0),
                count(*) FILTER (type IN ('OBJECT', 'ARRAY')),
                count(*) FILTER (type NOT IN ('OBJECT', 'ARRAY', 'NULL'))
            FROM (SELECT *, json_type(value) AS type FROM (
                SELECT unnest(cells) AS value, unnest(range({len(paths)})) AS n
                FROM ({self.picked(paths)})))
            GROUP BY n ORDER BY n""")


def _check_syntax(file: InputFile, text: str) -> None:
    """Name the line of a fault. DuckDB counts records, and names its own copy of the file."""
    decoder, visible, end = json.JSONDecoder(), re.compile(r"\S"), 0
    try:
        while start := visible.search(text, end):
            end = decoder.raw_decode(text, start.start())[1]
    except json.JSONDecodeError as error:
        found = error.doc[error.pos : error.pos + 20].strip().partition("\n")[0]
        fault = (
            f"line {error.lineno} is not valid JSON at {found!r}" if found else "it is cut short"
        )
        raise DataError(f"{file.name} cannot be read: {fault}") from error


def _opened(path: Keys, shape: Any) -> Iterator[tuple[Keys, Any]]:
    if isinstance(shape, dict):
        for key, inner in shape.items():
            yield from _opened((*path, key), inner)
    else:
        yield path, shape


def _unwrapped(file: InputFile, texts: Iterator[str], target: Path, notes: list[str]) -> Path:
    """Write the readings in these JSON values one a line, each with what stood beside it."""
    try:
        values = map(json.loads, texts)
        first = list(islice(values, 2))
        alone = len(first) == 1
        if alone and file.suffix == ".json":
            first = [unwrap_table(first[0])]
        elif first and type(first[0]) is list:
            first = [unwrap_table([*first, *values])]
        parts: Iterable[Wrapped] = chain.from_iterable(map(unwrap, chain(first, values)))
        constant: set[str] = set()
        if alone and (parts := list(parts)):
            shared = parts[0].beside.items()
            constant = {k for k, v in shared if all(part.beside.get(k) == v for part in parts)}
        left_out: dict[str, None] = {}
        with target.open("w", encoding="utf-8") as out:
            for readings, beside in parts:
                kept = {k: v for k, v in beside.items() if _says_something(k, k in constant)}
                left_out |= dict.fromkeys(key for key in beside if key not in kept)
                out.writelines(json.dumps(kept | one if kept else one) + "\n" for one in readings)
    except (ValueError, TypeError, RecursionError) as error:
        raise DataError(f"{file.name} cannot be read: {error}") from error
    if left_out:
        notes.append(f"left out what stands beside the readings: {', '.join(list(left_out)[:5])}")
    return target


def _says_something(key: str, constant: bool) -> bool:
    """A feature that is the same in every row says nothing, and nor do a message's counters."""
    if key.lower() in ("seq", "epoch"):
        return False
    return not constant or ("." not in key and key_role(key) is not Role.FEATURE)
