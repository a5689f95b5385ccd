"""`sos-kelm`: z-scores and a kernel ELM, with C and the kernel tuned by symbiotic organisms."""

from typing import Self

import numpy as np
from sklearn.pipeline import Pipeline

from wearwire.estimators.kelm import KernelELM
from wearwire.features.inputs import Floats
from wearwire.models.methods import Job
from wearwire.models.methods.tuning import Tuning, option, tuned
from wearwire.models.preprocess import MAX_FIT_CELLS, Encode, Prepare
from wearwire.optimize import Choice, Integer, Linear, Log, SymbioticOrganisms

BUDGET, SEARCH_ROWS = 30, 10_000


class MeanZScores(Prepare):
    """The paper's mean and deviation, in place of the median and a spread that ignores spikes."""

    def fit(self, X: Floats, y: object = None) -> Self:
        super().fit(X)
        cells = np.ma.masked_invalid(Encode.transform(self, X[:: 1 + X.size // MAX_FIT_CELLS]))
        deviation = cells.std(axis=0).filled(0.0)
        self.center_ = cells.mean(axis=0).filled(0.0)
        self.scale_ = np.where(deviation > 0, deviation, 1.0)
        return self


def build(job: Job) -> Pipeline:
    settings = dict(job.settings)
    scaler = option(settings, "scaling", {"robust": Prepare, "mean": MeanZScores})
    kernel = settings.get("kernel", "rbf")
    axes: dict[str, Linear | Choice] = {"C": Log(1e-2, 1e4)}
    if kernel != "linear":
        axes["relative_gamma"] = Log(2**-8, 2**3)
    if kernel == "polynomial":
        axes["degree"] = Integer(2, 4)
    tuning = Tuning(axes, {"sos": SymbioticOrganisms()}, BUDGET, SEARCH_ROWS, leave_one_out=True)
    return tuned(job, settings, scaler(job.data.inputs), KernelELM(random_state=job.seed), tuning)
