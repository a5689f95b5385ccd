"""A subject's history as one row: each input's last value, its age, and how it has moved.

Spans count an input's own samples, so they mean the same whatever the time column's unit is, and
whichever inputs a reading holds.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wearwire.features.layout import LAST, Block, single_cells
from wearwire.features.readings import Floats, Indices, Readings, Stretches, steps_of, usual_step

RECENT, LONGER, USUAL = 6, 24, 96
MAX_REACH = 4096
# An input that is measured this often, against the commonest, has enough for means and extremes.
FREQUENT = 0.25
# Subjects with fewer rows than this on average have no history to speak of.
FEWEST_ROWS = 4

FROM_USUAL, AGE = "distance from the usual level", "age"
MOVES = ("change", FROM_USUAL)
SPANS = tuple(
    f"{what} of the last {span}"
    for span in (RECENT, LONGER)
    for what in ("mean", "minimum", "maximum")
)
TREND = "trend"
GAPS = (AGE, "how often it is measured")


@dataclass(frozen=True)
class History:
    """Every input gives its last value. Those that are `varying` within a subject add `MOVES`,
    the `frequent` ones `SPANS` and a trend, and the `intermittent` ones `GAPS`.

    A value is carried forward for `reach` rows. An age counts `period`s, the usual step from one
    reading to the next, or readings where there is no time. A `bare_time` has no unit, so a clock
    that has one cannot be compared with it, and counts as none; and the reverse.
    """

    varying: tuple[int, ...]
    frequent: tuple[int, ...]
    intermittent: tuple[int, ...]
    period: float | None = None
    reach: int = USUAL
    bare_time: bool = False

    @classmethod
    def fit(cls, readings: Readings, numeric: list[int]) -> Self:
        """From readings with each subject's together."""
        varying, shares = [], {}
        for column in numeric:
            present = ~np.isnan(readings.cells[:, column])
            values, who = readings.cells[present, column], readings.who[present]
            if ((values[1:] != values[:-1]) & (who[1:] == who[:-1])).any():
                varying.append(column)
                shares[column] = float(present.mean())
        most, least = max(shares.values(), default=1), min(shares.values(), default=1)
        return cls(
            tuple(varying),
            tuple(column for column in varying if shares[column] >= FREQUENT * most),
            tuple(column for column in varying if shares[column] < 1),
            usual_step(steps_of(readings)),
            min(round(max(USUAL / most, 3 / least)), MAX_REACH),
        )

    def layout(self, inputs: int) -> list[Block]:
        described = [(column, LAST) for column in range(inputs)]
        for kinds, columns in (
            (MOVES, self.varying),
            ((*SPANS, TREND), self.frequent),
            (GAPS, self.intermittent),
        ):
            described += [(column, kind) for kind in kinds for column in columns]
        return single_cells(0, described)

    def ends(self, stretches: Stretches) -> tuple[Indices, Indices]:
        rows = np.flatnonzero(stretches.new)
        return rows, rows

    def cut(self, stretches: Stretches, rows: Indices) -> Floats:
        cells, seconds = stretches.readings.cells.T, stretches.readings.seconds
        present = ~np.isnan(cells)
        # Every input's samples end to end, and then a NaN. Each (input, row) reads [low, high).
        places = np.flatnonzero(present)
        samples = np.append(cells[present], np.nan).astype(np.float64)
        seen = np.zeros(present.size + 1, np.intp)
        np.cumsum(present, out=seen[1:])
        offsets = np.arange(len(cells))[:, None] * len(seconds)
        first = np.maximum(stretches.starts[rows], rows - self.reach + 1)
        low, high = seen[offsets + first], seen[offsets + rows + 1]
        none = low == high
        last = np.where(none, np.nan, samples[high - 1])

        own = list(self.varying)
        before = samples[np.maximum(high[own] - 2, low[own])]
        (usual,) = _over_last(samples, low[own], high[own], USUAL)
        features = [last, last[own] - before, last[own] - usual]

        own = list(self.frequent)
        recent, longer = (
            _over_last(samples, low[own], high[own], span, np.minimum, np.maximum)
            for span in (RECENT, LONGER)
        )
        features += [*recent, *longer, recent[0] - longer[0]]

        own = list(self.intermittent)
        sampled = np.where(none[own], rows, np.append(places, 0)[high[own] - 1] - offsets[own])
        age = (seconds[rows] - seconds[sampled]) / (self.period or np.nan)
        age = np.where(np.isnan(age), rows - sampled, np.maximum(age, 0))
        features += [np.where(none[own], np.nan, age), (high - low)[own] / (rows - first + 1)]

        X = np.empty((len(rows), sum(map(len, features))), np.float32)
        with np.errstate(over="ignore"):
            np.concatenate(features, out=X.T, casting="same_kind")
        X[np.isinf(X)] = np.nan
        return X


def _over_last(
    samples: Floats, low: Indices, high: Indices, span: int, *extremes: np.ufunc
) -> list[Floats]:
    """The mean, and any extremes, of the last `span` samples of each range.

    Each range is summed alone. A running sum would round differently in every framing.
    """
    shape, low, high = low.shape, np.maximum(low, high - span).ravel(), high.ravel()
    # Between two samples of an input, its range stays the same.
    moved = np.ones(len(low), bool)
    moved[1:] = (low[1:] != low[:-1]) | (high[1:] != high[:-1])
    low, high, own = low[moved], high[moved], (np.cumsum(moved) - 1).reshape(shape)
    bounds = np.stack([low, high], axis=-1).ravel()
    # `reduceat` also reduces from each range to the next, and those results are dropped.
    found = [f.reduceat(samples, bounds)[::2] for f in (np.add, *extremes)]
    found = [np.where(low < high, each, np.nan) for each in found]
    return [each[own] for each in (found[0] / (high - low), *found[1:])]


def runs_over_time(readings: Readings, numeric: list[int], *, subjects: bool) -> bool:
    """Whether rows follow subjects through time, so that the earlier ones tell of the later.

    Subjects and times settle it. With only one of them, neighbouring rows must be more alike
    than others of the same subject, which repeated trials and dated admissions are not.
    """
    who, timed = readings.who, not np.isnan(readings.seconds).all()
    if not (subjects or timed) or len(who) < FEWEST_ROWS * (np.count_nonzero(np.diff(who)) + 1):
        return False
    if subjects and timed:
        return True
    if timed and np.count_nonzero(steps_of(readings)) < len(who) / 2:
        return False
    rng, margins = np.random.default_rng(0), []
    for column in readings.cells.T[numeric]:
        present = ~np.isnan(column)
        values, follows = column[present].astype(float), np.diff(who[present]) == 0
        if follows.any():
            subject = np.cumsum(np.concatenate([[0], ~follows]))
            shuffled = values[np.argsort(subject + rng.random(len(values)))]
            near, far = (np.abs(np.diff(each))[follows].mean() for each in (values, shuffled))
            margins += [0.9 - 2 / np.sqrt(follows.sum()) - near / far] if far else []
    return bool(margins) and bool(np.median(margins) > 0)
