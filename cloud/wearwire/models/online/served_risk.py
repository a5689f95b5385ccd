"""The served risk: the batch model's own, with as much of OS-ELM's as that has earned."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from wearwire.estimators.ridge_sums import Codes
from wearwire.features.inputs import Floats, Indices
from wearwire.models.online.reliability import Recalibration, ServedOutcomes
from wearwire.models.online.trial import Trial


class ServedRisk:
    """OS-ELM's risk is recalibrated on its recent outcomes.

    The batch model's is not, since its alert policy was chosen on the scale that it has.
    """

    def __init__(self, record: Mapping[str, Any] | None = None) -> None:
        record = record or {}
        self.trial = Trial(record.get("weight", 0.0))
        self.curve = Recalibration(**record.get("online", {}))
        self.outcomes = ServedOutcomes(**record.get("served", {}))

    def record(self) -> dict[str, Any]:
        return {
            "weight": self.trial.weight,
            "online": self.curve.record(),
            "served": self.outcomes.record(),
        }

    def restart(self) -> None:
        """Drop the record of OS-ELM's risks and of the served ones."""
        self.trial.restart(self.curve.calibrate)
        self.curve, self.outcomes = Recalibration(), ServedOutcomes()

    def forget_batch(self) -> None:
        self.trial, self.outcomes = Trial(), ServedOutcomes()

    def serve(self, batch: Floats, online: Floats) -> Floats:
        """The served probabilities. Where one part is NaN, the other stands alone."""
        unscored = np.count_nonzero(np.isnan(batch))
        if not self.trial.weight and not unscored:
            return batch
        online = self.curve.calibrate(online)
        if unscored == batch.size:
            return online
        mixed = batch + self.trial.weight * (online - batch)
        return np.where(np.isnan(mixed), np.fmax(batch, online), mixed)

    def observe(self, y: Codes, online: Floats, served: Floats, subjects: Indices) -> None:
        self.curve.observe(y, online)
        self.outcomes.observe(y, served, subjects, self.curve.independence)


def errors(y: Codes, proba: Floats) -> Floats:
    """The truth, as 0 or 1 for each class, less its probability."""
    return np.asarray((y[:, None] == np.arange(proba.shape[1])) - proba)
