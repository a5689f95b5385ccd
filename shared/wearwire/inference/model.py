"""A trained model: what it reads, how it scores, and where it draws the line."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.features.extractor import Extractor
from wearwire.features.inputs import CHUNK_CELLS, Floats, Inputs
from wearwire.inference.alerts import AlertOption, AlertPolicy, within
from wearwire.inference.calibration import Calibration
from wearwire.inference.reasons import find_reasons
from wearwire.inference.steps import Step
from wearwire.wire.batch import Batch
from wearwire.wire.errors import DataError

MAX_CHUNK_ROWS = 16_384


@dataclass(frozen=True, eq=False)
class Model:
    """`positive` indexes `classes`, and a risk at or above `threshold` means that class. Both are
    None where there are more than two classes: the likeliest class is then the answer.

    `predictor` takes examples to the method's own probabilities, which `calibration` corrects.
    `settings` and `budget` are those that it was trained with, and is retrained with.
    `history` lists the settings that were tried. `positive_risks` are out-of-fold risks of
    positive training rows, in rising order. `read_as` holds the data options of training that a
    file to be scored is read with too.

    `alerts` is the policy that training chose, within the budget `false_alerts` if there was one.
    `alert_options` are the best ones for other budgets, from the fewest false alerts up.
    `typical` is the example that reasons compare with, which files of release 0.1.0 lack.
    """

    method: str
    inputs: Inputs
    classes: tuple[str, ...]
    positive: int | None
    predictor: Step
    calibration: Calibration
    threshold: float | None
    positive_risks: Floats
    rows: int
    history: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    read_as: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    budget: int | None = None
    alerts: AlertPolicy | None = None
    alert_options: tuple[AlertOption, ...] = ()
    false_alerts: float | None = None
    typical: Floats | None = None

    def predict_proba(self, X: Floats) -> NDArray[np.float64]:
        """Calibrated probabilities for `Examples.X`, one column for each of `classes`."""
        proba = np.empty((len(X), len(self.classes)))
        for start in range(0, len(X), self._chunk):
            part = slice(start, start + self._chunk)
            proba[part] = self.calibration(self.predictor(X[part]))
        return proba

    def score_rows(self, batch: Batch) -> NDArray[np.float64]:
        """Probabilities for each row of a whole table. A row that ends no window gets NaN."""
        self.inputs.check_values(batch)
        proba = np.full((len(batch), len(self.classes)), np.nan)
        for X, rows, _ in Extractor(self.inputs).chunks(batch):
            proba[rows] = self.predict_proba(X)
        return proba

    def decide(self, proba: Floats) -> NDArray[np.intp]:
        """Each row's class, or -1 where it has no probabilities."""
        return decide(proba, self.positive, self.threshold)

    def reasons(self, X: Floats, proba: Floats) -> list[list[str]]:
        """For each example, up to three inputs that did most for the class that it was given."""
        if self.typical is None:
            raise DataError(
                "--reasons needs typical values, which this model lacks: train it again"
            )
        answers = self.decide(proba)
        effects = [f"favours {name}" for name in self.classes]
        if self.positive is not None:
            effects = ["lowers risk"] * len(self.classes)
            effects[self.positive] = "raises risk"
        found = find_reasons(self.inputs, self.typical, X, self.predict_proba, answers)
        return [
            [reason.text(effects[answer]) for reason in reasons]
            for reasons, answer in zip(found, answers.tolist(), strict=True)
        ]

    def threshold_for(self, sensitivity: float) -> float:
        """The highest threshold that caught this share of positive training rows out of fold."""
        if self.positive is None:
            raise DataError("a sensitivity needs a positive class: train with --positive")
        count = len(self.positive_risks)
        if not count:
            return 0.5
        missed = int((1 - sensitivity) * count + 1e-9)
        return float(self.positive_risks[min(max(missed, 0), count - 1)])

    def alerts_within(self, false_alerts: float | None) -> AlertPolicy | None:
        """The best policy with at most so many false alerts a subject-hour, out of fold.

        It is the model's own where there is no budget, or nothing to choose from.
        """
        if false_alerts is None or not self.alert_options:
            return self.alerts
        return within(self.alert_options, false_alerts).policy

    @cached_property
    def _chunk(self) -> int:
        return max(1, min(MAX_CHUNK_ROWS, CHUNK_CELLS // int(np.prod(self.inputs.shape))))


def decide(
    proba: Floats, positive: int | None, threshold: float | Floats | None
) -> NDArray[np.intp]:
    """Each row's class: by a threshold on its risk, or else the likeliest. -1 where it has none."""
    if not proba.shape[1]:
        return np.full(len(proba), -1)
    if positive is None or threshold is None:
        codes = proba.argmax(axis=1)
    else:
        reached = proba[:, positive] >= threshold
        codes = (reached if positive else ~reached).astype(np.intp)
    codes[np.isnan(proba[:, 0])] = -1
    return np.asarray(codes)


def risk_of(proba: Floats, positive: int | None) -> Floats:
    """The positive class's probability, or the likeliest class's where there is none."""
    risks: Floats = proba.max(axis=1) if positive is None else proba[:, positive]
    return risks
