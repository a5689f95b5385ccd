"""Where the table lies in a grid of cells that people have laid out."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from wearwire.tables.engine import literal
from wearwire.tables.formats.part import tidy_names
from wearwire.tables.formulas import unguard
from wearwire.tables.spelling import GAPS, MISSING

HEAD_ROWS = 200
VALUE = re.compile(r"[-+\u2212<>$€£]?[.,]?\d[-+\d.,:/'eETZ%\s]*|[-+]?inf(inity)?", re.IGNORECASE)
TOTAL = re.compile(r"(grand )?(totals?|sum|mean|median|average|avg):?", re.IGNORECASE)
# Any of these may also name a person or a place, so they count only below a total.
STATISTIC = re.compile(
    r"(min(imum)?|max(imum)?|range|mode|count|n|variance|s\.?d|st(an)?d?(ard)?[. ]*(dev\w*)?)[.:]?",
    re.IGNORECASE,
)

Row = Sequence[str]


@dataclass(frozen=True)
class Layout:
    """Data begins at the row `start`, and has `names` for its cells from the column `left` on."""

    start: int
    left: int
    names: list[str]
    header: Row

    def is_data(self, row: Row) -> bool:
        """Not an empty row, nor the header again, as where files were joined end to end."""
        return any(map(str.strip, row)) and row != self.header

    def data_in(self, query: str, width: int) -> str:
        """`is_data` in SQL, and the columns numbered from `left`."""
        cells = [f"v{n}" for n in range(width)]
        every = ", ".join(cells)
        test = f"(trim(coalesce({every})) != '' OR trim(concat({every})) != '')"
        if self.header:
            pairs = zip(cells, self.header, strict=False)
            differences = (f"coalesce({cell}, '') != {literal(name)}" for cell, name in pairs)
            test += f" AND ({' OR '.join(differences)})"
        kept = ", ".join(f"v{self.left + n} AS v{n}" for n in range(len(self.names)))
        return f"SELECT {kept} FROM ({query}) WHERE {test}"


def find_layout(rows: Sequence[Row], header: bool | None, notes: list[str]) -> Layout | None:
    """Judge a file's first rows: titles, then perhaps a header, then data. None without data."""
    grid = [[cell.strip() for cell in row] for row in rows]
    filled = [position for position, row in enumerate(grid) if any(row)]
    if not filled:
        return None
    width = Counter(len(grid[position]) for position in reversed(filled)).most_common(1)[0][0]
    fullest = max(sum(map(bool, grid[position])) for position in filled)
    titles = 0
    while titles < len(filled) - 1 and _is_title(grid[filled[titles]], width, fullest):
        titles += 1
    first, body = filled[titles], [grid[position] for position in filled[titles + 1 :]]
    if header is None:
        header = _is_header(grid[first], [row for row in body if row != grid[first]])
    if titles:
        notes.append(f"skipped {titles} line(s) of title above the table")
    if not header:
        notes.append("no header, so columns are named c1, c2... (--header says otherwise)")
        body.insert(0, grid[first])
    start = first + header
    if header and len(body) > 2 and _gives_units(body[0], body[1:30]):
        notes.append("skipped a row of units below the header")
        start = filled[titles + 1] + 1
    if not body:
        return None
    names = [unguard(name) for name in grid[first]] if header else [""] * len(grid[first])
    # A spreadsheet may leave columns empty on either side. Without a header, none is known to be.
    used = [n for n, name in enumerate(names) if name or any(any(r[n : n + 1]) for r in body)]
    left, right = (used[0], used[-1] + 1) if header else (0, len(names))
    names = tidy_names(names[left:right], notes)
    # A row of data may happen to equal a header of numbers.
    worded = header and not all(VALUE.fullmatch(name) for name in grid[first] if name)
    return Layout(start, left, names, rows[first] if worded else ())


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a time, and so not like a name."""
    return bool(VALUE.fullmatch(cell.strip()))


def is_remark(row: Row, width: int, below_total: bool) -> bool:
    """Whether a row at the foot of a table is a total, or a line of prose."""
    cells = [cell.strip() for cell in row if cell.strip()]
    prose = len(cells) == 1 and (len(row) < width or (width > 2 and " " in row[0].strip()))
    total = TOTAL.fullmatch(cells[0]) or (below_total and STATISTIC.fullmatch(cells[0]))
    return bool(total) or (prose and not VALUE.fullmatch(cells[0]))


def _is_title(row: list[str], width: int, fullest: int) -> bool:
    cells = [cell for cell in row if cell]
    if VALUE.fullmatch(cells[0]):
        return False
    if cells[0].startswith("#") and len(row) != width:
        return True
    if len(row) < width:
        return 2 * len(cells) <= fullest + 1
    # A spreadsheet pads its title to the table's width.
    return len(cells) < fullest and (
        (len(cells) == 1 and (fullest > 2 or bool(row[0]))) or (len(cells) == 2 and fullest > 4)
    )


def _is_header(first: list[str], body: list[list[str]]) -> bool:
    """Words above numbers make a header. Failing that, data repeats itself and names do not."""
    words = numbers = repeats = 0
    for position, cell in enumerate(first):
        if _is_gap(cell):
            continue
        if VALUE.fullmatch(cell):
            numbers += 1
            continue
        below = _column(body[:30], position)
        if cell in below:
            repeats += 1
        elif _mostly_values(below):
            words += 1
    if words:
        return words >= numbers or _counts_up(first)
    return not (numbers or repeats) or _numbered(first)


def _gives_units(row: list[str], body: list[list[str]]) -> bool:
    """No number in the row, and dashes alone or words above the columns of numbers."""
    if any(map(VALUE.fullmatch, row)):
        return False
    if not "".join(row).strip("-"):
        return True
    if any(cell in _column(body, n) for n, cell in enumerate(row)):
        return False
    above = [cell for n, cell in enumerate(row) if _mostly_values(_column(body, n))]
    units = [cell for cell in above if not _is_gap(cell)]
    marked = len(units) > 1 or any(unit[0] in "([" for unit in units)
    return marked and 3 * len(units) >= len(above) and not any(re.match(r"[<>]", u) for u in units)


def _column(body: list[list[str]], position: int) -> list[str]:
    return [row[position] for row in body if position < len(row) and not _is_gap(row[position])]


def _mostly_values(cells: list[str]) -> bool:
    return 2 * sum(bool(VALUE.fullmatch(cell)) for cell in cells) > len(cells)


def _is_gap(cell: str) -> bool:
    return cell in MISSING or cell.lower() in GAPS


def _counts_up(row: list[str]) -> bool:
    """Whether the numbers in a row could be names: channels, years or wavelengths."""
    numbers = [float(cell) for cell in row if re.fullmatch(r"\d+(\.\d+)?", cell)]
    return len(numbers) > 1 and numbers == sorted(set(numbers))


def _numbered(first: list[str]) -> bool:
    """Whether columns are named 0, 1, 2..., as a data frame's are when nobody named them."""
    numbers = [cell for cell in first if cell.isdigit()]
    enough = 5 if len(numbers) == len(first) else 3
    return len(numbers) >= enough and numbers == [str(n) for n in range(len(numbers))]
