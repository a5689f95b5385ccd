"""Where the table lies in a grid of cells that people have laid out."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from wearwire.tables.engine import literal
from wearwire.tables.formats.part import tidy_names
from wearwire.tables.formulas import unguard
from wearwire.tables.options import DataOptions
from wearwire.wire.spelling import is_gap

HEAD_ROWS = 200
BODY_ROWS = 30
MAX_HEADER_ROWS = 4
# A column has a fixed set of answers if it has this many rows for each.
ROWS_PER_ANSWER = 6
VALUE = re.compile(r"[-+\u2212<>$€£]?[.,]?\d[-+\d.,:/'eETZ%\s]*|[-+]?inf(inity)?", re.IGNORECASE)

Row = Sequence[str]
# A row, after the number of its line.
Record = tuple[int, list[str]]


@dataclass(frozen=True)
class Layout:
    """Data begins at the row `start`, and has `names` for its cells from the column `left` on.

    `top` is the table's first row, `units` are from a row below the header, and `width` counts
    the cells of a row of data, with any empty ones on either side.
    """

    top: int
    start: int
    left: int
    names: list[str]
    header: Row
    units: dict[str, str]
    width: int

    def is_data(self, row: Row) -> bool:
        """Not an empty row, nor the header again, as where files were joined end to end."""
        return any(map(str.strip, row)) and row != self.header

    def data_in(self, scan: str, joined: bool) -> str:
        """`is_data` in SQL, for the cells `v0`, `v1`... of whole rows."""
        cells = [f"v{n}" for n in range(self.left + len(self.names))]
        every = ", ".join(cells)
        test = f"(trim(coalesce({every})) != '' OR trim(concat({every})) != '')"
        if self.header:
            pairs = zip(cells, self.header, strict=False)
            differences = (f"coalesce({cell}, '') != {literal(name)}" for cell, name in pairs)
            test += f" AND ({' OR '.join(differences)})"
        kept = ", ".join(f"v{self.left + n} AS v{n}" for n in range(len(self.names)))
        return f"SELECT {kept}{', part' * joined} FROM {scan} WHERE {test}"


def find_layout(rows: Sequence[Row], options: DataOptions, notes: list[str]) -> Layout | None:
    """Judge a file's first rows: titles, then perhaps rows of header, then data."""
    grid = [list(map(str.strip, row)) for row in rows]
    filled = [position for position, row in enumerate(grid) if any(row)]
    if not filled:
        return None
    if options.skip is None and (titles := _titles(grid, filled)):
        notes.append(f"skipped {titles} line(s) of title above the table (--skip says otherwise)")
        del filled[:titles]
    top, body = filled[0], [grid[position] for position in filled[1:]]
    first, header = grid[top], options.header
    if header is None:
        header = _is_header(first, [row for row in body[:BODY_ROWS] if row != first])
    if not header:
        notes.append("no header, so columns are named c1, c2... (--header says otherwise)")
        names = tidy_names([""] * len(first), notes)
        return Layout(top, top, 0, names, (), {}, len(first))
    below: list[list[str]] = []
    while len(body) > 2 and len(below) < MAX_HEADER_ROWS and _describes(body[0], body[1:], below):
        below.append(body.pop(0))
    if not body:
        return None
    start = filled[len(below)] + 1
    names = [unguard(name) for name in first]
    if below and (joined := _under_groups(names, below[0])):
        names = joined
        notes.append("the header has two rows, whose names are joined")
        del below[0]
    if below:
        notes.append(f"skipped {len(below)} row(s) of units or descriptions below the header")
    if _has_row_names(names, body):
        names.insert(0, "row")
        notes.append("the header is one name short, so the first column holds row names")
    # A spreadsheet may leave columns empty on either side.
    used = [n for n, name in enumerate(names) if name or any(any(r[n : n + 1]) for r in body)]
    left, right = used[0], used[-1] + 1
    names = tidy_names(names[left:right], notes)
    units = dict(zip(names, below[-1][left:], strict=False)) if below else {}
    # A row of data may happen to equal a header of numbers.
    worded = not all(VALUE.fullmatch(name) for name in first if name)
    return Layout(
        top, start, left, names, rows[top] if worded else (), units, max(right, len(body[0]))
    )


def is_names(row: Row) -> bool:
    """Whether a row could be a header: two or more different words, and nothing else."""
    cells = [cell for cell in map(str.strip, row) if cell]
    return (
        len(cells) > 1
        and not any(map(VALUE.fullmatch, cells))
        and len(set(cells)) == len(cells)
        and not any(map(is_gap, cells))
    )


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a time, and so not like a name."""
    return bool(VALUE.fullmatch(cell.strip()))


def _titles(grid: list[list[str]], filled: list[int]) -> int:
    """How many rows lie above the table: titles, a list of settings, or a one-row summary."""
    rows = [grid[position] for position in filled]
    width = Counter(map(len, reversed(rows))).most_common(1)[0][0]
    fullest = max(len(row) - row.count("") for row in rows)
    titles = 0
    while titles < len(rows) - 1 and _is_title(rows[titles], width, fullest):
        titles += 1
    for n in range(titles + 1, (len(rows) + titles + 1) // 2):
        above, row, body = rows[titles:n], rows[n], rows[n + 1 : n + BODY_ROWS]
        keyed = not any(VALUE.fullmatch(cells[0]) for cells in above)
        if len(above) > 2 and not keyed:
            break
        if not is_names(row) or row == above[0] or not (numeric := _numeric_columns(body)):
            continue
        # A row of units, or one of data with words for its numbers, goes on from the row above.
        valued = any(VALUE.fullmatch(cell) for cells in above for cell in cells)
        apart = filled[n] > filled[n - 1] + 1 or _used(row) > _used(above[0])
        apart |= len(row) == width < _used(above[0])
        apart |= valued and (_used(row) < _used(above[0]) or (keyed and numeric[0] == 0))
        named = all(any(row[k : k + 1]) for k in numeric if k)
        recurs = any(cell in _column(body, k) for k, cell in enumerate(row))
        if apart and named and not recurs and (valued or len(row) != len(above[0])):
            return n
    return titles


def _used(row: Row) -> int:
    """A row's width, without the empty cells that pad it."""
    return max(n for n, cell in enumerate(row, 1) if cell)


def _is_title(row: list[str], width: int, fullest: int) -> bool:
    cells = [cell for cell in row if cell]
    if VALUE.fullmatch(cells[0]):
        return False
    if cells[0].startswith("#") and len(row) != width:
        return True
    if len(row) < width:
        return 2 * len(cells) <= fullest + 1 and (
            len(row) == 1 or len(row) < width - 1 or not is_names(row)
        )
    # A spreadsheet pads its title to the table's width.
    return len(cells) < fullest and (
        (len(cells) == 1 and (fullest > 2 or bool(row[0]))) or (len(cells) == 2 and fullest > 4)
    )


def _is_header(first: list[str], body: list[list[str]]) -> bool:
    """Words above numbers make a header. Failing that, data repeats itself and names do not."""
    words = repeats = 0
    numbers = sum(bool(VALUE.fullmatch(cell)) for cell in first)
    for position, cell in enumerate(first):
        if words > numbers:
            break
        if is_gap(cell) or VALUE.fullmatch(cell):
            continue
        below = _column(body, position)
        if cell in below:
            repeats += 1
        elif _mostly_values(below):
            words += 1
    if words:
        return words >= numbers or _counts_up(first)
    return not (numbers or repeats) or _numbered(first)


def _describes(row: list[str], body: list[list[str]], earlier: list[list[str]]) -> bool:
    """Whether a row gives units or descriptions: dashes alone, words above the numbers, or words
    that are none of their columns' answers. `earlier` are the rows that did so above it."""
    if any(map(VALUE.fullmatch, row)):
        return False
    if not "".join(row).strip("-"):
        return True
    data = [cells for cells in body if any(map(VALUE.fullmatch, cells))] or body
    if any(cell in _column(data, n) for n, cell in enumerate(row)):
        return False
    numeric = _numeric_columns(data[:BODY_ROWS])
    given = [n for n, cell in enumerate(row) if not is_gap(cell)]
    answered = [n for n in given if n not in numeric and _has_few_answers(_column(data, n))]
    if len(answered) > 1 or (answered and set(given) & set(numeric)):
        return True
    # As below the column names of a pandas frame, where a row names its index.
    if earlier and len(given) == 1 < len(row) - 1:
        return True
    above = [row[n] for n in numeric if n < len(row)]
    units = [cell for cell in above if not is_gap(cell)]
    marked = len(units) > 1 or any(unit[0] in "([" for unit in units)
    return marked and 3 * len(units) >= len(above) and not any(re.match(r"[<>]", u) for u in units)


def _has_few_answers(cells: list[str]) -> bool:
    return 0 < ROWS_PER_ANSWER * len(set(cells)) <= len(cells)


def _under_groups(groups: list[str], names: list[str]) -> list[str] | None:
    """Names from two rows, where a cell of the upper one spans several columns, or repeats."""
    spans: list[str] = []
    for group, name in zip(groups, names, strict=False):
        spans.append(group or (spans[-1] if spans and name else ""))
    shared = Counter(spans)
    joined = [
        group if group and shared[group] == 1 else name if len(shared) == 1 else f"{group} {name}"
        for group, name in zip(spans, names, strict=False)
    ]
    mended = len(set(joined)) > len(shared) and len(joined) == len(groups)
    return joined if mended else None


def _has_row_names(names: list[str], body: list[list[str]]) -> bool:
    """R's `write.table` gives no name to the first column, whose cells are all different."""
    longer = all(len(row) == len(names) + 1 for row in body) and any(row[-1] for row in body)
    return longer and len({row[0] for row in body}) == len(body) > 1


def _numeric_columns(body: list[list[str]]) -> list[int]:
    width = max(map(len, body), default=0)
    return [n for n in range(width) if _mostly_values(_column(body, n))]


def _column(body: list[list[str]], position: int) -> list[str]:
    return [row[position] for row in body if position < len(row) and not is_gap(row[position])]


def _mostly_values(cells: list[str]) -> bool:
    return 2 * sum(bool(VALUE.fullmatch(cell)) for cell in cells) > len(cells)


def _counts_up(row: list[str]) -> bool:
    """Whether the numbers in a row could be names: channels, years or wavelengths."""
    numbers = [float(cell) for cell in row if re.fullmatch(r"\d+(\.\d+)?", cell)]
    return len(numbers) > 1 and numbers == sorted(set(numbers))


def _numbered(first: list[str]) -> bool:
    """Whether columns are named 0, 1, 2..., as a data frame's are when nobody named them."""
    numbers = [cell for cell in first if cell.isdigit()]
    enough = 5 if len(numbers) == len(first) else 3
    return len(numbers) >= enough and numbers == [str(n) for n in range(len(numbers))]
