"""Extra fits for the report: learning curves, and each search beside random search."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from wearwire.evaluation.cross_validation import MethodSpec, fit_and_test
from wearwire.evaluation.metrics import Index, Predictions
from wearwire.evaluation.results import Comparison
from wearwire.models.methods import PAPERS
from wearwire.models.splits import Split
from wearwire.wire.errors import DataError

SHARES = (0.03, 0.1, 0.25, 0.5)
# Fewer training rows of a class than this make a point that is noise.
FEWEST_OF_A_CLASS = 5


@dataclass
class Diagnostics:
    """On one outer fold. `learning` holds (training rows, test AUC), and `searches` the loss of
    each setting that the method's own optimiser tried, and that random search tried."""

    fold: int
    learning: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    searches: dict[str, tuple[list[float | None], list[float | None]]] = field(default_factory=dict)


def diagnose(
    comparison: Comparison,
    split: Split,
    specs: Sequence[MethodSpec],
    seed: int,
    progress: Callable[[int, int], None] | None = None,
) -> Diagnostics:
    """Uses the outer fold whose test rows can best tell the classes apart: the most even one."""
    data = comparison.data
    second_class = [np.sort(np.bincount(data.y[b], minlength=2))[-2] for _, b in split.folds]
    found = Diagnostics(len(split.folds) - 1 - int(np.argmax(second_class[::-1])))
    training, test = split.folds[found.fold]
    y = data.y[test].astype(np.intp)
    parts = _growing(data.y[training].astype(np.intp), seed)
    for done, spec in enumerate(specs):
        if progress:
            progress(done, len(specs))
        result = comparison.results[spec.method]
        curve = found.learning[spec.method] = []
        for part in parts:
            # A small part may leave no inner fold, and the curve then starts later.
            with suppress(DataError):
                proba = fit_and_test(data, (training[part], test), spec, seed).proba
                curve.append((len(part), Predictions.at(y, proba, data.positive, None).auc()))
        own = result.predictions.take(np.flatnonzero(comparison.fold == found.fold))
        curve.append((len(training), own.auc()))
        if spec.method in PAPERS and len(losses := result.losses[found.fold]) > 1:
            random = replace(spec, settings=spec.settings | {"optimizer": "random"})
            at_random = fit_and_test(data, (training, test), random, seed).losses
            found.searches[spec.method] = losses, at_random
    if progress:
        progress(len(specs), len(specs))
    return found


def _growing(y: Index, seed: int) -> list[Index]:
    """Nested random parts of the training rows, each with the whole's class mix."""
    rng, place = np.random.default_rng(seed), np.empty(len(y))
    for label in np.unique(y):
        count = np.count_nonzero(y == label)
        place[y == label] = rng.permutation(count) / count
    parts = [np.flatnonzero(place < share) for share in SHARES]
    return [part for part in parts if np.sort(np.bincount(y[part]))[-2] >= FEWEST_OF_A_CLASS]
