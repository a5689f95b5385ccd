"""The order of a table's rows in time, worked out in the database so that memory stays flat.

A stretch is a subject's run, or the part of one between two restarts of its clock. In the SQL,
`i` is a row, `s` its subject, `r` its run, `t` its time and `restart` the restarts before it.
"""

from dataclasses import dataclass, field

from wearwire.tables.engine import Engine

# With more steps back than this, rows are shuffled, and a step back is no restart.
MAX_RESTART_SHARE = 0.25
# A clock has restarted when it falls to within this share of its span from where it began.
RESTART_MARGIN = 0.25
# A clock is set back seldom: this many times, and once more for so many rows.
SET_BACKS, ROWS_PER_SET_BACK = 4, 10_000
# With more steps against the flow than this, times of day are shuffled and pass no midnight.
MAX_STRAY_SHARE = 0.05
PERIOD_SAMPLE_ROWS = 50_000
DAY_SECONDS = 86_400


@dataclass
class Order:
    """Queries for `typed` in each order, or None where that is the file's.

    `grouped` keeps a subject's rows together, and `live` has subjects side by side. `tied` says
    that most rows have the time of the row before.
    """

    grouped: str | None = None
    live: str | None = None
    period: float | None = None
    shuffled: bool = False
    tied: bool = False
    notes: list[str] = field(default_factory=list)


def pass_midnights(engine: Engine, keys: list[str], clock: str) -> int:
    """Add a day to times of day after each midnight, if time then runs one way. Counts them."""
    over = f"({'PARTITION BY ' * bool(keys)}{', '.join(keys)} ORDER BY pos)"
    steps = f"SELECT *, {clock} - lag({clock}) OVER {over} AS step FROM typed"
    half = DAY_SECONDS / 2
    [(falls, rises, back, forward)] = engine.run(f"""SELECT
        count(*) FILTER (step < {-half}), count(*) FILTER (step > {half}),
        count(*) FILTER (step >= {-half} AND step < 0),
        count(*) FILTER (step > 0 AND step <= {half})
        FROM ({steps})""")
    # In a file that is newest first, the clock leaps up at midnight.
    sign, midnights = (1, falls) if forward >= back else (-1, rises)
    if not midnights or min(back, forward) > MAX_STRAY_SHARE * (back + forward):
        return 0
    passed = f"sum((({sign} * step < {-half}) IS TRUE)::INTEGER)"
    days = f"{passed} OVER {over}"
    if sign < 0:
        days = f"{passed} OVER {over.replace('ORDER BY pos', '')} - {days}"
    engine.run(f"""UPDATE typed SET {clock} = {clock} + {DAY_SECONDS} * days
        FROM (SELECT pos, {days} AS days FROM ({steps})) AS counted
        WHERE typed.pos = counted.pos AND days > 0""")
    return int(midnights)


def find_order(engine: Engine, subject: str | None, run: str | None, time: str | None) -> Order:
    """The arguments are SQL over `typed`. `time` is a number, and the period is in its unit."""
    order = Order()
    if not (subject or run or time):
        return order
    within = "PARTITION BY s, r" if subject or run else ""
    rows = f"SELECT rowid AS i, {subject or 0} AS s, {run or 0} AS r, {time or 0} AS t FROM typed"
    rising = True
    if time:
        place, rising, restarts = _key_by_time(engine, rows, within, order)
        if not (within or restarts):
            if not rising:
                order.grouped = order.live = (
                    f"FROM typed ORDER BY {time}, {place.replace('i', 'pos')}"
                )
            return order
    else:
        engine.run(f"""CREATE TABLE keys AS SELECT i, i AS place, s, r, 0 AS restart,
            row_number() OVER ({within} ORDER BY i) AS t FROM ({rows}) ORDER BY i""")
    _line_up(engine, order.period or 1)
    # A join by key would need a hash table as long as the file.
    joined = "typed POSITIONAL JOIN keys JOIN shifts USING (s, r, restart)"
    order.grouped = order.live = f"SELECT typed.* FROM {joined} ORDER BY rank, t, place"
    if subject:
        # A folder's files usually are in this order already, and a wide table is slow to sort.
        together = "SELECT count(*) = max(i) - min(i) + 1 AS whole FROM keys GROUP BY s"
        if rising and not run and engine.run(f"SELECT bool_and(whole) FROM ({together})")[0][0]:
            order.grouped = None
        order.live = f"SELECT typed.* FROM {joined} ORDER BY t + shift, rank, t, place"
    return order


def _key_by_time(engine: Engine, rows: str, within: str, order: Order) -> tuple[str, bool, int]:
    """Fill `keys`. Gives the SQL that breaks ties, whether time only rises, and its restarts."""
    [(forward, back, level)] = engine.run(f"""
        SELECT count(*) FILTER (t > before), count(*) FILTER (t < before),
            count(*) FILTER (t = before)
        FROM (SELECT t, lag(t) OVER ({within} ORDER BY i) AS before FROM ({rows}))""")
    place, restart = "i", "0"
    order.tied = level > forward + back
    if back > forward:
        place, forward, back = "-i", back, forward
    # Where most rows share their time, as dates do, the table is no recording and has no runs.
    if 0 < back <= MAX_RESTART_SHARE * (forward + back) and level < forward:
        fell = f"t < before AND abs(t - low) <= {RESTART_MARGIN} * (before - low)"
        restart = f"sum((({fell}) IS TRUE)::INTEGER) OVER ({within} ORDER BY {place})::INTEGER"
        rows = f"""SELECT *, lag(t) OVER w AS before,
                min(t) OVER (w ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS low
            FROM ({rows}) WINDOW w AS ({within} ORDER BY {place})"""
    engine.run(f"""CREATE TABLE keys AS SELECT i, {place} AS place, s, r, t, {restart} AS restart
        FROM ({rows}) {"" if restart == "0" else "ORDER BY i"}""")
    counted = "SELECT count(DISTINCT (s, r, restart)) FROM keys WHERE restart > 0"
    [(restarts,)] = engine.run(counted)
    if restart != "0" and back > restarts:
        _split_at_set_backs(engine)
        [(restarts,)] = engine.run(counted)
    if restarts:
        order.notes.append(
            f"time restarts or is set back {restarts:,} time(s); each begins a new run"
        )
    order.shuffled = back > restarts
    if order.shuffled or place == "-i":
        found = "out of order" if order.shuffled else "newest first"
        order.notes.append(f"rows are {found}, and are replayed oldest first")
    [(period,)] = engine.run(f"""SELECT median(step) FILTER (step > 0) FROM (
        SELECT t - lag(t) OVER (PARTITION BY s, r, restart ORDER BY t) AS step
        FROM (SELECT s, r, restart, t FROM keys ORDER BY ALL LIMIT {PERIOD_SAMPLE_ROWS}))""")
    order.period = period and float(f"{period:.6g}")
    return place, place == "i" and not back, restarts


def _split_at_set_backs(engine: Engine) -> None:
    """Restart where the clock goes back and covers the same times again, as when summer time ends.

    Sorting would interleave such rows with the earlier ones. Rows that were only written late
    are few, or sort into a gap together.
    """
    engine.run(f"""CREATE OR REPLACE TABLE keys AS
        WITH steps AS (
            SELECT *, lag(t) OVER file AS before,
                (lag(i) OVER file != lag(i) OVER sorted)::INTEGER
                    + (t = lag(t) OVER sorted AND t != lag(t) OVER file)::INTEGER AS interleaved
            FROM keys
            WINDOW file AS (PARTITION BY s, r, restart ORDER BY place),
                sorted AS (PARTITION BY s, r, restart ORDER BY t, place)),
        rises AS (
            SELECT *, count(*) FILTER (t < before) OVER (run ORDER BY place) AS rise,
                count(*) FILTER (t < before) OVER run
                    <= {SET_BACKS} + count(*) OVER run // {ROWS_PER_SET_BACK} AS seldom
            FROM steps WINDOW run AS (PARTITION BY s, r, restart)),
        reached AS (
            SELECT *, max(before) FILTER (t < before)
                OVER (PARTITION BY s, r, restart, rise) AS high
            FROM rises),
        judged AS (
            SELECT *, t < before AND seldom AND sum(interleaved) FILTER (t <= high)
                OVER (PARTITION BY s, r, restart, rise) > 2 AS set_back
            FROM reached)
        SELECT i, place, s, r, t, (restart + count(*) FILTER (set_back)
            OVER (PARTITION BY s, r ORDER BY place))::INTEGER AS restart
        FROM judged ORDER BY i""")


def _line_up(engine: Engine, step: float) -> None:
    """Give each stretch a rank, and the shift that puts its times on the replay's clock.

    A subject's stretches that never overlap share a clock, and keep their times. Otherwise they
    follow one another in the file's order.
    """
    engine.run(f"""CREATE TABLE shifts AS
        WITH spans AS (
            SELECT s, r, restart, min(t) AS low, max(t) AS high, min(place) AS first,
                min(min(i)) OVER (PARTITION BY s) AS who
            FROM keys GROUP BY s, r, restart),
        neighbours AS (
            SELECT *, high::DOUBLE - low + {step} AS span,
                lag(high) OVER (PARTITION BY s ORDER BY low, first) AS earlier
            FROM spans),
        judged AS (
            SELECT *, bool_or((low < earlier) IS TRUE) OVER (PARTITION BY s) AS overlap
            FROM neighbours)
        SELECT s, r, restart,
            row_number() OVER (ORDER BY who, if(overlap, NULL, low), first) AS rank,
            if(overlap, first_value(low) OVER w - low + sum(span) OVER w - span, 0) AS shift
        FROM judged WINDOW w AS (PARTITION BY s ORDER BY first)""")
