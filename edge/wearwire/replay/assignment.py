"""Which device sends which row. The answer depends on the table and the plan, never on timing."""

import logging
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Role, Schema

log = logging.getLogger(__name__)


def device_names(subjects: tuple[str, ...], devices: int | None) -> tuple[str, ...]:
    """One device for each subject; without subjects, one unless more are asked for."""
    if not subjects:
        return tuple(f"device-{number + 1}" for number in range(devices or 1))
    if devices not in (None, len(subjects)):
        log.warning("each of the %d subjects is a device, so --devices is ignored", len(subjects))
    return subjects


class Assignment:
    """Rows go to their subject's device, or else round robin: by whole runs, or by `block` rows."""

    def __init__(self, schema: Schema, names: tuple[str, ...], block: int) -> None:
        self._subject, self._run = schema.named(Role.SUBJECT), schema.named(Role.RUN)
        self._count, self._block = len(names), block
        self._numbers = {name: number for number, name in enumerate(names) if self._subject}
        self._assigned = 0

    def owners(self, chunk: Batch) -> NDArray[np.intp]:
        """The number of each row's device. Chunks must come in order."""
        if self._subject is not None:
            subjects, codes = chunk.levels(self._subject)
            owners = np.array([*(self._numbers.get(name, -1) for name in subjects), -1])[codes]
            if owners.min() < 0:
                raise DataError(f"a row has no {self._subject!r}, so no device can send it")
            return np.asarray(owners, np.intp)
        if self._run is not None:
            runs, codes = chunk.levels(self._run)
            turns = [self._numbers.setdefault(run, len(self._numbers)) for run in runs]
            return np.asarray(np.array([*turns, 0], np.intp)[codes] % self._count)
        self._assigned += len(chunk)
        return np.arange(self._assigned - len(chunk), self._assigned) // self._block % self._count


def rows_by_owner(owners: NDArray[np.intp]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    """Each owner with the positions of its rows, in order."""
    if not len(owners):
        return
    order = np.argsort(owners, kind="stable")
    cuts = (np.flatnonzero(np.diff(owners[order])) + 1).tolist()
    for start, stop in zip([0, *cuts], [*cuts, len(order)], strict=True):
        yield int(owners[order[start]]), order[start:stop]
