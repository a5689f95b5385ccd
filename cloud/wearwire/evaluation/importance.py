"""How much a model's AUC falls when one input is shuffled among test rows."""

import numpy as np
from numpy.typing import NDArray

from wearwire.evaluation.metrics import Floats
from wearwire.inference.auc import auc
from wearwire.inference.model import Model

# All the shuffled copies of a fold's rows hold about this many rows, and this many cells.
ROWS = 20_000
CELLS = 1 << 25


def permutation_importance(
    model: Model, X: NDArray[np.floating], y: NDArray[np.integer], seed: int
) -> Floats | None:
    """The fall for each input, or None where the rows hold one class.

    All that comes from an input moves at once. Inputs that stand in for each other all look idle.
    """
    rng = np.random.default_rng(seed)
    labels, inputs = np.unique(y), len(model.inputs.source_names)
    if len(labels) < 2:
        return None
    affordable = min(ROWS, CELLS // X[0].size) // inputs
    # AUC does not depend on the class mix, so the rows are spent evenly on the classes.
    each = max(20, affordable // len(labels))
    rows = np.concatenate([rng.permutation(np.flatnonzero(y == label))[:each] for label in labels])
    repeats = int(np.clip(affordable // len(rows), 1, 5))
    X, y = X[rows], y[rows]
    targets = labels if model.positive is None else np.array([model.positive])

    def mean_auc(proba: Floats) -> float:
        copies = proba.reshape(-1, len(y), proba.shape[1])
        return float(np.mean([auc(y == c, copy[:, c]) for copy in copies for c in targets]))

    whole, falls = mean_auc(model.predict_proba(X)), np.empty(inputs)
    copies = np.concatenate([X] * repeats)
    for column in range(inputs):
        own = model.inputs.sources == column
        original = copies[..., own]
        shuffled = np.concatenate([rng.permutation(len(X)) for _ in range(repeats)])
        copies[..., own] = original[shuffled]
        falls[column] = whole - mean_auc(model.predict_proba(copies))
        copies[..., own] = original
    return falls
