"""The extreme learning machine: fixed hidden layers, and a linear read-out of all their units."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wearwire.features.inputs import Floats
from wearwire.inference.threads import one_thread

# Rows of H made at a time: they stay in the processor's cache, and memory stays flat.
BLOCK_ROWS = 1024


@dataclass(frozen=True, eq=False)
class ELM:
    """Each layer has its biases in row 0. `rows` is the weight of the rows that fitted `coef`."""

    layers: Sequence[Floats]
    coef: Floats
    rows: float

    @one_thread
    def __call__(self, X: Floats) -> Floats:
        blocks = (X[start : start + BLOCK_ROWS] for start in range(0, len(X) or 1, BLOCK_ROWS))
        scores = [activations(block, self.layers) @ self.coef for block in blocks]
        return probabilities(np.concatenate(scores), self.rows)


def activations(X: Floats, layers: Sequence[Floats], out: Floats | None = None) -> Floats:
    """H: a column of ones, then every layer's outputs. All are bounded, so no spike can dominate.

    The read-out sees every layer, since random layers lose information on the way down. Where
    `out` is of single precision, products are still in double, so no row depends on the others.
    """
    H = np.empty((len(X), width(layers))) if out is None else out
    H[:, 0], stop = 1.0, 1
    for layer in layers:
        start, stop = stop, stop + layer.shape[1]
        X = np.matmul(X, layer[1:], out=H[:, start:stop])
        X += layer[0].astype(H.dtype, copy=False)
        np.tanh(X, out=X)
    return H


def width(layers: Sequence[Floats]) -> int:
    """The number of columns of H."""
    return 1 + sum(layer.shape[1] for layer in layers)


def probabilities(scores: Floats, rows: float) -> Floats:
    """Least squares on 0/1 targets estimates the probabilities themselves, but strays past 0 and 1.

    A hyperbola bends the scores back without changing their order. The bend is as wide as the
    standard error of a proportion, so that a model that has seen few rows is never sure.
    """
    bent: Floats = scores + np.hypot(scores, (4e-4 + 1.0 / max(rows, 1.0)) ** 0.5)
    bent /= bent.sum(axis=1, keepdims=True)
    return bent
