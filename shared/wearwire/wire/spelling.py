"""How people spell missing cells, numbers and dates."""

from enum import StrEnum

MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None")
# These are missing only among numbers and dates, in any case: `none` and `-` are good categories.
GAPS = {"-", "--", "\u2013", "\u2014", ".", "na", "n.a.", "n/a", "nan", "-nan", "none", "null"}
GAPS |= {"\\n", "#div/0!", "#value!", "#num!", "#ref!", "#null!", "#name?"}

EXPONENT = r"([eE][-+]?\d+)?"
PLAIN_NUMBER = rf"[-+]?((\d+\.?\d*|\.\d+){EXPONENT}|(?i:inf|infinity))"
GROUP = r"[-+]?[1-9]\d{0,2}"
CLOCK = r"\d+:[0-5]\d(:[0-5]\d([.,]\d+)?)?"


class Shape(StrEnum):
    """What one cell looks like. `1.234` and `1,234` depend on the rest of their column."""

    MISSING = "missing"
    GAP = "gap"
    INTEGER = "integer"
    PADDED = "padded"
    HUGE = "huge"
    POINT = "point"
    POINT_OR_GROUPED = "point or grouped"
    COMMA = "comma"
    COMMA_OR_GROUPED = "comma or grouped"
    GROUPED_BY_COMMAS = "grouped by commas"
    GROUPED_BY_POINTS = "grouped by points"
    ISO_DATE = "iso date"
    DATE = "date"
    CLOCK = "clock"
    WORD = "word"


NUMBERS = {
    Shape.POINT_OR_GROUPED: rf"{GROUP}\.\d{{3}}",
    Shape.POINT: PLAIN_NUMBER,
    Shape.COMMA_OR_GROUPED: rf"{GROUP},\d{{3}}",
    Shape.COMMA: rf"[-+]?\d*,\d+{EXPONENT}",
    Shape.GROUPED_BY_COMMAS: rf"{GROUP}(,\d{{2,3}})*,\d{{3}}(\.\d*)?",
    Shape.GROUPED_BY_POINTS: rf"{GROUP}(\.\d{{3}})+(,\d*)?",
}
MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATES = {
    Shape.ISO_DATE: r"\d{4}[-/]\d\d?[-/]\d\d?([T ]\d\d?:\d\d[\d:.]* ?(Z|UTC|[-+][\d:]+)?)?",
    Shape.DATE: r"(\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|\d{4}[-/.]\d\d?[-/.]\d\d?"
    rf"|\d\d?[- ]{MONTH}[- ]\d{{2,4}}|{MONTH} \d\d?,? \d{{4}})(,? \d\d?:\d\d.*)?",
    Shape.CLOCK: rf"{CLOCK}( ?[AaPp][Mm])?",
}
_DAYS = ["%d/%m/%y", "%d/%m/%Y", "%m/%d/%y", "%m/%d/%Y", "%d-%m-%y", "%d-%m-%Y", "%m-%d-%y"]
_DAYS += ["%m-%d-%Y", "%d.%m.%y", "%d.%m.%Y", "%Y.%m.%d", "%Y-%m-%d", "%Y/%m/%d", "%d-%b-%y"]
_DAYS += ["%d-%b-%Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]
_HOURS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
DAY_FIRST = [day + hour for day in _DAYS if not day.startswith("%m") for hour in _HOURS]
MONTH_FIRST = [day + hour for day in _DAYS if day[:5] not in ("%d/%m", "%d-%m") for hour in _HOURS]


BLANKS = " \t\r\n\0\u00a0\u202f\u200b\ufeff"
# Each is a pattern and its replacement: digits in groups, per cent, and accountants' negatives.
_GROUPED = ("(\\d)[ '\u2019\u00a0\u202f](\\d{3})", r"\1\2")
TYPESETTING = (
    _GROUPED,
    _GROUPED,
    ("(\\d)[ \u00a0]?%$", r"\1"),
    (r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2"),
)
WIDE = "".join(chr(ord(c) + 0xFEE0) for c in "0123456789.,+-") + "\u2212"
