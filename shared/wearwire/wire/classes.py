"""The conventional names of a negative and a positive class."""

PAIRS = (("0", "1"), ("no", "yes"), ("false", "true"), ("negative", "positive"))


def conventional_pair(label: str) -> tuple[str, str] | None:
    """The (negative, positive) pair that holds this label, in the label's own letter case."""
    spelled = ((case(no), case(yes)) for no, yes in PAIRS for case in (str, str.title, str.upper))
    return next((pair for pair in spelled if label in pair), None)
