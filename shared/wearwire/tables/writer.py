"""Batches to CSV, Parquet or ARFF, with every value exact."""

import gzip
import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

from wearwire.tables.engine import Engine, identifier, literal
from wearwire.tables.formulas import guard
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Kind, Schema

ROWS_AT_ONCE = 8192
SQL_TYPES = {Kind.NUMBER: "DOUBLE", Kind.INTEGER: "BIGINT", Kind.TIMESTAMP: "TIMESTAMP"}
ARFF_TYPES = {Kind.NUMBER: "numeric", Kind.INTEGER: "numeric", Kind.TEXT: "string"}
ARFF_TYPES[Kind.TIMESTAMP] = "date \"yyyy-MM-dd'T'HH:mm:ss.SSSSSS\""


def write_table(path: str | Path, batches: Iterable[Batch]) -> int:
    """Write by the path's extension, and count the rows. A failure leaves an old file as it was.

    The first batch gives the columns, so pass an empty one for a table without rows.
    """
    path = Path(path)
    packed = path.suffix.lower() == ".gz"
    suffix = (path.with_suffix("") if packed else path).suffix.lower()
    if suffix not in (".csv", ".tsv", ".arff") and (packed or suffix != ".parquet"):
        raise DataError(f"{path}: the name must end in .csv, .tsv, .arff (or .gz), or .parquet")
    if not path.parent.is_dir():
        raise DataError(f"{path}: there is no folder {path.parent}")
    stream = iter(batches)
    if (first := next(stream, None)) is None:
        raise DataError(f"there is nothing to write to {path}")
    schema, rows = first.schema, 0

    def pieces() -> Iterator[Batch]:
        nonlocal rows
        for batch in chain([first], stream):
            if batch.schema is not schema and batch.schema.columns != schema.columns:
                raise DataError(f"{path}: the rows do not all have the same columns")
            rows += len(batch)
            for start in range(0, len(batch), ROWS_AT_ONCE):
                yield batch.take(slice(start, start + ROWS_AT_ONCE))

    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        if suffix == ".parquet":
            _write_parquet(partial, schema, pieces())
        else:
            with (gzip.open if packed else open)(
                partial, "wt", encoding="utf-8", newline=""
            ) as out:
                if suffix == ".arff":
                    _write_arff(out, path.name.split(".")[0], schema, pieces())
                else:
                    _write_csv(out, "\t" if suffix == ".tsv" else ",", schema, pieces())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return rows


def _write_csv(out: IO[str], delimiter: str, schema: Schema, batches: Iterable[Batch]) -> None:
    def spell(text: str) -> str:
        text = guard(text)
        # A spreadsheet may split at a semicolon or a tab, and find a formula after it.
        return _quoted(text) if re.search(r'[,;\t"\r\n]', text) else text

    out.write(delimiter.join(map(spell, schema.names)) + "\n")
    for batch in batches:
        lines = _lines(batch, delimiter, spell, missing="")
        # A row with no cell at all would be read as an empty line.
        empty = delimiter * (len(schema.columns) - 1)
        _write(out, (f"?{line}" if line == empty else line for line in lines))


def _write_arff(out: IO[str], relation: str, schema: Schema, batches: Iterable[Batch]) -> None:
    def spell(text: str) -> str:
        if re.fullmatch(r"[\w.][-\w.]*", text):
            return text
        escapes = {"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
        return f"'{text.translate(str.maketrans(escapes))}'"

    out.write(f"@relation {spell(relation)}\n\n")
    for column in schema.columns:
        kind = ARFF_TYPES.get(column.kind) or f"{{{','.join(map(spell, column.categories))}}}"
        out.write(f"@attribute {spell(column.name)} {kind}\n")
    out.write("\n@data\n")
    for batch in batches:
        _write(out, _lines(batch, ",", spell, missing="?"))


def _write_parquet(path: Path, schema: Schema, batches: Iterable[Batch]) -> None:
    """By way of CSV, since DuckDB takes a stream of arrays only through Arrow or pandas."""
    engine = Engine()
    engine.allow(len(schema.columns))
    staged = engine.scratch()
    with staged.open("w", encoding="utf-8", newline="") as out:
        for batch in batches:
            _write(out, _lines(batch, ",", _quoted, missing="NULL"))
    numbered = list(enumerate(schema.columns))
    types = ", ".join(f"'v{n}': '{SQL_TYPES.get(c.kind, 'VARCHAR')}'" for n, c in numbered)
    # SQL can spell neither a NUL nor an empty name. A reader would call that column c1, c2...
    spelt = [c.name.replace("\0", "\N{REPLACEMENT CHARACTER}") or f"c{n + 1}" for n, c in numbered]
    names = ", ".join(f"v{n} AS {identifier(name)}" for n, name in enumerate(spelt))
    engine.run(f"""COPY (SELECT {names} FROM read_csv({literal(staged)}, columns = {{{types}}},
        auto_detect = false, header = false, quote = '"', escape = '"', new_line = '\\n',
        nullstr = 'NULL', allow_quoted_nulls = false, buffer_size = 4000000))
        TO {literal(path.absolute())} (FORMAT parquet, COMPRESSION zstd)""")
    engine.close()


def _write(out: IO[str], lines: Iterable[str]) -> None:
    out.write("\n".join(lines) + "\n")


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _lines(
    batch: Batch, delimiter: str, spell: Callable[[str], str], missing: str
) -> Iterator[str]:
    """Each distinct value of a column is spelled once, since readings repeat theirs often."""
    columns = []
    for column, array in zip(batch.schema.columns, batch.arrays, strict=True):
        if column.kind in (Kind.CATEGORY, Kind.TEXT):
            values, codes = batch.levels(column.name)
            texts = list(map(spell, values))
        else:
            # By their bits, which keeps -0.0 apart from 0.0.
            bits, codes = np.unique(array.view(np.int64), return_inverse=True)
            distinct = bits.view(array.dtype)
            stamped = column.kind is Kind.TIMESTAMP
            texts = distinct.astype(str).tolist() if stamped else list(map(repr, distinct.tolist()))
            codes[batch.missing(column.name)] = -1
        columns.append(np.array([*texts, missing], dtype=object)[codes].tolist())
    return map(delimiter.join, zip(*columns, strict=True))
