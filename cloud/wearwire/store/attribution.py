"""Whose each reading is, and when it was taken."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearwire.store.labels import names_in
from wearwire.wire.batch import Batch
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
    used, who = np.unique(who, return_inverse=True)
    names = list(index)
    return [names[i] for i in used.tolist()], who
