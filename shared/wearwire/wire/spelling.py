"""How people spell missing cells and numbers, and what shape a cell has.

These patterns are the one definition. The functions here apply them to a reading's text, and
`tables.spelling` turns them into SQL for files, so they keep to what both `re` and RE2 accept.
"""

import re
from enum import StrEnum
from functools import lru_cache

from wearwire.wire.times import CLOCK, DATE, ISO_DATE

# Missing in any column.
MISSING: tuple[str, ...] = ("", "?", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NaT", "None")
MISSING += ("NULL", "Null", "null", "#N/A", "#NV", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!")
MISSING += ("#NULL!", "#NAME?", "#SPILL!", "#CALC!", "#ERROR!")
# Missing in a subject or a run, whose initials may be NA.
MISSING_NAMES = ("", "?")
# Missing only among numbers and dates, in any letter case, since some are good categories.
NAMED_GAPS = {"none", "unknown"}
GAPS = {"-", "--", "---", "\u2013", "\u2014", ".", "na", "n.a.", "-nan", "\\n", "nil", "missing"}
GAPS |= {"k.a.", "n.d.", "n/d", "s/d", "n.v.t."}
GAPS |= {"unavailable", "undefined", *NAMED_GAPS, *map(str.lower, MISSING)}
# A spreadsheet's error, in any language.
_ERROR_CELL = re.compile(r"#\S+[!?]|Err:\d{3}")
# What a sensor sends in place of a number. Anywhere else these may be categories.
_FAILURE = re.compile(r"(sensor.)?(err|error|fault)|invalid|timeout|no.?(data|signal)", re.I)

EXPONENT = r"([eE][-+]?\d+)?"
PLAIN_NUMBER = rf"[-+]?((\d+(\.\d*)?|\.\d+){EXPONENT}|(?i:inf|infinity))"
GROUP = r"[-+]?[1-9]\d{0,2}"
# What an instrument writes for a value beyond its range: `<40` with the limit, or a word alone.
LIMIT_SIGN = "^[<>\u2264\u2265]=? ?"
# A laboratory's mark on a result outside its reference range, as in `143 H` or `5.9*`.
FLAG = "( (HH?|LL?)| ?[(](HH?|LL?)[)]| ?[*!\u2191\u2193]+)$"
BELOW_RANGE = "(?i:lo|low|below range|under range)"
ABOVE_RANGE = "(?i:hi|high|above range|over range)"
# Two numbers in one cell, as a blood pressure is written. The first is too large for a day.
PAIR = r"([4-9]\d|[1-3]\d\d) ?/ ?(\d{2,3})(?: ?mm ?Hg)?"
# A number and its unit. A lone letter needs a space before it, since `2b` is a stage.
MEASURE = (
    r"([-+]?\d[\d.,]*)(?: ?([°º] ?[CF]?|[a-zA-Zµμ]*/[a-zA-Zµμ]+[\d²]?|(?i:bpm|brpm|rpm|mm ?Hg"
    r"|kPa|[kmµμ]g|mcg|lbs?|oz|[kcm]m|mi|ft|m[LVs]|k?cal|k?Hz|dB|IU|secs?|mins?|minutes?|hrs?"
    r"|hours?|days?|weeks?|months?|years?|yrs?|steps))| ([CFghLmsVW]))"
)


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


# A cell has the first shape that fits.
NUMBERS = {
    Shape.POINT_OR_GROUPED: rf"{GROUP}\.\d{{3}}",
    Shape.POINT: PLAIN_NUMBER,
    Shape.COMMA_OR_GROUPED: rf"{GROUP},\d{{3}}",
    Shape.COMMA: rf"[-+]?\d*,\d+{EXPONENT}",
    Shape.GROUPED_BY_COMMAS: rf"{GROUP}(,\d{{2,3}})*,\d{{3}}(\.\d*)?",
    Shape.GROUPED_BY_POINTS: rf"{GROUP}(\.\d{{3}})+(,\d*)?",
}
DATES = {Shape.ISO_DATE: ISO_DATE, Shape.DATE: DATE, Shape.CLOCK: CLOCK}
SURELY_POINT = (Shape.POINT, Shape.GROUPED_BY_COMMAS)
SURELY_COMMA = (Shape.COMMA, Shape.GROUPED_BY_POINTS)

BLANKS = " \t\r\n\0\u00a0\u202f\u200b\ufeff"
# Each is a pattern and its replacement: a spreadsheet's marks that keep a number as text, digits in
# groups, per cent, and accountants' negatives.
_GROUPED = ("(\\d)[ '\u2019\u00a0\u202f](\\d{3})", r"\1\2")
TYPESETTING = (
    (r"""^="([\d.,]+)"$|^'([\d.,]+)$""", r"\1\2"),
    _GROUPED,
    _GROUPED,
    ("(\\d)[ \u00a0]?%$", r"\1"),
    (r"^\(([\d.,]+)\)$|^([\d.,]+)-$", r"-\1\2"),
)
# Full-width digits, the minus sign, and Arabic and Persian digits, and what each stands for.
WIDE = "".join(chr(ord(c) + 0xFEE0) for c in "0123456789.,+-") + "\u2212"
WIDE += "".join(chr(zero + n) for zero in (0x660, 0x6F0) for n in range(10)) + "\u066b"
NARROW = "0123456789.,+--" + "0123456789" * 2 + "."

# Longer text is no number and no date, and is not worth a place in a cache.
MAX_VALUE_CHARACTERS = 100
_PLAIN_NUMBER = re.compile(PLAIN_NUMBER, re.ASCII)
_SHAPES = {shape: re.compile(pattern, re.ASCII) for shape, pattern in (NUMBERS | DATES).items()}
_NARROWED = str.maketrans(WIDE, NARROW)


def is_gap(text: str) -> bool:
    """Whether trimmed text stands for no value, in a column of numbers or dates."""
    return text.lower() in GAPS or bool(_ERROR_CELL.fullmatch(text))


def stands_for_a_number(word: str) -> bool:
    """Whether a word that follows numbers is surely a limit or a failure, and not a category."""
    if (number := read_measurement(word)) is None:
        return bool(_FAILURE.fullmatch(word))
    # `2*` may be a grade of its own.
    return is_measurement(number) or not re.search(FLAG, word)


def is_measurement(number: float) -> bool:
    """A single digit may be yes, no, or one of a few levels, the rest of which are words."""
    return not (0 <= number <= 9 and number == int(number))


def shape_of(text: str) -> Shape:
    """The shape of trimmed text. Whole numbers are `POINT`, like other plain ones."""
    return _examine(text)[0] if len(text) <= MAX_VALUE_CHARACTERS else Shape.WORD


def read_number(text: str) -> int | float | None:
    """The number that trimmed text spells, where that is certain without the rest of a column.

    >>> read_number("83.2"), read_number("1.234,5"), read_number("97%"), read_number("1,234")
    (83.2, 1234.5, 97, None)
    """
    if len(text) > MAX_VALUE_CHARACTERS:
        return None
    if not _PLAIN_NUMBER.fullmatch(text):
        shape, text = _examine(text)
        if shape in SURELY_COMMA:
            text = text.replace(".", "").replace(",", ".")
        elif shape in (*SURELY_POINT, Shape.POINT_OR_GROUPED):
            text = text.replace(",", "")
        else:
            return None
    if not text.lstrip("+-").isdecimal():
        return float(text)
    # More digits than 64 bits hold make a name, and a float would round it.
    return whole if abs(whole := int(text)) < 2**63 else None


def read_measurement(text: str) -> int | float | None:
    """Like `read_number`, for a column known to hold numbers: there `<40` is its limit, 40."""
    number = read_number(text)
    return read_number(re.sub(f"{LIMIT_SIGN}|{FLAG}", "", text)) if number is None else number


@lru_cache(4096)
def split_unit(text: str) -> tuple[int | float, str] | None:
    """The number in trimmed text that ends in a unit, and that unit.

    >>> split_unit("70,5 kg"), split_unit("2b")
    ((70.5, 'kg'), None)
    """
    found = len(text) <= MAX_VALUE_CHARACTERS and re.fullmatch(MEASURE, text, re.ASCII)
    if not found or (number := read_number(found[1])) is None:
        return None
    return number, found[2] or found[3]


def unit_key(unit: str) -> str:
    """Equal for the spellings of one unit, such as `Years` and `year`."""
    key = unit.lower().replace(" ", "")
    return key.removesuffix("s") if len(key) > 2 else key


def beyond_range(text: str) -> int:
    """-1 for an instrument's word for a value below its range, 1 for one above, and else 0."""
    return bool(re.fullmatch(ABOVE_RANGE, text)) - bool(re.fullmatch(BELOW_RANGE, text))


def hides_a_value(word: str) -> bool:
    """Whether a word among numbers says more than a missing cell would: `Low`, `3+`, `72 bpm`."""
    unread = any(map(str.isdecimal, word)) and read_measurement(word) is None
    return unread or bool(beyond_range(word))


@lru_cache(4096)
def _examine(text: str) -> tuple[Shape, str]:
    """The text's shape, and its plain digits if it is a number."""
    if is_gap(text):
        return Shape.MISSING if text in MISSING else Shape.GAP, text
    if not re.search("[:a-zA-Z]", text):
        text = text.translate(_NARROWED)
        for pattern, plain in TYPESETTING:
            text = re.sub(pattern, plain, text, flags=re.ASCII)
    fitting = (shape for shape, pattern in _SHAPES.items() if pattern.fullmatch(text))
    return next(fitting, Shape.WORD), text
