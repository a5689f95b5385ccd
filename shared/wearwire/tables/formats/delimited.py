"""CSV and its relatives."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import IO

import numpy as np

from wearwire.tables.engine import Engine, literal
from wearwire.tables.formats import empatica
from wearwire.tables.formats.alike import SMALL_BYTES
from wearwire.tables.formats.header import Record, is_value
from wearwire.tables.formats.part import JOINED, InputFile, Part
from wearwire.tables.formats.sheet import MAX_LINE, Sheet, from_rows, scan
from wearwire.tables.formats.totals import FOOT_ROWS, MIN_TERMS, is_remark, may_be_total
from wearwire.tables.options import DataOptions
from wearwire.wire.errors import DataError

SAMPLE_LINES = 30
DELIMITERS = "\t;|,"
MAX_QUOTED_LINES = 100
QUOTED_LINE_BREAK = rb'(?:[^"]*+"[^"\n]*+")*+[^"]*+"'


def read_delimited(file: InputFile, engine: Engine, options: DataOptions) -> Part:
    """DuckDB scans a regular file. The csv module, which is slower, takes an untidy one."""
    skip = options.skip or 0
    with file.text(options.encoding) as text:
        lines = iter(lambda: text.readline(MAX_LINE), "")
        sample = "".join(islice(lines, skip, skip + SAMPLE_LINES))
    if sample.count("\0") > len(sample) // 50:
        raise DataError(f"{file.name} is not text; its name should end as its format's does")
    delimiter = "\t" if options.delimiter == "tab" else options.delimiter or _delimiter(sample)
    # Some loggers end each line with a semicolon.
    endings = re.findall(r"; *(?=\n)", sample) if delimiter != ";" else []
    ending = endings[-1] if 2 * len(endings) >= sample.count("\n") > 0 else ""
    clock = None if skip or options.header else empatica.find_clock(sample)
    if clock:
        skip, options = empatica.HEADER_LINES, replace(options, header=False)

    def records() -> Iterator[Record]:
        with file.text(options.encoding) as text:
            lines: Iterator[str] = islice(text, skip, None)
            if ending or delimiter == " ":
                lines = (line.strip(" \n").removesuffix(ending[:1]) + "\n" for line in lines)
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
            line = skip + 1
            try:
                for row in reader:
                    yield line, row
                    line = skip + reader.line_num + 1
            except csv.Error as error:
                raise DataError(
                    f"{file.name}, line {line}: {error}; a quote is out of place"
                ) from error

    sheet = Sheet(file.name, "line", records, options)
    part = Part(file, sheet.layout.names, "", sheet.place, notes=sheet.notes)
    part.units, part.delimiter, part.guarded = sheet.layout.units, delimiter, True
    # Columns that are lined up with spaces have runs of them, which DuckDB cannot skip.
    if not clock and delimiter != " " and delimiter.isascii():
        with file.text(options.encoding) as text:
            part.query, part.lines = _scan_if_regular(text, sheet, delimiter, ending, engine)
    part.query = part.query or from_rows(engine, sheet.rows(), len(part.names))
    return empatica.with_time(part, *clock) if clock else part


def _scan_if_regular(
    text: IO[str], sheet: Sheet, delimiter: str, ending: str, engine: Engine
) -> tuple[str, bytes]:
    """A part's `query` and `lines`. Both are empty where the file is untidy."""
    layout = sheet.layout
    width = layout.left + len(layout.names)
    ending += delimiter * (sheet.width - width)
    # DuckDB's own `skip` would take a line break inside a quoted name for one line too few.
    for _ in range(sheet.first_line - 1):
        text.readline()
    copy, tail, lines = engine.scratch(), b"", b""
    for n, block in enumerate(iter(lambda: _whole_records(text), b"")):
        if ending:
            block = block.replace(f"{ending}\n".encode(), b"\n")
        if lines or not _is_regular(block, delimiter.encode(), width):
            return "", b""
        tail = (tail + block[-SMALL_BYTES:])[-SMALL_BYTES:]
        if n == 0 and len(block) < SMALL_BYTES and not re.match(QUOTED_LINE_BREAK, block):
            lines = block
        else:
            with copy.open("ab") as out:
                out.write(block)
    if _may_end_in_total(tail, delimiter, width):
        return "", b""
    joined = bool(lines)
    return layout.data_in(
        scan(JOINED if joined else literal(copy), width, delimiter, joined), joined
    ), lines


def _delimiter(sample: str) -> str:
    """The mark that splits most lines alike, and leaves the fewest other marks inside cells."""

    def merit(mark: str) -> tuple[int, float]:
        rows = [line.rstrip("; ").split(mark) for line in lines if mark in line.rstrip("; ")]
        alike = max(Counter(map(len, rows)).values(), default=0)
        cells = [cell for row in rows for cell in row]
        mixed = sum(any(m in cell for m in DELIMITERS) and not is_value(cell) for cell in cells)
        return alike, -mixed / max(1, len(cells))

    lines = re.sub(r'(?<![^\n,;\t| ])"[^"]*"', "text", sample).splitlines()
    marks = [mark for mark in DELIMITERS if any(mark in line for line in lines)]
    if marks:
        return max(marks, key=merit) if marks[1:] else marks[0]
    # One column may hold spaces too, as in a name or a date with its time.
    widths = Counter(len(line.split()) for line in lines if line.strip())
    spaced = any(2 * n > widths.total() and (w > 2 or 1 not in widths) for w, n in widths.items())
    return " " if spaced else ","


def _whole_records(text: IO[str]) -> bytes:
    """A block of text that ends at the end of a line and outside quotes."""
    lines = text.read(2 * SMALL_BYTES) + text.readline()
    if '"' in lines and lines.count('"') % 2:
        for line in islice(text, MAX_QUOTED_LINES):
            lines += line
            if line.count('"') % 2:
                break
    return (lines.rstrip("\n") + "\n").encode() if lines else b""


def _is_regular(lines: bytes, delimiter: bytes, width: int) -> bool:
    """Whether every line has `width` cells, not all empty, and quotes enclose whole cells."""
    marks = delimiter + b'"\n'
    outline = lines.translate(None, bytes(range(256)).translate(None, marks))
    if b'"' in outline:
        codes = np.frombuffer(lines, np.uint8)
        quotes = np.flatnonzero(codes == ord('"'))
        outside = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
        if len(quotes) % 2 or outside.tobytes().strip(marks):
            return False
        outline = b"".join(outline.replace(b'""', b"").split(b'"')[::2])
    empty = delimiter * (width - 1) + b"\n"
    return outline == empty * (len(outline) // width) and b"\n" + empty not in lines


def _may_end_in_total(tail: bytes, delimiter: str, width: int) -> bool:
    lines = tail.decode(errors="ignore").split("\n")[-MIN_TERMS - FOOT_ROWS - 1 : -1]
    rows = [next(csv.reader([line], delimiter=delimiter)) for line in lines]
    if rows and any(map(str.strip, rows[-1])) and is_remark(rows[-1], width, below_total=True):
        return True
    return any(may_be_total(rows[n], rows[:n]) for n in range(MIN_TERMS, len(rows)))
