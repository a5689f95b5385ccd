"""How people spell dates and times of day. `tables.dates` reads the same forms in SQL."""

import re
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
WEEKDAY = r"(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
# Hours ahead of UTC. BST, CST and IST each name several zones, and so are not read.
ZONES = {"": 0, "Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2}
ZONES |= {"EEST": 3, "JST": 9, "AEST": 10, "AEDT": 11, "EDT": -4, "EST": -5, "CDT": -5, "MDT": -6}
ZONES |= {"MST": -7, "PDT": -7, "PST": -8}
# A time of day and its zone, as in `08:00 GMT+0100 (CET)`. The groups are the time, the zone's
# name, and the offset's sign, hours and minutes.
_ZONE = rf" ?({'|'.join(ZONES)})(?:([-+])(\d\d?):?(\d\d)?)?(?: \(.*\))?"
ZONED = rf"(\d\d?:\d\d[\d:.,]*(?: ?[AaPp][Mm])?){_ZONE}$"
# Java and C put the year last, as in `Mar 18 08:00:00 CET 2024`: a pattern and its replacement.
YEAR_LAST = (rf"^({_MONTH}) +(\d\d?) (\d\d?:\d\d.*) (\d{{4}})$", r"\1 \2 \4 \3")

ISO_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?([T ]\d\d?:\d\d[\d:.]*( ?(Z|UTC)|[-+][\d:]+)?)?"
DATE = (
    rf"({WEEKDAY})?(\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d{{4}}[-/.]\d\d?[-/.]\d\d?"
    rf"|{_MONTH} +\d\d? \d\d?:\d\d.* \d{{4}}"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})((,? |T)\d\d?:\d\d.*)?"
)
# With a fraction and no third part, as in 00:59.1, the parts are minutes and seconds.
CLOCK = r"(\d+):([0-5]\d)(?::([0-5]\d))?([.,]\d+)?(?: ?([AaPp])[Mm])?"
# With only two parts, a duration could be in hours or in minutes.
DURATION = r"\d+:[0-5]\d:[0-5]\d(\.\d+)?"
_COMPACT = re.compile(r"20\d{6}(\d{4}|\d{6})?", re.ASCII)

_DAYS = ["%d/%m/%y", "%d/%m/%Y", "%m/%d/%y", "%m/%d/%Y", "%d-%m-%y", "%d-%m-%Y", "%m-%d-%y"]
_DAYS += ["%m-%d-%Y", "%d.%m.%y", "%d.%m.%Y", "%Y.%m.%d", "%Y-%m-%d", "%Y/%m/%d", "%d-%b-%y"]
_DAYS += ["%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
_HOURS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
DAY_FIRST = [day + hour for day in _DAYS if not day.startswith("%m") for hour in _HOURS]
MONTH_FIRST = [day + hour for day in _DAYS if day[:5] not in ("%d/%m", "%d-%m") for hour in _HOURS]
# Forms that only a column known to be the time is tried in, since most could be numbers or codes.
TIME_FORMATS = ["%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%S", "%Y%m%dT%H%M%SZ"]
TIME_FORMATS += ["%d%b%Y", "%d%b%Y:%H:%M:%S", "%Y-%m-%d %H:%M:%S,%f"]
TIME_FORMATS += [f"%Y年%m月%d日{hour}" for hour in _HOURS[:3]]


def read_clock(text: str) -> float | None:
    """The seconds in a time of day, or in a time elapsed.

    >>> read_clock("08:00:00"), read_clock("1:30 PM"), read_clock("00:59.5")
    (28800.0, 48600.0, 59.5)
    """
    if not (found := re.fullmatch(CLOCK, text, re.ASCII)):
        return None
    first, second, third, fraction, half = found.groups("")
    parts = ("0", first, second) if fraction and not third else (first, second, third or "0")
    hours, minutes, seconds = map(float, parts)
    if half:
        hours = hours % 12 + 12 * (half in "Pp")
    return 3600 * hours + 60 * minutes + seconds + float(f"0.{fraction[1:]}")


def is_compact(time: object) -> bool:
    """Whether a time is a real date in digits alone, as 20240301 and 20240301080000 are."""
    return bool(_COMPACT.fullmatch(text := str(time)) and read_moment(text))


def read_moment(text: str) -> datetime | None:
    """A date, with or without a time. None if it is none, or if day and month could be swapped.

    A time with no zone is UTC.

    >>> read_moment("Mon Mar 18 2024 08:00:00 GMT+0100 (CET)").isoformat()
    '2024-03-18T07:00:00+00:00'
    """
    with suppress(ValueError):
        iso = f"{text[:8]}T{text[8:] or '00'}" if _COMPACT.fullmatch(text) else text
        moment = datetime.fromisoformat(iso)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    text = re.sub(*YEAR_LAST, re.sub(f"^{WEEKDAY}", "", text)).replace(", ", " ")
    seconds: float | None = 0.0
    if zoned := re.search(ZONED, text, re.ASCII):
        time, zone, sign, hours, minutes = zoned.groups("0")
        text = text[: zoned.start()].rstrip(" T")
        if (seconds := read_clock(time)) is not None:
            seconds -= 3600 * ZONES[zone]
            seconds -= (-60 if sign == "-" else 60) * (60 * int(hours) + int(minutes))
    if seconds is not None and (day := _read_day(text)):
        with suppress(OverflowError):
            return day + timedelta(seconds=seconds)
    return None


@lru_cache(256)
def _read_day(text: str) -> datetime | None:
    days = set()
    for form in _FORMS.get(_outline(text), ()):
        with suppress(ValueError):
            days.add(datetime.strptime(text, form).replace(tzinfo=UTC))
    return days.pop() if len(days) == 1 else None


def _outline(day: str) -> str:
    """`18/03/2024` gives `0/0/Y`, which spares trying the forms that cannot fit."""
    return re.sub(r"\d+", "0", re.sub(r"\d{4}", "Y", re.sub("[A-Za-z]+", "a", day)))


_FORMS = defaultdict(list)
for _form in _DAYS:
    _FORMS[_outline(datetime(2000, 1, 1, tzinfo=UTC).strftime(_form))].append(_form)
