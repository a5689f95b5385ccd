"""A positive class that stands for several of a label's classes, such as `VF | VT`."""

from collections.abc import Iterable

SEPARATOR = " | "


def any_of(classes: Iterable[str]) -> str:
    """The name of the class that holds each of these.

    >>> any_of(["VT", "VF"])
    'VF | VT'
    """
    return SEPARATOR.join(sorted(set(classes)))


def positive_classes(positive: str | None) -> tuple[str, ...]:
    """The labels that count as positive: its own name, and each class that it holds."""
    return () if positive is None else tuple(dict.fromkeys((positive, *positive.split(SEPARATOR))))
