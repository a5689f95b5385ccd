"""The served risk: the batch model's and OS-ELM's, recalibrated and mixed by their record."""

from collections.abc import Mapping
from math import exp
from typing import Any, Self

import numpy as np

from wearwire.estimators.ridge_sums import Codes
from wearwire.features.inputs import Floats
from wearwire.models.online.reliability import OutcomeCounts, Recalibration

MEMORY_ROWS = 1000
# Until there is a record the batch model leads, since it was tuned and calibrated on more rows.
PRIOR_WEIGHT, PRIOR_SPREAD = 0.9, 2.0
WEIGHT_AFTER_DRIFT = 0.2


class ServedRisk:
    """The mix of the two that had the least squared error, with older rows fading.

    That weight is sum((truth - online) * gap) / sum(gap^2), where gap = batch - online. Each part
    is recalibrated first, or a model that ranks well would lose for a change in prevalence alone.
    """

    def __init__(self, record: Mapping[str, Any] | None = None) -> None:
        record = record or {}
        self._agreement: float = record.get("agreement", 0.0)
        self._spread: float = record.get("spread", 0.0)
        self._batch = Recalibration(**record.get("batch", {}))
        self._online = Recalibration(**record.get("online", {}))
        self.outcomes = OutcomeCounts(**record.get("served", {}))

    @classmethod
    def after_drift(cls) -> Self:
        """An empty record in which OS-ELM leads, since it alone is about to forget."""
        return cls({"agreement": (WEIGHT_AFTER_DRIFT - PRIOR_WEIGHT) * PRIOR_SPREAD})

    def record(self) -> dict[str, Any]:
        return {
            "agreement": self._agreement,
            "spread": self._spread,
            "batch": self._batch.record(),
            "online": self._online.record(),
            "served": self.outcomes.record(),
        }

    def forget_batch(self) -> None:
        self._agreement = self._spread = 0.0
        self._batch, self.outcomes = Recalibration(), OutcomeCounts()

    def serve(self, batch: Floats, online: Floats, y: Codes | None = None) -> Floats:
        """The served probabilities. Where one part is NaN, the other stands alone.

        The rows that have a label in `y` then enter the record.
        """
        parts = self._batch.calibrate(batch), self._online.calibrate(online)
        gap = parts[0] - parts[1]
        weight = (self._agreement + PRIOR_WEIGHT * PRIOR_SPREAD) / (self._spread + PRIOR_SPREAD)
        served = np.where(np.isnan(gap), np.fmax(*parts), parts[1] + min(max(weight, 0), 1) * gap)
        if y is not None and len(rows := np.flatnonzero(y >= 0)):
            y, gap = y[rows], gap[rows]
            fading = exp(-len(y) / MEMORY_ROWS)
            agreement = float(np.nansum(errors(y, parts[1][rows]) * gap))
            self._agreement = fading * self._agreement + agreement
            self._spread = fading * self._spread + float(np.nansum(gap * gap))
            self._batch.observe(y, batch[rows])
            self._online.observe(y, online[rows])
            self.outcomes.observe(y, served[rows])
        return served


def errors(y: Codes, proba: Floats) -> Floats:
    """The truth, as 0 or 1 for each class, less its probability."""
    return np.asarray((y[:, None] == np.arange(proba.shape[1])) - proba)
