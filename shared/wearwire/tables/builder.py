"""From files to a typed table: cells, then rows, kinds, roles, classes and order."""

import re

from wearwire.tables.files import natural
from wearwire.tables.loading import Cells
from wearwire.tables.options import DataOptions
from wearwire.tables.ordering import find_order
from wearwire.tables.roles import (
    added_in_sending,
    choose_positive,
    looks_like_classes,
    named_roles,
    why_no_feature,
)
from wearwire.tables.selection import select
from wearwire.tables.table import StoredTable
from wearwire.tables.time_column import TIME_COPY, TimeColumn
from wearwire.tables.type_inference import TypedColumn, TypeInference
from wearwire.wire.batch import as_text
from wearwire.wire.errors import DataError
from wearwire.wire.limits import MAX_CLASSES
from wearwire.wire.names import LABELS, names_remarks, names_time
from wearwire.wire.schema import Column, Kind, Role, Schema

STEP_SAMPLE_ROWS = 2_000
# Whole numbers that would tie this often by chance, and never do, are serial numbers, if they
# also run one way or fill this many rows.
EXPECTED_TIES, SERIAL_ROWS = 15, 100
ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d")


class TableBuilder:
    """The steps of reading one table. Columns go by their number in the file."""

    def __init__(self, cells: Cells, options: DataOptions) -> None:
        self.cells, self.engine, self.options = cells, cells.engine, options
        self.engine.seal()
        keys = (options.label, options.subject, options.run, options.time)
        cells.split_pairs(whole=[*filter(None, keys), *options.category, *options.drop])
        self.names, self.notes = self.cells.names, self.cells.notes
        self.roles = named_roles(self.cells, options)
        self.typed: dict[int, TypedColumn] = {}
        self.choices: list[str] = []

    def read(self) -> StoredTable:
        rows = self._convert()
        subject, run, time = map(self._key, (Role.SUBJECT, Role.RUN, Role.TIME))
        if self.cells.uneven and (joined := self._join_files(subject, time)):
            rows, run = joined, None
        classes, positive = self._classes()
        self._set_aside()
        clock = None
        if time is not None:
            clock = TimeColumn(self.cells, self.typed, self.roles, self.options)
            self.typed[time] = clock.prepare()
        order = find_order(
            self.engine,
            None if subject is None else f"v{subject}",
            None if run is None else f"v{run}",
            None if clock is None else clock.sql,
        )
        unit, period = (1.0, None) if clock is None else clock.settle(order, self.choices)
        if time is not None and time in self._named("keep"):
            self._copy_time(time)
        columns = tuple(
            Column(self.names[n], t.kind, self.roles.get(n, Role.FEATURE), t.categories, t.unit)
            for n, t in self.typed.items()
        )
        return StoredTable(
            self.engine,
            order,
            name=self.cells.name,
            schema=Schema(columns, classes, positive, unit, period),
            rows=rows,
            choices=self.choices,
            warnings=self.notes + order.notes,
            subjects=() if subject is None else tuple(self._counts(subject)),
        )

    def _convert(self) -> int:
        """Fill the table `typed`, and count its rows."""
        dropped = self._named("drop")
        for n in dropped.intersection(self.roles):
            raise DataError(f"--drop and --{self.roles[n]} both name {self.names[n]!r}")
        columns = [n for n in range(len(self.names)) if n not in dropped]
        if not columns:
            raise DataError("--drop leaves no column")
        guess, channels = None, self._named("channel")
        named = {*self.roles, *dropped, *channels, *self._named("keep"), *self._named("category")}
        for n in (n for n in added_in_sending(self.names) if n not in named):
            self.roles[n] = Role.OTHER
            self.notes.append(f"{self.names[n]!r} is not a feature: wearwire added it in sending")
        if not self.options.no_label and self.options.label is None:
            free = [n for n in columns if n not in self.roles and not names_remarks(self.names[n])]
            called_so = [n for n in free if self.names[n].lower() in LABELS - {"y"}]
            guess = called_so[0] if len(called_so) == 1 else free[-1] if free else None
            guess = None if guess in channels else guess
        if channels:
            columns = [n for n in columns if n in channels or n in self.roles or n == guess]
        hoped = self.roles if guess is None else self.roles | {guess: Role.LABEL}
        grid = select(self.cells, hoped, self.options)
        if self.options.where:
            self.choices.append(f"--where keeps {grid.rows:,} of {self.cells.rows:,} rows")
        inference = TypeInference(self.cells, grid, hoped, self.options)
        self.typed = inference.decide(columns)
        if guess is not None and not self._adopt_label(guess, grid.relation):
            self.typed[guess] = inference.reconsider(guess)
        if channels:
            self.typed = {n: t for n, t in self.typed.items() if n in channels or n in self.roles}
        self.notes += inference.notes
        values = ", ".join(f"{typed.sql} AS v{n}" for n, typed in self.typed.items())
        self.engine.run(f"""CREATE TABLE typed AS SELECT pos, {values} FROM {grid.relation};
            DROP TABLE IF EXISTS cells; DROP TABLE IF EXISTS kept""")
        return grid.rows

    def _adopt_label(self, n: int, relation: str) -> bool:
        lowest = None
        if self.typed[n].kind in (Kind.INTEGER, Kind.NUMBER):
            [(lowest,)] = self.engine.run(f"""SELECT if(bool_and(v = round(v)), min(v), NULL)
                FROM (SELECT {self.typed[n].sql} AS v FROM {relation})""")
        if looks_like_classes(self.names[n], self.typed[n], lowest):
            self.roles[n] = Role.LABEL
        else:
            self.choices.append(f"no label: {self.names[n]!r} does not look like classes (--label)")
        return n in self.roles

    def _having(self, role: Role) -> int | None:
        return next((n for n, given in self.roles.items() if given is role), None)

    def _counts(self, n: int) -> dict[str, int]:
        """Rows for each of a column's values, as `Batch.levels` spells them."""
        query = f"SELECT v{n}, count(*) FROM typed WHERE v{n} IS NOT NULL GROUP BY 1 ORDER BY 1"
        found, typed = self.engine.run(query), self.typed[n]
        if typed.kind is Kind.TEXT:
            found.sort(key=lambda pair: natural(pair[0]))
        spell = typed.categories.__getitem__ if typed.kind is Kind.CATEGORY else as_text
        return {spell(value): count for value, count in found}

    def _classes(self) -> tuple[tuple[str, ...], str | None]:
        n = self._having(Role.LABEL)
        if n is None:
            if self.options.positive is not None:
                raise DataError("--positive needs a label; name its column with --label")
            return (), None
        if self.typed[n].distinct > MAX_CLASSES:
            raise DataError(
                f"the label {self.names[n]!r} has {self.typed[n].distinct:,} values, and the most "
                f"is {MAX_CLASSES} classes; name another with --label, or use --no-label"
            )
        counts = self._counts(n)
        positive, note = choose_positive(self.names[n], counts, self.options.positive)
        if self.options.label is None and self.names[n].lower() not in LABELS:
            note += ". The label is a guess: see --label, --no-label and --positive"
        self.choices.append(note)
        return tuple(counts), positive

    def _set_aside(self) -> None:
        """Identifiers, clocks, dates and free text are replayed, but no model sees them."""
        kept = self._named("keep") | self._named("category")
        for n, typed in self.typed.items():
            if n in self.roles or n in kept:
                continue
            counts_up = typed.kind is Kind.INTEGER and typed.distinct == typed.cells
            clock = names_time(self.names[n]) and typed.kind in (Kind.INTEGER, Kind.NUMBER)
            steps = self._steps(n) if counts_up or clock else (0.0, 0.0)
            why = why_no_feature(self.names[n], typed, steps)
            # R and pandas write a table's row labels first, and leave their name empty.
            if counts_up and self.names[n] == "c1" and "c2" not in self.names and typed.cells > 9:
                why = why or "it has no name, and is an identifier that numbers the rows"
            serial = counts_up and (steps[0] == 1 or typed.cells >= SERIAL_ROWS)
            if serial and not why and self._expected_ties(n) >= EXPECTED_TIES:
                why = "it is an identifier: its numbers lie close together, and none repeats"
            if why:
                self.roles[n] = Role.OTHER
                self.notes.append(f"{self.names[n]!r} is not a feature: {why}")

    def _expected_ties(self, n: int) -> float:
        """The fewest equal pairs that chance would give so many whole numbers in their range."""
        [(ties,)] = self.engine.run(f"""
            SELECT count(v{n}) ** 2 / (2 * (max(v{n})::DOUBLE - min(v{n}) + 1)) FROM typed""")
        return float(ties or 0)

    def _steps(self, n: int) -> tuple[float, float]:
        [(up, down, by_one)] = self.engine.run(f"""
            SELECT avg((step >= 0)::INTEGER), avg((step <= 0)::INTEGER),
                avg((abs(step) = 1)::INTEGER)
            FROM (SELECT v{n}::DOUBLE - lag(v{n}) OVER (ORDER BY pos) AS step
                FROM typed WHERE rowid < {STEP_SAMPLE_ROWS})""")
        return max(up or 0.0, down or 0.0), by_one or 0.0

    def _key(self, role: Role) -> int | None:
        """A column that places rows, which therefore has a value in each."""
        n = self._having(role)
        if n is None:
            return None
        finite = f"isfinite(v{n})" if self.typed[n].kind is Kind.NUMBER else f"v{n} IS NOT NULL"
        [(first,)] = self.engine.run(f"SELECT min(pos) FROM typed WHERE ({finite}) IS NOT TRUE")
        if first is not None:
            raise DataError(
                f"{self.cells.name}, {self.cells.place(first)}: the {role} {self.names[n]!r} is "
                f"""missing; leave such rows out with --where '"{self.names[n]}" IS NOT NULL'"""
            )
        if rounded := next(filter(ROUNDED.fullmatch, self.typed[n].categories), None):
            raise DataError(
                f"{self.cells.name}: a spreadsheet has rounded the {role} {self.names[n]!r}, as in "
                f"{rounded!r}, so different ones may look alike; export the file again"
            )
        return n

    def _named(self, option: str) -> set[int]:
        names = getattr(self.options, option)
        return {n for name in names for n in self.cells.find_all(name, f"--{option}")}

    def _join_files(self, subject: int | None, time: int | None) -> int | None:
        """Make one row of those that files of different columns have for a subject and time.

        Counts the rows, or gives None where that would join nothing, or lose a value.
        """
        if subject in (None, 0) or time is None or self.options.run or self.typed[time].clock:
            self.notes.append(
                "the files differ in their columns, so some cells are missing; tables of the same "
                "people are joined if --subject and --time name columns that they share"
            )
            return None
        values = [f"v{n}" for n in self.typed if n]
        grouped = f"FROM typed GROUP BY v{subject}, v{time}"
        agree = " AND ".join(f"min({v}) IS NOT DISTINCT FROM max({v})" for v in values)
        [(rows, before, lossless)] = self.engine.run(f"""SELECT count(*), sum(n), bool_and(agree)
            FROM (SELECT count(*) AS n, {agree} AS agree {grouped})""")
        if rows == before or not lossless:
            self.notes.append("the files differ in their columns, so some cells are missing")
            return None
        self.engine.run(f"""CREATE OR REPLACE TABLE typed AS
            FROM (SELECT min(pos) AS pos, {", ".join(f"min({v}) AS {v}" for v in values)} {grouped})
            ORDER BY min(pos) OVER (PARTITION BY v{subject}), v{time}""")
        self.typed.pop(0, None)
        self.roles.pop(0, None)
        self.choices.append(f"the files' {before:,} rows are joined on their subject and time")
        return int(rows)

    def _copy_time(self, n: int) -> None:
        """A column has one role. The feature keeps the name, since models find inputs by name."""
        copy, name = len(self.names), self.names[n] + TIME_COPY
        self.engine.run(f"CREATE OR REPLACE TABLE typed AS SELECT *, v{n} AS v{copy} FROM typed")
        self.names = [*self.names, name]
        self.typed[copy], self.roles[copy] = self.typed[n], self.roles.pop(n)
        self.choices.append(f"{self.names[n]!r} is a feature too; as the time it is named {name!r}")
