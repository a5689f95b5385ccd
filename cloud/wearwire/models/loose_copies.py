"""Copies that were moved so far that no radius parts them from unrelated rows.

They still show when each row's neighbours are ranked. The first few are unduly near and share the
row's class, and then agreement drops at once. Under a real effect it fades from rank to rank.
"""

import numpy as np

from wearwire.features.inputs import Floats, Indices
from wearwire.models.leaks import differ_by_chance
from wearwire.models.neighbours import (
    FIRST_PROBES,
    LARGE,
    PROBES,
    SURE,
    cells,
    of_each_class,
    ranked,
)

# About how many copies a row may have. Each is set against `RANKS` times as many neighbours.
COPIES, RANKS = (5, 2), 16
# A neighbourhood has room for the copies of this many rows.
ROOM = 5
# Clustering takes the square of the rows that it sees at once.
CELL_ROWS, LARGE_CELL_ROWS = 5000, 2000


def neighbourhoods(points: Floats, y: Indices, rng: np.random.Generator) -> Indices | None:
    """A small, compact group for each row, which holds most of its copies. None without copies."""
    large = len(y) > LARGE
    if large and not _copies(points, y, of_each_class(y, 2 * FIRST_PROBES, rng), SURE / 2.5):
        return None
    probed = of_each_class(y, PROBES * (2 if large else 4), rng)
    if not (copies := _copies(points, y, probed, SURE)):
        return None
    # `inspect` imports this module, and needs no SciPy.
    from scipy.cluster.hierarchy import fcluster, ward

    leaders = np.empty(len(y), dtype=np.intp)
    for cell in cells(points, LARGE_CELL_ROWS if large else CELL_ROWS, rng):
        leaders[cell] = cell[fcluster(ward(points[cell]), len(cell) // (ROOM * copies), "maxclust")]
    return np.unique(leaders, return_inverse=True)[1]


def _copies(points: Floats, y: Indices, probed: Indices, sure: float) -> int:
    """About how many copies each row has, or 0."""
    near, arms = ranked(points, probed, RANKS * max(COPIES))
    squares = np.square(arms).sum(axis=2)
    # Exact copies are judged by `copy_groups`, since a table of a few codes is full of them.
    if (apart := squares[:, 0] > 0).mean() < 0.8:
        return 0
    agree, logs = y[near[apart]] == y[probed[apart], None], np.log(squares[apart]).mean(axis=0)
    # Among unrelated rows, in any number of columns, `logs` rise evenly with these sums.
    even = np.cumsum(np.r_[0, 1 / np.arange(1, len(logs))])

    def growth(first: int, last: int) -> float:
        return float((logs[last - 1] - logs[first - 1]) / (even[last - 1] - even[first - 1]))

    for n in (n for n in COPIES if RANKS * n <= len(logs)):
        ranks = np.s_[:n, 2 * n : 4 * n, RANKS * n // 2 : RANKS * n]
        first, soon, late = (agree[:, own].mean(axis=1) for own in ranks)
        drop = first - soon
        least = sure * drop.std() / np.sqrt(len(drop)), 0.1 * differ_by_chance(y)
        sudden = drop.mean() > max(2.5 * np.mean(soon - late), *least)
        if sudden and growth(n // 2, 2 * n) > 1.1 * growth(4 * n, RANKS * n):
            return n
    return 0
