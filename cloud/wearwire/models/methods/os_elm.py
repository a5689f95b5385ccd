"""OS-ELM as a batch method, with its ridge penalty tuned on the inner folds."""

from typing import Any

from sklearn.pipeline import Pipeline

from wearwire.estimators.os_elm import OSELMClassifier
from wearwire.estimators.search import SearchCV
from wearwire.models.methods import Job, configure
from wearwire.models.preprocess import Prepare
from wearwire.models.training import folds_needed
from wearwire.optimize import BacterialForaging, Log, Space

BUDGET = 12
PENALTIES = Log(0.3, 30_000.0)


def build(job: Job) -> Any:
    return tuned(job, Prepare(job.data.inputs), OSELMClassifier(random_state=job.seed))


def tuned(job: Job, prepare: Prepare, learner: OSELMClassifier) -> Any:
    pipeline = Pipeline([("prepare", prepare), ("learn", configure(learner, job.settings))])
    if "alpha" in job.settings:
        return pipeline
    # The first generation spans the one axis evenly, and as one batch it shares its sums.
    return SearchCV(
        pipeline,
        Space({"learn__alpha": PENALTIES}),
        BacterialForaging(population=BUDGET),
        budget=job.budget or BUDGET,
        cv=folds_needed(job),
        scheduler=job.scheduler,
        progress=job.progress,
        random_state=job.seed,
    )
