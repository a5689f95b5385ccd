"""Where the table starts in a grid of cells that people have laid out."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from wearwire.tables.spelling import GAPS, MISSING

HEAD_ROWS = 200
VALUE = re.compile(r"[-+\u2212<>$€£]?[.,]?\d[-+\d.,:/'eETZ%\s]*|[-+]?inf(inity)?", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    """`start` is the first row of data. `names` is None where there is no header."""

    start: int
    names: list[str] | None
    titles: int


def find_layout(rows: Sequence[Sequence[str]], header: bool | None) -> Layout:
    """Judge a file's first rows: titles come first, then perhaps a header, then data."""
    grid = [[cell.strip() for cell in row] for row in rows]
    filled = [position for position, row in enumerate(grid) if any(row)]
    if not filled:
        return Layout(0, None, 0)
    width = Counter(len(grid[position]) for position in reversed(filled)).most_common(1)[0][0]
    fullest = max(sum(map(bool, grid[position])) for position in filled)
    titles = 0
    while titles < len(filled) - 1 and _is_title(grid[filled[titles]], width, fullest):
        titles += 1
    first, body = filled[titles], [grid[position] for position in filled[titles + 1 :]]
    if header is None:
        header = _is_header(grid[first], body)
    return Layout(first + header, grid[first] if header else None, titles)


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
        below = [row[position] for row in body if position < len(row)]
        below = [value for value in below if value not in MISSING and value.lower() not in GAPS]
        if cell in MISSING or cell.lower() in GAPS:
            continue
        if VALUE.fullmatch(cell):
            numbers += 1
        elif cell in below:
            repeats += 1
        elif 2 * sum(bool(VALUE.fullmatch(value)) for value in below) > len(below):
            words += 1
    if words:
        return words >= numbers or _counts_up(first)
    return not (numbers or repeats) or _numbered(first)


def _counts_up(row: list[str]) -> bool:
    """Whether the numbers in a row could be names: channels, years or wavelengths."""
    numbers = [float(cell) for cell in row if re.fullmatch(r"\d+(\.\d+)?", cell)]
    return len(numbers) > 1 and numbers == sorted(set(numbers))


def _numbered(first: list[str]) -> bool:
    """Whether columns are named 0, 1, 2..., as a data frame's are when nobody named them."""
    numbers = [cell for cell in first if cell.isdigit()]
    enough = 5 if len(numbers) == len(first) else 3
    return len(numbers) >= enough and numbers == [str(n) for n in range(len(numbers))]
