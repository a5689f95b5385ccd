"""`ensvm`: the ensemble of smooth SVMs, which imputes and scales for itself.

The paper tunes nothing, and gives no settings. We search briefly over nu and the kernel's width.
"""

from wearwire.estimators.ensvm import ENSVM
from wearwire.models.inputs import fit_encoding
from wearwire.models.methods import Fitted, TrainingTask
from wearwire.models.methods.tuning import Tuning, fit_tuned
from wearwire.optimize import CuckooSearch, Log

TUNING = Tuning(
    {"nu": Log(1e-1, 1e5), "relative_gamma": Log(2**-7, 2**2)}, {"mcs": CuckooSearch()}, 24, 10_000
)


def fit(task: TrainingTask) -> Fitted:
    # A missing category stays missing, so that it is imputed and an empty record is seen.
    encode = fit_encoding(task.data.inputs, task.data.X, keep_missing=True)
    model = ENSVM(scheduler=task.scheduler, random_state=task.seed)
    return fit_tuned(task, dict(task.settings), encode, model, TUNING)
