"""How each input behaved over time in training, against which a sensor's silence is judged."""

from collections.abc import Sequence

import numpy as np

from wearwire.features.readings import Readings

Habit = tuple[str, float, float]

FEWEST_ROWS = 256
# An input that changes in fewer of its samples than this describes the subject, as age does.
FEWEST_CHANGES = 0.002


def habits_of(names: Sequence[str], readings: Readings) -> tuple[Habit, ...]:
    """Each changing input's name, the share of rows that hold it, and its most rows unchanged."""
    if len(readings.who) < FEWEST_ROWS:
        return ()
    subjects = np.cumsum(np.diff(readings.who, prepend=readings.who[0]) != 0)
    habits = []
    for name, cells in zip(names, readings.cells.T, strict=True):
        rows = np.flatnonzero(~np.isnan(cells))
        follows = np.diff(subjects[rows]) == 0
        changes = rows[1:][follows & (np.diff(cells[rows]) != 0)]
        if len(changes) > FEWEST_CHANGES * len(rows):
            still = np.diff(changes)[np.diff(subjects[changes]) == 0].max(initial=0)
            habits.append((name, round(len(rows) / len(cells), 4), float(still)))
    return tuple(habits)
