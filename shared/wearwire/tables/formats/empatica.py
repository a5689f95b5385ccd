"""A channel of an Empatica E4 wristband: a line of start times, a line of rates, then samples."""

import re
from dataclasses import replace
from datetime import UTC, datetime

from wearwire.tables.formats.part import Part

HEADER_LINES = 2
# Each of the two lines gives its one value again for every column.
HEADER = re.compile(
    r"(?P<start>[12]\d{9}(\.\d+)?|20\d\d-\d\d-\d\d \d\d:\d\d:\d\d)([,;\t] ?(?P=start))*\n"
    r"(?P<rate>[1-9]\d{0,3}(\.\d+)?)([,;\t] ?(?P=rate))*\n"
)


def find_clock(sample: str) -> tuple[float, float] | None:
    """The start in seconds since 1970 and the rate in Hz, if the text begins with them."""
    if not (match := HEADER.match(sample)):
        return None
    start = match["start"]
    if "-" in start:
        return datetime.fromisoformat(start).replace(tzinfo=UTC).timestamp(), float(match["rate"])
    return float(start), float(match["rate"])


def with_time(part: Part, start: float, rate: float) -> Part:
    """The samples, each after its time."""
    micros = f"{round(start * 1e6)} + round((row_number() OVER () - 1) * 1e6 / {rate})::BIGINT"
    cells = ", ".join(f"v{n} AS v{n + 1}" for n in range(len(part.names)))
    query = f"SELECT make_timestamp({micros})::VARCHAR AS v0, {cells} FROM ({part.query})"
    notes = [
        f"the first two lines are a start time and a rate, {rate:g} Hz, as from an Empatica E4"
    ]
    return replace(part, names=["time", *part.names], query=query, notes=notes, time="time")
