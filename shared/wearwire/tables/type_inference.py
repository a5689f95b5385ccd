"""From a column's text to its kind, and to the SQL that converts it."""

from dataclasses import dataclass

from wearwire.tables.categories import categorize, missing_words
from wearwire.tables.dates import DATE_SHAPES, read_dates
from wearwire.tables.engine import literal, literals
from wearwire.tables.formulas import unguarded
from wearwire.tables.loading import Cells
from wearwire.tables.options import DataOptions
from wearwire.tables.profile import ColumnProfile, TextRows
from wearwire.tables.spelling import plain_digits, trimmed
from wearwire.wire.errors import DataError
from wearwire.wire.names import names_identifier
from wearwire.wire.schema import Kind, Role
from wearwire.wire.spelling import NUMBERS, Shape

MAX_CATEGORIES = 1_000
WHOLE = (Shape.INTEGER, Shape.PADDED)
NUMERIC = (*WHOLE, Shape.HUGE, *NUMBERS)
WORDS = (Shape.WORD, *DATE_SHAPES)
PRESENT = (*NUMERIC, *WORDS)
SURELY_POINT = (Shape.POINT, Shape.GROUPED_BY_COMMAS)
SURELY_COMMA = (Shape.COMMA, Shape.GROUPED_BY_POINTS)


@dataclass(frozen=True)
class TypedColumn:
    """A column's kind. `sql` gives its values, and for a category their indices."""

    kind: Kind
    sql: str
    cells: int
    distinct: int
    categories: tuple[str, ...] = ()
    clock: bool = False


class TypeInference:
    """Decides the kinds of a grid's columns, and notes each cell that it had to mend."""

    def __init__(
        self, cells: Cells, grid: TextRows, roles: dict[int, Role], options: DataOptions
    ) -> None:
        self.cells, self.grid, self.roles, self.options = cells, grid, roles, options
        self.notes: list[str] = []
        # The decimal marks that some column of the file leaves in no doubt.
        self._marks: set[str] = set()
        self._verbatim = {cells.find(name, "--category") for name in options.category}
        self._verbatim |= {n for n, role in roles.items() if role in (Role.SUBJECT, Role.RUN)}

    def decide(self, columns: list[int]) -> dict[int, TypedColumn]:
        profiles = self.grid.profiles(columns)
        self._marks |= {
            mark
            for mark, sure in ((",", SURELY_COMMA), (".", SURELY_POINT))
            if any(
                2 * c.cells(*sure) > c.cells(*SURELY_COMMA, *SURELY_POINT, *WORDS)
                for c in profiles.values()
            )
        }
        decided = {n: self._scalar(n, profiles[n]) for n in columns}
        spellings = self.grid.spellings([n for n in columns if decided[n] is None])
        return {n: decided[n] or self._category(n, spellings[n]) for n in columns}

    def reconsider(self, n: int) -> TypedColumn:
        """A column that was read as the label has turned out to be none."""
        del self.roles[n]
        self.notes = [note for note in self.notes if not note.startswith(repr(self.cells.names[n]))]
        return self.decide([n])[n]

    def _scalar(self, n: int, profile: ColumnProfile) -> TypedColumn | None:
        """The column as numbers, dates or free text; None if it holds categories."""
        name, role = self.cells.names[n], self.roles.get(n)
        declared = self.cells.declared.get(name)
        stated = declared and declared.kind
        present, distinct = profile.cells(*PRESENT), profile.spellings(*PRESENT)
        if stated is Kind.CATEGORY and role is not Role.TIME:
            return None
        if n not in self._verbatim:
            dated = 2 * profile.cells(*DATE_SHAPES) > present
            if dated or (role is Role.TIME and self.options.date_format):
                dates = read_dates(
                    self.cells, self.grid, n, profile, role, self.options, self.notes
                )
                if dates is not None:
                    sql, clock = dates
                    kind = Kind.NUMBER if clock else Kind.TIMESTAMP
                    return TypedColumn(kind, sql, present, distinct, clock=clock)
                return self._text(n, profile)
            if (
                role is Role.TIME
                or stated is Kind.NUMBER
                or (stated is not Kind.TEXT and self._holds_numbers(n, profile))
            ):
                return self._numbers(n, profile)
        if distinct > MAX_CATEGORIES:
            return self._text(n, profile)
        return None

    def _holds_numbers(self, n: int, profile: ColumnProfile) -> bool:
        name, labels = self.cells.names[n], self.roles.get(n) is Role.LABEL
        numbers, words = profile.cells(*NUMERIC), profile.cells(*WORDS)
        if Shape.HUGE in profile and not profile.cells(*NUMBERS):
            return False
        if Shape.PADDED in profile and not profile.cells(*NUMBERS):
            cell = self.grid.cells[n]
            [(values,)] = self.grid.engine.run(
                f"SELECT count(DISTINCT try_cast({cell} AS BIGINT)) FROM {self.grid.relation}"
            )
            # 01 beside 1 is a name, not a number; 08 for an hour is a number.
            if labels or names_identifier(name) or values < profile.spellings(*WHOLE):
                return False
        if not words:
            return bool(numbers) or Shape.GAP not in profile
        # A word that is as common as the few numbers beside it is a level, as in 0, 1, 2, 3+.
        few = profile.spellings(*PRESENT) <= 6 and words >= 3 * profile.spellings(*WORDS)
        many = profile.spellings(*NUMERIC) > max(20, 4 * profile.spellings(*WORDS))
        if many or (numbers >= words and not few and not labels):
            return True
        if numbers and not names_identifier(name):
            word = profile.earliest(*WORDS)
            self.notes.append(
                f"{name!r} mixes numbers with words such as {word.example[:40]!r} "
                f"({self.cells.place(word.first)}), and is read as categories; if the word means "
                "no value, use --missing"
            )
        return False

    def _numbers(self, n: int, profile: ColumnProfile) -> TypedColumn:
        name, cell = self.cells.names[n], self.grid.cells[n]
        comma = self._has_decimal_comma(n, profile)
        marks = (Shape.POINT_OR_GROUPED, Shape.COMMA_OR_GROUPED)
        good = (*WHOLE, Shape.HUGE, *marks, *(SURELY_COMMA if comma else SURELY_POINT))
        bad = [shape for shape in profile if shape in PRESENT and shape not in good]
        if bad:
            word = profile.earliest(*bad)
            found = f"{word.example[:40]!r} ({self.cells.place(word.first)})"
            if self.roles.get(n) is Role.TIME:
                raise DataError(f"--time: {name!r} holds {found}, which is no number or date")
            self.notes.append(
                f"{name!r} holds numbers, so {profile.cells(*bad):,} other cell(s) are read as "
                f"missing, the first being {found}; --category keeps them"
            )
        plain = not comma and not profile.cells(Shape.COMMA_OR_GROUPED, Shape.GROUPED_BY_COMMAS)
        if bad or not plain or profile.untidy:
            cell = plain_digits(trimmed(cell))
            grouping, point = (".", ",") if comma else (",", ".")
            patterns = [r"[-+]?\d+", *(NUMBERS[shape] for shape in good if shape in NUMBERS)]
            # DuckDB alone would read 1_000 and 0x10 as numbers.
            cell = f"""CASE WHEN regexp_full_match({cell}, {literal("|".join(patterns))})
                THEN replace(replace({cell}, '{grouping}', ''), '{point}', '.') END"""
        present = profile.cells(*good)
        if present and present == profile.cells(*WHOLE, marks[not comma]):
            return TypedColumn(
                Kind.INTEGER, f"try_cast({cell} AS BIGINT)", present, profile.spellings(*good)
            )
        sql = f"try_cast({cell} AS DOUBLE)"
        if profile.cells(Shape.MISSING, Shape.GAP):
            sql = f"nullif({sql}, 'nan'::DOUBLE)"
        return TypedColumn(Kind.NUMBER, sql, present, profile.spellings(*good))

    def _has_decimal_comma(self, n: int, profile: ColumnProfile) -> bool:
        name = self.cells.names[n]
        if name in self.cells.declared:
            return False
        if self.options.decimal:
            return self.options.decimal == ","
        commas, points = profile.cells(*SURELY_COMMA), profile.cells(*SURELY_POINT)
        if commas > points and "." in self._marks:
            self.notes.append(f"{name!r} is read with a decimal comma, unlike other columns")
        if commas or points:
            return commas > points
        if Shape.COMMA_OR_GROUPED in profile and len(self._marks) == 1:
            return "," in self._marks
        doubtful = Shape.COMMA_OR_GROUPED
        if doubtful not in profile and self._marks == {","}:
            doubtful = Shape.POINT_OR_GROUPED
        if doubtful in profile:
            count = profile[doubtful]
            raise DataError(
                f"{self.cells.name}, {self.cells.place(count.first)}: {count.example!r} in "
                f"{name!r} could be a fraction or thousands; name the decimal mark, with "
                "--decimal . or --decimal ,"
            )
        return False

    def _text(self, n: int, profile: ColumnProfile) -> TypedColumn:
        declared = self.cells.declared.get(self.cells.names[n])
        cell = self.grid.cells[n]
        if profile.untidy and not declared:
            cell = trimmed(cell)
        missing = literals(missing_words(declared, n in self._verbatim))
        sql = f"CASE WHEN {cell} NOT IN ({missing}) THEN {cell} END"
        sql = unguarded(sql) if self.cells.guarded else sql
        return TypedColumn(Kind.TEXT, sql, profile.cells(*PRESENT), profile.spellings(*PRESENT))

    def _category(self, n: int, spellings: dict[str, int]) -> TypedColumn:
        name, verbatim = self.cells.names[n], n in self._verbatim
        declared, role = self.cells.declared.get(name), self.roles.get(n)
        categories, codes = categorize(
            name,
            spellings,
            declared,
            role,
            verbatim=verbatim,
            guarded=self.cells.guarded,
            notes=self.notes,
        )
        sql = "NULL::INTEGER"
        if codes:
            enum = self.grid.engine.enum(codes)
            spelled = f"enum_code(try_cast({self.grid.cells[n]} AS {enum}))::INTEGER"
            sql = f"({list(codes.values())}::INTEGER[])[{spelled} + 1]"
        present = sum(spellings[raw] for raw in codes)
        return TypedColumn(Kind.CATEGORY, sql, present, len(set(codes.values())), categories)
