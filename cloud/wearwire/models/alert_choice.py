"""Choose a model's alert policy by replaying its out-of-fold risks through many.

Nothing here is in fixed units. Durations are shares of the usual episode's length, and false alerts
are counted for each quiet stretch: the time before an episode, or the rest of a subject's record.
So one rule serves freezes of gait that last seconds, and sepsis that is charted by the hour.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from wearwire.features.inputs import Floats
from wearwire.inference.alerts import (
    AlertOption,
    AlertPolicy,
    Mask,
    Runs,
    within,
)
from wearwire.models.dataset import Dataset
from wearwire.models.episodes import Alerts, Episodes, timeline_of
from wearwire.models.leaks import in_runs, neighbour_correlation
from wearwire.models.methods import TrainingTask
from wearwire.wire.errors import DataError

# The durations that are tried, as shares of the usual episode's length.
SMOOTHINGS, ONSETS, HOLDS = (0, 1 / 16, 1 / 4), (0, 1 / 8), (1 / 8, 1 / 2, 2)
THRESHOLDS = 24
# A false alert in every quiet stretch costs as much as missing this share of the episodes.
FALSE_ALERT_COST = 0.5
# An alert that comes a whole usual length late is worth this much less.
DELAY_COST = 0.25
# Under a budget false alerts still count a little, so that none is raised for nothing.
COST_WITHIN_BUDGET = 0.05
# A model is too weak if it catches less than this share, beyond what chance would.
USEFUL = 0.25
FEW_EPISODES = 10
NOTE = "Alerts: "
WEAK = f"{NOTE}this model is too weak to alert usefully."


class Choice(NamedTuple):
    """The policy, the best one for each budget of false alerts, and what users should know."""

    policy: AlertPolicy | None
    options: tuple[AlertOption, ...] = ()
    notes: tuple[str, ...] = ()


class Trial(NamedTuple):
    """`benefit` is the share caught, less delay and the share of quiet time under alert.
    `needless` counts false and repeated alerts for each quiet stretch.
    """

    policy: AlertPolicy
    caught: float
    false_alerts: int
    benefit: float
    needless: float


def has_timeline(data: Dataset) -> bool:
    """Whether examples follow each other in time, or else each is a case of its own."""
    if data.positive is None:
        return False
    if data.inputs.window or data.inputs.horizon:
        return True
    if data.seconds is None:
        return bool(neighbour_correlation(data.X, data.y))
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
        best = max(catching, key=lambda trial: trial.benefit - FALSE_ALERT_COST * trial.needless)
    else:
        best = options[within([*options], task.false_alerts)]
    return Choice(best.policy, tuple(options) * timed, (_note(episodes, best, hours * timed),))


def _trials(episodes: Episodes, risks: Floats, ill: Mask, timed: bool) -> Iterator[Trial]:
    timeline, length = episodes.timeline, episodes.length

    def durations(shares: tuple[float, ...]) -> list[float]:
        seconds = (share * length for share in shares)
        return sorted({float(f"{s:.2g}") if s > episodes.step / 2 else 0.0 for s in seconds})

    quiet = np.append(0, np.cumsum(~episodes.timely))
    stretches = len(episodes) + len(timeline.starts)
    for smoothing in durations(SMOOTHINGS):
        levels = timeline.smooth(risks, smoothing)[0]
        for threshold in _thresholds(levels, ill):
            runs = Runs(timeline, levels, threshold)
            for onset, hold in product(durations(ONSETS), durations(HOLDS)):
                alerts = Alerts.of(timeline, *runs.changes(onset, hold))
                delays, false, repeated = episodes.judge(alerts)
                late = delays[~np.isnan(delays)] / length
                worth = (1 - DELAY_COST * late.clip(0, 1)).sum() / len(episodes)
                under_alert = (quiet[alerts.ended] - quiet[alerts.raised]).sum() / max(quiet[-1], 1)
                yield Trial(
                    AlertPolicy(threshold, smoothing, onset, hold, timed, step=episodes.step),
                    len(late) / len(episodes),
                    int(false.sum()),
                    float(worth - under_alert),
                    np.count_nonzero(false | repeated) / stretches,
                )


def _thresholds(levels: Floats, ill: Mask) -> list[float]:
    """Evenly spaced in log odds, from the usual quiet level to a high one in an episode.

    The last is above every quiet level, so that any budget can be met.
    """
    levels = levels.clip(1e-12, 1 - 1e-9)
    well = levels if ill.all() else levels[~ill]
    ends = np.array([np.median(well), np.quantile(levels[ill], 0.95)])
    low, high = np.log(ends / (1 - ends))
    odds = np.linspace(low, high, THRESHOLDS + 1)[1:]
    return sorted({*(1 / (1 + np.exp(-odds))).tolist(), min(float(well.max()) * 1.0001, 1.0)})


def _front(trials: list[Trial]) -> list[Trial]:
    """From the fewest false alerts up, each trial that is better than all before it."""

    def merit(trial: Trial) -> float:
        return trial.benefit - COST_WITHIN_BUDGET * trial.needless

    front: list[Trial] = []
    for trial in sorted(trials, key=lambda trial: (trial.false_alerts, -merit(trial))):
        if not front or merit(trial) > merit(front[-1]):
            front.append(trial)
    return front


def _note(episodes: Episodes, best: Trial, hours: float) -> str:
    false = f"{best.false_alerts:,} false alerts"
    if hours:
        false = f"{float(f'{best.false_alerts / hours:.2g}'):g} false alerts a subject-hour"
    result = f"caught {best.caught:.0%} of {len(episodes):,} episodes out of fold, with {false}"
    # What alerts at random moments would catch, were they as frequent as the false ones.
    timely = episodes.watched[episodes.timely].sum()
    rate = best.false_alerts / max(episodes.watched.sum() - timely, episodes.step)
    if best.caught + np.expm1(-rate * timely / len(episodes)) < USEFUL:
        return f"{WEAK} It {result}."
    return f"{NOTE}{result}." + " So few are a rough guide." * (len(episodes) < FEW_EPISODES)


def _notes_on_cases(alerted: Mask, ill: Mask) -> Iterator[str]:
    if ill.any() and not ill.all():
        found, false = alerted[ill].mean(), alerted[~ill].mean()
        if found - false < USEFUL:
            yield f"{WEAK} It flags {found:.0%} of positive cases and {false:.0%} of the others."
