"""Columns of numbers: which mark is the decimal one, and what the words among them stand for."""

import re
from dataclasses import dataclass
from itertools import pairwise

from wearwire.tables.engine import literal, literals
from wearwire.tables.loading import Cells
from wearwire.tables.profile import PRESENT, WHOLE, WORDS, ColumnProfile, TextRows
from wearwire.tables.spelling import plain_digits, trimmed
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Kind
from wearwire.wire.spelling import (
    ABOVE_RANGE,
    BELOW_RANGE,
    BLANKS,
    FLAG,
    GAPS,
    LIMIT_SIGN,
    MEASURE,
    NUMBERS,
    SURELY_COMMA,
    SURELY_POINT,
    Shape,
    is_gap,
    unit_key,
)

EITHER = (Shape.POINT_OR_GROUPED, Shape.COMMA_OR_GROUPED)
MAX_CHOICE_SPELLINGS = 300
# Fewer different amounts, such as 500 mg and 1 g, serve as categories.
MIN_MEASURES = 8


def decimal_marks(profiles: list[ColumnProfile]) -> set[str]:
    """The decimal marks that some column leaves in no doubt."""
    return {
        mark
        for mark, sure in ((",", SURELY_COMMA), (".", SURELY_POINT))
        for profile in profiles
        if 2 * profile.cells(*sure) > profile.cells(*SURELY_COMMA, *SURELY_POINT, *WORDS)
    }


def lists_choices(grid: TextRows, n: int, profile: ColumnProfile) -> bool:
    """Whether `1,3` is the first and third answer to a question, and not a fraction.

    Then the codes in a cell always rise, and those after a comma also occur first or alone.
    """
    listed = {Shape.INTEGER, Shape.COMMA, Shape.WORD, Shape.MISSING, Shape.GAP}
    few = profile.spellings(*PRESENT) <= MAX_CHOICE_SPELLINGS
    if Shape.COMMA not in profile or not few or not listed.issuperset(profile):
        return False
    cells = {text.strip(BLANKS) for text in grid.spellings([n])[n]}
    lists = [text.split(",") for text in cells if not is_gap(text)]
    if not all(code.isdecimal() and len(code) < 3 for codes in lists for code in codes):
        return False
    rising = all(int(a) < int(b) for codes in lists for a, b in pairwise(codes))
    later = {code for codes in lists for code in codes[1:]}
    met = later.intersection(codes[0] for codes in lists)
    # Halves, as in 1,5 and 2,5, rise too.
    return rising and later != {"5"} and 2 * len(met) >= len(later)


def shared_unit(cells: Cells, grid: TextRows, n: int, profile: ColumnProfile) -> str | None:
    """The unit that most of a column's words carry, as in `60 bpm`. Several units are an error."""
    words = profile.get(Shape.WORD)
    if not words or (words.spellings < MIN_MEASURES and not re.search(r"\d", words.example)):
        return None
    text, pattern = trimmed(grid.cells[n]), literal(f"^{MEASURE}$")
    found = grid.engine.run(f"""
        SELECT regexp_replace(text, {pattern}, '\\2\\3') AS unit, sum(n), count(*), min(pos)
        FROM (SELECT {text} AS text, count(*) AS n, min(pos) AS pos FROM {grid.relation} GROUP BY 1)
        WHERE regexp_full_match(text, {pattern}) GROUP BY unit ORDER BY min(pos)""")
    if 2 * sum(row[1] for row in found) <= words.cells:
        return None
    unit: str = found[0][0]
    other = next((row for row in found if unit_key(row[0]) != unit_key(unit)), None)
    if other and sum(row[2] for row in found) >= MIN_MEASURES:
        raise DataError(
            f"{cells.name}, {cells.place(other[3])}: {cells.names[n]!r} mixes the units {unit} and "
            f"{other[0]}; convert them to one, or name the column in --drop or --category"
        )
    return None if other else unit


def without_unit(cell: str) -> str:
    return f"regexp_replace({trimmed(cell)}, {literal(f'^{MEASURE}$')}, '\\1')"


@dataclass(frozen=True)
class NumberColumn:
    """Column `n` of a grid, known to hold numbers. Each cell that it mends gets a note."""

    cells: Cells
    grid: TextRows
    n: int
    profile: ColumnProfile
    notes: list[str]
    trained_range: tuple[float, float] | None = None

    @property
    def name(self) -> str:
        return self.cells.names[self.n]

    def has_decimal_comma(self, asked: str | None, marks: set[str], european: bool) -> bool:
        """`marks` are those of the file's other columns. A real doubt is an error."""
        profile = self.profile
        if self.name in self.cells.declared:
            return False
        if asked:
            return asked == ","
        commas, points = profile.cells(*SURELY_COMMA), profile.cells(*SURELY_POINT)
        if commas > points and "." in marks:
            self.notes.append(f"{self.name!r} is read with a decimal comma, unlike other columns")
        if commas or points:
            return commas > points
        if Shape.COMMA_OR_GROUPED in profile:
            if len(marks) == 1:
                return "," in marks
            doubtful = profile[Shape.COMMA_OR_GROUPED]
        elif Shape.POINT_OR_GROUPED in profile and self._may_group_by_points(marks, european):
            doubtful = profile[Shape.POINT_OR_GROUPED]
        else:
            return False
        raise DataError(
            f"{self.cells.name}, {self.cells.place(doubtful.first)}: {doubtful.example!r} in "
            f"{self.name!r} could be a fraction or thousands; name the decimal mark, with "
            "--decimal . or --decimal ,"
        )

    def read(self, comma: bool, *, is_time: bool) -> tuple[Kind, str, int, int]:
        """The kind, the SQL for the values, and how many cells and different values there are."""
        profile, cell = self.profile, self.grid.cells[self.n]
        good = (*WHOLE, Shape.HUGE, *EITHER, *(SURELY_COMMA if comma else SURELY_POINT))
        odd = [shape for shape in profile if shape in PRESENT and shape not in good]
        present, distinct = profile.cells(*good), profile.spellings(*good)
        whole = bool(present) and present == profile.cells(*WHOLE, EITHER[not comma])
        if odd and is_time:
            word = profile.earliest(*odd)
            found = f"{word.example[:40]!r} ({self.cells.place(word.first)})"
            raise DataError(
                f"--time: {self.name!r} holds {found}, which is no number or date; "
                "--date-format reads any other form"
            )
        if odd:
            cell, mended, whole = self._mended(comma, good, whole)
            present += mended
        elif comma or profile.untidy or profile.cells(EITHER[1], Shape.GROUPED_BY_COMMAS):
            cell = _plain(trimmed(cell), comma, good)
        if whole:
            return Kind.INTEGER, f"try_cast({cell} AS BIGINT)", present, distinct
        sql = f"try_cast({cell} AS DOUBLE)"
        if profile.cells(Shape.MISSING, Shape.GAP):
            sql = f"nullif({sql}, 'nan'::DOUBLE)"
        return Kind.NUMBER, sql, present, distinct

    def _may_group_by_points(self, marks: set[str], european: bool) -> bool:
        """Three decimals in every cell are common, so it takes a further sign to doubt them."""
        if marks or european:
            return "." not in marks
        if Shape.INTEGER not in self.profile:
            return False
        # What writes 12.000 for twelve does not write 900 for nine hundred.
        cell = trimmed(self.grid.cells[self.n])
        query = f"SELECT max(abs(try_cast({cell} AS BIGINT))) FROM {self.grid.relation}"
        [(largest,)] = self.grid.engine.run(f"{query} WHERE NOT contains({cell}, '.')")
        return 100 <= (largest or 0) < 1000

    def _mended(self, comma: bool, good: tuple[Shape, ...], whole: bool) -> tuple[str, int, bool]:
        """SQL for plain numbers, the cells of words that became numbers, and whether all are whole.

        A value beyond an instrument's range is the most telling one, so it must not go missing.
        """
        raw = self.grid.cells[self.n]
        # Most cells are plain, and are spared the slow search for anything to tidy.
        plain = r"-?\d+" if comma else r"-?\d+(\.\d+)?"
        marks = literal(f"{LIMIT_SIGN}|{FLAG}")
        tidied = _plain(f"regexp_replace({trimmed(raw)}, {marks}, '', 'g')", comma, good)
        is_plain = f"regexp_full_match({raw}, '{plain}')"
        number = f"if({is_plain}, {raw}, {tidied})"
        odd = self.grid.engine.run(f"""
            SELECT CASE WHEN regexp_full_match(text, '{BELOW_RANGE}') THEN 'below'
                    WHEN regexp_full_match(text, '{ABOVE_RANGE}') THEN 'above'
                    WHEN number IS NULL THEN 'missing'
                    WHEN regexp_matches(text, '{LIMIT_SIGN}') THEN 'limit'
                    WHEN regexp_matches(text, '{FLAG}') THEN 'flag' END AS fate,
                count(*), min(pos), arg_min(text, pos), bool_or(contains(number, '.'))
            FROM (SELECT {trimmed(raw)} AS text, {tidied} AS number, pos
                FROM {self.grid.relation} WHERE NOT {is_plain})
            WHERE fate IS NOT NULL AND lower(text) NOT IN ({literals(GAPS)})
            GROUP BY fate ORDER BY min(pos)""")
        mended, sql = 0, number
        for fate, cells, first, example, fraction in odd:
            outcome = "missing; --category keeps them"
            if fate in ("limit", "flag"):
                outcome = "the limit that they name" if fate == "limit" else "their number alone"
                whole = whole and not fraction
            elif fate != "missing":
                if self.trained_range:
                    value, whole = repr(self.trained_range[fate == "above"]), False
                    outcome = f"{value}, the furthest that the model was trained on"
                else:
                    value = self._just_beyond(number, fate)
                    outcome = f"{value}, just {fate} its numbers"
                words = BELOW_RANGE if fate == "below" else ABOVE_RANGE
                said = f"regexp_full_match({trimmed(raw)}, '{words}')"
                sql = f"coalesce({sql}, if({said}, '{value}', NULL))"
            mended += cells * (fate != "missing")
            self.notes.append(
                f"{self.name!r} holds numbers, so {cells:,} other cell(s), the first being "
                f"{example[:40]!r} ({self.cells.place(first)}), are read as {outcome}"
            )
        return sql, mended, whole

    def _just_beyond(self, number: str, side: str) -> str:
        """One in the last digit below or above the column's numbers. No amount goes negative."""
        [(low, high, places)] = self.grid.engine.run(f"""
            SELECT coalesce(min(number::DOUBLE), 0), coalesce(max(number::DOUBLE), 0),
                coalesce(max(length(split_part(number, '.', 2))), 0)
            FROM (SELECT {number} AS number FROM {self.grid.relation})""")
        step = 10.0**-places
        value = high + step if side == "above" else low - step * (low != 0)
        return f"{value:.{places}f}"


def _plain(cell: str, comma: bool, shapes: tuple[Shape, ...]) -> str:
    """SQL for a trimmed cell with a decimal point and no grouping; null unless it has a shape."""
    cell = plain_digits(cell)
    grouping, point = (".", ",") if comma else (",", ".")
    patterns = [r"[-+]?\d+", *(NUMBERS[shape] for shape in shapes if shape in NUMBERS)]
    # DuckDB alone would read 1_000 and 0x10 as numbers.
    return f"""CASE WHEN regexp_full_match({cell}, {literal("|".join(patterns))})
        THEN replace(replace({cell}, '{grouping}', ''), '{point}', '.') END"""
