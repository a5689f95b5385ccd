"""Whether a class can be told from a slow drift, where the label comes in a few long stretches.

No split helps there: a test row is most like the rows beside it in time, so the AUC says which
class those happen to have. What can be measured is how far each input moves within a stretch,
where the class does not change. A class shows only in what goes beyond that.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.features.layout import SAMPLES
from wearwire.features.readings import Mask
from wearwire.inference.alerts import first_rows
from wearwire.models.leaks import without_spikes

BLOCKS, MOST_COLUMNS, MOST_ROWS = 20, 200, 8000
# With more stretches than this, those that a drift favours and those that it harms even out.
MOST_STRETCHES = 12
# An episode under this share of a recording fills few windows, so less evidence is asked of it.
BRIEF = 0.04
# The correlation of neighbouring blocks' means above which an input moves slowly.
SLOW = 0.45
# Drift is the spread of the blocks' means within a class, in standard deviations of its rows.
NOTICEABLE, STRONG = 0.12, 0.35
# A random walk puts two stretches about 2 drifts apart. A faint drift is common in tables of
# independent rows, and gets less benefit of the doubt than a strong one.
FAINT_REACH, STRONG_REACH = 3, 7
# The distance between classes that gives an AUC of 0.6.
SEPARATING = 0.36
# How often a drift alone may seem to step with the label, over all the inputs.
WHOLE_BY_CHANCE, LOCAL_BY_CHANCE, BRIEF_BY_CHANCE = 0.03, 0.005, 0.1


def confounded_columns(X: Floats, y: Indices, inputs: Inputs) -> Indices:
    """The columns whose drift could be what separates the classes, the likeliest first.

    The columns of windows are those of `_summaries`.
    """
    none = np.empty(0, dtype=np.intp)
    if not (stretches := _few_stretches(y)):
        return none
    labels = y[[rows[0] for rows in stretches]]
    recurs = len(stretches) >= 2 * len(set(labels))
    lengths = np.array(list(map(len, stretches)))
    usual = min(np.median(lengths[labels == label]) for label in set(labels))
    brief = recurs and inputs.window and usual < BRIEF * len(y)
    # Steps are compared along the recording, so there all stretches are thinned alike.
    sizes = [sum(map(len, stretches)) if recurs else 2 * len(rows) for rows in stretches]
    stretches = [rows[:: -(-n // MOST_ROWS)] for rows, n in zip(stretches, sizes, strict=True)]
    rows, cuts = np.concatenate(stretches), np.cumsum(list(map(len, stretches)))[:-1]
    raw = _summaries(X[rows], inputs) if inputs.window else X[rows]
    raw = raw[:, :: (every := -(-raw.shape[1] // MOST_COLUMNS))]
    values = _centred(raw)
    members = [np.flatnonzero(y[rows] == label) for label in set(labels)]
    if min(map(len, members)) < BLOCKS:
        return none
    values /= np.sqrt(np.mean([values[own].var(axis=0) for own in members], axis=0)) + 1e-9
    means, parts = _block_means([values[own] for own in members]), np.split(values, cuts)
    moves = means - means.mean(axis=1, keepdims=True)
    slow, wander, suspect = _is_slow(moves), _wander(parts), np.ones(raw.shape[1], dtype=bool)
    if (keys := _sort_keys(np.split(raw, cuts))).any():
        suspect = wander & ~keys & ~_jump(parts)
    # The square of how far apart a drift puts the stretches, whichever classes they have.
    doubtful = moves.var(axis=1).mean(axis=0) * (suspect & slow)
    if recurs:
        refused = doubtful.sum() >= SEPARATING**2
    else:
        distance = np.ptp(means.mean(axis=1), axis=0)
        if len(parts) == len(members):
            # A course that every class repeats comes from sorting, perhaps by a key that is gone.
            slow &= wander | _is_slow(moves - moves.mean(axis=0))
            doubtful *= wander
        trend = _one_trend(means, _block_means([rows[own] for own in members]))
        reach = _reach(moves, [values[own] for own in members])
        explained = suspect & (trend | (slow & (distance <= reach)))
        # The drift alone can set parts of two classes apart, though their means are equal.
        doubtful = np.maximum(np.square(distance), doubtful / 4) * explained
        refused = doubtful.sum() >= max(SEPARATING**2, np.square(distance).sum() / 4)
    # So many windows after a change still hold readings from before it.
    mixed = round(((inputs.window or 1) - 1) // inputs.stride * len(rows) / len(y))
    by_chance = BRIEF_BY_CHANCE if brief else LOCAL_BY_CHANCE
    if not refused or _steps_with_label(_without_timers(parts), labels, mixed, by_chance):
        return none
    return np.asarray(every * np.argsort(-doubtful)[: np.count_nonzero(doubtful)])


def _few_stretches(y: Indices) -> list[Indices]:
    """The rows of each stretch, without a stray row here and there. Empty if there are many."""
    starts = first_rows(y)
    lengths, sizes = np.diff(starts, append=len(y)), np.bincount(y)
    long = (lengths >= sizes[y[starts]] / 100) & (sizes[y[starts]] >= BLOCKS)
    rows = np.flatnonzero(long.repeat(lengths))
    cuts, covered = np.flatnonzero(np.diff(y[rows])) + 1, np.bincount(y[rows], minlength=len(sizes))
    few = 0 < len(cuts) < max(MOST_STRETCHES, 2 * int(np.count_nonzero(covered)) + 1)
    whole = len(rows) >= 0.9 * len(y) and (2 * covered >= sizes)[covered > 0].all()
    return np.split(rows, cuts) if few and whole else []


def _summaries(windows: Floats, inputs: Inputs) -> Floats:
    """Each channel's level, spread, roughness and pace in a window; samples swing too fast."""
    flat = windows.reshape(len(windows), -1)
    found = [flat[:, block.columns] for block in inputs.layout if block.kind != SAMPLES]
    channels = (flat[:, block.columns] for block in inputs.layout if block.kind == SAMPLES)
    for samples in map(np.ma.masked_invalid, channels):
        spread, rough = samples.std(axis=1), np.abs(np.diff(samples)).mean(axis=1)
        sizes = samples.mean(axis=1), spread, rough, rough / spread
        found += [own.filled(np.nan) for own in sizes]
    return np.column_stack(found)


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


def _sort_keys(parts: list[Floats]) -> Mask:
    """The columns that the stretches were sorted by. What goes with those moves slowly too.

    A key starts again in another stretch, as a battery's charge does not, and its steps are
    uneven, as a timer's are not.
    """
    steps = [np.nan_to_num(np.diff(own, axis=0)) for own in parts]
    rises, falls = (np.array([(sign * own > 0).sum(axis=0) for own in steps]) for sign in (1, -1))
    uneven = [
        np.abs(np.diff(own, axis=0)).sum(axis=0) > np.abs(own).sum(axis=0) / 2 for own in steps
    ]
    one_way = (rises == 0).all(axis=0) | (falls == 0).all(axis=0)
    everywhere = one_way & np.all(uneven, axis=0)
    # Files that were joined need not all be sorted, but then a few steps are not enough.
    somewhere = (_runs_one_way(rises, falls) & uneven).any(axis=0)
    whole = np.concatenate(parts)
    highest, lowest = np.fmax.accumulate(whole), np.fmin.accumulate(whole)
    starts_again = (whole < highest).any(axis=0) & (whole > lowest).any(axis=0)
    return np.asarray((everywhere | somewhere) & starts_again)


def _without_timers(parts: list[Floats]) -> list[Floats]:
    """With 0 in the columns that only ever count up, or down, within a stretch.

    Such a column's level says how long the stretch was, and it jumps wherever the label changes.
    """
    steps = np.concatenate([np.diff(own, axis=0) for own in parts])
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    timers = _runs_one_way(rises, falls)
    return [own * ~timers for own in parts]


def _wander(parts: list[Floats]) -> Mask:
    """Whether each row goes on from the last, where a sorted table's scatter about a curve."""
    near, far = (
        np.square(np.concatenate([own[lag:] - own[:-lag] for own in parts])).sum(axis=0)
        for lag in (1, 8)
    )
    return np.asarray(far > 2 * near)


def _jump(parts: list[Floats]) -> Mask:
    """Whether each column jumps between stretches, as one that is derived from a sort key does."""
    steps = np.abs(np.concatenate([np.diff(own, axis=0) for own in parts]))
    jumps = np.max([np.abs(after[0] - before[-1]) for before, after in pairwise(parts)], axis=0)
    return np.asarray(jumps > 1.5 * np.quantile(steps, 0.99, axis=0))


def _is_slow(moves: Floats) -> Mask:
    lagged = (moves[:, 1:] * moves[:, :-1]).mean(axis=(0, 1))
    return np.asarray(lagged > SLOW * moves.var(axis=(0, 1)))


def _reach(moves: Floats, classes: list[Floats]) -> Floats:
    """How far apart each input's drift could put two stretches."""
    # A block of a few rows moves by their scatter alone.
    scatter = [np.diff(own, axis=0).var(axis=0) / 2 * BLOCKS / len(own) for own in classes]
    drifts = np.maximum(moves.var(axis=1) - scatter, np.divide(scatter, 10))
    # What moves in one class alone is part of that class, so the mean is a geometric one.
    drift = np.exp(np.log(drifts + 1e-18).mean(axis=0) / 2)
    reach = drift * np.where(drift < STRONG, FAINT_REACH, STRONG_REACH)
    return np.asarray(reach * (drift >= NOTICEABLE))


def _one_trend(means: Floats, places: Floats) -> Mask:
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


def _steps_with_label(parts: list[Floats], labels: Indices, mixed: int, by_chance: float) -> bool:
    """Whether an input's level or roughness steps one way as a class begins, and back as it ends.

    Either whole stretches differ alike each time, or the rows on both sides of each change differ
    by more than they would if the label were shifted along the recording.
    """
    # `inspect` imports this module, and needs no SciPy.
    from scipy.special import stdtr

    def chance(step: Floats, variance: Floats, freedom: int) -> float:
        t = np.abs(step) / np.sqrt(variance + 1e-12)
        return float(2 * stdtr(freedom, -t.max()) * len(t))

    columns = parts[0].shape[1]
    rough = (np.abs(np.diff(np.pad(own, ((1, 0), (0, 0)), "reflect"), axis=0)) for own in parts)
    parts = [np.hstack([own, np.sqrt(by)]) for own, by in zip(parts, rough, strict=True)]
    # The later half of a stretch has settled, where a response takes its time.
    whole = np.array([own[len(own) // 2 :].mean(axis=0) for own in parts])
    local, classes = list(_local_steps(parts, mixed)), np.unique(labels)
    for label in (tested := classes[1:] if len(classes) == 2 else classes):
        signs = np.diff((labels == label).astype(int))
        if len(changes := np.flatnonzero(signs)) < 2:
            continue
        inside, outside = whole[labels == label], whole[labels != label]
        squares = len(inside) * inside.var(axis=0) + len(outside) * outside.var(axis=0)
        # The floor keeps a trifling difference between very even stretches from counting.
        variance = (squares / (len(whole) - 2) + 1e-3) * (1 / len(inside) + 1 / len(outside))
        found = chance(inside.mean(axis=0) - outside.mean(axis=0), variance, len(whole) - 2)
        if found * len(tested) < WHOLE_BY_CHANCE:
            return True
        for steps, shifted, freedom in local:
            own = steps[changes] * signs[changes, None]
            scatter = own.var(axis=0, ddof=1)
            # Where most inputs jump at random, as between sessions, one may agree with the label.
            if np.mean(scatter[:columns] <= 3 * shifted[:columns]) > 0.5:
                variance = np.where(
                    scatter < 10 * shifted, np.maximum(shifted, scatter / 3), np.inf
                )
                found = chance(own.mean(axis=0), variance / len(own), freedom)
                if found * len(tested) * len(local) < by_chance:
                    return True
    return False


def _local_steps(parts: list[Floats], mixed: int) -> Iterator[tuple[Floats, Floats, int]]:
    """Each column's step at each change of the label, over a few spans of rows.

    With each come the mean square of such steps within the stretches, and how many are independent.
    """
    usual = int(np.median([min(map(len, pair)) for pair in pairwise(parts)]))
    sums = [np.cumsum(np.vstack([0 * own[0], own]), axis=0) for own in parts]
    for span in {max(1, usual // n) for n in (1, 4, 16, 64)}:
        steps = [
            b[min(mixed, len(b) - 1) :][:span].mean(axis=0) - a[-span:].mean(axis=0)
            for a, b in pairwise(parts)
        ]
        means = [(own[span:] - own[:-span]) / span for own in sums]
        shifted = np.concatenate([own[span + mixed :] - own[: -span - mixed] for own in means])
        if (freedom := len(shifted) // span) >= len(parts):
            yield np.array(steps), np.square(shifted).mean(axis=0), freedom


def _runs_one_way(rises: Indices, falls: Indices) -> Mask:
    """Which columns take many steps, all of them up or all of them down."""
    return np.asarray((np.minimum(rises, falls) == 0) & (rises + falls >= BLOCKS))
