"""Find the rows that SMOTE or one of its kin added to a table before it came here.

Such a row lies on the straight line between two others of its class, to the last digit. Wherever
a split puts it, it carries their label across, so it is no example. Some rows line up by chance,
above all where values are coarse, and two controls show how often: the class that oversampling left
alone, and the suspect rows themselves when they are moved by a few steps of rounding.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wearwire.features.inputs import Floats, Indices
from wearwire.models.neighbours import FIRST_PROBES, LARGE, PROBES, cells, nearest, probes, ranked
from wearwire.wire.errors import DataError

NEIGHBOURS = 32
# Columns with fewer values show no line, and two columns line up too easily.
FEWEST_VALUES, FEWEST_COLUMNS, MOST_COLUMNS = 8, 2, 64
FEWEST_ROWS, MOST_CLASSES = 20, 20
# A class is oversampled where this share of its rows passes a mark that few real rows do.
MADE_UP, MARKS = 0.1, np.array([2, 3, 4, 6, 9, 14, 20])
# Each pass thins the class, which brings the ends of other lines among a row's neighbours.
PASSES, CELL_ROWS, SAMPLE = 12, 4096, 5000
# How often two random directions in a plane have a cosine beyond 0.99, either way.
IN_LINE_BY_CHANCE = 0.09
NOT_FOUND = (
    "the table has been oversampled, as by SMOTE, and the added rows cannot all be found, so every "
    "figure would be too high; give the table as it was before, or --independent if every row is "
    "a real case"
)


def interpolated(X: Floats, y: Indices, numbers: Sequence[int]) -> NDArray[np.bool_] | None:
    """Which rows were made from two others, in the columns `numbers`; None in an ordinary table."""
    rng, sizes = np.random.default_rng(0), np.bincount(y)
    labels = np.flatnonzero(sizes >= FEWEST_ROWS)
    if not 2 <= len(labels) <= MOST_CLASSES or (found := _steps(X, y, numbers, rng)) is None:
        return None
    columns, middle, step = found

    def points_of(rows: Indices) -> Floats:
        points = (X if len(columns) == X.shape[1] else X.take(columns, axis=1)).take(rows, axis=0)
        points -= middle
        points[np.isnan(points)] = 0
        return points

    def probed(points: Floats, count: int = PROBES) -> Floats:
        rows = probes(len(points), rng, count)
        return _evidence(points[rows], rows, points, step)

    def beyond_rounding(points: Floats) -> bool:
        # A class may come from a file of its own, and be rounded more coarsely than the rest.
        own = np.maximum(step, [_least_step(column) for column in points[:SAMPLE].T])
        rows = probes(len(points), rng)
        moves = own * rng.choice([-3, -2, 2, 3], (len(rows), len(own)))
        return _exceeds(*(_evidence(points[rows] + by, rows, points, own) for by in (0, moves)))

    members = {label: np.flatnonzero(y == label) for label in labels}
    if len(y) > LARGE:
        first = (probed(points_of(rows), FIRST_PROBES) for rows in members.values())
        if not any(np.mean(own > MARKS[0]) >= MADE_UP for own in first):
            return None
    made = np.zeros(len(y), dtype=bool)
    if len(columns) == FEWEST_COLUMNS:
        # Rounded rows often line up in a plane, but there the added ones lie off their grid.
        off = _off_grid(X[:, columns], list(members.values()), step)
        for rows in members.values():
            if off[rows].mean() >= MADE_UP and beyond_rounding(points_of(rows)):
                made[rows] = off[rows]
        if made.any():
            return made
    evidence = {label: probed(points_of(rows)) for label, rows in members.items()}
    # Oversampling makes no class much larger than the real one that it is matched to.
    large = [label for label in labels if sizes[label] >= sizes.max() / 2]
    real = min(large, key=lambda label: evidence[label].mean())
    mark = float(np.quantile(evidence[real], 0.95))
    for label, rows in members.items():
        if not (_exceeds(evidence[label], evidence[real]) and beyond_rounding(points_of(rows))):
            continue
        for _ in range(PASSES):
            points = points_of(rows)
            for cell in cells(points, CELL_ROWS, rng):
                near = points[cell]
                made[rows[cell]] = _evidence(near, np.arange(len(near)), near, step) > mark
            before, rows = len(rows), rows[~made[rows]]
            if len(rows) > 0.99 * before:
                break
        points = points_of(rows)
        for cell in cells(points, CELL_ROWS, rng):
            made[rows[cell]] = _beside_an_earlier(points[cell], step, mark + 1)
        if len(rows) > CELL_ROWS and _exceeds(probed(points), evidence[real]):
            raise DataError(NOT_FOUND)
    if len(columns) == FEWEST_COLUMNS and not made.any():
        # In a plane, rounding hides which rows lie on a line, but not that so many do.
        matched = (members[label] for label in labels if sizes[label] >= 0.9 * sizes.max())
        shares = np.array([_in_line(points_of(rows), rng) for rows in matched])
        if (shares < 1.5 * IN_LINE_BY_CHANCE).any() and (shares > 2.2 * IN_LINE_BY_CHANCE).any():
            raise DataError(NOT_FOUND)
    return made if made.any() else None


def _in_line(points: Floats, rng: np.random.Generator) -> float:
    """How often a row's two nearest are in line with it. NaN on a curve or a coarse grid."""
    if len(points) < PROBES / 2:
        return np.nan
    points = points / (points.std(axis=0) + 1e-12)
    _, arms = ranked(points, probes(len(points), rng, 2 * PROBES), NEIGHBOURS - 1)
    lengths = np.linalg.norm(arms, axis=2)
    clear = lengths[:, 0] > 2 * max(_least_step(column) for column in points[:SAMPLE].T)
    if clear.sum() < PROBES / 2:
        return np.nan
    ways = arms[clear] / lengths[clear, :, None]
    cosines = (ways[:, 1:] * ways[:, :-1]).sum(axis=2)
    share = np.mean(np.abs(cosines[:, 0]) > 0.99)
    # A curve goes on to both sides, where SMOTE's lines are short.
    curved = np.mean(cosines[:, 8:] < -0.99) > max(share / 3.5, IN_LINE_BY_CHANCE)
    return np.nan if curved else float(share)


def _exceeds(evidence: Floats, control: Floats) -> bool:
    """Whether, at some mark, many rows pass and several times the share of the control's."""
    passing, by_chance = ((own[:, None] > MARKS).mean(axis=0) for own in (evidence, control))
    return bool((passing >= max(MADE_UP, 12 / len(evidence)) + 4 * by_chance).any())


def _steps(
    X: Floats, y: Indices, numbers: Sequence[int], rng: np.random.Generator
) -> tuple[Indices, Floats, Floats] | None:
    """The columns that can show a line, their medians, and what they are rounded to."""
    rows = rng.choice(len(X), min(len(X), SAMPLE), replace=False)
    sample, found = X[rows], []
    for column in numbers[:: max(1, len(numbers) // MOST_COLUMNS)]:
        known = sample[~np.isnan(sample[:, column]), column]
        if len(values := np.unique(known)) >= FEWEST_VALUES and len(known) > 0.9 * len(sample):
            found.append((column, np.median(known), _rounding(values)))
    if len(found) < FEWEST_COLUMNS:
        return None
    columns, middle, step = np.array(found).T
    columns = columns.astype(np.intp)
    free = _not_derived((sample[:, columns] - middle) / step, y[rows])
    return (columns[free], middle[free], step[free]) if len(free) >= FEWEST_COLUMNS else None


def _rounding(values: Floats) -> float:
    """What these sorted values are rounded to. A file may keep six significant digits, or all."""
    size = np.abs(values[[1, -2]]).max()
    digits = values / 10 ** np.floor(np.log10(size) - 9)
    if np.mean(np.abs(digits - digits.round()) > 1e-3) > MADE_UP:
        # They may have been worked out in single precision.
        return float(3e-7 * size)
    return float(max(_least_step(values), 1e-5 * size))


def _least_step(values: Floats) -> float:
    return float(min(np.diff(np.unique(values)), default=0.0))


def _off_grid(values: Floats, members: list[Indices], step: Floats) -> NDArray[np.bool_]:
    """The rows that have more digits than a class that is rounded much more coarsely than all."""
    for rows in members:
        known = values[rows[:SAMPLE]]
        known = known[~np.isnan(known).any(axis=1)]
        if ((grid := np.array([_least_step(column) for column in known.T])) > 50 * step).all():
            steps = (values - known[0]) / grid
            if not (off := (np.abs(steps - steps.round()) > 0.001).any(axis=1))[rows].any():
                return np.asarray(off)
    return np.zeros(len(values), dtype=bool)


def _not_derived(steps: Floats, y: Indices) -> Indices:
    """The columns that are not, to within rounding, a weighted sum of earlier ones.

    Degrees Celsius and Fahrenheit put every row on one line, and that shows nothing.
    """
    whole = ~np.isnan(steps).any(axis=1)
    if whole.sum() < FEWEST_ROWS + steps.shape[1]:
        return np.arange(steps.shape[1])
    rest, y, free = steps[whole], y[whole], []
    for label in np.unique(y):
        rest[y == label] -= rest[y == label].mean(axis=0)
    spread = rest.std(axis=0)
    for column in range(rest.shape[1]):
        own = rest[:, column].copy()
        if own.std() > min(1.0, 0.1 * spread[column]):
            free.append(column)
            rest -= np.outer(own, own @ rest / (own @ own))
    return np.array(free, dtype=np.intp)


def _evidence(queries: Floats, rows: Indices, points: Floats, step: Floats) -> Floats:
    """For each query, how unlikely its best line between two neighbours is; 0 without one.

    That is the length of its shorter arm. `rows` are the queries' own places among the points.
    """
    evidence = np.zeros(len(queries))
    neighbours = nearest(queries, points, NEIGHBOURS)
    # Whole numbers are often cut off where others are rounded, which doubles the error.
    slack = 0.5 + np.where(step == 1, 0.55, 0.2).sum()
    for start in range(0, len(queries), 256):
        part = slice(start, start + 256)
        arms = (points[neighbours[part]] - queries[part, None]) / step
        arms[neighbours[part] == rows[part, None]] = 0
        products = arms @ arms.transpose(0, 2, 1)
        squares = np.einsum("ijj->ij", products)
        a, b = squares[:, :, None], squares[:, None, :]
        # The squared distance to the line through two neighbours is the ratio of these sides.
        on_line = a * b - products**2 <= slack * (a + b - 2 * products)
        row, i, j = np.nonzero(on_line & (products < 0))
        lengths = _lengths(arms)
        np.maximum.at(evidence, start + row, np.minimum(lengths[row, i], lengths[row, j]))
    return evidence


def _beside_an_earlier(points: Floats, step: Floats, length: float) -> NDArray[np.bool_]:
    """The rows that were made so near to one end of their line that rounding hides the line."""
    neighbours = nearest(points, points, 4)
    close = _lengths((points[neighbours] - points[:, None]) / step) <= length
    return np.asarray((close & (neighbours < np.arange(len(points))[:, None])).any(axis=1))


def _lengths(arms: Floats) -> Floats:
    """The logs of each arm's steps of rounding, summed over the columns.

    The longest is left out, since some place on a line fits any one column.
    """
    logs = np.log(np.maximum(np.abs(arms), 1))
    return np.asarray(logs.sum(axis=2) - logs.max(axis=2))
