"""The fixed random layers of an extreme learning machine."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]

ONE_LAYER = (256,)
THREE_LAYERS = (128, 64, 64)
WIDEST_LAYER = 512


def usual_sizes(inputs: int, sizes: Sequence[int]) -> list[int]:
    """These sizes, with the first layer widened where it would be a bottleneck."""
    return [max(sizes[0], min(2 * inputs, WIDEST_LAYER)), *sizes[1:]]


def draw_layers(inputs: int, sizes: Sequence[int], random: np.random.RandomState) -> list[Floats]:
    """One matrix a layer, for standardised inputs: its biases in row 0 and its weights below.

    Huang draws all weights from U(-1, 1), which saturates the units of a wide table. Here each unit
    has its own gain and reads its own number of inputs, so that one layer holds nearly linear
    units, curves of a single column and interactions, whatever the width.
    """
    layers: list[Floats] = []
    for size in sizes:
        reads = np.ceil(inputs ** random.uniform(size=size) - 0.5)
        chosen = random.uniform(size=(inputs, size)).argsort(axis=0) < reads
        weights = random.normal(size=(inputs, size)) * chosen
        gains = np.exp(random.uniform(np.log(0.3), np.log(2.0), size))
        weights *= gains / np.linalg.norm(weights, axis=0)
        layers.append(np.vstack([gains * random.normal(size=size), weights]))
        inputs = size
    return layers


def layer_outputs(X: Floats, layers: Sequence[Floats]) -> list[Floats]:
    outputs = []
    for layer in layers:
        X = X @ layer[1:]
        X += layer[0]
        outputs.append(np.tanh(X, out=X))
    return outputs


def activations(X: Floats, layers: Sequence[Floats]) -> Floats:
    """H: a column of ones, then every layer's outputs. All are bounded, so no spike can dominate.

    The read-out sees every layer, since random layers lose information on the way down.
    """
    H = np.empty((len(X), width(layers)))
    H[:, 0] = 1.0
    np.concatenate(layer_outputs(X, layers), axis=1, out=H[:, 1:])
    return H


def width(layers: Sequence[Floats]) -> int:
    """The number of columns of H."""
    return 1 + sum(layer.shape[1] for layer in layers)
