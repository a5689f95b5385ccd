"""A shortcut for the usual JSON message: one reading, like its sender's last but for its numbers.

What the rest of such a reading means is worked out in the ordinary way, and remembered.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.infer import infer_schema, is_plain_number, time_unit_of
from wearwire.wire.readings import Reading, to_batch
from wearwire.wire.schema import Kind, Role, Schema

# These bound the memory of what is remembered.
_MOST_COLUMNS, _LONGEST_TEXT, _MOST_KEPT = 128, 64, 2048


class _Blank(NamedTuple):
    """A reading less its plain numbers: what its number columns then hold, and all its arrays."""

    numbers: tuple[float, ...]
    arrays: tuple[NDArray[Any], ...]


class _UsualBatch(Batch):
    """One reading. Most are only ever joined to others, so its arrays are made on demand."""

    _numbers: list[float | None]
    _blank: _Blank

    def __init__(self, schema: Schema, numbers: list[float | None], blank: _Blank) -> None:
        vars(self).update(schema=schema, _numbers=numbers, _blank=blank)

    def __len__(self) -> int:
        return 1

    @cached_property
    def arrays(self) -> tuple[NDArray[Any], ...]:
        return self._join([self]).arrays

    def _join(self, batches: Sequence[Batch]) -> Batch:
        usual = [batch for batch in batches if isinstance(batch, _UsualBatch)]
        if len(usual) < len(batches):
            return super()._join(batches)
        numbers = iter(np.array([batch._numbers for batch in usual], np.float64).T.copy())
        arrays = [
            next(numbers)
            if column.kind is Kind.NUMBER
            else np.concatenate([batch._blank.arrays[at] for batch in usual])
            for at, column in enumerate(self.schema.columns)
        ]
        return Batch(self.schema, tuple(arrays))


def usual_batch(reading: Reading, schema: Schema) -> Batch | None:
    """What `to_batch` would give, or None if the reading has to be read in the ordinary way.

    That is so whenever `infer_schema` might change the schema.
    """
    if not (known := _number_columns(schema)) or len(reading) > _MOST_COLUMNS:
        return None
    plain = {}
    rest: list[str | None] = []
    for key, value in reading.items():
        if key in known and (type(value) is float or is_plain_number(value)):
            plain[known[key]] = value
            rest.append(None)
        elif value is None or (type(value) is str and len(value) <= _LONGEST_TEXT):
            rest.append(value)
        else:
            return None
    time = reading.get(schema.named(Role.TIME) or "")
    if time_unit_of([time]) not in (None, schema.time_unit):
        return None
    if (blank := _without_numbers(schema, tuple(reading), tuple(rest))) is None:
        return None
    return _UsualBatch(schema, list(map(plain.get, known.values(), blank.numbers)), blank)


@lru_cache(1024)
def _number_columns(schema: Schema) -> dict[str, int]:
    """Their positions by name. Empty if remembering is no use, as with a date in each reading."""
    kinds = [column.kind for column in schema.columns]
    if len(kinds) > _MOST_COLUMNS or Kind.TIMESTAMP in kinds:
        return {}
    return {name: at for name, at in schema.positions.items() if kinds[at] is Kind.NUMBER}


@lru_cache(_MOST_KEPT)
def _without_numbers(
    schema: Schema, keys: tuple[str, ...], values: tuple[str | None, ...]
) -> _Blank | None:
    """None if these cells do not fit the schema as it is."""
    readings = [dict(zip(keys, values, strict=True))]
    if not readings[0].keys() <= schema.positions.keys():
        return None
    try:
        if infer_schema(readings, schema) is not schema:
            return None
        arrays = to_batch(readings, schema, strict=False).arrays
    except DataError:
        return None
    return _Blank(tuple(arrays[at].item() for at in _number_columns(schema).values()), arrays)
