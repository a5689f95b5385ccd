"""Baselines that are a number for each row already: a user's own score, and NEWS2."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wearwire.evaluation.metrics import Floats
from wearwire.evaluation.news2 import FEWEST_VITALS, PARAMETERS, news2_points
from wearwire.models.dataset import Dataset
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError
from wearwire.wire.names import find_name
from wearwire.wire.schema import Kind, Role


class Score(NamedTuple):
    """`values` has an entry for each row of the batches, end to end, and NaN where it has none."""

    name: str
    values: Floats
    notes: tuple[str, ...] = ()


def score_baselines(
    batches: Sequence[Batch], columns: Sequence[str], examples: Dataset
) -> list[Score]:
    """A score for each of the columns, and NEWS2 where there is a risk and vital signs to rate."""
    over_time = examples.subjects is not None or examples.inputs.overlap > 0
    scores = [column_score(batches, column, over_time) for column in dict.fromkeys(columns)]
    news2 = None if examples.positive is None or not batches else news2_score(batches, over_time)
    return [*scores, news2] if news2 else scores


def set_aside(batch: Batch, columns: Sequence[str]) -> Batch:
    """The rows with these columns as no inputs. A score may have been fitted to the very labels."""
    schema, names = batch.schema, {find_name(name, batch.schema.positions) for name in columns}
    kept = (
        replace(c, role=Role.OTHER) if c.name in names and c.role is Role.FEATURE else c
        for c in schema.columns
    )
    return Batch(replace(schema, columns=tuple(kept)), batch.arrays)


def column_score(batches: Sequence[Batch], column: str, over_time: bool) -> Score:
    """The column that `--score` names. `over_time` says that a value holds until the next."""
    parts = []
    for batch in batches:
        if (name := find_name(column, batch.schema.positions)) is None:
            known = ", ".join(batch.schema.names[:30])
            raise DataError(f"--score {column}: there is no such column; there are {known}")
        if batch.schema[name].role is Role.LABEL:
            raise DataError(f"--score {column}: that is the label; --label names another")
        if batch.schema[name].kind not in (Kind.NUMBER, Kind.INTEGER):
            raise DataError(f"--score {column}: a score is a number, and this column is not")
        numbers = np.where(np.isinf(batch.numbers(name)), np.nan, batch.numbers(name))
        parts.append(_carried_forward(batch, numbers) if over_time else numbers)
    values = np.concatenate(parts)
    notes = []
    if batches[0].schema[find_name(column, batches[0].schema.positions) or ""].role is Role.OTHER:
        notes.append("The methods do not read this column; --keep makes it an input too.")
    if absent := np.count_nonzero(np.isnan(values)):
        notes.append(f"{absent:,} of {len(values):,} rows have no score, and get the median one.")
    return Score(f"score:{column}", values, tuple(notes))


def news2_score(batches: Sequence[Batch], over_time: bool) -> Score | None:
    """NEWS2 from the parameters that every batch holds, or None with too few of them."""
    found = [news2_points(batch) for batch in batches]
    held = [parameter for parameter in PARAMETERS if all(parameter in own for own in found)]
    if len(held) < FEWEST_VITALS:
        return None
    totals = []
    for batch, own in zip(batches, found, strict=True):
        points = [own[parameter][1] for parameter in held]
        points = [_carried_forward(batch, each) for each in points] if over_time else points
        totals.append(np.nansum(points, axis=0))
    columns = ", ".join(found[0][parameter][0] for parameter in held)
    note = f"NEWS2 (Royal College of Physicians, 2017), from {columns}."
    if absent := [parameter for parameter in PARAMETERS if parameter not in held]:
        note += f" It is partial: the data lacks {', '.join(absent)}."
    return Score("news2-partial" if absent else "news2", np.concatenate(totals), (note,))


def _carried_forward(batch: Batch, values: Floats) -> Floats:
    """Each row's latest value, within its subject and run."""
    known = ~np.isnan(values)
    for name in filter(None, map(batch.schema.named, (Role.SUBJECT, Role.RUN))):
        codes = batch.levels(name)[1]
        known[1:] |= (codes[1:] != codes[:-1]) | (codes[1:] < 0)
    return values[np.maximum.accumulate(np.arange(len(values)) * known)]
