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
from wearwire.models.methods.kernel_search import option
from wearwire.models.preprocess import Prepare
from wearwire.optimize import BacterialForaging, Choice, Integer, Linear, Log, RandomSearch, Space

BUDGET = 24
# The middles are the classifier's defaults, which the search tries first. C takes few values
# because each needs a skip path of its own on every fold.
AXES: dict[str, Linear | Choice] = {
    "filters": Integer(2, 8),
    "hidden": Integer(8, 24),
    "learning_rate": Log(1e-3, 1e-1),
    "dropout": Linear(0.0, 0.4),
    "C": Choice(0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0),
}
OPTIMIZERS = {"bfo": BacterialForaging(), "random": RandomSearch(), "none": None}


def build(job: Job) -> Pipeline:
    settings, inputs = dict(job.settings), job.data.inputs
    optimizer = option(settings, "optimizer", OPTIMIZERS)
    sequence = sequence_shape(inputs)
    model = CNNGRUClassifier(smote=True, sequence=sequence, random_state=job.seed)
    model = configure(model, settings)
    axes = {name: axis for name, axis in AXES.items() if name not in settings}
    if optimizer and axes:
        if any(len(train) > TUNING_ROWS for train, _ in job.folds):
            job.notes.append(f"Settings were compared on at most {TUNING_ROWS:,} rows a fold.")
        model = SearchCV(
            model,
            Space(axes),
            optimizer,
            job.budget or BUDGET,
            cv=job.folds,
            scheduler=job.scheduler,
            progress=job.progress,
            random_state=job.seed,
        )
    return Pipeline([("prepare", (Frames if sequence else Prepare)(inputs)), ("model", model)])
