"""Rows that sum a table up, or remark on it, and so are no readings."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from wearwire.tables.formats.header import Record, Row, is_value
from wearwire.wire.spelling import MISSING

TOTAL = re.compile(
    r"(grand |overall )?(totals?|sum(mary)?|overall|mean|median|average|avg)( ?\(.*\))?:?", re.I
)
# Any of these may also name a person or a place, so they count only below a total.
STATISTIC = re.compile(
    r"(min(imum)?|max(imum)?|range|mode|count|n|variance|s\.?d|st(an)?d?(ard)?[. ]*(dev\w*)?)[.:]?",
    re.IGNORECASE,
)
NUMBER = re.compile(r"\s*-?\d+([.,]\d+)?\s*")
# A number may equal the sum of fewer others by chance.
MIN_TERMS = 5
# A total may have a mean and a count below it.
FOOT_ROWS = 3
# Totals are typed into small tables, so a larger one is not summed.
MAX_SUMMED_CELLS = 200_000


def is_remark(row: Row, width: int, below_total: bool) -> bool:
    """Whether a row at the foot of a table calls itself a total, or is a line of prose."""
    first = next(filter(None, map(str.strip, row)))
    if TOTAL.fullmatch(first) or (below_total and STATISTIC.fullmatch(first)):
        return True
    prose = len(row) < width or (width > 2 and " " in row[0].strip())
    return prose and sum(bool(cell.strip()) for cell in row) == 1 and not is_value(first)


def may_be_total(row: Row, above: Sequence[Row]) -> bool:
    """Whether a row has a caption, or lacks a first cell, and outweighs the few rows above it."""
    if len(above) < MIN_TERMS or not any(
        cell != before and before.strip() and not is_value(cell) and cell not in MISSING[1:]
        for cell, before in zip(row[:2], above[-1], strict=False)
    ):
        return False
    columns = zip(row, *above[-MIN_TERMS:], strict=False)
    return any(
        (total := _number(cell)) and 0 < sum(map(_number, terms)) <= 1.001 * total
        for cell, *terms in columns
    )


def without_sums(records: Iterator[Record], width: int, skipped: list[int]) -> Iterator[Record]:
    """Leaves out the rows whose numbers add up those above: subtotals, and a total at the foot
    in any language or with no caption. Their lines go to `skipped`."""
    head = list(islice(records, MAX_SUMMED_CELLS // width))
    if len(head) == MAX_SUMMED_CELLS // width:
        return chain(head, records)
    kept: list[Record] = []
    group: list[Row] = []
    for line, row in head:
        captioned = any(cell.strip().lower().endswith("total") for cell in row[:3])
        # One row is its own total, so the caption then has to leave a cell empty as well.
        if captioned and _adds_up(row, group, 1 if "" in row else 2):
            skipped.append(line)
        else:
            kept.append((line, row))
            group.append(row)
        if captioned:
            group.clear()
    rows = [row for _, row in kept]
    for n in range(max(0, len(rows) - FOOT_ROWS), len(rows)):
        if may_be_total(rows[n], rows[:n]) and _adds_up(rows[n], rows[:n], MIN_TERMS):
            skipped += [line for line, _ in kept[n:]]
            return iter(kept[:n])
    return iter(kept)


def _adds_up(row: Row, above: Sequence[Row], terms: int) -> bool:
    """Whether at least half of a row's numbers are the sums of their columns."""
    numbers = [(n, number) for n, number in enumerate(map(_number, row)) if number]
    summed = 0
    for n, number in numbers:
        column = [value for cells in above if n < len(cells) and (value := _number(cells[n]))]
        summed += len(column) >= terms and math.isclose(sum(column), number, rel_tol=1e-4)
    return summed > 0 and 2 * summed >= len(numbers)


def _number(cell: str) -> float:
    return float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else 0.0
