"""`os-elm` and `deep-os-elm` as batch methods, with the ridge penalty tuned on the inner folds."""

from wearwire.estimators.deep_os_elm import DeepOSELMClassifier
from wearwire.estimators.os_elm import OSELMClassifier
from wearwire.models.inputs import fit_scaling
from wearwire.models.methods import Fitted, TrainingTask
from wearwire.models.methods.tuning import Tuning, fit_tuned
from wearwire.optimize import BacterialForaging, Log

# All candidates share each fold's sums, so a trial costs little more than a solve.
TUNING = Tuning({"alpha": Log(0.3, 30_000.0)}, {"bfo": BacterialForaging()}, 16, 100_000)


def fit(task: TrainingTask) -> Fitted:
    deep = task.method == "deep-os-elm"
    # The deep ELM fills missing cells itself, with means that no spike has moved.
    prepare = fit_scaling(task.data.inputs, task.data.X, keep_missing=deep)
    model = (DeepOSELMClassifier if deep else OSELMClassifier)(random_state=task.seed)
    return fit_tuned(task, dict(task.settings), prepare, model, TUNING)
