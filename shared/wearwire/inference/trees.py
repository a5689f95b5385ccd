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
LEVELS_PER_RUN = 4
# A tree's top has at most this many splits, so that its exits are the bits of one integer.
TOP_SPLITS = 63
# The tops cost time for each column that they read, and room for each pair of a split and a tree.
MOST_TOP_COLUMNS, MOST_MASKS = 48, 1 << 20
# Masks that are combined at once.
BLOCK_MASKS = 1 << 17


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
    """Many rows step down many trees together, from where they leave the trees' tops.

    Nodes are numbered level by level from those exits, so the right child follows the left. A
    node's `link` is its right child times 2**32, less its threshold's key plus one. Adding a cell's
    key borrows from the child unless the cell is above the threshold, so one sum both compares and
    branches.
    """

    def __init__(self, trees: Trees) -> None:
        children, own = trees.children, np.arange(len(trees.children))
        inner = children[:, 0] != own
        if np.bincount(np.append(trees.roots, children[inner])).max() > 1:
            raise ValueError("a tree leads back into itself")
        self.tops = _Tops(trees, _top_splits(trees, inner))
        levels = _levels(children, self.tops.exits, inner)
        order = np.concatenate(levels)
        own[order] = np.arange(len(order))
        self.depth, self.inner = len(levels) - 1, inner[order]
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
            exits, group = self.tops(cells).T, PAIRS // len(cells)
            if self.depth:
                # Each cell twice: a missing one lies below every threshold, and then above.
                keys = _keys(np.stack([np.fmax(cells, -np.inf), np.fmin(cells, np.inf)], axis=2))
            for first in range(0, len(exits), group):
                some = slice(first, first + group)
                nodes = np.add(self.tops.first_exits[some, None], exits[some], order="C")
                if self.depth:
                    self._descend(nodes, keys)
                sums[:, rows] += self.values.take(nodes, axis=1).sum(axis=1)
        return sums.T

    def _descend(self, nodes: Indices, keys: Indices) -> None:
        """Move `nodes`, which is (trees, rows), down to the rows' leaves."""
        leaves = node = nodes.reshape(-1)
        starts = np.tile(np.arange(len(keys)) * keys[0].size, len(nodes))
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


class _Tops:
    """Takes rows past the top splits of all trees at once (QuickScorer, Lucchese et al. 2015).

    The nodes just below a tree's top are its `exits`, and the bits of a mask, from left to right.
    A split that sends a row right rules out the exits on its left, and the row takes the first that
    no split rules out. `masks` holds what a cell rules out in each tree. For each column it has a
    line for each span between the column's thresholds, and then one for a missing cell.
    """

    def __init__(self, trees: Trees, top: NDArray[np.bool_]) -> None:
        children, levels = trees.children, _levels(trees.children, trees.roots, top)
        # The number of exits under each node, and the place in `exits` of the first.
        under, first = _ends_under(children, levels, top), np.zeros(len(top), np.intp)
        first[trees.roots] = self.first_exits = np.cumsum(under[trees.roots]) - under[trees.roots]
        for level in levels:
            splits = level[top[level]]
            left, right = children[splits].T
            first[left], first[right] = first[splits], first[splits] + under[left]
        nodes = np.concatenate(levels)
        splits, exits = nodes[top[nodes]], nodes[~top[nodes]]
        self.exits = exits[first[exits].argsort()]

        tree = self.first_exits.searchsorted(first[splits], "right") - 1
        dtype = np.min_scalar_type(2 ** int(under.max()) - 1)
        on_left = (1 << under[children[splits, 0]].astype(dtype)) - 1
        on_left <<= (first[splits] - self.first_exits[tree]).astype(dtype)
        self.columns, column = np.unique(trees.features[splits], return_inverse=True)
        # Each column's keys have a range of their own, so one search finds every cell's line.
        self.offsets = np.arange(len(self.columns))[:, None] << 32
        thresholds = self.offsets[column, 0] + _keys(trees.thresholds[splits])
        last_two = self.offsets + _keys(np.array([np.inf, np.nan]))
        self.bounds = np.union1d(thresholds, last_two)
        self.masks = np.zeros((len(self.bounds), len(trees.roots)), dtype)
        np.bitwise_or.at(self.masks, (self.bounds.searchsorted(thresholds) + 1, tree), on_left)
        missing = self.bounds.searchsorted(last_two[:, 1])
        for lines in np.split(self.masks, missing + 1):
            np.bitwise_or.accumulate(lines[:-1], out=lines[:-1])
        np.bitwise_or.at(self.masks, (missing[column], tree), on_left * trees.missing_right[splits])

    def __call__(self, cells: Floats) -> NDArray[np.uint8]:
        """(rows, trees): which of the tree's exits the row takes."""
        taken = np.zeros((len(cells), self.masks.shape[1]), np.uint8)
        if not len(self.columns):
            return taken
        read = cells.T[self.columns]
        # NaN comes with any sign and bits, and needs one key.
        read[np.isnan(read)] = np.nan
        lines = self.bounds.searchsorted(_keys(read) + self.offsets)
        size = max(1, BLOCK_MASKS // (len(read) * taken.shape[1]))
        for start in range(0, len(cells), size):
            rows = slice(start, start + size)
            ruled_out = np.bitwise_or.reduce(self.masks.take(lines[:, rows], axis=0))
            np.bitwise_count(ruled_out & ~(ruled_out + 1), out=taken[rows])
        return taken


def _top_splits(trees: Trees, inner: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Each tree's splits with the most leaves under them, or none where tops would not pay."""
    children, count = trees.children, len(trees.roots)
    levels, tree = _levels(children, trees.roots, inner), np.zeros(len(inner), np.intp)
    tree[trees.roots] = np.arange(count)
    for level in levels:
        tree[children[level]] = tree[level, None]
    splits, leaves = np.flatnonzero(inner), _ends_under(children, levels, inner)
    splits = splits[np.argsort(tree[splits] * len(inner) - leaves[splits])]
    rank = np.arange(len(splits)) - tree[splits].searchsorted(tree[splits])
    splits, top = splits[rank < TOP_SPLITS], np.zeros_like(inner)
    columns = np.unique(trees.features[splits])
    top[splits] = len(columns) <= MOST_TOP_COLUMNS and len(splits) * count <= MOST_MASKS
    return top


def _levels(children: Indices, roots: Indices, split: NDArray[np.bool_]) -> list[Indices]:
    """The nodes level by level, going on below those that are `split`."""
    levels = [roots]
    while len(parents := levels[-1][split[levels[-1]]]):
        levels.append(children[parents].ravel())
    return levels


def _ends_under(children: Indices, levels: list[Indices], split: NDArray[np.bool_]) -> Indices:
    """How many nodes that are not `split` lie at or under each node of these levels."""
    ends = np.ones(len(split), np.intp)
    for level in reversed(levels):
        parents = level[split[level]]
        ends[parents] = ends[children[parents]].sum(axis=1)
    return ends


def as_cells(X: Floats) -> Floats:
    cells: Floats = np.clip(X, -LARGEST, LARGEST).astype(np.float32)
    return cells


def _keys(numbers: Floats) -> Indices:
    """Integers in the order of these float32 numbers: each one's bits, with its sign."""
    bits = numbers.astype(np.float32, copy=False).view(np.int32)
    keys: Indices = (np.sign(bits) * (bits & 0x7FFFFFFF)).astype(np.int64)
    return keys
