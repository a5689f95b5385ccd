"""`sos-kelm`: z-scores and a kernel ELM, with C and the kernel tuned by symbiotic organisms."""

import numpy as np

from wearwire.estimators.kelm import KernelELM
from wearwire.features.encoding import Standardize
from wearwire.features.inputs import Floats, Inputs
from wearwire.inference.steps import Chain, Step
from wearwire.models.inputs import MAX_FIT_CELLS, fit_encoding, fit_scaling
from wearwire.models.methods import Fitted, TrainingTask
from wearwire.models.methods.fitting import option
from wearwire.models.methods.tuning import Tuning, fit_tuned
from wearwire.optimize import Choice, Integer, Linear, Log, SymbioticOrganisms

BUDGET, SEARCH_ROWS = 30, 10_000


def fit_mean_scaling(inputs: Inputs, X: Floats) -> Step:
    """The paper's mean and deviation, in place of the median and a spread that ignores spikes."""
    encode = fit_encoding(inputs, X)
    cells = np.ma.masked_invalid(encode(X[:: 1 + X.size // MAX_FIT_CELLS]))
    mean, deviation = cells.mean(axis=0).filled(0.0), cells.std(axis=0).filled(0.0)
    return Chain([encode, Standardize(mean, np.where(deviation > 0, deviation, 1.0))])


def fit(task: TrainingTask) -> Fitted:
    settings = dict(task.settings)
    scaler = option(settings, "scaling", {"robust": fit_scaling, "mean": fit_mean_scaling})
    prepare = scaler(task.data.inputs, task.data.X)
    kernel = settings.get("kernel", "rbf")
    axes: dict[str, Linear | Choice] = {"C": Log(1e-2, 1e4)}
    if kernel != "linear":
        axes["relative_gamma"] = Log(2**-8, 2**3)
    if kernel == "polynomial":
        axes["degree"] = Integer(2, 4)
    tuning = Tuning(axes, {"sos": SymbioticOrganisms()}, BUDGET, SEARCH_ROWS, leave_one_out=True)
    return fit_tuned(task, settings, prepare, KernelELM(random_state=task.seed), tuning)
