"""Whether a model's inputs are absent, frozen, or far outside what it was trained on.

`predict`, a worker and a device all judge readings here. Ages are counted in a subject's own
readings, against what has been usual for that subject and input, so a slow device, a daily lab and
a clock that jumps need no setting. All that is carried from one call to the next is a small array
for each subject, so the verdicts are the same however the readings are cut into calls.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearwire.features.inputs import Floats, Indices, Inputs
from wearwire.features.readings import Mask, who_of
from wearwire.features.vitals import CriticalValues
from wearwire.inference.states import State
from wearwire.wire.batch import Batch

# An input is absent after this many of its usual gaps, and frozen after this many of its usual
# times between changes. The state follows only after these seconds as well.
ABSENT_GAPS, ABSENT_SECONDS = 10, 10.0
FROZEN_GAPS, FROZEN_SECONDS = 30, 60.0
# There is no signal once the inputs that are lost had brought this share of the samples.
LOST_SHARE = 0.6
# Shares of training's range beyond its end: what is far, and what is far for an unrelated case,
# which changes the state with no next reading to confirm it.
FAR, FAR_FOR_A_CASE = 0.3, 1.0
# A wide range would hide a pulse of 20 below its end of 40. So an input that stays beyond an end
# by this share of the end's own size is far too, if that is at least this share of the range.
FAR_OF_THE_END, LEAST_FAR = 0.25, 0.1
# Artefacts in training widen a range until it takes in a breathing rate of 0. So an input is also
# far once it is below its floor by this share of the floor, or of the way up to its highest.
FAR_OF_THE_FLOOR, FAR_OF_THE_REST = 0.2, 0.75
# Only an input that changes, and was in this share of training's readings, is held to its floor.
FLOORED_SHARE = 0.25
SPIKE_SAMPLES, SPIKE_SECONDS = 2, 3.0
# An input whose samples are closer is a waveform, such as acceleration. With no range to go by, its
# floor is a guess, and a brief dip below it is ordinary.
WAVEFORM_SECONDS = 0.1
# An input is due in every reading once it has come this often, with gaps of fewer readings.
REGULAR_SAMPLES, REGULAR_GAP = 5, 1.25
# A subject is unscored once this many windows have failed to form, and for no fewer seconds.
MISSED_WINDOWS, MISSED_SECONDS = 3, 10
# An input that has come this often is a sensor's, and not a test that was ordered a few times.
SENSOR_SAMPLES = 30
# One sensor is frozen after this many times as long, if it used to change within so many samples.
ALONE_FACTOR, LIVELY_SAMPLES = 2, 3
# Training vouches for a sensor that fails early: one that was in this share of its readings, and,
# to be called frozen, that was seldom unchanged for more than so many.
STEADY_SHARE, LIVELY_STILL = 0.9, 10
# A percentage may well rest at its top, as SpO2 does under oxygen.
FULL = 100
# A needed input that was in this share of training's readings is due from every subject.
USUAL_SHARE = 0.5
# A clock that counts hours or days, taken for seconds, moves less than `CRAWL` with each reading.
# Such a one stands unless it passes a `TICK`, which a really fast signal does all the time.
CRAWL, TICK = 5e-4, 0.5
NAMED = 5
STATES = (State.OK, State.NO_SIGNAL, State.OUT_OF_RANGE)
NO_SIGNAL_CODE, OUT_OF_RANGE_CODE = STATES.index(State.NO_SIGNAL), STATES.index(State.OUT_OF_RANGE)

# A subject's memory starts with a count of its readings, their seconds so far, and the last one's
# time. Six fields follow, each with a number for every input: its count of samples, the reading
# that last held it, its last value, its count of changes, the reading at which it last changed,
# and its samples far out of range since it was last in range.
_READINGS, _ELAPSED, _LAST_TIME = range(3)
CLOCK, FIELDS = 3, 6
# Judged at once, so that the arrays stay in the processor's cache.
_CELLS = 1 << 15


class Range(NamedTuple):
    """Each input's lowest and highest value in training, and its floor, or else NaN.

    The `critical` values of vital signs hold whatever training saw.
    """

    low: Floats
    high: Floats
    floors: Floats
    critical: CriticalValues


class Quality(NamedTuple):
    """A verdict on each reading. `codes` index `STATES`; `lost` and `outside` are by input too.

    `empty` readings hold no input at all, and `overdue` ones lack most of what was due. `stale`
    ones would have no signal if they had lasted longer. `far` ones may be a spike. `dropped`, by
    input, is for a sensor that this subject had, and that has been absent or frozen for long.
    """

    codes: NDArray[np.int8]
    empty: Mask
    overdue: Mask
    stale: Mask
    far: Mask
    lost: Mask
    outside: Mask
    dropped: Mask

    @classmethod
    def sound(cls, far: Mask, inputs: int) -> "Quality":
        """Readings that are all `ok`, with no fault but for the lone spikes that `far` marks."""
        empty, overdue, stale = np.zeros((3, len(far)), bool)
        lost, outside, dropped = np.zeros((3, len(far), inputs), bool)
        return cls(np.zeros(len(far), np.int8), empty, overdue, stale, far, lost, outside, dropped)

    @property
    def states(self) -> NDArray[np.object_]:
        """`ok`, `no signal` or `out of range`."""
        return np.array(STATES, dtype=object)[self.codes]

    def causes(self, row: int, names: Sequence[str]) -> list[str]:
        """The first few inputs that are behind a reading's state."""
        which = (self.outside if self.codes[row] == OUT_OF_RANGE_CODE else self.lost)[row]
        return [names[at] for at in np.flatnonzero(which)[:NAMED].tolist()]

    def unusable(self, inputs: Inputs, X: Floats, rows: Indices) -> Mask:
        """Which examples say nothing of the subject now. The readings at `rows` end them."""
        if inputs.tail_rows:
            blank = np.isnan(X).reshape(len(X), -1).all(axis=1)
        else:
            blank = self.empty[rows] | self.overdue[rows]
        return np.asarray((self.codes[rows] == NO_SIGNAL_CODE) | blank)

    def doubtful(self, inputs: Inputs, rows: Indices) -> Mask:
        """Which examples are out of the model's range, so that a low risk is no reassurance."""
        out_of_range = self.codes[rows] == OUT_OF_RANGE_CODE
        return np.asarray(out_of_range | (self.far[rows] & (inputs.window is None)))


def withheld(unusable: Mask, doubtful: Mask, high: Mask) -> Mask:
    """Which examples get no risk. The `high` ones have reached the alert threshold."""
    return unusable | (doubtful & ~high)


def new_memory(inputs: Inputs, subjects: int = 1) -> Floats:
    return np.zeros((subjects, CLOCK + FIELDS * len(inputs.names)))


def paces(memory: Floats) -> Floats:
    """Each subject's mean seconds between readings."""
    return np.asarray(memory[:, _ELAPSED] / np.maximum(memory[:, _READINGS] - 1, 1))


def clocks_stopped(seconds: Floats, subjects: Indices, memory: Floats) -> Mask:
    """Which subjects' new readings all have the time of the last one in `memory`, or its tick."""
    before = memory[subjects, _LAST_TIME]
    later = seconds != before
    if (crawling := paces(memory) < CRAWL).any():
        later &= ~crawling[subjects] | (np.floor(seconds / TICK) != np.floor(before / TICK))
    moved = np.bincount(subjects, later, len(memory))
    return np.asarray((moved == 0) & (memory[:, _READINGS] > 0))


def judge_cases(cells: Floats, limits: Range) -> Quality:
    """Unrelated rows, each judged alone. `limits` is what `training_range` gives."""
    absent = np.isnan(cells)
    far = _beyond(cells, limits, FAR_FOR_A_CASE) | limits.critical.among(cells)
    empty, any_far = np.asarray(absent.all(axis=1)), np.asarray(far.any(axis=1))
    codes = (NO_SIGNAL_CODE * empty + OUT_OF_RANGE_CODE * any_far).astype(np.int8)
    return Quality(codes, empty, empty, empty, any_far, absent, far, np.zeros_like(far))


def judge(
    cells: Floats,
    seconds: Floats | None,
    subjects: Indices,
    memory: Floats,
    limits: Range,
    habits: Floats,
    needed: bool = False,
    kept: Floats | None = None,
) -> Quality:
    """Judge one or more readings, and bring `memory` up to date.

    Args:
        cells: What `Inputs.cells` gives. Each subject's readings are in order.
        seconds: Each reading's time. With None or NaN, a reading takes a second.
        subjects: Each reading's row in `memory`. Subjects may be interleaved.
        memory: From `new_memory` or the last call.
        limits: From `training_range`.
        habits: From `training_habits`.
        needed: An absent input is `dropped` after few samples, or none if training mostly had it.
        kept: Each subject's own floors, or NaN. They hold where they are the higher.
    """
    order = np.argsort(subjects, kind="stable")
    cells, subjects = _take(cells, order), subjects[order]
    runs = _Runs(subjects)
    known = _take(memory, subjects)
    before = known[:, CLOCK:].reshape(len(cells), FIELDS, -1).swapaxes(0, 1)
    row = (known[:, _READINGS] + 1 + np.arange(len(cells)) - runs.starts)[:, None]
    time, elapsed = _clock(None if seconds is None else seconds[order], known, runs)
    pace = elapsed[:, None] / np.maximum(row - 1, 1)

    complete = (present := ~np.isnan(cells)).all()
    samples = runs.count(present, before[0])
    sampled = runs.latest(present, row, before[1])
    value = cells if complete else runs.value_at(sampled, row, cells, before[2])
    changed = present & (samples > 1) & (cells != runs.previous(value, before[2]))
    changes = runs.count(changed, before[3])
    moved = runs.latest(changed | (present & (samples == 1)), row, before[4])
    low, high, floors = limits.low, limits.high, limits.floors
    if kept is not None and (kept > 0).any():
        floors = np.fmax(floors, _take(kept, subjects))
    sunk = cells < floors - np.fmin(FAR_OF_THE_FLOOR * floors, FAR_OF_THE_REST * (high - floors))
    critical = limits.critical.among(cells)
    grave = sunk | critical
    far = _beyond(cells, limits, LEAST_FAR) | grave
    beyond = before[5]
    if far.any() or beyond.any():
        # An input that has been far out counts as back only inside the range, and over its floor.
        with np.errstate(over="ignore"):
            of_the_end = FAR_OF_THE_END * np.abs([low, high]) / (high - low)
        total = runs.count(_beyond(cells, limits, of_the_end.clip(LEAST_FAR, FAR)) | grave, beyond)
        inside = present & ~_beyond(cells, limits, 0) & ~(cells < floors) & ~critical
        beyond = total - runs.latest(inside, total, 0 * beyond)
        waveform = np.isnan(high) & (pace > 0) & (pace * row < WAVEFORM_SECONDS * samples)
        far = _beyond(cells, limits, FAR) | (grave & ~waveform)
    after = np.stack([a[runs.lasts] for a in (samples, sampled, value, changes, moved, beyond)], 1)
    clock = row[runs.lasts], elapsed[runs.lasts], time[runs.lasts]
    memory[subjects[runs.lasts]] = np.column_stack([*clock, after.reshape(len(after), -1)])

    back, still = np.argsort(order, kind="stable"), row - moved
    # The usual case needs none of the tests below. With every cell present nothing is absent. An
    # input freezes only after `FROZEN_GAPS` of its gaps, each of which is at least one reading.
    quiet = still.max() <= FROZEN_GAPS and beyond.max() < SPIKE_SAMPLES
    if complete and quiet and not critical.any():
        return Quality.sound(np.asarray(far.any(axis=1))[back], cells.shape[1])
    shares, stills, counters = habits
    seen, age = samples > 0, row - sampled
    gap = np.where(seen, sampled / np.maximum(samples, 1), 1 / np.where(shares > 0, shares, 1))
    # Neither a counter nor an input that never changes, such as age, is a sign of life. One that
    # this subject has never sent counts half, since a device need not have every sensor.
    weight = np.where(changes > 0, (1 - counters) / gap, np.where(seen, shares, shares / 2))
    absent = age > ABSENT_GAPS * gap
    usual_still = np.where(changes > 0, moved / (changes + 1), gap)
    frozen = still > (longest_still := np.maximum(FROZEN_GAPS * usual_still, 2 * stills))
    long_absent = absent & (age * pace >= ABSENT_SECONDS)
    lost = long_absent | (frozen & (still * pace >= FROZEN_SECONDS))
    if long_absent.any():
        # Once even the latest thing measured is absent, rare tests do not vouch for the subject.
        measured = (changes > 0) & (counters == 0)
        newest = measured & (age == np.where(measured, age, np.inf).min(axis=1, keepdims=True))
        lost |= measured & (newest & long_absent).any(axis=1, keepdims=True)
    outside = (beyond >= SPIKE_SAMPLES) & (beyond * gap * pace >= SPIKE_SECONDS) & ~long_absent
    if (standing := limits.critical.among(value) & seen & ~long_absent).any():
        # A cuff or a spot check may not measure again for a quarter of an hour, so one critical
        # sample is enough where the next is not due soon. At a subject's start that is not known.
        lasting = (np.maximum(age, gap) * pace >= SPIKE_SECONDS) | (beyond == row)
        far, outside = far | (standing & ~present), outside | (standing & lasting)

    codes = (NO_SIGNAL_CODE * _most(lost, weight)).astype(np.int8)
    codes[outside.any(axis=1)] = OUT_OF_RANGE_CODE
    overdue = _most(~present & (gap < REGULAR_GAP) & (samples >= REGULAR_SAMPLES), weight * seen)
    stale = _most(absent | frozen, weight)
    steady = seen & (shares >= STEADY_SHARE)
    dropped = long_absent & (steady | ((samples >= SENSOR_SAMPLES) & (changes > 0)))
    if needed:
        # A test that was repeated a few times in a row is due no sooner than it was in training.
        due = (shares == 0) | (age * shares > ABSENT_GAPS)
        dropped = long_absent & due & ((samples >= REGULAR_SAMPLES) | (shares >= USUAL_SHARE))
    if frozen.any():
        lively = (changes >= SENSOR_SAMPLES) & (usual_still <= LIVELY_SAMPLES * gap)
        lively |= steady & (changes < SENSOR_SAMPLES) & (stills > 0) & (stills <= LIVELY_STILL)
        lively &= (value != FULL) | (high > FULL)
        part = still / ALONE_FACTOR
        dropped |= lively & (part > longest_still) & (part * pace >= FROZEN_SECONDS)
    dropped &= counters == 0
    found = codes, ~present.any(axis=1), overdue, stale, far.any(axis=1), lost, outside, dropped
    return Quality._make(_take(np.asarray(array), back) for array in found)


def judge_table(inputs: Inputs, batch: Batch, cases: bool) -> Quality:
    """Judge a whole table's rows. With `cases` they are unrelated."""
    usual = training_range(inputs), training_habits(inputs)
    parts = [judge_cases(np.empty((0, len(inputs.names))), usual[0])]
    names, subjects = np.unique(who_of(batch), return_inverse=True)
    memory, size = (
        new_memory(inputs, 0 if cases else len(names)),
        max(1, _CELLS // len(inputs.names)),
    )
    for start in range(0, len(batch), size):
        part = batch.take(rows := slice(start, start + size))
        if cases:
            parts.append(judge_cases(inputs.cells(part), usual[0]))
        else:
            parts.append(judge(inputs.cells(part), part.seconds(), subjects[rows], memory, *usual))
    return Quality._make(map(np.concatenate, zip(*parts, strict=True)))


def patience(inputs: Inputs, pace: float) -> float:
    """The readings that a subject may send with no example coming of them."""
    rows = MISSED_WINDOWS * (inputs.window or 1) + inputs.stride
    if windows := inputs.timed_windows:
        seconds = max(MISSED_WINDOWS * windows.seconds + windows.stride, MISSED_SECONDS)
        return seconds / pace if pace else rows
    return rows


def training_range(inputs: Inputs) -> Range:
    changing = {name for name, share, _ in inputs.habits if share >= FLOORED_SHARE}
    # A file with no extremes has no habits either, and its floors are estimated to suit any input.
    floors = {n: floor for n, floor in inputs.floors if n in changing or not inputs.extremes}
    ends = {name: (low, high) for name, low, high in inputs.extremes if low < high}
    rows = [(*ends.get(n, (np.nan, np.nan)), floors.get(n) or np.nan) for n in inputs.names]
    low, high, lowest = np.array(rows).T
    # `hr` may also count the hours since admission.
    counters = {name for name, share, _ in inputs.habits if not share}
    numeric = {at: name for at in inputs.numeric if (name := inputs.names[at]) not in counters}
    return Range(low, high, lowest, CriticalValues.of(numeric, dict(inputs.medians)))


def widened(limits: Range) -> Range:
    """A range that only a collapse leaves, and not another kind of patient.

    Each end moves out by a quarter of its value, but by no more than the range is wide.
    """
    low, high, floors, critical = limits
    below, above, under = np.fmin(FAR_OF_THE_END * np.abs([low, high, floors]), high - low)
    return Range(low - below, high + above, floors - np.fmin(under, high - floors), critical)


def training_habits(inputs: Inputs) -> Floats:
    """Three rows: the two numbers of `Inputs.habits`, or 0 without, and 1 for each counter."""
    habits = {name: (share, still, not share) for name, share, still in inputs.habits}
    return np.array([habits.get(name, (0, 0, 0)) for name in inputs.names], dtype=float).T


class _Runs:
    """Sums and maxima down the rows, which start again with each subject from its `before`."""

    def __init__(self, subjects: Indices) -> None:
        first = np.concatenate([[True], subjects[1:] != subjects[:-1]])
        self.firsts, self._run = np.flatnonzero(first), first.cumsum() - 1
        self.starts = self.firsts[self._run]
        self.lasts = np.append(self.firsts[1:], len(subjects)) - 1

    def count(self, steps: NDArray[Any], before: Floats) -> Floats:
        total = steps.cumsum(axis=0)
        return np.asarray(
            total - _take(total[self.firsts] - steps[self.firsts], self._run) + before
        )

    def latest(self, where: Mask, rising: Floats, before: Floats) -> Floats:
        """What `rising` was at the last row `where`, or else `before`, which is no more than it."""
        lift = (self._run * (rising.max() + 1))[:, None]
        return np.asarray(np.maximum.accumulate(np.where(where, rising, before) + lift) - lift)

    def value_at(self, wanted: Floats, row: Floats, cells: Floats, before: Floats) -> Floats:
        """The cells of the readings with these numbers, or `before` for those of earlier calls."""
        at = np.arange(len(cells))[:, None] - (row - wanted).astype(np.intp)
        found = np.take_along_axis(cells.T, np.maximum(at, 0).T, axis=1).T
        return np.where(at >= self.starts[:, None], found, before)

    def previous(self, values: Floats, before: Floats) -> Floats:
        shifted = np.empty_like(values, np.float64)
        shifted[1:] = values[:-1]
        shifted[self.firsts] = before[self.firsts]
        return shifted


def _take(array: NDArray[Any], rows: Indices) -> NDArray[Any]:
    """Laid out a column at a time, since numpy is slow on rows that hold only a few inputs."""
    return array.T.take(rows, axis=-1).T


def _clock(seconds: Floats | None, known: Floats, runs: _Runs) -> tuple[Floats, Floats]:
    """Each reading's time, and the seconds since the subject's first. A step back takes none."""
    steps = np.ones(len(known))
    if seconds is not None:
        with np.errstate(over="ignore", invalid="ignore"):
            # Whole microseconds add up to the same in any order.
            steps = np.clip(seconds - runs.previous(seconds, known[:, _LAST_TIME]), 0, 1e6)
        steps[np.isnan(steps)] = 1
    steps[runs.firsts] *= known[runs.firsts, _READINGS] > 0
    ticks = runs.count(np.rint(steps * 1e6), np.rint(known[:, _ELAPSED] * 1e6))
    return known[:, _LAST_TIME] if seconds is None else seconds, ticks / 1e6


def _beyond(cells: Floats, limits: Range, share: float | Floats) -> Mask:
    """`share` of the range is one number, or one for each of its ends."""
    margin = share * limits.high - share * limits.low
    below, above = margin if margin.ndim > 1 else (margin, margin)
    return np.asarray((cells < limits.low - below) | (cells > limits.high + above))


def _most(which: Mask, weight: Floats) -> Mask:
    """Whether these inputs are most of the signal, or all the inputs that there are."""
    if not which.any():
        return np.zeros(len(which), bool)
    # By rows, so that a row's sum rounds alike however many rows come with it.
    weight, which = np.ascontiguousarray(weight), np.ascontiguousarray(which)
    share: Mask = (weight * which).sum(axis=1) > LOST_SHARE * weight.sum(axis=1)
    return share | which.all(axis=1)
