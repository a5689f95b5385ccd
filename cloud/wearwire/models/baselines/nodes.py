"""Two ways to sum many trees' leaves for each row, in numpy alone.

Both take the nodes of all trees end to end. Each child comes after its parent, a leaf is its own
child, and a row goes right when its cell is above the threshold.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearwire.features.inputs import Floats, Indices

# Pairs of a row and a tree that are handled at once: enough to hide numpy's calls, yet cached.
PAIRS = 1 << 14
MASK_LEAVES, MASK_FEATURES, MASK_CELLS = 32, 64, 1 << 20


class Nodes(NamedTuple):
    """`children` is (nodes, 2) and `values` is (nodes, outputs)."""

    roots: Indices
    children: Indices
    features: Indices
    thresholds: Floats
    missing_right: NDArray[np.bool_]
    values: Floats


def summer(nodes: Nodes) -> "Masks | Walk":
    """The quicker way for these trees."""
    own = np.arange(len(nodes.children))[:, None]
    inner = np.asarray((nodes.children > own).all(axis=1))
    if not (inner | (nodes.children == own).all(axis=1)).all():
        raise ValueError("a tree leads back into itself")
    small = np.diff(nodes.roots, append=len(own)).max() < 2 * MASK_LEAVES
    if small and inner.sum() * len(nodes.roots) <= MASK_CELLS:
        read = np.unique(nodes.features[inner])
        if len(read) <= MASK_FEATURES:
            return Masks(nodes, inner, read)
    return Walk(nodes)


class Walk:
    """Many rows step down many trees together."""

    def __init__(self, nodes: Nodes) -> None:
        # A node goes by twice its number, so that adding 1 for "right" finds its child.
        self.roots, self.children = 2 * nodes.roots, 2 * nodes.children.astype(np.intp).ravel()
        self.cells = np.repeat(2 * nodes.features.astype(np.intp) + nodes.missing_right, 2)
        self.thresholds, self.values = np.repeat(nodes.thresholds, 2), nodes.values

    def __call__(self, X: Floats) -> Floats:
        sums = np.zeros((len(X), self.values.shape[1]))
        for start in range(0, len(X), PAIRS // 2):
            rows = slice(start, start + PAIRS // 2)
            # Each cell twice: a missing one lies below every threshold, and then above.
            cells = np.stack([np.fmax(X[rows], -np.inf), np.fmin(X[rows], np.inf)], axis=2)
            group = max(1, PAIRS // len(cells))
            for first in range(0, len(self.roots), group):
                leaves = self._leaves(cells, self.roots[first : first + group])
                sums[rows] += self.values.take(leaves, axis=0).sum(axis=0, dtype=np.float64)
        return sums

    def _leaves(self, cells: Floats, roots: Indices) -> Indices:
        leaves = node = np.repeat(roots, len(cells))
        starts = np.tile(np.arange(len(cells)) * cells[0].size, len(roots))
        walking = np.arange(len(node))
        while len(node):
            for _ in range(6):
                places = self.cells.take(node)
                places += starts
                node = self.children.take(node + (cells.take(places) > self.thresholds.take(node)))
            leaves[walking] = node
            going = np.flatnonzero(self.children.take(node) != node)
            node, starts, walking = node.take(going), starts.take(going), walking.take(going)
        return leaves.reshape(len(roots), -1) // 2


class Masks:
    """For small trees: each leaf is a bit, and each test that says "right" clears its left side.

    The lowest bit that is left is the row's leaf (Lucchese et al. 2015, QuickScorer). A feature's
    tests are combined ahead of time, so a row costs one look-up for each feature, not each node.
    """

    def __init__(self, nodes: Nodes, inner: NDArray[np.bool_], read: Indices) -> None:
        splits, count = np.flatnonzero(inner), len(nodes.roots)
        families = np.column_stack([splits, nodes.children[splits]]).tolist()
        leaves, first = [1] * len(inner), [0] * len(inner)
        for node, left, right in reversed(families):
            leaves[node] = leaves[left] + leaves[right]
        for node, left, right in families:
            first[left], first[right] = first[node], first[node] + leaves[left]
        below, bit = np.array(leaves), np.array(first)
        tree = nodes.roots.searchsorted(np.arange(len(inner)), "right") - 1
        masks = ~(((1 << below[nodes.children[:, 0]]) - 1) << bit).astype(np.uint32)

        self.values = np.zeros((nodes.values.shape[1], count * MASK_LEAVES))
        self.values[:, (tree * MASK_LEAVES + bit)[~inner]] = nodes.values[~inner].T
        self.starts = np.arange(count) * MASK_LEAVES - 1
        self.tables: list[tuple[int, Floats, NDArray[Any]]] = []
        for feature in read.tolist():
            own = splits[nodes.features[splits] == feature]
            steps, rank = np.unique(nodes.thresholds[own], return_inverse=True)
            table = np.full((len(steps) + 2, count), ~np.uint32(0))
            np.bitwise_and.at(table, (rank + 1, tree[own]), masks[own])
            np.bitwise_and.accumulate(table[:-1], out=table[:-1])
            # NaN sorts after infinity, and so finds the last line.
            own = own[nodes.missing_right[own]]
            np.bitwise_and.at(table[-1], tree[own], masks[own])
            self.tables.append((feature, np.append(steps, np.float32(np.inf)), table))

    def __call__(self, X: Floats) -> Floats:
        sums = np.empty((len(self.values), len(X)))
        size = max(1, 4 * PAIRS // len(self.starts))
        for start in range(0, len(X), size):
            rows = X[start : start + size]
            bits = np.full((len(rows), len(self.starts)), ~np.uint32(0))
            for feature, steps, table in self.tables:
                bits &= table.take(steps.searchsorted(rows[:, feature]), axis=0)
            leaves = np.bitwise_count(bits ^ (bits - 1)) + self.starts
            sums[:, start : start + size] = self.values.take(leaves, axis=1).sum(axis=2)
        return sums.T
