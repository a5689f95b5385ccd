"""`ensvm`: the ensemble of smooth SVMs, which imputes and scales for itself.

The paper tunes nothing, and gives no settings. We search briefly over nu and the kernel's width.
"""

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from wearwire.estimators.ensvm import ENSVM
from wearwire.features.inputs import Floats
from wearwire.models.methods import Job
from wearwire.models.methods.tuning import Tuning, tuned
from wearwire.models.preprocess import Encode, Summarize
from wearwire.optimize import CuckooSearch, Log

BUDGET, SEARCH_ROWS = 16, 10_000


class EncodeWithGaps(Encode):
    """A missing category stays missing, so that it is imputed and an empty record is seen."""

    def transform(self, X: Floats) -> NDArray[np.float64]:
        flat = Summarize.transform(self, X)
        encoded = super().transform(flat)
        if len(self.codes_):
            encoded[np.isnan(flat)[:, self.columns_]] = np.nan
        return encoded


def build(job: Job) -> Pipeline:
    axes = {"nu": Log(1e-1, 1e5), "relative_gamma": Log(2**-7, 2**2)}
    tuning = Tuning(axes, {"mcs": CuckooSearch()}, BUDGET, SEARCH_ROWS)
    model = ENSVM(scheduler=job.scheduler, random_state=job.seed)
    return tuned(job, dict(job.settings), EncodeWithGaps(job.data.inputs), model, tuning)
