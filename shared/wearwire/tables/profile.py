"""Counts of what each column holds. A spelling is judged once, however often it occurs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from wearwire.tables.engine import Engine
from wearwire.tables.spelling import plain_digits, shape_of, trimmed
from wearwire.wire.spelling import DATES, NUMBERS, Shape

WHOLE = (Shape.INTEGER, Shape.PADDED)
NUMERIC = (*WHOLE, Shape.HUGE, *NUMBERS)
DATE_SHAPES = tuple(DATES)
WORDS = (Shape.WORD, *DATE_SHAPES)
PRESENT = (*NUMERIC, *WORDS)

CELLS_PER_QUERY = 400_000
# Most cells are like this, and are spared the slow search for anything to tidy.
PLAIN = r"'[-+\w.,:/]*\w'"
# Long decimals seldom recur, so they are counted as one lump and taken to be all different.
ANY_LONG = "'0.123456789'"
LUMPED = rf"""if(strlen(cell) > 5 AND contains(cell, '.')
    AND regexp_full_match(cell, '-?\d+\.\d{{3,}}[1-9]'), {ANY_LONG}, cell)"""


@dataclass(frozen=True)
class ShapeCount:
    """Cells of one shape in one column. `first` is the position of `example`.

    `untidy` spellings need trimming or `plain_digits`.
    """

    cells: int
    spellings: int
    untidy: int
    first: int
    example: str


class ColumnProfile(dict[Shape, ShapeCount]):
    @property
    def untidy(self) -> bool:
        return any(count.untidy for count in self.values())

    def cells(self, *shapes: Shape) -> int:
        return sum(self[shape].cells for shape in shapes if shape in self)

    def spellings(self, *shapes: Shape) -> int:
        return sum(self[shape].spellings for shape in shapes if shape in self)

    def earliest(self, *shapes: Shape) -> ShapeCount:
        return min((self[shape] for shape in shapes if shape in self), key=lambda c: c.first)


@dataclass(frozen=True)
class TextRows:
    """Rows of text: `relation` has the position `pos`, and `cells` is the SQL for each column."""

    engine: Engine
    relation: str
    cells: Mapping[int, str]
    rows: int

    def profiles(self, columns: list[int]) -> dict[int, ColumnProfile]:
        found = {column: ColumnProfile() for column in columns}
        for counted in self._counted(columns, LUMPED):
            for column, shape, *counts in self.engine.run(f"""
                WITH tidied AS (
                    SELECT *, if(plain, raw, {trimmed("raw")}) AS t
                    FROM (SELECT *, regexp_full_match(raw, {PLAIN}) AS plain FROM ({counted}))),
                bared AS (
                    SELECT *, if(plain OR regexp_matches(t, '[:a-zA-Z]'), t,
                        {plain_digits("t")}) AS bare
                    FROM tidied)
                SELECT k, {shape_of("bare")} AS shape, sum(n), sum(if(raw = {ANY_LONG}, n, 1)),
                    count(*) FILTER (bare != raw), min(pos), arg_min(t, pos)
                FROM bared GROUP BY k, shape"""):
                found[column][Shape(shape)] = ShapeCount(*counts)
        return found

    def spellings(self, columns: list[int]) -> dict[int, dict[str, int]]:
        """Each column's spellings with their counts, in the order in which they first appear."""
        found: dict[int, dict[str, int]] = {column: {} for column in columns}
        for counted in self._counted(columns):
            query = f"SELECT k, raw, n FROM ({counted}) WHERE raw IS NOT NULL ORDER BY pos"
            for column, raw, count in self.engine.run(query):
                found[column][raw] = count
        return found

    def _counted(self, columns: list[int], key: str = "cell") -> Iterator[str]:
        """Planning a query costs more than a short column does, so short columns share one."""
        step = max(1, CELLS_PER_QUERY // self.rows)
        for start in range(0, len(columns), step):
            group = columns[start : start + step]
            cells = ", ".join(self.cells[column] for column in group)
            pairs = f"unnest({group}) AS k, unnest([{cells}]) AS cell"
            if len(group) == 1:
                pairs = f"{group[0]} AS k, {cells} AS cell"
            yield f"""SELECT k, {key} AS raw, count(*) AS n, min(pos) AS pos
                FROM (SELECT {pairs}, pos FROM {self.relation}) GROUP BY k, raw"""
