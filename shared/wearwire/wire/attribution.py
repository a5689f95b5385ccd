"""Whose each reading is, when it was taken, and which label stands for it."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.batch import Batch
from wearwire.wire.limits import MAX_NAME_BYTES
from wearwire.wire.schema import Role


class Binding(NamedTuple):
    """A device's subject, and whether its readings may name others."""

    subject: str
    many: bool


def reading_times(batch: Batch, received_at: NDArray[Any] | float) -> NDArray[Any]:
    """Each reading's time in seconds: its own, or else when it was received."""
    seconds = batch.seconds()
    if seconds is None:
        return np.broadcast_to(received_at, len(batch))
    return np.where(np.isfinite(seconds), seconds, received_at)


def subject_names(
    batch: Batch, bindings: Sequence[Binding], owner: NDArray[Any]
) -> tuple[list[str], NDArray[Any]]:
    """Each row's subject, as names and indices. A payload has a say only if an operator allows."""
    index: dict[str, int] = {}
    own = [index.setdefault(binding.subject, len(index)) for binding in bindings]
    who = np.array(own)[owner]
    if any(many := [binding.many for binding in bindings]):
        stated = names_in(batch, batch.schema.named(Role.SUBJECT))
        for row in np.flatnonzero(np.array(many)[owner]).tolist():
            if stated[row] is not None:
                who[row] = index.setdefault(stated[row], len(index))
    used = np.bincount(who, minlength=len(index)) > 0
    return list(compress(index, used.tolist())), (used.cumsum() - 1)[who]


def names_in(batch: Batch, name: str | None) -> NDArray[np.object_]:
    """A column as the store spells names, None where it is missing or there is none."""
    if name is None:
        return np.full(len(batch), None)
    values, codes = batch.levels(name)
    return np.array([*map(as_name, values), None], dtype=np.object_).take(codes)


def sent_labels(batch: Batch) -> NDArray[np.object_]:
    return names_in(batch, batch.schema.named(Role.LABEL))


def current_labels(
    sent: NDArray[np.object_], frames: Iterable[tuple[int, list[str | None] | None]]
) -> NDArray[np.object_]:
    """`sent` holds frames' labels end to end, and `frames` each one's rows and late labels."""
    labels, start = sent.copy(), 0
    for rows, late in frames:
        if late is not None:
            labels[start : start + rows] = late
        start += rows
    return labels


def storable(text: str) -> str:
    """PostgreSQL's text cannot hold a NUL."""
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")


def as_name(text: str) -> str:
    """A class, subject or run as the store spells it, which may be in every row of predictions."""
    return storable(text[:MAX_NAME_BYTES])
