"""The CNN-GRU's first weights, and several networks' weights as one stack."""

import numpy as np

from wearwire.features.inputs import Floats
from wearwire.inference.cnn_gru import KERNEL_WIDTH, SIGNAL_LAYERS, Weights


def draw_weights(
    shape: tuple[int, ...], filters: int, hidden: int, classes: int, seed: int, signals: int = 0
) -> Weights:
    """One network, for examples of this shape: (columns,) or (steps, channels).

    `signals` is the number of raw signals that it convolves beside the steps.
    """
    rng = np.random.default_rng(seed)

    def draw(*size: int) -> Floats:
        return rng.normal(0, size[-1] ** -0.5, size)

    table = len(shape) == 1
    weights: Weights = {}
    channels = signals
    for name, width in SIGNAL_LAYERS.items() if signals else ():
        # He's factor keeps the signal's size through each ReLU.
        weights[name] = 2**0.5 * draw(width, KERNEL_WIDTH * channels)
        weights[f"{name}_bias"], channels = np.zeros((width, 1)), width
    weights |= {
        "kernel": draw(filters, KERNEL_WIDTH * (1 if table else shape[1])),
        "kernel_bias": np.zeros((filters, 1)),
        "input": draw(3, hidden, (shape[0] + 1) // 2 if table else channels + filters),
        "input_bias": np.zeros((3, hidden, 1)),
        "state": draw(3, hidden, hidden),
        "state_bias": np.zeros((3, hidden, 1)),
        # The network starts by adding nothing to the skip path.
        "readout": np.zeros((classes, hidden)),
        "readout_bias": np.zeros((classes, 1)),
    }
    return weights | {"scale": np.ones((shape[0], 1))} if table else weights


def stack_weights(networks: list[Weights]) -> Weights:
    """Narrower networks are padded with zeros, which change no output and get no gradient."""
    stacked: Weights = {}
    for name in networks[0]:
        widest = np.max([network[name].shape for network in networks], axis=0)
        stacked[name] = np.zeros((len(networks), *widest), dtype=np.float32)
        for slot, network in zip(stacked[name], networks, strict=True):
            slot[tuple(map(slice, network[name].shape))] = network[name]
    return stacked


def unstack_weights(stacked: Weights, like: list[Weights]) -> list[Weights]:
    """Each network without its padding."""
    return [
        {name: stacked[name][i][tuple(map(slice, own.shape))] for name, own in network.items()}
        for i, network in enumerate(like)
    ]
