"""Which episodes alerts caught, and which alerts were false.

These are the only definitions: the choice of a policy, `evaluate` and `status` all use them.

An episode is a run of positive labels, or several with only brief lulls between them. It is caught
by an alert that is raised during it or shortly before: within the horizon, or else within the usual
length of an episode. Every other alert is false, on labelled rows or not.

Where the usual run is a single label, as with ventricular beats, the labels mark point events. They
are one episode for as long as they keep coming.
"""

from typing import Any, NamedTuple

import numpy as np

from wearwire.features.inputs import Floats, Indices
from wearwire.features.readings import Mask
from wearwire.inference.alerts import TICKS_A_SECOND, Timeline, first_rows

# A longer pause, in usual steps, is time that was not watched. No episode spans one.
GAP_STEPS = 10
# An episode goes on through this many negative labels at most, and no more than the usual run has.
LONGEST_LULL = 10
# Point events are one episode while they come at most this many seconds apart.
RECURRING_SECONDS = 60.0
# Each share or rate, and the two sums that it divides.
RATIOS = {
    "share_caught": ("caught", "episodes"),
    "false_alerts_per_subject_hour": ("false_alerts", "subject_hours"),
    "share_under_alert": ("rows_under_alert", "rows"),
    "affected_alerted": ("alerted_affected", "affected"),
    "unaffected_alerted": ("alerted_unaffected", "unaffected"),
}


class Alerts(NamedTuple):
    """The rows at which alerts were raised, rising, and the rows from which they were over.

    `earlier` marks those that were already open at their subject's first row.
    """

    raised: Indices
    ended: Indices
    earlier: Mask | None = None

    @classmethod
    def of(cls, timeline: Timeline, rows: Indices, raised: Mask) -> "Alerts":
        """From a policy's changes, on a timeline that began with no alert open."""
        starts, following = rows[raised], np.append(rows[1:], len(timeline.clock))[raised]
        return cls(starts, np.minimum(following, timeline.stops[timeline.subject[starts]]))


class Outcome(NamedTuple):
    """For each episode its delay in seconds: negative if warned of ahead, and NaN if missed.
    For each alert, whether it was false, and whether it only repeated an earlier one.
    """

    delays: Floats
    false: Mask
    repeated: Mask


class Episodes:
    """The episodes on a timeline. `labels` has 1 for positive, 0 for negative and -1 for none.

    `timed` is False if the timeline's seconds are not the readings' own. `recurring` is the longest
    pause between the point events of one episode, or 0 where the labels mark no such events.
    """

    def __init__(
        self, timeline: Timeline, labels: Indices, horizon: float | None = None, timed: bool = True
    ) -> None:
        self.timeline, self.horizon = timeline, horizon
        clock, subject, steps = timeline.clock / TICKS_A_SECOND, timeline.subject, timeline.steps
        self.clock, self.step = clock, _usual(steps)
        # The seconds that each row stands for, which end at it.
        self.watched = np.where(steps <= GAP_STEPS * self.step, steps, 0)

        self.firsts, self.lasts, usual_run = _bounds(labels, subject, clock)
        self.length = _usual(clock[self.lasts] - clock[self.firsts] + self.step)
        points = usual_run == 1 and timed and timeline.timed and self.length < RECURRING_SECONDS
        self.recurring = RECURRING_SECONDS * points
        if points:
            later, earlier = self.firsts[1:], self.lasts[:-1]
            apart = subject[later] != subject[earlier]
            apart |= clock[later] - clock[earlier] > self.recurring
            self.firsts, self.lasts = (
                self.firsts[np.r_[True, apart]],
                self.lasts[np.r_[apart, True]],
            )
        self.early = self.length if horizon is None else horizon

        # An alert at a subject's first row has warned of nothing that begins later.
        admitted = timeline.starts[subject[self.firsts]]
        soonest = timeline.clock[self.firsts] - round(self.early * TICKS_A_SECOND)
        soonest = np.maximum(timeline.clock.searchsorted(soonest), admitted + 1)
        self._soonest = np.minimum(soonest, self.firsts)
        self._previous = np.append(-1, self.lasts)[:-1]
        self.affected = np.bincount(subject[self.firsts], minlength=len(timeline.starts)) > 0
        # The rows at which an alert is not false.
        self.timely = _covered(self._soonest, self.lasts + 1, len(clock))

    def __len__(self) -> int:
        return len(self.firsts)

    def judge(self, alerts: Alerts) -> Outcome:
        raised, count = alerts.raised, len(alerts.raised)
        # An alert for one episode serves the next only if it is still open by then.
        spent = np.minimum(
            raised.searchsorted(self._previous, "right"),
            alerts.ended.searchsorted(self.firsts, "right"),
        )
        first = np.maximum(raised.searchsorted(self._soonest), spent)
        at = np.append(raised, len(self.clock))[first]
        caught = at <= self.lasts
        delays = np.full(len(self), np.nan)
        delays[caught] = self.clock[at[caught]] - self.clock[self.firsts[caught]]
        timely, repeated = self.timely[raised], np.ones(count, bool)
        repeated[first[caught]] = False
        false = ~timely if alerts.earlier is None else ~timely & ~alerts.earlier
        return Outcome(delays, false, repeated & timely)

    def counts(self, alerts: Alerts, outcome: Outcome, units: Indices) -> dict[str, Floats]:
        """The sums that `ratios` takes, for each unit. `units` numbers each row's."""
        subjects, affected = self.timeline.starts, self.affected
        alerted = np.bincount(self.timeline.subject[alerts.raised], minlength=len(subjects)) > 0
        under_alert = _covered(alerts.raised, alerts.ended, len(units))
        rows: dict[str, Indices | Mask | slice] = {
            "episodes": self.firsts,
            "caught": self.firsts[~np.isnan(outcome.delays)],
            "false_alerts": alerts.raised[outcome.false],
            "affected": subjects[affected],
            "unaffected": subjects[~affected],
            "alerted_affected": subjects[alerted & affected],
            "alerted_unaffected": subjects[alerted & ~affected],
            "rows_under_alert": under_alert,
            "rows": slice(None),
        }
        size = int(units.max()) + 1
        sums = {k: np.bincount(units[at], minlength=size).astype(float) for k, at in rows.items()}
        return sums | {"subject_hours": np.bincount(units, self.watched) / 3600}

    def measure(self, alerts: Alerts) -> dict[str, Any]:
        """The figures that `evaluate` and `status` print. What is not defined is None."""
        outcome = self.judge(alerts)
        sums = self.counts(alerts, outcome, np.zeros(len(self.clock), np.intp))
        delays = outcome.delays[~np.isnan(outcome.delays)]
        delay = float(np.median(delays)) if len(delays) else None
        whole = ("episodes", "caught", "false_alerts", "affected", "unaffected")
        return {
            **{name: int(sums[name][0]) for name in whole},
            **{name: None if np.isnan(r[0]) else float(r[0]) for name, r in ratios(sums).items()},
            "alerts": len(alerts.raised),
            "repeated_alerts": int(outcome.repeated.sum()),
            "subject_hours": float(sums["subject_hours"][0]),
            "median_delay_seconds": None if delay is None else max(0.0, delay),
            "median_lead_seconds": None if delay is None else max(0.0, -delay),
            "early_seconds": self.early,
            "horizon_seconds": self.horizon,
        }


def timeline_of(
    subjects: Indices | None, folds: Indices, seconds: Floats | None
) -> tuple[Timeline, Indices]:
    """A timeline for each subject in each fold, and where each of its rows is in these arrays."""
    keys = folds if subjects is None else subjects.astype(np.intp) * (folds.max() + 1) + folds
    order = np.argsort(keys, kind="stable")
    times = None if seconds is None else seconds[order]
    return Timeline(len(order), times, first_rows(keys[order])), order


def ratios(sums: dict[str, Floats]) -> dict[str, Floats]:
    """Shares and rates from `Episodes.counts`, or from resamples of them."""
    return {
        name: sums[part] / np.where(sums[whole] > 0, sums[whole], np.nan)
        for name, (part, whole) in RATIOS.items()
    }


def _bounds(labels: Indices, subject: Indices, clock: Floats) -> tuple[Indices, Indices, float]:
    """Each episode's first and last row, and the positive labels in the median run."""
    known = np.flatnonzero(labels >= 0)
    ill: Indices = np.flatnonzero(labels[known] == 1)
    if not len(ill):
        return ill, ill, 0
    pauses, together = np.diff(clock[known]), np.diff(subject[known]) == 0
    breaks = ~together | (pauses > GAP_STEPS * _usual(pauses[together]))
    stretch: Indices = np.append(0, breaks.cumsum())
    # The negative labels from each positive one to the next.
    lulls = np.where(np.diff(stretch[ill]) == 0, np.diff(ill) - 1, np.inf)
    usual_run = float(np.median(np.diff(np.flatnonzero(np.r_[True, lulls > 0, True]))))
    apart = lulls > min(usual_run, LONGEST_LULL)
    return known[ill[np.append(True, apart)]], known[ill[np.append(apart, True)]], usual_run


def _usual(seconds: Floats) -> float:
    seconds = seconds[seconds > 0]
    return float(np.median(seconds)) if len(seconds) else 0.0


def _covered(starts: Indices, stops: Indices, rows: int) -> Mask:
    """The rows that lie in any of these ranges."""
    edges = np.bincount(starts, minlength=rows + 1) - np.bincount(stops, minlength=rows + 1)
    return np.asarray(edges.cumsum()[:-1] > 0)
