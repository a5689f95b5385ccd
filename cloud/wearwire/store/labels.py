"""A reading's label: the one that it came with, unless a later one has replaced it."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from wearwire.store.rows import as_name
from wearwire.wire.batch import Batch
from wearwire.wire.schema import Role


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
