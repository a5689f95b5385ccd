"""Keeps text from running as a formula when a CSV file is opened in a spreadsheet.

An apostrophe goes before such text, and comes off again when wearwire reads the file.
"""

import re

from wearwire.tables.engine import literal
from wearwire.wire.spelling import PLAIN_NUMBER

# Text that starts with apostrophes already gets one more, so that reading back is exact.
FORMULA = r"(?s:'*\s*(=|[-+@].*[^-+@\s]))"


def guard(text: str) -> str:
    formula = re.match(FORMULA, text) and not re.fullmatch(PLAIN_NUMBER, text)
    return f"'{text}" if formula else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and guard(text[1:]) == text else text


def unguarded(cell: str) -> str:
    """`unguard` in SQL."""
    pattern = literal(f"^'({FORMULA})")
    return f"if({cell} ^@ '''', regexp_replace({cell}, {pattern}, '\\1'), {cell})"
