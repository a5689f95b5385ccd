"""CSV and its relatives."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from wearwire.tables.engine import Engine
from wearwire.tables.formats.header import is_remark, is_value
from wearwire.tables.formats.part import InputFile, Part
from wearwire.tables.formats.sheet import MAX_LINE, Sheet, from_rows, scan
from wearwire.tables.options import DataOptions
from wearwire.wire.errors import DataError

SAMPLE_LINES = 30
DELIMITERS = "\t;|,"
MAX_QUOTED_LINES = 100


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
    names, copy = sheet.layout.names, engine.scratch()
    width = sheet.layout.left + len(names)
    # Columns that are lined up with spaces have runs of them, which DuckDB cannot skip.
    regular = delimiter != " " and delimiter.isascii()
    with file.text(options.encoding) as text, copy.open("wb") as out:
        # DuckDB's own `skip` would take a line break inside a quoted name for one line too few.
        for _ in range(sheet.first_line - 1):
            text.readline()
        while regular and (lines := _whole_records(text)):
            if sheet.width == width + 1:
                lines = lines.replace(f"{delimiter}\n".encode(), b"\n")
            regular = _is_regular(lines, delimiter.encode(), width)
            out.write(lines)
    if regular and not _ends_in_remark(copy, delimiter, sheet.width):
        query = sheet.layout.data_in(scan(copy, width, delimiter), width)
    else:
        query = from_rows(engine, sheet.rows(), len(names))
    return Part(
        file, names, query, sheet.place, notes=sheet.notes, delimiter=delimiter, guarded=True
    )


def _delimiter(sample: str) -> str:
    """The mark that splits most lines alike, and leaves the fewest other marks inside cells."""

    def merit(mark: str) -> tuple[int, float]:
        rows = [line.rstrip(";").split(mark) for line in lines if mark in line.rstrip(";")]
        alike = max(Counter(map(len, rows)).values(), default=0)
        cells = [cell for row in rows for cell in row]
        mixed = sum(any(m in cell for m in DELIMITERS) and not is_value(cell) for cell in cells)
        return alike, -mixed / max(1, len(cells))

    lines = re.sub(r'(?<![^\n,;\t| ])"[^"]*"', "text", sample).splitlines()
    marks = [mark for mark in DELIMITERS if any(mark in line for line in lines)]
    if marks:
        return max(marks, key=merit)
    # One column may hold spaces too, as in a name or a date with its time.
    widths = Counter(len(line.split()) for line in lines if line.strip())
    spaced = any(2 * n > widths.total() and (w > 2 or 1 not in widths) for w, n in widths.items())
    return " " if spaced else ","


def _whole_records(text: IO[str]) -> bytes:
    """About a megabyte, which ends at the end of a line and outside quotes."""
    lines = text.read(1 << 20) + text.readline()
    if lines.count('"') % 2:
        for line in islice(text, MAX_QUOTED_LINES):
            lines += line
            if line.count('"') % 2:
                break
    return (lines if lines.endswith("\n") or not lines else lines + "\n").encode()


def _is_regular(lines: bytes, delimiter: bytes, width: int) -> bool:
    """Whether every line that is not empty has `width` cells, and quotes enclose whole cells."""
    marks = delimiter + b'"\n'
    outline = lines.replace(b"\n\n", b"\n").translate(None, bytes(set(range(256)) - set(marks)))
    if b'"' in outline:
        codes = np.frombuffer(lines, np.uint8)
        quotes = np.flatnonzero(codes == ord('"'))
        outside = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
        if len(quotes) % 2 or outside.tobytes().strip(marks):
            return False
        outline = b"".join(outline.replace(b'""', b"").split(b'"')[::2])
    return outline == (delimiter * (width - 1) + b"\n") * outline.count(b"\n")


def _ends_in_remark(path: Path, delimiter: str, width: int) -> bool:
    with path.open("rb") as raw:
        raw.seek(max(0, path.stat().st_size - (1 << 16)))
        tail = raw.read().decode(errors="ignore").rstrip(f' \n"{delimiter}')
    last = next(csv.reader([tail.rpartition("\n")[2]], delimiter=delimiter))
    return any(map(str.strip, last)) and is_remark(last, width, below_total=True)
