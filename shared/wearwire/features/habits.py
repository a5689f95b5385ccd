"""How each input behaved over time in training, against which a sensor's silence is judged."""

from collections.abc import Sequence

import numpy as np

from wearwire.features.readings import Readings

Habit = tuple[str, float, float]

FEWEST_ROWS = 256
# An input that changes in fewer of its samples than this describes the subject, as age does.
FEWEST_CHANGES = 0.002


def habits_of(names: Sequence[str], readings: Readings) -> tuple[Habit, ...]:
    """Each changing input's name, the share of rows that hold it, and its rows unchanged.

    That last is the median subject's longest, so that one frozen sensor does not set it. An input
    that always rises, such as the hours since admission, is a counter, and has a share of 0.
    """
    if len(readings.who) < FEWEST_ROWS:
        return ()
    subjects = np.cumsum(np.diff(readings.who, prepend=readings.who[0]) != 0)
    habits = []
    for name, cells in zip(names, readings.cells.T, strict=True):
        rows = np.flatnonzero(~np.isnan(cells))
        follows = np.diff(subjects[rows]) == 0
        changes = rows[1:][follows & (np.diff(cells[rows]) != 0)]
        if len(changes) and not (follows & (np.diff(cells[rows]) <= 0)).any():
            habits.append((name, 0.0, 0.0))
        elif len(changes) > FEWEST_CHANGES * len(rows):
            whose, longest = subjects[changes], np.zeros(subjects[-1] + 1)
            np.maximum.at(longest, whose[1:], np.diff(changes) * (np.diff(whose) == 0))
            still = np.median(longest[np.unique(whose)])
            habits.append((name, len(rows) / len(cells), float(still)))
    return tuple(habits)
