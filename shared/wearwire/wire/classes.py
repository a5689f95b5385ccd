"""The conventional names of a negative and a positive class."""

import re
from collections.abc import Sequence

PAIRS = (("0", "1"), ("no", "yes"), ("false", "true"), ("negative", "positive"))
AFFIRMING = {positive for _, positive in PAIRS} | {"+1", "+", "y", "t", "pos", "present"}
AFFIRMING |= {"detected", "malignant", "abnormal", "sick", "died", "dead", "ill", "fail", "failed"}
AFFIRMING |= {"ja", "oui", "sí", "si", "sim"}
DENYING = {negative for negative, _ in PAIRS} | {"-1", "-", "n", "f", "neg", "absent", "none"}
DENYING |= {"benign", "normal", "healthy", "control", "stable", "alive", "good", "pass", "passed"}
DENYING |= {"nein", "nee", "non", "não"}
NEGATIONS = ("not", "no", "non", "without")


def conventional_pair(label: str) -> tuple[str, str] | None:
    """The (negative, positive) pair that holds this label, in the label's own letter case."""
    spelled = ((case(no), case(yes)) for no, yes in PAIRS for case in (str, str.title, str.upper))
    return next((pair for pair in spelled if label in pair), None)


def conventional(classes: Sequence[str]) -> str | None:
    """The positive one of two classes, where their names tell: yes, tested_positive, ckd/notckd."""
    if len(classes) != 2:
        return None
    a, b = (re.findall(r"[-+]?\d+$|[^\W_]+|^[-+]$", name.lower()) for name in classes)
    own = [[w for w in a if w not in b], [w for w in b if w not in a]]
    joined = ["".join(a), "".join(b)]
    for this, other in ((0, 1), (1, 0)):
        if any(joined[other] == negation + joined[this] for negation in NEGATIONS):
            # The negation of health is the finding: normal/not normal.
            return classes[other if joined[this] in DENYING else this]
    leanings = [bool(AFFIRMING.intersection(w)) - bool(DENYING.intersection(w)) for w in own]
    # A lone letter leans only against its opposite: F beside M is no `false`.
    lone = all(len(name) == 1 and name.isalpha() for name in joined)
    if leanings[0] == leanings[1] or (lone and 0 in leanings):
        return None
    return classes[leanings[0] < leanings[1]]
