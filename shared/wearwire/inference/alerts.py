"""When risks become alerts. Training, `evaluate`, the worker and a device all run this code.

Risks are smoothed into a level. An alert is raised once the level has stayed at or above a
threshold for `onset` seconds, and ends once it has stayed below for `hold` seconds. A model's risks
run higher for some people than for others, so the threshold moves, within bounds, with each
subject's own baseline.

The arrays may hold many subjects end to end. All that is carried from one call to the next is a
`STATE` record for each subject, so the alerts are the same however the risks are cut into calls.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from wearwire.features.inputs import Floats, Indices
from wearwire.features.readings import Mask

States = NDArray[np.void]

# The last risk's time; the fading sum of risks and of their weights (0 before the first risk); the
# same two sums for the baseline; the side of the threshold that the level is on, and for how many
# ticks; and whether an alert is open.
STATE = np.dtype(
    [(name, "<f8") for name in ("seconds", "total", "weight", "offset", "offset_weight", "ticks")]
    + [("above", "?"), ("open", "?")]
)
# Time is counted in whole microseconds, whose sums do not depend on the order of adding.
TICKS_A_SECOND = 1e6
LONGEST_STEP = 1e8
# Each risk takes at least this share of training's usual step. Otherwise a clock that counts days,
# and is taken for seconds, would never outlast the onset.
SHORTEST_STEP_SHARE = 1 / 16
# A steady risk that equals the threshold must reach it, whatever the smoothing has rounded.
TOLERANCE = 1 - 1e-9
NEGLIGIBLE = 1e-18
UNTUNED_HOLD_SECONDS, UNTUNED_HOLD_STEPS = 30.0, 10
# A subject's threshold follows this share of its baseline's distance from the usual one, in log
# odds, and its odds stay within this factor of the policy's.
FOLLOWED, MOST_ODDS_RATIO = 0.5, 4.0
# The baseline's weights fall by a factor of e in this many times `settling`.
BASELINE_MEMORY = 100
SUREST = 1e-6


class Changes(NamedTuple):
    """The rows at which an alert is raised or ends, rising, and each subject's state after.

    `compared` has two numbers for each such row: its smoothed level and its subject's threshold.
    """

    rows: Indices
    raised: Mask
    states: States
    compared: Floats


class Timeline:
    """Subjects' risks end to end, each subject's in the order in which they were scored.

    `starts` has each subject's first row, and no subject is empty. With `seconds` None, each row
    takes one second. A clock that steps back, as at a new run, counts as no time. No row takes
    less than `least` seconds.
    """

    def __init__(
        self,
        rows: int,
        seconds: Floats | None,
        starts: Indices,
        states: States | None = None,
        least: float = 0,
    ) -> None:
        self.starts, self.stops = starts, np.append(starts[1:], rows)
        self.states = np.zeros(len(starts), STATE) if states is None else states
        self.subject = np.repeat(np.arange(len(starts)), self.stops - starts)
        self.steps, self._last = np.ones(rows), self.states["seconds"]
        self.timed = seconds is not None
        if seconds is not None:
            before = np.concatenate([seconds[:1], seconds[:-1]])
            before[starts], self._last = self._last, seconds[self.stops - 1]
            with np.errstate(over="ignore", invalid="ignore"):
                self.steps = np.fmin(np.fmax(seconds - before, least), LONGEST_STEP)
        self.steps[starts[self.states["weight"] == 0]] = 0
        self.clock = np.rint(self.steps * TICKS_A_SECOND).cumsum()

    def smooth(self, risks: Floats, seconds: float) -> tuple[Floats, States]:
        """The mean of each subject's risks so far, with weights that fade by e in `seconds`."""
        total, weight = sums = np.stack([risks, np.ones(len(risks))])
        self._accumulate(sums, seconds, "total", "weight")
        states = self.states.copy()
        states["seconds"], (states["total"], states["weight"]) = self._last, sums[:, self.stops - 1]
        return total / weight, states

    def odds_ratios(self, risks: Floats, policy: "AlertPolicy") -> tuple[Floats, Floats]:
        """By how much the odds of each row's threshold are multiplied, and each subject's sums.

        A baseline is the mean log odds of a subject's risks below the policy's threshold. Higher
        ones are left out, or a long episode would come to look usual and end its own alert. Each
        subject starts as if it had had the usual risk for `settling` seconds.
        """
        low = risks < policy.threshold * TOLERANCE
        offsets = log_odds(risks) - log_odds(np.array(policy.usual_risk))
        total, weight = sums = np.stack([offsets * low, low])
        self._accumulate(sums, BASELINE_MEMORY * policy.settling, "offset", "offset_weight")
        ratios = np.exp(FOLLOWED * total / (weight + policy.settling / (policy.step or 1)))
        return ratios.clip(1 / MOST_ODDS_RATIO, MOST_ODDS_RATIO), sums[:, self.stops - 1]

    def _accumulate(self, sums: Floats, seconds: float, *carried: str) -> None:
        """Turn rows of values into their fading sums, which go on from the fields `carried`."""
        if seconds:
            fading = np.exp(self.steps / -seconds)
            for own, field in zip(sums, carried, strict=True):
                own[self.starts] += fading[self.starts] * self.states[field]
            fading[self.starts] = 0
            _scan(sums, fading)


def _scan(sums: Floats, fading: Floats) -> None:
    """Add to each column its `fading` times the finished column before it, in place.

    Each pair of columns is merged into its second, and those are a like problem of half the size.
    """
    if fading.max() > NEGLIGIBLE:
        sums[:, 1::2] += fading[1::2] * sums[:, :-1:2]
        _scan(sums[:, 1::2], fading[1::2] * fading[:-1:2])
        sums[:, 2::2] += fading[2::2] * sums[:, 1:-1:2]


class Runs:
    """The stretches of a timeline over which a level stays on one side of a threshold."""

    def __init__(self, timeline: Timeline, levels: Floats, threshold: float) -> None:
        above, before = levels >= threshold * TOLERANCE, timeline.states
        begins = np.empty(len(above), bool)
        begins[1:], begins[timeline.starts] = above[1:] != above[:-1], True
        self.timeline, self.starts = timeline, np.flatnonzero(begins)
        self.stops, self.above = np.append(self.starts[1:], len(above)), above[self.starts]
        self.began = timeline.clock[self.starts]
        self._firsts = firsts = self.starts.searchsorted(timeline.starts)
        self._goes_on = (before["weight"] > 0) & (before["above"] == self.above[firsts])
        earlier = before["ticks"] + np.rint(timeline.steps[timeline.starts] * TICKS_A_SECOND)
        self.began[firsts] -= self._goes_on * earlier
        self._lasted = timeline.clock[self.stops - 1] - self.began

    def changes(self, onset: float, hold: float, sustained: float = 0) -> tuple[Indices, Mask]:
        """The rows at which an alert is raised or ends, and which of the two."""
        timeline = self.timeline
        needed = np.where(self.above, round(onset * TICKS_A_SECOND), round(hold * TICKS_A_SECOND))
        runs = np.flatnonzero(self._lasted >= needed)
        side, subject = self.above[runs], timeline.subject[self.starts[runs]]
        was_open = timeline.states["open"][subject]
        np.copyto(was_open[1:], side[:-1], where=subject[1:] == subject[:-1])
        runs = runs[side != was_open]
        due = timeline.clock.searchsorted(self.began[runs] + needed[runs])
        rows, raised = np.maximum(due, self.starts[runs]), self.above[runs]
        if not sustained:
            return rows, raised
        again = np.setdiff1d(self._reaching(max(sustained, onset)), rows).repeat(2)
        order = np.argsort(rows := np.append(rows, again), kind="stable")
        return rows[order], np.append(raised, np.arange(len(again)) % 2 == 1)[order]

    def _reaching(self, seconds: float) -> Indices:
        """The rows at which the level has first been above the threshold for so long."""
        ticks, timeline = round(seconds * TICKS_A_SECOND), self.timeline
        reached = self.above & (self._lasted >= ticks)
        reached[self._firsts] &= ~(self._goes_on & (timeline.states["ticks"] >= ticks))
        due = timeline.clock.searchsorted(self.began[reached] + ticks)
        return np.asarray(np.maximum(due, self.starts[reached]))

    def at_the_end(self) -> tuple[Mask, Floats]:
        """Each subject's last side, and the ticks that it has been there."""
        lasts = np.append(self._firsts[1:], len(self.starts)) - 1
        return self.above[lasts], self._lasted[lasts]


@dataclass(frozen=True)
class AlertPolicy:
    """A threshold, and durations in seconds.

    `timed` is False for a policy chosen on readings with no time: its durations count risks.
    With `cases`, rows are unrelated, and each one that reaches the threshold is an alert.
    `step` is the usual seconds from one risk to the next in training. `threshold` is for a subject
    whose baseline is `usual_risk`, and for everybody if `settling` is 0. Once the level has
    stayed up for `sustained` seconds, unless that is 0, a new alert replaces the open one.

    >>> policy = AlertPolicy(0.5, onset=1, hold=2)
    >>> changes = policy.run(np.arange(9.0), np.array([1, 0, 1, 1, 0, 1, 0, 0, 0]))
    >>> changes.rows.tolist(), changes.raised.tolist()
    ([3, 8], [True, False])
    """

    threshold: float
    smoothing: float = 0.0
    onset: float = 0.0
    hold: float = 0.0
    timed: bool = True
    cases: bool = False
    step: float = 0.0
    usual_risk: float = 0.0
    settling: float = 0.0
    sustained: float = 0.0

    def __post_init__(self) -> None:
        numbers = self.threshold, self.smoothing, self.onset, self.hold, self.step, self.sustained
        if not all(0 <= number < np.inf for number in (*numbers, self.usual_risk, self.settling)):
            raise ValueError("an alert policy's threshold and durations are finite, and at least 0")

    def run(
        self,
        seconds: Floats | None,
        risks: Floats,
        subjects: Indices | None = None,
        states: States | None = None,
        arrivals: bool = False,
    ) -> Changes:
        """Follow some more risks. A risk that is NaN changes nothing, so an open alert stays open.

        Args:
            seconds: Each risk's time.
            risks: Each subject's in the order of scoring. Subjects may be interleaved.
            subjects: Each risk's place in `states`. Default: one subject.
            states: What the last call returned, or `np.zeros(n, STATE)` for new subjects.
            arrivals: The times are only when the readings arrived. A backlog arrives all at once,
                so each risk then takes at least `step`.

        A case is raised and never open, so it has no row at which it ends.
        """
        subjects = np.zeros(len(risks), np.intp) if subjects is None else subjects
        states = np.zeros(subjects.max(initial=0) + 1, STATE) if states is None else states.copy()
        order = np.flatnonzero(risks >= (self.threshold * TOLERANCE if self.cases else 0))
        if self.cases or not len(order):
            compared = np.column_stack([risks[order], np.full(len(order), self.threshold)])
            return Changes(order, np.ones(len(order), bool), states, compared)
        order = order[np.argsort(subjects[order], kind="stable")]
        starts = first_rows(subjects := subjects[order])
        times = seconds[order] if self.timed and seconds is not None else None
        least = self.step if arrivals else self.step * SHORTEST_STEP_SHARE
        timeline = Timeline(len(order), times, starts, states[subjects[starts]], least)
        levels, after = timeline.smooth(risks[order], self.smoothing)
        if self.settling:
            ratios, (after["offset"], after["offset_weight"]) = timeline.odds_ratios(
                risks[order], self
            )
        against = divide_odds(levels, ratios) if self.settling else levels
        runs = Runs(timeline, against, self.threshold)
        rows, raised = runs.changes(self.onset, self.hold, self.sustained)
        compared = np.full((len(rows), 2), self.threshold)
        compared[:, 0] = levels[rows]
        if self.settling and len(rows):
            compared[:, 1] = divide_odds(compared[:, 1], 1 / ratios[rows])
        after["above"], after["ticks"] = runs.at_the_end()
        after["open"] ^= np.bincount(timeline.subject[rows], minlength=len(starts)) % 2 == 1
        states[subjects[starts]] = after
        rising = np.argsort(rows := order[rows], kind="stable")
        return Changes(rows[rising], raised[rising], states, compared[rising])


@dataclass(frozen=True)
class AlertOption:
    """A policy, with the share of episodes that it caught out of fold, and at what cost."""

    policy: AlertPolicy
    caught: float
    false_alerts_an_hour: float


def untuned_policy(threshold: float, step: float | None) -> AlertPolicy:
    """For a threshold that training did not choose: it alerts at once, and holds for a while.

    `step` is the usual seconds between two risks, or None if they have no time.
    """
    if step is None:
        return AlertPolicy(threshold, hold=UNTUNED_HOLD_STEPS, timed=False)
    return AlertPolicy(threshold, hold=max(UNTUNED_HOLD_SECONDS, UNTUNED_HOLD_STEPS * step))


def within(options: Sequence[AlertOption], false_alerts: float) -> AlertOption:
    """The last of the options that keeps to a budget, or else the first, which raises fewest."""
    return [options[0], *(o for o in options if o.false_alerts_an_hour <= false_alerts)][-1]


def log_odds(risks: Floats) -> Floats:
    risks = risks.clip(SUREST, 1 - SUREST)
    return np.log(risks / (1 - risks))


def divide_odds(levels: Floats, ratios: Floats) -> Floats:
    """To compare these with a threshold is to compare the levels with each row's own."""
    return levels / (levels + (1 - levels) * ratios)


def first_rows(subjects: Indices) -> Indices:
    """Where each stretch of one subject begins."""
    return np.flatnonzero(np.concatenate([[True], subjects[1:] != subjects[:-1]]))
