"""Rows that were parsed in Python, on their way into the database."""

import csv
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from wearwire.tables.engine import Engine, literal
from wearwire.tables.formats.header import HEAD_ROWS, Row, find_layout, is_remark
from wearwire.wire.errors import DataError

MAX_LINE = 2_000_000
MAX_FOOT_ROWS = 10


class Sheet:
    """A grid as people lay one out. `records` gives its rows, each with its line or row number."""

    def __init__(
        self,
        name: str,
        unit: str,
        records: Callable[[], Iterator[tuple[int, list[str]]]],
        header: bool | None,
    ) -> None:
        self.name, self.unit, self.records = name, unit, records
        self.notes: list[str] = []
        head = list(islice(records(), HEAD_ROWS))
        layout = find_layout([row for _, row in head], header, self.notes)
        if layout is None:
            raise DataError(f"{name} has no rows")
        self.layout = layout
        self.first_line, first = head[layout.start]
        self.width = max(len(first), layout.left + len(layout.names))

    def place(self, row: int) -> str:
        return f"{self.unit} {next(islice(self._data(), row, None))[0]}"

    def rows(self) -> Iterator[Row]:
        """The data, without the totals and remarks at its foot."""
        held: list[tuple[int, list[str]]] = []
        # A word that has begun a row of data, as `average` may, begins no total.
        levels: set[str] = set()
        for line, row in self._data():
            held.append((line, row))
            remark = is_remark(row, self.width, below_total=len(held) > 1)
            if not remark or row[0] in levels or len(held) > MAX_FOOT_ROWS:
                levels.update(cells[0] for _, cells in held[:-1])
                yield from (self._fitted(*record) for record in held)
                held.clear()
        for line, _ in held:
            self.notes.append(f"{self.unit} {line}: skipped a total or a remark below the table")

    def _data(self) -> Iterator[tuple[int, list[str]]]:
        for line, row in islice(self.records(), self.layout.start, None):
            comment = 0 < len(row) < self.width and row[0].startswith("#")
            if self.layout.is_data(row) and not comment:
                yield line, row

    def _fitted(self, line: int, row: list[str]) -> Row:
        left, right = self.layout.left, self.layout.left + len(self.layout.names)
        # Which cell a short row lacks cannot be known, and a guess would shift values silently.
        if len(row) < right or "".join(row[:left] + row[right:]).strip():
            fix = "add the empty ones" if len(row) < right else "quote cells that hold a separator"
            raise DataError(
                f"{self.name}, {self.unit} {line}: {len(row) - left} cells for {right - left} "
                f"columns; {fix}, or name the separator with --delimiter"
            )
        return row[left:right]


def from_rows(engine: Engine, rows: Iterable[Row], width: int) -> str:
    path = engine.scratch()
    with path.open("w", encoding="utf-8", newline="") as out:
        csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(rows)
    return scan(path, width, ",")


def scan(path: Path, width: int, delimiter: str) -> str:
    """A query for a CSV file in UTF-8. It fails at a row of another width."""
    columns = ", ".join(f"'v{n}': 'VARCHAR'" for n in range(width))
    return f"""FROM read_csv({literal(path)}, columns = {{{columns}}}, auto_detect = false,
        header = false, delim = {literal(delimiter)}, quote = '"', escape = '"',
        new_line = '\\n', compression = 'none', max_line_size = {MAX_LINE},
        buffer_size = {2 * MAX_LINE})"""
