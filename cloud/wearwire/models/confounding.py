"""Whether a class can be told from a slow drift, where each class is one stretch of the rows.

No split helps there: every test row is nearer in time to the training rows of its own class. What
can be measured is how far each input moves within a stretch, where the class does not change. An
input whose classes differ by not much more than that shows nothing about them.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wearwire.features.inputs import Floats, Indices
from wearwire.models.leaks import without_spikes

BLOCKS, MOST_COLUMNS, MOST_ROWS = 20, 200, 4000
# The correlation of neighbouring blocks' means above which an input moves slowly.
SLOW = 0.45
# Drift is the spread of the blocks' means within a class, in standard deviations of its rows.
NOTICEABLE, STRONG = 0.12, 0.35
# A random walk puts two stretches about 2 drifts apart. A faint drift is common in tables of
# independent rows, and gets less benefit of the doubt than a strong one.
FAINT_REACH, STRONG_REACH = 3, 7
# The distance between classes that gives an AUC of 0.6.
SEPARATING = 0.36


def confounded_columns(X: Floats, y: Indices) -> Indices:
    """The columns whose drift could be what separates the classes, the likeliest first."""
    none = np.empty(0, dtype=np.intp)
    labels = np.flatnonzero(np.bincount(y) >= BLOCKS)
    if len(labels) < 2 or not _few_stretches(y):
        return none
    columns = np.arange(0, X.shape[1], -(-X.shape[1] // MOST_COLUMNS))
    members = [np.flatnonzero(y == label) for label in labels]
    members = [rows[:: -(-len(rows) // MOST_ROWS)] for rows in members]
    parts = [X[np.ix_(rows, columns)] for rows in members]
    if _sorted_by_an_input(parts):
        return none
    parts = np.split(_centred(np.concatenate(parts)), np.cumsum(list(map(len, parts)))[:-1])
    spread = np.sqrt(np.mean([own.var(axis=0) for own in parts], axis=0)) + 1e-9
    means = _block_means(parts) / spread
    moves = means - means.mean(axis=1, keepdims=True)
    slow = (moves[:, 1:] * moves[:, :-1]).mean(axis=(0, 1)) > SLOW * moves.var(axis=(0, 1))
    # What moves in one class alone is part of that class, so the mean is a geometric one.
    drift = np.exp(np.log(moves.std(axis=1) + 1e-9).mean(axis=0))
    distance = np.ptp(means.mean(axis=1), axis=0)
    reach = drift * np.where(drift < STRONG, FAINT_REACH, STRONG_REACH) * (drift >= NOTICEABLE)
    explained = (slow & (distance <= reach)) | _one_trend(means, _block_means(members))
    doubtful = np.square(distance) * explained
    if doubtful.sum() < max(SEPARATING**2, np.square(distance).sum() / 4):
        return none
    return columns[np.argsort(-doubtful)[: np.count_nonzero(doubtful)]]


def _few_stretches(y: Indices) -> bool:
    """Whether each class is one stretch or two, apart from a stray row here and there."""
    starts = np.flatnonzero(np.r_[True, y[1:] != y[:-1]])
    lengths = np.diff(starts, append=len(y))
    long = lengths >= np.bincount(y)[y[starts]] / 100
    stretches = np.count_nonzero(np.diff(y[starts[long]])) + 1
    classes = np.count_nonzero(np.bincount(y))
    return bool(stretches <= 2 * classes + 1 and lengths[long].sum() >= 0.9 * len(y))


def _sorted_by_an_input(parts: list[Floats]) -> bool:
    """Then that input and those that go with it move slowly too, though rows are independent."""
    rises, falls = (
        np.array([(sign * np.diff(own, axis=0) > 0).sum(axis=0) for own in parts])
        for sign in (1, -1)
    )
    one_way = (rises == 0).all(axis=0) | (falls == 0).all(axis=0)
    in_every_class = one_way & (rises + falls > 0).all(axis=0)
    # Files that were joined need not all be sorted, but then a few steps are not enough.
    in_one_class = (np.minimum(rises, falls) == 0) & (rises + falls >= BLOCKS)
    return bool(in_every_class.any() or in_one_class.any())


def _centred(values: Floats) -> Floats:
    """Each column without its spikes, and with its mean in place of missing cells."""
    values = without_spikes(values.astype(np.float64))
    known = ~np.isnan(values)
    values[~known] = 0
    return np.asarray((values - values.sum(axis=0) / known.sum(axis=0).clip(1)) * known)


def _block_means(parts: Sequence[Floats | Indices]) -> Floats:
    """By class, block and column."""
    means = [[block.mean(axis=0) for block in np.array_split(own, BLOCKS)] for own in parts]
    return np.array(means).reshape(len(parts), BLOCKS, -1)


def _one_trend(means: Floats, places: Floats) -> NDArray[np.bool_]:
    """Whether each input slopes within the classes, beyond doubt, as it does between them."""
    along, moves = (own - own.mean(axis=1, keepdims=True) for own in (places, means))
    squares = np.square(along).sum()
    within = (along * moves).sum(axis=(0, 1)) / squares
    error = (moves - within * along).std(axis=(0, 1)) / np.sqrt(squares)
    centres = places.mean(axis=1) - places.mean()
    between = (centres * means.mean(axis=1)).sum(axis=0) / (np.square(centres).sum() + 1)
    return np.asarray(
        (np.abs(within) > 4 * error) & (np.abs(within - between) < np.abs(within) / 2)
    )
