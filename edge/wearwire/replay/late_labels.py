"""Labels taken out of readings: for good, or to follow in frames of their own."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.batch import DTYPES, MISSING, Batch
from wearwire.wire.labels import LABELS


def without_labels(batch: Batch, label: str, rows: NDArray[np.bool_] | slice) -> Batch:
    arrays, position = list(batch.arrays), batch.schema.positions[label]
    arrays[position] = arrays[position].copy()
    arrays[position][rows] = MISSING[batch.schema[label].kind]
    return Batch(batch.schema, tuple(arrays))


def label_batch(count: int, **cells: Any) -> Batch:
    """`count` rows of `LABELS`. Each argument is a column or one value; the rest are missing."""
    arrays = [
        np.full(count, cells.get(c.name, MISSING[c.kind]), DTYPES[c.kind]) for c in LABELS.columns
    ]
    return Batch(LABELS, tuple(arrays))


def labels_of(batch: Batch, label: str, device: str, epoch: int, seq: int) -> Batch:
    """The labels of the frame that `batch` becomes."""
    rows = np.flatnonzero(~batch.missing(label))
    labels = batch.texts(label)[rows]
    return label_batch(len(rows), device=device, epoch=epoch, seq=seq, row=rows, label=labels)
