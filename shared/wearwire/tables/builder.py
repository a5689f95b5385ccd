"""From files to a typed table: cells, then rows, kinds, roles, classes and order."""

from wearwire.tables.files import natural
from wearwire.tables.loading import Cells
from wearwire.tables.options import DataOptions
from wearwire.tables.ordering import find_order, pass_midnights
from wearwire.tables.roles import choose_positive, looks_like_classes, named_roles, why_no_feature
from wearwire.tables.selection import select
from wearwire.tables.table import StoredTable
from wearwire.tables.type_inference import TypedColumn, TypeInference
from wearwire.wire.batch import as_text
from wearwire.wire.errors import DataError
from wearwire.wire.limits import MAX_CLASSES
from wearwire.wire.names import LABELS, names_date, names_remarks, names_time, unit_of
from wearwire.wire.schema import Column, Kind, Role, Schema
from wearwire.wire.time_units import TIME_UNITS, unit_since_1970

STEP_SAMPLE_ROWS = 2_000


class TableBuilder:
    """The steps of reading one table. Columns go by their number in the file."""

    def __init__(self, cells: Cells, options: DataOptions) -> None:
        self.cells, self.engine, self.options = cells, cells.engine, options
        self.engine.seal()
        self.names, self.notes = self.cells.names, self.cells.notes
        self.roles = named_roles(self.cells, options)
        self.typed: dict[int, TypedColumn] = {}
        self.choices: list[str] = []

    def read(self) -> StoredTable:
        rows = self._convert()
        classes, positive = self._classes()
        self._set_aside()
        subject, run, time = map(self._key, (Role.SUBJECT, Role.RUN, Role.TIME))
        stamped = time is not None and self.typed[time].kind is Kind.TIMESTAMP
        keys = [f"v{n}" for n in (subject, run) if n is not None]
        clock = time is not None and self.typed[time].clock
        if clock and (midnights := pass_midnights(self.engine, keys, f"v{time}")):
            self.notes.append(f"time passes midnight {midnights:,} time(s); each adds a day")
        order = find_order(
            self.engine,
            None if subject is None else f"v{subject}",
            None if run is None else f"v{run}",
            None if time is None else f"epoch_us(v{time})" if stamped else f"v{time}",
        )
        if order.shuffled and time is not None and run is None:
            self._refuse_mixed_days(time)
        unit = 1.0 if time is None or stamped else self._time_unit(time)
        period = order.period and order.period * (1e-6 if stamped else unit)
        columns = tuple(
            Column(self.names[n], typed.kind, self.roles.get(n, Role.FEATURE), typed.categories)
            for n, typed in self.typed.items()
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
        dropped = {self.cells.find(name, "--drop") for name in self.options.drop}
        for n in dropped.intersection(self.roles):
            raise DataError(f"--drop and --{self.roles[n]} both name {self.names[n]!r}")
        columns = [n for n in range(len(self.names)) if n not in dropped]
        if not columns:
            raise DataError("--drop leaves no column")
        guess = None
        if not self.options.no_label and self.options.label is None:
            free = [n for n in columns if n not in self.roles and not names_remarks(self.names[n])]
            called_so = [n for n in free if self.names[n].lower() in LABELS - {"y"}]
            guess = called_so[0] if len(called_so) == 1 else free[-1] if free else None
        hoped = self.roles if guess is None else self.roles | {guess: Role.LABEL}
        grid = select(self.cells, hoped, self.options)
        if self.options.where:
            self.choices.append(f"--where keeps {grid.rows:,} of {self.cells.rows:,} rows")
        inference = TypeInference(self.cells, grid, hoped, self.options)
        self.typed = inference.decide(columns)
        if guess is not None and not self._adopt_label(guess, grid.relation):
            self.typed[guess] = inference.reconsider(guess)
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
        kept = {self.cells.find(name, "--keep") for name in self.options.keep}
        kept |= {self.cells.find(name, "--category") for name in self.options.category}
        for n, typed in self.typed.items():
            if n in self.roles or n in kept:
                continue
            counts_up = typed.kind is Kind.INTEGER and typed.distinct == typed.cells
            clock = names_time(self.names[n]) and typed.kind in (Kind.INTEGER, Kind.NUMBER)
            steps = self._steps(n) if counts_up or clock else (0.0, 0.0)
            if why := why_no_feature(self.names[n], typed, steps):
                self.roles[n] = Role.OTHER
                self.notes.append(f"{self.names[n]!r} is not a feature: {why}")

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
        return n

    def _refuse_mixed_days(self, time: int) -> None:
        """Sorting by the time of day alone would deal the rows of different days together."""
        for n, typed in self.typed.items():
            dated = typed.kind is Kind.TIMESTAMP or names_date(self.names[n])
            if self.typed[time].clock and n != time and dated and typed.distinct > 1:
                raise DataError(
                    f"{self.names[time]!r} holds times of day, and {self.names[n]!r} several "
                    "dates; name that with --run to keep the days apart, or --drop it"
                )

    def _time_unit(self, n: int) -> float:
        name = self.names[n]
        if self.typed[n].clock:
            return 1.0
        unit, why = self.options.time_unit, "from --time-unit"
        if unit is None:
            unit, why = unit_of(name), "from its name"
        if unit is None:
            [(earliest,)] = self.engine.run(f"SELECT min(v{n}) FROM typed")
            unit, why = unit_since_1970(earliest), "as a count since 1970"
            if names_date(name) and 20_000 < earliest < 60_000:
                unit, why = "d", "as a spreadsheet counts dates"
        if unit is None:
            unit, why = "s", "assumed; --time-unit says otherwise"
        self.choices.append(f"time {name!r} is in {unit} ({why})")
        return TIME_UNITS[unit]
