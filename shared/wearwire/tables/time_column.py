"""The time column of a typed table: its days, its unit, and whether it can order rows at all."""

from dataclasses import replace

from wearwire.tables.loading import Cells
from wearwire.tables.options import DataOptions
from wearwire.tables.ordering import Order, pass_midnights
from wearwire.tables.type_inference import TypedColumn
from wearwire.wire.errors import DataError
from wearwire.wire.names import names_date, unit_of
from wearwire.wire.schema import Kind, Role
from wearwire.wire.time_units import TIME_UNITS, unit_since_1970

# A spreadsheet shows a long number with at most this many digits, and saves what it shows.
SHOWN_DIGITS = 6
# Ends the name of the time column where --keep has left the original as a feature.
TIME_COPY = " (time)"


class TimeColumn:
    """Call `prepare`, order the rows by `sql`, and then call `settle`."""

    def __init__(
        self,
        cells: Cells,
        columns: dict[int, TypedColumn],
        roles: dict[int, Role],
        options: DataOptions,
    ) -> None:
        self.cells, self.engine, self.columns, self.options = cells, cells.engine, columns, options
        having = {role: n for n, role in roles.items()}
        self.n = having[Role.TIME]
        self.name, self.typed, self.sql = cells.names[self.n], columns[self.n], f"v{self.n}"
        self.keys = [f"v{having[role]}" for role in (Role.SUBJECT, Role.RUN) if role in having]
        self.in_runs = Role.RUN in having

    def prepare(self) -> TypedColumn:
        """Times of day get their dates from the column beside them, or else pass midnight."""
        if self.typed.clock and (date := self._date_column()) is not None:
            moment = f"v{date} + to_microseconds(round({self.sql} * 1e6)::BIGINT)"
            self.engine.run(f"ALTER TABLE typed ALTER {self.sql} TYPE TIMESTAMP USING {moment}")
            self.typed = replace(self.typed, kind=Kind.TIMESTAMP, clock=False)
            self.cells.notes.append(
                f"{self.name!r} takes its dates from {self.cells.names[date]!r}"
            )
        elif self.typed.clock and (midnights := pass_midnights(self.engine, self.keys, self.sql)):
            self.cells.notes.append(f"time passes midnight {midnights:,} time(s); each adds a day")
        if self.typed.kind is Kind.TIMESTAMP:
            self.sql = f"epoch_us({self.sql})"
        return self.typed

    def settle(self, order: Order, choices: list[str]) -> tuple[float, float | None]:
        """The seconds in one unit of the column, and the usual seconds between readings."""
        if order.shuffled and self.typed.clock and not self.in_runs:
            self._refuse_mixed_days()
        if order.tied:
            self._refuse_rounded()
        if self.typed.kind is Kind.TIMESTAMP:
            return 1.0, order.period and order.period * 1e-6
        unit = 1.0 if self.typed.clock else self._unit(choices)
        return unit, order.period and order.period * unit

    def _date_column(self) -> int | None:
        """A column of whole days, next to the time or called `date`, that changes within a run."""
        for n, typed in self.columns.items():
            near = abs(n - self.n) == 1 or self.cells.names[n].lower() == "date"
            if near and typed.kind is Kind.TIMESTAMP:
                [(fits,)] = self.engine.run(f"""SELECT bool_and(days) AND bool_or(changes) FROM (
                    SELECT bool_and((v{n} = v{n}::DATE) IS TRUE) AS days,
                        min(v{n}) < max(v{n}) AS changes
                    FROM typed GROUP BY {", ".join(self.keys) or "()"})""")
                if fits:
                    return n
        return None

    def _refuse_mixed_days(self) -> None:
        """Sorting by the time of day alone would mix the rows of different days."""
        for n, typed in self.columns.items():
            dated = typed.kind is Kind.TIMESTAMP or names_date(self.cells.names[n])
            if n != self.n and dated and typed.distinct > 1:
                raise DataError(
                    f"{self.name!r} holds times of day, and {self.cells.names[n]!r} several "
                    "dates; name that with --run to keep the days apart, or --drop it"
                )

    def _refuse_rounded(self) -> None:
        """Rows may share a date, but not one time for all, or what is left of `1.58E+12`."""
        [(low, high, short)] = self.engine.run(f"""SELECT min(t), max(t),
            bool_and(t = printf('%.{SHOWN_DIGITS - 1}e', t::DOUBLE)::DOUBLE)
            FROM (SELECT DISTINCT {self.sql} AS t FROM typed)""")
        rounded = self.typed.kind is Kind.NUMBER and short and low > 1e9
        if low == high or rounded:
            fault = "every time" if low == high else "nearly every time"
            cause = (
                "; a spreadsheet has rounded them, so export the file again, or" if rounded else ";"
            )
            raise DataError(
                f"{self.cells.name}: {fault} in {self.name!r} is the same{cause} leave out --time "
                "to keep the file's order"
            )

    def _unit(self, choices: list[str]) -> float:
        unit, why = self.options.time_unit, "from --time-unit"
        if unit is None:
            unit, why = unit_of(self.name), "from its name"
        if unit is None:
            unit, why = unit_of(self.cells.units.get(self.name, "")), "from the row of units"
        if unit is None:
            [(earliest,)] = self.engine.run(f"SELECT min(v{self.n}) FROM typed")
            unit, why = unit_since_1970(earliest), "as a count since 1970"
            if names_date(self.name) and 20_000 < earliest < 60_000:
                unit, why = "d", "as a spreadsheet counts dates"
        if unit is None:
            unit, why = "s", "assumed; --time-unit says otherwise"
        choices.append(f"time {self.name!r} is in {unit} ({why})")
        return TIME_UNITS[unit]
