"""OS-ELM as a batch method, with its ridge penalty tuned on the inner folds."""

from typing import Any

from wearwire.estimators.os_elm import OSELMClassifier
from wearwire.models.methods import Job
from wearwire.models.methods.tuning import Tuning, tuned
from wearwire.models.preprocess import Prepare
from wearwire.optimize import BacterialForaging, Log

# One generation spans the one axis evenly, and as one batch its candidates share their sums.
TUNING = Tuning(
    {"alpha": Log(0.3, 30_000.0)}, {"bfo": BacterialForaging(population=12)}, 12, 100_000
)


def build(job: Job) -> Any:
    model = OSELMClassifier(random_state=job.seed)
    return tuned(job, dict(job.settings), Prepare(job.data.inputs), model, TUNING)
