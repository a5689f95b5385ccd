"""The parts of the tested rows that `--by` asks about."""

import numpy as np
from numpy.typing import NDArray

from wearwire.evaluation.metrics import Index
from wearwire.wire.batch import Batch, as_text
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Kind, Role

MAX_GROUPS = 100
# A measured column with more values than this is cut at its quartiles.
MAX_LEVELS = 10


def subgroups(batch: Batch, column: str, first_row: int = 0) -> tuple[list[str], Index]:
    """The groups' names, and each row's index into them. Missing cells form the last group.

    The batch begins at `first_row`, where it follows another source's rows.
    """
    if column not in batch.schema.positions:
        known = ", ".join(batch.schema.names[:30])
        raise DataError(f"--by {column}: there is no such column; there are {known}")
    kind, role = batch.schema[column].kind, batch.schema[column].role
    measured = kind not in (Kind.CATEGORY, Kind.TEXT) and role not in (Role.SUBJECT, Role.RUN)
    present = ~batch.missing(column)
    if measured and len(np.unique(batch[column][present])) > MAX_LEVELS:
        names, codes = _quartiles(batch[column], present)
    else:
        levels, found = batch.levels(column)
        names, codes = list(levels), found.astype(np.intp)
    if len(names) > MAX_GROUPS:
        raise DataError(
            f"--by {column}: it has {len(names):,} values, and {MAX_GROUPS} is the most"
        )
    return [*names, "(missing)"], np.pad(np.where(present, codes, len(names)), (first_row, 0))


def _quartiles(values: NDArray[np.generic], present: NDArray[np.bool_]) -> tuple[list[str], Index]:
    known = np.sort(values[present])
    tops = np.unique(known[np.arange(1, 5) * (len(known) - 1) // 4])
    bottoms = known[np.r_[0, known.searchsorted(tops[:-1], "right")]]
    names = [f"{_spell(low)} to {_spell(high)}" for low, high in zip(bottoms, tops, strict=True)]
    return names, tops.searchsorted(values)


def _spell(value: np.generic) -> str:
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    return as_text(value.item())
