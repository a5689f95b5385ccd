"""`train`: tune a method, fit it and calibrate its risks."""

import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from wearwire.api.checks import check_out, false_alerts_an_hour, listed, public
from wearwire.api.loading import Source, load
from wearwire.api.model import Model
from wearwire.api.results import Progress, cell
from wearwire.models import training
from wearwire.models.dataset import Dataset
from wearwire.models.methods import DEFAULT_METHOD
from wearwire.models.splits import why_unmeasurable
from wearwire.wire.errors import DataError, WearwireError


class RequirementMissed(WearwireError):
    """The held-out rows miss a rule of `train(require=...)`. `model` is the one that was tested."""

    def __init__(self, message: str, model: Model) -> None:
        super().__init__(message)
        self.model = model


@public
def train(
    data: Source,
    method: str = DEFAULT_METHOD,
    *,
    budget: int | None = None,
    settings: Mapping[str, Any] | None = None,
    false_alerts: str | float | None = None,
    scheduler: str | None = None,
    require: str | Iterable[str] = (),
    tries: int = 3,
    seed: int = 0,
    out: str | Path | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """Tune a method on inner folds, fit it on all the data, and calibrate its risks.

    Args:
        data: What `load` takes or returns.
        method: Such as "bfo-cnn-gru", "auto" or "logistic". A wrong name lists them all.
        budget: How many settings the search may try. Each method has its own default.
        settings: Settings of the method to fix, which are then not searched.
        false_alerts: The most false alerts for a subject, such as "1/h" or "2/d". Default: the
            best balance of episodes caught and false alerts.
        scheduler: The address of a Dask scheduler to spread the work over.
        require: Rules such as "sensitivity>=0.9", or on alerts, "share_caught>=0.9". A quarter
            of the data is then held out, and `RequirementMissed` is raised unless it meets them.
        tries: The most models to train in order to meet the rules.
        seed: Fixes every random choice.
        out: Also save the model to this file, which is checked before the training.
        progress: Called with the steps done and the steps in all.
        **options: Data options, as for `load`.

    >>> train("breast-cancer", "logistic", settings={"C": 1}).to_dict()["rows"]
    569
    """
    started, allowed = time.perf_counter(), false_alerts_an_hour(false_alerts)
    if not isinstance(method, str):
        raise DataError("the method is a name; labels are a column of the data, named by --label")
    if rules := listed(require):
        from wearwire.evaluation.acceptance import Requirement, accept

        requirements = [Requirement.parse(rule) for rule in rules]
    data = load(data, **options)
    if out is not None:
        check_out(out, data.source)
    examples = data.examples()

    def attempt(rows: Dataset, seed: int) -> training.TrainingResult:
        rest = {"progress": progress, "scheduler": scheduler, "settings": dict(settings or {})}
        return training.run(training.plan(rows, method, seed, budget, false_alerts=allowed, **rest))

    verdict = None
    if rules:
        verdict = accept(examples, requirements, attempt, tries, seed, data.table.subject_batches)
    model = Model((verdict or attempt(examples, seed)).model)
    if not rules and (reason := why_unmeasurable(examples)):
        model.fitted.notes.append(f"Its risks and alert figures are unproven, since {reason}.")
    model.training = {"seconds": time.perf_counter() - started}
    if verdict:
        shown = ["auc", "sensitivity", "specificity", *(rule.name for rule in requirements)]
        model.training |= {"accepted": not verdict.missed, "tries": verdict.tries}
        model.training |= {"held_out_rows": verdict.rows}
        model.training |= {f"held_out_{name}": verdict.measures[name] for name in shown}
        if verdict.missed:
            missed = ", ".join(f"{r} ({cell(verdict.measures[r.name])})" for r in verdict.missed)
            raise RequirementMissed(f"no model was saved: held-out rows miss {missed}", model)
    if out is not None:
        model.save(out)
    return model
