"""Keeps text from running as a formula when a CSV file is opened in a spreadsheet.

An apostrophe goes before such text, and comes off again when wearwire reads the file.
"""

import re

from wearwire.tables.spelling import PLAIN_NUMBER

# Text that starts with apostrophes already gets one more, so that reading back is exact.
_FORMULA = re.compile(r"'*\s*(=|[-+@].*[\w(])", re.DOTALL)


def guard(text: str) -> str:
    formula = _FORMULA.match(text) and not re.fullmatch(PLAIN_NUMBER, text)
    return f"'{text}" if formula else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and guard(text[1:]) == text else text
