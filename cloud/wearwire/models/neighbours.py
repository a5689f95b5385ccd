"""Near neighbours among a table's rows, at a cost that grows no faster than the table."""

from collections.abc import Iterator

import numpy as np

from wearwire.features.inputs import Floats, Indices

# A probe measures the distance from one row to all the others. So a large table gets a first
# look with a few of them, and the rest only if that shows something.
LARGE, FIRST_PROBES, PROBES = 20_000, 32, 300
# A finding must be this many standard deviations beyond chance.
SURE = 4
_CHUNK_DISTANCES = 1 << 22


def probes(rows: int, rng: np.random.Generator, count: int = PROBES) -> Indices:
    """The rows whose neighbours are looked at."""
    return rng.choice(rows, min(count, rows), replace=False)


def of_each_class(y: Indices, count: int, rng: np.random.Generator) -> Indices:
    """Rows to probe. Often the rare class alone has been copied."""
    members = [np.flatnonzero(y == label) for label in np.flatnonzero(np.bincount(y))]
    each = -(-count // len(members))
    return np.concatenate([rows[probes(len(rows), rng, each)] for rows in members])


def squared_distances(queries: Floats, points: Floats) -> Iterator[tuple[int, Floats]]:
    """Matrices of some queries by all the points, each after the position of its first query."""
    norms, step = np.einsum("ij,ij->i", points, points), max(16, _CHUNK_DISTANCES // len(points))
    for start in range(0, len(queries), step):
        own = queries[start : start + step]
        squares = (-2 * own) @ points.T
        squares += norms
        squares += np.einsum("ij,ij->i", own, own)[:, None]
        yield start, squares


def nearest(queries: Floats, points: Floats, count: int) -> Indices:
    """Each query's `count` nearest points, in any order."""
    count = min(count, len(points))
    parts = (part for _, part in squared_distances(queries, points))
    if len(points) <= LARGE:
        return np.concatenate([part.argpartition(count - 1)[:, :count].copy() for part in parts])
    found = []
    for squares in (row for part in parts for row in part):
        # The nearest of a sample bound the nearest of all, which spares ordering the rest.
        near = np.flatnonzero(squares <= np.partition(squares[::64], count)[count])
        found.append(near[squares[near].argpartition(count - 1)[:count]])
    return np.array(found)


def ranked(points: Floats, rows: Indices, count: int) -> tuple[Indices, Floats]:
    """The `count` neighbours of each of these rows, nearest first, and the vectors to them."""
    near = nearest(points[rows], points, count + 1)
    arms = points[near] - points[rows, None]
    # The nearest of all is the row itself.
    order = np.square(arms).sum(axis=2).argsort()[:, 1:]
    return np.take_along_axis(near, order, 1), np.take_along_axis(arms, order[..., None], 1)


def cells(points: Floats, size: int, rng: np.random.Generator) -> Iterator[Indices]:
    """Compact sets of at most `size` rows: the leaves of a random projection tree.

    Rows that are very close nearly always share a leaf, and another tree mends most of the rest.
    """
    waiting = [np.arange(len(points))]
    while waiting:
        rows = waiting.pop()
        if len(rows) <= size:
            yield rows
            continue
        own = points.take(rows, axis=0)
        a, b = rng.integers(len(rows), size=2)
        order = (own @ (own[a] - own[b])).argpartition(half := len(rows) // 2)
        waiting += [rows[order[:half]], rows[order[half:]]]
