"""What looks wrong in a table: the things that would mislead a model, or its evaluation."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.inference.auc import auc
from wearwire.wire.batch import Batch, as_text
from wearwire.wire.schema import Column, Kind, Role

CODES = (0, -1, -9, -99, -999, -9999, 9, 97, 98, 99, 999, 999.9, 9999, 99999)
# A code lies this many usual steps beyond the nearest real value.
CODE_GAP = 4
# A spike lies this many times the width of the middle 96% beyond it.
SPIKE_WIDTHS = 10
TELLING_COLUMN_AUC = 0.99
TELLING_GAPS_AUC = 0.75
MIN_CLASS_ROWS = 10
MAX_RANKED_ROWS = 50_000
NUMERIC = (Kind.NUMBER, Kind.INTEGER)


def class_counts(batch: Batch) -> dict[str, int]:
    if (label := batch.schema.named(Role.LABEL)) is None:
        return {}
    values, codes = batch.levels(label)
    counts = np.bincount(codes[codes >= 0], minlength=len(values))
    return dict(zip(values, counts.tolist(), strict=True))


def findings(batch: Batch, positions: NDArray[np.int64]) -> Iterator[str]:
    """`positions` are the rows' places in the file, as `Table.read_with_positions` gives them."""
    features = batch.schema.features
    idle = []
    for column in features:
        values, counts = _tally(batch, column)
        if len(values) < 2:
            idle.append(column.name)
        elif column.kind in NUMERIC:
            yield from _codes_and_spikes(column.name, values, counts)
    if idle and len(batch) > 1:
        yield f"empty, or the same wherever given: {_listed(idle)}"
    if repeats := _repeats(batch):
        yield f"{repeats:,} of {len(batch):,} rows are repeated, if ids and dates are left aside"
    if (label := batch.schema.named(Role.LABEL)) is None:
        return
    classes, codes = batch.levels(label)
    if unlabelled := int((codes < 0).sum()):
        yield f"{unlabelled:,} row(s) have no label; they are replayed and scored, not learned"
    yield from _sortedness(label, codes[np.argsort(positions)])
    rows = np.flatnonzero(codes >= 0)
    rows = rows[:: max(1, len(rows) // MAX_RANKED_ROWS)]
    members = [codes[rows] == code for code in range(len(classes))]
    members = [m for m in members if MIN_CLASS_ROWS <= m.sum() <= len(m) - MIN_CLASS_ROWS]
    if members:
        yield from _giveaways(batch.take(rows), members[:1] if len(classes) == 2 else members)


def _tally(batch: Batch, column: Column) -> tuple[NDArray[Any], NDArray[np.intp]]:
    return np.unique(batch[column.name][~batch.missing(column.name)], return_counts=True)


def _codes_and_spikes(name: str, values: NDArray[Any], counts: NDArray[np.intp]) -> Iterator[str]:
    values = values.astype(np.float64)
    real = np.flatnonzero(~np.isin(values, CODES) & np.isfinite(values))
    coded = np.zeros(len(values), dtype=bool)
    if len(real):
        below = values < values[real[0]] - CODE_GAP * _usual_step(values[real[:10]])
        above = values > values[real[-1]] + CODE_GAP * _usual_step(values[real[-10:]])
        # Among a few levels 0 is one more, and where values dwindle towards it, it is their end.
        median = values[real[np.searchsorted(counts[real].cumsum(), counts[real].sum() / 2)]]
        apart = len(real) >= 10 and values[real[0]] > median / 10
        coded = (below | above) & np.isin(values, CODES) & ((values != 0) | apart)
        coded &= (counts > 1) | (np.abs(values) >= 999) | (values < 0)
    for code, count in zip(values[coded].tolist(), counts[coded].tolist(), strict=True):
        yield (
            f"{name!r} is {as_text(code)} in {count:,} row(s), apart from its other values; "
            f"if that means missing, add --missing '{name}={as_text(code)}'"
        )
    values, counts = values[~coded], counts[~coded]
    low, high = values[np.searchsorted(counts.cumsum(), np.array([0.02, 0.98]) * counts.sum())]
    if not (np.isfinite(low) and np.isfinite(high)):
        yield f"{name!r} is often infinite"
        return
    beyond = np.maximum(low - values, values - high)
    spikes = np.isinf(values) | ((high > low) & (beyond > SPIKE_WIDTHS * (high - low)))
    if spikes.any():
        yield (
            f"{name!r} has {counts[spikes].sum():,} spike(s), as far as "
            f"{values[beyond.argmax()]:g}, where most values are {low:g} to {high:g}"
        )


def _usual_step(values: NDArray[np.float64]) -> float:
    steps = np.sort(np.diff(values))
    return float(steps[len(steps) // 2]) if len(steps) else 1.0


def _repeats(batch: Batch) -> int:
    """Rows whose hash another has. Identifiers are left out, since a copy may have its own."""
    hashes = np.zeros(len(batch), dtype=np.uint64)
    for column, array in zip(batch.schema.columns, batch.arrays, strict=True):
        if column.role is not Role.OTHER:
            wide = array.itemsize == 8 and column.kind is not Kind.TEXT
            hashes ^= (array if wide else batch.levels(column.name)[1].astype(np.int64)).view("u8")
            hashes *= np.uint64(0x9E3779B97F4A7C15)
            hashes ^= hashes >> np.uint64(32)
    hashes.sort()
    return int((hashes[1:] == hashes[:-1]).sum())


def _sortedness(label: str, codes: NDArray[Any]) -> Iterator[str]:
    codes = codes[codes >= 0]
    counts = np.bincount(codes)
    changes = int((codes[1:] != codes[:-1]).sum())
    by_chance = len(codes) - float(counts @ counts) / max(1, len(codes))
    if changes == np.count_nonzero(counts) - 1 and by_chance >= changes + 3:
        yield f"rows are sorted by the label {label!r}, so a replay sends one class at a time"
    elif changes < by_chance / 10:
        yield (
            f"the label {label!r} changes only {changes:,} times: rows are nearly sorted, or are a "
            "recording, so neighbours must not be split between training and testing"
        )


def _giveaways(batch: Batch, members: list[NDArray[np.bool_]]) -> Iterator[str]:
    gaps = np.zeros(len(batch))
    telling = []
    for column in batch.schema.columns:
        if column.role not in (Role.FEATURE, Role.OTHER) or column.kind is Kind.TEXT:
            continue
        missing = batch.missing(column.name)
        if column.role is Role.FEATURE and missing.any():
            gaps += missing
            if max(_auc(missing, member) for member in members) >= TELLING_GAPS_AUC:
                telling.append(column.name)
        scores = (_column_auc(batch, column, ~missing, member) for member in members)
        if (area := max(scores)) >= TELLING_COLUMN_AUC:
            remedy = "no model sees it"
            if column.role is Role.FEATURE:
                remedy = "name it in --drop if it is not known before the label is"
            yield f"{column.name!r} gives the label away (AUC {area:.3f} alone); {remedy}"
    area = max(_auc(gaps, member) for member in members)
    if area >= TELLING_GAPS_AUC or telling:
        yield (
            f"missing cells give the label away: their count in a row has AUC {area:.2f}"
            + f", and it tells whether these are missing: {_listed(telling)}" * bool(telling)
        )


def _column_auc(
    batch: Batch, column: Column, present: NDArray[np.bool_], member: NDArray[np.bool_]
) -> float:
    values, member = batch[column.name][present], member[present]
    if not MIN_CLASS_ROWS <= member.sum() <= len(member) - MIN_CLASS_ROWS:
        return 0.5
    if column.kind is Kind.CATEGORY:
        # With few rows to a category, any labels would seem to follow from it.
        if len(member) < MIN_CLASS_ROWS * len(column.categories):
            return 0.5
        values = (np.bincount(values, member) / np.bincount(values).clip(1))[values]
    return _auc(values, member)


def _auc(values: NDArray[Any], member: NDArray[np.bool_]) -> float:
    """How well values rank one class against the rest, in whichever direction does better."""
    area = auc(member, values)
    return max(area, 1 - area)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:12])) + f" and {len(names) - 12} more" * (len(names) > 12)
