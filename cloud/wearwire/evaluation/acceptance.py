"""`train --require`: train until a model looks good enough, and then test it once.

Tries are compared, and the threshold is set, on out-of-fold training rows. The held-out rows see
one model at one threshold, so their figures are a fair estimate whatever the number of tries.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from wearwire.evaluation.metrics import TITLES, Predictions, decision_measures, measure
from wearwire.features.inputs import Floats, Indices
from wearwire.inference.calibration import operating_points
from wearwire.inference.model import Model
from wearwire.models.dataset import Dataset
from wearwire.models.splits import holdout
from wearwire.models.training import TrainingResult
from wearwire.wire.errors import DataError

HELD_OUT_SHARE = 0.25
# A threshold should meet the requirements in this share of resampled test sets.
CONFIDENCE = 0.9
THRESHOLDS, DRAWS = 400, 400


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
        if name not in TITLES:
            raise DataError(f"--require knows no {found[1]!r}; it knows {', '.join(TITLES)}")
        if bound > 1 and name != "calibration_slope":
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
) -> Acceptance:
    """`attempt(rows, seed)` trains one model; it is called with a new seed for each try."""
    split = holdout(data, HELD_OUT_SHARE, seed)
    training, held_out = (data.take(part) for part in split.folds[0])
    candidates: list[tuple[float, Model]] = []
    for number in range(tries):
        trained = attempt(training, (seed + number) % 2**32)
        model = trained.model
        if model.positive is not None:
            model = replace(
                model, threshold=_choose_threshold(trained, requirements, len(held_out))
            )
        values = _measures(model, trained.proba, trained.y)
        worst = np.min([requirement.margin(values) for requirement in requirements])
        candidates.append((np.nan_to_num(worst, nan=-np.inf), model))
        if worst >= 0:
            break
    model = max(candidates, key=lambda candidate: candidate[0])[1]
    values = _measures(model, model.predict_proba(held_out.X), held_out.y)
    missed = [requirement for requirement in requirements if not requirement.margin(values) >= 0]
    return Acceptance(model, len(candidates), split.kind, len(held_out), values, missed)


def _measures(model: Model, proba: Floats, y: Indices) -> dict[str, float]:
    truth, risks = y.astype(np.intp), proba.astype(np.float64)
    return measure(Predictions.at(truth, risks, model.positive, model.threshold))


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
    chance = (np.min(margins, axis=0) >= 0).mean(axis=0)
    gain = hits / hits[-1] - alarms / alarms[-1]
    return float(thresholds[np.where(chance >= min(CONFIDENCE, chance.max()), gain, -2).argmax()])
