"""Signs in a table itself that shuffled folds would put near-twins on both sides of a split."""

import numpy as np
from numpy.typing import NDArray

# Both signs are read from a bounded sample, since every training fold asks for them again.
PAIRS = 2000
COLUMNS = 200
SAMPLE = 5000

STRONG, MODERATE = 0.6, 0.2
# A row is distinctive when chance would give it fewer twins than this.
RARE = 0.02


def neighbour_correlation(X: NDArray[np.floating], y: NDArray[np.integer]) -> float | None:
    """How alike neighbouring rows of one class are, or None where their order means nothing.

    Class means are removed first, so a table that is merely sorted by class shows nothing.
    Sorting by a feature makes that one feature smooth, so a few smooth features count only
    where the label comes in runs as well. So does a moderate likeness in most features, as where
    each person's rows stand together and no column says whose they are.
    """
    same = np.flatnonzero(y[1:] == y[:-1])
    if len(same) < 10:
        return None
    first = same[:: -(-len(same) // PAIRS)]
    rows = np.concatenate([first, first + 1])
    values = without_spikes(X[rows][:, :: -(-X.shape[1] // COLUMNS)].astype(np.float64))
    known = ~np.isnan(values)
    values[~known] = 0
    scale = np.abs(values).max(axis=0)
    values /= np.where(scale > 0, scale, 1)
    labels = y[rows]
    for label in np.unique(labels):
        own = labels == label
        values[own] -= values[own].sum(axis=0) / np.maximum(known[own].sum(axis=0), 1)
    both = known[: len(first)] & known[len(first) :]
    a, b = values[: len(first)] * both, values[len(first) :] * both
    spread = np.sqrt((a * a).sum(axis=0) * (b * b).sum(axis=0))
    varies = spread > 1e-20
    correlation = (a * b).sum(axis=0)[varies] / spread[varies]
    significant = correlation > 4 / np.sqrt(both.sum(axis=0)[varies])
    strong, moderate = (significant & (correlation > least) for least in (STRONG, MODERATE))
    runs, half = in_runs(y), max(2, len(correlation) / 2)
    if strong.sum() >= (1 if runs else half):
        return float(np.median(correlation[strong]))
    return float(np.median(correlation[moderate])) if runs and moderate.sum() >= half else None


def in_runs(y: NDArray[np.integer]) -> bool:
    """Whether the label changes less than half as often as it would in shuffled rows."""
    return bool(np.mean(y[1:] != y[:-1]) < differ_by_chance(y) / 2)


def differ_by_chance(y: NDArray[np.integer]) -> float:
    """How often two rows differ in class."""
    return float(1 - np.square(np.bincount(y) / len(y)).sum())


def copy_groups(X: NDArray[np.floating]) -> NDArray[np.intp] | None:
    """A group for each row, shared by exact copies that chance cannot explain; None without any.

    A table of a few yes/no columns repeats its rows by necessity, and they are different people.
    """
    hashes = _row_hashes(X)
    ordered = np.sort(hashes)
    if (ordered[1:] != ordered[:-1]).all():
        return None
    sample = X[np.random.default_rng(0).choice(len(X), min(len(X), SAMPLE), replace=False)]
    typical = _twins_by_chance(sample, sample, len(X))
    if (typical < RARE).mean() < 0.2:
        return None
    _, first, group, size = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    copied = size > 1
    copied[copied] = _twins_by_chance(X[first[copied]], sample, len(X)) < RARE
    if not copied.any():
        return None
    leader = np.where(copied[group], first[group], np.arange(len(X)))
    return np.asarray((np.cumsum(leader == np.arange(len(X))) - 1)[leader])


def without_spikes(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each column held to its central 98%. NaN stays."""
    ordered = np.sort(values, axis=0)
    last = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)
    columns = np.arange(values.shape[1])
    tail = np.ceil(0.01 * last).astype(int)
    return np.asarray(np.clip(values, ordered[tail, columns], ordered[last - tail, columns]))


def _row_hashes(X: NDArray[np.floating]) -> NDArray[np.uint64]:
    odd = np.random.default_rng(0).integers(2**63, size=X.shape[1], dtype=np.uint64) * 2 + 1
    hashes = np.empty(len(X), dtype=np.uint64)
    step = max(1, 65_536 // X.shape[1])
    for start in range(0, len(X), step):
        bits = (X[start : start + step].astype(np.float64) + 0.0).view(np.uint64)
        # Small whole numbers differ in their top bits alone, which a product would push out.
        bits ^= bits >> 32
        bits *= odd
        bits ^= bits >> 29
        hashes[start : start + step] = bits @ odd
    return hashes


def _twins_by_chance(
    rows: NDArray[np.floating], sample: NDArray[np.floating], total: int
) -> NDArray[np.float64]:
    """How many of `total` rows would equal each row, were columns drawn independently."""
    twins = np.full(len(rows), float(total))
    for values, column in zip(rows.T, sample.T, strict=True):
        known = np.sort(column[~np.isnan(column)])
        if len(known):
            count = known.searchsorted(values, "right") - known.searchsorted(values, "left")
            share = np.where(count > 1, count / len(known), 1 / total)
            # Cells go missing together, so a shared gap is no evidence of a copy.
            twins *= np.where(np.isnan(values), 1, share)
    return twins
