"""Counts of what each column holds. A spelling is judged once, however often it occurs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from wearwire.tables.engine import Engine
from wearwire.tables.spelling import Shape, shape_of, trimmed, undressed

CELLS_PER_QUERY = 400_000


@dataclass(frozen=True)
class Count:
    """Cells of one shape in one column. `first` is the position of `example`.

    `untidy` spellings have spaces around or within them, or a typographer's minus.
    """

    cells: int
    spellings: int
    untidy: int
    first: int
    example: str


class Census(dict[Shape, Count]):
    def cells(self, *shapes: Shape) -> int:
        return sum(self[shape].cells for shape in shapes if shape in self)

    def spellings(self, *shapes: Shape) -> int:
        return sum(self[shape].spellings for shape in shapes if shape in self)

    def earliest(self, *shapes: Shape) -> Count:
        return min((self[shape] for shape in shapes if shape in self), key=lambda c: c.first)


@dataclass(frozen=True)
class Grid:
    """Rows of text: `relation` has the position `pos`, and `cells` is the SQL for each column."""

    engine: Engine
    relation: str
    cells: Mapping[int, str]
    rows: int

    def census(self, columns: list[int]) -> dict[int, Census]:
        found = {column: Census() for column in columns}
        for counted in self._counted(columns):
            for column, shape, *counts in self.engine.run(f"""
                SELECT k, shape, sum(n), count(*), count_if(bare != raw), min(pos), arg_min(t, pos)
                FROM (SELECT *, {shape_of("bare")} AS shape FROM (
                    SELECT *, CASE WHEN regexp_full_match(t, '[!-&(-~]*|.*[:a-zA-Z].*') THEN t
                        ELSE {undressed("t")} END AS bare
                    FROM (SELECT *, {trimmed("raw")} AS t FROM ({counted}))))
                GROUP BY k, shape"""):
                found[column][Shape(shape)] = Count(*counts)
        return found

    def spellings(self, columns: list[int]) -> dict[int, dict[str, int]]:
        """Each column's spellings with their counts, in the order in which they first appear."""
        found: dict[int, dict[str, int]] = {column: {} for column in columns}
        for counted in self._counted(columns):
            query = f"SELECT k, raw, n FROM ({counted}) WHERE raw IS NOT NULL ORDER BY pos"
            for column, raw, count in self.engine.run(query):
                found[column][raw] = count
        return found

    def _counted(self, columns: list[int]) -> Iterator[str]:
        """Planning a query costs more than a short column does, so short columns share one."""
        step = max(1, CELLS_PER_QUERY // self.rows)
        for start in range(0, len(columns), step):
            group = columns[start : start + step]
            cells = ", ".join(self.cells[column] for column in group)
            pairs = f"unnest({group}) AS k, unnest([{cells}]) AS raw"
            if len(group) == 1:
                pairs = f"{group[0]} AS k, {cells} AS raw"
            yield f"""SELECT k, raw, count(*) AS n, min(pos) AS pos
                FROM (SELECT {pairs}, pos FROM {self.relation}) GROUP BY k, raw"""
