"""Choose a model's alert policy by replaying its out-of-fold risks through many.

Nothing here is in fixed units. Durations are shares of the usual episode's length, and false alerts
are counted for each quiet stretch: the time before an episode, or the rest of a subject's record.
So one rule serves freezes of gait that last seconds, and sepsis that is charted by the hour.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from wearwire.features.inputs import Floats
from wearwire.features.readings import Mask
from wearwire.inference.alerts import (
    MOST_ODDS_RATIO,
    AlertOption,
    AlertPolicy,
    Runs,
    divide_odds,
    log_odds,
    within,
)
from wearwire.models.dataset import Dataset
from wearwire.models.episodes import Alerts, Episodes, timeline_of
from wearwire.models.leaks import in_runs
from wearwire.models.methods import TrainingTask
from wearwire.wire.errors import DataError

# The durations that are tried, as shares of the usual episode's length.
SMOOTHINGS, ONSETS, HOLDS = (0, 1 / 16, 1 / 4), (0, 1 / 8), (1 / 8, 1 / 2, 2)
THRESHOLDS = 25
# What a false alert in every quiet stretch adds to the loss, where missing every episode adds 1.
# Under a budget it still adds a little, so that none is raised for nothing.
FALSE_ALERT_COST, COST_WITHIN_BUDGET = 0.2, 0.05
# A further alert in an episode that was caught counts as this share of a false one.
REPEAT_COST = 0.5
# An alert that comes a whole usual length late is worth this much less.
DELAY_COST = 0.25
# An alert that came too early catches nothing, but is worth this much if it is still open.
STILL_OPEN_WORTH = 0.5
# How far the best threshold for one subject is taken to lie from that for another, as a share of
# the distance in log odds from the usual quiet risk to the usual one in an episode.
SUBJECT_SPREAD = 1 / 3
TIE_BREAK = 1e-6
# Point events that come without a break for this many usual steps are worse, and alert again.
SUSTAINED_STEPS = 2
# A model is too weak unless it beats chance by this share, in episodes caught or subjects alerted.
USEFUL = 0.25
FEW_EPISODES = 10
NOTE = "Alerts: "
WEAK = f"{NOTE}this model is too weak to alert usefully."


class OutOfFold(NamedTuple):
    """Training's out-of-fold risks along their timeline, to try any policy on."""

    episodes: Episodes
    seconds: Floats | None
    risks: Floats

    def alerts(self, policy: AlertPolicy) -> Alerts:
        timeline = self.episodes.timeline
        return Alerts.of(timeline, *policy.run(self.seconds, self.risks, timeline.subject)[:2])

    def note(self, policy: AlertPolicy) -> str:
        """What the policy caught, and whether that is worth having."""
        episodes, found = self.episodes, self.episodes.measure(self.alerts(policy))
        false = f"{found['false_alerts']:,} false alerts"
        if policy.timed:
            rate = float(f"{found['false_alerts_per_subject_hour']:.2g}")
            false = f"{rate:g} false alerts a subject-hour"
        result = f"caught {found['share_caught']:.0%} of {len(episodes):,} episodes out of fold"
        result += f", with {false}."
        # What alerts at random moments would catch, were they as frequent as the false ones.
        timely = episodes.watched[episodes.timely].sum()
        rate = found["false_alerts"] / max(episodes.watched.sum() - timely, episodes.step)
        gain = found["share_caught"] + np.expm1(-rate * timely / len(episodes))
        if min(found["affected"], found["unaffected"]) >= FEW_EPISODES:
            affected, others = found["affected_alerted"], found["unaffected_alerted"]
            result += f" At some time it alerted {affected:.0%} of the subjects with an episode"
            result += f", and {others:.0%} of the others."
            # Those with an episode may be watched for longer, and so alerted more by chance.
            watched = np.bincount(episodes.timeline.subject, episodes.watched)
            usual = max(watched[~episodes.affected].mean(), episodes.step)
            by_chance = 1 - (1 - others) ** (watched[episodes.affected] / usual)
            gain = max(gain, affected - max(by_chance.mean(), others))
        if gain < USEFUL:
            return f"{WEAK} It {result}"
        return f"{NOTE}{result}" + " So few are a rough guide." * (len(episodes) < FEW_EPISODES)


class Choice(NamedTuple):
    """The policy, the best one for each budget of false alerts, and what users should know."""

    policy: AlertPolicy | None
    options: tuple[AlertOption, ...] = ()
    notes: tuple[str, ...] = ()
    out_of_fold: OutOfFold | None = None


class Trial(NamedTuple):
    """`needless` counts false and repeated alerts for each quiet stretch.

    `shortfall` is the square of: the share missed, plus delay and the share of quiet time under
    alert. By the square, a policy that misses much takes on false alerts to miss less, and one that
    misses little does not.
    """

    policy: AlertPolicy
    caught: float
    false_alerts: int
    shortfall: float
    needless: float

    def loss(self, cost: float) -> float:
        return self.shortfall + cost * self.needless


def has_timeline(data: Dataset) -> bool:
    """Whether examples follow each other in time, or else each is a case of its own."""
    if data.positive is None or data.independent:
        return False
    if data.inputs.window or data.inputs.horizon:
        return True
    if data.seconds is None:
        return bool(data.likeness())
    steps = np.diff(data.seconds)
    if data.subjects is not None:
        return bool(np.mean((steps > 0) & (np.diff(data.subjects) == 0)) > 0.25)
    # Unrelated patients may each have a time too. They come at random, or many to a date.
    usual = np.median(steps)
    steady = np.mean(np.abs(steps - usual) < usual / 4) > 0.5
    return bool(steady or (usual > 0 and in_runs(data.y)))


def takes_a_budget(data: Dataset) -> bool:
    """Whether there are hours to count false alerts in."""
    return data.seconds is not None and has_timeline(data)


def check_budget(data: Dataset, false_alerts: float | None) -> None:
    if false_alerts is not None and not takes_a_budget(data):
        raise DataError(
            "--false-alerts needs a positive class and readings over time: "
            "see --positive, --subject and --time"
        )


def choose(task: TrainingTask, scored: Mask, risks: Floats, threshold: float) -> Choice:
    """From the out-of-fold `risks` of the `scored` examples. A case alerts at `threshold`."""
    data, rows = task.data, np.flatnonzero(scored)
    timed = data.seconds is not None
    if not has_timeline(data):
        notes = _notes_on_cases(risks >= threshold, data.y[rows] == data.positive)
        return Choice(AlertPolicy(threshold, timed=timed, cases=True), notes=tuple(notes))
    if not (data.y[rows] == data.positive).any():
        return Choice(None, notes=(f"{NOTE}no episode could be held out, so they are not tuned.",))
    folds = np.zeros(len(data), np.intp)
    for fold, (_, test) in enumerate(task.folds):
        folds[test] = fold
    subjects = None if data.subjects is None else data.subjects[rows]
    seconds = None if data.seconds is None else data.seconds[rows]
    timeline, order = timeline_of(subjects, folds[rows], seconds)
    ill = data.y[rows[order]] == data.positive
    # With a horizon the positive examples are already the time in which a warning counts.
    episodes = Episodes(timeline, ill.astype(int), 0.0 if data.inputs.horizon else None)
    if not episodes.step:
        return Choice(None)
    hours = float(episodes.watched.sum()) / 3600
    trials = list(_trials(episodes, risks[order], ill, timed))
    options = {AlertOption(t.policy, t.caught, t.false_alerts / hours): t for t in _front(trials)}
    if task.false_alerts is None:
        # Silence would be the cheapest policy for a weak model, and would pass for calm.
        catching = [trial for trial in trials if trial.caught] or trials
        best = min(catching, key=lambda trial: trial.loss(FALSE_ALERT_COST))
    else:
        best = options[within([*options], task.false_alerts)]
    tried = OutOfFold(episodes, None if seconds is None else seconds[order], risks[order])
    return Choice(best.policy, tuple(options) * timed, (tried.note(best.policy),), tried)


def _trials(episodes: Episodes, risks: Floats, ill: Mask, timed: bool) -> Iterator[Trial]:
    timeline, length = episodes.timeline, episodes.length

    def durations(shares: tuple[float, ...]) -> list[float]:
        seconds = (share * length for share in shares)
        return sorted({float(f"{s:.2g}") if s > episodes.step / 2 else 0.0 for s in seconds})

    quiet = np.append(0, np.cumsum(~episodes.timely))
    stretches = len(episodes) + len(timeline.starts)
    # A subject's episodes are alike, so four of them count as two subjects' single ones.
    whose = timeline.subject[episodes.firsts]
    weights = np.bincount(whose)[whose] ** -0.5
    weights /= weights.sum()

    def judged(policy: AlertPolicy, runs: Runs) -> Trial:
        alerts = Alerts.of(timeline, *runs.changes(policy.onset, policy.hold, policy.sustained))
        delays, false, repeated = episodes.judge(alerts)
        if policy.sustained:
            # An alert that replaces the open one is news, and a policy gains nothing by missing it.
            repeated[1:] &= alerts.raised[1:] != alerts.ended[:-1]
        last_false = alerts.raised[false].searchsorted(episodes.firsts)
        still_open = np.append(0, alerts.ended[false])[last_false] > episodes.firsts
        in_time = 1 - DELAY_COST * (delays / length).clip(0, 1)
        worth = weights @ np.where(np.isnan(delays), STILL_OPEN_WORTH * still_open, in_time)
        under_alert = (quiet[alerts.ended] - quiet[alerts.raised]).sum() / max(quiet[-1], 1)
        return Trial(
            policy,
            float(np.mean(~np.isnan(delays))),
            int(false.sum()),
            float(1 - worth + under_alert) ** 2,
            float(false.sum() + REPEAT_COST * repeated.sum()) / stretches,
        )

    # Point events are one alert for as long as they are one episode.
    holds = [episodes.recurring] if episodes.recurring else durations(HOLDS)
    smoothed = {seconds: timeline.smooth(risks, seconds)[0] for seconds in durations(SMOOTHINGS)}
    by_threshold: list[list[Trial]] = []
    for threshold in _thresholds(risks, ill):
        low = risks[risks < threshold]
        plain = AlertPolicy(
            threshold,
            timed=timed,
            step=episodes.step,
            usual_risk=float(expit(log_odds(low).mean())) if len(low) else threshold,
            settling=float(f"{length:.2g}"),
            sustained=float(f"{SUSTAINED_STEPS * episodes.step:.2g}")
            if episodes.recurring
            else 0.0,
        )
        ratios = timeline.odds_ratios(risks, plain)[0]
        by_threshold.append(trials := [])
        for smoothing, levels in smoothed.items():
            runs = Runs(timeline, divide_odds(levels, ratios), threshold)
            for onset, hold in product(durations(ONSETS), holds):
                policy = replace(plain, smoothing=smoothing, onset=onset, hold=hold)
                trials.append(judged(policy, runs))
    odds = log_odds(risks)
    distance = float(np.median(odds[ill]) - np.median(odds if ill.all() else odds[~ill]))
    spread = SUBJECT_SPREAD * max(distance, 1e-9) / np.sqrt(episodes.affected.sum())
    for alike in zip(*by_threshold, strict=True):
        yield from _with_neighbours(alike, spread)


def _with_neighbours(trials: Sequence[Trial], spread: float) -> Iterator[Trial]:
    """Trials that differ only in their threshold, each with the mean loss of those around it.

    A threshold is known only as well as the subjects are many. So the middle of a range of good
    ones is chosen, and not its edge or a lucky peak. `spread` is in log odds.
    """
    odds = log_odds(np.array([trial.policy.threshold for trial in trials]))
    near = np.exp(-np.square((odds[:, None] - odds) / spread) / 2)
    means = near @ [(trial.shortfall, trial.needless) for trial in trials] / near.sum(1)[:, None]
    # Where the classes are far apart many thresholds tie, and the middle one is the safest.
    means[:, 0] += TIE_BREAK * np.square(np.linspace(-1, 1, len(trials)))
    for trial, (shortfall, needless) in zip(trials, means.tolist(), strict=True):
        yield trial._replace(shortfall=shortfall, needless=needless)


def _thresholds(risks: Floats, ill: Mask) -> list[float]:
    """Evenly spaced in log odds, from the usual quiet risk to a high one in an episode.

    Both ends alert badly, which keeps the choice away from them. One more is above every quiet
    risk, for any baseline, so that any budget can be met.
    """
    risks = risks.clip(1e-12, 1 - 1e-9)
    well = risks if ill.all() else risks[~ill]
    low, high, top = logit([np.median(well), np.quantile(risks[ill], 0.95), well.max()])
    odds = np.linspace(low, high, THRESHOLDS)
    return sorted({*expit([*odds, top + np.log(MOST_ODDS_RATIO * 1.001)]).tolist()})


def _front(trials: list[Trial]) -> list[Trial]:
    """From the fewest false alerts up, each trial that is better than all before it."""
    front: list[Trial] = []
    for trial in sorted(trials, key=lambda t: (t.false_alerts, t.loss(COST_WITHIN_BUDGET))):
        if not front or trial.loss(COST_WITHIN_BUDGET) < front[-1].loss(COST_WITHIN_BUDGET):
            front.append(trial)
    return front


def _notes_on_cases(alerted: Mask, ill: Mask) -> Iterator[str]:
    if ill.any() and not ill.all():
        found, false = alerted[ill].mean(), alerted[~ill].mean()
        if found - false < USEFUL:
            yield f"{WEAK} It flags {found:.0%} of positive cases and {false:.0%} of the others."
