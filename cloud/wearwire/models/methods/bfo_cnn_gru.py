"""`bfo-cnn-gru`: impute, scale, SMOTE, and a CNN-GRU tuned by bacterial foraging.

`--set smote=false` and `--set optimizer=none` give the other three arms of the paper's ablation.
Any parameter of `CNNGRUClassifier` can be set too, and is then not searched.
"""

from sklearn.pipeline import Pipeline

from wearwire.estimators.cnn_gru import CNNGRUClassifier
from wearwire.estimators.cnn_gru_race import TUNING_ROWS
from wearwire.estimators.search import SearchCV
from wearwire.models.frames import Frames, sequence_shape
from wearwire.models.methods import Job, configure
from wearwire.models.methods.tuning import option
from wearwire.models.preprocess import Prepare
from wearwire.optimize import BacterialForaging, Choice, Integer, Linear, Log, RandomSearch, Space

BUDGET = 24
FEWEST_EPOCHS = 5
OPTIMIZERS = {"bfo": BacterialForaging(), "random": RandomSearch(), "none": None}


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


def build(job: Job) -> Pipeline:
    settings, inputs = dict(job.settings), job.data.inputs
    optimizer = option(settings, "optimizer", OPTIMIZERS)
    sequence = sequence_shape(inputs)
    model = CNNGRUClassifier(smote=True, sequence=sequence, random_state=job.seed)
    if inputs.window:
        # Overlapping windows repeat each reading, and so tell less than their number suggests.
        # A window also has some ten features for each column, which calls for a firmer penalty.
        fresh = min(inputs.stride / inputs.window, 1)
        model.set_params(epochs=max(round(model.epochs * fresh), FEWEST_EPOCHS), C=fresh / 10)
    free = {name: axis for name, axis in axes(model).items() if name not in settings}
    model = configure(model, settings)
    if optimizer and free:
        if any(len(train) > TUNING_ROWS for train, _ in job.folds):
            job.notes.append(f"Settings were compared on at most {TUNING_ROWS:,} rows a fold.")
        model = SearchCV(
            model,
            Space(free),
            optimizer,
            job.budget or BUDGET,
            cv=job.folds,
            scheduler=job.scheduler,
            progress=job.progress,
            random_state=job.seed,
        )
    return Pipeline([("prepare", (Frames if sequence else Prepare)(inputs)), ("model", model)])
