"""CSV and its relatives."""

import csv
import shutil
from collections.abc import Iterator
from pathlib import Path

from wearwire.tables.engine import Engine
from wearwire.tables.formats.header import is_remark
from wearwire.tables.formats.part import InputFile, Part
from wearwire.tables.formats.sheet import MAX_LINE, Sheet, from_rows, scan
from wearwire.tables.options import DataOptions
from wearwire.wire.errors import DataError

SAMPLE_LINES = 30


def read_delimited(file: InputFile, engine: Engine, options: DataOptions) -> Part:
    """DuckDB scans a regular file. The csv module, which is slower, takes an untidy one."""
    with file.text(options.encoding) as text:
        sample = "".join(text.readline(MAX_LINE) for _ in range(SAMPLE_LINES))
    if sample.count("\0") > len(sample) // 50:
        raise DataError(f"{file.name} is not text; its name should end as its format's does")
    delimiter = "\t" if options.delimiter == "tab" else options.delimiter or _delimiter(sample)

    def records() -> Iterator[tuple[int, list[str]]]:
        with file.text(options.encoding) as text:
            lines = (line.strip(" \n") + "\n" for line in text) if delimiter == " " else text
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
            line = 1
            try:
                for row in reader:
                    yield line, row
                    line = reader.line_num + 1
            except csv.Error as error:
                raise DataError(
                    f"{file.name}, line {line}: {error}; a quote is out of place"
                ) from error

    sheet = Sheet(file.name, "line", records, options.header)
    names = sheet.layout.names

    def carefully() -> str:
        return from_rows(engine, sheet.rows(), len(names))

    copy = engine.scratch()
    with file.text(options.encoding) as text, copy.open("w", encoding="utf-8", newline="") as out:
        # DuckDB's own `skip` would take a line break inside a quoted name for one line too few.
        for _ in range(sheet.first_line - 1):
            text.readline()
        shutil.copyfileobj(text, out, 1 << 20)
    # Columns that are lined up with spaces have runs of them, which DuckDB cannot skip.
    if delimiter == " " or _ends_in_remark(copy, delimiter, sheet.width):
        return Part(file, names, carefully(), sheet.place, notes=sheet.notes)
    width = sheet.layout.left + len(names)
    query = sheet.layout.data_in(scan(copy, width, delimiter), width)
    return Part(file, names, query, sheet.place, notes=sheet.notes, carefully=carefully)


def _delimiter(sample: str) -> str:
    candidates = [mark for mark in ",;\t|" if mark in sample] or [",", " "]
    if len(candidates) == 1:
        return candidates[0]
    # Importing CleverCSV takes longer than reading a small file does.
    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=candidates)
    return str((dialect and dialect.delimiter) or candidates[0])


def _ends_in_remark(path: Path, delimiter: str, width: int) -> bool:
    with path.open("rb") as raw:
        raw.seek(max(0, path.stat().st_size - (1 << 16)))
        tail = raw.read().decode(errors="ignore").rstrip(f' \n"{delimiter}')
    last = next(csv.reader([tail.rpartition("\n")[2]], delimiter=delimiter))
    return any(map(str.strip, last)) and is_remark(last, width, below_total=True)
