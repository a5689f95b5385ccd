"""What a cross-validation or a stream leaves behind: each method's answers for the same rows."""

from dataclasses import dataclass, field

from wearwire.evaluation.metrics import Floats, Index, Predictions
from wearwire.inference.model import Model
from wearwire.models.dataset import Dataset
from wearwire.wire.errors import DataError


@dataclass(frozen=True)
class MethodResult:
    """One method. `thresholds`, `losses` (its search's), `importance` and `models` have an entry
    a fold. `sensitivity` is what the thresholds were set for, if anything. A score's models read
    its `score_values`, one for each row of the data.
    """

    predictions: Predictions
    seconds: float
    thresholds: list[float] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    losses: list[list[float | None]] = field(default_factory=list)
    importance: Floats | None = None
    models: list[Model] = field(default_factory=list)
    sensitivity: float | None = None
    score_values: Floats | None = None


@dataclass(frozen=True)
class Comparison:
    """`rows` are the examples that were tested, and `units` and `fold` have an entry for each.

    `units` are what the bootstrap resamples, which `resampled` names. `trained` counts each
    fold's training rows. A stream has no folds.
    """

    data: Dataset
    split: str
    reason: str
    rows: Index
    units: Index
    resampled: str
    results: dict[str, MethodResult]
    fold: Index | None = None
    trained: list[int] = field(default_factory=list)


def require_two_classes(data: Dataset) -> None:
    if (data.y == data.y[0]).all():
        only = data.classes[data.y[0]]
        raise DataError(f"evaluation needs two classes or more, and every example is {only!r}")
