"""The units of a numeric time, and durations as users write them."""

import re

from wearwire.wire.errors import DataError

TIME_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}


def unit_since_1970(time: float) -> str | None:
    """The fraction of a second in which this is a date between 2001 and 2096, if there is one."""
    # A shortcut for times in seconds: 2001 in milliseconds is already 1e12.
    if time < 1e11:
        return None
    return next((unit for unit in ("ms", "us", "ns") if 1e9 < time * TIME_UNITS[unit] < 4e9), None)


def hourly(text: str) -> float | None:
    """How many an hour in a rate such as `1/h`, `2/d` or `1/8h`. A bare number is hourly."""
    count, _, time = text.partition("/")
    time = time.strip() if "/" in text else "h"
    seconds = duration(f"1{time}" if time.isalpha() else time)
    if not (seconds and re.fullmatch(r"\s*(\d{1,15}\.?\d*|\.\d+)(e-\d+)?\s*", count)):
        return None
    return float(count) * TIME_UNITS["h"] / seconds


def duration(text: str) -> float | None:
    """The seconds in a number with a unit, such as `500ms` or `6h`. None for anything else."""
    found = re.fullmatch(r"\s*(\d{1,15}\.?\d*|\.\d+)\s*(ns|us|ms|s|m|min|h|d)\s*", text.lower())
    return float(found[1]) * TIME_UNITS[{"m": "min"}.get(found[2], found[2])] if found else None


def rows_or_duration(option: str, value: int | str | None) -> int | str | None:
    """A count of rows as a number, or a duration as it was written. Raises DataError otherwise."""
    text = str(value).strip()
    if value is None or duration(text):
        return value and text
    if not (text.isdecimal() and len(text) < 20 and int(text)):
        raise DataError(
            f"--{option} takes at least 1 row, or a duration such as 500ms, 4s or 6h, not {value!r}"
        )
    return int(text)
