"""JSON, which DuckDB reads itself."""

import json
import shutil
from collections.abc import Iterator

from wearwire.tables.engine import Engine, literal, literals
from wearwire.tables.formats.part import InputFile, Part, tidy_names
from wearwire.tables.options import DataOptions
from wearwire.wire.errors import DataError


def read_json(file: InputFile, engine: Engine, options: DataOptions) -> Part:
    """An object a line, or one list of objects. Nested keys are joined by dots."""
    copy = engine.scratch()
    with file.text(options.encoding) as text, copy.open("w", encoding="utf-8") as out:
        shutil.copyfileobj(text, out)
    scan = f"read_json_objects({literal(copy)}, format = 'auto', compression = 'none')"
    [(structure,)] = engine.run(f"SELECT json_group_structure(json) FROM {scan}")
    shape = json.loads(structure or "null")
    if not shape or not isinstance(shape, dict):
        raise DataError(f"{file.name} must hold JSON objects, one a line or in one list")
    paths = list(_leaves(shape))
    notes: list[str] = []
    names = tidy_names([".".join(path) for path in paths], notes)
    pointers = ["".join(f"/{k.replace('~', '~0').replace('/', '~1')}" for k in p) for p in paths]
    cells = ", ".join(f"cells[{n + 1}] AS v{n}" for n in range(len(paths)))
    picked = f"SELECT json_extract_string(json, [{literals(pointers)}]) AS cells FROM {scan}"
    query = f"SELECT {cells} FROM ({picked})"
    return Part(file, names, query, lambda row: f"record {row + 1}", notes=notes)


def _leaves(shape: dict[str, object]) -> Iterator[tuple[str, ...]]:
    for key, inner in shape.items():
        if inner and isinstance(inner, dict):
            yield from ((key, *path) for path in _leaves(inner))
        else:
            yield (key,)
