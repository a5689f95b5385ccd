"""The fixed random layers of an extreme learning machine."""

from collections.abc import Sequence

import numpy as np

from wearwire.features.inputs import Floats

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
