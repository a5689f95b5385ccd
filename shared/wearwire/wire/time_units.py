"""The units of a numeric time."""

TIME_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0}


def unit_since_1970(time: float) -> str | None:
    """The fraction of a second in which this is a date between 2001 and 2096, if there is one."""
    return next((unit for unit in ("ms", "us", "ns") if 1e9 < time * TIME_UNITS[unit] < 4e9), None)
