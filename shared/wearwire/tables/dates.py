"""Dates and times of day. Whether 01/02 is January or February is never guessed."""

import duckdb

from wearwire.tables.engine import cause, literal, literals
from wearwire.tables.loading import Cells
from wearwire.tables.options import DataOptions
from wearwire.tables.profile import ColumnProfile, TextRows
from wearwire.tables.spelling import trimmed
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Role
from wearwire.wire.spelling import DATES, DAY_FIRST, GAPS, MISSING, MONTH_FIRST, Shape

DATE_SHAPES = tuple(DATES)


def read_dates(
    cells: Cells,
    grid: TextRows,
    column: int,
    profile: ColumnProfile,
    role: Role | None,
    options: DataOptions,
    notes: list[str],
) -> tuple[str, bool] | None:
    """SQL for a column's timestamps, or (with True) for its seconds since midnight.

    A column that cannot be read for certain is an error if it is the time, and else stays text.
    """
    name = cells.names[column]
    clock = 2 * profile.cells(Shape.CLOCK) > profile.cells(*DATES)
    if clock and role is not Role.TIME:
        return None
    ways = _ways(profile, clock, options.date_format, role is Role.TIME)
    readings = [way.replace("{}", "t") for way in ways]
    firsts = [f"min(pos) FILTER (d{n} IS NULL)" for n in range(len(ways))]
    firsts.append(f"min(pos) FILTER (d0 != d{len(ways) - 1})")
    cell = grid.cells[column]
    if profile.untidy:
        cell = trimmed(cell)
    try:
        [(*unread, differs)] = grid.engine.run(f"""
            SELECT {", ".join(firsts)} FROM (
                SELECT pos, {", ".join(f"{sql} AS d{n}" for n, sql in enumerate(readings))}
                FROM (SELECT {cell} AS t, min(pos) AS pos FROM {grid.relation} GROUP BY t)
                WHERE t NOT IN ({literals(MISSING)}) AND lower(t) NOT IN ({literals(GAPS)}))""")
    except duckdb.InvalidInputException as error:
        raise DataError(f"--date-format: {cause(error)}") from error
    fitting = [way for way, first in zip(ways, unread, strict=True) if first is None]
    if fitting and (len(fitting) == 1 or differs is None):
        return fitting[0].replace("{}", cell), clock and not options.date_format
    position = differs if fitting else max(unread)
    [(example,)] = grid.engine.run(f"SELECT {cell} FROM {grid.relation} WHERE pos = {position}")
    doubt = "could have the day or the month first" if fitting else "is not a date like the rest"
    fault = (
        f"{example[:40]!r} in {name!r} ({cells.place(position)}) {doubt}; "
        "give the form with --date-format, as in '%d/%m/%Y %H:%M'"
    )
    if role is Role.TIME:
        raise DataError(f"{cells.name}: {fault}")
    notes.append(f"{name!r} stays text, because {fault}")
    return None


def _ways(profile: ColumnProfile, clock: bool, date_format: str | None, is_time: bool) -> list[str]:
    """Each way to read the column, as SQL with {} for the cell."""
    # Only the cast with a zone heeds one, and it is many times slower.
    iso = """CASE WHEN length({}) > 16 AND regexp_matches({}, ':.*[-+]')
        THEN try_cast({} AS TIMESTAMPTZ)::TIMESTAMP ELSE try_cast({} AS TIMESTAMP) END"""
    if date_format and (is_time or Shape.DATE in profile):
        return [f"try_strptime({{}}, {literal(date_format)})::TIMESTAMP"]
    if clock:
        twelve_hours = "try_strptime({}, ['%I:%M %p', '%I:%M:%S %p'])::TIME"
        elapsed = "try_cast(replace({}, ',', '.') AS INTERVAL)"
        return [f"coalesce(epoch({twelve_hours}), epoch({elapsed}))"]
    if Shape.DATE not in profile:
        return [iso]
    strict_iso = f"CASE WHEN regexp_matches({{}}, '^\\d\\d\\d\\d') THEN {iso} END"
    return [
        f"coalesce(try_strptime(replace({{}}, ', ', ' '), [{literals(formats)}]), {strict_iso})"
        for formats in (DAY_FIRST, MONTH_FIRST)
    ]
