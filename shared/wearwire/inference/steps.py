"""The steps that many methods share, and the two ways to combine steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wearwire.features.inputs import Floats, Indices

# From one row for each example to another. A method's last step gives probabilities.
Step = Callable[[Floats], Floats]

ACTIVATIONS: dict[str, Step] = {
    "identity": lambda scores: scores,
    "logistic": lambda scores: 0.5 * np.tanh(0.5 * scores) + 0.5,
    "log-logistic": lambda scores: -np.logaddexp(0, -scores),
    "tanh": np.tanh,
    "relu": lambda scores: np.maximum(scores, 0),
}


@dataclass(frozen=True, eq=False)
class Chain:
    """Each step takes what the one before it gave."""

    steps: Sequence[Step]

    def __call__(self, X: Floats) -> Floats:
        for step in self.steps:
            X = step(X)
        return X


@dataclass(frozen=True, eq=False)
class Blend:
    """Several methods as one: a weighted sum of their log probabilities."""

    members: Sequence[Step]
    weights: Floats

    def __call__(self, X: Floats) -> Floats:
        pairs = zip(self.members, self.weights, strict=True)
        return softmax(np.sum([weight * safe_log(member(X)) for member, weight in pairs], axis=0))


@dataclass(frozen=True, eq=False)
class Select:
    """Keeps these columns."""

    columns: Indices

    def __call__(self, X: Floats) -> Floats:
        return X.take(self.columns, axis=1)


@dataclass(frozen=True, eq=False)
class Constant:
    """Gives every example the same row."""

    row: Floats

    def __call__(self, X: Floats) -> Floats:
        return np.tile(self.row, (len(X), 1))


@dataclass(frozen=True, eq=False)
class Dense:
    """activation(X @ weights + bias), with one of `ACTIVATIONS`."""

    weights: Floats
    bias: Floats | float = 0.0
    activation: str = "identity"

    def __call__(self, X: Floats) -> Floats:
        return ACTIVATIONS[self.activation](X @ self.weights + self.bias)


@dataclass(frozen=True, eq=False)
class GaussianDensity:
    """Naive Bayes: each class's log density, less a constant. The arrays are (classes, columns)."""

    means: Floats
    variances: Floats

    def __call__(self, X: Floats) -> Floats:
        classes = zip(self.means, self.variances, strict=True)
        return np.array([((X - mean) ** 2 / var).sum(axis=1) / -2 for mean, var in classes]).T


@dataclass(frozen=True, eq=False)
class Softmax:
    """softmax(slope * scores + offsets)."""

    slope: float = 1.0
    offsets: Floats | float = 0.0

    def __call__(self, scores: Floats) -> Floats:
        return softmax(self.slope * scores + self.offsets)


def softmax(scores: Floats) -> NDArray[np.float64]:
    """Each row's scores as probabilities. A single column is the second class's log odds."""
    # With classes first, numpy reduces along long rows, which is many times quicker.
    columns = np.zeros((max(scores.shape[1], 2), len(scores)))
    columns[-scores.shape[1] :] = scores.T
    columns -= columns.max(axis=0)
    np.exp(columns, out=columns)
    columns /= columns.sum(axis=0)
    return columns.T


def safe_log(proba: Floats) -> Floats:
    return np.asarray(np.log(proba + 1e-12))


def widened(predictor: Step, seen: Indices, classes: int) -> Step:
    """A predictor of the classes in `seen`, with a column of zeros for each of the others."""
    return predictor if len(seen) == classes else Chain([predictor, Dense(np.eye(classes)[seen])])
