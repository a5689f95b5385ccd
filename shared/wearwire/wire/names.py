"""What a column's name says by convention."""

import re
from collections.abc import Collection
from functools import lru_cache

from wearwire.wire.limits import MAX_COLUMNS
from wearwire.wire.schema import Role

IDENTIFIERS = {"id", "uid", "uuid", "guid", "pid", "mrn", "index", "idx", "rowid", "row"}
IDENTIFIERS |= {"unnamed", "name"}
SUBJECTS = {"subject", "subj", "patient", "participant", "person", "user", "device", "bed"}
RUNS = {"run", "trial", "session", "recording", "record"}
NUMBERED = {"no", "nr", "nbr", "num", "number", "code", "name", "id"}
DATES = {"timestamp", "datetime", "date"}
TIMES = {"time", "t", "ts", "elapsed", "seconds"}
DURATIONS = {"duration", "length", "spent"}
LABELS = {"label", "class", "target", "outcome", "y", "diagnosis"}
REMARKS = {"comment", "comments", "remark", "remarks", "notes"}
KEY_ROLES = {str(role): role for role in (Role.LABEL, Role.SUBJECT, Role.RUN, Role.TIME)}
KEY_ROLES |= dict.fromkeys(("epoch", "seq", "ts"), Role.OTHER)
UNITS = {
    "ns": "ns nanos nanoseconds",
    "us": "us µs μs usec micros microseconds",
    "ms": "ms msec millis millisecond milliseconds",
    "s": "s sec secs second seconds",
    "min": "min mins minute minutes",
    "h": "h hr hrs hour hours",
    "d": "day days",
}


def words(name: str) -> list[str]:
    """`timeMs`, `time_ms` and `Time [ms]` all give time, ms."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def names_identifier(name: str) -> bool:
    parts, things = words(name), IDENTIFIERS | SUBJECTS | RUNS
    if not parts or (re.search(r"\d", name) and parts != ["unnamed"]):
        return False
    if re.search(r"\b(no|nr)\.$", name.lower()):
        return True
    spelled = "".join(parts)
    return "id" in (parts[0], parts[-1]) or any(
        spelled == thing + number for thing in things for number in ("", *NUMBERED)
    )


def names_remarks(name: str) -> bool:
    return bool(REMARKS.intersection(words(name)[-1:]))


def names_date(name: str) -> bool:
    """Such a column holds moments even as numbers: a spreadsheet's days, or seconds since 1970."""
    # A count of doses to date is no date.
    parts = " ".join(words(name)).replace(" to date", "").split()
    return bool(DATES.intersection(parts)) or (len(parts) > 1 and parts[-1] == "at")


def names_time(name: str) -> bool:
    parts = [word for word in words(name) if not any(word in u.split() for u in UNITS.values())]
    return len(parts) <= 1 and bool(TIMES.intersection(words(name)))


def names_duration(name: str) -> bool:
    """Only a name tells `6:11:00` as a length of time from that time of day."""
    return bool(DURATIONS.intersection(words(name)))


def unit_of(name: str) -> str | None:
    said = reversed(words(name))
    return next((unit for word in said for unit, w in UNITS.items() if word in w.split()), None)


@lru_cache(MAX_COLUMNS)
def key_role(key: str) -> Role:
    """What a reading's key is for. As in a file, identifiers, dates and remarks are no features."""
    aside = names_identifier(key) or names_date(key) or names_remarks(key)
    return KEY_ROLES.get(key.strip().lower(), Role.OTHER if aside else Role.FEATURE)


def find_name(name: str, names: Collection[str]) -> str | None:
    """The one of `names` that this is. Letter case counts only where it has to."""
    if name in names:
        return name
    found = [known for known in names if known.casefold() == name.casefold()]
    return found[0] if len(found) == 1 else None
