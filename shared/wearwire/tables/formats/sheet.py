"""Rows that were parsed in Python, on their way into the database."""

import csv
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, pairwise

from wearwire.tables.engine import Engine, literal
from wearwire.tables.formats.header import HEAD_ROWS, Record, Row, find_layout, is_names, is_value
from wearwire.tables.formats.totals import is_remark, without_sums
from wearwire.tables.options import DataOptions
from wearwire.wire.errors import DataError

MAX_LINE = 2_000_000
MAX_FOOT_ROWS = 10


class Sheet:
    """A grid as people lay one out. `records` gives its rows, each with its line or row number."""

    def __init__(
        self, name: str, unit: str, records: Callable[[], Iterator[Record]], options: DataOptions
    ) -> None:
        self.name, self.unit, self.records, self.options = name, unit, records, options
        self.notes: list[str] = []
        head = list(islice(records(), HEAD_ROWS))
        layout = find_layout([row for _, row in head], options, self.notes)
        if layout is None:
            raise DataError(f"{name} has no rows")
        self.layout, self.top_line = layout, head[layout.top][0]
        self.first_line = head[layout.start][0]
        self.width = layout.width

    def place(self, row: int) -> str:
        return f"{self.unit} {next(islice(self._data([]), row, None))[0]}"

    def rows(self) -> Iterator[Row]:
        return (self._fitted(*record) for record in self._data(self.notes))

    def _data(self, notes: list[str]) -> Iterator[Record]:
        skipped: list[int] = []
        yield from without_sums(self._above_remarks(skipped, notes), self.width, skipped)
        notes += [f"{self.unit} {n}: skipped a total or a remark" for n in sorted(skipped)]

    def _above_remarks(self, skipped: list[int], notes: list[str]) -> Iterator[Record]:
        """A row that looks like a remark is held back until a row of data follows it."""
        held: list[Record] = []
        # A word that has begun a row of data, as `average` may, begins no total.
        levels: set[str] = set()
        for line, row in self._own_rows(notes):
            held.append((line, row))
            remark = is_remark(row, self.width, below_total=len(held) > 1)
            if not remark or row[0] in levels or len(held) > MAX_FOOT_ROWS:
                levels.update(cells[0] for _, cells in held[:-1])
                yield from held
                held.clear()
        skipped += [line for line, _ in held]

    def _own_rows(self, notes: list[str]) -> Iterator[Record]:
        """The rows up to the header of another table, which follows a gap or has another width."""
        records, gap = islice(self.records(), self.layout.start, None), False
        for (line, row), (_, following) in pairwise(chain(records, [(0, [])])):
            if not self.layout.is_data(row):
                gap = True
            elif (gap or len(row) != self.width) and self._begins_table(row, following):
                if self.options.skip is None:
                    raise DataError(
                        f"{self.name}, {self.unit} {line}: a second table begins; read the first "
                        f"with --skip {self.top_line - 1}, or this one with --skip {line - 1}"
                    )
                notes.append(f"{self.unit} {line}: stopped where another table begins")
                return
            elif not (len(row) < self.width and row[0].startswith("#")):
                gap = gap and sum(map(bool, row)) == 1
                yield line, row

    def _begins_table(self, row: Row, following: Row) -> bool:
        if not is_names(row) or not any(map(is_value, following)):
            return False
        above_values = zip(row, following, strict=False)
        return len(row) != self.width or any(n.strip() and is_value(v) for n, v in above_values)

    def _fitted(self, line: int, row: list[str]) -> Row:
        left, right = self.layout.left, self.layout.left + len(self.layout.names)
        # Which cell a short row lacks cannot be known, and a guess would shift values silently.
        if len(row) < right or "".join(row[:left] + row[right:]).strip():
            fix = "add the empty ones" if len(row) < right else "quote cells that hold a separator"
            raise DataError(
                f"{self.name}, {self.unit} {line}: {len(row) - left} cells for {right - left} "
                f"columns; {fix}, name the separator with --delimiter, or pass over the lines "
                "above the header with --skip"
            )
        return row[left:right]


def from_rows(engine: Engine, rows: Iterable[Row], width: int) -> str:
    path = engine.scratch()
    with path.open("w", encoding="utf-8", newline="") as out:
        csv.writer(out, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(rows)
    return f"FROM {scan(literal(path), width, ',')}"


def scan(files: str, width: int, delimiter: str, joined: bool = False, null: str = "") -> str:
    """SQL that reads CSV in UTF-8. It fails at a row of another width."""
    columns = "'part': 'INTEGER', " * joined + ", ".join(f"'v{n}': 'VARCHAR'" for n in range(width))
    return f"""read_csv({files}, columns = {{{columns}}}, auto_detect = false,
        header = false, delim = {literal(delimiter)}, quote = '"', escape = '"',
        new_line = '\\n', compression = 'none', nullstr = ['', {literal(null)}],
        max_line_size = {MAX_LINE},
        buffer_size = {2 * MAX_LINE})"""
