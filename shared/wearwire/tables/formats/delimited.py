"""CSV and its relatives. CleverCSV finds the dialect, and DuckDB reads the cells."""

import csv
import shutil
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from wearwire.tables.engine import Engine, literal
from wearwire.tables.formats.header import HEAD_ROWS, find_layout
from wearwire.tables.formats.part import Part, Source, tidy_names
from wearwire.tables.formulas import unguard
from wearwire.tables.options import DataOptions
from wearwire.wire.errors import DataError

SAMPLE_LINES = 30
MAX_LINE = 2_000_000


def read_delimited(source: Source, engine: Engine, options: DataOptions) -> Part:
    copy = engine.scratch()
    with source.text(options.encoding) as text, copy.open("w", encoding="utf-8", newline="") as out:
        shutil.copyfileobj(text, out, 1 << 20)
    with copy.open(encoding="utf-8") as text:
        sample = "".join(text.readline(MAX_LINE) for _ in range(SAMPLE_LINES))
    if "\0" in sample:
        raise DataError(f"{source.name} is not a table in any format that wearwire reads")
    delimiter = (
        {"tab": "\t"}.get(options.delimiter or "") or options.delimiter or _delimiter(sample)
    )

    def records() -> Iterator[tuple[int, list[str]]]:
        """Each record with the line that it starts on. Slow, so only for the head and messages."""
        with source.text(options.encoding) as text:
            reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
            line = 1
            try:
                for row in reader:
                    yield line, row
                    line = reader.line_num + 1
            except csv.Error as error:
                raise DataError(f"{source.name}, line {line}: {error}; is a quote open?") from error

    head = list(islice(records(), HEAD_ROWS))
    notes: list[str] = []
    start, names = lay_out([row for _, row in head], options.header, notes)
    if start >= len(head):
        raise DataError(f"{source.name} has no rows")
    if delimiter == " ":
        # Columns that are lined up with spaces have runs of them, which DuckDB cannot skip.
        query = from_rows(engine, (row for _, row in islice(records(), start, None)), len(names))
    else:
        query = _scan(copy, len(names), delimiter, head[start][0] - 1)

    def place(row: int) -> str:
        lines = (
            line for line, cells in islice(records(), start, None) if any(map(str.strip, cells))
        )
        return f"line {next(islice(lines, row, None), '?')}"

    def explain() -> str | None:
        for line, cells in islice(records(), start, None):
            if "".join(cells[len(names) :]).strip():
                return (
                    f"line {line} has {len(cells)} cells for {len(names)} columns; quote any cell "
                    f"that holds {delimiter!r}, or name the separator with --delimiter"
                )
            if len(cells) < len(names) and "".join(cells).strip():
                return f"line {line} has {len(cells)} cells for {len(names)} columns"
        return None

    return Part(source, names, query, place, notes=notes, explain=explain)


def lay_out(head: list[list[str]], header: bool | None, notes: list[str]) -> tuple[int, list[str]]:
    """The first row of data and the columns' names."""
    layout = find_layout(head, header)
    if layout.titles:
        notes.append(f"skipped {layout.titles} line(s) of title above the table")
    if layout.names is None:
        notes.append("no header, so columns are named c1, c2... (--header says otherwise)")
    names = [unguard(name) for name in layout.names or []]
    while names and not names[-1]:
        names.pop()
    body = [row for row in head[layout.start :] if any(map(str.strip, row))]
    used = [max(n for n, cell in enumerate(row, 1) if cell.strip()) for row in body]
    # Cells beyond the header are a fault, unless the header has an empty cell for them.
    width = min(max(used, default=0), len(layout.names or (body[0] if body else [])))
    return layout.start, tidy_names(names + [""] * (width - len(names)), notes)


def from_rows(engine: Engine, rows: Iterable[Iterable[object]], width: int) -> str:
    """A query over rows that were parsed in Python."""
    path = engine.scratch()
    with path.open("w", encoding="utf-8", newline="") as out:
        csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(rows)
    return _scan(path, width, ",", 0)


def _delimiter(sample: str) -> str:
    candidates = [mark for mark in ",;\t|" if mark in sample] or [",", " "]
    if len(candidates) == 1:
        return candidates[0]
    # Importing CleverCSV takes longer than reading a small file does.
    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=candidates)
    return str((dialect and dialect.delimiter) or candidates[0])


def _scan(path: Path, width: int, delimiter: str, skip: int) -> str:
    columns = ", ".join(f"'v{n}': 'VARCHAR'" for n in range(width))
    return f"""FROM read_csv({literal(path)}, columns = {{{columns}}}, auto_detect = false,
        header = false, skip = {skip}, delim = {literal(delimiter)}, quote = '"',
        escape = '"', new_line = '\\n', compression = 'none',
        max_line_size = {MAX_LINE}, buffer_size = {2 * MAX_LINE})"""
