"""Which inputs weighed most in one risk."""

from collections.abc import Callable, Sequence

import numpy as np

from wearwire.features.inputs import CHUNK_CELLS, Floats, Indices


def typical_example(X: Floats, signals: Sequence[slice] = ()) -> Floats:
    """For each input, the cells of the example in which that input is at its median.

    They are real cells, so a category stays a category. Windows are ranked by their spread: the
    median of many windows would be a flat line, which no sensor gives. So are the `signals`, which
    are columns of a flat example.
    """
    X = X[:: 1 + X.size // CHUNK_CELLS]
    with np.errstate(over="ignore", invalid="ignore"):
        size = X.copy() if X.ndim == 2 else X.std(axis=1)
        for own in signals:
            size[:, own] = X[:, own].std(axis=1, keepdims=True)
    columns = np.arange(X.shape[-1])
    middle = size.argsort(axis=0)[(~np.isnan(size)).sum(axis=0) // 2, columns]
    return np.ascontiguousarray(X[middle, ..., columns].T)


def weighed_most(
    predict: Callable[[Floats], Floats],
    X: Floats,
    typical: Floats,
    names: Sequence[str],
    top: int = 3,
    sources: Indices | None = None,
) -> list[list[str]]:
    """For each example, the inputs whose typical value would lower its risk most, in order.

    `sources` says which input each place on the last axis comes from, where that is not its own.
    `predict` is called once, unless the trials would take more than a few megabytes.
    """
    # An example has a trial for each input, and a last one that changes nothing.
    risks = np.empty((len(X), len(names) + 1))
    size = max(1, CHUNK_CELLS // typical.size)
    for start in range(0, risks.size, size):
        example, changed = np.divmod(
            np.arange(start, min(start + size, risks.size)), len(names) + 1
        )
        swapped = changed[:, None] == (np.arange(len(names)) if sources is None else sources)
        trials = np.where(swapped if X.ndim == 2 else swapped[:, None], typical, X[example])
        risks[example, changed] = predict(trials)
    drops = risks[:, -1:] - risks[:, :-1]
    ranked = np.argsort(-drops, axis=1, kind="stable")[:, :top]
    return [
        [names[i] for i in order if drop[i] > 1e-6]
        for order, drop in zip(ranked, drops, strict=True)
    ]
