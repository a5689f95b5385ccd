"""Dates and times of day. Whether 01/02 is January or February is never guessed."""

import re
from contextlib import suppress
from datetime import datetime

import duckdb

from wearwire.tables.engine import cause, literal, literals
from wearwire.tables.loading import Cells
from wearwire.tables.options import DataOptions
from wearwire.tables.profile import PRESENT, ColumnProfile, TextRows
from wearwire.tables.spelling import trimmed
from wearwire.wire.errors import DataError
from wearwire.wire.names import names_duration
from wearwire.wire.schema import Role
from wearwire.wire.spelling import DATES, GAPS, Shape
from wearwire.wire.times import (
    CLOCK,
    DAY_FIRST,
    DURATION,
    ISO_DATE,
    MONTH_FIRST,
    TIME_FORMATS,
    WEEKDAY,
    YEAR_LAST,
    ZONED,
    ZONES,
)

# The forms of --date-format that say what the two parts of a clock's reading are.
CLOCK_FORMATS = {"%M:%S": "mm:ss", "%H:%M": "hh:mm"}


def read_dates(
    cells: Cells,
    grid: TextRows,
    column: int,
    profile: ColumnProfile,
    role: Role | None,
    options: DataOptions,
    notes: list[str],
) -> tuple[str, bool] | None:
    """SQL for a column's timestamps, or (with True) for its seconds, since midnight or in all.

    A column that cannot be read for certain is an error if it is the time, and else stays text.
    """
    name = cells.names[column]
    clock = 2 * profile.cells(Shape.CLOCK) > profile.cells(*DATES)
    cell = trimmed(grid.cells[column]) if profile.untidy else grid.cells[column]
    if clock and role is not Role.TIME:
        lasts = names_duration(name) and _holds(grid, cell, f"regexp_full_match(t, '{DURATION}')")
        return (_seconds(False).replace("{}", cell), True) if lasts else None
    clock = clock and options.date_format in (None, *CLOCK_FORMATS)
    if clock:
        ways = [_seconds(_counts_minutes(cells, grid, column, options.date_format, notes))]
    else:
        ways = _ways(profile, options.date_format, role is Role.TIME)
    readings = [way.replace("{}", "t") for way in ways]
    firsts = [f"min(pos) FILTER (d{n} IS NULL)" for n in range(len(ways))]
    firsts.append(f"min(pos) FILTER (d0 != d{len(ways) - 1})")
    try:
        [(*unread, differs)] = grid.engine.run(f"""
            SELECT {", ".join(firsts)} FROM (
                SELECT pos, {", ".join(f"{sql} AS d{n}" for n, sql in enumerate(readings))}
                FROM (SELECT {cell} AS t, min(pos) AS pos FROM {grid.relation} GROUP BY t)
                WHERE lower(t) NOT IN ({literals(GAPS)}))""")
    except duckdb.InvalidInputException as error:
        raise DataError(f"--date-format: {cause(error)}") from error
    fitting = [way for way, first in zip(ways, unread, strict=True) if first is None]
    if fitting and (len(fitting) == 1 or differs is None):
        return fitting[0].replace("{}", cell), clock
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


def special_format(grid: TextRows, column: int, profile: ColumnProfile) -> str | None:
    """The one of `TIME_FORMATS` that every cell of the time column has, as in 20240301080000."""
    example = profile.earliest(*PRESENT).example if profile.cells(*PRESENT) else ""
    for form in TIME_FORMATS:
        with suppress(ValueError):
            moment = datetime.strptime(example, form)
            whole = not example.isdecimal() or moment.strftime(form) == example
            if whole and 1900 < moment.year < 2100:
                fits = f"try_strptime(t, {literal(form)}) IS NOT NULL"
                return form if _holds(grid, trimmed(grid.cells[column]), fits) else None
    return None


def _holds(grid: TextRows, cell: str, condition: str) -> bool:
    """Whether SQL about `t` is true of every cell that is no gap."""
    [(holds,)] = grid.engine.run(f"""
        SELECT bool_and({condition}) FROM (SELECT {cell} AS t FROM {grid.relation})
        WHERE lower(t) NOT IN ({literals(GAPS)})""")
    return bool(holds)


def _ways(profile: ColumnProfile, date_format: str | None, is_time: bool) -> list[str]:
    """Each way to read the column, as SQL with {} for the cell."""
    # Only the cast with a zone heeds one, and it is many times slower.
    iso = """CASE WHEN length({}) > 16 AND regexp_matches({}, ':.*[-+]')
        THEN try_cast({} AS TIMESTAMPTZ)::TIMESTAMP ELSE try_cast({} AS TIMESTAMP) END"""
    if date_format and (is_time or Shape.DATE in profile):
        return [f"try_strptime({{}}, {literal(date_format)})::TIMESTAMP"]
    if Shape.DATE not in profile:
        return [iso]
    # The cast would pass over a zone's name.
    strict_iso = f"CASE WHEN regexp_full_match({{}}, '{ISO_DATE}') THEN {iso} END"
    ways = [
        f"coalesce(try_strptime(replace({{}}, ', ', ' '), [{literals(formats)}]), {strict_iso})"
        for formats in (DAY_FIRST, MONTH_FIRST)
    ]
    example = profile[Shape.DATE].example
    zoned = re.search(ZONED, example)
    if not (re.match(f"{WEEKDAY}|{YEAR_LAST[0]}", example) or (zoned and zoned[0] != zoned[1])):
        return ways
    text = f"regexp_replace({{}}, '^{WEEKDAY}', '')"
    text = f"regexp_replace({text}, {', '.join(map(literal, YEAR_LAST))})"
    local = f"regexp_replace({text}, '{ZONED}', '\\1')"
    zone, sign, hours, minutes = (f"regexp_extract({text}, '{ZONED}', {n})" for n in range(2, 6))
    named = f"{list(ZONES.values())}[list_position([{literals(ZONES)}], {zone})]"
    offset = f"60 * ({named} + ({sign} || '0' || {hours})::BIGINT)"
    offset += f" + ({sign} || '0' || {minutes})::BIGINT"
    return [f"{way.replace('{}', local)} - to_minutes({offset})" for way in ways]


def _seconds(minutes_first: bool) -> str:
    """`wire.times.read_clock` in SQL, with {} for the cell."""
    groups = f"regexp_extract({{}}, '^{CLOCK}$', ['a', 'b', 'c', 'fraction', 'half'])"
    a, b, c = (f"try_cast({groups}.{part} AS DOUBLE)" for part in "abc")
    fraction = f"('0.' || {groups}.fraction[2:])::DOUBLE"
    hours = f"if({groups}.half = '', {a}, {a} % 12 + 12 * (lower({groups}.half) = 'p')::INTEGER)"
    minutes = f"{c} IS NULL AND ({minutes_first} OR {groups}.fraction != '')"
    whole = f"if({minutes}, 60 * {a} + {b}, 3600 * {hours} + 60 * {b} + coalesce({c}, 0))"
    return f"({whole} + {fraction})"


def _counts_minutes(
    cells: Cells,
    grid: TextRows,
    column: int,
    date_format: str | None,
    notes: list[str],
) -> bool:
    """Whether 12:30 is twelve minutes and a half in this column, and not half past twelve."""
    name = cells.names[column]
    stated = CLOCK_FORMATS.get(date_format or "", name.lower())
    if "hh:mm" in stated or "mm:ss" in stated:
        return "h:mm" not in stated
    cell = grid.cells[column]
    [(first, lowest, highest)] = grid.engine.run(f"""
        SELECT min(pos), min(part), max(part) FROM (
            SELECT pos, try_cast(split_part({cell}, ':', 1) AS BIGINT) AS part FROM {grid.relation}
            WHERE regexp_full_match({cell}, ' *\\d+:\\d\\d *'))""")
    if first is None:
        return False
    # A stopwatch starts from 0 and passes 23, where times of day seldom and never do.
    if highest > 23 or (lowest == 0 and highest < 23):
        [(example,)] = grid.engine.run(f"SELECT {cell} FROM {grid.relation} WHERE pos = {first}")
        raise DataError(
            f"{cells.name}, {cells.place(first)}: {example!r} in {name!r} could be minutes and "
            "seconds, or hours and minutes; say which, with --date-format %M:%S or %H:%M"
        )
    notes.append(f"{name!r} is read as hours and minutes; --date-format %M:%S says otherwise")
    return False


def has_dotted_dates(profile: ColumnProfile) -> bool:
    """Whether the column holds dates such as 18.03.2024."""
    return Shape.DATE in profile and bool(re.match(r"\d\d?\.", profile[Shape.DATE].example))
