"""`bfo-cnn-gru`: impute, scale, SMOTE, and a CNN-GRU tuned by bacterial foraging.

`--set smote=false` and `--set optimizer=none` give the other three arms of the paper's ablation.
Any parameter of `CNNGRUClassifier` can be set too, and is then not searched.
"""

from wearwire.estimators.cnn_gru import CNNGRUClassifier
from wearwire.estimators.cnn_gru_stack import TUNING_ROWS
from wearwire.models.inputs import fit_subwindows
from wearwire.models.methods import Fitted, TrainingTask
from wearwire.models.methods.tuning import Tuning, fit_tuned
from wearwire.optimize import BacterialForaging, Choice, Integer, Linear, Log

BUDGET = 24
FEWEST_EPOCHS = 5


def axes(model: CNNGRUClassifier) -> dict[str, Linear | Choice]:
    """What is searched. The middles, which are tried first, are the model's own settings."""
    return {
        "filters": Integer(2, 8),
        "hidden": Integer(8, 24),
        "learning_rate": Log(0.004, 0.1),
        "dropout": Linear(0.0, 0.4),
        # Few values, because each needs a skip path of its own on every fold.
        "C": Choice(*((model.C or 1) * 10.0**power for power in range(-3, 4))),
    }


def fit(task: TrainingTask) -> Fitted:
    inputs = task.data.inputs
    prepare, sequence = fit_subwindows(inputs, task.data.X)
    model = CNNGRUClassifier(smote=True, sequence=sequence, random_state=task.seed)
    if inputs.window:
        # Overlapping windows repeat each reading, and so tell less than their number suggests.
        # A window also has some ten features for each column, which calls for a firmer penalty.
        fresh = min(inputs.stride / inputs.window, 1)
        model.set_params(epochs=max(round(model.epochs * fresh), FEWEST_EPOCHS), C=fresh / 10)
    # The network bounds its own rows, so the search is given all.
    tuning = Tuning(axes(model), {"bfo": BacterialForaging()}, BUDGET, len(task.data))
    fitted = fit_tuned(task, dict(task.settings), prepare, model, tuning)
    if fitted.history and any(len(train) > TUNING_ROWS for train, _ in task.folds):
        task.notes.append(f"Settings were compared on at most {TUNING_ROWS:,} rows a fold.")
    return fitted
