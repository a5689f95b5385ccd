"""A bounded error: features are rounded to a grid, and then sent losslessly like any others."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from decimal import ROUND_DOWN, Context, Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.schema import Column, Kind, Role, Schema

# One bound for every feature; "E" or "COLUMN=E", once or in a list; or bounds by column.
MaxError = float | str | Iterable[float | str] | Mapping[Any, float] | None
# Beyond this, two integers' difference may not fit in one.
_LARGEST = 1 << 62


def parse_bounds(max_error: MaxError) -> dict[str | None, float]:
    """Bounds by column, with None for every feature that is not named."""
    pairs: Iterable[tuple[str | None, Any]] = ()
    if isinstance(max_error, Mapping):
        pairs = max_error.items()
    elif max_error is not None:
        several = isinstance(max_error, Iterable) and not isinstance(max_error, str)
        items: Any = max_error if several else [max_error]
        pairs = [(name or None, text) for name, _, text in (str(i).rpartition("=") for i in items)]
    bounds: dict[str | None, float] = {}
    for name, given in pairs:
        try:
            bound = float(given)
        except (TypeError, ValueError):
            bound = math.nan
        if not 0 <= bound < math.inf:
            raise DataError(f"--max-error is a number from 0, in the column's unit, not {given!r}")
        if bounds.setdefault(name, bound) != bound:
            raise DataError(f"--max-error gives two bounds for {name or 'all features'}")
    return bounds


def bounded(schema: Schema, max_error: MaxError, strict: bool = True) -> Schema:
    """The schema with each bound recorded. Unless `strict`, a column that it lacks is ignored."""
    if not (bounds := parse_bounds(max_error)):
        return schema
    numeric = [column.name for column in schema.columns if _may_move(column)]
    for name in bounds:
        if name is not None and name not in numeric and (strict or name in schema.positions):
            raise DataError(
                f"--max-error names {name!r}, and applies only to features that are numbers: "
                f"{', '.join(numeric[:20]) or 'there are none'}"
            )

    def recorded(column: Column) -> Column:
        bound = bounds.get(column.name, bounds.get(None, 0)) if _may_move(column) else 0
        return replace(column, max_error=bound) if bound else column

    return replace(schema, columns=tuple(map(recorded, schema.columns)))


def bounds_of(columns: Iterable[Column]) -> dict[str, float]:
    """The bounds that are recorded, by column."""
    return {column.name: column.max_error for column in columns if column.max_error}


def rounded(batch: Batch, schema: Schema) -> Batch:
    """The batch under `bounded` of its schema. No value moves by more than its column's bound."""
    arrays = list(batch.arrays)
    for position, column in enumerate(schema.columns):
        if column.max_error and _may_move(column):
            round_to = _round_numbers if column.kind is Kind.NUMBER else _round_integers
            arrays[position] = round_to(arrays[position], column.max_error)
    return Batch(schema, tuple(arrays))


def _may_move(column: Column) -> bool:
    return column.role is Role.FEATURE and column.kind in (Kind.NUMBER, Kind.INTEGER)


def _round_numbers(values: NDArray[np.float64], bound: float) -> NDArray[np.float64]:
    """The step is a short decimal just under twice the bound, since floats round too.

    With exactly twice the bound, a value midway between two steps can be too far from both.
    """
    step = Context(prec=4, rounding=ROUND_DOWN).multiply(Decimal(repr(bound)), Decimal("1.999"))
    power = 10.0 ** min(max(3 - step.adjusted(), 0), 22)
    digits = float(step * Decimal(power))
    with np.errstate(all="ignore"):
        # Adding 0 turns -0.0, which costs bytes, into 0.0.
        moved = np.rint(values / float(step)) * digits / power + 0.0
        # A value that is too large for the grid, or is not finite, stays as it is.
        return np.where(np.abs(moved - values) < bound, moved, values)


def _round_integers(values: NDArray[np.int64], bound: float) -> NDArray[np.int64]:
    half = min(math.floor(bound), _LARGEST >> 2)
    moved = (values + half) // (2 * half + 1) * (2 * half + 1)
    return np.where((values > -_LARGEST) & (values < _LARGEST), moved, values)
