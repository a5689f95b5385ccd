"""The classes of a stream whose devices declare none, from the labels that have come.

A third class takes away the positive one, and with it all alerts on risk. So beside such a pair a
label is a stray, stored but not learned, unless it is common. A class that was let in while labels
were few goes again if it proves rare, or once its labels are corrected.
"""

from collections.abc import Mapping, Sequence

from wearwire.wire.classes import affirmed, categories, conventional, conventional_pair
from wearwire.wire.limits import MAX_CLASSES

# Shares of all labels. A class with `ESTABLISHED` labels stays whatever its share.
TO_JOIN, TO_STAY, ESTABLISHED = 0.05, 0.025, 10
# Among this many labels or fewer, 0 and 1 may be the start of any numbering.
FEW = 20


def positive_of(classes: Sequence[str], column: str) -> int | None:
    harmful = conventional(classes, column)
    return affirmed(classes) if harmful is None else classes.index(harmful)


def with_labels(
    classes: Sequence[str], counts: Mapping[str, int], labels: Mapping[str, int], closed: bool
) -> list[str]:
    """The classes once these `labels` have been met so often, besides the learned `counts`.

    A pair is `closed` to others once a batch model alerts on it.
    """
    found, total = list(classes), sum(counts.values()) + sum(labels.values())
    met = {name for name, count in (*counts.items(), *labels.items()) if count}
    for label in sorted(labels, key=lambda label: labels[label] < TO_JOIN * total):
        found = found or list(conventional_pair(label) or ())
        if categories(tuple(found)).find(label) is not None or len(found) >= MAX_CLASSES:
            continue
        if positive_of(found, "") is None:
            found.append(label)
        elif not closed and labels[label] >= TO_JOIN * total:
            numbered = (label + found[0]).isdecimal()
            follows = total <= FEW or "2" in labels or "0" not in met
            found += [label] if affirmed(found) is None or (numbered and follows) else []
    return found


def without_strays(classes: Sequence[str], counts: Mapping[str, int]) -> list[str]:
    """The pair that is left without the rare classes, if one with a positive class is."""
    least = min(TO_STAY * sum(counts.values()), ESTABLISHED)
    common = [name for name in classes if counts.get(name, 0) > least or least <= 0]
    pair = list(conventional_pair(common[0]) or ()) if common else []
    if pair and all(categories(tuple(pair)).find(name) is not None for name in common):
        return pair
    return common if positive_of(common, "") is not None else list(classes)
