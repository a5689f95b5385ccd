"""`train --require`: train until a model looks good enough, and then test it once.

Tries are compared, and the threshold and the alert policy are set, on out-of-fold training rows.
The held-out rows see one model, once, so their figures are fair whatever the number of tries.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from wearwire.evaluation.metrics import TITLES, Predictions, decision_measures, measure
from wearwire.evaluation.replay import replay
from wearwire.evaluation.results import Comparison, MethodResult
from wearwire.features.inputs import Floats
from wearwire.inference.calibration import operating_points
from wearwire.inference.model import Model
from wearwire.models.alert_choice import NOTE, OutOfFold, takes_a_budget
from wearwire.models.dataset import Dataset
from wearwire.models.episodes import RATIOS, ratios
from wearwire.models.splits import (
    FOLDS,
    Split,
    choose_split,
    holdout,
    require_measurable,
    tests_few_stretches,
)
from wearwire.models.training import TrainingResult
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError

HELD_OUT_SHARE = 0.25
# A threshold should meet the requirements in this share of resampled test sets.
CONFIDENCE = 0.9
THRESHOLDS, DRAWS = 400, 400
UNBOUNDED = ("calibration_slope", "false_alerts_per_subject_hour")


class Requirement(NamedTuple):
    name: str
    at_least: bool
    bound: float

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"\s*([\w-]+)\s*([<>])=\s*(\d+\.?\d*|\.\d+)\s*", text)
        if not found:
            raise DataError(f"--require looks like 'sensitivity>=0.9', in quotes; not {text!r}")
        name, bound = found[1].lower().replace("-", "_"), float(found[3])
        if name not in (known := [*TITLES, *RATIOS]):
            raise DataError(f"--require knows no {found[1]!r}; it knows {', '.join(known)}")
        if bound > 1 and name not in UNBOUNDED:
            raise DataError(f"--require {text!r}: {name} is at most 1, and 90% is written 0.9")
        return cls(name, found[2] == ">", bound)

    def margin(self, values: dict[str, Any]) -> Any:
        """How far the measure is on the right side of the bound. NaN where it is undefined."""
        return (values[self.name] - self.bound) * (1 if self.at_least else -1)

    def __str__(self) -> str:
        return f"{self.name}{'>=' if self.at_least else '<='}{self.bound:g}"


@dataclass
class Acceptance:
    """The tested model, its measures on the held-out rows, and the requirements that it missed."""

    model: Model
    tries: int
    split: str
    rows: int
    measures: dict[str, float]
    missed: list[Requirement]


def accept(
    data: Dataset,
    requirements: Sequence[Requirement],
    attempt: Callable[[Dataset, int], TrainingResult],
    tries: int = 3,
    seed: int = 0,
    read: Callable[[], Iterable[Batch]] = tuple,
) -> Acceptance:
    """`attempt(rows, seed)` trains one model; it is called with a new seed for each try.

    A rule on alerts needs `read`, which gives the rows that the examples were made from.
    """
    on_alerts = [requirement for requirement in requirements if requirement.name in RATIOS]
    if on_alerts and not takes_a_budget(data):
        raise DataError(
            f"--require {on_alerts[0].name} needs a positive class and readings over time: "
            "see --positive, --subject and --time"
        )
    require_measurable(data)
    split = holdout(data, HELD_OUT_SHARE, seed)
    training, held_out = data.take(split.folds[0][0]), len(split.folds[0][1])
    candidates: list[tuple[float, Model]] = []
    for number in range(tries):
        trained = attempt(training, (seed + number) % 2**32)
        model, values = _tuned_to_requirements(trained, requirements, held_out)
        worst = np.min([requirement.margin(values) for requirement in requirements])
        candidates.append((np.nan_to_num(worst, nan=-np.inf), model))
        if worst >= 0:
            break
    model = max(candidates, key=lambda candidate: candidate[0])[1]
    values = _measure_folds(data, split, [model], read if on_alerts else None)
    if tests_few_stretches(data, split):
        parts = choose_split(data, FOLDS, seed)
        models = [
            _tuned_to_requirements(attempt(data.take(rows), seed), requirements, len(test))[0]
            for rows, test in parts.folds
        ]
        in_turn = _measure_folds(data, parts, models, read if on_alerts else None)
        for rule in (*requirements, Requirement("auc", True, 0)):
            if rule.margin(in_turn) < rule.margin(values):
                values[rule.name] = in_turn[rule.name]
        note = (
            "The held-out rows are a few stretches, which a drift could rank rightly, so the AUC "
            "and each rule take the worse of their figure and that of each part held out in turn."
        )
        model = replace(model, notes=[*model.notes, note])
    missed = [requirement for requirement in requirements if not requirement.margin(values) >= 0]
    return Acceptance(model, len(candidates), split.kind, held_out, values, missed)


def _tuned_to_requirements(
    trained: TrainingResult, requirements: Sequence[Requirement], held_out: int
) -> tuple[Model, dict[str, float]]:
    """The model with a threshold and a policy for these rules, and its out-of-fold measures."""
    model, y = trained.model, trained.y.astype(np.intp)
    if model.positive is not None:
        model = replace(model, threshold=_choose_threshold(trained, requirements, held_out))
    made = Predictions.at(y, trained.proba.astype(np.float64), model.positive, model.threshold)
    on_alerts = [requirement for requirement in requirements if requirement.name in RATIOS]
    alerts = dict.fromkeys(RATIOS, np.nan)
    if on_alerts and trained.alerts is not None:
        scale = held_out / (len(y) + held_out)
        model, alerts = _choose_policy(model, trained.alerts, on_alerts, scale)
    return model, measure(made) | alerts


def _measure_folds(
    data: Dataset, split: Split, models: list[Model], read: Callable[[], Iterable[Batch]] | None
) -> dict[str, float]:
    """Each fold's model on its test rows. With `read`, through its policy too, as in `evaluate`."""
    parts = []
    for number, (model, (_, test)) in enumerate(zip(models, split.folds, strict=True)):
        proba = model.predict_proba(data.X[test]).astype(np.float64)
        parts.append((test, proba, model.decide(proba), np.full(len(test), number)))
    order = np.argsort(np.concatenate([test for _, test in split.folds]))
    rows, proba, decided, fold = (np.concatenate(own)[order] for own in zip(*parts, strict=True))
    made = Predictions(data.y[rows].astype(np.intp), proba, decided, data.positive, fold)
    values = measure(made) | dict.fromkeys(RATIOS, np.nan)
    policies = [model.alerts for model in models if model.alerts and not model.alerts.cases]
    if read is None or len(policies) < len(models):
        return values
    compared = Comparison(
        data,
        split.kind,
        split.reason,
        rows,
        units=fold,
        resampled="folds",
        results={"tested": MethodResult(made, 0.0, models=models)},
        fold=fold,
        trained=[len(training) for training, _ in split.folds],
    )
    replayed = replay(compared, read())
    found = replayed.episodes.measure(replayed.alerts("tested", policies))
    return values | {name: found[name] for name in RATIOS if found[name] is not None}


def _choose_policy(
    model: Model, tried: OutOfFold, requirements: Sequence[Requirement], scale: float
) -> tuple[Model, dict[str, float]]:
    """Of the model's policies that are likely to pass, the nearest to its own, and its measures.

    Resamples have `scale` times the out-of-fold episodes, subjects and hours.
    """
    assert model.alerts is not None
    most = np.inf if model.false_alerts is None else model.false_alerts
    others = [
        option.policy for option in model.alert_options if option.false_alerts_an_hour <= most
    ]
    policies, episodes, counted = [model.alerts, *others], tried.episodes, []
    for policy in policies:
        alerts, whole = tried.alerts(policy), np.zeros(len(tried.risks), np.intp)
        counted.append(episodes.counts(alerts, episodes.judge(alerts), whole))
    sums = {name: np.concatenate([own[name] for own in counted]) for name in counted[0]}
    values, rng, drawn = ratios(sums), np.random.default_rng(0), {}
    for name in dict.fromkeys(requirement.name for requirement in requirements):
        size, value = scale * sums[RATIOS[name][1]][0], np.nan_to_num(values[name])
        if name in UNBOUNDED:
            drawn[name] = rng.poisson(value * size, (DRAWS, len(value))) / size
        else:
            drawn[name] = rng.binomial(n := max(round(size), 1), value, (DRAWS, len(value))) / n
    distance = np.abs(sums["false_alerts"] - sums["false_alerts"][0])
    best = _likely_to_pass([requirement.margin(drawn) for requirement in requirements], -distance)
    notes = [note for note in model.notes if not note.startswith(NOTE)]
    model = replace(model, alerts=policies[best], notes=[*notes, tried.note(policies[best])])
    return model, {name: float(own[best]) for name, own in values.items()}


def _likely_to_pass(margins: Sequence[Floats], gain: Floats) -> int:
    """The candidate with most gain, of those that pass often enough or else most often.

    `margins` has an array for each requirement, of resamples by candidates.
    """
    chance = (np.min(margins, axis=0) >= 0).mean(axis=0)
    return int(np.where(chance >= min(CONFIDENCE, chance.max()), gain, -np.inf).argmax())


def _choose_threshold(
    trained: TrainingResult, requirements: Sequence[Requirement], held_out: int
) -> float | None:
    """Of the thresholds that are likely to pass, the one with most sensitivity plus specificity."""
    truth = trained.y == trained.model.positive
    if truth.all() or not truth.any():
        return trained.model.threshold
    points = operating_points(trained.proba[:, trained.model.positive], truth)
    # Candidates are spaced evenly along the ROC curve, so a rare class gets its share of them.
    progress = points[1] / truth.sum() + points[2] / (~truth).sum()
    steps = np.unique(progress.searchsorted(np.linspace(0, 2, THRESHOLDS)))
    thresholds, hits, alarms = (column[steps] for column in points)
    cells = np.column_stack([alarms[-1] - alarms, alarms, hits[-1] - hits, hits])
    # The chance of passing reflects the noise of both the training rows and the held-out ones.
    size = max(1, len(truth) * held_out // (len(truth) + held_out))
    drawn = np.random.default_rng(0).multinomial(size, cells / len(truth), (DRAWS, len(cells)))
    values = decision_measures(drawn.reshape(DRAWS, -1, 2, 2), [1])
    margins = [
        requirement.margin(values) for requirement in requirements if requirement.name in values
    ]
    if not margins:
        return trained.model.threshold
    return float(thresholds[_likely_to_pass(margins, hits / hits[-1] - alarms / alarms[-1])])
