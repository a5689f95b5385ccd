"""Whose each reading is, and when it was taken."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.store.labels import storable_texts
from wearwire.store.sources import Source
from wearwire.wire.batch import Batch
from wearwire.wire.limits import MAX_NAME_BYTES
from wearwire.wire.schema import Role


def reading_times(batch: Batch, received_at: NDArray[Any] | float) -> NDArray[Any]:
    """Each reading's time in seconds: its own, or else when it was received."""
    seconds = batch.seconds()
    if seconds is None:
        return np.broadcast_to(received_at, len(batch))
    return np.where(np.isfinite(seconds), seconds, received_at)


def subject_names(
    batch: Batch, sources: Sequence[Source], owner: NDArray[Any]
) -> tuple[list[str], NDArray[Any]]:
    """Each row's subject, as names and indices. A payload has a say only if an operator allows."""
    index: dict[str, int] = {}
    own = [index.setdefault(source.subject or source.device, len(index)) for source in sources]
    who = np.array(own)[owner]
    if any(source.many_subjects for source in sources):
        stated = storable_texts(batch, batch.schema.named(Role.SUBJECT))
        for row in np.flatnonzero(np.array([s.many_subjects for s in sources])[owner]).tolist():
            if stated[row] is not None:
                who[row] = index.setdefault(stated[row][:MAX_NAME_BYTES], len(index))
    used, who = np.unique(who, return_inverse=True)
    names = list(index)
    return [names[i] for i in used.tolist()], who
