"""Readings of several schemas, brought under one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.batch import DTYPES, MISSING, Batch
from wearwire.wire.schema import Column, Kind, Role


def union(columns: Iterable[Column]) -> tuple[Column, ...]:
    """Each name once, with no role. Where namesakes differ, text holds them all.

    Those that differ only in their rate or error bound keep their kind, and the largest bound.
    """
    found: dict[str, Column] = {}
    for column in columns:
        plain = replace(column, role=Role.OTHER)
        known = found.setdefault(column.name, plain)
        plain = plain if plain.rate == known.rate else replace(plain, rate=None)
        if replace(known, max_error=plain.max_error, rate=plain.rate) != plain:
            plain = Column(column.name, Kind.TEXT, Role.OTHER)
        bound = max(known.max_error or 0, column.max_error or 0)
        found[column.name] = replace(plain, max_error=bound or None)
    return tuple(found.values())


def conform(batch: Batch, columns: Iterable[Column]) -> tuple[NDArray[Any], ...]:
    """The batch's cells as these columns, which come from `union`."""

    def cells(column: Column) -> NDArray[Any]:
        if column.name in batch.schema.positions:
            own = batch.schema[column.name]
            if (own.kind, own.categories) == (column.kind, column.categories):
                return batch[column.name]
            if column.kind is Kind.TEXT:
                return batch.texts(column.name)
        return np.full(len(batch), MISSING[column.kind], DTYPES[column.kind])

    return tuple(map(cells, columns))


def concat_alike(batches: Sequence[Batch]) -> Batch:
    """Batches whose schemas have one `outline`, end to end, with all their categories and classes.

    Each recording lists its own subject and labels, so a fleet may have a schema for each device.
    """
    schemas = {batch.schema.digest: batch.schema for batch in batches}
    whole = Batch.concat(batches)
    if len(schemas) == 1:
        return whole
    columns, arrays = list(whole.schema.columns), list(whole.arrays)
    numbers = {digest: number for number, digest in enumerate(schemas)}
    whose = [numbers[batch.schema.digest] for batch in batches]
    for at, column in enumerate(columns):
        lists = [schema.columns[at].categories for schema in schemas.values()]
        if any(own != column.categories for own in lists):
            codes = {name: code for code, name in enumerate(dict.fromkeys(chain(*lists)))}
            # Each schema's new codes, after the one for a missing cell.
            recoded = [[-1, *map(codes.__getitem__, own)] for own in lists]
            starts = np.cumsum([1, *map(len, recoded)])[whose].repeat(list(map(len, batches)))
            arrays[at] = np.array(list(chain(*recoded)), np.int32)[starts + arrays[at]]
            columns[at] = replace(column, categories=tuple(codes))
    classes = dict.fromkeys(chain(*(schema.classes for schema in schemas.values())))
    schema = replace(whole.schema, columns=tuple(columns), classes=tuple(classes))
    return Batch(schema, tuple(arrays))
