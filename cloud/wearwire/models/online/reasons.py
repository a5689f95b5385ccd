"""Which inputs weighed most in one risk."""

from collections.abc import Callable, Sequence

import numpy as np

from wearwire.models.inputs import CHUNK_CELLS, Floats


def typical_example(X: Floats) -> Floats:
    """For each input, the cells of the example in which that input is at its median.

    They are real cells, so a category stays a category. Windows are ranked by their spread: the
    median of many windows would be a flat line, which no sensor gives.
    """
    X = X[:: 1 + X.size // CHUNK_CELLS]
    with np.errstate(over="ignore", invalid="ignore"):
        size = X if X.ndim == 2 else X.std(axis=1)
    columns = np.arange(X.shape[-1])
    middle = size.argsort(axis=0)[(~np.isnan(size)).sum(axis=0) // 2, columns]
    return np.ascontiguousarray(X[middle, ..., columns].T)


def weighed_most(
    predict: Callable[[Floats], Floats],
    x: Floats,
    typical: Floats,
    names: Sequence[str],
    top: int = 3,
) -> list[str]:
    """The inputs of the example `x` whose typical value would lower its risk most, largest first."""
    # The last trial changes nothing, and gives the risk itself.
    trials = np.arange(len(names) + 1)
    risks = []
    for changed in np.array_split(trials, 1 + len(names) * x.size // CHUNK_CELLS):
        swapped = (changed[:, None] == trials[:-1]).reshape(len(changed), *(1,) * (x.ndim - 1), -1)
        risks.append(predict(np.where(swapped, typical, x)))
    *others, risk = np.concatenate(risks)
    drops = risk - np.array(others)
    return [names[i] for i in np.argsort(-drops, kind="stable")[:top] if drops[i] > 1e-6]
