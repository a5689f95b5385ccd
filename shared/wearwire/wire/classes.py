"""Which spellings name one class or category, and which of two classes is the bad outcome."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache

from wearwire.wire.names import words
from wearwire.wire.positive import positive_classes
from wearwire.wire.spelling import NAMED_GAPS, is_gap, read_measurement, read_number, split_unit

# The (negative, positive) classes that a stream is taken to have once it has sent one of them.
PAIRS = (("0", "1"), ("no", "yes"), ("false", "true"), ("negative", "positive"))
# Each holds two opposites, and the spellings that are merged into the first of each.
SYNONYMS = (
    (("no", "n", "false", "f", "0"), ("yes", "y", "true", "t", "1")),
    (("negative", "neg"), ("positive", "pos")),
    (("female", "f"), ("male", "m")),
)
FALSE = {*SYNONYMS[0][0], *SYNONYMS[1][0], "off", "unchecked", "absent"}
FALSE |= {"nein", "nee", "non", "não", "falsch", "faux", "falso", "onwaar"}
TRUE = {*SYNONYMS[0][1], *SYNONYMS[1][1], "on", "checked", "present"}
TRUE |= {"ja", "oui", "sí", "si", "sim", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"}

HEALTH = {"benign", "normal", "healthy", "well", "stable", "good", "pass", "passed", "alive"}
HEALTH |= {"living", "survived", "survivor", "recovered", "cured", "improved", "safe", "ok"}
HEALTH |= {"success", "successful", "favorable", "favourable", "controlled", "discharged"}
HEALTH |= {"gesund", "sain", "sano", "saudável", "gezond"}
HARM = {"malignant", "abnormal", "sick", "ill", "disease", "diseased", "case", "detected", "bad"}
HARM |= {"died", "dead", "death", "deceased", "expired", "fail", "failed", "failure", "poor"}
HARM |= {"krank", "malade", "enfermo", "malato", "doente", "ziek", "severe"}
AFFIRMING = TRUE | HARM | {"+1", "+", "positiv", "positif", "positivo", "positief"}
DENYING = FALSE | HEALTH | {"-1", "-", "none", "control"}
DENYING |= {"negativ", "négatif", "negativo", "negatief"}
NEGATIONS = ("not", "no", "non", "un", "without")
_HALF_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}


def fold(text: str) -> str:
    """Text without what never matters: case, width, spacing, composed accents, a word's full stop.

    >>> fold(" Not  Survived."), fold("not_survived")
    ('not survived', 'not survived')
    """
    text = " ".join(unicodedata.normalize("NFC", text).translate(_HALF_WIDTH).casefold().split())
    if "_" in text or "-" in text:
        text = re.sub(r"(?<=[^\W\d_])[-_](?=[^\W\d_])", " ", text)
    return text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text


def meanings(spellings: Iterable[str]) -> dict[str, str]:
    """A key for each of a column's spellings, equal for those that plainly mean the same.

    A digit or a letter is a synonym only where the others are too: 1 beside 2 is a number, and N
    beside V is a kind of heartbeat.

    >>> list(meanings(["Y", "yes", "N", "maybe"]).values())
    ['yes', 'yes', 'no', 'maybe']
    """
    keys = {text: re.sub(r"^([01])\.0+$", r"\1", fold(text)) for text in spellings}
    met = set(keys.values())
    short = {key for key in met if key[:1].isdecimal() or (len(key) == 1 and key.isalpha())}
    no, yes = max(SYNONYMS, key=lambda pair: len(met.intersection(pair[0] + pair[1])))
    opposed = not (met.isdisjoint(no) or met.isdisjoint(yes))
    sure = short.issubset(no + yes) and (opposed or len(short) == 1)
    merged = {word: side[0] for side in (no, yes) for word in side if sure or len(word) > 1}
    return {text: merged.get(key, key) for text, key in keys.items()}


def truth(text: str) -> bool | None:
    """What a word for yes or no says. None for any other."""
    key = _key(text)
    return True if key in TRUE else False if key in FALSE else None


def as_number(text: str) -> float | None:
    """Text as a model's numeric input. Yes and no are 1 and 0, and None is a missing cell."""
    number = read_measurement(text.strip())
    # A lone F or T is as likely to be a sex or a tumour's stage.
    return truth(text) if number is None and fold(text) not in ("f", "t") else number


def names_no_class(label: str) -> bool:
    """Whether a label is missing whatever the classes are. `None` and `-` may mean health."""
    return is_gap(label) and label.lower() not in (*NAMED_GAPS, "-")


class Categories:
    """Known classes or categories, found by any spelling.

    >>> smoker = Categories(("no", "yes"))
    >>> [smoker.find(text) for text in ("YES", "N", "true", "1.0", "maybe")]
    [1, 0, 1, 1, None]
    """

    def __init__(self, known: Sequence[str]) -> None:
        self._exact = {text: code for code, text in enumerate(known)}
        self._codes = {_key(text): code for text, code in reversed(self._exact.items())}
        # `5 mg` in a message is stored as the number 5.
        amounts = [(str(m[0]), code) for code, text in enumerate(known) if (m := split_unit(text))]
        if len(dict(amounts)) == len(amounts):
            self._codes = {_key(amount): code for amount, code in amounts} | self._codes
        truths = [truth(text) for text in known]
        if truths in ([False, True], [True, False]):
            self._codes |= dict.fromkeys(TRUE, truths.index(True))
            self._codes |= dict.fromkeys(FALSE, truths.index(False))
        self._synonyms = {word for pair in SYNONYMS for side in pair for word in side}

    def find(self, text: str) -> int | None:
        """The index of the one that the text spells, if any."""
        if text in self._exact:
            return self._exact[text]
        key = _key(text)
        if key in self._synonyms and key not in self._codes:
            self._synonyms.discard(key)
            keys = meanings([*self._exact, key])
            for known, code in reversed(self._exact.items()):
                if keys[known] == keys[key]:
                    self._codes[key] = code
        return self._codes.get(key)


@lru_cache(256)
def categories(known: tuple[str, ...]) -> Categories:
    """For callers that cannot keep their own."""
    return Categories(known)


def class_code(label: str | None, classes: tuple[str, ...], positive: int | None) -> int:
    """A label's class, or -1. An unknown label is a negative only in one against the rest."""
    if label is None:
        return -1
    if (code := categories(classes).find(label)) is not None:
        return code
    if positive is None:
        return -1
    if categories(positive_classes(classes[positive])).find(label) is not None:
        return positive
    rest = f"not {classes[positive]}"
    return classes.index(rest) if rest in classes and not names_no_class(label) else -1


def _key(text: str) -> str:
    """Folded text, with one spelling for each number: `01` and `1.0` give `1`."""
    key = fold(text)
    number = read_number(key)
    return key if number is None else str(number).removesuffix(".0")


def conventional_pair(label: str) -> tuple[str, str] | None:
    """The (negative, positive) pair that holds this label, in the label's own letter case."""
    case = str.upper if label.isupper() else str.title if label.istitle() else str
    return next(((case(no), case(yes)) for no, yes in PAIRS if _key(label) in (no, yes)), None)


def affirmed(classes: Sequence[str]) -> int | None:
    """The index of yes, if the classes spell yes and no, or positive and negative."""
    keys = list(meanings(classes).values())
    pairs = ([no[0], yes[0]] for no, yes in SYNONYMS[:2])
    return next((keys.index(pair[1]) for pair in pairs if sorted(keys) == pair), None)


def conventional(classes: Sequence[str], label: str = "") -> str | None:
    """The bad outcome among two classes, where their names tell: yes, Died, ckd beside notckd.

    `label` is their column's name. Under `survived`, the bad outcome is no.
    """
    if len(classes) != 2:
        return None
    truths = list(map(truth, classes))
    asked = set(words(label)) - {"is", "has", "was", "patient"}
    if set(truths) == {False, True} and len(asked) == 1 and asked <= HEALTH | {"survive"}:
        return classes[truths.index(False)]
    a, b = (re.findall(r"[-+]?\d+$|[^\W_]+|^[-+]$", name.lower()) for name in classes)
    own = [[w for w in a if w not in b], [w for w in b if w not in a]]
    if sorted(own) == [["high"], ["low"]] and {"risk", "severity"} & {*a, *asked}:
        return classes[own.index(["high"])]
    joined = ["".join(a), "".join(b)]
    for this, other in ((0, 1), (1, 0)):
        if any(joined[other] == negation + joined[this] for negation in NEGATIONS):
            # The negation of health is the finding: normal/not normal.
            return classes[other if joined[this] in DENYING else this]
    leanings = [_leaning(name, own_words) for name, own_words in zip((a, b), own, strict=True)]
    # A lone letter leans only against its opposite: F beside M is no `false`.
    lone = all(len(name) == 1 and name.isalpha() for name in joined)
    if leanings[0] == leanings[1] or (lone and 0 in leanings):
        return None
    return classes[leanings[0] < leanings[1]]


def _leaning(name: list[str], own: list[str]) -> int:
    """1 for a finding, -1 for health, and else 0. The other class lacks the words in `own`."""
    if len(name) > 1 and {"not", "no", "non", "without"}.intersection(own):
        # "Did not survive" is a finding, and "no disease" is none.
        return 1 if any(word in HEALTH or word + "d" in HEALTH for word in name) else -1
    return bool(AFFIRMING.intersection(own)) - bool(DENYING.intersection(own))
