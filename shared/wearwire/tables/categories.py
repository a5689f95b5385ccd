"""A column of recurring words, as a list of categories and an index into it."""

import re
import unicodedata
from collections import Counter

from wearwire.tables.files import natural
from wearwire.tables.formats.part import Declared
from wearwire.tables.formulas import unguard
from wearwire.tables.numbers import MIN_MEASURES
from wearwire.wire.classes import conventional, meanings, names_no_class
from wearwire.wire.schema import Role
from wearwire.wire.spelling import BLANKS, MISSING, MISSING_NAMES, is_gap

# Money, and numbers with a unit that `wire.spelling` does not know.
AMOUNT = re.compile(r"[$€£]\s?[-\d.,]+|[-+]?[\d.,]+\s?[^\d.,+-]{1,8}")


def missing_words(declared: Declared | None, verbatim: bool) -> tuple[str, ...]:
    """A format with types has a null of its own, and a subject's initials may be NA."""
    return ("",) if declared else MISSING_NAMES if verbatim else MISSING


def categorize(
    name: str,
    spellings: dict[str, int],
    declared: Declared | None,
    role: Role | None,
    *,
    verbatim: bool,
    guarded: bool,
    notes: list[str],
) -> tuple[tuple[str, ...], dict[str, int]]:
    """The categories, and the index of each spelling that is not missing."""
    missing = set(missing_words(declared, verbatim))
    values = {raw: raw if declared else raw.strip(BLANKS) for raw in spellings}
    if guarded:
        values = {raw: unguard(value) for raw, value in values.items()}
    others = sorted(set(values.values()) - missing)
    if role is Role.LABEL and not declared and not verbatim:
        missing = _missing_labels(set(values.values()))
    values = {raw: value for raw, value in values.items() if value not in missing}
    if not declared and not verbatim:
        values = _merged(name, values, spellings, notes)
        if len(others) >= MIN_MEASURES and all(map(AMOUNT.fullmatch, others)):
            notes.append(
                f"{name!r} is read as categories, since its numbers carry a unit, as in "
                f"{others[0]!r}; move the unit to the header"
            )
    found = set(values.values())
    categories = sorted(found, key=natural)
    if declared and declared.categories:
        categories = [c for c in declared.categories if c in found or (c and role is None)]
    index = {category: code for code, category in enumerate(categories)}
    return tuple(categories), {raw: index[value] for raw, value in values.items()}


def _missing_labels(labels: set[str]) -> set[str]:
    """Beside yes and no, `None` or `-` is a missing label. Beside two diagnoses, it is health."""
    gaps = set(filter(is_gap, labels))
    classes = sorted(set(meanings(labels - gaps).values()))
    return gaps if conventional(classes) else set(filter(names_no_class, gaps))


def _merged(
    name: str, values: dict[str, str], spellings: dict[str, int], notes: list[str]
) -> dict[str, str]:
    """Yes, yes, Y and true become whichever is commonest."""
    values = {raw: unicodedata.normalize("NFC", value) for raw, value in values.items()}
    counts: Counter[str] = Counter()
    for raw, value in values.items():
        counts[value] += spellings[raw]
    keys = meanings(counts)
    usual = {keys[value]: value for value, _ in reversed(counts.most_common())}
    if merged := [value for value in counts if usual[keys[value]] != value]:
        notes.append(
            f"{name!r}: {merged[0][:40]!r} is read as {usual[keys[merged[0]]][:40]!r}, since "
            "they mean the same (--category keeps them apart)"
        )
    return {raw: usual[keys[value]] for raw, value in values.items()}
