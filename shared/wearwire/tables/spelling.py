"""The spellings of `wire.spelling` as SQL, which reads a file's cells without Python."""

from wearwire.tables.engine import literal, literals
from wearwire.wire.spelling import (
    BLANKS,
    DATES,
    GAPS,
    MISSING,
    NARROW,
    NUMBERS,
    TYPESETTING,
    WIDE,
    Shape,
)


def trimmed(cell: str) -> str:
    return f"trim({cell}, {literal(BLANKS)})"


def plain_digits(cell: str) -> str:
    """A number in plain digits, however it was typeset."""
    cell = f"translate({cell}, '{WIDE}', '{NARROW}')"
    for pattern, plain in TYPESETTING:
        cell = f"regexp_replace({cell}, {literal(pattern)}, {literal(plain)}, 'g')"
    return cell


def shape_of(cell: str) -> str:
    """SQL for the `Shape` of a trimmed cell."""

    def matches(pattern: str, text: str = cell) -> str:
        return f"regexp_full_match({text}, {literal(pattern)})"

    tests = [
        (f"{cell} IS NULL OR {cell} IN ({literals(MISSING)})", Shape.MISSING),
        (matches(r"[-+]?[1-9]\d{0,17}|0"), Shape.INTEGER),
        (matches(r"0\d{1,17}"), Shape.PADDED),
        (f"{matches(r'[-+]?[1-9][0-9]+')} AND try_cast({cell} AS BIGINT) IS NULL", Shape.HUGE),
        (matches(r"[-+]?[1-9]\d+"), Shape.INTEGER),
        *((matches(pattern), shape) for shape, pattern in (NUMBERS | DATES).items()),
        (f"lower({cell}) IN ({literals(GAPS)})", Shape.GAP),
    ]
    whens = " ".join(f"WHEN {test} THEN '{shape}'" for test, shape in tests)
    return f"CASE {whens} ELSE '{Shape.WORD}' END"
