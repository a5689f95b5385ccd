"""From a column's text to its kind, and to the SQL that converts it."""

from dataclasses import dataclass, replace

from wearwire.tables.as_trained import trained_range
from wearwire.tables.categories import categorize, missing_words
from wearwire.tables.dates import has_dotted_dates, read_dates, special_format
from wearwire.tables.engine import literals
from wearwire.tables.formulas import unguarded
from wearwire.tables.loading import Cells
from wearwire.tables.numbers import (
    NumberColumn,
    decimal_marks,
    lists_choices,
    shared_unit,
    without_unit,
)
from wearwire.tables.options import DataOptions
from wearwire.tables.profile import (
    DATE_SHAPES,
    NUMERIC,
    PRESENT,
    WHOLE,
    WORDS,
    ColumnProfile,
    TextRows,
)
from wearwire.tables.spelling import trimmed
from wearwire.wire.classes import as_number, truth
from wearwire.wire.names import names_identifier
from wearwire.wire.schema import Kind, Role
from wearwire.wire.spelling import NUMBERS, Shape

MAX_CATEGORIES = 1_000


@dataclass(frozen=True)
class TypedColumn:
    """A column's kind. `sql` gives its values, and for a category their indices."""

    kind: Kind
    sql: str
    cells: int
    distinct: int
    categories: tuple[str, ...] = ()
    clock: bool = False
    unit: str | None = None


class TypeInference:
    """Decides the kinds of a grid's columns, and notes each cell that it had to mend."""

    def __init__(
        self, cells: Cells, grid: TextRows, roles: dict[int, Role], options: DataOptions
    ) -> None:
        self.cells, self.grid, self.roles, self.options = cells, grid, roles, options
        self.notes: list[str] = []
        # The decimal marks that some column of the file leaves in no doubt.
        self._marks: set[str] = set()
        # Whether the file looks like one from a country that writes 1.234 for 1234.
        self._european = ";" in cells.delimiters
        # Columns whose commas part the choices of a question, as in `1,3`.
        self._choices: set[int] = set()
        self._verbatim = {cells.find(name, "--category") for name in options.category}
        self._verbatim |= {n for n, role in roles.items() if role in (Role.SUBJECT, Role.RUN)}

    def decide(self, columns: list[int]) -> dict[int, TypedColumn]:
        profiles = self.grid.profiles(columns)
        units = self._take_off_units(profiles)
        if not self.options.decimal:
            self._choices |= {n for n in columns if lists_choices(self.grid, n, profiles[n])}
        self._marks |= decimal_marks([profiles[n] for n in columns if n not in self._choices])
        self._european |= any(map(has_dotted_dates, profiles.values()))
        decided = {n: self._scalar(n, profiles[n]) for n in columns}
        spellings = self.grid.spellings([n for n in columns if decided[n] is None])
        typed = {n: decided[n] or self._category(n, spellings[n]) for n in columns}
        return typed | {n: replace(typed[n], unit=unit) for n, unit in units.items()}

    def reconsider(self, n: int) -> TypedColumn:
        """A column that was read as the label has turned out to be none."""
        del self.roles[n]
        self.notes = [note for note in self.notes if not note.startswith(repr(self.cells.names[n]))]
        return self.decide([n])[n]

    def _take_off_units(self, profiles: dict[int, ColumnProfile]) -> dict[int, str]:
        """The columns that hold numbers once their unit is off, which from now on it is."""
        units = {}
        for n in sorted(profiles.keys() - self.roles.keys() - self._verbatim):
            if unit := shared_unit(self.cells, self.grid, n, profiles[n]):
                cells = {**self.grid.cells, n: without_unit(self.grid.cells[n])}
                bare = replace(self.grid, cells=cells)
                if self._holds_numbers(n, profile := bare.profiles([n])[n]):
                    self.grid, profiles[n], units[n] = bare, profile, unit
        return units

    def _scalar(self, n: int, profile: ColumnProfile) -> TypedColumn | None:
        """The column as numbers, dates or free text; None if it holds categories."""
        name, role = self.cells.names[n], self.roles.get(n)
        declared = self.cells.declared.get(name)
        stated = declared and declared.kind
        present, distinct = profile.cells(*PRESENT), profile.spellings(*PRESENT)
        if stated is Kind.CATEGORY and role is not Role.TIME:
            return None
        if n in self._choices and role is not Role.TIME:
            self.notes.append(
                f"{name!r} is read as categories, since its commas seem to part choices; "
                "--decimal , reads it as numbers"
            )
        elif n not in self._verbatim:
            dated = 2 * profile.cells(*DATE_SHAPES) > present
            options = self.options
            if role is Role.TIME and not (options.date_format or options.time_unit):
                options = replace(options, date_format=special_format(self.grid, n, profile))
            if dated or (role is Role.TIME and options.date_format):
                dates = read_dates(self.cells, self.grid, n, profile, role, options, self.notes)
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
        # A lone `true` among 0 and 1 is one of them, as it is in a message.
        word = profile.earliest(*WORDS)
        if profile.spellings(*NUMERIC) <= 2 and truth(word.example) is not None:
            few |= all(as_number(text) in (0, 1, None) for text in self.grid.spellings([n])[n])
        many = profile.spellings(*NUMERIC) > max(20, 4 * profile.spellings(*WORDS))
        if many or (numbers >= words and not few and not labels):
            return True
        if numbers and not names_identifier(name):
            self.notes.append(
                f"{name!r} mixes numbers with words such as {word.example[:40]!r} "
                f"({self.cells.place(word.first)}), and is read as categories; if the word means "
                "no value, use --missing"
            )
        return False

    def _numbers(self, n: int, profile: ColumnProfile) -> TypedColumn:
        trained = trained_range(self.options, self.cells.names[n])
        column = NumberColumn(self.cells, self.grid, n, profile, self.notes, trained)
        comma = column.has_decimal_comma(self.options.decimal, self._marks, self._european)
        return TypedColumn(*column.read(comma, is_time=self.roles.get(n) is Role.TIME))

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
