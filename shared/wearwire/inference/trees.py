"""Decision trees, forests and boosted trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wearwire.features.inputs import Floats, Indices

# Trees read float32, so larger cells are clipped.
LARGEST = 1e30
# Rows, and pairs of a row and a tree, that go at once: enough to hide numpy's calls, yet cached.
BLOCK_ROWS, PAIRS = 1 << 11, 1 << 15
# Pairs that have reached a leaf are set aside after each run of this many levels.
LEVELS_PER_RUN = 5


@dataclass(frozen=True, eq=False)
class Trees:
    """The sum of the `values` of each row's leaves. The nodes of all trees lie end to end.

    `children` is (nodes, 2) and `values` is (nodes, outputs). A leaf is its own child. A row goes
    right when its cell is above the threshold, or is missing and the node has `missing_right`.
    """

    roots: Indices
    children: Indices
    features: Indices
    thresholds: Floats
    missing_right: NDArray[np.bool_]
    values: Floats

    def __call__(self, X: Floats) -> Floats:
        return self._walk(X)

    @cached_property
    def _walk(self) -> "_Walk":
        return _Walk(self)


@dataclass(frozen=True, eq=False)
class BoostedTrees:
    """A score for each class, from its own trees; with two classes, the second's log odds."""

    by_class: Sequence[Trees]

    def __call__(self, X: Floats) -> Floats:
        return np.hstack([trees(X) for trees in self.by_class])


class _Walk:
    """Many rows step down many trees together.

    Nodes are numbered level by level, so the right child follows the left. A node's `link` is its
    right child times 2**32, less its threshold's key plus one. Adding a cell's key borrows from
    the child unless the cell is above the threshold, so one sum both compares and branches.
    """

    def __init__(self, trees: Trees) -> None:
        children, own = trees.children, np.arange(len(trees.children))
        inner = children[:, 0] != own
        if np.bincount(np.append(trees.roots, children[inner])).max() > 1:
            raise ValueError("a tree leads back into itself")
        levels = [trees.roots]
        while len(parents := levels[-1][inner[levels[-1]]]):
            levels.append(children[parents].ravel())
        order = np.concatenate(levels)
        own[order] = np.arange(len(order))
        self.count, self.depth, self.inner = len(trees.roots), len(levels) - 1, inner[order]
        # No cell is above a leaf's threshold, so a row that has arrived stays.
        keys = _keys(np.where(inner, trees.thresholds, np.inf)[order])
        self.links = ((own[children[order, 0]] + 1) << 32) - keys - 1
        self.cells = (2 * trees.features.astype(np.intp) + trees.missing_right)[order]
        self.values = trees.values[order].T.astype(np.float64, order="C")

    def __call__(self, X: Floats) -> Floats:
        sums = np.zeros((len(self.values), len(X)))
        for start in range(0, len(X), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            cells = as_cells(X[rows])
            # Each cell twice: a missing one lies below every threshold, and then above.
            keys = _keys(np.stack([np.fmax(cells, -np.inf), np.fmin(cells, np.inf)], axis=2))
            group = PAIRS // len(keys)
            for first in range(0, self.count, group):
                leaves = self._leaves(keys, np.arange(first, min(first + group, self.count)))
                sums[:, rows] += self.values.take(leaves, axis=1).sum(axis=1)
        return sums.T

    def _leaves(self, keys: Indices, roots: Indices) -> Indices:
        leaves = node = np.repeat(roots, len(keys))
        starts = np.tile(np.arange(len(keys)) * keys[0].size, len(roots))
        walking = np.arange(len(node))
        for level in range(1, self.depth + 1):
            places = self.cells.take(node)
            places += starts
            node = self.links.take(node)
            node += keys.take(places)
            node >>= 32
            if level % LEVELS_PER_RUN == 0 and level < self.depth:
                leaves[walking] = node
                going = np.flatnonzero(self.inner.take(node))
                node, starts, walking = node.take(going), starts.take(going), walking.take(going)
                if not len(node):
                    break
        leaves[walking] = node
        return leaves.reshape(len(roots), -1)


def as_cells(X: Floats) -> Floats:
    cells: Floats = np.clip(X, -LARGEST, LARGEST).astype(np.float32)
    return cells


def _keys(numbers: Floats) -> Indices:
    """Integers in the order of these float32 numbers: each one's bits, with its sign."""
    bits = numbers.astype(np.float32, copy=False).view(np.int32)
    keys: Indices = (np.sign(bits) * (bits & 0x7FFFFFFF)).astype(np.int64)
    return keys
