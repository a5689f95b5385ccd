"""How each input behaved over time in training, against which a sensor is judged."""

from collections.abc import Sequence

import numpy as np

from wearwire.features.readings import Readings

Habit = tuple[str, float, float]

FEWEST_ROWS = 256
# An input that changes in fewer of its samples than this describes the subject, as age does.
FEWEST_CHANGES = 0.002
# This share of an input's samples lay below its floor.
BELOW_THE_FLOOR = 0.01
# An input keeps to a level if its floor is this share of its median, and few samples are 0 or less.
LEVEL, MOST_ZEROS = 1 / 3, 0.05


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


def floors_of(names: Sequence[str], readings: Readings) -> tuple[tuple[str, float], ...]:
    """Each input that keeps to a level, as a vital sign does, and the value it seldom fell below.

    Its lowest value says little: one loose probe in training brings a breathing rate of 0.
    """
    floors = []
    for name, cells in zip(names, readings.cells.T, strict=True):
        positive = cells[cells > 0]
        if len(positive) >= FEWEST_ROWS and (cells <= 0).sum() <= MOST_ZEROS * len(positive):
            floor, median = np.quantile(positive, [BELOW_THE_FLOOR, 0.5])
            if LEVEL * median <= floor < median:
                floors.append((name, float(floor)))
    return tuple(floors)
