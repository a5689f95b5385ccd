"""Groups of rows that are one case seen several times, where no column says so.

Two kinds are sought: rows that are equal in several columns, as a person's visits are in age, sex
and height, and rows that are nearly equal in all, as copies with jitter are. One rule judges both.
Such rows must be commoner than chance makes them, and must share their label far more often than
rows that are only a little less alike. A real effect fades gradually with distance, and does not
pass. The groups must also be small beside their class, or they are its clusters.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from math import isqrt
from typing import NamedTuple

import numpy as np

from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.models.leaks import differ_by_chance
from wearwire.models.loose_copies import neighbourhoods
from wearwire.models.neighbours import (
    FIRST_PROBES,
    LARGE,
    PROBES,
    SURE,
    cells,
    of_each_class,
    squared_distances,
)

# Twins differ in class at most this many times as often as the rows that are next most alike.
DIFFER = 0.7
# A row's group holds on average at most this share of its class.
SMALL = 0.15
FEWEST_ROWS, SAMPLE = 40, 5000
KEY_COLUMNS, FIRST_COLUMNS, LONGEST_KEY, MANY_VALUES = 24, 8, 8, 8
NEAR_COLUMNS, TREES, CELL_ROWS = 64, 3, 512
# Squared distances are counted in bins, each 2**(1/4) times the last.
BINS_A_DOUBLING, BINS = 4, 96


class Twins(NamedTuple):
    """Each row's group, and what makes a group, as the start of a sentence."""

    groups: Indices
    cause: str


def find_twins(X: Floats, y: Indices, inputs: Inputs) -> Twins | None:
    """None in a table of independent rows."""
    if len(y) < FEWEST_ROWS or not np.ptp(y):
        return None
    rng = np.random.default_rng(0)
    people, copies = _people(X, y, inputs, rng), _near_copies(X, y, rng)
    if people is None or copies is None:
        return people or copies
    firsts = [np.unique(own.groups, return_index=True)[1][own.groups] for own in (people, copies)]
    both = _components([(np.arange(len(y)), first) for first in firsts], len(y))
    wider = min(people, copies, key=lambda own: own.groups.max())
    return Twins(both, wider.cause) if _are_small(both, y) else wider


def _are_small(groups: Indices, y: Indices) -> bool:
    _, own, size = np.unique(groups * (y.max() + 1) + y, return_inverse=True, return_counts=True)
    rows = np.bincount(y)
    small = np.bincount(y, size[own]) <= SMALL * np.square(rows)
    # A class of a few stray rows has no say.
    return bool(small[rows >= min(FEWEST_ROWS / 2, rows.max() / 4)].all())


def _codes(values: Floats | Indices) -> Indices:
    return np.unique(values, return_inverse=True)[1]


def _joint_codes(columns: Sequence[Indices]) -> Indices:
    """Equal where all the columns are, and in their order, with the last column the least."""
    codes: Indices = np.zeros(len(columns[0]), dtype=np.intp)
    for column in columns:
        codes = _codes(codes * (column.max() + 1) + column)
    return codes


def _equal_pairs(codes: Indices) -> float:
    ordered = np.sort(codes)
    sizes = np.diff(np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1], True]))
    return float(sizes @ (sizes - 1) / 2)


def _people(X: Floats, y: Indices, inputs: Inputs, rng: np.random.Generator) -> Twins | None:
    """Rows that are equal in a few columns, which together work as a key."""
    # However long the table, this many rows hold about 500 pairs if everyone came twice.
    rows = rng.choice(len(y), min(len(y), max(SAMPLE, isqrt(1000 * len(y)))), replace=False)
    sample, pairs = X[rows], len(rows) * (len(rows) - 1) / 2
    # Cells go missing together, so a column with many gaps identifies nobody.
    whole = np.flatnonzero(np.isnan(sample).mean(axis=0) < 0.2)
    whole = np.unique(np.r_[whole[:NEAR_COLUMNS], whole[-NEAR_COLUMNS:]])
    codes = {int(column): _codes(sample[:, column]) for column in whole}
    shares = {column: _equal_pairs(own) / pairs for column, own in codes.items()}
    # A person's own column leaves few values without a repeat, whatever the number of its values.
    least = max(10, len(rows) ** 2 / len(y) / 20) / pairs
    varied = sorted((c for c in codes if least <= shares[c] < 0.95), key=shares.__getitem__)
    shares = {c: shares[c] for c in varied[:KEY_COLUMNS]}
    scales = [c for c in shares if shares[c] < 1 / MANY_VALUES and inputs.categories[c] is None]
    keys = _keys(codes, shares, scales[:FIRST_COLUMNS])
    scored = [(_key_evidence([codes[c] for c in key], y[rows]), key) for key in keys]
    evidence, key = max(scored, default=(0, ()))
    if evidence < SURE:
        return None
    groups = _joint_codes([_codes(X[:, column]) for column in key])
    *others, last = (repr(inputs.names[column]) for column in key)
    cause = f"Rows with the same {', '.join(others)} and {last} seem to be one person's"
    return Twins(groups, cause) if _are_small(groups, y) else None


def _keys(
    codes: dict[int, Indices], shares: dict[int, float], starts: list[int]
) -> Iterator[tuple[int, ...]]:
    """Sets of columns, each grown by the column that its equal rows share most beyond chance.

    `shares` holds the chance that two rows are equal in each column.
    """

    @cache
    def joint(key: tuple[int, ...]) -> Indices:
        return _joint_codes([codes[column] for column in key])

    met = set()
    for start in starts:
        key: tuple[int, ...] = (start,)
        while len(key) < min(LONGEST_KEY, len(shares)):
            own, excess = joint(key), {}
            pairs = _equal_pairs(own)
            for column in shares.keys() - key:
                expected = pairs * shares[column]
                found = _equal_pairs(own * len(own) + codes[column])
                excess[column] = (found - expected) / np.sqrt(expected * (1 - shares[column]) + 1)
            best = max(excess, key=excess.__getitem__)
            if excess[best] < SURE or (key := tuple(sorted((*key, best)))) in met:
                break
            met.add(key)
            yield key


def _key_evidence(key: list[Indices], y: Indices) -> float:
    """How surely rows with one key share their class more than those whose keys are a step apart.

    It is the least over the columns that have many values, and 0 where the difference is small.
    """
    evidence, classes = [], y.max() + 1
    # One column that settles the others, as a hospital does its region, is no key of several.
    if _joint_codes(key).max() == max(column.max() for column in key):
        return 0.0
    if not _repeats_within_classes(key, y):
        return 0.0
    for last in (n for n, column in enumerate(key) if column.max() + 1 >= MANY_VALUES):
        others = _joint_codes(key[:last] + key[last + 1 :])
        cell = _joint_codes([others, key[last]])
        counts = np.bincount(cell * classes + y, minlength=(cell.max() + 1) * classes)
        counts = counts.reshape(-1, classes)
        size, beside = counts.sum(axis=1), np.empty(len(counts), dtype=np.intp)
        beside[cell] = others
        own = np.flatnonzero(size > 1)
        if len(own) < 2:
            return 0.0
        # The next cell, unless only the one before is equal in the other columns.
        onward = np.r_[beside[1:] == beside[:-1], False][own] | (own == 0)
        near, weights = np.where(onward, own + 1, own - 1), size[own] - 1
        within = 1 - (counts[own] * (counts[own] - 1)).sum(axis=1) / (size[own] * weights)
        between = 1 - (counts[own] * counts[near]).sum(axis=1) / (size[own] * size[near])
        inner, outer = (np.average(differ, weights=weights) for differ in (within, between))
        if inner > DIFFER * outer or outer - inner < 0.2 * differ_by_chance(y):
            return 0.0
        evidence.append((outer - inner) * np.sqrt(weights.sum() / outer))
    return float(min(evidence, default=0.0))


def _repeats_within_classes(key: list[Indices], y: Indices) -> bool:
    """Whether a class's rows share the key more often than its own values make them by chance.

    Healthy people's values are few and alike, which makes none of them one person.
    """
    found = expected = 0.0
    for label in np.flatnonzero(np.bincount(y) > 1):
        own = [column[y == label] for column in key]
        pairs = len(own[0]) * (len(own[0]) - 1) / 2
        found += _equal_pairs(_joint_codes(own))
        expected += pairs * float(np.prod([_equal_pairs(column) / pairs for column in own]))
    return expected < DIFFER * found


def _near_copies(X: Floats, y: Indices, rng: np.random.Generator) -> Twins | None:
    """Rows that lie close together, with every column scaled to the same spread."""
    points = _standardized(X[:, :: -(-X.shape[1] // NEAR_COLUMNS)], rng)
    if not points.size:
        return None
    close = _within_a_radius(points, y, rng)
    groups = np.arange(len(y)) if close is None else close
    firsts = np.unique(groups, return_index=True)[1]
    wider = neighbourhoods(points if close is None else points[firsts], y[firsts], rng)
    if wider is not None and _are_small(wider[groups], y):
        cause = "A row's nearest few share its class far more than the next do, as copies would"
        return Twins(wider[groups], cause)
    cause = f"{len(y) - len(firsts):,} of {len(y):,} rows nearly repeat another"
    return None if close is None else Twins(close, cause)


def _within_a_radius(points: Floats, y: Indices, rng: np.random.Generator) -> Indices | None:
    if len(y) > LARGE and not _radii(points, y, of_each_class(y, FIRST_PROBES, rng), SURE / 2.5):
        return None
    for radius in _radii(points, y, of_each_class(y, PROBES, rng), SURE):
        if _are_small(groups := _linked(points, radius, rng), y):
            return groups
    return None


def _standardized(X: Floats, rng: np.random.Generator) -> Floats:
    sample = X[rng.choice(len(X), min(len(X), SAMPLE), replace=False)]
    varies = np.fmax.reduce(sample) > np.fmin.reduce(sample)
    sample = sample[:, varies]
    spread = np.nanstd(sample, axis=0)
    # A few spikes would shrink all the other differences in their column to nothing.
    central = np.nanstd(sample.clip(*np.nanquantile(sample, [0.01, 0.99], axis=0)), axis=0)
    points = X[:, varies] - np.nanmean(sample, axis=0)
    points /= np.where(central > 1e-6 * spread, central, spread)
    points[np.isnan(points)] = 0
    return np.asarray(points.clip(-30, 30, out=points), np.float32, order="C")


def _radii(points: Floats, y: Indices, probed: Indices, sure: float) -> list[float]:
    """The squared radii that hold twins and little else: the best, and then smaller ones."""
    rng, top = np.random.default_rng(0), 2.0 * points.shape[1]
    edges = top * 2 ** ((np.arange(BINS + 1) - BINS) / BINS_A_DOUBLING)
    pairs, differ = np.zeros((2, BINS + 1))
    for row, other, squares in _closest(points, probed):
        # Exact copies are judged by `copy_groups`, since a table of a few codes is full of them.
        kept = (points[row] != points[other]).any(axis=1)
        bins = edges.searchsorted(squares[kept]).clip(max=BINS)
        pairs += np.bincount(bins, minlength=BINS + 1)
        differ += np.bincount(bins, (y[row] != y[other])[kept], minlength=BINS + 1)
    pairs, differ = pairs.cumsum(), differ.cumsum()
    # Each radius is set against as many pairs again, those that come next.
    beyond = np.maximum(pairs, 200)
    outer = (np.interp(pairs + beyond, pairs, differ) - differ) / beyond
    inner = differ / np.maximum(pairs, 1)
    evidence = (outer - inner) * np.sqrt(np.minimum(pairs, len(probed)) / (outer + 1e-9))
    passing = (pairs + beyond <= pairs[-1]) & (inner <= DIFFER * outer) & (evidence >= sure)
    passing &= outer - inner >= 0.2 * np.mean(1 - np.bincount(y)[y[probed]] / len(y))
    if not passing.any():
        return []
    shuffled = np.column_stack([rng.permutation(column) for column in points.T])
    by_chance = np.concatenate([squares for _, _, squares in _closest(shuffled, probed)])
    passing &= pairs >= 2 * np.sort(by_chance).searchsorted(edges, "right")
    if not passing.any():
        return []
    # Pairs that differ in class show how many are strangers. Each costs half of what a twin gains.
    gain = np.where(passing, pairs - 1.5 * differ / (outer + 1e-9), -np.inf)
    level = np.flatnonzero(gain >= gain.max() - 0.005 * abs(gain.max()))
    best = level[len(level) // 2]
    return [float(edges[n]) for n in range(best, -1, -1) if passing[n]][:4]


def _closest(points: Floats, probed: Indices) -> Iterator[tuple[Indices, Indices, Floats]]:
    """The closest pairs of a probed row and another: both rows, and their squared distance."""
    share = min(0.25, 400 / len(points))
    limit = None
    for start, squares in squared_distances(points[probed], points):
        if limit is None:
            limit = np.quantile(squares.ravel()[:: max(1, squares.size // 500_000)], share)
        row, other = np.divmod(np.flatnonzero(squares <= limit), len(points))
        apart = probed[start + row] != other
        yield probed[start + row][apart], other[apart], squares[row, other][apart]


def _linked(points: Floats, radius: float, rng: np.random.Generator) -> Indices:
    """A group for each row, shared with every row that steps of this squared length can reach."""
    links, size = [], CELL_ROWS if len(points) > SAMPLE else SAMPLE
    for _ in range(TREES if len(points) > size else 1):
        for cell in cells(points, size, rng):
            own = points[cell] - points[cell].mean(axis=0)
            for start, squares in squared_distances(own, own):
                # A link to the first and the last row in reach is enough to join a group.
                near, rows = squares <= radius, cell[start : start + len(squares)]
                np.fill_diagonal(near[:, start:], True)
                links.append((rows, cell[near.argmax(axis=1)]))
                links.append((rows, cell[::-1][near[:, ::-1].argmax(axis=1)]))
    return _components(links, len(points))


def _components(links: list[tuple[Indices, Indices]], rows: int) -> Indices:
    # `inspect` imports this module, and needs no SciPy.
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = tuple(np.concatenate(links, axis=1))
    graph = coo_array((np.ones(len(ends[0]), dtype=bool), ends), shape=(rows, rows))
    return np.asarray(connected_components(graph, directed=False)[1], dtype=np.intp)
