"""Tables whose columns have types already: Parquet files and data frames."""

import shutil

from wearwire.tables.engine import Engine, literal
from wearwire.tables.formats.part import Declared, InputFile, Part, tidy_names
from wearwire.tables.options import DataOptions
from wearwire.wire.schema import Kind


def read_parquet(file: InputFile, engine: Engine, options: DataOptions) -> Part:
    copy = engine.scratch()
    with file.open() as raw, copy.open("wb") as out:
        shutil.copyfileobj(raw, out)
    return typed_part(file, engine, f"read_parquet({literal(copy)})")


def typed_part(
    file: InputFile, engine: Engine, relation: str, names: list[str] | None = None
) -> Part:
    """Any relation that DuckDB can scan. `names` replace those of its columns."""
    described = engine.run(f"DESCRIBE FROM {relation}")
    notes: list[str] = []
    names = tidy_names(names or [column for column, *_ in described], notes)
    declared, cells = {}, []
    for n, (column, (_, kind, *_)) in enumerate(zip(names, described, strict=True)):
        # A double's shortest spelling reads back bit for bit; a float's would read as another.
        cells.append(f"#{n + 1}{'::DOUBLE' * (kind == 'FLOAT')}::VARCHAR AS v{n}")
        # Text is judged as a CSV's is: one stray cell makes pandas save numbers as text.
        if kind in ("FLOAT", "DOUBLE") or kind.startswith("DECIMAL"):
            declared[column] = Declared(Kind.NUMBER)
    query = f"SELECT {', '.join(cells)} FROM {relation}"
    return Part(file, names, query, declared=declared, notes=notes)
