"""The deep ELM paper's system: mean imputation, and then the deep sequential ELM."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wearwire.estimators.deep_os_elm import DeepOSELMClassifier
from wearwire.features.inputs import Floats
from wearwire.models.methods import Job
from wearwire.models.methods.os_elm import TUNING
from wearwire.models.methods.tuning import tuned
from wearwire.models.preprocess import Encode, Prepare, standardize


class Scale(Prepare):
    """Leaves missing cells for the estimator to fill, with means that no spike has moved."""

    def transform(self, X: Floats) -> NDArray[np.float64]:
        encoded = Encode.transform(self, X)
        return np.where(np.isnan(encoded), np.nan, standardize(encoded, self.center_, self.scale_))


def build(job: Job) -> Any:
    model = DeepOSELMClassifier(random_state=job.seed)
    return tuned(job, dict(job.settings), Scale(job.data.inputs), model, TUNING)
