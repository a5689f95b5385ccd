"""Stratified assignment of rows to folds or partitions, and stratified samples."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def stratified_folds(
    codes: NDArray[Any],
    count: float,
    rng: np.random.Generator,
    groups: NDArray[np.intp] | None = None,
    start: float = 0,
) -> NDArray[np.intp]:
    """Each row's fold: at random, but with every class spread evenly.

    Rows are shuffled, sorted by class and given to the folds in turn from fold `start`. Unlike
    scikit-learn's splitters this takes a class with fewer rows than folds, and a fractional
    `count`, which makes the last fold smaller. Rows of one group (numbered from 0, with no gaps)
    stay together, and a group is sorted by the lowest class that it holds.
    """
    if groups is None:
        order = rng.permutation(len(codes))
        order = order[np.argsort(codes[order], kind="stable")]
    else:
        lowest = np.full(groups.max() + 1, codes.max())
        np.minimum.at(lowest, groups, codes)
        held = np.bincount(groups[codes == lowest[groups]], minlength=len(lowest))
        order = rng.permutation(len(lowest))
        # Groups of like size are neighbours, which evens the folds and leaves the seed a say.
        order = order[np.lexsort((-np.log2(held[order]).astype(int), lowest[order]))]
    folds = np.empty(len(order), dtype=np.intp)
    folds[order] = (np.arange(len(order)) + start) % count
    return folds if groups is None else folds[groups]


def stratified_sample(codes: NDArray[Any], size: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """About `size` rows, in order, with the classes in proportion and a few rows of each."""
    if len(codes) <= size:
        return np.arange(len(codes))
    classes = np.flatnonzero(np.bincount(codes))
    fewest = max(1, min(10, size // (2 * len(classes))))
    chosen = []
    for code in classes:
        rows = np.flatnonzero(codes == code)
        share = max(round(size * len(rows) / len(codes)), min(fewest, len(rows)))
        chosen.append(rng.choice(rows, share, replace=False))
    return np.sort(np.concatenate(chosen))


def capped_sample(codes: NDArray[Any], most: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """At most `most` rows of each class, in order. A rare class keeps all its rows."""
    members = (np.flatnonzero(codes == code) for code in range(codes.max() + 1))
    chosen = [rng.choice(rows, most, False) if len(rows) > most else rows for rows in members]
    return np.sort(np.concatenate(chosen))
