"""A shortcut for the usual JSON message: one reading, like its sender's last but for its numbers.

What the rest of such a reading means is worked out in the ordinary way, and remembered.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.infer import infer_schema, is_plain_number, time_unit_of
from wearwire.wire.readings import Reading, to_batch
from wearwire.wire.schema import Kind, Role, Schema

# These bound the memory of what is remembered.
_MOST_COLUMNS, _LONGEST_TEXT, _MOST_KEPT = 128, 64, 2048


def usual_batch(reading: Reading, schema: Schema) -> Batch | None:
    """What `to_batch` gives, if `infer_schema` would keep the schema. None says nothing."""
    if not (known := _number_columns(schema)):
        return None
    places, numbers = [], []
    rest: list[tuple[str, str | None]] = []
    for key, value in reading.items():
        if key in known and is_plain_number(value):
            places.append(known[key])
            numbers.append(value)
            rest.append((key, None))
        elif value is None or (type(value) is str and len(value) <= _LONGEST_TEXT):
            rest.append((key, value))
        else:
            return None
    time = reading.get(schema.named(Role.TIME) or "")
    if time_unit_of([time]) not in (None, schema.time_unit):
        return None
    if len(rest) > _MOST_COLUMNS or (blank := _without_numbers(schema, tuple(rest))) is None:
        return None
    arrays = list(blank)
    for place, cell in zip(places, np.array(numbers, np.float64)[:, None], strict=True):
        arrays[place] = cell
    return Batch(schema, tuple(arrays))


@lru_cache(1024)
def _number_columns(schema: Schema) -> dict[str, int]:
    """Their positions by name. None where remembering is no use, as with a date in each reading."""
    kinds = [column.kind for column in schema.columns]
    if len(kinds) > _MOST_COLUMNS or Kind.TIMESTAMP in kinds:
        return {}
    return {name: at for name, at in schema.positions.items() if kinds[at] is Kind.NUMBER}


@lru_cache(_MOST_KEPT)
def _without_numbers(
    schema: Schema, cells: tuple[tuple[str, str | None], ...]
) -> tuple[NDArray[Any], ...] | None:
    readings = [dict(cells)]
    if not readings[0].keys() <= schema.positions.keys():
        return None
    try:
        if infer_schema(readings, schema) is not schema:
            return None
        arrays = to_batch(readings, schema, strict=False).arrays
    except DataError:
        return None
    for array in arrays:
        array.flags.writeable = False
    return arrays
