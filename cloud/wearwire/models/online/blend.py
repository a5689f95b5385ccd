"""The weight of the batch model beside OS-ELM, by their recent record."""

from dataclasses import dataclass
from math import exp

import numpy as np

from wearwire.estimators.hidden_layers import Floats

MEMORY_ROWS = 1000
# Until there is a record the batch model leads, since it was tuned and calibrated on more rows.
PRIOR_WEIGHT, PRIOR_SPREAD = 0.9, 2.0


@dataclass
class Blend:
    """The mix of the two that had the least squared error, with older rows fading.

    That weight is sum((truth - online) * gap) / sum(gap^2), where gap = batch - online, so the
    whole record is two numbers.
    """

    agreement: float = 0.0
    spread: float = 0.0

    @property
    def weight(self) -> float:
        weight = (self.agreement + PRIOR_WEIGHT * PRIOR_SPREAD) / (self.spread + PRIOR_SPREAD)
        return min(max(weight, 0.0), 1.0)

    def mix(self, batch: Floats, online: Floats) -> Floats:
        """Where one of the two is NaN, the other stands alone."""
        mixed = online + self.weight * (batch - online)
        return np.where(np.isnan(mixed), np.fmax(batch, online), mixed)

    def observe(self, truth: Floats, batch: Floats, online: Floats) -> None:
        gap = batch - online
        fading = exp(-len(truth) / MEMORY_ROWS)
        self.agreement = fading * self.agreement + float(np.nansum((truth - online) * gap))
        self.spread = fading * self.spread + float(np.nansum(gap * gap))
