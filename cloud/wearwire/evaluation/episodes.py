"""The alerts of held-out subjects: their figures, intervals, and the curve over budgets."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, gammaincinv

from wearwire.evaluation.bootstrap import Bootstrap, BootstrapScores, Estimate
from wearwire.evaluation.metrics import Floats, Index
from wearwire.evaluation.replay import Replay, replay
from wearwire.evaluation.result_tables import Cell, ResultTable
from wearwire.evaluation.results import Comparison, MethodResult
from wearwire.inference.alerts import AlertPolicy, untuned_policy
from wearwire.models.alert_choice import takes_a_budget
from wearwire.models.episodes import RATIOS, ratios
from wearwire.wire.batch import Batch

# The budgets on the curve, in each power of ten.
BUDGET_STEPS = (1, 2, 5)
# The median delay is resampled from at most this many of the delays, evenly spread.
MOST_DELAYS = 2000
TITLES = {
    "share_caught": "episodes caught",
    "false_alerts_per_subject_hour": "false a subject-hour",
    "share_under_alert": "time under alert",
    "affected_alerted": "affected alerted",
    "unaffected_alerted": "unaffected alerted",
}


class AlertReport(NamedTuple):
    """One method's alerts. `curve` has the figures under each budget of false alerts.

    `raised` holds the data's row at which each alert was raised.
    """

    figures: dict[str, Any]
    estimates: dict[str, Estimate]
    curve: list[dict[str, Any]]
    policies: list[AlertPolicy]
    raised: Index

    def to_dict(self) -> dict[str, Any]:
        return self.figures | {
            "intervals": {name: estimate[1:] for name, estimate in self.estimates.items()},
            "curve": self.curve,
            "policies": [vars(policy) for policy in self.policies],
        }


def measure_alerts(
    comparison: Comparison, seed: int, source: Iterable[Batch]
) -> dict[str, AlertReport]:
    """Each method's report, or none unless the folds held out readings over time.

    `source` is as for `replay`.
    """
    if comparison.fold is None or not takes_a_budget(comparison.data):
        return {}
    replayed = replay(comparison, source)
    bootstrap, results = Bootstrap(replayed.units, seed), comparison.results
    return {name: _report(replayed, name, result, bootstrap) for name, result in results.items()}


def _report(
    replayed: Replay, method: str, result: MethodResult, bootstrap: Bootstrap
) -> AlertReport:
    episodes, models = replayed.episodes, result.models

    def policies(budget: float | None) -> list[AlertPolicy]:
        chosen = []
        for model, threshold in zip(models, result.thresholds, strict=True):
            policy = model.alerts_within(budget)
            if policy is None or policy.cases or (budget is None and result.sensitivity):
                policy = untuned_policy(threshold, episodes.step)
            chosen.append(policy)
        return chosen

    alerts = replayed.alerts(method, own := policies(None))
    figures, outcome = episodes.measure(alerts), episodes.judge(alerts)
    sums = episodes.counts(alerts, outcome, bootstrap.units)
    weights = np.asarray(bootstrap.weights, float)
    draws = ratios({name: weights @ each for name, each in sums.items()})
    delays = _median_draws(outcome.delays, bootstrap.units[episodes.firsts], weights)
    draws |= {"median_delay_seconds": delays.clip(0), "median_lead_seconds": (-delays).clip(0)}
    scores = BootstrapScores(
        {name: np.nan if figures[name] is None else figures[name] for name in draws},
        {name: draw[1:] - draw[0] for name, draw in draws.items()},
        bootstrap.weights.shape[1],
    )
    estimates = {name: scores[name] for name in draws}
    totals = {name: float(each.sum()) for name, each in sums.items()}
    for name, (part, whole) in RATIOS.items():
        estimates[name] = _widened(estimates[name], totals[part], totals[whole], whole)

    curve, before = [], None
    for budget in _budgets([o.false_alerts_an_hour for m in models for o in m.alert_options]):
        if (chosen := policies(budget)) != before:
            point = episodes.measure(replayed.alerts(method, before := chosen))
            curve.append({"budget": budget} | {name: point[name] for name in draws})
    return AlertReport(figures, estimates, curve, own, replayed.rows[alerts.raised])


def _widened(estimate: Estimate, count: float, total: float, unit: str) -> Estimate:
    """To the exact interval of independent events, at least.

    Resamples alone would show no doubt at all where no episode was missed, or no alert was false.
    """
    if not total:
        return estimate
    if unit == "subject_hours":
        low, high = gammaincinv([count, count + 1], [0.025, 0.975]) / total
    else:
        rest = total - count
        low = betaincinv(count, rest + 1, 0.025)
        high = betaincinv(count + 1, rest, 0.975) if rest else 1.0
    low = np.fmin(estimate.low, low if count else 0.0)
    return Estimate(estimate.value, float(low), float(np.fmax(estimate.high, high)))


def _budgets(rates: Sequence[float]) -> list[float]:
    """None at all, and round numbers of false alerts an hour that span these rates."""
    powers = np.log10([rate for rate in rates if rate > 0] or [1])
    tens = range(int(np.floor(powers.min())), int(np.ceil(powers.max())) + 1)
    return [0.0, *(float(f"{step}e{ten}") for ten in tens for step in BUDGET_STEPS)] * bool(rates)


def _median_draws(delays: Floats, units: Index, weights: Floats) -> Floats:
    """Each resample's median of the delays that are not NaN."""
    order = np.argsort(delays)[: np.count_nonzero(~np.isnan(delays))]
    if not len(order):
        return np.full(len(weights), np.nan)
    order = order[:: -(-len(order) // MOST_DELAYS)]
    below = weights[:, units[order]].cumsum(axis=1)
    middle = (below < below[:, -1:] / 2).sum(axis=1)
    return np.where(below[:, -1] > 0, delays[order[middle]], np.nan)


def alert_tables(reports: dict[str, AlertReport]) -> list[ResultTable]:
    """The alerts as each method would raise them, and under other budgets."""
    shown = {name: report for name, report in reports.items() if name != "majority"}
    if not shown:
        return []
    figures = next(iter(shown.values())).figures
    ahead = figures["horizon_seconds"] is not None
    titles = dict(TITLES)
    titles |= {"median_lead_seconds": "lead, s"} if ahead else {"median_delay_seconds": "delay, s"}
    if not (figures["affected"] and figures["unaffected"]):
        del titles["affected_alerted"], titles["unaffected_alerted"]
    repeats = ", ".join(f"{name} {r.figures['repeated_alerts']:,}" for name, r in shown.items())
    note = (
        f"{figures['episodes']:,} episodes in {figures['subject_hours']:,.1f} subject-hours. One "
        f"is caught by an alert raised during it or up to {figures['early_seconds']:,.6g} s "
        "before; every other alert is false. Each fold's policy was chosen on its training rows. "
        f"Further alerts in episodes that were already caught: {repeats}."
    )
    rows: list[list[Cell]] = [
        [name, *(report.estimates[key] for key in titles)] for name, report in shown.items()
    ]
    curve: list[list[Cell]] = [
        [name, f"{point['budget']:g}/h", *(point[key] for key in titles)]
        for name, report in shown.items()
        for point in report.curve
    ]
    header = ["method", "--false-alerts", *titles.values()]
    return [
        ResultTable("alerts", "Alerts", ["method", *titles.values()], rows, note),
        ResultTable("alert_curve", "Alerts under each budget", header, curve),
    ]
